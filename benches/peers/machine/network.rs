//! A network of the benchmark's own, with nothing but loopback.

use std::{env, os::unix::process::CommandExt, process::Command};

use anyhow::{Context, Result, ensure};
use nix::unistd::Uid;

const ISOLATED_VARIABLE: &str = "MUSTER_BENCH_ISOLATED";
/// `ip` is often in an `sbin` that a user's PATH lacks.
const RAISE_LOOPBACK: &str = r#"PATH="$PATH:/usr/sbin:/sbin" ip link set lo up && exec "$@""#;

/// Starts this program again in a new network namespace. Returns `Ok` only there.
pub fn isolate() -> Result<()> {
    if env::var_os(ISOLATED_VARIABLE).is_some() {
        return Ok(());
    }
    // There is no way back from `exec`, so try it on something else first.
    let trial = in_new_network().arg("true").output().context("cannot run unshare")?;
    ensure!(trial.status.success(), "{}", String::from_utf8_lossy(&trial.stderr).trim());
    let mut again = in_new_network();
    again.arg(env::current_exe()?).args(env::args_os().skip(1)).env(ISOLATED_VARIABLE, "1");
    Err(again.exec().into())
}

fn in_new_network() -> Command {
    let mut command = Command::new("unshare");
    // Mapped to root, an agent would try to switch accounts.
    if !Uid::effective().is_root() {
        command.args(["--map-current-user", "--keep-caps"]);
    }
    command.args(["--net", "sh", "-c", RAISE_LOOPBACK, "sh"]);
    command
}
