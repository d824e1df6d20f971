//! The messages between the leader and an agent.

use muster_model::{
    Amount, Binding, DeviceShare, HealthCheck, JobId, LaneId, Recipients, Signal, Size, Span, StopReason,
    Stream, Tenure, Ticket, Timestamp,
    api::TaskName,
    files::Staging,
    gang::{Cohort, News, Ranks, Roster, Station, Summons},
    service::{Brief, Peer, PeerNews},
    wire::{Grant, Launch, OutputRead, OutputSource, Refusal, Report, ToAgent, ToLeader, Uptime, Welcome},
};

use crate::samples::{
    EXTENT, GANG, GROUP, REQUEST, TICKETS, barrier, deeds, devices, digest, finished, hello, sign, spec,
};

pub fn to_leader() -> Vec<ToLeader> {
    vec![
        ToLeader::Hello(hello()),
        ToLeader::Report(Report {
            number: 1,
            sent: Uptime(2),
            finished: finished(),
            returned: vec![TICKETS],
        }),
        ToLeader::Ping(Uptime(1)),
        ToLeader::Output(1, Ok("bytes".into())),
        ToLeader::Output(1, Err("why".into())),
        ToLeader::Keeping(vec![JobId(1)]),
        ToLeader::Devices(devices()),
        ToLeader::Tenure(Tenure::For(Span(1))),
        ToLeader::Tenure(Tenure::Over),
        ToLeader::Leave,
        ToLeader::Gang(GANG, deeds()),
        ToLeader::Signs(vec![sign(Ticket(1))]),
    ]
}

fn summons() -> Summons {
    Summons { gang: GANG, first_ticket: Ticket(5), ranks: Ranks::from_iter([0, 2, 3]) }
}

pub fn news() -> Vec<News> {
    let roster = Roster {
        first_ticket: Ticket(5),
        most_restarts: 1,
        cohorts: vec![Cohort { group: "a".into(), ranks: 0..1, roles: vec!["w".into()] }],
        stations: vec![Station {
            node: "n".into(),
            host: "h".into(),
            ranks: Ranks::from(0..1),
            ports: vec![5, 6],
        }],
    };
    vec![
        News::Roster(roster.into()),
        News::Passed(vec![(barrier(), 2)]),
        News::Deserted(barrier(), Ranks::from(1..2)),
        News::Missing(barrier(), Ranks::from(1..2)),
        News::NoRoom(barrier()),
        News::Values(vec![("k".into(), "v".into())].into()),
        News::Fallen(1, "how".into()),
        News::Over,
    ]
}

fn launch() -> Launch {
    Launch {
        group: GROUP,
        group_name: "a".into(),
        account: "b".into(),
        argv: vec!["run".into()],
        environment: digest(1),
        variables: spec().groups.0.remove(0).1.env,
        cwd: Some("/".into()),
        request: REQUEST,
        time: Some(Span(1)),
        grace: Span(2),
        fence: true,
        stdout: None,
        stderr: Some("none".into()),
        signal: Signal::Usr1,
        warn: Some(Span(3)),
        whole_node: true,
        image: Some("i".into()),
        bare: Some(muster_model::Bare::Attended),
        warning: Some((Signal::Usr2, Recipients::Steps)),
        staging: Some(Staging { outputs: vec!["o".into()], limit: Size(4), sends_streams: true }.into()),
        script: Some("s".into()),
        append: Some(true),
        first_only: Some(true),
        task_env: Some(Default::default()),
    }
}

fn grant() -> Grant {
    Grant {
        lane: LaneId(1),
        width: 2,
        tickets: TICKETS,
        group: GROUP,
        first_index: 5,
        index_step: 6,
        attempt: 7,
        entries: vec!["x".into(), "y".into()],
        binding: Binding {
            devices: vec![DeviceShare { resource: "gpu".into(), id: "0".into(), amount: Amount(500) }],
            cores: vec![1],
        },
    }
}

pub fn to_agent() -> Vec<ToAgent> {
    let variables = spec().groups.0.remove(0).1.env;
    let read = |source| {
        ToAgent::Read(OutputRead {
            number: 1,
            job: JobId(2),
            account: "a".into(),
            stream: Stream::Stderr,
            source,
        })
    };
    let tasks = vec![TaskName { group: "a".into(), index: 1 }];
    let peer =
        Peer { node: "n".into(), slot: Some(1), endpoint: sign(Ticket(1)).endpoint, tasks: tasks.clone() };
    let changed = vec![(Ticket(1), Some(peer)), (Ticket(2), None)];
    let (time, health) = (Some(Span(1)), Some(HealthCheck::default()));
    let brief = Brief {
        tasks,
        slot: Some(1),
        request: REQUEST,
        time,
        delay: Span(2),
        port: Some(3),
        health,
        steady: Span(4),
    };
    vec![
        ToAgent::Welcome(Welcome {
            open: vec![TICKETS],
            stop: vec![(TICKETS, StopReason::GangFailed)],
            timeout: Span(1),
            time: Timestamp(2),
            gangs: vec![summons()],
        }),
        ToAgent::Refused(Refusal { reason: "why".into(), permanent: true }),
        ToAgent::Environment(digest(1), variables),
        ToAgent::Launch(launch().into()),
        ToAgent::Grant(grant()),
        ToAgent::Recall(vec![TICKETS]),
        ToAgent::Stop(vec![TICKETS], StopReason::Evicted),
        ToAgent::Limit(GROUP, Span(1)),
        ToAgent::Signal(vec![TICKETS], Signal::Stop, Recipients::Main),
        ToAgent::Call(muster_model::wire::StepCall { number: 1, ticket: Ticket(2), key: 3 }),
        ToAgent::Idle("why".into()),
        ToAgent::Recorded(1),
        ToAgent::Pong(Uptime(1)),
        read(OutputSource::Stored(vec![EXTENT])),
        read(OutputSource::Live(Ticket(1), 2)),
        ToAgent::Purged(vec![JobId(1)]),
        ToAgent::Summon(summons()),
        ToAgent::Gang(GANG, News::Over),
        ToAgent::Process(grant(), launch().into(), brief.into()),
        ToAgent::Peers(
            PeerNews { job: JobId(1), is_whole: true, sizes: [("a".into(), 2)].into(), changed }.into(),
        ),
    ]
}
