//! The commands of the cluster, of batch jobs and gangs, and of bookings.

use muster_ledger::{
    Command, Eviction, Guest, Hold, Move, Placement, Proposal, Quarantine, Recurrence, Retention, Seat, Slot,
    Standing, Submission, Upload,
};
use muster_model::{
    Cpus, CredentialId, Digest, Fingerprint, GroupId, GroupSpec, Groups, JobId, JobSpec, LaneId, NodeId,
    OsText, Resources, Size, Span, Tenure, Ticket, Tickets, Timestamp, UserId,
    api::EventKind,
    files::{Bundle, Checksum, Findings, Space},
};

use crate::samples::{GANG, GROUP, REQUEST, deeds, devices, digest, finished, hello, json, spec};

/// One of each command, in an order that leaves one of each kind of thing in the ledger.
pub fn commands() -> Vec<Command> {
    [founding(), running(), sharing(), booking(), leaving()].concat()
}

fn founding() -> Vec<Command> {
    let seat = Seat { address: "s1:7700".parse().unwrap(), votes: true };
    vec![
        Command::Found { admin: "ada".into(), account: "a".into(), token: digest(1), lineage: "ab".into() },
        Command::SetServers([(6, seat)].into()),
        Command::AdmitFounder(digest(2), 6),
        Command::Enlist(digest(2), 6, true),
        Command::Trust(Fingerprint::of(b"")),
        Command::Lead,
        Command::By(
            UserId(0),
            Command::about_server(&"s1:7700".parse().unwrap(), EventKind::BackedUp).into(),
        ),
        invite(3, Guest::Agent(vec!["ada".into()])),
        invite(4, Guest::User { name: "bob".into(), account: Some("b".into()), admin: false }),
        invite(5, Guest::Server(true)),
        Command::Redeem { pass: digest(3), token: digest(6) },
        Command::Register(digest(6), hello().into()),
    ]
}

fn running() -> Vec<Command> {
    vec![
        submit(Some(digest(7)), spec()),
        submit(None, spec()),
        Command::Cancel(JobId(2)),
        Command::Place(placement(1, 1)),
        Command::Enqueue(LaneId(1), placement(1, 3)),
        Command::Report {
            node: NodeId(1),
            clock_offset: -1,
            finished: finished(),
            returned: vec![Tickets::one(Ticket(4))],
        },
        store(Space::User(UserId(0))),
        store(Space::Attempt(GROUP, 1, Ticket(2))),
        store(Space::Node(JobId(1), NodeId(1))),
        Command::Copied(6, vec![Bundle { space: Space::User(UserId(0)), root: Checksum([1; 32]) }]),
        Command::CollectFiles(Span::seconds(9)),
        Command::Recall(NodeId(1), LaneId(1)),
        Command::Retry { job: JobId(2), key: Some(digest(8)), archived: None },
    ]
}

fn sharing() -> Vec<Command> {
    vec![
        Command::Hold(JobId(1), Hold::Admin),
        Command::Release(Some(vec![JobId(1)]), Hold::Admin),
        Command::SetQueue(
            "q".into(),
            json(
                r#"{"share": 0.5, "max_time": 60, "limit": {"cpus": 9}, "user_limit": {"gpu": 1}, "evict": true,
                "reservations": {"reservable": true, "user_peak": 1, "user_average": 1, "average_window": 1, "notice": 2, "shrink_grace": 3, "enforcement_window": 4}}"#,
            ),
        ),
        Command::SetQueue("old".into(), json("{}")),
        Command::RemoveQueue("old".into()),
        submit(None, spec()),
        Command::ChangeJob(
            JobId(3),
            json(
                r#"{"name": "n", "priority": 1, "queue": "default", "group": "b", "time": 9, "cpus": 1, "memory": "1G", "resources": {"licence": 1}}"#,
            ),
        ),
        Command::Devices(NodeId(1), devices()),
        submit(None, gang()),
        Command::PlaceAll(vec![placement(4, 1)]),
        Command::Gang(NodeId(1), GANG, deeds()),
        Command::NoteOverdueStart,
        Command::Evict(Eviction {
            victims: [(NodeId(1), [Ticket(2)].into())].into(),
            placements: vec![placement(3, 1)],
        }),
    ]
}

fn booking() -> Vec<Command> {
    vec![
        Command::Book(proposal().into()),
        Command::Relabel(proposal().id, proposal().spec.into()),
        submit(None, JobSpec { reservation: Some(proposal().id), ..spec() }),
        Command::Tick,
        submit(
            None,
            JobSpec {
                after_any: Some(vec![JobId(1)]),
                after_start: Some(vec![JobId(1)]),
                after_failure: Some(vec![JobId(2)]),
                not_before: Some(Timestamp(1 << 60)),
                notes: Some([("comment".into(), "c".into())].into()),
                groups: Groups(vec![(
                    "s".into(),
                    GroupSpec {
                        script: Some("s".into()),
                        append: Some(true),
                        first_only: Some(true),
                        task_env: Some(Default::default()),
                        ..GroupSpec::default()
                    },
                )]),
                ..JobSpec::default()
            },
        ),
        Command::Wake,
        rearrange(Standing::Whole),
        rearrange(Standing::Suspended("why".into())),
        rearrange(Standing::Short(Timestamp(1))),
        Command::Reclaim {
            job: JobId(1),
            victims: [(NodeId(2), [Ticket(1)].into())].into(),
            overstayed: true,
        },
        submit(None, staged()),
        Command::Book(Proposal { id: "gone".parse().unwrap(), ..proposal() }.into()),
        Command::Unbook("gone".parse().unwrap()),
    ]
}

fn leaving() -> Vec<Command> {
    vec![
        Command::Quarantine(NodeId(1), Some(Quarantine { until: Timestamp(5), reason: "why".into() })),
        Command::Purge(Retention { age: Span::seconds(1), jobs: 2, attempts: 3 }),
        Command::Tenure(NodeId(1), Tenure::WhileBusy),
        Command::Leave(NodeId(1)),
        Command::Drain(NodeId(1), true),
        Command::Disconnect(NodeId(1)),
        Command::Lose(NodeId(2)),
        Command::RemoveNode { node: NodeId(2), force: true },
        Command::ChangeUser {
            user: UserId(1),
            admin: Some(false),
            account: Some("c".into()),
            guarantee: Some(REQUEST),
        },
        Command::RemoveUser(UserId(1)),
        Command::AdmitScraper(digest(150), "s".into()),
        Command::Revoke(CredentialId(5)),
    ]
}

fn invite(pass: u8, guest: Guest) -> Command {
    Command::Invite { issuer: UserId(0), pass: digest(pass), guest, lifetime: Span::seconds(9) }
}

pub fn submit(key: Option<Digest>, spec: JobSpec) -> Command {
    let environment_bytes = Some(OsText(vec![0xA0]));
    Command::Submit(
        Submission { owner: UserId(0), key, spec, environment: digest(9), environment_bytes }.into(),
    )
}

fn placement(job: u64, tasks: u32) -> Placement {
    Placement { node: NodeId(1), group: GroupId { job: JobId(job), number: 0 }, tasks }
}

fn gang() -> JobSpec {
    let spec = serde_json::json!({
        "kind": "gang", "queue": "q", "hold": false, "restarts": 1, "ends_with": "a",
        "groups": {
            "a": {
                "command": "true", "count": 2, "resources": {"gpu": 0.5}, "requires": {"rack": "r"}, "whole_node": false,
                "pin": true, "signal": "USR1", "warn": 5, "roles": ["w"], "min_count": 1, "per_node": 1,
            },
        },
    });
    serde_json::from_value(spec).unwrap()
}

fn staged() -> JobSpec {
    let root = Checksum([1; 32]);
    let spec = serde_json::json!({"groups": {"a": {
        "command": "true", "inputs": ["i"], "outputs": ["o"], "disk": "1G", "staged": {"shared": root, "each": root},
    }}});
    serde_json::from_value(spec).unwrap()
}

fn store(space: Space) -> Command {
    let (bundle, findings) = (Bundle { space, root: Checksum([1; 32]) }, Some(Findings::NOTHING));
    Command::Store(Upload { bundle, holders: vec![6], sender: Some(NodeId(1)), findings }.into())
}

fn proposal() -> Proposal {
    let spec = json(
        r#"{"name": "n", "queue": "default", "arrival": "1970-01-02T00:00:00Z", "deadline": "1970-01-02T01:00:00Z",
        "order": "order-no-gap", "prefer": "late", "repeat": "1d", "time_zone": "UTC", "users": ["bob"],
        "stages": [{"count": 1, "gang": 1, "cpus": 0.5, "memory": "1M", "resources": {"licence": 0}, "requires": {"rack": "r"},
        "whole_node": false, "duration": 1}]}"#,
    );
    let (period, each) = (Span::seconds(86_400), Resources::new(Cpus(500), Size::MIB));
    let start = Timestamp(0) + period;
    Proposal {
        id: "r".parse().unwrap(),
        by: UserId(0),
        spec,
        replaces: None,
        planned: Timestamp(1),
        slots: vec![Slot {
            during: start..start + Span::seconds(1),
            stage: 0,
            node: Some(NodeId(1)),
            each,
            tasks: 1,
        }],
        recurrence: Some(Recurrence { start, period, shifts: vec![(9, -3_600)] }),
    }
}

fn rearrange(standing: Standing) -> Command {
    let Proposal { id, slots, .. } = proposal();
    Command::Rearrange { accepted: 1, moves: vec![Move { id, slots, standing }] }
}
