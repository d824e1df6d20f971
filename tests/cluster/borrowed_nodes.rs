//! Agents that leave by themselves: `--idle-exit` and `--lifetime`.

use crate::harness::*;

/// Starts an agent, which may be gone again before anyone sees its node.
fn visitor(cluster: &Cluster, name: &str, flags: &str) -> Daemon {
    let flags = format!("--name {name} --join {} {flags}", cluster.invite("agent"));
    Daemon::create(
        cluster.sandbox.launcher().arg("agent"),
        cluster.sandbox.folder("agents").join(name),
        &flags,
    )
}

#[test]
fn an_idle_agent_leaves_and_its_folder_can_join_again() {
    let cluster = Cluster::without_nodes("");
    let job = cluster.submit("", "sleep 1.5; echo done");
    let mut agent = visitor(&cluster, "a", "--idle-exit 1s");
    assert_contains(&agent.exits(0), "has left");
    assert_eq!(job.succeeds().attempt_states(), [AttemptState::Succeeded]);
    assert!(cluster.nodes().is_empty());
    assert_eq!(job.logs(), "done\n");
    let roles = Vec::from_iter(cluster.muster("tokens").json::<Vec<muster_model::api::CredentialView>>());
    assert!(roles.iter().all(|it| it.role != muster_model::api::Role::Agent || it.expires.is_some()));

    let next = cluster.submit("", "true");
    visitor(&cluster, "a", "--idle-exit 1s").exits(0);
    next.succeeds();
}

#[test]
fn no_task_is_lost_to_an_agent_that_is_just_leaving() {
    let cluster = Cluster::without_nodes("");
    let mut agent = visitor(&cluster, "a", "--idle-exit 0.02s");
    for task in 0..20 {
        let job = cluster.submit("--no-rerun", &format!("echo {task} >> runs"));
        until("the task has run", || {
            if !agent.process().is_running() {
                agent.exits(0);
                agent = visitor(&cluster, "a", "--idle-exit 0.02s");
            }
            job.state().is_final()
        });
        assert_eq!(job.attempt_states(), [AttemptState::Succeeded]);
    }
    cluster.assert_each_ran_once("runs", 20);
}

#[test]
fn a_task_that_would_outlast_its_node_waits_and_is_told_why() {
    let mut cluster = Cluster::with_node("--lifetime 1h");
    let long = cluster.submit("--time 2h", "echo $MUSTER_NODE");
    cluster.submit("--time 55m", "true").succeeds();
    assert_contains(&long.why().reason, "a task may take 2h");
    assert!(cluster.nodes()[0].time_left.is_some());
    cluster.add_node("b", "");
    assert_eq!(long.succeeds().logs(), "b\n");
}

#[test]
fn an_agent_leaves_when_its_time_is_up() {
    let cluster = Cluster::without_nodes("");
    assert_contains(&visitor(&cluster, "a", "--lifetime 12s").exits(0), "has left");
    assert!(cluster.nodes().is_empty());
}

#[test]
fn sigterm_makes_a_borrowed_node_hand_its_tasks_back_and_leave() {
    let mut cluster = Cluster::with_node("--idle-exit 1h");
    let job = cluster.submit("", "echo $$ >> pids; [ $MUSTER_ATTEMPT = 2 ] || exec sleep 600");
    let [first] = cluster.until_pids("pids");
    cluster.agent("a").stop();
    assert!(!first.is_alive() && cluster.nodes().is_empty());
    cluster.add_node("b", "");
    assert_eq!(job.succeeds().attempt_states(), [AttemptState::Evicted, AttemptState::Succeeded]);
}
