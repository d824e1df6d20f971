//! Who types the command, and what is said back to them.

use std::{
    env,
    fmt::Display,
    io::{self, Write},
    process::ExitCode,
    sync::OnceLock,
};

use anyhow::Result;
use muster_model::printable;
use nix::unistd::{Uid, User};

static COMMAND: OnceLock<&str> = OnceLock::new();

/// Ends a command with success and this text, as `--help` does.
#[derive(Debug)]
pub struct Answered(pub String);

impl Display for Answered {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(f)
    }
}

impl std::error::Error for Answered {}

pub fn speak_as(command: &'static str) {
    let _ = COMMAND.set(command);
}

/// The name of the command that runs.
pub fn command() -> &'static str {
    COMMAND.get().unwrap_or(&"muster")
}

/// Writes to stdout. A reader that has left, as `head` does, is no error.
pub fn print(text: impl AsRef<[u8]>) -> Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(text.as_ref()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

/// Writes one line to stderr.
pub fn notice(text: impl Display) {
    let line = format!("{}: {}\n", command(), printable(&text.to_string()));
    let _ = io::stderr().write_all(line.as_bytes());
}

/// Shows `error`, and returns the status that it calls for.
pub fn report(error: &anyhow::Error) -> ExitCode {
    if let Some(Answered(text)) = error.downcast_ref() {
        return print(text).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS);
    }
    // Workflow engines try again only after these words.
    let is_passing = matches!(error.downcast_ref(), Some(muster_client::Error::Unreachable { .. }));
    notice(format_args!("error: {error:#}{}", if is_passing { " (Socket timed out)" } else { "" }));
    ExitCode::FAILURE
}

/// The name of the Unix account that runs the command.
pub fn account() -> String {
    let uid = Uid::current();
    let looked_up = || Some(User::from_uid(uid).ok()??.name);
    env::var("USER")
        .ok()
        .filter(|name| !name.is_empty())
        .or_else(looked_up)
        .unwrap_or_else(|| uid.to_string())
}

/// This machine's name.
pub fn host() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}
