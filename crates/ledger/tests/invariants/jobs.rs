//! What users ask of batch jobs and gangs, and admins of queues and nodes.

use fastrand::Rng;
use muster_ledger::{Command, Hold, Quarantine, Submission};
use muster_model::{
    Amount, Cpus, GroupSpec, Groups, JobKind, JobSpec, OsText, Size, Span, Timestamp, UserId, api,
};

use super::{Stream, bookings::some_reservation, secret};

impl Stream {
    fn group_spec(&mut self, number: u32, is_gang: bool) -> GroupSpec {
        let mut earlier =
            || (0..number).filter(|_| self.random.u8(..3) == 0).map(|other| format!("g{other}")).collect();
        let group = GroupSpec {
            command: muster_model::Command::Shell("true".into()),
            after: earlier(),
            after_each: earlier(),
            array: self
                .random
                .choice(["0-5", "0-5", "1-5:2", "3", "2-4"])
                .map(|array| array.parse().unwrap()),
            cpus: self.sometimes(3, |random| Cpus(500 * random.u64(1..5))),
            memory: self.sometimes(4, |random| Size(random.u64(1..4) << 30)),
            retries: self.sometimes(3, |random| random.u16(..3)),
            rerun: self.sometimes(5, Rng::bool),
            fence: self.sometimes(4, Rng::bool),
            max_running: self.sometimes(4, |random| random.u32(1..3)),
            resources: self
                .sometimes(4, |random| ("gpu".into(), Amount([300, 500, 1_000][random.usize(..3)])))
                .into_iter()
                .collect(),
            whole_node: self.sometimes(12, Rng::bool),
            pin: self.sometimes(6, Rng::bool),
            ..GroupSpec::default()
        };
        match is_gang {
            true => GroupSpec {
                after: Vec::new(),
                after_each: Vec::new(),
                retries: None,
                max_running: None,
                min_count: Some(1),
                ..group
            },
            false => group,
        }
    }

    pub fn submission(&mut self) -> Command {
        let is_gang = self.random.u8(..4) == 0;
        let groups = (0..self.random.u32(1..if is_gang { 3 } else { 5 }))
            .map(|number| (format!("g{number}"), self.group_spec(number, is_gang)));
        let groups = Groups(groups.collect());
        let after = (0..self.random.u8(..8).saturating_sub(5)).map(|_| self.some_job()).collect();
        let spec = JobSpec {
            kind: if is_gang { JobKind::Gang } else { JobKind::Batch },
            restarts: is_gang.then(|| self.random.u16(..3)),
            ends_with: self.sometimes(3, |_| "g0".into()).filter(|_| is_gang),
            queue: self.sometimes(5, |_| "q".into()),
            reservation: self.sometimes(6, some_reservation),
            groups,
            after,
            priority: self.random.i32(..3),
            ..JobSpec::default()
        };
        if spec.check().is_err() {
            return self.submission();
        }
        self.jobs = self
            .ledger
            .finished_jobs(..)
            .map(|(id, _)| id.0)
            .chain(self.ledger.jobs(..).map(|job| job.id.0))
            .max()
            .unwrap_or(0);
        Command::Submit(Box::new(Submission {
            owner: UserId(self.random.u32(..2)),
            key: self.sometimes(3, |random| secret(random.u8(..8))),
            spec,
            environment: secret(self.random.u8(..3)),
            environment_bytes: (self.random.u8(..8) > 0).then(OsText::default),
        }))
    }

    pub fn change_of_policy(&mut self) -> Command {
        let (job, queue) = (self.some_job(), String::from(["q", "default"][self.random.usize(..2)]));
        match self.random.u8(..9) {
            0 => Command::Hold(job, Hold::Owner),
            1 | 2 => Command::Release(Some(vec![job]), Hold::Owner),
            3 => Command::Devices(self.some_node(), self.some_devices()),
            4 => Command::Quarantine(
                self.some_node(),
                self.sometimes(4, |_| Quarantine { until: Timestamp(0), reason: String::new() }),
            ),
            5 => Command::RemoveQueue(queue),
            6 => {
                let share = self.sometimes(2, |random| Amount(random.u64(..1_200)));
                let limit = self.sometimes(2, |_| "cpus=5,gpu=2".parse().unwrap());
                Command::SetQueue(queue, api::QueueChange { share, limit, ..Default::default() }.into())
            }
            _ => {
                let change = api::JobChange {
                    priority: self.sometimes(2, |random| random.i32(..3)),
                    queue: self.sometimes(3, |_| queue),
                    time: self.sometimes(3, |random| Span(random.u64(..3))),
                    cpus: self.sometimes(3, |random| Cpus(500 * random.u64(..4))),
                    ..Default::default()
                };
                Command::ChangeJob(job, change.into())
            }
        }
    }

    pub fn retry(&mut self) -> Command {
        let job = self.some_job();
        let archived =
            self.archived.iter().rfind(|old| old.id == job && self.random.u8(..5) > 0).cloned().map(Box::new);
        Command::Retry { job, key: self.sometimes(2, |random| secret(random.u8(..3))), archived }
    }

    pub fn some_tasks(&mut self) -> muster_model::api::TaskChoice {
        let tasks =
            self.sometimes(2, |random| format!("{}-{}", random.u8(..3), random.u8(3..9)).parse().unwrap());
        muster_model::api::TaskChoice { group: None, tasks }
    }
}
