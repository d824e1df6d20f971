//! The `muster` command: the daemons, and a client of the same API that anyone may call.

mod commands;
mod daemon;
mod dashboard;
mod exit;
mod invite;
mod job;
mod logging;
#[cfg(test)]
mod manual;
mod moment;
mod process;
mod proxy;
mod reservation;
mod show;
mod watch;

use std::process::ExitCode;

use clap::Parser;

fn main() -> ExitCode {
    // A half-applied command must never be served, so a panic on any thread ends the process.
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report(panic);
        std::process::abort();
    }));
    if let Some(outcome) = commands::slurm::stand_in() {
        return outcome.unwrap_or_else(|error| exit::report(&error));
    }
    // A runner must stay small and have one thread, so it starts before anything else does.
    if std::env::args_os().nth(1).is_some_and(|word| word == muster_agent::RUNNER_COMMAND) {
        return muster_agent::runner_main();
    }
    if std::env::args_os()
        .nth(1)
        .is_some_and(|word| word.as_encoded_bytes() == muster_agent::LAUNCHER_COMMAND.to_bytes())
    {
        return muster_agent::launcher_main();
    }
    muster_agent::return_large_buffers();
    commands::Cli::parse().execute().unwrap_or_else(|error| exit::report(&error))
}
