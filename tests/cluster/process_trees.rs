//! No process of a task outlives it, however it hides, with cgroups or without.

use crate::harness::*;

/// Leaves a background child, one in a session of its own, and an orphan, all deaf to SIGTERM.
const SCATTER: &str = r#"
    trap '' TERM
    stray='echo $$ >> strays; exec sleep 600'
    sh -c "$stray" &
    setsid sh -c "$stray" &
    (setsid sh -c "$stray" &)
"#;

/// Runs `check` on a node of one cpu that may make cgroups, and on one that may not.
fn with_and_without_cgroups(check: impl Fn(&Cluster)) {
    let mut cluster = Cluster::without_nodes("");
    match &cluster.sandbox.cgroup {
        Some(cgroup) => {
            check(&Cluster::with_node("--cpus 1"));
            cgroup.set("cgroup.max.descendants", "0").unwrap();
        }
        None => skip("a cgroup of its own for half of its checks"),
    }
    cluster.add_node("a", "--cpus 1");
    check(&cluster);
}

/// Submits a job that needs the node's one cpu, and succeeds only if no stray is alive when it runs.
fn submit_successor(cluster: &Cluster) -> Job {
    cluster.submit("", "for pid in $(cat strays); do ! grep -s 'State:.[^Z]' /proc/$pid/status || exit; done")
}

#[test]
fn cancelling_leaves_no_descendant_and_frees_the_cpu_only_then() {
    with_and_without_cgroups(|cluster| {
        let job = cluster.submit("--grace 0.5s", &format!("{SCATTER} wait"));
        let strays: [Pid; 3] = cluster.until_pids("strays");
        let successor = submit_successor(cluster);
        job.cancel();
        job.ends(State::Cancelled);
        assert!(!strays.into_iter().any(Pid::is_alive));
        successor.succeeds();
    });
}

#[test]
fn a_task_that_ends_by_itself_leaves_no_descendant_and_frees_the_cpu_only_then() {
    with_and_without_cgroups(|cluster| {
        let gate = cluster.gate();
        let job = cluster.submit("--grace 0.5s", &format!("{SCATTER} {gate}"));
        let strays: [Pid; 3] = cluster.until_pids("strays");
        let successor = submit_successor(cluster);
        gate.open();
        job.succeeds();
        assert!(!strays.into_iter().any(Pid::is_alive));
        successor.succeeds();
    });
}

#[test]
fn the_task_of_a_killed_runner_is_killed_and_reported() {
    with_and_without_cgroups(|cluster| {
        let job = cluster.submit("--no-rerun", &format!("echo $$ > pid; {SCATTER} wait"));
        let strays: [Pid; 3] = cluster.until_pids("strays");
        let [task] = cluster.until_pids("pid");
        let successor = submit_successor(cluster);
        task.parent().signal(Signal::KILL);
        job.muster("wait").fails(1, "runner on node a died");
        assert!(!task.is_alive() && !strays.into_iter().any(Pid::is_alive));
        successor.succeeds();
    });
}

#[test]
fn a_cancelled_task_has_its_grace_period_to_tidy_up() {
    let cluster = Cluster::with_node("");
    let gate = cluster.gate();
    let script =
        format!("trap 'echo >> events; {gate}; echo tidied; exit' TERM; echo >> events; sleep 600 & wait");
    let job = cluster.submit("--grace 10m", &script);
    cluster.until_lines("events", 1);
    job.cancel();
    cluster.until_lines("events", 2);
    assert_eq!(job.state(), State::Running);
    gate.open();
    assert_eq!(job.ends(State::Cancelled).logs(), "tidied\n");
}
