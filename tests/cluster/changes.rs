//! Holding, releasing and changing jobs.

use muster_model::{Cpus, Span};

use crate::harness::*;

/// Long enough for a busy machine to change it before it fires.
const SHORT_LIMIT: &str = "--time 5s";

/// Returns once a limit of that length has fired, and so has passed for all that started before.
fn outlast_the_short_limit(cluster: &Cluster) {
    cluster.submit(SHORT_LIMIT, "sleep 600").ends(State::Failed);
}

#[test]
fn a_job_that_is_held_from_the_start_is_passed_until_it_is_released() {
    let (_cluster, [ada, _]) = Cluster::shared("--cpus 1");
    let held = ada.submit("--hold", "true");
    ada.submit("", "true").succeeds();
    assert_eq!(held.state(), State::Pending);
    assert_contains(&ada.muster("jobs").succeeds(), " held ");
    assert_contains(&held.why().reason, "muster release");
    held.muster("release").succeeds();
    held.succeeds();
    held.muster("hold").fails(1, "has finished");
}

#[test]
fn holding_a_running_job_lets_its_tasks_finish_and_starts_no_more() {
    let cluster = Cluster::with_node("--cpus 2");
    let gate = cluster.gate();
    let job = cluster.submit("--count 10", &format!("echo $MUSTER_TASK >> runs; {gate}"));
    cluster.until_lines("runs", 2);
    cluster.muster(&format!("hold 999 {job}")).fails(1, "is held, with 2 tasks still running");
    gate.open();
    cluster.submit("--cpus 2", "true").succeeds();
    assert_eq!(job.detail().summary.tasks.pending, 8);
    job.muster("release").succeeds();
    job.succeeds();
    cluster.assert_each_ran_once("runs", 10);
}

#[test]
fn only_an_admin_releases_what_an_admin_has_held() {
    let cluster = Cluster::without_nodes("");
    let job = cluster.add_user("ada").submit("", "true");
    cluster.job(job.id).muster("hold").succeeds();
    job.muster("hold").succeeds();
    job.muster("release").fails(1, "only an admin");
    cluster.job(job.id).muster("release").succeeds();
    assert!(!job.detail().summary.held);
}

#[test]
fn a_waiting_job_is_changed_to_fit() {
    let cluster = Cluster::with_node("--cpus 2");
    cluster.muster("queue set long").succeeds();
    let job = cluster.submit("--cpus 8 --resource gpu=1", "true");
    assert_contains(&job.muster("change --cpus 2").exits(0).stderr, "a task needs 1 gpu");
    job.muster("change --name new --queue long --priority -2 --memory 64M --resource gpu=0").succeeds();
    let detail = job.succeeds().detail();
    let (summary, group) = (&detail.summary, &detail.groups[0]);
    assert_eq!((&*summary.name, &*summary.queue, summary.priority), ("new", "long", -2));
    assert_eq!((group.cpus, group.memory, group.resources.len()), (Cpus(2000), "64M".parse().ok(), 0));
}

#[test]
fn a_raised_priority_goes_first() {
    let cluster = Cluster::with_node("--cpus 1");
    let gate = cluster.gate();
    cluster.submit("", &gate.to_string()).until_running(1);
    let [first, second] =
        ["first", "second"].map(|name| cluster.submit("", &format!("echo {name} >> order")));
    second.muster("change --priority 1").succeeds();
    gate.open();
    first.succeeds();
    assert_eq!(cluster.lines("order"), ["second", "first"]);
}

#[test]
fn a_change_that_cannot_be_made_says_why_and_changes_nothing() {
    let cluster = Cluster::with_node("--cpus 2");
    cluster.muster("queue set other").succeeds();
    cluster.muster("queue set default --max-time 3h").succeeds();
    let gate = cluster.gate();
    let job = cluster.submit_file(&format!(
        "groups.a = {{ command = '{gate}', time = '1h' }}\ngroups.b = {{ command = 'true', after = ['a'] }}"
    ));
    let before = job.until_running(1).detail();
    for (flags, status, cause) in [
        ("--name x --cpus 2", 1, "has tasks running"),
        ("--queue other", 1, "has tasks running"),
        ("--queue nowhere", 2, "there is no queue"),
        ("--group c --time +1h", 1, "has no group"),
        ("--group b --cpus 0", 2, "more than 0 cpus"),
        ("--time +1h", 2, "name one with --group"),
        ("--group a --time +3h", 2, "past the longest time limit"),
        ("--group a", 2, "required"),
    ] {
        job.muster(&format!("change {flags}")).fails(status, cause);
    }
    assert_eq!(job.detail().groups, before.groups);
    job.muster("change --group a --time +30m").succeeds();
    let limits = job.detail().groups.into_iter().map(|group| group.time);
    assert_eq!(Vec::from_iter(limits), [5_400, 10_800].map(|seconds| Some(Span::seconds(seconds))));
}

#[test]
fn a_running_task_is_given_more_time_and_keeps_it_when_its_agent_restarts() {
    let mut cluster = Cluster::with_node("--cpus 2");
    let gate = cluster.gate();
    let job = cluster.submit(SHORT_LIMIT, &format!("echo >> runs; {gate}"));
    cluster.until_lines("runs", 1);
    job.muster("change --time +1h").succeeds();
    cluster.agent("a").crash_and_restart();
    outlast_the_short_limit(&cluster);
    gate.open();
    assert_eq!(job.succeeds().attempt_states(), [AttemptState::Succeeded]);
}

#[test]
fn more_time_that_is_given_while_the_agent_is_down_reaches_the_task() {
    let mut cluster = Cluster::with_node("--cpus 2");
    let gate = cluster.gate();
    let job = cluster.submit(SHORT_LIMIT, &format!("echo >> runs; {gate}"));
    cluster.until_lines("runs", 1);
    cluster.agent("a").kill();
    job.muster("change --time 1h").succeeds();
    cluster.agent("a").start();
    outlast_the_short_limit(&cluster);
    gate.open();
    assert_eq!(job.succeeds().attempt_states(), [AttemptState::Succeeded]);
}

#[test]
fn a_running_task_that_had_no_limit_is_given_one() {
    let cluster = Cluster::with_node("");
    let job = cluster.submit("", "echo >> runs; sleep 600");
    cluster.until_lines("runs", 1);
    job.muster("change --time +1s").fails(2, "no time limit to add to");
    job.muster("change --time 1s").succeeds();
    assert_eq!(job.ends(State::Failed).attempt_states(), [AttemptState::TimedOut]);
}
