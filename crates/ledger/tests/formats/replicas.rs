//! The commands of apps, volunteers and replicas.

use muster_ledger::{Command, Dispatch, Guest, Ledger, Pick, Submission};
use muster_model::{
    Amount, Build, GroupId, GroupSpec, Groups, JobId, JobSpec, NodeId, Span, UserId, VerifySpec, Wishes,
    api::Publication, wire::Hello,
};

use crate::samples::{digest, hello};

/// They leave a volunteer's host with a replica, in a `ledger` whose next job is `job`.
pub fn replica_commands(job: JobId, ledger: &Ledger) -> Vec<Command> {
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
