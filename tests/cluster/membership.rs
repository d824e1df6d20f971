//! Changing the servers of a running cluster.

use std::collections::BTreeSet;

use muster_model::{
    Token,
    api::{AuthorityView, ServerRole},
};

use crate::harness::*;

#[test]
fn each_join_and_each_removal_of_a_follower_a_dead_server_or_the_leader_makes_a_new_id() {
    let mut cluster = Cluster::without_nodes("");
    let job = cluster.submit("", "true");
    let mut ids = BTreeSet::new();
    let mut has_become = |cluster: &Cluster, members: &[usize]| {
        let status = cluster.until_in_step(members.iter().copied());
        assert!(status.connection.addresses().iter().eq(status.servers.iter().map(|server| &server.address)));
        assert!(ids.insert(status.connection.id().to_owned()), "{} is not new", status.connection);
    };
    has_become(&cluster, &[0]);
    for members in [&[0, 1][..], &[0, 1, 2], &[0, 1, 2, 3]] {
        cluster.add_server("");
        has_become(&cluster, members);
    }
    let [leader, follower, dead, last] = cluster.voters();
    cluster.remove_server(follower);
    has_become(&cluster, &[leader, dead, last]);
    cluster.servers[dead].kill();
    cluster.remove_server(dead);
    has_become(&cluster, &[leader, last]);
    cluster.remove_server(leader);
    has_become(&cluster, &[last]);
    assert_eq!(job.state(), State::Pending);
}

#[test]
fn removing_a_stranger_the_only_voter_or_one_that_the_majority_needs_is_refused() {
    let mut cluster = Cluster::without_nodes("");
    cluster.muster("cluster remove 127.0.0.1:1").fails(1, "there is no server at 127.0.0.1:1");
    cluster.removal_of(0).fails(1, "the only voting server");
    let [alive, dead] = [(); 2].map(|()| cluster.add_server(""));
    cluster.servers[dead].kill();
    let before = cluster.status().connection;
    cluster.removal_of(alive).fails(1, "no majority would be left");
    assert_eq!(cluster.status().connection, before);
}

#[test]
fn a_server_that_holds_another_cluster_or_cannot_be_reached_does_not_join() {
    let (cluster, mut other) = (Cluster::without_nodes(""), Cluster::without_nodes(""));
    let (before, invite) = (cluster.status(), cluster.invite("server"));
    other.server().stop();
    other.server().command().args(["--join", &invite]).fails(2, "belongs to another cluster");
    let vacant = &other.servers[0].address;
    let unreachable = format!("server --data data --listen 127.0.0.1:0 --advertise {vacant} --join {invite}");
    cluster.sandbox.launcher().words(&unreachable).fails(1, "cannot reach this server");
    assert_eq!(cluster.until_in_step([0]).connection, before.connection);
}

#[test]
fn a_wiped_server_is_replaced_at_the_same_address_under_a_new_id() {
    let mut cluster = Cluster::of_three();
    let (job, before) = (cluster.submit("", "true"), cluster.status().connection);
    let [wiped, one, other] = cluster.voters();
    cluster.servers[wiped].kill();
    let heir = cluster.add_server(&format!("--listen {}", cluster.servers[wiped].address));
    let after = cluster.until_in_step([heir, one, other]).connection;
    assert_eq!(after.addresses(), before.addresses());
    assert_ne!(after.id(), before.id());
    cluster.elect(heir);
    assert_eq!(job.state(), State::Pending);
}

#[test]
fn the_whole_set_is_replaced_one_by_one_under_load() {
    let mut cluster = Cluster::of_three_with_node();
    let (audience, load) = (Audience::gather(&cluster), Load::start(&cluster));
    for old in 0..3 {
        cluster.add_server("");
        cluster.remove_server(old);
        cluster.servers[old].kill();
        load.until_progress();
    }
    load.finish();
    audience.finish();
    let connection = cluster.until_in_step(3..6).connection;
    until("the agent has followed", || connection_in(&cluster.agent("a").cluster_file()) == connection);
}

#[test]
fn a_server_that_changes_its_address_keeps_its_seat() {
    let mut cluster = Cluster::of_three_with_node();
    for mover in 0..3 {
        cluster.servers[mover].move_house();
        let status = cluster.until_in_step(0..3);
        assert!(status.connection.addresses().contains(&cluster.servers[mover].address));
        cluster.submit("", "true").succeeds();
    }
    assert_eq!(cluster.until_in_step(0..3).may_fail, 1);
}

#[test]
fn a_rotation_of_the_authority_needs_every_voter_and_then_reaches_every_server() {
    let mut cluster = Cluster::of_three_with_node();
    let [relay, absent_relay] = [(); 2].map(|()| cluster.add_server("--no-vote"));
    let old = cluster.status().authority;
    let [_, follower, _] = cluster.voters();
    cluster.servers[follower].kill();
    cluster.muster("cluster rotate-authority").fails(1, "every voting server must take the new key");
    assert_eq!(cluster.status().authority, old);
    cluster.servers[follower].start();
    cluster.until_in_step(0..5);

    cluster.servers[absent_relay].kill();
    let AuthorityView { fingerprint: new, .. } = cluster.muster("cluster rotate-authority").json();
    assert_ne!(new, old);
    cluster.servers[absent_relay].start();
    cluster.elect(follower);
    cluster.submit("", "true").succeeds();
    let status = cluster.until_in_step([0, 1, 2, relay, absent_relay]);
    assert_eq!(status.servers.iter().filter(|server| server.role == ServerRole::NonVoter).count(), 2);
    assert_eq!([status.authority, cluster.token().parse::<Token>().unwrap().authority], [new; 2]);
}

#[test]
fn a_voter_can_move_even_when_it_is_needed_for_the_majority() {
    let mut cluster = Cluster::without_nodes("");
    cluster.add_server("");
    let [_, follower] = cluster.voters();
    cluster.servers[follower].move_house();
    cluster.until_in_step(0..2);
}
