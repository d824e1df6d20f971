//! The states of jobs.

use anyhow::{Context, Result};
use muster_model::{
    AttemptState,
    api::{Run, State, Wait},
};

/// A state of Slurm's, as its code and its name. They sort as `squeue` sorts them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct JobState {
    pub code: &'static str,
    pub name: &'static str,
}

const fn state(code: &'static str, name: &'static str) -> JobState {
    JobState { code, name }
}

impl JobState {
    pub const PENDING: Self = state("PD", "PENDING");
    pub const RUNNING: Self = state("R", "RUNNING");
    pub const COMPLETING: Self = state("CG", "COMPLETING");
    const COMPLETED: Self = state("CD", "COMPLETED");
    const FAILED: Self = state("F", "FAILED");
    const CANCELLED: Self = state("CA", "CANCELLED");
    const TIMEOUT: Self = state("TO", "TIMEOUT");
    const OUT_OF_MEMORY: Self = state("OOM", "OUT_OF_MEMORY");
    const NODE_FAIL: Self = state("NF", "NODE_FAIL");

    pub const UNFINISHED: [Self; 3] = [Self::PENDING, Self::RUNNING, Self::COMPLETING];
    const FINISHED: [Self; 6] =
        [Self::COMPLETED, Self::FAILED, Self::CANCELLED, Self::TIMEOUT, Self::OUT_OF_MEMORY, Self::NODE_FAIL];
    /// No run is ever in one of these, but they may be asked for. What is to run again is pending.
    const UNUSED: [Self; 15] = [
        state("BF", "BOOT_FAIL"),
        state("CF", "CONFIGURING"),
        state("DL", "DEADLINE"),
        state("PR", "PREEMPTED"),
        state("RD", "RESV_DEL_HOLD"),
        state("RF", "REQUEUE_FED"),
        state("RH", "REQUEUE_HOLD"),
        state("RQ", "REQUEUED"),
        state("RS", "RESIZING"),
        state("RV", "REVOKED"),
        state("S", "SUSPENDED"),
        state("SE", "SPECIAL_EXIT"),
        state("SI", "SIGNALING"),
        state("SO", "STAGE_OUT"),
        state("ST", "STOPPED"),
    ];

    pub fn of(run: &Run) -> Self {
        match (run.state, run.attempt.as_ref().map(|attempt| attempt.state)) {
            (State::Pending, _) => Self::PENDING,
            (State::Running, _) if run.waits == Some(Wait::Stopping) => Self::COMPLETING,
            (State::Running, _) => Self::RUNNING,
            (State::Succeeded, _) => Self::COMPLETED,
            (State::Cancelled, _) => Self::CANCELLED,
            (State::Failed, Some(AttemptState::TimedOut)) => Self::TIMEOUT,
            (State::Failed, Some(AttemptState::OutOfMemory)) => Self::OUT_OF_MEMORY,
            (State::Failed, Some(AttemptState::Lost)) => Self::NODE_FAIL,
            (State::Failed, _) => Self::FAILED,
        }
    }

    /// The states that a code, a name or `all` stands for, in any letter case.
    pub fn named(word: &str) -> Result<Vec<Self>> {
        let all = Self::UNFINISHED.into_iter().chain(Self::FINISHED).chain(Self::UNUSED);
        let is_meant =
            |it: &Self| [it.code, it.name, "all"].iter().any(|name| name.eq_ignore_ascii_case(word));
        let meant = Some(Vec::from_iter(all.filter(is_meant))).filter(|meant| !meant.is_empty());
        meant.with_context(|| format!("Invalid job state specified: {word}"))
    }

    pub fn is_final(self) -> bool {
        Self::FINISHED.contains(&self)
    }

    /// Why a run waits, or why it failed.
    pub fn reason(run: &Run) -> &'static str {
        match (Self::of(run), run.waits) {
            (_, Some(Wait::Held)) => "JobHeldUser",
            (_, Some(Wait::HeldByAdmin)) => "JobHeldAdmin",
            (_, Some(Wait::Dependency)) => "Dependency",
            (_, Some(Wait::Time)) => "BeginTime",
            (_, Some(Wait::Reservation)) => "Reservation",
            (_, Some(Wait::MaxRunning)) => "JobArrayTaskLimit",
            (Self::PENDING, _) => "Resources",
            (Self::FAILED, _) => "NonZeroExitCode",
            (Self::TIMEOUT, _) => "TimeLimit",
            (Self::OUT_OF_MEMORY, _) => "OutOfMemory",
            (Self::NODE_FAIL, _) => "NodeDown",
            _ => "None",
        }
    }
}
