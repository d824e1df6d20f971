//! What volunteers' hosts are kept from, and what they may do that the cluster's own nodes may not.

use muster_ledger::{Guest, Upload};
use muster_model::{
    AttemptState, Digest, Ending, Extent, Size,
    files::{Bundle, Checksum, Findings},
    wire::{Finished, Uptime},
};

use super::*;

#[test]
fn hosts_get_only_what_is_marked_and_count_for_nothing_in_the_cluster() {
    let mut scene = Scene::new(&["cpus=1"]);
    let host = scene.host_with("ada", Hello { slots: 4, ..hardware("cpus=64") });
    scene.queue("default", json!({"limit": {"cpus": 2}}));
    let others =
        [json!({"cpus": 2}), json!({"kind": "gang", "count": 2}), json!({"kind": "service", "cpus": 2})]
            .map(|keys| scene.job("user", FOR_EVER, keys));
    assert_eq!((scene.running(others), scene.ledger.capacity()), ([0; 3], &"cpus=1".parse().unwrap()));
    assert!(!scene.ledger.node(host).unwrap().is_bookable());
    assert_eq!(scene.why_node(host).reason, "no work for volunteers is waiting");

    let marked = scene.offer(json!({"count": 100}));
    assert_eq!((scene.running([marked]), scene.held(NodeId(1))), ([65], vec![marked]));
}

#[test]
fn a_buffer_holds_the_seconds_asked_for_and_outlasts_any_absence() {
    let mut scene = Scene::new(&[]);
    let host = scene.host_with("ada", buffering("cpus=2", 300));
    let job = scene.job(
        "user",
        100,
        json!({"volunteers": true, "verify": {"quorum": 1}, "count": 7, "estimate": "100s"}),
    );
    assert_eq!((scene.held(host).len(), scene.misfit(host).0), (6, "buffer".into()));
    scene.order(Command::Lose(host));
    scene.order(Command::Lead);
    assert_eq!((scene.held(host).len(), scene.ledger.lent().cpus.0), (6, 0));
    scene.pass(300);
    assert_eq!(scene.find(job).counts().succeeded, 6);
}

#[test]
fn a_host_cannot_take_a_name_or_pass_for_one_of_the_clusters_own() {
    let mut scene = Scene::new(&["cpus=1"]);
    let host = scene.host("ada");
    [NodeId(1), host].into_iter().for_each(|node| scene.order(Command::Lose(node)));
    for name in ["node1", "host1"] {
        let refusal = scene.add_host("bo", Hello { name: name.into(), ..hardware("cpus=1") }).unwrap_err();
        assert!(refusal.message.contains("another node is named"), "{refusal}");
    }
    let token = scene.ledger.node(host).unwrap().token;
    let unconfined = Hello { name: "host1".into(), ..hardware("cpus=1") };
    assert!(scene.apply(Command::Register(token, unconfined.into())).is_err());
}

#[test]
fn a_host_speaks_only_of_its_own_tickets_and_its_figures_are_held_to_the_possible() {
    let mut scene = Scene::new(&[]);
    let host = scene.host_with("ada", hardware("cpus=1,memory=1G"));
    let job = scene.offer(json!({}));
    let (stranger, ticket) = (scene.host("bo"), scene.ledger.running(job).next().unwrap().1.ticket());
    scene.pass(5);
    let (most, peak_memory) = (Span(u64::MAX), Size(u64::MAX));
    let ending = Ending { ran: most, cpu_time: most, peak_memory, ..Ending::bare(AttemptState::Succeeded) };
    for (node, state) in [(stranger, State::Running), (host, State::Succeeded)] {
        let finished = vec![Finished { ticket, started: Uptime(0), ending: ending.clone() }];
        scene.order(Command::Report { node, clock_offset: 0, finished, returned: Vec::new() });
        assert_eq!(scene.state(job), state);
    }
    assert_eq!((scene.find(job).cpu_time, scene.find(job).peak_memory), (Span::seconds(5), Size(1 << 30)));
}

#[test]
fn handing_a_task_back_counts_against_a_host_unless_it_was_asked_to() {
    let mut scene = Scene::new(&[]);
    let host = scene.host_with("ada", buffering("cpus=1", 3_600));
    let job = scene.offer(json!({"count": 3}));
    scene.order(Command::Hold(job, muster_ledger::Hold::Owner));
    assert_eq!((scene.held(host).len(), scene.record(host).tally.errors), (1, 0));
    scene.succeeds(host);
    let job = scene.offer(json!({}));
    let returned =
        Vec::from_iter(scene.ledger.running(job).map(|(_, it)| muster_model::Tickets::one(it.ticket())));
    scene.order(Command::Report { node: host, clock_offset: 0, finished: Vec::new(), returned });
    assert_eq!((scene.held(host).len(), scene.record(host).tally.errors), (0, 1));
}

#[test]
fn neither_a_recalled_ticket_nor_talk_of_leaving_excuses_handing_others_back() {
    let mut scene = Scene::new(&[]);
    let host = scene.host_with("ada", buffering("cpus=1", 3_600));
    let first = scene.offer(json!({"count": 2, "time": "1h"}));
    let running = scene.ledger.running(first).next().unwrap().1.ticket();
    scene.apply(Command::Hold(first, muster_ledger::Hold::Owner)).unwrap();
    let hand_back = |scene: &mut Scene, first| {
        let returned = vec![muster_model::Tickets { first, count: u32::MAX }];
        scene.apply(Command::Report { node: host, clock_offset: 0, finished: Vec::new(), returned }).unwrap();
        scene.record(host).tally.errors
    };
    // With no report in between, so that it still has the one that was recalled.
    let spec = scene.find(first).recipe.spec.clone();
    scene.submit(Rig::ADMIN, spec, Span::seconds(60)).unwrap();
    scene.round();
    assert_eq!(scene.held(host).len(), 4);
    scene.apply(Command::Tenure(host, muster_model::Tenure::For(Span(1)))).unwrap();
    scene.apply(Command::Tenure(host, muster_model::Tenure::Over)).unwrap();
    assert_eq!(hand_back(&mut scene, muster_model::Ticket(running.0 + 1)), 2);
}

#[test]
fn output_that_a_host_claims_and_has_not_sent_is_not_recorded() {
    let mut scene = Scene::new(&[]);
    let host = scene.host("ada");
    let job = scene.offer(json!({}));
    let ticket = scene.ledger.running(job).next().unwrap().1.ticket();
    let space = scene.ledger.open_attempt(host, ticket).unwrap().space();
    let (bundle, findings) = (Bundle { space, root: Checksum::of(b"") }, Some(Findings::NOTHING));
    scene.order(Command::Store(Upload { bundle, holders: Vec::new(), sender: Some(host), findings }.into()));
    let stdout = Some(Extent { segment: 0, offset: 0, length: 99 });
    let ending = Ending { stdout, ..Ending::bare(AttemptState::Succeeded) };
    let finished = vec![Finished { ticket, started: Uptime(0), ending }];
    scene.order(Command::Report { node: host, clock_offset: 0, finished, returned: Vec::new() });
    let is_silent = |it: &Record| matches!(it, Record::Attempt(_, it) if it.ending.stdout.is_none());
    assert!(scene.state(job) == State::Succeeded && scene.records.iter().any(is_silent));
}

#[test]
fn a_guarantee_clears_room_for_fresh_replicas() {
    let mut scene = Scene::new(&["cpus=1", "cpus=1"]);
    let borrower = scene.job("other", FOR_EVER, json!({"count": 2}));
    scene.guarantee("user", "cpus=1");
    let job = scene.job("user", FOR_EVER, json!({"verify": {}}));
    assert_eq!((scene.evicted(), scene.running([job])), (vec![borrower], [1]));
}

#[test]
fn a_volunteers_invite_makes_no_more_tokens_than_a_volunteer_may_have_hosts() {
    let mut scene = Scene::new(&[]);
    scene.audits = false;
    let (pass, guest) = (Digest([0xEE; 16]), Guest::Volunteer("ada".into()));
    scene.order(Command::Invite { issuer: Rig::ADMIN, pass, guest, lifetime: Span::seconds(60) });
    let mut redeem =
        |number: u128| scene.apply(Command::Redeem { pass, token: Digest((!number).to_be_bytes()) });
    assert!((0..10_000).all(|number| redeem(number).is_ok()));
    assert!(redeem(10_000).unwrap_err().message.contains("has admitted 10000 hosts"));
    assert!(redeem(7).is_ok(), "a repeat makes no token");
}
