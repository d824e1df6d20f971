//! Events say who did what, and whoever follows them misses none and sees none twice.

use muster_model::api::{Event, EventKind, Role};

use crate::harness::*;

fn events(terminal: &Terminal, flags: &str) -> Vec<Event> {
    terminal.muster(&format!("events {flags}")).json()
}

fn story(events: &[Event]) -> Vec<String> {
    let tell = |Event { subject, kind, by, detail, .. }: &Event| {
        let by = by.as_ref().map(|by| format!(" by {by}")).unwrap_or_default();
        format!("{subject} {kind}{by}{}", detail.as_ref().map(|it| format!(": {it}")).unwrap_or_default())
    };
    events.iter().map(tell).collect()
}

/// The events in the whole lines that start with `prefix`.
fn events_in(text: &str, prefix: &str) -> Vec<Event> {
    let lines = text.split_inclusive('\n').filter(|line| line.ends_with('\n'));
    lines.filter_map(|line| Some(serde_json::from_str(line.strip_prefix(prefix)?).unwrap())).collect()
}

#[test]
fn events_say_who_did_what_and_only_admins_see_those_about_access() {
    let (cluster, [ada, bob]) = Cluster::shared("--cpus 1");
    let admin = cluster.users().into_iter().find(|user| user.role == Role::Admin).unwrap().name;
    let start = events(&cluster, "").last().unwrap().id;
    cluster.muster("user set ada --guarantee cpus=1").succeeds();
    let victim = bob.submit("--key k", "echo >> ready; sleep 600");
    assert_eq!(bob.submit("--key k", "true").id, victim.id);
    bob.until_lines("ready", 1);
    victim.muster("hold").succeeds();
    let entitled = ada.submit("", "true");
    entitled.succeeds().cancel();
    ada.job(victim.id).muster("cancel").fails(1, "another user's");
    victim.muster("change --priority 2").arg("--name=\u{1b}[2J").succeeds();
    cluster.job(victim.id).cancel();
    cluster.muster("queue set long --share 0.25").succeeds();
    cluster.muster("node drain a").succeeds();

    let all = story(&events(&cluster, &format!("--after {start}")));
    let expected = [
        &format!("user ada changed by {admin}: guarantee=1 cpu"),
        "job 1 submitted by bob",
        "job 1 started",
        "job 1 held by bob",
        "job 2 submitted by ada",
        "job 1 evicted: 1 of its attempts, for job 2",
        "job 2 started",
        "job 2 finished: succeeded",
        "job 1 changed by bob: name=\u{1b}[2J; priority=2",
        &format!("job 1 cancelled by {admin}"),
        "job 1 finished: cancelled",
        &format!("queue long created by {admin}: share=0.25"),
        &format!("node a drained by {admin}"),
    ];
    assert_eq!(all, expected);
    assert_eq!(story(&events(&ada, &format!("--after {start}"))), expected[1..]);
    assert!(events(&ada, "").iter().all(|event| !event.subject.is_private()));
    assert_contains(&story(&events(&cluster, "--kind redeemed")).join("\n"), "of the user ada");

    assert_eq!(story(&events(&ada, "--job 2")), [expected[4], expected[6], expected[7]]);
    assert_eq!(story(&events(&ada, "--by bob --kind held")), [expected[3]]);
    assert_eq!(story(&events(&ada, "--node a")), ["node a joined", expected[12]]);
    assert!(!ada.muster("events").succeeds().contains('\u{1b}'));
    ada.muster("events --kind nonsense").fails(2, "submitted");
    ada.muster("events --after 99999").fails(2, "no such event");
}

#[test]
fn followers_miss_and_repeat_nothing_across_a_failover() {
    let mut cluster = Cluster::of_three_with_node();
    let leader = cluster.leader();
    let command = cluster.muster("events -f --json --after 0").spawn();
    let mut stream = cluster.admin_at(leader).follow("/v1/events/stream");
    let load = Load::start(&cluster);
    stream.until_it_says("finished");
    cluster.servers[leader].kill();
    until("the stream has ended", || !stream.is_running());
    let mut streamed = events_in(&stream.output().text(), "data: ");
    load.until_progress();
    load.finish();

    let resume = format!("Last-Event-ID: {}", streamed.last().unwrap().id);
    let resumed = cluster.admin_at(cluster.leader()).header(&resume).follow("/v1/events/stream");
    cluster.muster("queue set last").succeeds();
    let mut all = events(&cluster, "--after 0");
    all.truncate(all.iter().position(|event| event.subject.to_string() == "queue last").unwrap() + 1);
    assert!(all.iter().map(|event| event.id).eq(1..=all.len() as u64));
    assert!(all.iter().filter(|event| event.kind == EventKind::Elected).count() >= 2);
    let seen_by = |process: &Process, prefix, earlier: usize| {
        let seen =
            || Some(events_in(&process.output().text(), prefix)).filter(|it| it.len() + earlier >= all.len());
        eventually("it has seen them all", seen)
    };
    assert_eq!(seen_by(&command, "", 0)[..all.len()], all);
    streamed.extend(seen_by(&resumed, "data: ", streamed.len()));
    assert_eq!(streamed[..all.len()], all);
}

#[test]
fn a_stream_ends_when_its_token_is_revoked() {
    let cluster = Cluster::without_nodes("");
    let mut stream = cluster.http().bearing(&cluster.add_user("ada").token()).follow("/v1/events/stream");
    stream.until_it_says("elected");
    cluster.muster("user remove ada").succeeds();
    cluster.muster("queue set secret").succeeds();
    until("the stream has ended", || !stream.is_running());
    assert!(!stream.output().text().contains("secret"));
}

#[test]
fn old_events_are_forgotten_and_a_reader_who_needed_them_is_told() {
    const JOBS: usize = 1_600;
    let mut cluster = Cluster::without_nodes("--keep-jobs 1");
    let held = r#"{"hold": true, "groups": {"a": {"command": "true"}}}"#;
    let submit_many = || cluster.http().bearing(&cluster.token()).repeat("POST /v1/jobs", held, JOBS);
    submit_many();
    let middle = events(&cluster, "").pop().unwrap();
    submit_many();
    until("two buckets have gone", || events(&cluster, "--after 0")[0].id == 2_049);
    cluster.muster("events --after 1").fails(1, "too old");
    cluster.muster("events --after 2048").succeeds();

    cluster.muster("cluster backup saved").succeeds();
    let before = events(&cluster, "--after 0");
    assert!(before[0].time > middle.time && before.last().unwrap().kind == EventKind::BackedUp);
    let late = &before[before.len() - 10];
    let since = events(&cluster, &format!("--since {}", late.time));
    assert_eq!(since, Vec::from_iter(before.iter().filter(|event| event.time >= late.time).cloned()));

    // A reader of the lost cluster may have seen ids that the backup does not know.
    cluster.muster("queue set lost").succeeds();
    let seen = events(&cluster, "").pop().unwrap().id;
    cluster.server().kill();
    let flags = format!("--listen {} --restore saved", cluster.servers[0].address);
    cluster.start_server(cluster.sandbox.launcher(), &flags);
    let after = events(&cluster, "--after 0");
    let (kept, new) = after.split_at(after.partition_point(|event| event.id <= seen));
    assert!(before.ends_with(kept) && new.iter().any(|event| event.kind == EventKind::Elected));
    assert_eq!(events(&cluster, &format!("--after {seen} --kind elected")).len(), 1);
}
