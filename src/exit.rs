//! Exit statuses, and which errors lead to which.

use std::process::ExitCode;

use muster_client::Error;
use muster_model::{
    api::ProblemCode,
    gang::member::{Fault, FaultCode},
};

use crate::show;

/// How a command ends. An error is reported on stderr; a status speaks for itself.
pub type Outcome = anyhow::Result<ExitCode>;

/// The command did what was asked.
pub const DONE: Outcome = Ok(ExitCode::SUCCESS);
/// The job or the request failed.
pub const FAILED: u8 = 1;
/// The command line or a file is wrong, and nothing was changed. clap uses the same status.
pub const BAD_INPUT: u8 = 2;
/// No cluster answered in `--connect-timeout`.
pub const UNREACHABLE: u8 = 3;
/// A `wait --timeout` ran out.
pub const TIMED_OUT: u8 = 4;

/// A mistake in what the user typed or handed in.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct BadInput(pub String);

/// Shows `error`, and returns the status that it calls for.
pub fn report(error: &anyhow::Error) -> ExitCode {
    show::error(format_args!("{error:#}"));
    status(error)
}

/// The status that `error` calls for.
pub fn status(error: &anyhow::Error) -> ExitCode {
    let is_misuse =
        |fault: &Fault| matches!(fault.code, FaultCode::Invalid | FaultCode::NotInGang | FaultCode::TooLarge);
    if error.is::<BadInput>() || error.downcast_ref().is_some_and(is_misuse) {
        return BAD_INPUT.into();
    }
    error.chain().find_map(|cause| cause.downcast_ref()).map_or(FAILED, status_of).into()
}

fn status_of(error: &Error) -> u8 {
    match error {
        Error::NoClusterFile { .. } | Error::Setup(_) | Error::File { .. } => BAD_INPUT,
        Error::Unreachable { .. } => UNREACHABLE,
        Error::Refused(problem) if matches!(problem.code, ProblemCode::Invalid | ProblemCode::TooLarge) => {
            BAD_INPUT
        }
        Error::Refused(_) | Error::Untrusted(_) => FAILED,
    }
}
