//! Values that several formats hold.

use muster_model::{
    AttemptState, Cpus, Detail, Device, Digest, Ending, Extent, GroupId, JobId, JobSpec, Resources, Size,
    Span, Ticket, Tickets,
    gang::{Barrier, Deed, Endpoints, GangAttempt, Ranks},
    service::{Endpoint, Sign, Stage},
    wire::{Finished, Hello, Uptime},
};

pub const GROUP: GroupId = GroupId { job: JobId(1), number: 0 };
pub const TICKETS: Tickets = Tickets { first: Ticket(3), count: 2 };
pub const GANG: GangAttempt = GangAttempt { job: JobId(4), number: 1 };
pub const EXTENT: Extent = Extent { segment: 7, offset: 8, length: 9 };
pub const REQUEST: Resources = Resources::new(Cpus(2000), Size(1 << 32));

pub fn json<T: serde::de::DeserializeOwned>(text: &str) -> T {
    serde_json::from_str(text).unwrap()
}

pub fn digest(byte: u8) -> Digest {
    Digest([byte; 16])
}

pub fn spec() -> JobSpec {
    let spec = serde_json::json!({
        "name": "all", "priority": -2, "cwd": "/work",
        "groups": {
            "a": {
                "command": ["run", {"base64": "/w=="}], "array": "1-7:2,20", "env": {"K": "v"}, "cpus": 0.5, "memory": "1G",
                "time": "1h", "retries": 0, "grace": "3s", "rerun": true, "fence": true, "max_running": 4, "cwd": "sub",
                "stdout": "none", "stderr": "{task}.err",
            },
            "b": {"command": "true", "entries": ["x", "y"], "after": ["a"]},
            "c": {"command": "true", "count": 2, "after_each": ["b"]},
        },
    });
    serde_json::from_value(spec).unwrap()
}

pub fn devices() -> Vec<Device> {
    vec![Device { resource: "gpu".into(), id: "0".into(), foreign: false }]
}

pub fn hello() -> Hello {
    Hello {
        name: "n".into(),
        capacity: "cpus=4,memory=4G,licence=2".parse().unwrap(),
        labels: [("rack".into(), "r".into())].into(),
        devices: devices(),
        slots: 2,
        cores: vec![vec![0, 1], vec![2, 3]],
        journal: 5,
        switches_accounts: true,
        memory_cgroups: false,
        version: "1".into(),
        wishes: Some(muster_model::Wishes { beta: true, ..Default::default() }.into()),
        tenure: None,
    }
}

pub fn finished() -> Vec<Finished> {
    let detail = Detail { message: "why".into(), stderr_tail: vec![0xFF], unstarted: false };
    let step = muster_model::step::StepRecord {
        number: 1,
        name: "a".into(),
        processes: 2,
        after: Span(3),
        ran: Span(4),
        cpu_time: Span(5),
        peak_memory: Size(6),
        exit_code: 7,
    };
    let ending = Ending {
        state: AttemptState::OutOfMemory,
        ran: Span(1),
        cpu_time: Span(2),
        peak_memory: Size(3),
        exit_code: Some(137),
        stdout: Some(EXTENT),
        stderr: None,
        detail: Some(detail.into()),
        steps: Some(muster_model::step::StepRecords(vec![step]).into()),
    };
    vec![Finished { ticket: Ticket(1), started: Uptime(4), ending }]
}

pub fn barrier() -> Barrier {
    Barrier { name: "b".into(), role: Some("w".into()) }
}

pub fn deeds() -> Vec<Deed> {
    vec![
        Deed::Ready(Endpoints { host: "::1".into(), host_from_afar: Some("h".into()), ports: vec![5, 6] }),
        Deed::Arrive(barrier(), 1, Ranks::from(0..1)),
        Deed::AskWhoIsMissing(barrier()),
        Deed::Put("k".into(), "v".into()),
    ]
}

pub fn sign(ticket: Ticket) -> Sign {
    Sign {
        ticket,
        endpoint: Endpoint { host: "h".into(), host_from_afar: Some("far".into()), port: 1 },
        stage: Stage::Steady,
    }
}
