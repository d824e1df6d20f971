//! A child of the test. Its output goes to files, so it never blocks and can be read at any time.

use std::{
    fs,
    io::PipeWriter,
    process::{Child, Command, ExitStatus, Stdio},
    thread,
};

use tempfile::NamedTempFile;

use super::{Pid, eventually, until};

pub struct Process {
    child: Child,
    description: String,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

pub struct Output {
    pub stdout: Vec<u8>,
    pub stderr: String,
}

impl Process {
    pub(super) fn spawn(mut command: Command, input: &[u8], pipe: Option<PipeWriter>) -> Self {
        let [stdin, stdout, stderr] = [(); 3].map(|()| NamedTempFile::new().unwrap());
        fs::write(&stdin, input).unwrap();
        command.stdin(stdin.into_file()).stderr(stderr.reopen().unwrap());
        command.stdout(pipe.map_or_else(|| stdout.reopen().unwrap().into(), Stdio::from));
        let words = [command.get_program()].into_iter().chain(command.get_args());
        let description =
            Vec::from_iter(words.map(|word| format!("{:.80}", word.to_string_lossy()))).join(" ");
        let child = command.spawn().unwrap_or_else(|error| panic!("cannot run `{description}`: {error}"));
        Self { child, description, stdout, stderr }
    }

    pub fn pid(&self) -> Pid {
        Pid(self.child.id().try_into().unwrap())
    }

    /// What it has written so far.
    pub fn output(&self) -> Output {
        let stderr = String::from_utf8_lossy(&fs::read(&self.stderr).unwrap()).into();
        Output { stdout: fs::read(&self.stdout).unwrap(), stderr }
    }

    /// Waits for `text` on either stream.
    #[track_caller]
    pub fn until_it_says(&self, text: &str) {
        until(&format!("`{}` says {text:?}", self.description), || {
            let output = self.output();
            output.stderr.contains(text) || output.text().contains(text)
        });
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    /// Waits for it to end, and asserts how.
    #[track_caller]
    pub fn exits(mut self, status: i32) -> Output {
        let ended = self.wait();
        assert_eq!(ended.code(), Some(status), "`{}` ended with {ended}", self.description);
        self.output()
    }

    /// Waits for it to end, where either outcome may be right.
    #[track_caller]
    pub fn is_success(&mut self) -> bool {
        self.wait().success()
    }

    #[track_caller]
    fn wait(&mut self) -> ExitStatus {
        eventually(&format!("`{}` exits", self.description), || self.child.try_wait().unwrap())
    }
}

/// Kills it, and in a failing test shows what it said.
impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if thread::panicking() {
            eprintln!("--- stderr of `{}`\n{}", self.description, self.output().stderr);
        }
    }
}

impl Output {
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.stdout).into()
    }
}
