//! The commands of services.

use muster_ledger::{Command, Deployment, Guest, Plot, SlotChange, Submission, TaskId};
use muster_model::{
    Cpus, GroupSpec, Groups, HealthCheck, JobId, JobKind, JobSpec, NodeId, OsText, Region, Scope, Size, Span,
    Ticket, UserId, WorkerSpec, wire::Hello,
};

use crate::samples::{digest, hello, sign};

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

/// For a ledger whose next job is `job`.
pub fn service_commands(job: JobId) -> Vec<Command> {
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
