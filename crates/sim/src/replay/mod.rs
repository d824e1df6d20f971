//! Replays a workload log through the shipped scheduler.

mod swf;

use std::collections::{BTreeMap, btree_map::Entry};

use anyhow::{Context, Result, ensure};
use muster_ledger::Record;
use muster_model::{
    Command, Cpus, GroupSpec, Groups, JobKind, JobSpec, Resources, Size, Span, Timestamp, limits, wire::Hello,
};
use muster_scheduler::{Policy, QuarantineRules};
use serde::Serialize;

pub use self::swf::{Trace, TracedJob};
use crate::Rig;

/// Slowdown counts a shorter job as this long, or the shortest would decide the mean.
const SHORTEST: f64 = 10.0;
/// The largest machine that is replayed.
const MOST_PROCESSORS: u32 = 10_000_000;

/// How to replay a log.
#[derive(Clone, Copy, Debug, Default)]
pub struct Settings {
    /// The policy.
    pub policy: Policy,
    /// The size of the machine, in place of what the header says.
    pub processors: Option<u32>,
    /// Whether to submit every job without a time limit.
    pub no_time_limits: bool,
}

/// What came of a replay. Times are in seconds.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Replay {
    /// How many jobs ran.
    pub jobs: u64,
    /// The mean of `max(1, (wait + run) / max(run, 10 s))`.
    pub mean_bounded_slowdown: f64,
    /// From submission to start.
    pub mean_wait: f64,
    /// The longest of those.
    pub max_wait: f64,
    /// The part of the machine that was in use, from the first submission to the last end.
    pub utilization: f64,
    /// The size of the machine.
    pub processors: u32,
    /// Rows that lack a time or a size, or are larger than the machine or a gang may be.
    pub skipped: u64,
    /// Jobs that asked for no time, and were given their true run time as a limit.
    pub exact_limits: u64,
}

/// Submits each job at its time, as a gang of one-cpu tasks, and runs them all to their end.
pub fn replay(trace: &Trace, settings: Settings) -> Result<Replay> {
    let processors = settings.processors.or(trace.processors);
    let processors =
        processors.context("its header gives neither MaxProcs nor MaxNodes; give the size with --cpus")?;
    ensure!(
        (1..=MOST_PROCESSORS).contains(&processors),
        "a machine may have 1 to {MOST_PROCESSORS} processors"
    );
    let mut rig = machine(processors, settings.policy)?;
    let mut replay = Replay { processors, ..Replay::default() };
    let mut users = BTreeMap::new();
    let mut jobs =
        trace.jobs.iter().filter(|job| job.processors <= processors.min(limits::GANG_MEMBERS)).peekable();
    let first = jobs.peek().with_context(|| format!("no job fits on {processors} processors"))?.submitted;
    while let Some(job) = jobs.next() {
        rig.run_until(Timestamp(job.submitted.0));
        let owner = match users.entry(job.user) {
            Entry::Occupied(known) => *known.get(),
            Entry::Vacant(new) => {
                *new.insert(rig.add_user(&format!("user{}", job.user.map_or(-1, i64::from)))?)
            }
        };
        let limit = (!settings.no_time_limits).then(|| job.asked.unwrap_or(job.ran).max(Span(1)));
        replay.exact_limits += u64::from(limit.is_some() && job.asked.is_none());
        rig.submit(owner, gang(job.processors, limit), job.ran)?;
        if jobs.peek().is_none_or(|next| next.submitted > job.submitted) {
            rig.settle();
            replay.count(&mut rig);
        }
    }
    while let Some(next) = rig.next_event() {
        rig.run_until(next + Span(1));
        replay.count(&mut rig);
    }
    ensure!(rig.ledger.jobs(..).next().is_none(), "the scheduler left jobs waiting on an idle machine");

    replay.mean_bounded_slowdown /= replay.jobs as f64;
    replay.mean_wait /= replay.jobs as f64;
    replay.utilization /=
        f64::from(processors) * (rig.ledger.time() - Timestamp(first.0)).as_seconds().max(1e-6);
    Ok(Replay { skipped: trace.incomplete + trace.jobs.len() as u64 - replay.jobs, ..replay })
}

/// The log's machine is one pool of processors, so it is as few nodes as can be.
fn machine(processors: u32, policy: Policy) -> Result<Rig> {
    let mut rig = Rig::new(policy, QuarantineRules::default(), Timestamp(0))?;
    let all = u64::from(processors) * Cpus::ONE.0;
    for first in (0..all).step_by(limits::CPUS_PER_NODE.0 as usize) {
        let capacity = Resources::new(Cpus(all - first).min(limits::CPUS_PER_NODE), Size(0));
        rig.add_node(Hello { name: format!("node{first}"), capacity, ..Hello::default() })?;
    }
    Ok(rig)
}

fn gang(members: u32, time: Option<Span>) -> JobSpec {
    let group = GroupSpec {
        command: Command::Shell("true".into()),
        count: Some(members),
        time,
        ..GroupSpec::default()
    };
    JobSpec {
        kind: JobKind::Gang,
        groups: Groups(vec![(GroupSpec::DEFAULT_NAME.into(), group)]),
        ..JobSpec::default()
    }
}

impl Replay {
    /// Adds the jobs that have finished to the sums.
    fn count(&mut self, rig: &mut Rig) {
        for record in rig.records.drain(..) {
            let Record::Archive(job, _) = record else { continue };
            let Some((started, finished)) = job.started.zip(job.finished) else { continue };
            let (wait, run) = ((started - job.submitted).as_seconds(), (finished - started).as_seconds());
            self.jobs += 1;
            self.mean_bounded_slowdown += ((wait + run) / run.max(SHORTEST)).max(1.0);
            self.mean_wait += wait;
            self.max_wait = self.max_wait.max(wait);
            self.utilization += run * job.counts().total() as f64;
        }
    }
}
