//! Nodes that leave by themselves.

use muster_ledger::{Command, Lane};
use muster_model::{NodeId, Span, Tenure, api::Fits, wire::Hello};
use serde_json::json;

use crate::scene::{Scene, hardware};

fn with_left(resources: &str, seconds: u64) -> Scene {
    let mut scene = Scene::new(&[]);
    scene.join(Hello { tenure: Some(Tenure::For(Span::seconds(seconds))), slots: 4, ..hardware(resources) });
    scene
}

#[test]
fn a_node_takes_no_task_that_would_outlast_it() {
    let mut scene = with_left("cpus=16", 100);
    let taken = [
        json!({"time": 90}),
        json!({}),
        json!({"kind": "gang", "time": 90}),
        json!({"kind": "service", "time": 90}),
    ];
    let refused = [
        json!({"time": 91}),
        json!({"time": 90, "grace": 11}),
        json!({"rerun": false}),
        json!({"kind": "gang", "groups": {"a": {"time": 5}, "b": {"time": 91}}}),
        json!({"kind": "service"}),
    ];
    let refused = refused.map(|keys| scene.job("ada", 50, keys));
    let taken = taken.map(|keys| scene.job("ada", 50, keys));
    assert_eq!((scene.running(taken), scene.running(refused)), ([1; 4], [0; 5]));

    let why = scene.why(refused[0]).groups.remove(0);
    let nodes = &why.nodes[0];
    assert_eq!((why.fits, &*nodes.reason), (Fits::Never, "lifetime"));
    assert_eq!((nodes.needed, nodes.available), (Some(101.0), Some(100.0)));
    scene.join(Hello { slots: 4, ..hardware("cpus=16") });
    assert_eq!(refused.map(|job| scene.nodes_of(job)[0]), [2; 5]);
}

#[test]
fn successors_go_back_once_they_would_outlast_the_node() {
    let mut scene = with_left("cpus=1", 100);
    let job = scene.job_taking("ada", Span::millis(10), json!({"count": 10_000, "time": 60}));
    scene.pass(1);
    let successors = |scene: &Scene| scene.node(1).lanes.values().flat_map(Lane::successors).count();
    assert!(successors(&scene) > 0);
    scene.order(Command::Tenure(NodeId(1), Tenure::For(Span::seconds(69))));
    assert_eq!(successors(&scene), 0);
    scene.pass(1);
    assert_eq!(scene.running([job]), [0]);
}

#[test]
fn what_runs_at_the_end_is_evicted_and_spends_no_retry() {
    let mut scene = with_left("cpus=4", 100);
    let jobs = [json!({}), json!({"kind": "gang", "count": 2})].map(|keys| scene.job("ada", 500, keys));
    scene.join(hardware("cpus=4"));
    scene.order(Command::Leave(NodeId(1)));
    assert_eq!(jobs.map(|job| scene.nodes_of(job)), [vec![1], vec![1, 1]], "a busy node stays");

    scene.order(Command::Tenure(NodeId(1), Tenure::Over));
    scene.pass(20);
    assert_eq!(jobs.map(|job| scene.nodes_of(job)), [vec![2], vec![2, 2]]);
    assert_eq!(scene.evicted().len(), 3);
    scene.order(Command::Leave(NodeId(1)));
    assert!(scene.ledger.node(NodeId(1)).is_none());
}

#[test]
fn nothing_is_booked_on_a_node_that_may_leave() {
    let mut scene = Scene::new(&["cpus=2"]);
    scene.join(Hello { tenure: Some(Tenure::WhileBusy), ..hardware("cpus=8") });
    assert!(scene.node(1).is_bookable() && !scene.node(2).is_bookable());
    assert_eq!(scene.ledger.bookable(muster_model::QueueId(0)).cpus.to_string(), "2");
}
