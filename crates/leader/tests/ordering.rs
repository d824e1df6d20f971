//! Scripts races between the log and an agent, with a log that applies only when told to.

use std::{collections::VecDeque, ops::Deref};

use muster_leader::{CHORES_INTERVAL, Host, Leader, LinkId, Outcome, Rules};
use muster_ledger::{Command, Guest, Ledger, Reply, Retention};
use muster_model::{
    AttemptState, Digest, Ending, Environment, Span, Ticket, Timestamp, UserId, Wishes,
    api::Problem,
    wire::{Finished, Hello, Refusal, Report, ToAgent, ToLeader, Uptime},
};

const TOKEN: Digest = Digest([1; 16]);
const TIMEOUT: Span = Span::seconds(1);

#[derive(Default)]
struct Script {
    now: Timestamp,
    ledger: Ledger,
    unapplied: VecDeque<Command>,
    sent: Vec<ToAgent>,
    link: Option<LinkId>,
}

impl Host for Script {
    type Caller = ();
    type Newcomer = ();
    type Connection = ();

    fn now(&self) -> Timestamp {
        self.now
    }

    fn uptime(&self) -> Uptime {
        Uptime(self.now.0)
    }

    fn ledger(&self) -> impl Deref<Target = Ledger> {
        &self.ledger
    }

    fn environment(&self, _: Digest) -> anyhow::Result<Environment> {
        Ok(Environment::default())
    }

    fn log(&mut self, command: &Command) {
        self.unapplied.push_back(command.clone());
    }

    fn is_listening(&self) -> bool {
        true
    }

    fn took_office(&mut self) {}

    fn answer(&mut self, (): (), reply: Result<Reply, Problem>) {
        reply.unwrap();
    }

    fn refuse(&mut self, (): (), refusal: Refusal) {
        self.sent.push(ToAgent::Refused(refusal));
    }

    fn accept(&mut self, (): (), link: LinkId, greeting: Vec<ToAgent>) -> Option<()> {
        self.link = Some(link);
        self.send(&(), greeting).then_some(())
    }

    fn send(&mut self, (): &(), messages: Vec<ToAgent>) -> bool {
        self.sent.extend(messages);
        true
    }

    fn close(&mut self, (): (), last: Vec<ToAgent>) {
        self.sent.extend(last);
    }

    fn output(&mut self, (): &mut (), _: u64, _: Result<Vec<u8>, String>) {}
}

/// A leader whose cluster has admitted one agent.
fn leader() -> Leader<Script> {
    let retention = Retention { age: TIMEOUT, jobs: 1, attempts: 1 };
    let rules = Rules {
        node_timeout: TIMEOUT,
        out_of_touch: Span(0),
        retention,
        quarantine: Default::default(),
        seed: Default::default(),
    };
    let mut leader = Leader::new(Script::default(), rules);
    let (name, pass) = (|| "admin".into(), Digest([2; 16]));
    for command in [
        Command::Found { admin: name(), account: name(), token: Digest([3; 16]), lineage: name() },
        Command::Invite { issuer: UserId(0), pass, guest: Guest::Agent(Vec::new()), lifetime: TIMEOUT },
        Command::Redeem { pass, token: TOKEN },
    ] {
        leader.commit(&command, ());
    }
    leader
}

fn say_hello(leader: &mut Leader<Script>) {
    let hello = Hello { name: "a".into(), journal: 1, switches_accounts: true, ..Hello::default() };
    leader.on_hello(TOKEN, hello, ());
}

fn pass_time(leader: &mut Leader<Script>, span: Span) {
    for _ in 0..=span.0 / CHORES_INTERVAL.0 {
        leader.host.now = leader.host.now + CHORES_INTERVAL;
        leader.do_chores();
    }
}

/// Applies all that is logged, and returns what the agent was sent.
fn apply(leader: &mut Leader<Script>) -> Vec<ToAgent> {
    while let Some(command) = leader.host.unapplied.pop_front() {
        let outcome = Outcome::of_applying(&mut leader.host.ledger, leader.host.now, vec![command], drop);
        leader.on_applied(outcome);
        leader.flush();
    }
    std::mem::take(&mut leader.host.sent)
}

#[test]
fn a_node_that_is_lost_while_its_hello_is_in_the_log_is_not_welcomed() {
    let mut leader = leader();
    say_hello(&mut leader);
    assert!(matches!(apply(&mut leader)[..], [ToAgent::Welcome(_)]));

    say_hello(&mut leader);
    pass_time(&mut leader, TIMEOUT);
    assert!(matches!(apply(&mut leader)[..], [ToAgent::Refused(Refusal { permanent: false, .. })]));

    say_hello(&mut leader);
    assert!(matches!(apply(&mut leader)[..], [ToAgent::Welcome(_)]));
}

#[test]
fn nothing_from_an_old_connection_is_logged_after_a_new_hello() {
    let mut leader = leader();
    say_hello(&mut leader);
    apply(&mut leader);
    let old = leader.host.link.unwrap();

    say_hello(&mut leader);
    let report = Report { number: 1, sent: Uptime(0), finished: Vec::new(), returned: Vec::new() };
    leader.on_message(old, ToLeader::Report(report));
    assert!(matches!(leader.host.unapplied.make_contiguous(), [Command::Register(..)]));
}

#[test]
fn a_node_gets_no_pong_once_its_loss_is_logged() {
    let mut leader = leader();
    say_hello(&mut leader);
    apply(&mut leader);

    pass_time(&mut leader, TIMEOUT);
    leader.on_message(leader.host.link.unwrap(), ToLeader::Ping(Uptime(0)));
    assert_eq!(apply(&mut leader), []);
}

#[test]
fn a_volunteer_cannot_fill_the_log() {
    let (mut leader, pass, token) = (leader(), Digest([4; 16]), Digest([5; 16]));
    let guest = Guest::Volunteer("ada".into());
    leader.commit(&Command::Invite { issuer: UserId(0), pass, guest, lifetime: TIMEOUT }, ());
    leader.commit(&Command::Redeem { pass, token }, ());
    let wishes = Some(Wishes { volunteer: true, ..Wishes::default() }.into());
    let hello = Hello { name: "host".into(), journal: 1, wishes, ..Hello::default() };
    leader.on_hello(token, hello.clone(), ());
    apply(&mut leader);

    let result =
        Finished { ticket: Ticket(1), started: Uptime(0), ending: Ending::bare(AttemptState::Failed) };
    for number in 1..5_000 {
        let report = Report { number, sent: Uptime(0), finished: vec![result.clone()], returned: Vec::new() };
        leader.on_message(leader.host.link.unwrap(), ToLeader::Report(report));
    }
    let (last, reports) = leader.host.unapplied.make_contiguous().split_last().unwrap();
    assert!(matches!(last, Command::Disconnect(_)) && reports.len() == 1_200);
    assert!(reports.iter().all(|it| matches!(it, Command::Report { finished, .. } if finished.is_empty())));
    apply(&mut leader);

    leader.on_hello(token, hello.clone(), ());
    assert!(matches!(apply(&mut leader)[..], [ToAgent::Refused(Refusal { permanent: false, .. })]));
    pass_time(&mut leader, Span(0));
    leader.on_hello(token, hello, ());
    assert!(matches!(apply(&mut leader)[..], [ToAgent::Welcome(_), ..]));
}
