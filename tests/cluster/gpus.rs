//! Which cards a node offers, and which a task gets. Real cards are played by a mock of NVML.

use muster_shim::MockDriver;

use crate::{
    harness::*,
    resources::{noted_together, submit_with},
};

const CARDS: &str = "$CUDA_VISIBLE_DEVICES";
/// No process has this pid, so it is like one of the host's seen from a container.
const UNKNOWN_PID: i32 = i32::MAX;

/// A node `a` on a machine with these `cards`, whose agent may see only the `visible` ones.
fn machine_with(cards: &[&str], visible: Option<&str>, flags: &str) -> (Cluster, MockDriver) {
    let mut cluster = Cluster::without_nodes("");
    let driver = MockDriver::install(cluster.sandbox.folder("driver")).unwrap();
    driver.show(cards).unwrap();
    let visible = visible.map(|names| ("CUDA_VISIBLE_DEVICES", names.into()));
    let variables = driver.variables().into_iter().chain(visible);
    let launcher = variables.fold(cluster.sandbox.launcher(), |agent, (name, value)| agent.env(name, value));
    cluster.add_node_by(launcher, &cluster.invite("agent"), "a", &format!("--cpus 8 {flags}"));
    (cluster, driver)
}

/// Waits until the agent has logged `news` and the leader has heard it, as a later result shows.
#[track_caller]
fn until_known(cluster: &mut Cluster, news: &str) {
    until(&format!("the agent says that {news}"), || cluster.agent("a").log().contains(news));
    cluster.submit("", "true").succeeds();
}

#[test]
fn declared_cards_are_numbered_and_a_task_that_asks_for_none_sees_none() {
    let cluster = Cluster::with_node("--cpus 8 --resource gpu=2");
    let keys = "resources.gpu = 1\nenv.CUDA_VISIBLE_DEVICES = '9'";
    assert_eq!(noted_together(&cluster, keys, &format!("{CARDS} $MUSTER_RESOURCE_GPU"), 2), ["0 0", "1 1"]);
    let job = cluster.submit("--env CUDA_VISIBLE_DEVICES=0", "echo [${CUDA_VISIBLE_DEVICES-unset}]");
    assert_eq!(job.succeeds().logs(), "[]\n");
}

#[test]
fn declared_cards_are_those_that_the_agent_may_see() {
    let (mut cluster, _driver) = machine_with(&[], Some("4,5,6"), "--resource gpu=3");
    assert_eq!(noted_together(&cluster, "resources.gpu = 1", CARDS, 3), ["4", "5", "6"]);
    cluster.agent("a").stop();
    cluster.agent("a").command().words("--resource gpu=4").fails(2, r#"CUDA_VISIBLE_DEVICES="4,5,6""#);
}

#[test]
fn cards_that_are_found_go_by_uuid_and_only_visible_ones_are_offered() {
    let cards = ["GPU-a", "GPU-b", "GPU-c", "GPU-d", "GPU-e", "GPU-f", "GPU-g1", "GPU-h / MIG-x / MIG-y"];
    let (cluster, _driver) = machine_with(&cards, Some("4,5,GPU-g,7"), "");
    let keys = format!("resources.gpu = 1\nrequires.gpu_model = '{}'", MockDriver::MODEL);
    assert_eq!(noted_together(&cluster, &keys, CARDS, 5), ["GPU-e", "GPU-f", "GPU-g1", "MIG-x", "MIG-y"]);
}

#[test]
fn a_node_can_be_told_to_offer_no_card() {
    for (visible, flags) in [(Some(""), ""), (None, "--resource gpu=0")] {
        let (cluster, _driver) = machine_with(&["GPU-a"], visible, flags);
        let job = submit_with(&cluster, "resources.gpu = 1", "true");
        assert_contains(job.detail().groups[0].unfit.as_ref().unwrap(), "gpu");
    }
}

#[test]
fn a_part_of_a_card_never_spans_two() {
    let cluster = Cluster::with_node("--cpus 8 --resource gpu=2");
    assert_eq!(noted_together(&cluster, "resources.gpu = 0.5", CARDS, 4), ["0", "0", "1", "1"]);
    assert_eq!(noted_together(&cluster, "resources.gpu = 0.6", CARDS, 2), ["0", "1"]);
    assert_eq!(noted_together(&cluster, "resources.gpu = 2", CARDS, 1), ["0,1"]);
}

#[test]
fn many_short_tasks_on_cards_share_a_few_runners() {
    let cluster = Cluster::with_node("--cpus 8 --resource gpu=2");
    for part in ["1", "0.9", "0.8", "0.7"] {
        submit_with(&cluster, &format!("count = 50\nresources.gpu = {part}"), "echo $PPID >> runners")
            .succeeds();
    }
    let runners = std::collections::BTreeSet::from_iter(cluster.lines("runners"));
    assert!(runners.len() <= 4, "{runners:?}");
}

#[test]
fn a_card_that_vanishes_takes_no_more_work_until_it_returns() {
    let (mut cluster, driver) = machine_with(&["GPU-a", "GPU-b"], None, "");
    driver.show(&["GPU-a lost", "GPU-b"]).unwrap();
    until_known(&mut cluster, "GPU-a has vanished");
    assert_eq!(noted_together(&cluster, "resources.gpu = 1", CARDS, 1), ["GPU-b"]);

    cluster.server().crash_and_restart();
    cluster.submit("", "true").succeeds();
    assert_eq!(noted_together(&cluster, "resources.gpu = 1", CARDS, 1), ["GPU-b"]);

    let both = submit_with(&cluster, "resources.gpu = 2", "true");
    driver.show(&["GPU-b", "GPU-a"]).unwrap();
    both.succeeds();
}

#[test]
fn a_card_in_use_outside_muster_is_skipped_until_it_is_free() {
    let outsider = std::process::id();
    let (mut cluster, driver) = machine_with(&[&format!("GPU-a {outsider}"), "GPU-b"], None, "");
    assert_eq!(noted_together(&cluster, "resources.gpu = 1", CARDS, 1), ["GPU-b"]);
    driver.show(&["GPU-a", &format!("GPU-b {UNKNOWN_PID}")]).unwrap();
    until_known(&mut cluster, "GPU-b is in use outside Muster");
    assert_eq!(noted_together(&cluster, "resources.gpu = 1", CARDS, 1), ["GPU-a"]);
}

#[test]
fn musters_own_tasks_make_no_card_foreign_even_after_a_restart() {
    let (mut cluster, driver) = machine_with(&["GPU-a", "GPU-b"], None, "");
    let gate = cluster.gate();
    let script = format!("echo {CARDS} > card; echo $$ > pid; {gate}");
    let job = submit_with(&cluster, "resources.gpu = 0.5", &script);
    let [Pid(task)] = cluster.until_pids("pid");
    let held = cluster.lines("card").concat();
    let other = if held == "GPU-a" { "GPU-b" } else { "GPU-a" };
    let busy = format!("{held} {task} {UNKNOWN_PID}");

    driver.show(&[&busy, &format!("{other} {task}")]).unwrap();
    cluster.agent("a").crash_and_restart();
    cluster.submit("", "true").succeeds();
    assert!(!cluster.agent("a").log().contains("outside Muster"));
    // By the time that this outsider is known, the task's processes have been judged as often.
    driver.show(&[&busy, &format!("{other} {}", std::process::id())]).unwrap();
    until_known(&mut cluster, &format!("{other} is in use outside Muster"));
    assert_eq!(noted_together(&cluster, "resources.gpu = 0.5", CARDS, 1), [held]);
    gate.open();
    job.succeeds();
}
