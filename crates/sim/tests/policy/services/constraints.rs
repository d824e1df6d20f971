//! `apart_from` and `max_per_node`, and what is refused at submission.

use muster_ledger::{Command, Hold, SlotChange};
use muster_model::JobId;
use serde_json::{Value, json};

use super::{cluster, spec};
use crate::scene::{FOR_EVER, Scene};

fn case_11() -> Value {
    let group = |count: u32, apart: &[&str]| json!({"count": count, "cpus": 0.1, "memory": "100M", "apart_from": apart, "reads": ["s"]});
    let mut groups = json!({
        "s": group(4, &["b0", "b1", "b2"]),
        "b0": group(11, &[]), "b1": group(11, &["b0", "b2"]), "b2": group(11, &[]), "b3": group(11, &[]),
    });
    groups["s"]["max_per_node"] = 1.into();
    json!({"worker": {}, "groups": groups})
}

#[track_caller]
fn assert_valid(scene: &Scene, job: JobId) {
    let workers = scene.workers(job);
    assert_eq!(scene.running([job]), [48]);
    for (one, other) in [("s", "b0"), ("s", "b1"), ("s", "b2"), ("b1", "b0"), ("b1", "b2")] {
        assert!(!workers.iter().any(|(_, groups)| groups.contains(&one) && groups.contains(&other)));
    }
    let sources =
        workers.iter().flat_map(|(node, groups)| groups.iter().filter(|&&it| it == "s").map(move |_| *node));
    let mut sources = Vec::from_iter(sources);
    sources.sort_unstable();
    assert_eq!(sources, [1, 2, 3, 4]);
}

#[test]
fn case_11_an_exactly_full_cluster_is_filled_and_refilled_within_the_constraints() {
    let mut scene = cluster(4, 2, "cpus=1.2,memory=1200M");
    let job = scene.service("ada", case_11());
    assert_valid(&scene, job);

    scene.order(Command::Hold(job, Hold::Owner));
    let freed = scene.find(job).processes().step_by(2).map(|(_, worker)| (worker.node, worker.slot.unwrap()));
    for (node, slot) in Vec::from_iter(freed) {
        scene.order(Command::Slots(node, SlotChange::Free(slot)));
    }
    assert!(scene.running([job]) < [48]);
    scene.order(Command::Release(Some(vec![job]), Hold::Owner));
    assert_valid(&scene, job);
}

#[test]
fn case_11_a_spent_budget_evicts_nobody_and_says_so() {
    let mut scene = cluster(5, 2, "cpus=1.2,memory=1200M");
    scene.guarantee("ada", "cpus=6");
    let bystander = scene.job("bob", FOR_EVER, json!({}));
    let mut keys = case_11();
    keys["search_budget"] = 10.into();
    let job = scene.service("ada", keys);
    scene.pass(10);
    assert_eq!((scene.running([job, bystander]), scene.evicted()), ([0, 1], vec![]));
    assert!(scene.why(job).reason.contains("budget of 10 steps"), "{}", scene.why(job).reason);
}

#[test]
fn a_dead_end_is_backed_out_of() {
    // The only way is 5 + 3 + 2 and 4 + 4 + 2. Every order that is tried first puts a 5 beside a 4.
    let mut scene = cluster(2, 4, "cpus=10");
    let group = |count: u32, cpus: u32| json!({"count": count, "cpus": cpus, "max_per_node": 2});
    let groups = json!({"a": group(1, 5), "b": group(2, 4), "c": group(1, 3), "d": group(2, 2)});
    let job = scene.service("ada", json!({"groups": groups}));
    assert_eq!(scene.running([job]), [6]);
}

#[test]
fn too_few_nodes_for_a_spread_is_named() {
    let mut scene = cluster(2, 4, "cpus=8");
    let job = scene.service("ada", json!({"groups": {"a": {"count": 3, "max_per_node": 1}}}));
    assert!(
        scene.why(job).reason.contains("2 nodes (at the `max_per_node` of 1)"),
        "{}",
        scene.why(job).reason
    );
}

#[test]
fn what_can_never_hold_is_refused_by_name() {
    let region = |memory: &str| json!([{"name": "r", "memory": memory, "scope": "worker"}]);
    for (keys, expected) in [
        (json!({"groups": {"a": {"reads": ["b"]}}}), "groups.a.reads: there is no group \"b\""),
        (json!({"groups": {"a": {"apart_from": ["b"]}}}), "groups.a.apart_from: there is no group \"b\""),
        (json!({"groups": {"a": {"max_per_node": 0}}}), "groups.a.max_per_node"),
        (json!({"groups": {"a": {"retries": 1}}}), "groups.a.retries"),
        (json!({"groups": {"a": {"health": {"http": "/a b"}}}}), "groups.a.health"),
        (json!({"groups": {"a": {"count": 20_001}}}), "the limit is 20000"),
        (
            json!({"groups": {"a": {}}, "prefer": ["n"], "avoid": ["n"]}),
            "node n is both preferred and avoided",
        ),
        (
            json!({"groups": {"a": {"count": 2, "max_per_node": 1, "requires": {"node": "n"}}}}),
            "require node n",
        ),
        (
            json!({"groups": {"a": {"shared": region("1G")}, "b": {"shared": region("2G")}}}),
            "groups.b.shared: the region r",
        ),
        (json!({"worker": {}, "groups": {"a": {"command": "true"}}}), "groups.a.command"),
        (
            json!({"worker": {"max_memory": "1G"}, "groups": {"a": {"memory": "2G"}}}),
            "groups.a.memory: one task needs 2 GiB",
        ),
        (
            json!({"worker": {"max_memory": "1G"}, "groups": {"a": {"memory": "1M", "shared": region("1G")}}}),
            "`max_memory` is 1 GiB",
        ),
    ] {
        let fault = spec(keys).check().unwrap_err().to_string();
        assert!(fault.contains(expected), "{fault}");
    }
}
