//! Stands between a process and its disk, clock and sockets, so that the shipped binary needs no hooks for testing.
//!
//! Start the process with `LD_PRELOAD` set to [`library`], and with any of the variables below.
//! As a [`MockDriver`], the same library stands in for a machine's GPUs.

mod clock;
mod intercept;
mod nvml;
mod shadow;

use std::{env, io, path::PathBuf};

pub use clock::Clock;
pub use nvml::MockDriver;
pub use shadow::Shadow;

/// Each `fsync` and `fdatasync` takes this many milliseconds longer.
pub const SYNC_DELAY_VARIABLE: &str = "MUSTER_SHIM_SYNC_DELAY_MS";
/// Names the folder of a [`Shadow`], in which each sync notes what it made durable.
pub const SHADOW_VARIABLE: &str = "MUSTER_SHIM_SHADOW";
/// If it is set, syncs report success and do nothing, as on a disk that lies.
pub const SKIP_SYNCS_VARIABLE: &str = "MUSTER_SHIM_SKIP_SYNCS";
/// Names the file of a [`Clock`], which the process takes for the wall clock.
pub const CLOCK_VARIABLE: &str = "MUSTER_SHIM_CLOCK";
/// Names a file that gets a line with the address of each IPv4 connection that the process tries.
pub const DIALS_VARIABLE: &str = "MUSTER_SHIM_DIALS";

/// The shared library, which Cargo leaves beside a test or benchmark that depends on this package.
pub fn library() -> io::Result<PathBuf> {
    env::current_exe()?.with_file_name("libmuster_shim.so").canonicalize()
}
