//! Tests that the manual's commands and files are ones that Muster reads, and that its links lead somewhere.

use std::{
    fs,
    path::{Path, PathBuf},
};

use clap::{CommandFactory, Parser, error::ErrorKind};

use crate::{commands::Cli, job, reservation};

/// Each page's path and text.
fn pages() -> Vec<(PathBuf, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let files = [root.into(), root.join("docs")].into_iter().flat_map(|folder| fs::read_dir(folder).unwrap());
    let pages = files.map(|file| file.unwrap().path()).filter(|path| path.extension() == Some("md".as_ref()));
    pages.map(|path| (path.clone(), fs::read_to_string(path).unwrap())).collect()
}

/// A page's fenced blocks in that language.
fn blocks<'a>(page: &'a str, language: &'a str) -> impl Iterator<Item = &'a str> {
    page.split("```")
        .skip(1)
        .step_by(2)
        .filter_map(move |block| block.strip_prefix(language)?.strip_prefix('\n'))
}

/// Checks each call of `muster` in a script, and says how many there were.
fn check_calls(script: &str) -> usize {
    let is_end =
        |word: &&String| ["|", "||", "&&", "&", ">", ">>", "2>&1", "<", ";"].contains(&word.as_str());
    let script = script.replace("\\\n", " ");
    let lines = script.lines().filter_map(shlex::split);
    let calls = lines.filter_map(|words| {
        let call = words.iter().skip_while(|word| *word != "muster").take_while(|word| !is_end(word));
        Some(Vec::from_iter(call.cloned())).filter(|call| call.len() > 1)
    });
    let check = |call: Vec<String>| {
        // A value that stands for another need not be valid.
        let has_blank =
            call.iter().any(|word| word.starts_with('$') || word.contains("...") || word == "INVITE");
        match Cli::try_parse_from(&call) {
            Err(fault) if !(has_blank && fault.kind() == ErrorKind::ValueValidation) => {
                panic!("{call:?}: {fault}")
            }
            _ => {}
        }
    };
    calls.map(check).count()
}

#[test]
fn every_command_in_the_manual_and_the_help_is_well_formed() {
    fn check_help(command: &clap::Command) -> usize {
        let own = command.get_after_help().map_or(0, |examples| check_calls(&examples.to_string()));
        own + command.get_subcommands().map(check_help).sum::<usize>()
    }
    let mut root = Cli::command();
    root.build();
    let in_pages: usize = pages().iter().flat_map(|(_, page)| blocks(page, "sh")).map(check_calls).sum();
    assert!(in_pages > 40 && check_help(&root) > 100);
}

#[test]
fn every_file_in_the_manual_is_accepted() {
    let folder = tempfile::tempdir().unwrap();
    let (file, mut count) = (folder.path().join("example.toml"), 0);
    for (path, page) in pages() {
        for text in blocks(&page, "toml") {
            fs::write(&file, text).unwrap();
            let fault = match text.contains("[[stages]]") {
                true => reservation::file::load(&file, None).err(),
                false => job::file::load(&file, None, folder.path()).err(),
            };
            assert!(fault.is_none(), "{}: {fault:?}", path.display());
            count += 1;
        }
    }
    assert!(count > 5);
}

#[test]
fn every_link_in_the_manual_leads_to_a_file_and_a_heading() {
    let anchor = |heading: &str| {
        let kept = heading.trim().chars().filter(|&c| c.is_alphanumeric() || " -_".contains(c));
        String::from_iter(kept).to_lowercase().replace(' ', "-")
    };
    let mut broken = Vec::new();
    for (path, page) in pages() {
        let prose = page.split("```").step_by(2);
        let links =
            prose.flat_map(|text| text.split("](").skip(1)).filter_map(|rest| Some(rest.split_once(')')?.0));
        for link in links.filter(|link| !link.contains("://")) {
            let (file, heading) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { path.clone() } else { path.with_file_name(file) };
            let has_heading = |text: String| {
                text.lines()
                    .filter(|line| line.starts_with('#'))
                    .any(|it| anchor(it.trim_matches('#')) == heading)
            };
            if !target.exists() || !(heading.is_empty() || fs::read_to_string(target).is_ok_and(has_heading))
            {
                broken.push(format!("{}: {link}", path.display()));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}
