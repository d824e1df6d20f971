//! Scripted conversations, and random ones that are checked against the link's promises.

use std::collections::{BTreeMap, BTreeSet};

use muster_model::{
    AttemptState, Binding, Detail, DeviceShare, OsText, Signal, Span, Tickets, Timestamp, limits,
    wire::{Grant, Launch, Refusal, Report, ToAgent, Welcome},
};
use proptest::prelude::*;

use super::*;

const TIMEOUT: Span = Span::seconds(60);
const GROUP: GroupId = GroupId { job: JobId(1), number: 0 };

fn second(seconds: u64) -> Uptime {
    Uptime(Span::seconds(seconds).0)
}

fn range(first: u64, count: u32) -> Tickets {
    Tickets { first: Ticket(first), count }
}

fn grant(lane: u64, width: u32, tickets: Tickets) -> Grant {
    let entries = Vec::new();
    Grant {
        lane: LaneId(lane),
        width,
        tickets,
        group: GROUP,
        first_index: 0,
        index_step: 1,
        attempt: 1,
        entries,
        binding: Binding::default(),
    }
}

fn launch() -> Launch {
    Launch {
        bare: None,
        warning: None,
        group: GROUP,
        group_name: "main".into(),
        account: "ada".into(),
        argv: vec!["true".into()],
        environment: Digest::default(),
        variables: Environment::default(),
        cwd: None,
        request: Resources::default(),
        time: None,
        grace: Span(0),
        fence: false,
        stdout: None,
        stderr: None,
        signal: Signal::Term,
        warn: None,
        whole_node: false,
        staging: None,
        script: None,
        append: None,
        first_only: None,
        task_env: None,
        image: None,
    }
}

/// A link and its clock.
#[derive(Default)]
struct Rig {
    link: AgentLink,
    now: Uptime,
}

impl Rig {
    fn welcomed() -> Self {
        let mut rig = Self::default();
        rig.reconnect(&[], &[]);
        rig
    }

    fn connect(&mut self) {
        let hello = Hello { capacity: "cpus=8".parse().unwrap(), ..Hello::default() };
        self.link.disconnected();
        self.link.connected(hello, self.now);
    }

    fn reconnect(&mut self, open: &[Tickets], stop: &[Tickets]) -> Option<Duty> {
        self.connect();
        let stop = stop.iter().map(|&tickets| (tickets, StopReason::Cancelled)).collect();
        let welcome =
            Welcome { open: open.into(), stop, timeout: TIMEOUT, time: Timestamp(0), gangs: vec![] };
        let duty = self.hear(ToAgent::Welcome(welcome));
        self.hear(ToAgent::Environment(Digest::default(), Environment::default()));
        self.hear(ToAgent::Launch(launch().into()));
        duty
    }

    fn hear(&mut self, message: ToAgent) -> Option<Duty> {
        self.link.handle(message, self.now)
    }

    fn grant(&mut self, lane: u64, width: u32, tickets: Tickets) {
        assert_eq!(self.hear(ToAgent::Grant(grant(lane, width, tickets))), None);
    }

    fn start_all(&mut self) -> Vec<u64> {
        std::iter::from_fn(|| self.link.start_next(self.now)).map(|task| task.ticket.0).collect()
    }

    fn finish(&mut self, ticket: u64) {
        self.finish_as(ticket, Ending::bare(AttemptState::Succeeded));
    }

    fn finish_as(&mut self, ticket: u64, ending: Ending) {
        self.link.finished(Finished { ticket: Ticket(ticket), started: self.now, ending });
    }

    fn sent(&mut self) -> Vec<ToLeader> {
        std::iter::from_fn(|| self.link.poll(self.now)).collect()
    }

    fn reports(&mut self) -> Vec<Report> {
        let report = |message| if let ToLeader::Report(report) = message { Some(report) } else { None };
        self.sent().into_iter().filter_map(report).collect()
    }

    /// The finished and the returned tickets in the reports that are due.
    fn reported(&mut self) -> (Vec<u64>, Vec<Tickets>) {
        let reports = self.reports();
        let finished = reports.iter().flat_map(|report| &report.finished).map(|result| result.ticket.0);
        (finished.collect(), reports.iter().flat_map(|report| report.returned.clone()).collect())
    }
}

#[test]
fn a_task_knows_its_index_and_entry_after_its_grant_is_split() {
    let mut rig = Rig::welcomed();
    let entries = ["a", "b", "c"].map(OsText::from).into();
    rig.hear(ToAgent::Grant(Grant { first_index: 10, index_step: 5, entries, ..grant(1, 1, range(7, 3)) }));
    rig.hear(ToAgent::Recall(vec![range(8, 1)]));
    let backlog = rig.link.backlogs(rig.now).next().unwrap();
    let last =
        Vec::from_iter(backlog.tasks(1).map(|task| (task.ticket.0, task.index(), task.entry().cloned())));
    assert_eq!(last, [(9, 20, Some("c".into()))]);
}

#[test]
fn a_withheld_result_is_neither_reported_nor_run_again_nor_forgotten() {
    let mut rig = Rig::welcomed();
    rig.grant(1, 3, range(1, 3));
    assert_eq!(rig.start_all(), [1, 2, 3]);
    [1, 2].into_iter().for_each(|ticket| rig.link.withhold(Ticket(ticket)));
    (1..=3).for_each(|ticket| rig.finish(ticket));
    let all = rig.link.bookmark();
    assert_eq!(rig.reported().0, [3]);

    rig.reconnect(&[range(1, 2)], &[]);
    rig.grant(1, 2, range(1, 2));
    assert_eq!((rig.start_all(), rig.reported().0, rig.link.is_recorded(all)), (vec![], vec![], false));
    rig.link.let_go(Ticket(2), Some(Ending::bare(AttemptState::Failed)));
    rig.hear(ToAgent::Stop(vec![range(1, 1)], StopReason::Cancelled));
    let [report] = rig.reports().try_into().unwrap();
    let states = Vec::from_iter(report.finished.iter().map(|it| (it.ticket.0, it.ending.state)));
    assert_eq!(states, [(2, AttemptState::Failed), (1, AttemptState::Cancelled)]);
    assert!(!rig.link.is_recorded(all));
    rig.hear(ToAgent::Recorded(report.number));
    assert!(rig.link.is_recorded(all));
}

#[test]
fn a_stop_returns_what_waits_and_stops_what_runs() {
    let mut rig = Rig::welcomed();
    rig.grant(1, 1, range(1, 4));
    rig.grant(2, 1, range(5, 4));
    assert_eq!(rig.start_all(), [1, 5]);
    let stop = ToAgent::Stop(vec![range(1, 3)], StopReason::Evicted);
    assert_eq!(rig.link.disturbed_by(&stop), [LaneId(1)]);
    assert_eq!(rig.hear(stop), Some(Duty::Stop(vec![Ticket(1)])));
    assert_eq!(rig.reported(), (vec![], vec![range(2, 2)]));
    assert_eq!(rig.link.stop_reason(Ticket(1)), Some(StopReason::Evicted));
    assert_eq!(rig.link.most_grace(Ticket(1)), limits::EVICTION_GRACE);
}

#[test]
fn a_new_limit_reaches_running_waiting_and_later_tasks() {
    let mut rig = Rig::welcomed();
    rig.grant(1, 1, range(1, 2));
    assert_eq!(rig.start_all(), [1]);
    let hour = Span::seconds(3600);
    assert_eq!(rig.link.disturbed_by(&ToAgent::Limit(GROUP, hour)), [LaneId(1)]);
    assert_eq!(rig.hear(ToAgent::Limit(GroupId { number: 1, ..GROUP }, hour)), None);
    assert_eq!(rig.hear(ToAgent::Limit(GROUP, hour)), Some(Duty::Limit(vec![Ticket(1)], GROUP, Some(hour))));
    rig.grant(1, 1, range(3, 1));
    let backlog = rig.link.backlogs(rig.now).next().unwrap();
    assert_eq!(Vec::from_iter(backlog.tasks(0).map(|task| task.recipe().launch.time)), [Some(hour); 2]);

    let same = ToAgent::Launch(Launch { time: Some(hour), ..launch() }.into());
    assert_eq!((rig.link.disturbed_by(&same), rig.hear(same)), (vec![], None));
    assert_eq!(rig.hear(ToAgent::Launch(launch().into())), Some(Duty::Limit(vec![Ticket(1)], GROUP, None)));
}

#[test]
fn an_adopted_attempt_may_hold_any_device_until_it_is_granted_again() {
    let card = |id: &str| Device { resource: "gpu".into(), id: id.into(), foreign: false };
    let held = |rig: &Rig| ["0", "1"].map(|id| rig.link.may_hold(&card(id)));
    let mut rig = Rig::default();
    rig.link.started(LaneId(1), Ticket(1), GROUP.job);
    rig.reconnect(&[range(1, 1)], &[]);
    assert_eq!(held(&rig), [true, true]);
    let devices = vec![DeviceShare { resource: "gpu".into(), id: "1".into(), amount: "1".parse().unwrap() }];
    rig.hear(ToAgent::Grant(Grant {
        binding: Binding { devices, cores: vec![] },
        ..grant(1, 1, range(1, 1))
    }));
    assert_eq!(held(&rig), [false, true]);
    rig.finish(1);
    assert_eq!(held(&rig), [false, false]);
}

#[test]
fn a_change_of_devices_waits_for_the_welcome() {
    let mut rig = Rig::default();
    rig.connect();
    rig.link.devices_changed(vec![]);
    assert_eq!(rig.sent(), []);
    rig.hear(ToAgent::Welcome(Welcome {
        open: vec![],
        stop: vec![],
        timeout: TIMEOUT,
        time: Timestamp(0),
        gangs: vec![],
    }));
    assert_eq!(rig.sent(), [ToLeader::Devices(vec![])]);
}

#[test]
fn starts_may_be_heard_of_out_of_order() {
    let mut rig = Rig::welcomed();
    rig.grant(1, 2, range(1, 4));
    assert!(rig.link.started(LaneId(1), Ticket(2), GROUP.job));
    assert!(rig.link.started(LaneId(1), Ticket(1), GROUP.job));
    assert!(rig.start_all().is_empty());
    rig.finish(2);
    assert_eq!(rig.start_all(), [3]);
}

#[test]
fn what_an_earlier_agent_started_does_not_start_again() {
    let mut rig = Rig::default();
    assert!(!rig.link.started(LaneId(1), Ticket(1), GROUP.job));
    rig.finish(1);
    rig.link.started(LaneId(1), Ticket(2), GROUP.job);
    let journal = rig.link.bookmark();

    assert_eq!(rig.reconnect(&[range(1, 5)], &[range(3, 1)]), None);
    assert_eq!(rig.reported(), (vec![1], vec![range(3, 1)]));
    assert!(!rig.link.is_recorded(journal));
    rig.hear(ToAgent::Recorded(1));
    assert!(rig.link.is_recorded(journal));

    rig.grant(1, 2, range(1, 5));
    assert_eq!(rig.start_all(), [4]);
}

#[test]
fn nothing_starts_beside_an_attempt_that_the_ledger_has_given_up() {
    let mut rig = Rig::welcomed();
    rig.grant(1, 1, range(1, 2));
    assert_eq!(rig.start_all(), [1]);
    assert_eq!(rig.reconnect(&[], &[]), Some(Duty::Stop(vec![Ticket(1)])));
    rig.grant(2, 1, range(3, 1));
    assert!(rig.start_all().is_empty());
    rig.finish(1);
    assert_eq!(rig.start_all(), [3]);
    assert_eq!(rig.reported(), (vec![], vec![]));
}

#[test]
fn only_an_answer_after_the_welcome_renews_the_lease() {
    let mut rig = Rig::welcomed();
    rig.grant(1, 1, range(1, 1));
    assert_eq!(rig.link.deadline(), Some(second(10)));
    rig.now = second(10);
    assert_eq!(rig.sent(), [ToLeader::Ping(second(10))]);
    rig.now = second(12);
    rig.hear(ToAgent::Pong(second(10)));
    assert_eq!(rig.link.lease(), second(64));
    assert!(!rig.link.is_unanswered(second(41)) && rig.link.is_unanswered(second(42)));

    rig.now = second(64);
    rig.connect();
    rig.hear(ToAgent::Pong(second(64)));
    assert!(rig.start_all().is_empty());
}

#[test]
fn a_grant_without_its_launch_ends_the_connection() {
    let mut rig = Rig::welcomed();
    rig.connect();
    let duty = rig.hear(ToAgent::Grant(grant(1, 1, range(1, 1))));
    assert!(matches!(duty, Some(Duty::HangUp(Refusal { permanent: false, .. }))));
}

#[test]
fn reports_keep_to_their_limits() {
    let mut rig = Rig::welcomed();
    rig.grant(1, 5000, range(1, 5000));
    for ticket in rig.start_all() {
        let detail = Detail {
            message: "é".repeat(limits::MESSAGE_BYTES),
            stderr_tail: vec![b'x'; 5000],
            unstarted: false,
        };
        rig.finish_as(ticket, Ending { detail: Some(detail.into()), ..Ending::bare(AttemptState::Failed) });
    }
    let reports = rig.reports();
    assert_eq!(reports[0].finished.len(), limits::RESULTS_PER_REPORT);
    let details =
        Vec::from_iter(reports.into_iter().flat_map(|it| it.finished).flat_map(|it| it.ending.detail));
    assert!(details.len() == 5000 && details.iter().all(|it| it.message.len() == limits::MESSAGE_BYTES));
    let tail_bytes: usize = details.iter().map(|detail| detail.stderr_tail.len()).sum();
    assert_eq!(tail_bytes, limits::FAILURES_KEPT * limits::STDERR_TAIL_BYTES);
}

#[test]
fn the_sweep_goes_on_while_most_jobs_are_purged() {
    let mut rig = Rig::welcomed();
    let jobs = Vec::from_iter((0..=limits::JOBS_PER_SWEEP as u64).map(JobId));
    jobs.iter().for_each(|&job| rig.link.keep_output(job));
    let (oldest, newest) = jobs.split_at(limits::JOBS_PER_SWEEP);
    assert_eq!(rig.sent(), [ToLeader::Keeping(oldest.into())]);
    assert_eq!(rig.hear(ToAgent::Purged(oldest.into())), Some(Duty::Delete(oldest.into())));
    assert_eq!(rig.sent(), [ToLeader::Keeping(newest.into())]);
    assert_eq!(rig.hear(ToAgent::Purged(vec![])), None);
    assert_eq!(rig.sent(), []);
    rig.now = second(30);
    assert!(rig.sent().contains(&ToLeader::Keeping(newest.into())));
}

#[derive(Clone, Debug)]
enum Step {
    Grant {
        lane: u64,
        count: u32,
    },
    Start,
    Finish(prop::sample::Index),
    Recall(Tickets),
    Stop(Tickets),
    Record,
    /// The reports are lost with the connection.
    Reconnect,
    /// The node was declared lost meanwhile.
    ReturnFromLoss,
}

fn step() -> impl Strategy<Value = Step> {
    let tickets = || (0..60u64, 1..10u32).prop_map(|(first, count)| range(first, count));
    prop_oneof![
        4 => (1..4u64, 1..6u32).prop_map(|(lane, count)| Step::Grant { lane, count }),
        6 => Just(Step::Start),
        6 => any::<prop::sample::Index>().prop_map(Step::Finish),
        2 => tickets().prop_map(Step::Recall),
        2 => tickets().prop_map(Step::Stop),
        2 => Just(Step::Record),
        2 => Just(Step::Reconnect),
        1 => Just(Step::ReturnFromLoss),
    ]
}

/// A ledger and a machine around a link. Lane number N is N wide.
#[derive(Default)]
struct World {
    rig: Rig,
    next_ticket: u64,
    /// The lane of each ticket that the ledger has open.
    open: BTreeMap<u64, u64>,
    stopping: BTreeSet<u64>,
    started: BTreeSet<u64>,
    running: Vec<u64>,
    last_started_in: BTreeMap<u64, u64>,
}

impl World {
    fn take(&mut self, step: Step) {
        match step {
            Step::Grant { lane, count } => {
                let tickets = range(self.next_ticket, count);
                self.next_ticket = tickets.end().0;
                self.open.extend(tickets.iter().map(|ticket| (ticket.0, lane)));
                self.rig.grant(lane, lane as u32, tickets);
            }
            Step::Start => self.rig.start_all().into_iter().for_each(|ticket| self.start(ticket)),
            Step::Finish(_) if self.running.is_empty() => {}
            Step::Finish(which) => self.rig.finish(self.running.remove(which.index(self.running.len()))),
            Step::Recall(tickets) => assert_eq!(self.rig.hear(ToAgent::Recall(vec![tickets])), None),
            Step::Stop(tickets) => {
                self.stopping.extend(tickets.iter().map(|it| it.0).filter(|it| self.open.contains_key(it)));
                self.rig.hear(ToAgent::Stop(vec![tickets], StopReason::Cancelled));
            }
            Step::Record => self.record(),
            Step::Reconnect => self.reconnect(),
            Step::ReturnFromLoss => {
                self.open.clear();
                self.reconnect();
            }
        }
    }

    fn start(&mut self, ticket: u64) {
        let lane = *self.open.get(&ticket).expect("only open tickets start");
        assert!(self.started.insert(ticket), "started twice");
        assert!(!self.stopping.contains(&ticket), "started after its stop");
        assert!(self.last_started_in.insert(lane, ticket) < Some(ticket), "started out of order");
        self.running.push(ticket);
        let lanes = self.running.iter().map(|ticket| *self.open.get(ticket).expect("the node is oversold"));
        assert!(lanes.filter(|&other| other == lane).count() as u64 <= lane, "the lane is overfull");
    }

    fn record(&mut self) {
        for report in self.rig.reports() {
            for result in report.finished {
                assert!(
                    self.started.contains(&result.ticket.0) && self.open.remove(&result.ticket.0).is_some()
                );
            }
            for ticket in report.returned.into_iter().flat_map(Tickets::iter) {
                assert!(!self.started.contains(&ticket.0) && self.open.remove(&ticket.0).is_some());
            }
            self.rig.hear(ToAgent::Recorded(report.number));
        }
    }

    fn reconnect(&mut self) {
        self.rig.sent();
        let open = Vec::from_iter(self.open.keys().map(|&ticket| range(ticket, 1)));
        let stop = Vec::from_iter(open.iter().copied().filter(|it| self.stopping.contains(&it.first.0)));
        self.rig.reconnect(&open, &stop);
        for (&ticket, &lane) in &self.open {
            self.rig.grant(lane, lane as u32, range(ticket, 1));
        }
    }
}

proptest! {
    #[test]
    fn every_ticket_is_settled_once_in_order_and_within_its_lane(steps in prop::collection::vec(step(), 0..120)) {
        let mut world = World { rig: Rig::welcomed(), ..World::default() };
        steps.into_iter().for_each(|step| world.take(step));
        for _ in 0..=world.open.len() {
            std::mem::take(&mut world.running).into_iter().for_each(|ticket| world.rig.finish(ticket));
            world.take(Step::Start);
        }
        world.record();
        prop_assert_eq!(world.open, BTreeMap::new());
        prop_assert!(world.rig.link.is_recorded(world.rig.link.bookmark()));
    }

    #[test]
    fn a_ticket_set_agrees_with_a_plain_set(
        ranges in prop::collection::vec((0..40u64, 0..8u32), 0..8),
        (first, count) in (0..40u64, 0..20u32),
    ) {
        let ranges = ranges.into_iter().map(|(first, count)| range(first, count));
        let (set, plain) = (TicketSet::from_iter(ranges.clone()), BTreeSet::from_iter(ranges.flat_map(Tickets::iter)));
        let asked = range(first, count);
        let (inside, outside): (Vec<_>, Vec<_>) = asked.iter().partition(|ticket| plain.contains(ticket));
        prop_assert_eq!(Vec::from_iter(set.inside(asked).flat_map(Tickets::iter)), inside);
        prop_assert_eq!(Vec::from_iter(set.outside(asked).into_iter().flat_map(Tickets::iter)), outside);
    }
}
