//! Whatever passes a server's checks reaches the ledger and the scheduler, where a panic would stop
//! every replica. So odd jobs, bookings, nodes and reports are put to both, with an audit after each command.

use jiff::tz::TimeZone;
use muster_fuzz::{Fuzzer, cases};
use muster_ledger::Command;
use muster_model::{
    AttemptState, Device, Ending, JobId, JobSpec, NodeId, Span, Tickets, codec,
    gang::{Barrier, Deed, Endpoints, GangAttempt, Ranks},
    service::{Endpoint, Sign, Stage},
    wire::{Finished, Hello, Uptime},
};
use muster_scheduler::{Planner, QuarantineRules, Request};
use muster_sim::{Policy, Rig};
use serde_json::{Value, json};

const LENGTH: Span = Span::seconds(1_000);
const START: &str = "2027-01-08T00:00:00Z";

fn jobs() -> Vec<Value> {
    vec![
        json!({"priority": 1, "groups": {
            "a": {"command": "x", "array": "1-5:2", "cpus": 1, "memory": "1G", "time": "1h", "retries": 1, "grace": "5s"},
            "b": {"command": "x", "count": 3, "after": ["a"], "resources": {"gpu": 0.5}, "max_running": 2, "warn": "1s", "time": "9s"},
            "c": {"command": "x", "count": 3, "after_each": ["b"], "pin": true, "rerun": false, "requires": {"rack": "r"}},
        }}),
        json!({"kind": "gang", "restarts": 2, "ends_with": "a", "groups": {
            "a": {"command": "x", "count": 2, "min_count": 1, "cpus": 1, "roles": ["w"], "time": "2h"},
            "b": {"command": "x", "count": 2, "per_node": 1, "memory": "1G", "resources": {"licence": 1}},
        }}),
        json!({"kind": "service", "steady": "1s", "update_batch": 1, "search_budget": 100,
            "worker": {"command": "x", "max_memory": "2G", "min_cpus": 0.5}, "groups": {
            "a": {"count": 2, "cpus": 0.5, "memory": "512M", "max_per_node": 1, "apart_from": ["b"]},
            "b": {"count": 2, "cpus": 0.5, "reads": ["a"], "shared": [{"name": "s", "memory": "1M", "scope": "node"}]},
        }}),
        json!({"reservation": "paper", "groups": {"a": {"command": "x", "count": 2, "whole_node": false, "fence": true}}}),
    ]
}

fn booking() -> Value {
    json!({"arrival": "2027-01-08T00:10:00Z", "deadline": "2027-01-08T06:00:00Z", "order": "order", "repeat": "1d", "stages": [
        {"count": 2, "gang": 1, "cpus": 1, "memory": "1G", "duration": "30m"},
        {"count": 1, "resources": {"gpu": 1}, "duration": "10m"},
    ]})
}

fn hello(name: &str) -> Hello {
    Hello {
        name: name.into(),
        capacity: "cpus=6,memory=8G,licence=2".parse().unwrap(),
        labels: [("rack".into(), "r".into())].into(),
        devices: vec![Device { resource: "gpu".into(), id: "0".into(), foreign: false }],
        cores: vec![vec![0, 1], vec![2, 3]],
        slots: 3,
        ..Hello::default()
    }
}

/// Two nodes that run some of each kind of job.
fn busy_cluster() -> Rig {
    let mut rig = Rig::new(Policy::Fair, QuarantineRules::default(), START.parse().unwrap()).unwrap();
    rig.audits = true;
    ["one", "two"].into_iter().for_each(|name| assert!(rig.add_node(hello(name)).is_ok()));
    assert!(book(&mut rig, "paper", &booking()) && jobs().iter().all(|job| submit(&mut rig, job)));
    rig.settle();
    rig
}

fn submit(rig: &mut Rig, job: &Value) -> bool {
    let spec = serde_json::from_value(job.clone()).ok().filter(|spec: &JobSpec| spec.check().is_ok());
    spec.is_some_and(|spec| {
        // An audit looks at every task.
        rig.audits &= spec.groups.0.iter().all(|(_, group)| group.tasks() <= 1_000);
        rig.submit(Rig::ADMIN, spec, LENGTH).is_ok()
    })
}

fn book(rig: &mut Rig, id: &str, booking: &Value) -> bool {
    let Ok(spec) = serde_json::from_value(booking.clone()) else { return false };
    let (id, by, planner) = (id.parse().unwrap(), Rig::ADMIN, Planner::Flattening);
    rig.reserve(&Request { id, by, spec, zone: TimeZone::UTC, is_update: false, planner }).is_ok()
}

/// Lets the cluster run on, explains each job, and winds it all up.
fn carry_on(mut rig: Rig) {
    for _ in 0..2 {
        rig.settle();
        rig.ledger.jobs(..).for_each(|job| drop(muster_scheduler::why(&rig.ledger, job, rig.now())));
        // Not `run_until`: a time limit of a microsecond would make that take for ever.
        rig.skip_to(rig.now() + LENGTH);
    }
    for job in Vec::from_iter(rig.ledger.jobs(..).map(|job| job.id)) {
        rig.apply(Command::Cancel(job)).unwrap();
    }
    rig.settle();
}

/// Fuzzes one way in, which says whether the input was let through, as a fair part of it must be.
fn fuzz<T: std::fmt::Debug>(make: impl Fn(&mut Fuzzer) -> T, enter: impl Fn(&mut Rig, &T) -> bool) {
    let mut accepted = 0;
    cases(150, make, |input| {
        let mut rig = busy_cluster();
        if enter(&mut rig, input) {
            accepted += 1;
            carry_on(rig);
        }
    });
    assert!(accepted > 15, "only {accepted} were let through");
}

#[test]
fn odd_jobs_stop_no_server() {
    let jobs = jobs();
    fuzz(|fuzzer| fuzzer.json(&jobs), submit);
}

#[test]
fn odd_bookings_stop_no_server() {
    fuzz(|fuzzer| fuzzer.json(&[booking()]), |rig, booking| book(rig, "other", booking));
}

#[test]
fn odd_nodes_stop_no_server() {
    let sample = codec::encode(&hello("three"));
    fuzz(
        |fuzzer| codec::decode::<Hello>(&fuzzer.cbor(&sample)).ok().filter(|hello| hello.check().is_ok()),
        |rig, hello| hello.clone().is_some_and(|hello| rig.add_node(hello).is_ok()),
    );
}

#[test]
fn odd_changes_stop_no_server() {
    let job = json!({"priority": 2, "group": "a", "time": "2h", "cpus": 2, "memory": "2G", "resources": {"gpu": 1}});
    let queue = json!({"max_time": "9h", "limit": {"cpus": 8, "memory": "9G"}, "user_limit": {"cpus": 7},
        "reservations": {"user_peak": 0.5, "notice": "1h", "average_window": "1d", "shrink_grace": "1m"}});
    let make = |fuzzer: &mut Fuzzer| {
        let (id, kind) = (JobId(fuzzer.dice.u64(1..5)), fuzzer.dice.u8(..3));
        let mut edit = |sample: &Value| fuzzer.json(std::slice::from_ref(sample));
        Some(match kind {
            0 => Command::ChangeJob(id, serde_json::from_value(edit(&job)).ok()?),
            1 => Command::SetQueue("default".into(), serde_json::from_value(edit(&queue)).ok()?),
            _ => Command::Scale(JobId(3), serde_json::from_value(edit(&json!({"a": 3, "b": 1}))).ok()?),
        })
    };
    fuzz(make, |rig, command| command.clone().is_some_and(|command| rig.apply(command).is_ok()));
}

/// What a node might truly say of the work in [`busy_cluster`].
fn messages(rig: &Rig, node: NodeId) -> Vec<Command> {
    let tickets =
        |job| rig.ledger.running(JobId(job)).filter(move |(on, _)| *on == node).map(|(_, it)| it.ticket());
    let report = |ticket| {
        let ending = Ending {
            ran: Span(9),
            cpu_time: Span(8),
            exit_code: Some(1),
            ..Ending::bare(AttemptState::Failed)
        };
        let finished = vec![Finished { ticket, started: Uptime(7), ending }];
        Command::Report {
            node,
            clock_offset: 1,
            finished,
            returned: vec![Tickets { first: ticket, count: 0 }],
        }
    };
    let endpoint = Endpoint { host: "h".into(), host_from_afar: None, port: 1 };
    let signs = tickets(3).map(|ticket| Sign { ticket, endpoint: endpoint.clone(), stage: Stage::Steady });
    let barrier = Barrier { name: "b".into(), role: None };
    let deeds = vec![
        Deed::Ready(Endpoints { host: "h".into(), host_from_afar: None, ports: vec![1, 2, 3, 4, 5] }),
        Deed::Arrive(barrier.clone(), 1, Ranks::from(0..2)),
        Deed::AskWhoIsMissing(barrier),
        Deed::Put("k".into(), "v".into()),
    ];
    let mut messages = vec![
        Command::Gang(node, GangAttempt { job: JobId(2), number: 1 }, deeds),
        Command::Signs(node, signs.collect()),
        Command::Devices(node, hello("").devices),
    ];
    messages.extend((1..4).flat_map(tickets).map(report));
    messages
}

#[test]
fn odd_reports_stop_no_server() {
    let rig = busy_cluster();
    let samples = [messages(&rig, NodeId(1)), messages(&rig, NodeId(2))].concat();
    let make = |fuzzer: &mut Fuzzer| {
        let mut say = || {
            let sample = fuzzer.pick(&samples);
            let damaged = codec::decode::<Command>(&fuzzer.cbor(&codec::encode(sample))).ok();
            let is_same_kind = |it: &Command| std::mem::discriminant(it) == std::mem::discriminant(sample);
            damaged.filter(is_same_kind).filter(|_| fuzzer.dice.bool()).unwrap_or_else(|| sample.clone())
        };
        Vec::from_iter((0..8).map(|_| say()))
    };
    fuzz(make, |rig, commands| commands.iter().all(|command| rig.apply(command.clone()).is_ok()));
}
