//! Services at the limits, at which a cost that is quadratic in their size takes minutes or gigabytes.

use muster_model::Size;
use serde_json::{Value, json};

use super::cluster;

#[test]
fn thousands_of_regions_are_each_charged_once() {
    let group = |group: u32| {
        let region = |at: usize| {
            let scope = ["worker", "node"][at % 2];
            json!({"name": format!("r{}-{at}", group / 2), "memory": "1M", "scope": scope})
        };
        (
            format!("g{group}"),
            json!({"count": 40, "cpus": 0.001, "shared": Vec::from_iter((0..16).map(region))}),
        )
    };
    let mut scene = cluster(1, 1, "cpus=64,memory=8G");
    let job = scene.service("ada", json!({"worker": {}, "groups": Value::from_iter((0..256).map(group))}));
    assert_eq!(scene.running([job]), [256 * 40]);
    assert_eq!(scene.ledger.nodes().next().unwrap().1.used().memory, Size((128 * 16) << 20));
}

#[test]
fn a_deep_search_that_fails_holds_up_no_other_work() {
    let group = |group: u32| {
        let earlier = Vec::from_iter((0..group).map(|other| format!("g{other}")));
        (format!("g{group}"), json!({"count": 2_000, "cpus": 0.001, "apart_from": earlier}))
    };
    let mut scene = cluster(3, 2, "cpus=64");
    let job = scene.service("ada", json!({"worker": {}, "groups": Value::from_iter((0..7).map(group))}));
    let other = scene.service("bob", json!({"groups": {"a": {}}}));
    assert_eq!(scene.running([job, other]), [0, 1]);
}
