//! Starting daemons: `up`, restarts, and the folders and ports that they refuse.

use std::{fs, net::TcpListener, os::unix::fs::PermissionsExt};

use crate::harness::*;

const UP: &str = "up --listen 127.0.0.1:0";

#[test]
fn a_second_terminal_finds_up_with_no_set_up_and_again_after_it_moves_to_another_port() {
    let sandbox = Sandbox::new();
    let second = sandbox.terminal("host");
    for jobs in 1..=2 {
        let up = sandbox.launcher().words(UP).spawn();
        up.until_it_says("Muster is up");
        assert_eq!(second.muster("run -- echo hello").succeeds(), "hello\n");
        assert_eq!((second.jobs().len(), second.nodes().len()), (jobs, 1));
        up.pid().signal(Signal::TERM);
        up.exits(0);
        assert_eq!(sandbox.processes(), []);
    }
}

#[test]
fn up_never_overwrites_a_saved_login() {
    let cluster = Cluster::without_nodes("");
    let user = cluster.add_user("host");
    let token = user.token();
    let up = cluster.sandbox.launcher().words(UP).spawn();
    up.until_it_says("export MUSTER_CLUSTER_FILE=");
    assert_eq!(user.token(), token);
    assert_eq!(user.submit("", "true").id, cluster.jobs()[0].id.0);
}

#[test]
fn a_restarted_agent_remembers_its_flags() {
    let mut cluster = Cluster::with_node("--cpus 7 --memory 3G");
    let before = cluster.nodes();
    cluster.agent("a").stop();
    cluster.until_node("a", |node| !node.connected);
    cluster.agent("a").start();
    assert_eq!([cluster.until_node("a", |node| node.connected)], *before);
}

#[test]
fn files_that_hold_secrets_are_private() {
    let mut cluster = Cluster::with_node("");
    let (agent, user) = (cluster.agent("a").data.clone(), cluster.add_user("ada").configuration());
    let server = cluster.server_data();
    let tokens = [server, &agent, &user].map(|folder| folder.join("muster.token"));
    let servers_own = ["tls.keys", "server.token"].map(|file| server.join(file));
    for file in tokens.into_iter().chain(servers_own).chain([server.into(), agent]) {
        assert_eq!(file.metadata().unwrap().permissions().mode() & 0o077, 0, "{file:?}");
    }
}

#[test]
fn a_port_in_use_is_named_and_founds_no_cluster() {
    let sandbox = Sandbox::new();
    let squatter = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = squatter.local_addr().unwrap();
    let server = sandbox.launcher().words(&format!("server --data data --listen {address}"));
    server.fails(1, &format!("cannot listen on {address}: Address already in use"));
    assert!(!sandbox.folder("work").join("data/muster.token").exists());
}

#[test]
fn a_data_folder_that_another_process_holds_is_refused() {
    let mut cluster = Cluster::with_node("");
    cluster.server().command().fails(2, "in use by another process");
    cluster.agent("a").command().fails(2, "in use by another process");
    cluster.submit("", "true").succeeds();
}

#[test]
fn a_data_folder_that_a_newer_version_wrote_is_refused_and_left_alone() {
    let check = |daemon: &mut Daemon, kind: &str| {
        daemon.stop();
        fs::write(daemon.data.join("format"), format!("muster {kind} 999\n")).unwrap();
        let contents = || Vec::from_iter(files_under(&daemon.data).iter().map(|file| fs::read(file).ok()));
        let before = contents();
        daemon.command().fails(2, "written by a newer version");
        assert!(contents() == before, "the {kind} changed its folder");
    };
    let mut cluster = Cluster::with_node("");
    check(cluster.agent("a"), "agent");
    check(cluster.server(), "server");
}

#[test]
fn an_agent_that_never_joined_asks_for_an_invite() {
    Sandbox::new().launcher().words("agent --data data").fails(2, "--join");
}
