//! A small crowd of which a tenth is wrong. The benchmark has a large one.

use muster_sim::Crowd;

#[test]
fn by_default_no_wrong_result_is_accepted() {
    let harvest = Crowd { owners: 40, tasks: 2_000, is_adaptive: false, seed: 1 }.work().unwrap();
    assert!(harvest.wrong == 0 && harvest.lies > 50, "{harvest:?}");
}

#[test]
fn spot_checks_cost_a_quarter_more_at_most_and_let_almost_nothing_through() {
    let tasks = 12_000;
    let harvest = Crowd { owners: 40, tasks, is_adaptive: true, seed: 2 }.work().unwrap();
    assert!(harvest.lies > 100, "{harvest:?}");
    assert!(harvest.runs * 4 < u64::from(tasks) * 5 && harvest.wrong * 1_000 < tasks.into(), "{harvest:?}");
}
