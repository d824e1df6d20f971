//! Restarts, repairs, resizing and updates.

use muster_ledger::Command;
use muster_model::{
    AttemptState, Ending, JobId, NodeId, Span, Ticket,
    api::State,
    service::Stage,
    wire::{Finished, Uptime},
};
use serde_json::{Value, json};

use super::cluster;
use crate::scene::{FOR_EVER, Scene};

fn web(command: &str) -> Value {
    json!({"groups": {"web": {"count": 3, "command": command}, "db": {}}})
}

impl Scene {
    fn tickets(&self, id: JobId) -> Vec<Ticket> {
        self.find(id).processes().map(|(ticket, _)| ticket).collect()
    }

    /// The versions of the processes, from 1, newest process first.
    fn versions(&self, id: JobId) -> Vec<u32> {
        Vec::from_iter(self.find(id).processes().map(|(_, process)| process.version + 1))
            .into_iter()
            .rev()
            .collect()
    }

    fn crash_newest(&mut self, id: JobId, ran: Span) {
        let (ticket, node) = self.find(id).processes().last().map(|(ticket, it)| (ticket, it.node)).unwrap();
        let finished = vec![Finished {
            ticket,
            started: Uptime(0),
            ending: Ending { ran, ..Ending::bare(AttemptState::Failed) },
        }];
        self.order(Command::Report { node, clock_offset: 0, finished, returned: Vec::new() });
    }

    fn reason(&self, id: JobId) -> String {
        self.ledger.summary(self.find(id)).reason.unwrap_or_default()
    }
}

#[test]
fn a_crashed_process_keeps_its_place_and_waits_ever_longer() {
    let mut scene = cluster(1, 4, "cpus=1");
    let job = scene.service("ada", json!({"groups": {"a": {}}}));
    let rival = scene.job("bob", FOR_EVER, json!({}));
    let crash = |scene: &mut Scene, ran| {
        scene.crash_newest(job, ran);
        (scene.find(job).processes().next().unwrap().1.start - scene.now()).0 / 1_000
    };
    let waits = [(); 10].map(|()| crash(&mut scene, Span(0)));
    assert_eq!(waits, [250, 500, 1_000, 2_000, 4_000, 8_000, 16_000, 32_000, 60_000, 60_000]);
    assert_eq!(scene.running([job, rival]), [0, 0]);
    assert!(scene.reason(job).starts_with("crash loop: the process of task a/0 has ended 10 times"));

    scene.sign(job, &Stage::Steady, |_| true);
    assert_eq!((scene.running([job]), scene.reason(job)), ([1], String::new()));
    assert_eq!(crash(&mut scene, Span::seconds(60)), 250);
}

#[test]
fn a_repair_moves_only_what_must_move() {
    for blow in [Command::Lose(NodeId(1)), Command::Drain(NodeId(1), true)] {
        let mut scene = cluster(4, 4, "cpus=2");
        let job = scene.service("ada", json!({"worker": {}, "groups": {"a": {"count": 5}}}));
        let before = scene.tickets(job);
        scene.order(blow);
        assert_eq!(scene.tickets(job)[..2], before[1..]);
        assert_eq!(scene.running([job]), [5]);
        assert!(!scene.nodes_of(job).contains(&1));
    }
}

#[test]
fn growth_that_does_not_fit_holds_up_no_repair() {
    let mut scene = cluster(2, 4, "cpus=2");
    let job = scene.service("ada", json!({"groups": {"a": {"count": 2}}}));
    scene.scale(job, "a", 9);
    scene.order(Command::Lose(NodeId(1)));
    assert_eq!(scene.nodes_of(job), [2, 2]);
}

#[test]
fn scaling_touches_only_the_workers_that_lose_tasks() {
    let mut scene = cluster(1, 4, "cpus=8,memory=8G");
    let job = scene.service(
        "ada",
        json!({"worker": {"max_memory": "2G"}, "groups": {"a": {"count": 6, "memory": "1G"}}}),
    );
    let first = scene.tickets(job)[0];
    for (count, sizes) in [(3, &[2, 1][..]), (5, &[2, 1, 2]), (0, &[]), (1, &[1])] {
        scene.scale(job, "a", count);
        assert_eq!(Vec::from_iter(scene.workers(job).iter().map(|(_, tasks)| tasks.len())), sizes);
        assert_eq!(
            (scene.tickets(job).contains(&first), scene.find(job).state()),
            (count > 1, State::Running)
        );
    }
    scene.scale(job, "a", 0);
    assert_eq!(scene.why(job).reason, "it is scaled to no tasks");
}

#[test]
fn an_update_that_no_node_could_hold_stops_nothing() {
    let mut scene = cluster(2, 4, "cpus=2");
    let job = scene.service("ada", json!({"groups": {"a": {}}}));
    let before = scene.tickets(job);
    let update = scene.update_to(job, json!({"groups": {"a": {"cpus": 3}}}));
    let refusal = scene.apply(update).unwrap_err();
    assert!(refusal.to_string().contains("no node could hold a task of group a"), "{refusal}");
    scene.settle();
    assert_eq!(scene.tickets(job), before);
}

#[test]
fn a_removed_group_that_the_new_version_could_not_have_holds_up_no_scaling() {
    let mut scene = cluster(1, 4, "cpus=4,memory=4G");
    let job = scene.service("ada", json!({"worker": {}, "groups": {"a": {}, "b": {"memory": "2G"}}}));
    scene.update(job, json!({"worker": {"max_memory": "1G"}, "groups": {"a": {}}}));
    scene.scale(job, "a", 3);
    assert_eq!(scene.running([job]), [3]);
    scene.apply(Command::Scale(job, [("b".into(), 1)].into())).unwrap_err();
}

#[test]
fn an_update_replaces_what_changed_one_steady_process_at_a_time() {
    let mut scene = cluster(1, 4, "cpus=4");
    let job = scene.service("ada", web("old"));
    scene.sign(job, &Stage::Steady, |_| true);
    let before = scene.tickets(job);
    scene.update(job, web("new"));
    for kept in [3, 2, 1] {
        assert_eq!(scene.tickets(job).iter().filter(|ticket| before.contains(ticket)).count(), kept);
        assert!(scene.reason(job).contains("being updated to version 2"));
        scene.sign(job, &Stage::Steady, |_| true);
    }
    assert_eq!((scene.versions(job), scene.reason(job)), (vec![2; 4], String::new()));
}

#[test]
fn an_update_whose_process_fails_is_stopped_and_undone() {
    let failures: [fn(&mut Scene, JobId); 2] = [
        |scene, job| scene.crash_newest(job, Span(0)),
        |scene, job| {
            scene.sign(job, &Stage::Unhealthy("no".into()), |process| process.stage == Stage::Waiting)
        },
    ];
    for fail in failures {
        let mut scene = cluster(1, 4, "cpus=4");
        let job = scene.service("ada", web("old"));
        scene.sign(job, &Stage::Steady, |_| true);
        let before = scene.tickets(job);
        scene.update(job, web("bad"));
        fail(&mut scene, job);
        assert_eq!((scene.versions(job), scene.running([job])), (vec![1; 4], [4]));
        assert_eq!(scene.tickets(job).iter().filter(|ticket| before.contains(ticket)).count(), 3);
        assert!(
            scene.reason(job).starts_with("the update to version 2 was stopped"),
            "{}",
            scene.reason(job)
        );
    }
}

#[test]
fn an_update_may_add_and_remove_groups_and_move_what_has_outgrown_its_node() {
    let mut scene = cluster(2, 4, "cpus=2");
    let job = scene.service("ada", json!({"groups": {"a": {}, "b": {}}}));
    scene.sign(job, &Stage::Steady, |_| true);
    scene.update(job, json!({"groups": {"a": {"cpus": 2}, "c": {}}}));
    (0..2).for_each(|_| scene.sign(job, &Stage::Steady, |_| true));
    assert_eq!(scene.workers(job), [(1, vec!["c"]), (2, vec!["a"])]);
    assert_eq!(scene.reason(job), "");
}

#[test]
fn a_time_limit_ends_a_service_and_a_retry_brings_it_back_at_its_size() {
    let mut scene = cluster(1, 4, "cpus=4");
    let job = scene.service("ada", json!({"groups": {"a": {"count": 3, "time": 100}}}));
    scene.scale(job, "a", 2);
    scene.pass(100);
    assert_eq!(scene.find(job).state(), State::Failed);
    let archived = Some(scene.find(job).clone().into());
    scene.apply(Command::Retry { job, key: None, archived }).unwrap();
    assert_eq!(scene.find(job).counts().pending, 2);
}
