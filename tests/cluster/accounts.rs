//! Which Unix account a task runs as, and whose jobs an agent takes.

use crate::harness::*;

const ROOT: &str = "root, to switch accounts";

#[test]
fn a_root_agent_runs_each_task_as_its_owners_account_with_no_privilege_left() {
    if !is_root() {
        return skip(ROOT);
    }
    let cluster = Cluster::with_node("--cpus 1");
    // One after another on one cpu, so that a runner reused across accounts would show.
    for account in ["nobody", "daemon", "root", "nobody"] {
        let job = cluster.add_user_with_account(&format!("as-{account}"), account).submit("", "id");
        assert_eq!(job.succeeds().logs(), cluster.sandbox.tool("id").arg(account).succeeds());
    }
}

#[test]
fn a_tasks_folder_and_output_files_are_opened_without_privilege() {
    if !is_root() {
        return skip(ROOT);
    }
    let cluster = Cluster::with_node("");
    let ada = cluster.add_user_with_account("ada", "nobody");
    let private = cluster.server_data().join("log");
    for flags in [format!("--cwd {}", private.display()), format!("--stdout {}/out", private.display())] {
        ada.submit(&flags, "true").muster("wait").fails(1, "Permission denied");
    }
    assert!(!private.join("out").exists());
}

#[test]
fn the_task_of_an_account_that_the_node_lacks_fails_and_does_not_run() {
    if !is_root() {
        return skip(ROOT);
    }
    let cluster = Cluster::with_node("");
    let job = cluster.add_user_with_account("ada", "no-such-account").submit("", "echo >> runs");
    job.muster("wait").fails(1, "`no-such-account` on node a");
    assert!(cluster.lines("runs").is_empty());
}

#[test]
fn an_agent_that_is_not_root_takes_only_its_inviters_jobs() {
    let mut cluster = Cluster::without_nodes("");
    let mut launcher = cluster.sandbox.launcher();
    if is_root() {
        let as_nobody = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"];
        launcher = launcher.program(cluster.sandbox.copy_binary()).under(as_nobody);
    }
    let others = cluster.add_user("ada").submit("", "true");
    cluster.add_node_by(launcher, &cluster.invite("agent"), "a", "");
    assert_ne!(cluster.submit("", "id -u").succeeds().logs(), "0\n");
    assert_eq!(
        others.detail().groups[0].unfit.as_deref(),
        Some("no node could ever run it: 1 node (not open to this user's jobs)")
    );
    assert_eq!(others.state(), State::Pending);
}

#[test]
fn an_agent_takes_only_the_jobs_of_the_users_that_its_invite_names() {
    let mut cluster = Cluster::without_nodes("");
    let [bobs, adas] = ["bob", "ada"].map(|name| cluster.add_user(name).submit("", "true"));
    cluster.add_node_by(cluster.sandbox.launcher(), &cluster.invite("agent --user ada"), "a", "");
    adas.succeeds();
    assert_eq!(bobs.state(), State::Pending);
}
