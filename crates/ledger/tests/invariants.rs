//! Throws seeded streams of commands, sensible or not, at a ledger, and audits it after each.

#[path = "invariants/replicas.rs"]
mod replicas;
#[path = "invariants/services.rs"]
mod services;

use std::collections::BTreeSet;

use fastrand::Rng;
use muster_ledger::{
    Attempt, Command, Effects, Eviction, Guest, Hold, Job, Ledger, Move, Placement, Proposal, Quarantine,
    Record, Recurrence, Retention, Slot, Standing, State, Submission,
};
use muster_model::{
    Amount, AttemptState, Cpus, CredentialId, Device, Digest, Ending, GroupId, GroupSpec, Groups, JobId,
    JobKind, JobSpec, LaneId, NodeId, Order, OsText, ReservationId, ReservationSpec, Resource, Resources,
    Size, Span, Stage, Tenure, Tickets, Timestamp, UserId, Verdict, api, codec,
    wire::{Finished, Hello, Uptime},
};

const AGENTS: u8 = 3;

struct Trial {
    random: Rng,
    ledger: Ledger,
    /// Every grant ever made, so that late and repeated reports are among those sent.
    granted: Vec<(NodeId, LaneId, Tickets)>,
    archived: Vec<Job>,
    /// Each attempt recorded, as its group, position and number.
    attempts: BTreeSet<(GroupId, u32, u32)>,
    successes: BTreeSet<(GroupId, u32)>,
    log: Vec<(Timestamp, Vec<u8>)>,
    jobs: u64,
    gangs: BTreeSet<JobId>,
    services: BTreeSet<JobId>,
    evictions: usize,
    verdicts: BTreeSet<&'static str>,
}

fn secret(number: u8) -> Digest {
    Digest::of(&[number])
}

fn some_reservation(random: &mut Rng) -> ReservationId {
    ReservationId::of([random.u8(..3); 6])
}

impl Trial {
    fn new(seed: u64) -> Self {
        let mut trial = Self {
            random: Rng::with_seed(seed),
            ledger: Ledger::default(),
            granted: Vec::new(),
            archived: Vec::new(),
            attempts: BTreeSet::new(),
            successes: BTreeSet::new(),
            log: Vec::new(),
            jobs: 0,
            gangs: BTreeSet::new(),
            services: BTreeSet::new(),
            evictions: 0,
            verdicts: BTreeSet::new(),
        };
        let invite = |pass, guest| Command::Invite {
            issuer: UserId(0),
            pass: secret(pass),
            guest,
            lifetime: Span::seconds(9999),
        };
        trial.apply(Command::Found {
            admin: "admin".into(),
            account: "admin".into(),
            token: secret(100),
            lineage: "a".into(),
        });
        trial.apply(invite(101, Guest::Agent(Vec::new())));
        trial.apply(invite(102, Guest::User { name: "other".into(), account: None, admin: false }));
        (0..AGENTS)
            .for_each(|agent| trial.apply(Command::Redeem { pass: secret(101), token: secret(agent) }));
        trial
    }

    fn apply(&mut self, command: Command) {
        // Leaders' clocks differ, so times are not quite in order.
        let time = Timestamp(self.log.len() as u64 * 10_000 + self.random.u64(..30_000));
        self.log.push((time, codec::encode(&command)));
        let (before, mut effects) = (self.ledger.clone(), Effects::default());
        let rejected = self.ledger.apply(time, command, &mut effects).is_err();
        self.ledger.audit();
        assert!(self.ledger.time() >= before.time());
        if rejected {
            let mut only_time_passed = before.clone();
            only_time_passed.apply(time, Command::Disconnect(NodeId(0)), &mut Effects::default()).unwrap();
            assert_eq!(
                (&self.ledger, &effects),
                (&only_time_passed, &Effects::default()),
                "a rejection changes nothing"
            );
        }
        for (id, node) in self.ledger.nodes().filter(|(_, node)| node.is_overfull()) {
            let grew = node.used() - &before.node(id).unwrap().used();
            let over = node.used() - node.capacity();
            assert!(
                [Resource::Cpus, Resource::Memory].iter().all(|&it| grew.get(it) == 0 || over.get(it) == 0),
                "a node is overfull only by coming back smaller"
            );
        }
        self.observe(effects);
    }

    fn observe(&mut self, effects: Effects) {
        for (node, order) in effects.orders {
            if let Order::Run(assignment) = order {
                self.gangs.extend(assignment.recipe.spec.is_gang().then_some(assignment.group.job));
                self.services.extend(assignment.brief.is_some().then_some(assignment.group.job));
                self.granted.push((node, assignment.lane, assignment.tickets));
            }
        }
        for record in effects.records {
            match record {
                Record::Attempt(group, Attempt { position, number, judgement: Some(judgement), .. }) => {
                    assert!(self.attempts.insert((group, position, number)), "a replica has one result");
                    self.verdicts.insert(judgement.verdict.as_str());
                }
                Record::Verdict(group, position, _, judgement) => {
                    let task = (group, position);
                    assert!(!judgement.is_accepted || self.successes.insert(task), "a task has one result");
                    assert!(judgement.verdict != Verdict::Distrusted || self.successes.remove(&task));
                    self.verdicts.insert(judgement.verdict.as_str());
                }
                Record::Attempt(group, attempt) => {
                    // The tasks of gangs and services run again, whatever came of them.
                    let is_member = self.gangs.contains(&group.job) || self.services.contains(&group.job);
                    let task = (group, attempt.position);
                    assert!(!self.successes.contains(&task), "nothing runs after it has succeeded");
                    assert!(
                        self.attempts.insert((group, attempt.position, attempt.number)),
                        "an attempt has one result"
                    );
                    self.successes.extend(
                        (attempt.ending.state == AttemptState::Succeeded && !is_member).then_some(task),
                    );
                    self.evictions += usize::from(attempt.ending.state == AttemptState::Evicted);
                }
                Record::Archive(job, summary) if job.is_one_piece() => {
                    assert!(summary.state != api::State::Succeeded || summary.tasks.failed == 0);
                    self.archived.push(Job::clone(&job));
                }
                Record::Archive(job, summary) => {
                    let recorded = self.successes.iter().filter(|(group, _)| group.job == job.id).count();
                    assert_eq!(summary.tasks.succeeded, recorded as u64);
                    assert_eq!(
                        summary.state == api::State::Succeeded,
                        summary.tasks.succeeded == summary.tasks.total()
                    );
                    self.archived.push(Job::clone(&job));
                }
                _ => {}
            }
        }
    }

    fn sometimes<T>(&mut self, one_in: u32, value: impl FnOnce(&mut Rng) -> T) -> Option<T> {
        (self.random.u32(..one_in) == 0).then(|| value(&mut self.random))
    }

    fn some_job(&mut self) -> JobId {
        JobId(self.random.u64(self.jobs.saturating_sub(6)..=self.jobs + 1))
    }

    fn some_node(&mut self) -> NodeId {
        NodeId(self.random.u32(1..=u32::from(AGENTS) + 1))
    }

    fn submission(&mut self) -> Command {
        let is_gang = self.random.u8(..4) == 0;
        let groups = (0..self.random.u32(1..if is_gang { 3 } else { 5 })).map(|number| {
            let mut earlier = || {
                (0..number).filter(|_| self.random.u8(..3) == 0).map(|other| format!("g{other}")).collect()
            };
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
            let group = match is_gang {
                true => GroupSpec {
                    after: Vec::new(),
                    after_each: Vec::new(),
                    retries: None,
                    max_running: None,
                    min_count: Some(1),
                    ..group
                },
                false => group,
            };
            (format!("g{number}"), group)
        });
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

    fn some_group(&mut self) -> GroupId {
        let waiting: Vec<_> = self.ledger.waiting().groups().collect();
        let any = GroupId { job: self.some_job(), number: self.random.u32(..6) };
        self.random.choice(waiting).filter(|_| self.random.u8(..10) > 0).unwrap_or(any)
    }

    /// Placements that often cover a gang.
    fn some_set(&mut self) -> Vec<Placement> {
        let job = self.some_group().job;
        let groups = self.ledger.job(job).map_or(1, |job| job.groups.len() as u32);
        let extra = self.sometimes(3, |random| random.u32(..groups));
        let place = |number| Placement {
            node: self.some_node(),
            group: GroupId { job, number },
            tasks: self.random.u32(1..3),
        };
        (0..groups).chain(extra).map(place).collect()
    }

    fn placement(&mut self) -> Command {
        let placement =
            Placement { node: self.some_node(), group: self.some_group(), tasks: self.random.u32(..5) };
        let (node, lane, tickets) = self.some_grant();
        match self.random.u8(..10) {
            0..5 => Command::Place(placement),
            5 => Command::Enqueue(lane, Placement { node, ..placement }),
            6..8 => Command::PlaceAll(self.some_set()),
            _ => {
                let lanes = self.ledger.node(node).into_iter().flat_map(|node| node.lanes.values());
                let running = lanes.flat_map(|lane| lane.running()).map(|running| running.ticket());
                let victims =
                    running.chain(tickets.iter().take(usize::from(self.random.u8(..8) == 0))).collect();
                let placements = vec![Placement { node, tasks: 1, ..placement }];
                Command::Evict(Eviction { victims: [(node, victims)].into(), placements })
            }
        }
    }

    fn some_devices(&mut self) -> Vec<Device> {
        let device =
            |id: u8| Device { resource: "gpu".into(), id: id.to_string(), foreign: self.random.u8(..8) == 0 };
        let mut devices: Vec<_> = (0..3).map(device).collect();
        devices.retain(|_| self.random.u8(..5) > 0);
        devices
    }

    fn change_of_policy(&mut self) -> Command {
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

    fn proposal(&mut self) -> Proposal {
        let (id, planned, second) =
            (some_reservation(&mut self.random), self.ledger.time(), Span::seconds(1));
        let stage = Stage { count: Some(self.random.u32(..3)), duration: second, ..Stage::default() };
        let mut spec = ReservationSpec {
            deadline: planned + Span::seconds(2),
            repeat: self.sometimes(3, |random| Span::seconds(random.u64(..3))),
            users: Vec::from_iter(self.sometimes(2, |_| "other".into())),
            ..ReservationSpec::default()
        };
        let (start, each) = (spec.window(planned).start, stage.shape().request);
        let slot = Slot {
            during: start..start + second,
            stage: self.random.u32(..9) / 8,
            node: Some(self.some_node()),
            each,
            tasks: stage.tasks(),
        };
        let shifts = Vec::from_iter(self.sometimes(4, |random| (random.u64(..3), random.i32(-2..2))));
        let recurrence = spec.repeat.map(|period| Recurrence { start, period, shifts });
        spec.stages.push(stage);
        let replaces = self.ledger.booking(&id).ok().map(|old| old.accepted);
        Proposal {
            id,
            by: UserId(self.random.u32(..3) / 2),
            spec,
            replaces,
            planned,
            slots: vec![slot],
            recurrence,
        }
    }

    fn change_of_bookings(&mut self) -> Command {
        let proposal = self.proposal();
        let (id, old) = (proposal.id.clone(), self.ledger.booking(&proposal.id).ok().cloned());
        match (self.random.u8(..12), old) {
            (0, _) => Command::Unbook(id),
            (1, Some(old)) => {
                Command::Relabel(id, ReservationSpec { users: proposal.spec.users, ..old.spec }.into())
            }
            (2 | 3, Some(old)) => {
                let node = self.sometimes(2, |random| NodeId(random.u32(..5)));
                let slots = if self.random.bool() { old.slots } else { proposal.slots };
                let slots = slots.into_iter().map(|slot| Slot { node, ..slot }).collect();
                let standing =
                    self.sometimes(2, |_| Standing::Suspended(String::new())).unwrap_or(Standing::Whole);
                Command::Rearrange {
                    accepted: self.ledger.bookings_accepted(),
                    moves: vec![Move { id, slots, standing }],
                }
            }
            (4, _) => {
                let (node, _, tickets) = self.some_grant();
                let victims = [(node, [tickets.first].into())].into();
                Command::Reclaim { job: self.some_job(), victims, overstayed: self.random.bool() }
            }
            (5..9, _) => Command::Tick,
            _ => Command::Book(proposal.into()),
        }
    }

    fn some_grant(&mut self) -> (NodeId, LaneId, Tickets) {
        let recent = &self.granted[self.granted.len().saturating_sub(8)..];
        let none = (NodeId(1), LaneId(1), Tickets::one(Default::default()));
        let (node, lane, tickets) = self.random.choice(recent).copied().unwrap_or(none);
        (if self.random.u8(..10) == 0 { self.some_node() } else { node }, lane, tickets)
    }

    fn report(&mut self) -> Command {
        let (node, _, tickets) = self.some_grant();
        let (mut finished, mut returned) = (Vec::new(), Vec::new());
        for ticket in tickets.iter() {
            let state = match self.random.u8(..24) {
                0..4 => continue,
                4 | 5 => {
                    returned.push(Tickets { first: ticket, count: self.random.u32(..4) });
                    continue;
                }
                6 => AttemptState::Failed,
                7 | 8 => self
                    .random
                    .choice([
                        AttemptState::Lost,
                        AttemptState::Cancelled,
                        AttemptState::Cancelled,
                        AttemptState::TimedOut,
                    ])
                    .unwrap(),
                _ => AttemptState::Succeeded,
            };
            let ending = Ending {
                ran: Span(self.random.u64(..)),
                cpu_time: Span(self.random.u64(..)),
                ..Ending::bare(state)
            };
            finished.push(Finished { ticket, started: Uptime(self.random.u64(..)), ending });
        }
        self.random.shuffle(&mut finished);
        Command::Report { node, clock_offset: self.random.i64(..), finished, returned }
    }

    fn registration(&mut self) -> Command {
        let agent = self.random.u8(..AGENTS);
        let hello = Hello {
            name: format!("node{}", self.sometimes(20, |random| random.u8(..AGENTS)).unwrap_or(agent)),
            capacity: Resources::new(Cpus(1000 * self.random.u64(1..7)), Size(4 << 30)),
            devices: self.some_devices(),
            cores: vec![vec![0, 1], vec![2, 3]],
            journal: self.random.u64(..9) / 8,
            switches_accounts: self.random.u8(..8) > 0,
            slots: self.random.u32(2..4),
            ..Hello::default()
        };
        Command::Register(secret(agent), hello.into())
    }

    fn retry(&mut self) -> Command {
        let job = self.some_job();
        let archived =
            self.archived.iter().rfind(|old| old.id == job && self.random.u8(..5) > 0).cloned().map(Box::new);
        Command::Retry { job, key: self.sometimes(2, |random| secret(random.u8(..3))), archived }
    }

    fn some_tasks(&mut self) -> muster_model::api::TaskChoice {
        let tasks =
            self.sometimes(2, |random| format!("{}-{}", random.u8(..3), random.u8(3..9)).parse().unwrap());
        muster_model::api::TaskChoice { group: None, tasks }
    }

    fn command(&mut self) -> Command {
        match self.random.u32(..1100) {
            1000.. => self.change_of_bookings(),
            0..70 => self.submission(),
            70..110 => self.change_of_policy(),
            110..400 => self.placement(),
            400..780 => self.report(),
            780..850 => self.registration(),
            850..890 => self.retry(),
            890..898 => Command::Cancel(self.some_job()),
            898..904 => Command::CancelTasks(self.some_job(), self.some_tasks().into()),
            904..910 => Command::Requeue(self.some_job(), self.some_tasks().into(), None),
            910..940 => {
                let (node, lane, _) = self.some_grant();
                Command::Recall(node, lane)
            }
            940..950 => Command::Disconnect(self.some_node()),
            950..965 => Command::Lose(self.some_node()),
            965..968 => {
                let tenures =
                    [Tenure::WhileBusy, Tenure::For(Span::seconds(self.random.u64(..60))), Tenure::Over];
                Command::Tenure(self.some_node(), tenures[self.random.usize(..3)])
            }
            968 => Command::Leave(self.some_node()),
            969..980 => Command::Drain(self.some_node(), self.random.u8(..4) == 0),
            980..990 => Command::Purge(Retention { age: Span::seconds(1), jobs: 3, attempts: 40 }),
            990..992 => Command::Lead,
            992 => Command::Restore { token: secret(99), age: Span(1) },
            993..996 => Command::Release(None, Hold::Admin),
            996..998 => Command::RemoveNode { node: self.some_node(), force: self.random.bool() },
            998 => Command::Revoke(CredentialId(self.random.u64(..8))),
            _ => Command::RemoveUser(UserId(self.random.u32(..3))),
        }
    }
}

#[test]
fn invariants_hold_and_any_replay_gives_the_live_state() {
    let (mut succeeded, mut gangs, mut evictions) = (0, 0, 0);
    let mut services = 0;
    let mut bookings = 0;
    let mut verdicts = BTreeSet::new();
    for seed in 0..std::env::var("MUSTER_SIM_SEEDS").map_or(80, |seeds| seeds.parse().unwrap()) {
        println!("seed {seed}");
        let mut trial = Trial::new(seed);
        for _ in 0..500 {
            let is_for_service = seed % 4 == 3 && trial.random.u8(..5) < 2;
            let command = if is_for_service { trial.service_command() } else { trial.command() };
            trial.apply(command);
        }
        if seed % 8 == 1 {
            trial.invite_volunteers();
            for _ in 0..1_000 {
                let command =
                    if trial.random.u8(..8) > 0 { trial.replica_command() } else { trial.command() };
                trial.apply(command);
            }
        }
        verdicts.append(&mut trial.verdicts);
        succeeded += trial.successes.len();
        services += trial.services.len();
        (gangs, evictions) = (gangs + trial.gangs.len(), evictions + trial.evictions);

        bookings += trial.ledger.bookings_accepted();
        let snapshot_at = trial.random.usize(..trial.log.len());
        let mut replica = Ledger::default();
        for (index, (time, command)) in trial.log.iter().enumerate() {
            if index == snapshot_at {
                replica = codec::decode::<State>(&codec::encode(replica.state())).unwrap().into();
            }
            let _ = replica.apply(*time, codec::decode(command).unwrap(), &mut Effects::default());
        }
        assert_eq!(replica, trial.ledger);
    }
    assert!(verdicts.len() >= 8, "only these verdicts were reached: {verdicts:?}");
    assert!(bookings > 50, "only {bookings} bookings were accepted");
    assert!(succeeded > 500, "the streams must get real work done, but only {succeeded} tasks succeeded");
    assert!(services > 40, "only {services} services started");
    assert!(gangs > 20 && evictions > 0, "only {gangs} gangs started, and {evictions} attempts were evicted");
}
