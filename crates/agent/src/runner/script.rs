//! The file that holds a script which came with its job, for as long as a runner starts tasks of it.

use std::{
    fs::{self, File},
    io::Write,
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
};

use muster_model::OsText;

use super::failure::Failure;

pub struct Script {
    pub path: PathBuf,
    /// Tasks run the interpreter themselves, so the folder may be one whose files cannot be executed.
    interpreter: Vec<OsText>,
    /// Its lock asks cleaners of temporary folders to spare it.
    _file: File,
}

impl Script {
    /// Call this as the task's account, which alone may read the file.
    pub fn write(text: &OsText, folder: &Path) -> Result<Self, Failure> {
        let failed = |error| Failure::of_node("write the job's script", error);
        let name = format!("muster-script-{:x}", u128::from_be_bytes(muster_client::random()));
        let path = folder.join(name);
        let mut file =
            File::options().write(true).create_new(true).mode(0o500).open(&path).map_err(failed)?;
        // A file that is open for writing cannot be executed, and a script may run itself.
        let reopened = file.write_all(&text.0).and_then(|()| File::open(&path));
        let file = reopened.inspect_err(|_| drop(fs::remove_file(&path))).map_err(failed)?;
        let _ = file.try_lock_shared();
        Ok(Self { path, interpreter: interpreter(&text.0), _file: file })
    }

    /// What runs it, given a command whose first word only names it.
    pub fn argv(&self, command: &[OsText]) -> Vec<OsText> {
        let path = self.path.clone().into_os_string().into();
        self.interpreter.iter().cloned().chain([path]).chain(command.iter().skip(1).cloned()).collect()
    }
}

impl Drop for Script {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

/// The program on the `#!` line, and the rest of that line as one argument, as Linux reads them.
fn interpreter(text: &[u8]) -> Vec<OsText> {
    let line = text.split(|&byte| byte == b'\n').next().and_then(|line| line.strip_prefix(b"#!"));
    let Some(line) = line.map(<[u8]>::trim_ascii).filter(|line| !line.is_empty()) else {
        return vec!["/bin/sh".into()];
    };
    line.splitn(2, u8::is_ascii_whitespace).map(|word| OsText(word.trim_ascii().into())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_line_gives_a_program_and_one_argument() {
        let words = |text: &str| Vec::from_iter(interpreter(text.as_bytes()).iter().map(OsText::to_string));
        assert_eq!(words("#! /usr/bin/env  -S a b \nc"), ["/usr/bin/env", "-S a b"]);
        assert_eq!(words("#!/bin/bash\n"), ["/bin/bash"]);
        assert_eq!(words("echo\n#!/bin/bash"), ["/bin/sh"]);
    }
}
