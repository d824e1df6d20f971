//! Calling Muster from inside a task, through the agent's socket.

use crate::harness::*;

/// Leaves a task no saved login to fall back on.
const NO_LOGIN: &str = "--env XDG_CONFIG_HOME=/no/such/folder";

#[test]
fn a_task_submits_and_waits_as_its_owner() {
    let mut cluster = Cluster::without_nodes("");
    let ada = cluster.add_user("ada");
    cluster.add_node_by(cluster.sandbox.launcher(), &cluster.invite("agent --user ada"), "a", "--cpus 2");
    assert_eq!(ada.submit(NO_LOGIN, "muster run -- echo nested").succeeds().logs(), "nested\n");
    assert_eq!(Vec::from_iter(cluster.jobs().into_iter().map(|job| job.owner)), ["ada", "ada"]);
}

#[test]
fn an_admins_task_has_only_a_users_rights() {
    let cluster = Cluster::with_node("");
    let others = cluster.add_user("ada").submit("--cpus 9999", "true");
    cluster.submit(NO_LOGIN, "muster invite agent").muster("wait").fails(1, "not from inside a job");
    cluster.submit(NO_LOGIN, &format!("muster cancel {others}")).muster("wait").fails(1, "another user's");
    assert_eq!(others.state(), State::Pending);
}

#[test]
fn the_socket_refuses_a_process_outside_any_task() {
    let cluster = Cluster::with_node("");
    cluster.submit("", "echo $MUSTER_SOCKET > socket; exec sleep 600");
    let socket = &cluster.until_lines("socket", 1)[0];
    let outsider = cluster.sandbox.terminal("outsider").muster("submit -- true").env("MUSTER_SOCKET", socket);
    outsider.fails(1, "only for the processes of a running task");
    assert_eq!(cluster.jobs().len(), 1);
}

#[test]
fn the_socket_still_works_after_the_agent_has_crashed() {
    let mut cluster = Cluster::with_node("");
    let gate = cluster.gate();
    let script = format!("echo >> started; {gate}; muster job $MUSTER_JOB --connect-timeout 60");
    let job = cluster.submit(NO_LOGIN, &script);
    cluster.until_lines("started", 1);
    cluster.agent("a").crash_and_restart();
    gate.open();
    assert_contains(&job.succeeds().logs(), "running");
}
