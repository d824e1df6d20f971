//! A native member of a gang, which is this program started again.

use std::{env, process, thread, time::Duration};

use anyhow::{Context, Result, ensure};
use muster_client::Member;
use muster_model::gang::member::{FaultCode, Operation, Request};
use rustix::time::{ClockId, clock_gettime};
use serde::{Deserialize, Serialize};

/// Set in the job of such members.
pub const MEMBER_VARIABLE: &str = "MUSTER_BENCH_MEMBER";
/// The barriers that are timed, after one that lines the members up.
pub const BARRIERS: u32 = 200;
/// Long enough for the others to be waiting when rank 0 exits.
const LINGER: Duration = Duration::from_millis(100);

/// What a member prints, in seconds of [`now`].
#[derive(Serialize, Deserialize)]
pub struct Times {
    pub registered: f64,
    pub each_barrier: f64,
    /// When rank 0 exited, or when another heard of that.
    pub parted: f64,
}

/// A clock that all processes of the machine share.
pub fn now() -> f64 {
    let time = clock_gettime(ClockId::Monotonic);
    time.tv_sec as f64 + time.tv_nsec as f64 / 1e9
}

pub fn barrier() -> Request {
    Request { op: Operation::Barrier, ..Request::default() }
}

/// If this process was started as a member, lives as one and exits.
pub fn serve_if_ordered() -> Result<()> {
    if env::var_os(MEMBER_VARIABLE).is_none() {
        return Ok(());
    }
    let mut member = Member::find().context("this is no job")?;
    member.ask(Request::default())?;
    let registered = now();

    member.ask(barrier())?;
    let start = now();
    (0..BARRIERS).try_for_each(|_| member.ask(barrier()).map(drop))?;
    let each_barrier = (now() - start) / f64::from(BARRIERS);

    if env::var("MUSTER_RANK")? == "0" {
        thread::sleep(LINGER);
    } else {
        let told = member.ask(barrier()).is_err_and(|fault| fault.code == FaultCode::MemberEnded);
        ensure!(told, "the last barrier did not fail for want of rank 0");
    }
    println!("{}", serde_json::to_string(&Times { registered, each_barrier, parted: now() })?);
    process::exit(0)
}
