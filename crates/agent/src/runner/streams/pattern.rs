//! The patterns that name a task's output files.

use std::{ffi::OsString, os::unix::ffi::OsStringExt, path::PathBuf};

use muster_model::{JobId, OsText};

/// `pattern` with its placeholders filled in. Any other brace stands for itself.
pub fn expand(pattern: &OsText, job: JobId, group: &str, task: u32, attempt: u32) -> PathBuf {
    let placeholders = [
        ("{job}", job.to_string()),
        ("{group}", group.into()),
        ("{task}", task.to_string()),
        ("{attempt}", attempt.to_string()),
    ];
    let mut path = Vec::new();
    let mut rest = &pattern.0[..];
    while !rest.is_empty() {
        let found = placeholders.iter().find(|(name, _)| rest.starts_with(name.as_bytes()));
        let (consumed, bytes) = found.map_or((1, &rest[..1]), |(name, value)| (name.len(), value.as_bytes()));
        path.extend_from_slice(bytes);
        rest = &rest[consumed..];
    }
    OsString::from_vec(path).into()
}

#[cfg(test)]
mod tests {
    use std::os::unix::ffi::OsStrExt;

    use super::*;

    #[test]
    fn only_placeholders_change() {
        let pattern = OsText(b"{job}/{group}-{{task}}.{attempt}{}{x}%\xff".into());
        assert_eq!(
            expand(&pattern, JobId(7), "train", 12, 2).as_os_str().as_bytes(),
            b"7/train-{12}.2{}{x}%\xff"
        );
    }
}
