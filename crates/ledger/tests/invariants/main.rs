//! Throws seeded streams of commands, sensible or not, at a ledger, and audits it after each.

mod bookings;
mod checks;
mod jobs;
mod nodes;
mod placements;
mod replicas;
mod services;

use std::collections::BTreeSet;

use fastrand::Rng;
use muster_ledger::{Command, Effects, Guest, Hold, Job, Ledger, Retention, State};
use muster_model::{
    CredentialId, Digest, GroupId, JobId, LaneId, NodeId, Span, Tenure, Tickets, Timestamp, UserId, codec,
};

const AGENTS: u8 = 3;

/// One seed's commands, the ledger that they go to, and what has come of them.
struct Stream {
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

impl Stream {
    fn new(seed: u64) -> Self {
        let mut stream = Self {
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
        stream.apply(Command::Found {
            admin: "admin".into(),
            account: "admin".into(),
            token: secret(100),
            lineage: "a".into(),
        });
        stream.apply(invite(101, Guest::Agent(Vec::new())));
        stream.apply(invite(102, Guest::User { name: "other".into(), account: None, admin: false }));
        (0..AGENTS)
            .for_each(|agent| stream.apply(Command::Redeem { pass: secret(101), token: secret(agent) }));
        stream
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
        let mut stream = Stream::new(seed);
        for _ in 0..500 {
            let is_for_service = seed % 4 == 3 && stream.random.u8(..5) < 2;
            let command = if is_for_service { stream.service_command() } else { stream.command() };
            stream.apply(command);
        }
        if seed % 8 == 1 {
            stream.invite_volunteers();
            for _ in 0..1_000 {
                let command =
                    if stream.random.u8(..8) > 0 { stream.replica_command() } else { stream.command() };
                stream.apply(command);
            }
        }
        verdicts.append(&mut stream.verdicts);
        succeeded += stream.successes.len();
        services += stream.services.len();
        (gangs, evictions) = (gangs + stream.gangs.len(), evictions + stream.evictions);

        bookings += stream.ledger.bookings_accepted();
        let snapshot_at = stream.random.usize(..stream.log.len());
        let mut replica = Ledger::default();
        for (index, (time, command)) in stream.log.iter().enumerate() {
            if index == snapshot_at {
                replica = codec::decode::<State>(&codec::encode(replica.state())).unwrap().into();
            }
            let _ = replica.apply(*time, codec::decode(command).unwrap(), &mut Effects::default());
        }
        assert_eq!(replica, stream.ledger);
    }
    assert!(verdicts.len() >= 8, "only these verdicts were reached: {verdicts:?}");
    assert!(bookings > 50, "only {bookings} bookings were accepted");
    assert!(succeeded > 500, "the streams must get real work done, but only {succeeded} tasks succeeded");
    assert!(services > 40, "only {services} services started");
    assert!(gangs > 20 && evictions > 0, "only {gangs} gangs started, and {evictions} attempts were evicted");
}
