//! Commands about apps, volunteers and replicas.

use fastrand::Rng;
use muster_ledger::{Command, Dispatch, Guest, Pick, Upload};
use muster_model::{
    Amount, AttemptState, Build, Ending, GroupId, NodeId, Span, Tickets, UserId, VerifySpec, Wishes,
    api::{Publication, TaskChoice},
    files::{Bundle, Checksum, Findings},
    wire::{Finished, Hello, Uptime},
};

use super::{Stream, secret};

/// Two hosts of one volunteer, and one each of two more.
const OWNERS: [&str; 4] = ["ada", "ada", "bo", "cy"];
const FIRST_TOKEN: u8 = 50;

impl Stream {
    pub fn invite_volunteers(&mut self) {
        for (host, owner) in (0..).zip(OWNERS) {
            let (pass, guest, lifetime) =
                (secret(60 + host), Guest::Volunteer(owner.into()), Span::seconds(9999));
            self.apply(Command::Invite { issuer: UserId(0), pass, guest, lifetime });
            self.apply(Command::Redeem { pass, token: secret(FIRST_TOKEN + host) });
        }
    }

    pub fn replica_command(&mut self) -> Command {
        match self.random.u8(..100) {
            0..4 => self.replicated_job(),
            4..10 => self.host_registration(),
            10..46 => self.dispatch(),
            46..50 => self.comparison(),
            50..62 => self.upload(),
            62..89 => self.report_of_one(),
            89..94 => Command::Expire,
            94 => Command::Lose(self.any_node()),
            95 => Command::Withdraw("app".into(), self.sometimes(2, |random| random.u32(..4))),
            96 => {
                let tasks = Some(self.random.u8(..6).to_string().parse().unwrap());
                let (job, choice) = (self.some_job(), TaskChoice { group: Some("g0".into()), tasks }.into());
                if self.random.bool() {
                    Command::CancelTasks(job, choice)
                } else {
                    Command::Requeue(job, choice, None)
                }
            }
            _ => {
                let resources = self.sometimes(3, |_| ("gpu".into(), Amount::ONE)).into_iter().collect();
                let build = Build {
                    command: vec!["a".into()],
                    resources,
                    beta: self.random.bool(),
                    ..Build::default()
                };
                let publication = Publication { build, non_cpu_intensive: self.sometimes(4, Rng::bool) };
                Command::Publish("app".into(), UserId(0), publication.into())
            }
        }
    }

    fn any_node(&mut self) -> NodeId {
        let nodes = Vec::from_iter(self.ledger.all_nodes().map(|(id, _)| id));
        self.random.choice(nodes).unwrap_or_default()
    }

    fn replicated_job(&mut self) -> Command {
        let Command::Submit(mut submission) = self.submission() else { unreachable!() };
        for (_, group) in &mut submission.spec.groups.0 {
            let verify = VerifySpec {
                quorum: self.sometimes(3, |_| 1),
                replicas: self.sometimes(3, |_| 3),
                same: Vec::from_iter(self.sometimes(8, |_| "kind".into())),
                differ: Vec::from_iter(self.sometimes(8, |_| "kind".into())),
                compare: self.sometimes(2, |_| muster_model::Command::Shell("cmp".into())),
                adaptive: self.sometimes(2, |_| true),
                max_errors: self.sometimes(2, |random| random.u16(..2)),
                max_total: self.sometimes(2, |_| 6),
                ..VerifySpec::default()
            };
            group.app = self.sometimes(4, |_| "app".into());
            group.app.iter().for_each(|_| group.command = Default::default());
            group.verify = (self.random.u8(..4) > 0).then(|| verify.into());
            (group.volunteers, group.rerun, group.fence) = (Some(self.random.u8(..4) > 0), None, None);
            group.report_within = self.sometimes(2, |random| Span::millis(random.u64(50..500)));
            (group.whole_node, group.pin, group.resources) = Default::default();
        }
        match submission.spec.check() {
            Ok(()) => Command::Submit(submission),
            Err(_) => self.replicated_job(),
        }
    }

    fn host_registration(&mut self) -> Command {
        let Command::Register(_, hello) = self.registration() else { unreachable!() };
        let (host, buffer) = (self.random.u8(..OWNERS.len() as u8), Span::seconds(self.random.u64(..60)));
        let hello = Hello {
            name: format!("host{host}"),
            labels: [("kind".into(), (host % 2).to_string())].into(),
            wishes: Some(
                Wishes { volunteer: true, beta: self.random.bool(), buffer, ..Wishes::default() }.into(),
            ),
            ..*hello
        };
        Command::Register(secret(FIRST_TOKEN + host), hello.into())
    }

    fn dispatch(&mut self) -> Command {
        let waiting = self.ledger.waiting().groups();
        let waiting =
            Vec::from_iter(waiting.filter(|it| self.ledger.job(it.job).unwrap().dispatches(it.number)));
        let group = self.random.choice(waiting).unwrap_or_else(|| self.some_group());
        let positions = Vec::from_iter((0..4).map(|_| self.random.u32(..7)));
        let pick = match self.random.u8(..8) {
            0..2 => Pick::Fresh(self.random.u32(..4)),
            2..6 => Pick::Replicas(positions),
            _ => Pick::Comparisons(positions),
        };
        Command::Dispatch(Dispatch { node: self.any_node(), group, pick, draw: Some(self.random.u64(..)) })
    }

    /// One that is wanted, if any is. Chance alone seldom finds it.
    fn comparison(&mut self) -> Command {
        let wants_one = |it: &GroupId| self.ledger.job(it.job).unwrap().wanting(it.number)[1] > 0;
        let groups = Vec::from_iter(self.ledger.waiting().groups().filter(wants_one));
        let nodes = Vec::from_iter(self.ledger.nodes().filter(|(_, node)| node.is_open()).map(|(id, _)| id));
        let Some((group, node)) = self.random.choice(groups).zip(self.random.choice(nodes)) else {
            return self.dispatch();
        };
        Command::Dispatch(Dispatch { node, group, pick: Pick::Comparisons((0..7).collect()), draw: None })
    }

    /// A ticket that is open, or else one that was.
    fn open_ticket(&mut self) -> (NodeId, Tickets) {
        let is_open =
            |(node, _, tickets): &&(_, _, Tickets)| self.ledger.open_attempt(*node, tickets.first).is_some();
        let open = Vec::from_iter(self.granted.iter().filter(is_open).copied());
        let (node, _, tickets) = self.random.choice(open).unwrap_or_else(|| self.some_grant());
        (node, tickets)
    }

    fn upload(&mut self) -> Command {
        let (node, tickets) = self.open_ticket();
        let Some(attempt) = self.ledger.open_attempt(node, tickets.first) else { return Command::Expire };
        let (bundle, digest) =
            (Bundle { space: attempt.space(), root: Checksum([0; 32]) }, secret(self.random.u8(..2)));
        let findings = Some(Findings { digest, is_complete: self.random.u8(..10) > 0, stdout_bytes: 0 });
        Command::Store(Upload { bundle, holders: Vec::new(), sender: Some(node), findings }.into())
    }

    fn report_of_one(&mut self) -> Command {
        let (node, tickets) = self.open_ticket();
        let mishaps =
            [AttemptState::Failed, AttemptState::Lost, AttemptState::Cancelled, AttemptState::Running];
        let state = mishaps.get(self.random.usize(..40)).copied().unwrap_or(AttemptState::Succeeded);
        let finished =
            vec![Finished { ticket: tickets.first, started: Uptime(0), ending: Ending::bare(state) }];
        Command::Report { node, clock_offset: 0, finished, returned: Vec::new() }
    }
}
