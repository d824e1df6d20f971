//! Reading the files that users hand in, within bounds.

use std::{fs::File, io, path::Path};

use muster_client::saved_text;
use muster_model::{GroupSpec, JobSpec, OsText, Size, SpecError, limits};

use crate::show;

/// The bytes of the text file at `path`, where `-` is standard input, without a byte order mark.
pub fn read(path: &Path) -> Result<Vec<u8>, String> {
    read_up_to(path, limits::JOB_BYTES)
}

/// The same for a file that has a `limit` of its own.
pub fn read_up_to(path: &Path, limit: usize) -> Result<Vec<u8>, String> {
    let bytes = match path == "-" {
        true => saved_text::bytes(io::stdin(), limit),
        false => File::open(path).and_then(|file| saved_text::bytes(file, limit)),
    };
    bytes.map_err(|error| format!("cannot read {}: {error}", show::path(path)))
}

/// Replaces each group's `each_line`, a path from `folder`, with the `entries` that the file holds.
pub fn read_entries(spec: &mut JobSpec, folder: &Path) -> Result<(), SpecError> {
    let mut room = limits::JOB_BYTES;
    for (name, group) in &mut spec.groups.0 {
        let Some(path) = group.each_line.take() else { continue };
        let entries = entries_for(group, &path, folder, &mut room).map_err(|message| SpecError {
            path: vec!["groups".into(), name.clone(), "each_line".into()],
            message,
        })?;
        group.entries = Some(entries);
    }
    Ok(())
}

/// They come out of the `room` that the job has left, since any number of groups can name one file.
fn entries_for(
    group: &GroupSpec,
    path: &OsText,
    folder: &Path,
    room: &mut usize,
) -> Result<Vec<OsText>, String> {
    if group.array.is_some() || group.count.is_some() || group.entries.is_some() {
        return Err("give only one of `each_line`, `array`, `count` and `entries`".into());
    }
    let entries = lines(&read(&folder.join(path.as_os_str()))?);
    if entries.is_empty() {
        return Err(format!("{path} has no lines, and a group needs at least one task"));
    }
    let in_json = entries.iter().map(|entry| entry.0.len() + r#""","#.len()).sum();
    *room = room.checked_sub(in_json).ok_or_else(|| {
        format!("with the lines of {path}, the job is past the limit of {}", Size(limits::JOB_BYTES as u64))
    })?;
    // Nobody sees such a space in an editor, and yet it may be part of a file's name.
    if let Some(entry) = entries.iter().find(|entry| entry.0.ends_with(b" ")) {
        show::note(format_args!(
            "warning: in {path}, \"{entry}\" ends with a space, which its task gets too"
        ));
    }
    Ok(entries)
}

/// The lines that are not blank. They stay bytes, since they are often file names.
fn lines(bytes: &[u8]) -> Vec<OsText> {
    let lines = bytes.split(|byte| matches!(byte, b'\n' | b'\r'));
    lines.filter(|line| !line.trim_ascii().is_empty()).map(|line| OsText(line.into())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_are_the_same_however_they_were_saved() {
        let files: [&[u8]; 4] =
            [b" a b\n\xff\n", b" a b\r\n\xff\r\n", b"\xef\xbb\xbf a b\n\xff", b"\n a b\n \t\n\n\xff\n\n"];
        for file in files {
            assert_eq!(
                lines(&saved_text::bytes(file, 100).unwrap()),
                [" a b".into(), OsText(vec![0xff])],
                "{file:?}"
            );
        }
    }

    #[test]
    fn groups_that_name_one_file_again_and_again_are_past_the_limit_of_a_job() {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("lines"), vec![b'x'; 4 << 20]).unwrap();
        let groups = (0..17).map(|number| format!("groups.g{number}.each_line = 'lines'\n"));
        let mut spec = toml::from_str(&String::from_iter(groups)).unwrap();
        let fault = read_entries(&mut spec, folder.path()).unwrap_err().to_string();
        assert!(fault.starts_with("groups.g15.each_line") && fault.contains("64 MiB"), "{fault}");
    }
}
