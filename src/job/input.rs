//! Reading the files that users hand in, within bounds.

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
};

use muster_model::{GroupSpec, JobSpec, OsText, Size, SpecError, limits};

use crate::show;

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// The bytes of the text file at `path`, where `-` is standard input, without a byte order mark.
pub fn read(path: &Path) -> Result<Vec<u8>, String> {
    read_up_to(path, Size(limits::JOB_BYTES as u64), "a job")
}

/// The same for `what` has a `limit` of its own.
pub fn read_up_to(path: &Path, limit: Size, what: &str) -> Result<Vec<u8>, String> {
    let bytes = match path == "-" {
        true => read_text(io::stdin(), limit, what),
        false => File::open(path).and_then(|file| read_text(file, limit, what)),
    };
    bytes.map_err(|error| format!("cannot read {}: {error}", show::path(path)))
}

fn read_text(source: impl Read, Size(limit): Size, what: &str) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if source.take(limit + 1).read_to_end(&mut bytes)? as u64 > limit {
        return Err(io::Error::other(format!("it is past the limit of {} for {what}", Size(limit))));
    }
    if bytes.contains(&0) {
        return Err(io::Error::other(
            "it holds NUL bytes, as UTF-16, compressed and binary files do; save it as UTF-8 text",
        ));
    }
    if bytes.starts_with(BYTE_ORDER_MARK) {
        bytes.drain(..BYTE_ORDER_MARK.len());
    }
    Ok(bytes)
}

/// Replaces each group's `each_line`, a path from `folder`, with the `entries` that the file holds.
pub fn read_entries(spec: &mut JobSpec, folder: &Path) -> Result<(), SpecError> {
    for (name, group) in &mut spec.groups.0 {
        let Some(path) = group.each_line.take() else { continue };
        let entries = entries_for(group, &path, folder).map_err(|message| SpecError {
            path: vec!["groups".into(), name.clone(), "each_line".into()],
            message,
        })?;
        group.entries = Some(entries);
    }
    Ok(())
}

fn entries_for(group: &GroupSpec, path: &OsText, folder: &Path) -> Result<Vec<OsText>, String> {
    if group.array.is_some() || group.count.is_some() || group.entries.is_some() {
        return Err("give only one of `each_line`, `array`, `count` and `entries`".into());
    }
    let entries = lines(&read(&folder.join(path.as_os_str()))?);
    if entries.is_empty() {
        return Err(format!("{path} has no lines, and a group needs at least one task"));
    }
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
                lines(&read_text(file, Size::MIB, "").unwrap()),
                [" a b".into(), OsText(vec![0xff])],
                "{file:?}"
            );
        }
    }

    #[test]
    fn utf_16_and_endless_input_are_refused() {
        assert!(
            read_text(&b"\xff\xfea\0\n\0"[..], Size::MIB, "").unwrap_err().to_string().contains("UTF-16")
        );
        assert!(
            read_text(io::repeat(b'y'), Size::MIB, "").unwrap_err().to_string().contains("limit of 1 MiB")
        );
    }
}
