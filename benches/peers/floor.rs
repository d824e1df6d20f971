//! The floor: how fast this machine starts processes with no scheduler at all.

use std::{
    ffi::CString,
    sync::atomic::{AtomicU32, Ordering},
    thread,
    time::Instant,
};

use anyhow::{Result, ensure};
use nix::{
    spawn::{PosixSpawnAttr, PosixSpawnFileActions, posix_spawn},
    sys::wait::{WaitStatus, waitpid},
};

use crate::machine::{CPUS, ENVIRONMENT, NO_OP};

pub const NAME: &str = "posix_spawn loop";

/// Processes a second, from one thread for each cpu.
pub fn rate(processes: u32) -> Result<f64> {
    let (begun, start) = (AtomicU32::new(0), Instant::now());
    let has_more = || begun.fetch_add(1, Ordering::Relaxed) < processes;
    thread::scope(|scope| {
        let threads = [(); CPUS].map(|()| scope.spawn(|| spawn_while(has_more)));
        threads.into_iter().try_for_each(|thread| thread.join().expect("the loop does not panic"))
    })?;
    Ok(f64::from(processes) / start.elapsed().as_secs_f64())
}

fn spawn_while(has_more: impl Fn() -> bool) -> Result<()> {
    let argv = [CString::new(NO_OP)?];
    let variables = ENVIRONMENT.iter().map(|(name, value)| CString::new(format!("{name}={value}")));
    let variables = variables.collect::<Result<Vec<_>, _>>()?;
    let (actions, attributes) = (PosixSpawnFileActions::init()?, PosixSpawnAttr::init()?);
    while has_more() {
        let status = waitpid(posix_spawn(NO_OP, &actions, &attributes, &argv, &variables)?, None)?;
        ensure!(matches!(status, WaitStatus::Exited(_, 0)), "{NO_OP} ended as {status:?}");
    }
    Ok(())
}
