//! What users hold and have held.

use muster_model::{Amount, Resources, Span, api::UsageReport};

use crate::harness::*;

#[test]
fn usage_is_what_tasks_held_for_as_long_as_they_ran() {
    let (mut cluster, [ada, bob]) = Cluster::shared("--cpus 4 --resource gpu=1");
    cluster.muster("queue set cards").succeeds();
    let job = ada.submit("--queue cards --cpus 2 --memory 1G --resource gpu=0.5", "sleep 1");
    let summary = job.succeeds().detail().summary;
    bob.submit("", "sleep 0.1").succeeds();
    cluster.server().crash_and_restart();

    let report = |flags: &str| bob.muster("usage").words(flags).json::<UsageReport>();
    let accounts =
        |flags| Vec::from_iter(report(flags).usage.iter().map(|it| format!("{} {}", it.user, it.queue)));
    assert_eq!(accounts(""), ["ada cards", "bob default"]);
    assert_eq!(accounts("--user bob --since -1h --until +1h"), ["bob default"]);
    assert_eq!(accounts("--queue cards --since 30d"), ["ada cards"]);
    assert!(accounts("--until 2h").is_empty());

    let used = report("--user ada").total;
    let (seconds, longest) =
        (used.cpus / 2.0, (summary.finished.unwrap() - summary.submitted).0 as f64 / 1e6);
    assert!((0.99..=longest).contains(&seconds), "{used:?}");
    for figure in [used.named["gpu"] * 2.0, used.memory / f64::from(1 << 30)] {
        assert!((figure - seconds).abs() < 1e-6, "{used:?}");
    }
    assert_contains(&bob.muster("usage").succeeds(), "GPU-HOURS");
}

#[test]
fn a_report_names_the_period_that_it_really_covers() {
    let cluster = Cluster::without_nodes("");
    let report: UsageReport = cluster.muster("usage --since 1999-01-01 --until +2d").json();
    assert!(report.until - report.since < Span::seconds(402 * 86_400));
    assert!(report.until <= std::time::SystemTime::now().into());
    cluster.muster("usage --since 1d --until 2d").fails(2, "must start before it ends");
    cluster.muster("usage --since yesterday").fails(2, "write a time such as");
    cluster.muster("usage --user nobody-at-all").fails(1, "there is no user");
}

#[test]
fn users_and_nodes_show_what_is_held_against_what_there_is() {
    let (cluster, [ada, bob]) = Cluster::shared("--cpus 4 --resource gpu=2 --label disk=ssd --rack r1");
    cluster.muster("user set ada --guarantee cpus=3,memory=32G").succeeds();
    let gate = cluster.gate();
    let job = ada.submit("--count 3 --resource gpu=0.5 --requires disk=ssd", &gate.to_string());
    job.until_running(3);
    let user = bob.users().remove(1);
    assert_eq!(user.held, "cpus=3,gpu=1.5".parse().unwrap());
    assert!(user.usage_share > 0.0);
    assert_contains(&bob.muster("users").succeeds(), "cpus=3,memory=32GiB  cpus=3,gpu=1.5");

    let node = bob.nodes().remove(0);
    assert_eq!(Vec::from_iter(node.devices.iter().map(|device| device.used)), [Amount(1000), Amount(500)]);
    assert_eq!(node.rack.as_deref(), Some("r1"));
    for command in ["nodes", "node show a", "status"] {
        assert_contains(&bob.muster(command).succeeds(), "1.5 of 2 gpu");
    }
    assert_contains(&job.muster("job").succeeds(), "requires disk=ssd");

    cluster.muster("user set ada --guarantee none").succeeds();
    assert_eq!(bob.users()[1].guarantee, Resources::default());
}
