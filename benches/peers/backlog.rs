//! A large cluster with a deep and varied backlog, on the shipped ledger and scheduler alone.

use std::time::{Duration, Instant};

use anyhow::Result;
use fastrand::Rng;
use muster_model::{
    Amount, Command, Cpus, Device, GPU, GroupSpec, Groups, JobSpec, Resources, Size, Span, Timestamp, UserId,
    wire::Hello,
};
use muster_sim::{Policy, Rig};

pub const NODES: u32 = 10_000;
pub const SHAPES: u64 = 1_000;
pub const USERS: u32 = 100;
/// The time between two rounds of a busy leader. About a hundred tasks end in it.
const BETWEEN_ROUNDS: Span = Span::millis(4);

pub struct Backlog {
    rig: Rig,
    random: Rng,
    users: Vec<UserId>,
}

/// So many placements took so long, with the ledger's checking and applying of them.
#[derive(Clone, Copy, Default)]
pub struct Work {
    pub placements: u64,
    pub time: Duration,
}

impl Work {
    pub fn rate(self) -> f64 {
        self.placements as f64 / self.time.as_secs_f64()
    }
}

impl Backlog {
    /// Empty nodes of 64 cpus and 256 GiB, every tenth with 8 GPUs, and so many waiting jobs.
    pub fn new(jobs: u64) -> Result<Self> {
        let mut rig = Rig::new(Policy::Fair, Default::default(), Timestamp(0))?;
        let users = (0..USERS).map(|user| rig.add_user(&format!("user{user}"))).collect::<Result<_, _>>()?;
        for node in 0..NODES {
            let gpus = (0..if node.is_multiple_of(10) { 8 } else { 0 }).map(|id: u8| id.to_string());
            rig.add_node(Hello {
                name: format!("node{node}"),
                capacity: Resources::new(Cpus(64_000), Size(256 << 30)),
                devices: gpus.map(|id| Device { resource: GPU.into(), id, foreign: false }).collect(),
                ..Hello::default()
            })?;
        }
        let mut backlog = Self { rig, random: Rng::with_seed(4), users };
        backlog.submit(jobs)?;
        Ok(backlog)
    }

    /// Each job is one task, of any user, any shape and one of three time limits.
    pub fn submit(&mut self, jobs: u64) -> Result<()> {
        for _ in 0..jobs {
            let shape = self.random.u64(..SHAPES);
            let group = GroupSpec {
                command: Command::Shell("true".into()),
                cpus: Some(Cpus(1_000 << (shape % 5))),
                memory: Some(Size((1 + shape / 5) * (200 << 20))),
                resources: shape.is_multiple_of(25).then(|| (GPU.into(), Amount::ONE)).into_iter().collect(),
                time: Some(Span::seconds([60, 600, 3_600][self.random.usize(..3)])),
                ..GroupSpec::default()
            };
            let spec = JobSpec { groups: Groups(vec![("main".into(), group)]), ..JobSpec::default() };
            let owner = self.users[self.random.usize(..self.users.len())];
            self.rig.submit(owner, spec, Span::millis(self.random.u64(2_000..6_000)))?;
        }
        Ok(())
    }

    pub fn waiting(&self) -> u64 {
        self.rig.ledger.waiting().groups().count() as u64
    }

    /// The part of the cpus that tasks hold.
    pub fn utilization(&self) -> f64 {
        let held: u64 = self.rig.ledger.queues().map(|(_, queue)| queue.holding.held.cpus.0).sum();
        held as f64 / self.rig.ledger.capacity().cpus.0 as f64
    }

    /// Schedules until nothing more fits.
    pub fn fill(&mut self) -> Work {
        let mut work = Work::default();
        while self.round(&mut work) > 0 {}
        work
    }

    /// Adds one round to `work`, and returns its placements. What the nodes do is not timed.
    fn round(&mut self, work: &mut Work) -> u64 {
        self.rig.report();
        let (before, start) = (self.running(), Instant::now());
        self.rig.round();
        work.time += start.elapsed();
        work.placements += self.running() - before;
        self.running() - before
    }

    /// Lets tasks end and fills their room, until there have been so many placements. Each placed
    /// job is replaced by a new one.
    pub fn churn(&mut self, placements: u64) -> Result<Work> {
        let mut work = Work::default();
        while work.placements < placements {
            let next = self.rig.now() + BETWEEN_ROUNDS;
            self.rig.skip_to(self.rig.next_ending().map_or(next, |ending| ending.max(next)));
            let placed = self.round(&mut work);
            self.rig.records.clear();
            self.submit(placed)?;
        }
        Ok(work)
    }

    fn running(&self) -> u64 {
        self.rig.ledger.queues().map(|(_, queue)| queue.holding.tasks).sum()
    }
}
