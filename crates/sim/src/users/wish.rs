//! What a user may ask for, and the command that a server's API makes of it.

use fastrand::Rng;
use muster_ledger::{Command, Hold, Ledger, Submission};
use muster_model::{
    Digest, JobId, JobSpec, NodeId, OsText, Span, UserId,
    api::{DEFAULT_QUEUE, JobChange, QueueChange, State},
    codec,
};

use super::{RequestId, founding::USERS, workload};
use crate::{cluster::Replica, dice::Dice, machine::SMALLEST};

/// Users mostly turn to their latest jobs.
const JOBS_IN_MIND: usize = 5;

#[derive(Clone, Debug)]
pub enum Wish {
    Submit(UserId, Box<JobSpec>),
    Cancel(JobId),
    Retry(JobId),
    Drain(NodeId, bool),
    /// A change of policy, which is as good repeated as once.
    Decree(Command),
}

impl Wish {
    /// Any wish of someone who has submitted `jobs`.
    pub fn any(jobs: &[JobId], ledger: &Ledger, dice: &mut Rng) -> Self {
        let recent = &jobs[jobs.len().saturating_sub(JOBS_IN_MIND)..];
        let node = dice.choice(Vec::from_iter(ledger.nodes()));
        match (dice.u8(..13), dice.choice(recent), node) {
            (0, Some(&job), _) => Self::Cancel(job),
            (1 | 2, Some(&job), _) => Self::Retry(dice.choice(unsuccessful(ledger)).unwrap_or(job)),
            (3, _, Some((id, node))) => Self::Drain(id, !node.draining && dice.one_in(2)),
            (4..7, Some(&job), _) => Self::Decree(decree(job, dice)),
            _ => Self::Submit(UserId(dice.u32(..USERS)), workload::job(recent, dice).into()),
        }
    }

    pub fn command(self, request: RequestId, Replica { ledger, history, .. }: &Replica) -> Command {
        let key = Some(request.key());
        match self {
            Self::Submit(owner, mut spec) => {
                let bytes = codec::encode(&std::mem::take(&mut spec.env));
                let environment = Digest::owned(owner, &bytes);
                let environment_bytes = (!ledger.has_environment(&environment)).then_some(OsText(bytes));
                Command::Submit(Submission { owner, key, spec: *spec, environment, environment_bytes }.into())
            }
            Self::Cancel(job) => Command::Cancel(job),
            Self::Retry(job) => {
                let archived = history.jobs.get(&job).filter(|_| ledger.job(job).is_none());
                Command::Retry { job, key, archived: archived.cloned().map(Box::new) }
            }
            Self::Decree(command) => command,
            Self::Drain(node, draining) => Command::Drain(node, draining),
        }
    }
}

fn decree(job: JobId, dice: &mut Rng) -> Command {
    match dice.u8(..6) {
        0 | 1 => {
            let size = dice.u64(..3);
            let guarantee = Some(SMALLEST.map(|_, amount| amount * size));
            Command::ChangeUser { user: UserId(dice.u32(..USERS)), admin: None, account: None, guarantee }
        }
        2 => Command::SetQueue(
            DEFAULT_QUEUE.into(),
            QueueChange { evict: Some(dice.bool()), ..Default::default() }.into(),
        ),
        3 => Command::Hold(job, Hold::Owner),
        4 => Command::Release(Some(vec![job]), Hold::Owner),
        _ => {
            let time = dice.sometimes(2, |dice| Span::millis(dice.u64(1..9_000)));
            Command::ChangeJob(
                job,
                JobChange { priority: Some(dice.i32(0..3)), time, ..Default::default() }.into(),
            )
        }
    }
}

fn unsuccessful(ledger: &Ledger) -> Vec<JobId> {
    ledger.finished_jobs(..).filter(|(_, job)| job.state != State::Succeeded).map(|(id, _)| id).collect()
}
