//! The bytes of everything that is stored or sent, pinned in `formats.golden`. A line of that file
//! may be added, but one that changes means that old data no longer reads as it did.

use std::fmt::Debug;

use minicbor::{Decode, Encode};
use muster_ledger::{
    Command, Deployment, Effects, Eviction, Guest, Hold, Ledger, Move, Placement, Plot, Proposal, Quarantine,
    Record, Recurrence, Retention, Seat, Slot, SlotChange, Standing, Submission, TaskId, Upload,
};
use muster_model::{
    Amount, AttemptState, Binding, Cpus, CredentialId, Detail, Device, DeviceShare, Digest, Ending, Extent,
    Fingerprint, GroupId, GroupSpec, Groups, HealthCheck, JobId, JobKind, JobSpec, LaneId, NodeId, OsText,
    Recipients, Region, Resources, Scope, Signal, Size, Span, StopReason, Stream, Tenure, Ticket, Tickets,
    Timestamp, UserId, WorkerSpec,
    api::{EventKind, TaskName},
    codec,
    files::{Bundle, Checksum, Content, Entry, Findings, Page, Space, Staging},
    gang::{Barrier, Cohort, Deed, Endpoints, GangAttempt, News, Ranks, Roster, Station, Summons},
    service::{Brief, Endpoint, Peer, PeerNews, Sign, Stage},
    wire::{
        Finished, Grant, Hello, Launch, OutputRead, OutputSource, Refusal, Report, ToAgent, ToLeader, Uptime,
        Welcome,
    },
};

const GROUP: GroupId = GroupId { job: JobId(1), number: 0 };
const TICKETS: Tickets = Tickets { first: Ticket(3), count: 2 };
const GANG: GangAttempt = GangAttempt { job: JobId(4), number: 1 };
const EXTENT: Extent = Extent { segment: 7, offset: 8, length: 9 };
const REQUEST: Resources = Resources::new(Cpus(2000), Size(1 << 32));

#[derive(Default)]
struct Lines(Vec<String>);

impl Lines {
    fn add<T: Encode<()> + for<'b> Decode<'b, ()> + PartialEq + Debug>(&mut self, kind: &str, value: &T) {
        let bytes = codec::encode(value);
        assert_eq!(&codec::decode::<T>(&bytes).unwrap(), value);
        let name: String = format!("{value:?}").chars().take_while(char::is_ascii_alphabetic).collect();
        self.0.push(format!(
            "{kind}:{name} {}",
            bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>()
        ));
    }
}

fn json<T: serde::de::DeserializeOwned>(text: &str) -> T {
    serde_json::from_str(text).unwrap()
}

fn digest(byte: u8) -> Digest {
    Digest([byte; 16])
}

fn spec() -> JobSpec {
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

fn pages() -> [Page; 2] {
    let blocks = Content::Blocks { size: 1, blocks: vec![Checksum([1; 32])] };
    let entry = |content| Entry { path: "p".into(), executable: true, content };
    let entries = [Content::Folder, Content::Inline("x".into()), blocks].map(entry);
    [Page::Entries(entries.into()), Page::Index(vec![("p".into(), Checksum([2; 32]))])]
}

fn devices() -> Vec<Device> {
    vec![Device { resource: "gpu".into(), id: "0".into(), foreign: false }]
}

fn hello() -> Hello {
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

fn finished() -> Vec<Finished> {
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

fn barrier() -> Barrier {
    Barrier { name: "b".into(), role: Some("w".into()) }
}

fn deeds() -> Vec<Deed> {
    vec![
        Deed::Ready(Endpoints { host: "::1".into(), host_from_afar: Some("h".into()), ports: vec![5, 6] }),
        Deed::Arrive(barrier(), 1, Ranks::from(0..1)),
        Deed::AskWhoIsMissing(barrier()),
        Deed::Put("k".into(), "v".into()),
    ]
}

fn summons() -> Summons {
    Summons { gang: GANG, first_ticket: Ticket(5), ranks: Ranks::from_iter([0, 2, 3]) }
}

fn news() -> Vec<News> {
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

/// One of each command, in an order that leaves one of each kind of thing in the ledger.
fn commands() -> Vec<Command> {
    let invite = |pass, guest| Command::Invite {
        issuer: UserId(0),
        pass: digest(pass),
        guest,
        lifetime: Span::seconds(9),
    };
    let submit = |key, spec| {
        let environment_bytes = Some(OsText(vec![0xA0]));
        Command::Submit(
            Submission { owner: UserId(0), key, spec, environment: digest(9), environment_bytes }.into(),
        )
    };
    let placement =
        |job, tasks| Placement { node: NodeId(1), group: GroupId { job: JobId(job), number: 0 }, tasks };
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

fn service_spec(command: &str) -> JobSpec {
    let health = Some(HealthCheck {
        http: Some("/".into()),
        interval: Some(Span::seconds(1)),
        failures: Some(2),
        start_within: Some(Span(3)),
    });
    let group = GroupSpec {
        cpus: Some(Cpus(1)),
        reads: Some(vec!["a".into()]),
        max_per_node: Some(2),
        apart_from: Some(vec!["a".into()]),
        shared: Some(vec![Region { name: "r".into(), memory: Size::MIB, scope: Scope::Node }]),
        ..GroupSpec::default()
    };
    let command = muster_model::Command::Shell(command.into());
    let worker = WorkerSpec {
        command,
        max_memory: Some(Size::MIB),
        min_cpus: Some(Cpus(2)),
        one_task: true,
        one_group: false,
        health,
    };
    JobSpec {
        kind: JobKind::Service,
        groups: Groups(vec![("a".into(), group)]),
        worker: Some(worker.into()),
        prefer: Some(vec!["p".into()]),
        avoid: Some(vec!["q".into()]),
        search_budget: Some(4),
        steady: Some(Span(5)),
        update_batch: Some(6),
        ..JobSpec::default()
    }
}

fn sign(ticket: Ticket) -> Sign {
    Sign {
        ticket,
        endpoint: Endpoint { host: "h".into(), host_from_afar: Some("far".into()), port: 1 },
        stage: Stage::Steady,
    }
}

/// For a ledger whose next job is `job`.
fn service_commands(job: JobId) -> Vec<Command> {
    let submission = |command| {
        let environment_bytes = Some(OsText(vec![0xA0]));
        Submission {
            owner: UserId(0),
            key: None,
            spec: service_spec(command),
            environment: digest(9),
            environment_bytes,
        }
        .into()
    };
    let (node, task) = (NodeId(2), TaskId { group: 0, position: 0 });
    let slots = [
        SlotChange::Assign(Some(9), job, vec![task]),
        SlotChange::AssignTask(9, job, task),
        SlotChange::Free(9),
        SlotChange::FreeTask(JobId(0), task),
        SlotChange::FreeAll,
    ];
    let life = [
        Command::Submit(submission("old")),
        Command::Invite {
            issuer: UserId(0),
            pass: digest(20),
            guest: Guest::Agent(Vec::new()),
            lifetime: Span::seconds(9),
        },
        Command::Redeem { pass: digest(20), token: digest(21) },
        Command::Register(digest(21), Hello { name: "s".into(), ..hello() }.into()),
        Command::Deploy(Deployment {
            job,
            plots: vec![Plot { node, tasks: vec![task] }],
            victims: [].into(),
        }),
        Command::Signs(node, vec![sign(Ticket(1))]),
        Command::Update(job, submission("new")),
        Command::Scale(job, [("a".into(), 2)].into()),
    ];
    slots.into_iter().map(|change| Command::Slots(node, change)).chain(life).collect()
}

/// They leave a volunteer's host with a replica, in a `ledger` whose next job is `job`.
fn replica_commands(job: JobId, ledger: &Ledger) -> Vec<Command> {
    use muster_ledger::{Dispatch, Pick};
    use muster_model::{Build, VerifySpec, Wishes, api::Publication};

    let build = |beta| Build {
        command: vec!["run".into()],
        files: None,
        requires: [("rack".into(), "r".into())].into(),
        resources: [("licence".into(), Amount::ONE)].into(),
        speed: Some(Amount(2)),
        beta,
    };
    let publish = |beta| {
        let publication = Publication { build: build(beta), non_cpu_intensive: Some(false) };
        Command::Publish("app".into(), UserId(0), publication.into())
    };
    let verify = VerifySpec {
        quorum: Some(2),
        replicas: Some(3),
        same: vec!["rack".into()],
        differ: vec!["node".into()],
        same_version: Some(true),
        compare: Some(muster_model::Command::Shell("cmp".into())),
        adaptive: Some(true),
        max_errors: Some(4),
        max_successes: Some(5),
        max_total: Some(6),
        staged: None,
    };
    let group = GroupSpec {
        app: Some("app".into()),
        args: Some(vec!["a".into()]),
        volunteers: Some(true),
        estimate: Some(Span(7)),
        report_within: Some(Span::seconds(8)),
        verify: Some(verify.into()),
        ..GroupSpec::default()
    };
    let spec = JobSpec { groups: Groups(vec![("a".into(), group)]), ..JobSpec::default() };
    let submission =
        Submission { owner: UserId(0), key: None, spec, environment: digest(9), environment_bytes: None };
    let wishes =
        Wishes { volunteer: true, apps: ["app".into()].into(), fallback: true, beta: true, buffer: Span(9) };
    let node = NodeId(NodeId::FIRST_HOST.0 + ledger.nodes().map(|(id, _)| id.0).max().unwrap() + 1);
    let dispatch =
        |pick| Command::Dispatch(Dispatch { node, group: GroupId { job, number: 0 }, pick, draw: Some(1) });
    let (guest, lifetime) = (Guest::Volunteer("v".into()), Span::seconds(9));
    vec![
        publish(false),
        publish(true),
        Command::Withdraw("app".into(), Some(1)),
        Command::Submit(submission.into()),
        Command::Invite { issuer: UserId(0), pass: digest(120), guest, lifetime },
        Command::Redeem { pass: digest(120), token: digest(121) },
        Command::Register(
            digest(121),
            Hello { name: "v".into(), wishes: Some(wishes.into()), ..hello() }.into(),
        ),
        dispatch(Pick::Fresh(1)),
        dispatch(Pick::Replicas(vec![0])),
        dispatch(Pick::Comparisons(vec![0])),
        Command::Expire,
    ]
}

fn to_leader() -> Vec<ToLeader> {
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

fn to_agent() -> Vec<ToAgent> {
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
    let launch = Launch {
        group: GROUP,
        group_name: "a".into(),
        account: "b".into(),
        argv: vec!["run".into()],
        environment: digest(1),
        variables: variables.clone(),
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
    };
    let entries = vec!["x".into(), "y".into()];
    let grant = Grant {
        lane: LaneId(1),
        width: 2,
        tickets: TICKETS,
        group: GROUP,
        first_index: 5,
        index_step: 6,
        attempt: 7,
        entries,
        binding: Binding {
            devices: vec![DeviceShare { resource: "gpu".into(), id: "0".into(), amount: Amount(500) }],
            cores: vec![1],
        },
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
        ToAgent::Launch(launch.clone().into()),
        ToAgent::Grant(grant.clone()),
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
        ToAgent::Process(grant, launch.into(), brief.into()),
        ToAgent::Peers(
            PeerNews { job: JobId(1), is_whole: true, sizes: [("a".into(), 2)].into(), changed }.into(),
        ),
    ]
}

fn step_frames(lines: &mut Lines) {
    use muster_model::step::{talk::*, *};
    let window = Window { rows: 1, columns: 2 };
    let stderr = Sink::File { path: "e".into(), append: true };
    let process =
        ProcessSpec { id: 1, without_input: true, stderr, gpus: Some(vec![2]), ..ProcessSpec::default() };
    let spec = StepSpec {
        argv: vec!["a".into()],
        cwd: Some("/".into()),
        replaces_env: true,
        processes: vec![process],
        terminal: Some(window),
        name: Some("n".into()),
        number: Some(3),
        ..StepSpec::default()
    };
    let share = Share { rank: 1, cpus: (Cpus(2), Cpus(3)), gpus: (4, 5), memory: (Size(6), Size(7)) };
    let instructions = [
        Instruction::Claim(vec![vec![share]]),
        Instruction::Start(spec.into()),
        Instruction::Input("i".into()),
        Instruction::EndInput,
        Instruction::Resize(window),
        Instruction::Signal(Signal::Int),
        Instruction::Stop,
        Instruction::Close,
    ];
    let said = instructions.map(|it| ToStep::Packet(Packet::Message(1, it)));
    said.iter().chain(&[ToStep::CallerLeft]).for_each(|frame| lines.add("caller", frame));
    let events = [
        Event::Queued,
        Event::Admitted(Admission { number: 1, choice: 2, gpus: vec![vec![3]] }),
        Event::Output(1, Stream::Stderr, "o".into()),
        Event::Consumed(1),
        Event::Exited { id: 1, code: 2, failure: Some("f".into()) },
        Event::Stopping("s".into()),
        Event::Ended,
    ];
    let place = Place { group: "g".into(), task: 1, attempt: 2, node: "n".into() };
    let others = [
        FromStep::Packet(Packet::Done(1)),
        FromStep::Waiting,
        FromStep::Placed(place),
        FromStep::Refused("r".into()),
    ];
    let heard = events.map(|it| FromStep::Packet(Packet::Message(1, it)));
    heard.iter().chain(&others).for_each(|frame| lines.add("step", frame));
}

#[test]
fn stored_and_sent_bytes_stay_as_they_are() {
    let (mut lines, mut ledger, mut effects) = (Lines::default(), Ledger::default(), Effects::default());
    for command in commands() {
        lines.add("log", &command);
        ledger.apply(Timestamp(1000 * lines.0.len() as u64), command, &mut effects).unwrap();
    }
    lines.add("log", &Command::Restore { token: digest(1), age: Span(2) });
    let choice = muster_model::api::TaskChoice { group: Some("a".into()), tasks: "1-3".parse().ok() };
    lines.add("log", &Command::Requeue(JobId(1), choice.clone().into(), Some(digest(1))));
    lines.add("log", &Command::CancelTasks(JobId(1), choice.into()));
    let last_job = ledger.jobs(..).map(|job| job.id).chain(ledger.finished_jobs(..).map(|(id, _)| id)).max();
    for command in service_commands(JobId(last_job.unwrap().0 + 1)) {
        lines.add("log", &command);
        // Some are refused. The rest leave a service in the checkpoint, in the middle of an update.
        let _ = ledger.apply(Timestamp(1000 * lines.0.len() as u64), command, &mut effects);
    }
    assert!(ledger.jobs(..).any(|job| job.processes().count() > 0));
    for command in replica_commands(JobId(last_job.unwrap().0 + 2), &ledger) {
        lines.add("log", &command);
        ledger.apply(Timestamp(1000 * lines.0.len() as u64), command, &mut effects).unwrap();
    }
    assert_eq!(ledger.hosts().map(|(_, host)| host.tickets()).sum::<u32>(), 1);
    lines.add("checkpoint", ledger.state());
    for record in effects.records {
        match record {
            Record::Attempt(_, attempt) => lines.add("history", &attempt),
            Record::Verdict(_, position, number, judgement) => {
                lines.add("history", &(position, number, judgement))
            }
            Record::Event(_, event) => lines.add("history", &*event),
            Record::Archive(job, summary) => {
                lines.add("history", &*job);
                lines.add("history", &*summary);
            }
            _ => {}
        }
    }
    to_leader().iter().for_each(|message| lines.add("agent", message));
    to_agent().iter().for_each(|message| lines.add("leader", message));
    pages().iter().for_each(|page| lines.add("files", page));
    news().iter().for_each(|news| lines.add("gang", news));

    step_frames(&mut lines);

    let golden: Vec<_> = include_str!("formats.golden").lines().collect();
    assert!(lines.0 == golden, "the formats have changed; they are now:\n{}\n", lines.0.join("\n"));
}
