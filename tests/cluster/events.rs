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
fn a_bare_listing_shows_the_latest_and_says_so() {
    let cluster = Cluster::without_nodes("");
    let ids = Vec::from_iter((0..25).map(|_| cluster.submit("", "true").to_string())).join(" ");
    while events(&cluster, "").len() <= 500 {
        ["hold", "release"].iter().for_each(|verb| drop(cluster.muster(&format!("{verb} {ids}")).succeeds()));
    }
    cluster.muster("cancel 1").succeeds();
    let mut listing = cluster.muster("events").spawn();
    assert!(listing.is_success());
    let output = listing.output();
    assert_contains(&output.stderr, "earlier events left out");
    assert_eq!(output.text().lines().count(), 1 + 500);
    assert_contains(output.text().lines().last().unwrap(), "finished");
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

/// The story of what an admin does in `deeds`, without that admin's name.
fn story_of(cluster: &Cluster, deeds: impl FnOnce()) -> Vec<String> {
    let admin = cluster.users().into_iter().find(|user| user.role == Role::Admin).unwrap().name;
    let start = events(cluster, "").last().unwrap().id;
    deeds();
    let theirs = story(&events(cluster, &format!("--after {start} --by {admin}")));
    theirs.iter().map(|line| line.replacen(&format!(" by {admin}"), "", 1)).collect()
}

#[test]
fn each_deed_makes_one_event_and_a_repeat_makes_none() {
    let cluster = Cluster::with_node("--cpus 1");
    cluster.submit("--count 2", "echo >> ready; sleep 600");
    cluster.until_lines("ready", 1);
    let http = cluster.admin_at(0).header("Idempotency-Key: once");
    let call = |route, body| assert_eq!(http.call(route, body).0, 200, "{route}");
    let twice = |words| (0..2).for_each(|_| drop(cluster.muster(words).succeeds()));
    let told = story_of(&cluster, || {
        cluster.muster("signal 1 CONT --task 0").succeeds();
        (0..2).for_each(|_| call("POST /v1/jobs/1/requeue", "{}"));
        call("POST /v1/jobs/1/cancel-tasks", r#"{"tasks": "1"}"#);
        twice("cancel 1");
        twice("node drain a");
        twice("node resume a");
        twice("app publish fold -- true");
        cluster.muster("app publish fold -- false").succeeds();
        cluster.muster("app remove fold").succeeds();
        cluster.muster("submit --service --hold -- sleep 600").succeeds();
        twice("submit --service --update 2 -- sleep 601");
        call("POST /v1/scrapers", r#"{"name": "prometheus"}"#);
    });
    let expected = [
        "job 1 signalled: CONT; tasks=0",
        "job 1 requeued",
        "job 1 cancelled: tasks=1",
        "job 1 cancelled",
        "node a drained",
        "node a resumed",
        "app fold created: version 1 is published",
        "app fold changed: version 2 is published",
        "app fold removed",
        "job 2 submitted",
        "job 2 changed: a new version",
    ];
    let (last, others) = told.split_last().unwrap();
    assert_eq!(others, expected);
    assert_contains(last, "created: for the scraper prometheus");
}

#[test]
fn what_goes_with_a_user_or_a_token_is_told_too() {
    let (mut cluster, [ada, _]) = Cluster::shared("--cpus 1");
    ada.submit("--hold", "true");
    cluster.add_node("b", "--cpus 1");
    let redeemed = events(&cluster, "--kind redeemed").pop().unwrap().detail.unwrap();
    let token = redeemed.strip_prefix("for token ").unwrap().split(',').next().unwrap();
    let told = story_of(&cluster, || {
        cluster.muster("user remove ada").succeeds();
        assert_eq!(cluster.admin_at(0).call(&format!("DELETE /v1/tokens/{token}"), "").0, 204);
        cluster.muster("node remove a").succeeds();
    });
    let expected = [
        "user ada removed",
        "job 1 cancelled",
        &format!("token {token} revoked"),
        "node b removed: it had its token revoked",
        "node a drained",
        "node a removed: it was removed",
    ];
    assert_eq!(told, expected);
}

#[test]
fn a_long_detail_is_cut() {
    let cluster = Cluster::without_nodes("");
    cluster.submit("--count 100000", "true");
    let tasks = Vec::from_iter((0..300).map(|n: u32| (n * n).to_string())).join(",");
    let body = format!(r#"{{"tasks": "{tasks}"}}"#);
    assert_eq!(cluster.admin_at(0).call("POST /v1/jobs/1/cancel-tasks", &body).0, 200);
    let detail = events(&cluster, "--kind cancelled").remove(0).detail.unwrap();
    assert_eq!((detail.len(), detail.ends_with("...")), (muster_model::limits::MESSAGE_BYTES, true));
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
