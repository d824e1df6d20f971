//! What tasks cost, and where they go.

use std::collections::BTreeSet;

use muster_ledger::{Command, SlotChange};
use muster_model::{JobId, NodeId, Resources, Size, api::Fits, wire::Hello};
use serde_json::json;

use super::{chain, cluster};
use crate::scene::{Scene, hardware};

type Workers<'a> = [(u32, Vec<&'a str>)];

/// The nodes, the workers, and the edges of a chain that are cut between nodes and between workers.
fn cost(workers: &Workers<'_>) -> [usize; 4] {
    let tasks = || {
        workers
            .iter()
            .enumerate()
            .flat_map(|(at, (node, groups))| groups.iter().map(move |&it| (*node, at, it)))
    };
    let is_edge = |from, to| [("s", "b1"), ("b1", "b2"), ("b2", "b3")].contains(&(from, to));
    let edges =
        || tasks().flat_map(|from| tasks().filter(move |to| is_edge(from.2, to.2)).map(move |to| (from, to)));
    let nodes = BTreeSet::from_iter(workers.iter().map(|(node, _)| node)).len();
    [
        nodes,
        workers.len(),
        edges().filter(|(a, b)| a.0 != b.0).count(),
        edges().filter(|(a, b)| a.1 != b.1).count(),
    ]
}

#[track_caller]
fn assert_no_worse(ours: &Workers<'_>, storms: &Workers<'_>) {
    let tasks = |workers: &Workers<'_>| workers.iter().map(|(_, groups)| groups.len()).sum::<usize>();
    assert_eq!(tasks(ours), tasks(storms));
    assert!(cost(ours).iter().zip(cost(storms)).all(|(&ours, storms)| ours <= storms), "{ours:?}");
}

fn held(scene: &Scene) -> Resources {
    scene.ledger.nodes().fold(Resources::default(), |sum, (_, node)| sum + &node.used())
}

fn racks_of(scene: &Scene, job: JobId) -> BTreeSet<&str> {
    scene.workers(job).iter().map(|&(node, _)| scene.node(node).rack().unwrap()).collect()
}

#[test]
fn case_2_a_full_worker_needs_another_slot_and_none_is_placed_without() {
    for (count, workers) in [(4, 4), (5, 0)] {
        let mut scene = cluster(2, 2, "cpus=4,memory=2000M");
        let groups = json!({"a": {"count": count, "cpus": 0.1, "memory": "128M"}});
        let job = scene.service("ada", json!({"worker": {"max_memory": "128M"}, "groups": groups}));
        assert_eq!(scene.workers(job).len(), workers);
        if workers == 0 {
            let why = scene.why(job);
            assert_eq!(why.groups[0].fits, Fits::Never);
            assert!(
                why.reason.contains("4 of its 5") && why.reason.contains("no free slot"),
                "{}",
                why.reason
            );
            scene.join(Hello { slots: 1, ..hardware("cpus=1,memory=1G") });
            assert_eq!(scene.running([job]), [5]);
        }
    }
}

#[test]
fn case_3_unequal_nodes_are_filled_exactly() {
    let mut scene = cluster(1, 4, "cpus=8,memory=4096M");
    scene.join(Hello { slots: 4, ..hardware("cpus=2,memory=1024M") });
    let job = scene.service(
        "ada",
        json!({"worker": {}, "groups": {"a": {"count": 40, "cpus": 0.25, "memory": "128M"}}}),
    );
    assert_eq!(
        Vec::from_iter(scene.workers(job).iter().map(|(node, tasks)| (*node, tasks.len()))),
        [(1, 32), (2, 8)]
    );
    assert_eq!(&held(&scene), scene.ledger.capacity());
}

#[test]
fn case_4_a_worker_holds_its_least_cpus() {
    let mut scene = cluster(1, 4, "cpus=1,memory=60000M");
    let keys =
        json!({"worker": {"min_cpus": 0.4}, "groups": {"a": {"count": 2, "cpus": 0.1, "memory": "1000M"}}});
    let jobs = [(); 3].map(|()| scene.service("ada", keys.clone()));
    assert_eq!(jobs.map(|job| scene.workers(job).len()), [1, 1, 0]);
    assert_eq!(held(&scene), "cpus=0.8,memory=4000M".parse().unwrap());
    assert!(scene.why(jobs[2]).reason.contains("at most 0.2 cpus free, and a task needs 0.4"));
}

#[test]
fn case_5_neighbours_share_a_worker() {
    let mut scene = cluster(4, 4, "cpus=2,memory=2000M");
    let groups = chain([1, 2, 2, 2], &json!({"cpus": 0.5, "memory": "450M"}));
    let job = scene.service("ada", json!({"worker": {"max_memory": "2000M"}, "groups": groups}));
    assert_no_worse(&scene.workers(job), &[(1, vec!["b2", "b2", "b1", "b3"]), (2, vec!["b1", "b3", "s"])]);
}

#[test]
fn case_6_a_region_is_charged_once_in_its_scope() {
    let mut groups = chain([2; 4], &json!({"cpus": 0.1, "memory": "20M"}));
    for (group, memory, scope) in [("b1", "600M", "worker"), ("b2", "700M", "node"), ("b3", "400M", "worker")]
    {
        groups[group]["shared"] = json!([{"name": group, "memory": memory, "scope": scope}]);
    }
    for (worker, workers, nodes, most) in [
        (json!({}), 1, 1, 1_860),
        (json!({"one_group": true}), 4, 1, 1_860),
        (json!({"one_task": true}), 8, 2, 3_560),
    ] {
        let mut scene = cluster(4, 4, "cpus=5,memory=2000M");
        let job = scene.service("ada", json!({"worker": worker, "groups": groups}));
        let ([used_nodes, used_workers, ..], held) = (cost(&scene.workers(job)), held(&scene));
        assert_eq!((used_workers, used_nodes, held.cpus.0), (workers, nodes, 800));
        if nodes == 1 {
            assert_eq!(held.memory, Size(most << 20));
        } else {
            let storms =
                [(1, "b1"), (1, "b2"), (1, "s"), (1, "b1"), (2, "b2"), (2, "s"), (2, "b3"), (2, "b3")];
            assert_no_worse(&scene.workers(job), &storms.map(|(node, group)| (node, vec![group])));
            assert!(held.memory <= Size(most << 20), "{held}");
        }
    }
}

#[test]
fn a_node_scope_region_outlives_the_process_that_paid_for_it() {
    let mut scene = cluster(1, 4, "cpus=4,memory=2G");
    let shared = json!([{"name": "table", "memory": "1G", "scope": "node"}]);
    let groups = json!({"a": {"count": 2, "memory": "100M", "shared": shared}});
    let job = scene.service("ada", json!({"worker": {"one_task": true}, "groups": groups}));
    scene.order(Command::Hold(job, muster_ledger::Hold::Owner));
    for (slot, left) in [(0, 1_124), (1, 0)] {
        scene.order(Command::Slots(NodeId(1), SlotChange::Free(slot)));
        assert_eq!(held(&scene).memory, Size(left << 20));
    }
}

#[test]
fn case_7_a_service_takes_the_best_rack_and_is_completed_in_its_own() {
    let mut scene = Scene::new(&[]);
    let racks = [
        "cpus=4,memory=8000M",
        "cpus=2,memory=4000M",
        "memory=8000M",
        "cpus=0.1,memory=20000M",
        "cpus=6.1,memory=1000M",
        "none",
    ];
    for (rack, resources) in racks.into_iter().enumerate().flat_map(|rack| [rack; 10]) {
        scene.join(Hello {
            slots: 4,
            labels: [("rack".into(), rack.to_string())].into(),
            ..hardware(resources)
        });
    }
    let keys = |count| json!({"worker": {}, "groups": {"a": {"count": count, "memory": "1000M"}}});
    let first = scene.service("ada", keys(16));
    assert_eq!((scene.running([first]), racks_of(&scene, first)), ([16], ["0"].into()));

    let close = |scene: &mut Scene, is_closed| {
        (1..=10).for_each(|node| scene.order(Command::Drain(NodeId(node), is_closed)))
    };
    scene.order(Command::Cancel(first));
    close(&mut scene, true);
    let second = scene.service("ada", keys(8));
    close(&mut scene, false);
    scene.scale(second, "a", 16);
    assert_eq!((scene.running([second]), racks_of(&scene, second)), ([16], ["1"].into()));
}

#[test]
fn case_8_cards_are_a_resource_like_any_other() {
    let mut scene = cluster(4, 4, "cpus=1.5,memory=1500M,gpu=2");
    let mut groups = chain([1, 2, 2, 2], &json!({"cpus": 0.5, "memory": "500M"}));
    (groups["b2"]["resources"], groups["b3"]["resources"]) = (json!({"gpu": 1}), json!({"gpu": 2}));
    let job = scene.service("ada", json!({"worker": {}, "groups": groups}));
    assert_no_worse(
        &scene.workers(job),
        &[(1, vec!["b2", "b2", "b1"]), (2, vec!["b3", "b1", "s"]), (3, vec!["b3"])],
    );
}

#[test]
fn ordinary_tasks_keep_off_cards_and_preferences_come_first() {
    let mut scene = cluster(1, 4, "cpus=8,gpu=1");
    for _ in 0..2 {
        scene.join(Hello { slots: 4, ..hardware("cpus=2") });
    }
    for (mut keys, count, nodes) in [
        (json!({}), 1, &[2][..]),
        (json!({"prefer": ["absent", "node3", "node1"]}), 3, &[1, 3, 3]),
        (json!({"avoid": ["node1", "node2"]}), 3, &[2, 3, 3]),
    ] {
        keys["groups"] = json!({"a": {"count": count}});
        let job = scene.service("ada", keys);
        assert_eq!(scene.nodes_of(job), nodes);
        scene.order(Command::Cancel(job));
    }
}
