//! Slurm's commands, translated onto Muster's public API. Nothing here decides where or when work runs.
//!
//! Each command reads its `options`, whose `values` have Slurm's syntax. `sbatch` and `srun` turn
//! them into a job through `allocation`, and the commands that list work share `report`.

mod allocation;
mod options;
mod report;
mod sacct;
mod sacctmgr;
mod sbatch;
mod scancel;
mod scontrol;
mod sinfo;
mod squeue;
mod srun;
mod sshare;
mod terminal;
mod values;

use std::{ffi::OsString, path::Path, process::ExitCode};

/// The commands that the binary becomes when it is called by one of these names.
pub const COMMANDS: [&str; 9] =
    ["sacct", "sacctmgr", "sbatch", "scancel", "scontrol", "sinfo", "squeue", "srun", "sshare"];

/// What Slurm's commands call the one cluster that they reach.
const CLUSTER_NAME: &str = "muster";

/// How a command ends. An error is reported on stderr, and a status speaks for itself.
type Outcome = anyhow::Result<ExitCode>;

const DONE: Outcome = Ok(ExitCode::SUCCESS);

/// The command that a program of this name or path stands for.
pub fn command_named(program: &Path) -> Option<&'static str> {
    let name = program.file_name()?;
    COMMANDS.into_iter().find(|command| name == *command)
}

/// Carries out one of the [`COMMANDS`] with the `words` that followed it.
pub async fn run(command: &'static str, words: Vec<OsString>) -> ExitCode {
    terminal::speak_as(command);
    let outcome = match command {
        "sacct" => Box::pin(sacct::run(words)).await,
        "sacctmgr" => Box::pin(sacctmgr::run(words)).await,
        "sshare" => Box::pin(sshare::run(words)).await,
        "sbatch" => Box::pin(sbatch::run(words)).await,
        "srun" => Box::pin(srun::run(words)).await,
        "scancel" => Box::pin(scancel::run(words)).await,
        "scontrol" => Box::pin(scontrol::run(words)).await,
        "sinfo" => Box::pin(sinfo::run(words)).await,
        "squeue" => Box::pin(squeue::run(words)).await,
        _ => Err(anyhow::anyhow!("there is no such command")),
    };
    outcome.unwrap_or_else(|error| terminal::report(&error))
}
