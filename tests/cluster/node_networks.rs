//! Agents that are cut off, firewalled or renumbered.

use muster_model::api::NodeState;

use crate::harness::*;

fn add_node_on(host: &Host, cluster: &mut Cluster) {
    cluster.add_node_by(host.runs(cluster.sandbox.launcher()), &cluster.invite("agent"), "a", "--cpus 2");
}

/// The leader goes with the node, and may answer its pings for a while after it has been deposed.
#[test]
fn on_a_node_that_is_cut_off_a_fenced_task_never_overlaps_and_one_without_rerun_starts_once() {
    let Some((mut cluster, mut network, hosts)) = Network::with_three_servers("--node-timeout 4s") else {
        return;
    };
    let host = network.add_host();
    add_node_on(&host, &mut cluster);
    let alone =
        "exec 9> lock; flock --nonblock 9 && echo $$ >> fenced && { [ $MUSTER_NODE != a ] || sleep 600; }";
    let fenced = cluster.submit("--fence", alone);
    let once = cluster.submit("--no-rerun", "echo $$ >> once; sleep 600");
    let [[_], [stranded]] = ["fenced", "once"].map(|file| cluster.until_pids(file));
    cluster.add_node("b", "");
    network.isolate(&[&host, &hosts[cluster.leader()]]);

    assert_eq!(fenced.succeeds().attempt_states(), [AttemptState::Lost, AttemptState::Succeeded]);
    once.muster("wait").fails(1, "node a was silent");
    assert!(stranded.is_alive());
    network.heal();
    stranded.until_dead();
    cluster.until_node("a", |node| node.state == NodeState::Ready && node.connected);
    assert_eq!((once.attempt_states(), cluster.lines("once").len()), (vec![AttemptState::Lost], 1));
}

#[test]
fn an_agent_with_all_inbound_traffic_blocked_runs_streams_and_cancels() {
    let Some((mut cluster, mut network, _)) = Network::with_three_servers("") else { return };
    let host = network.add_host();
    network.block_inbound(&host);
    add_node_on(&host, &mut cluster);
    let audience = Audience::gather(&cluster);
    let job = cluster.submit("", "muster jobs && echo $$ >> pids && sleep 600");
    let [task] = cluster.until_pids("pids");
    job.cancel();
    task.until_dead();
    audience.finish();
}

#[test]
fn an_agent_whose_address_changes_restarts_nothing() {
    let Some((mut cluster, mut network, _)) = Network::with_three_servers("--node-timeout 8s") else {
        return;
    };
    let host = network.add_host();
    add_node_on(&host, &mut cluster);
    let audience = Audience::gather(&cluster);
    host.take_address(3);
    cluster.submit("", "true").succeeds();
    audience.finish();
    assert_eq!(cluster.nodes().len(), 1);
}
