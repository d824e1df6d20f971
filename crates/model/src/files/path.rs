//! Paths inside a scratch folder or a bundle.

use crate::{OsText, ParseError, limits, textual::refuse};

/// Stands for a task's index in an input or an output.
const TASK_PLACEHOLDER: &str = "{task}";

/// What Linux allows for one name.
const NAME_BYTES: usize = 255;

/// Refuses a path that could lead out of its folder, or that has a second spelling.
pub fn check_path(path: &[u8]) -> Result<(), ParseError> {
    let shown = || OsText(path.into());
    if path.len() > limits::PATH_BYTES {
        refuse!("a path may have {} bytes at most", limits::PATH_BYTES);
    }
    if path.starts_with(b"/") {
        refuse!("`{}` is absolute, and so leaves the task's folder", shown());
    }
    for name in path.split(|&byte| byte == b'/') {
        if name == b".." {
            refuse!("`{}` has `..` in it, and so may leave the task's folder", shown());
        }
        if matches!(name, b"" | b".") || name.contains(&0) || name.len() > NAME_BYTES {
            refuse!("`{}` cannot name a file", shown());
        }
    }
    Ok(())
}

/// A path as people type it, without its `./` and spare slashes. The folder itself becomes empty.
pub fn plain_path(path: &[u8]) -> Vec<u8> {
    let names = path.split(|&byte| byte == b'/').filter(|name| !matches!(*name, b"" | b"."));
    let root: &[u8] = if path.starts_with(b"/") { b"/" } else { b"" };
    [root, &Vec::from_iter(names).join(&b'/')].concat()
}

/// `pattern` with a task's index filled in.
pub fn for_task(mut pattern: &[u8], index: u32) -> Vec<u8> {
    let mut path = Vec::new();
    while let Some((&first, rest)) = pattern.split_first() {
        match pattern.strip_prefix(TASK_PLACEHOLDER.as_bytes()) {
            Some(rest) => {
                path.extend(index.to_string().bytes());
                pattern = rest;
            }
            None => {
                path.push(first);
                pattern = rest;
            }
        }
    }
    path
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_plain_paths_inside_the_folder_pass() {
        for path in ["a", "a/b.c", "..a", "a/...", "{task}"] {
            assert_eq!(check_path(path.as_bytes()), Ok(()));
        }
        for path in ["", "/a", "..", "a/../b", "a/", "./a", "a//b", "a\0"] {
            assert!(check_path(path.as_bytes()).is_err(), "{path}");
        }
        assert_eq!((plain_path(b"./a//b/"), plain_path(b"//a")), (b"a/b".into(), b"/a".into()));
        assert_eq!(for_task(b"{task}/{{task}}{x}", 12), b"12/{12}{x}");
    }
}
