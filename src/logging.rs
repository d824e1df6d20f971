//! The log on stderr: sentences for people, or JSON for programs.

use std::io;

use clap::{Args, ValueEnum};
use tracing::Level;
use tracing_subscriber::{
    filter::{LevelFilter, Targets},
    fmt::{self, format::debug_fn},
    prelude::*,
};

#[derive(Args, Clone, Copy)]
#[command(next_help_heading = "Log")]
pub struct LogFlags {
    /// How to write the log on stderr
    #[arg(long, value_name = "FORMAT", value_enum, default_value_t, env = "MUSTER_LOG_FORMAT")]
    pub log_format: LogFormat,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, ValueEnum)]
pub enum LogFormat {
    /// One sentence to a line
    #[default]
    Text,
    /// One object to a line, with the sentence and its facts as fields
    Json,
}

/// Writes what is at least as grave as `level` from now on.
pub fn start(level: Level, format: LogFormat) {
    // Without `log_internal_errors(false)`, a closed stderr would be reported on stderr, by a panic.
    let lines = fmt::layer().with_writer(io::stderr).log_internal_errors(false).with_target(false);
    // A sentence already says what its fields do.
    let sentence = debug_fn(|line, field, value| match field.name() {
        "message" => line.write_str(&muster_model::printable(&format!("{value:?}"))),
        _ => Ok(()),
    });
    let lines = match format {
        LogFormat::Text => lines.fmt_fields(sentence).boxed(),
        LogFormat::Json => {
            lines.json().flatten_event(true).with_current_span(false).with_span_list(false).boxed()
        }
    };
    // openraft reports each call to a server that is down; Muster says once what matters of that.
    let filter = Targets::new().with_default(level).with_target("openraft", LevelFilter::OFF);
    tracing_subscriber::registry().with(lines).with(filter).init();
}
