//! Everything that people and scripts read. Results go to stdout and messages to stderr, and
//! both are escaped here, on their way out.

mod listing;
mod rows;
mod service;
mod words;

mod gang;
pub mod job;
pub mod node;
pub mod reservation;
pub mod sharing;
pub mod status;
pub mod volunteers;
pub mod why;

use std::{
    borrow::Cow,
    fmt::Display,
    io::{self, Write},
};

use anyhow::Context;
use clap::Args;
use muster_model::printable;
use serde::Serialize;

pub use self::listing::Listing;
pub use self::words::{command, line, path, plural, quoted};

#[derive(Args, Clone, Copy)]
pub struct Format {
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

/// Whether anyone still reads stdout. A closed pipe is no error, but is a reason to stop writing.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pipe {
    Open,
    Closed,
}

impl Format {
    /// Prints `value` as JSON, or else `text`, which ends its own lines.
    pub fn print(self, value: &impl Serialize, text: impl FnOnce() -> String) -> anyhow::Result<()> {
        print(if self.json { json(value) + "\n" } else { text() }).map(drop)
    }

    /// Reports a change: the changed `value` as JSON, or else a `message` on stderr.
    pub fn confirm(self, value: &impl Serialize, message: impl Display) -> anyhow::Result<()> {
        if !self.json {
            note(message);
        }
        self.print(value, String::new)
    }
}

/// Values as JSON, one to a line, for a list that has no end.
pub fn json_lines(values: &[impl Serialize]) -> String {
    values.iter().map(|value| json(value) + "\n").collect()
}

/// Writes `bytes` to stdout as they are.
pub fn print(bytes: impl AsRef<[u8]>) -> anyhow::Result<Pipe> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(bytes.as_ref()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(Pipe::Closed),
        written => written.map(|()| Pipe::Open).context("cannot write to standard output"),
    }
}

/// Writes `bytes` to stderr as they are. If that fails, there is nowhere left to say so.
pub fn eprint(bytes: impl AsRef<[u8]>) {
    let _ = io::stderr().write_all(bytes.as_ref());
}

/// Tells the user something, on stderr.
pub fn note(message: impl Display) {
    eprint(escaped_lines(message));
}

/// Tells the user what went wrong.
pub fn error(message: impl Display) {
    eprint(format!("{} {}", console::style("error:").for_stderr().red().bold(), escaped_lines(message)));
}

fn escaped_lines(message: impl Display) -> String {
    message.to_string().lines().map(|text| line(text) + "\n").collect()
}

/// `value` on one line. JSON lets some characters that steer terminals stand bare; this does not.
fn json(value: &impl Serialize) -> String {
    let steers = |text: &str| matches!(printable(text), Cow::Owned(_));
    let json = serde_json::to_string(value).expect("the API's types have text keys");
    if !steers(&json) {
        return json;
    }
    let escape = |c: char| if steers(&c.to_string()) { format!("\\u{:04x}", u32::from(c)) } else { c.into() };
    json.chars().map(escape).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn json_keeps_its_meaning_and_steers_no_terminal() {
        let name = "é\u{1b}[2J\u{9b}\u{202e}";
        assert_eq!(json(&name), r#""é\u001b[2J\u009b\u202e""#);
        assert_eq!(serde_json::from_str::<String>(&json(&name)).unwrap(), name);
    }
}
