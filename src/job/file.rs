//! Loading a job file, with errors that show the line at fault.

use std::{marker::PhantomData, path::Path};

use muster_model::{JobKind, JobSpec, SpecError, holds_secret, printable};

use super::{
    input,
    locate::{Fault, Format},
    submitter, suggest,
};
use crate::{exit::BadInput, show};

/// How much of a line is shown on each side of a fault. Generated JSON is often one long line.
const CONTEXT_BYTES: usize = 100;

/// Reads and checks the job file at `path`, as a job of `kind` if one is given. Relative paths start
/// from `folder`.
pub fn load(path: &Path, kind: Option<JobKind>, folder: &Path) -> Result<JobSpec, BadInput> {
    let bytes = input::read(&folder.join(path)).map_err(BadInput)?;
    parse(&bytes, Format::named_by(path).unwrap_or(Format::Toml), &show::path(path), kind, folder)
}

/// The same for the `bytes` of what errors call `file`.
pub fn parse(
    bytes: &[u8],
    format: Format,
    file: &str,
    kind: Option<JobKind>,
    folder: &Path,
) -> Result<JobSpec, BadInput> {
    // Inside a multi-line command, `sh` would take a carriage return for part of a word.
    let text = decode(file, bytes)?.replace("\r\n", "\n");
    let mut spec: JobSpec = format
        .parse(&text, PhantomData)
        .map_err(|fault| report(file, &text, Fault { message: suggest::key(fault.message), ..fault }))?;
    spec.kind = kind.unwrap_or(spec.kind);
    if let Err(error) = complete(&mut spec, folder) {
        let offset = format.offset_of(&text, &error.path);
        return Err(report(file, &text, Fault { offset, message: suggest::group(&error, &spec) }));
    }
    Ok(spec)
}

/// The text of a `file`, or the line at which it is not UTF-8.
pub fn decode<'a>(file: &str, bytes: &'a [u8]) -> Result<&'a str, BadInput> {
    str::from_utf8(bytes).map_err(|error| {
        let message = "this is not UTF-8; save the file as UTF-8".into();
        report(file, &String::from_utf8_lossy(bytes), Fault { offset: Some(error.valid_up_to()), message })
    })
}

fn complete(spec: &mut JobSpec, folder: &Path) -> Result<(), SpecError> {
    input::read_entries(spec, folder)?;
    submitter::resolve_folder(spec, folder)?;
    spec.check()
}

/// The error for a `fault` in the `text` of a file, with its line.
pub fn report(file: &str, text: &str, fault: Fault) -> BadInput {
    let message = printable(&fault.message);
    let Some(offset) = fault.offset else { return BadInput(format!("{file}: {message}")) };
    let (before, after) = text.split_at(text.floor_char_boundary(offset));
    let number = before.matches('\n').count() + 1;
    let start = before.rsplit('\n').next().unwrap_or_default();
    let end = after.lines().next().unwrap_or_default();
    let heading = format!("{file}:{number}:{}: {message}", start.chars().count() + 1);
    // Errors end up in logs, where no secret may.
    if holds_secret([start, end].concat().as_bytes()) {
        return BadInput(heading);
    }
    BadInput(format!("{heading}\n{}", excerpt(number, start, end)))
}

/// Line `number`, with a mark under the place where its `start` meets its `end`.
fn excerpt(number: usize, start: &str, end: &str) -> String {
    let start = &start[start.ceil_char_boundary(start.len().saturating_sub(CONTEXT_BYTES))..];
    let end = &end[..end.floor_char_boundary(CONTEXT_BYTES)];
    let lead = format!("  {number} | {}", show::line(start));
    format!("{lead}{}\n{}^", show::line(end), " ".repeat(console::measure_text_width(&lead)))
}

#[cfg(test)]
mod tests {
    use std::fmt::Write;

    use muster_model::Command;

    use super::*;

    fn toml(text: &str) -> Result<JobSpec, String> {
        parse(text.as_bytes(), Format::Toml, "job.toml", None, Path::new("")).map_err(|fault| fault.0)
    }

    fn json(text: &str) -> Result<JobSpec, String> {
        parse(text.as_bytes(), Format::Json, "job.json", None, Path::new("")).map_err(|fault| fault.0)
    }

    #[test]
    fn an_unknown_key_shows_its_line_and_the_nearest_key() {
        assert_eq!(
            toml("[groups.a]\ncommand = 'true'\n  retrys = 2\n").unwrap_err(),
            "job.toml:3:3: unknown key `retrys`; did you mean `retries`?\n  3 |   retrys = 2\n        ^"
        );
    }

    #[test]
    fn faults_in_toml_name_their_line() {
        for (rest, line, expected) in [
            ("cpus = 0", 3, "more than 0 cpus"),
            ("memory = '4X'", 3, "is not a size"),
            ("count = -1", 3, "-1"),
            ("resource = { gpu = 1 }", 3, "did you mean `resources`?"),
            ("gpus = 1", 3, "resources = { gpu = 1 }"),
            ("resources = { gpu = -1 }", 3, "is not an amount"),
            ("resources = { gpus = 1 }", 3, "is called `gpu`"),
            ("requires = { arch = '' }", 3, "the label arch"),
            ("whole-node = true", 3, "did you mean `whole_node`?"),
            ("signal = 'STOP'", 3, "cannot act on STOP"),
            ("min_count = 1", 3, "only a gang"),
            ("time = 90s", 3, ""),
            ("count = 2\neach_line = 'x'", 4, "only one of"),
            ("each_line = '/no/such'", 3, "cannot read /no/such"),
            ("[groups.b]\ncommand = []", 4, "the command is empty"),
            ("[groups.b]\ncpus = 1", 3, "command"),
            ("[groups.'b c']\ncommand = 'true'", 3, "cannot name a group"),
            ("[groups.b]\ncommand = 'true'\nafter = ['prepar']", 5, "did you mean \"prepare\"?"),
            (
                "after = ['b']\n[groups.b]\ncommand = 'true'\nafter = ['prepare']",
                3,
                "prepare -> b -> prepare",
            ),
        ] {
            let fault = toml(&format!("[groups.prepare]\ncommand = 'true'\n{rest}\n")).unwrap_err();
            assert!(fault.starts_with(&format!("job.toml:{line}:")) && fault.contains(expected), "{fault}");
        }
    }

    #[test]
    fn a_gang_that_ends_with_an_unknown_group_is_offered_the_nearest() {
        let fault = toml("kind = 'gang'\nends_with = 'workr'\ngroups.worker.command = 'true'").unwrap_err();
        assert!(fault.starts_with("job.toml:2:") && fault.contains("did you mean \"worker\"?"), "{fault}");
    }

    #[test]
    fn faults_in_json_name_their_line() {
        for (entry, expected) in [
            (r#""cpu": 1"#, "did you mean `cpus`?"),
            (r#""cpus": 0"#, "more than 0 cpus"),
            (r#""cpus": -1"#, "is not a number of cpus"),
            (r#""after": ["b"]"#, "there is no group"),
            ("oops", "key must be a string"),
        ] {
            let fault = json(&format!("{{\"groups\": {{\"a\": {{\n\"command\": \"true\",\n{entry}\n}}}}}}"));
            let fault = fault.unwrap_err();
            assert!(fault.starts_with("job.json:3:") && fault.contains(expected), "{fault}");
            assert!(fault.contains(entry), "{fault}");
        }
    }

    #[test]
    fn a_report_shows_no_escape_no_secret_and_no_endless_line() {
        assert!(!toml("\"\\u001b[2J\" = 1 # \u{9b}").unwrap_err().contains(['\u{1b}', '\u{9b}']));
        let secret = format!("muster-token-{}", "x".repeat(80));
        assert!(!toml(&format!("env.T = '{secret}'\ngroups.a.command = 'a'")).unwrap_err().contains("xxx"));
        assert!(json(&format!("{{\"name\": \"{0}\", oops {0}", "é".repeat(999))).unwrap_err().len() < 500);
    }

    #[test]
    fn carriage_returns_do_not_reach_the_shell() {
        let spec = toml("[groups.a]\r\ncommand = '''\r\necho a\r\necho b\r\n'''\r\n").unwrap();
        assert_eq!(spec.groups.0[0].1.command, Command::Shell("echo a\necho b\n".into()));
    }

    #[test]
    fn a_relative_folder_starts_from_the_submitters() {
        let spec = json(r#"{"cwd": "data", "groups": {"a": {"command": "true"}}}"#).unwrap();
        assert_eq!(spec.cwd.unwrap().as_os_str(), std::env::current_dir().unwrap().join("data"));
    }

    #[test]
    fn a_long_chain_loads_in_the_order_of_the_file() {
        let mut text = String::from("[groups.g0]\ncommand = 'true'\n");
        for number in 1..20_000 {
            writeln!(text, "[groups.g{number}]\ncommand = 'true'\nafter = ['g{}']", number - 1).unwrap();
        }
        let names = toml(&text).unwrap().groups.0.into_iter().map(|(name, _)| name);
        assert!(names.eq((0..20_000).map(|number| format!("g{number}"))));
    }

    #[test]
    fn the_example_is_valid() {
        toml(include_str!("../../examples/word-count.toml")).unwrap();
    }
}
