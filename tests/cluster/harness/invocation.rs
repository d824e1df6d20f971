//! A command line with its whole environment, which can be run any number of times.

use std::{
    collections::BTreeMap,
    ffi::{OsStr, OsString},
    path::PathBuf,
    process::Command,
};

use serde::de::DeserializeOwned;

use super::process::{Output, Process};

#[derive(Clone)]
#[must_use]
pub struct Invocation {
    wrappers: Vec<OsString>,
    program: OsString,
    arguments: Vec<OsString>,
    variables: BTreeMap<OsString, OsString>,
    folder: PathBuf,
    input: Vec<u8>,
}

impl Invocation {
    pub fn new(program: &str, folder: PathBuf) -> Self {
        let (wrappers, arguments, variables, input) = Default::default();
        Self { wrappers, program: program.into(), arguments, variables, folder, input }
    }

    /// Adds arguments, split at spaces.
    pub fn words(self, words: &str) -> Self {
        self.args(words.split_whitespace())
    }

    pub fn arg(self, argument: impl AsRef<OsStr>) -> Self {
        self.args([argument])
    }

    pub fn args(mut self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.arguments.extend(arguments.into_iter().map(|argument| argument.as_ref().into()));
        self
    }

    /// Ends the arguments of `submit` or `run` with a script for the shell.
    pub fn script(self, script: &str) -> Self {
        self.words("-- sh -c").arg(script)
    }

    /// Runs it through a program that sets something up and then becomes it, such as `taskset`.
    pub fn under(mut self, wrapper: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.wrappers.extend(wrapper.into_iter().map(|word| word.as_ref().into()));
        self
    }

    /// Runs it under the shim, which does as `variable` says.
    pub fn shimmed(self, variable: &str, value: impl AsRef<OsStr>) -> Self {
        self.env("LD_PRELOAD", muster_shim::library().unwrap()).env(variable, value)
    }

    pub fn env(mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> Self {
        self.variables.insert(name.as_ref().into(), value.as_ref().into());
        self
    }

    pub fn program(self, program: impl Into<OsString>) -> Self {
        Self { program: program.into(), ..self }
    }

    pub fn folder(self, folder: impl Into<PathBuf>) -> Self {
        Self { folder: folder.into(), ..self }
    }

    pub fn input(self, input: impl Into<Vec<u8>>) -> Self {
        Self { input: input.into(), ..self }
    }

    pub fn spawn(&self) -> Process {
        Process::spawn(self.command(), &self.input, None)
    }

    /// Starts it with a pipe for stdout that nobody reads any more.
    pub fn spawn_unread(&self) -> Process {
        let (_, writer) = std::io::pipe().unwrap();
        Process::spawn(self.command(), &self.input, Some(writer))
    }

    #[track_caller]
    pub fn exits(&self, status: i32) -> Output {
        self.spawn().exits(status)
    }

    /// Asserts status 0, and returns stdout.
    #[track_caller]
    pub fn succeeds(&self) -> String {
        self.exits(0).text()
    }

    /// Asserts the `status`, and that stderr names the `cause`.
    #[track_caller]
    pub fn fails(&self, status: i32, cause: &str) {
        super::assert_contains(&self.exits(status).stderr, cause);
    }

    #[track_caller]
    pub fn json<T: DeserializeOwned>(self) -> T {
        serde_json::from_str(&self.arg("--json").succeeds()).unwrap()
    }

    pub(super) fn command(&self) -> Command {
        let mut words = self.wrappers.iter().chain([&self.program]).chain(&self.arguments);
        let mut command = Command::new(words.next().unwrap());
        command.args(words).env_clear().envs(&self.variables).current_dir(&self.folder);
        command
    }
}
