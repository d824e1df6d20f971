//! The cluster file: where it is looked for, and how clients and agents keep it up to date.

use std::{
    fs::{self, Permissions},
    os::unix::fs::PermissionsExt,
    path::Path,
};

use crate::harness::*;

fn set_mode(file: &Path, mode: u32) {
    fs::set_permissions(file, Permissions::from_mode(mode)).unwrap();
}

#[test]
fn check_prints_the_canonical_string_and_dials_nobody() {
    let sandbox = Sandbox::new();
    let user = sandbox.terminal("ada");
    user.write(
        "muster.cluster",
        "# ours\n\n lab : 7a @ LocalHost:3:tls,\r\n[0::1]:2 # spare\n, 127.0.0.1:1\n",
    );
    assert_eq!(user.muster("cluster check").succeeds(), "lab:7a@127.0.0.1:1,[::1]:2,localhost:3\n");
    assert_eq!(user.dialled_by("cluster check"), []);
    user.write("muster.cluster", "lab:7a@127.0.0.1:1,127.0.0.1:1:tls");
    user.muster("cluster check").fails(2, "127.0.0.1:1 is listed twice");
}

#[test]
fn the_flag_beats_the_variable_then_the_working_folder_the_login_and_the_systems_file() {
    let sandbox = Sandbox::new();
    let user = sandbox.terminal("ada");
    let mut check = user.muster("cluster check");
    check.fails(2, &format!("./muster.cluster or {} or /etc/muster/", user.cluster_file().display()));
    let wins = |check: &Invocation, file: &Path, name: &str| {
        let connection = format!("{name}:1@127.0.0.1:1\n");
        fs::write(file, &connection).unwrap();
        assert_eq!(check.succeeds(), connection);
    };
    fs::create_dir_all(user.configuration()).unwrap();
    wins(&check, &user.cluster_file(), "login");
    wins(&check, &user.path("muster.cluster"), "folder");
    check = check.env("MUSTER_CLUSTER_FILE", "variable");
    wins(&check, &user.path("variable"), "variable");
    wins(&check.words("--cluster-file flag"), &user.path("flag"), "flag");
}

#[test]
fn clients_agents_and_servers_rewrite_their_files_and_keep_the_mode() {
    let mut cluster = Cluster::with_node("");
    let files = [cluster.cluster_file(), cluster.agent("a").cluster_file(), cluster.server().cluster_file()];
    files.iter().for_each(|file| set_mode(file, 0o640));
    cluster.add_server("");
    let connection = cluster.status().connection;
    assert_eq!(connection.addresses().len(), 2);
    for file in files {
        until("the file is rewritten", || connection_in(&file) == connection);
        assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o640);
    }
}

#[test]
fn a_read_only_file_is_reported_and_works_on() {
    let mut cluster = Cluster::with_node("");
    let files = [cluster.cluster_file(), cluster.agent("a").cluster_file()];
    files.iter().for_each(|file| set_mode(file, 0o444));
    let old = cluster.status().connection;
    let heir = cluster.add_server("");
    let warning = format!("out of date, and should now say {}", cluster.status().connection);
    assert_contains(&cluster.muster("jobs").exits(0).stderr, &warning);
    cluster.agent("a").process().until_it_says(&warning);

    cluster.remove_server(0);
    cluster.until_in_step([heir]);
    cluster.submit("", "true").succeeds();
    cluster.until_status("the agent, like this call, is listed for its stale file", |status| {
        status.clients.by_issue.iter().any(|group| group.name == "stale_cluster_file" && group.count == 2)
    });
    assert_eq!(files.map(|file| connection_in(&file)), [old.clone(), old]);
}

#[test]
fn waiting_clients_and_agents_adopt_an_edited_file_once_their_servers_are_gone() {
    let mut cluster = Cluster::with_node("");
    let audience = Audience::gather(&cluster);
    cluster.servers[0].move_house();
    for file in [cluster.cluster_file(), cluster.agent("a").cluster_file()] {
        fs::copy(cluster.server().cluster_file(), file).unwrap();
    }
    cluster.agent("a").process().until_it_says("the cluster file has been changed");
    audience.finish();
}
