//! One verified array on a crowd of volunteers, of whom some are wrong.

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use muster_ledger::Record;
use muster_model::{
    Command, Cpus, Digest, GroupId, GroupSpec, Groups, JobSpec, Resources, Size, Span, Timestamp, VerifySpec,
    api::State, wire::Hello,
};
use muster_scheduler::QuarantineRules;

use crate::{Conduct, Policy, Rig, dice::Dice};

const TASK_LENGTH: Span = Span::seconds(600);
/// One in this many owners is always wrong, and as many again whenever they are trusted.
const CHEATS_ONE_IN: u32 = 20;

/// Volunteers with one host each, of whom a tenth are wrong, each in a way of their own.
#[derive(Clone, Copy, Debug)]
pub struct Crowd {
    /// How many volunteers.
    pub owners: u32,
    /// How many tasks.
    pub tasks: u32,
    /// Whether trusted hosts are only spot-checked.
    pub is_adaptive: bool,
    /// Decides when each host joins, and the spot checks.
    pub seed: u64,
}

/// What came of a [`Crowd`]'s job, in which every task succeeded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Harvest {
    /// Attempts in all.
    pub runs: u64,
    /// Those that gave a wrong result.
    pub lies: u64,
    /// Tasks whose accepted result is wrong.
    pub wrong: u64,
}

impl Crowd {
    /// Runs the job to its end, with the default quorum.
    pub fn work(self) -> Result<Harvest> {
        let mut dice = Rng::with_seed(self.seed);
        let mut rig = Rig::new(Policy::Fair, QuarantineRules::default(), Timestamp(0))?;
        rig.draw_from(Digest::of(&self.seed.to_be_bytes()));
        let job = rig.submit(Rig::ADMIN, self.job(), TASK_LENGTH)?;
        for owner in 0..self.owners {
            rig.run_until(rig.now() + dice.span(Span(2 * TASK_LENGTH.0 / u64::from(self.owners))));
            let name = format!("volunteer{owner}");
            let capacity = Resources::new(Cpus::ONE, Size(0));
            let host = rig.add_host(&name, Hello { name: name.clone(), capacity, ..Hello::default() })?;
            let cheats = [Conduct::Answers(owner), Conduct::Betrays(owner)];
            rig.conduct.extend(cheats.get((owner % CHEATS_ONE_IN) as usize).map(|&conduct| (host, conduct)));
            rig.settle();
        }

        let (mut runs, mut lies) = (0, 0);
        while rig.ledger.job(job).is_some() {
            rig.run_until(rig.next_event().context("the job has stalled")? + TASK_LENGTH);
            rig.settle();
            for record in rig.records.drain(..) {
                if let Record::Attempt(_, attempt) = record {
                    (runs, lies) = (runs + 1, lies + u64::from(attempt.ending.stdout.is_some()));
                }
            }
        }
        let state = rig.ledger.finished_jobs(job..=job).next().map(|(_, tombstone)| tombstone.state);
        ensure!(state == Some(State::Succeeded), "the job has ended as {state:?}");
        // Only a wrong answer writes anything.
        let wrong = rig.ledger.files().accepted(GroupId { job, number: 0 }, 0, u32::MAX).count() as u64;
        Ok(Harvest { runs, lies, wrong })
    }

    fn job(self) -> JobSpec {
        let group = GroupSpec {
            command: Command::Shell("true".into()),
            count: Some(self.tasks),
            volunteers: Some(true),
            verify: Some(VerifySpec { adaptive: Some(self.is_adaptive), ..VerifySpec::default() }.into()),
            ..GroupSpec::default()
        };
        JobSpec { groups: Groups(vec![(GroupSpec::DEFAULT_NAME.into(), group)]), ..JobSpec::default() }
    }
}
