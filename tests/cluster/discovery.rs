//! How a client comes by the server that it calls.

use std::{fs, time::Duration};

use muster_client::Client;
use muster_model::{
    Address, JobId, Token,
    api::{AuthorityView, Directory},
};

use crate::harness::*;

#[test]
fn the_usual_call_takes_one_connection_straight_to_the_leader() {
    let mut cluster = Cluster::of_three();
    for _ in 0..2 {
        in_one_of_a_few_tries("eight calls in a row began at the leader", || {
            let leader = cluster.status().leader;
            (0..8).all(|_| cluster.dialled_by("jobs")[0] == leader)
        });
        // One that is slow also asks the others who leads.
        until("a call dials only once", || cluster.dialled_by("jobs").len() == 1);
        let leader = cluster.leader();
        cluster.servers[leader].stop();
        cluster.servers[leader].start();
    }
}

#[test]
fn a_client_whose_file_names_only_a_removed_server_is_forwarded_also_after_later_changes() {
    let mut cluster = Cluster::without_nodes("");
    let early = cluster.add_user("ada");
    let oldest = fs::read(early.cluster_file()).unwrap();
    let second = cluster.add_server("");
    cluster.remove_server(0);
    let is_forwarded = |user: &Terminal, cluster: &Cluster| {
        user.submit("", "true");
        assert_eq!(connection_in(&user.cluster_file()), cluster.status().connection);
    };
    let first_has_heard = |cluster: &Cluster| {
        let newest = cluster.status().connection;
        until("the first server has heard", || connection_in(&cluster.servers[0].cluster_file()) == newest);
    };
    first_has_heard(&cluster);
    is_forwarded(&early, &cluster);

    cluster.add_server("");
    cluster.remove_server(second);
    first_has_heard(&cluster);
    cluster.servers[second].kill();
    cluster.servers[0].crash_and_restart();
    // The first server has never heard of this user, and the servers in between are gone.
    let late = cluster.add_user("bob");
    fs::write(late.cluster_file(), oldest).unwrap();
    is_forwarded(&late, &cluster);
}

#[test]
fn a_poll_is_answered_with_the_outcome_of_an_election_and_not_its_start() {
    let mut cluster = Cluster::of_three();
    in_one_of_a_few_tries("the answer named the next leader", || {
        let [leader, follower, _] = cluster.voters();
        let http = cluster.admin_at(follower);
        let poll = |query: &str| -> Directory {
            serde_json::from_value(http.get(&format!("/v1/cluster/directory{query}"))).unwrap()
        };
        let before = poll("");
        cluster.servers[leader].signal(Signal::STOP);
        let after = poll(&format!("?seen={}", before.tag()));
        cluster.servers[leader].signal(Signal::CONT);
        cluster.until_in_step(0..3);
        after.leader.is_some() && after.term > before.term
    });
}

/// The local port of each connection that `agent` has open to `server`.
fn ports_to(server: &Address, agent: Pid) -> Vec<String> {
    let files = fs::read_dir(agent.path("fd")).unwrap().flatten();
    let files = Vec::from_iter(files.filter_map(|file| fs::read_link(file.path()).ok()));
    let port_if_ours = |line: &str| {
        let fields = Vec::from_iter(line.split_whitespace());
        let (local, remote, inode) = (fields[1], fields[2], fields[9]);
        let is_ours = files.contains(&format!("socket:[{inode}]").into());
        (is_ours && remote.ends_with(&format!(":{:04X}", server.port()))).then(|| local.to_owned())
    };
    fs::read_to_string(agent.path("net/tcp")).unwrap().lines().skip(1).filter_map(port_if_ours).collect()
}

#[test]
fn an_agent_has_one_connection_to_each_voter_and_moves_to_a_new_leader_on_the_one_it_had() {
    let mut cluster = Cluster::of_three_with_node();
    let agent = cluster.agent("a").process().pid();
    in_one_of_a_few_tries("the agent made no new connection to the new leader", || {
        let before = eventually("the agent has one connection to each voter", || {
            let ports = Vec::from_iter(cluster.servers.iter().map(|server| ports_to(&server.address, agent)));
            ports.iter().all(|ports| ports.len() == 1).then_some(ports)
        });
        let old = cluster.leader();
        cluster.servers[old].kill();
        cluster.submit("", "true").succeeds();
        let new = cluster.leader();
        let after = ports_to(&cluster.servers[new].address, agent);
        cluster.servers[old].start();
        cluster.until_in_step(0..3);
        after == before[new]
    });
}

#[test]
fn an_idle_agent_that_polls_only_followers_pins_a_new_authority() {
    let mut cluster = Cluster::of_three_with_node();
    let AuthorityView { fingerprint: new, .. } = cluster.muster("cluster rotate-authority").json();
    let file = cluster.agent("a").data.join("muster.token");
    until("the agent has pinned it", || {
        fs::read_to_string(&file).unwrap().parse::<Token>().unwrap().authority == new
    });
    cluster.submit("", "true").succeeds();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_switched_client_takes_its_clones_and_their_calls_to_the_other_cluster() {
    let (old, new) = (Cluster::without_nodes(""), Cluster::without_nodes(""));
    old.submit("--name old", "true");
    new.submit("--name new", "true").cancel();
    let [client, other] = [&old, &new].map(|cluster| Client::in_folder(&cluster.configuration()).unwrap());
    let clone = client.clone();
    let waiting = tokio::spawn(async move { clone.wait(JobId(1), Duration::from_secs(30)).await });
    old.until_status("the clone is waiting", |status| status.clients.count == 2);
    client.switch_to(&other);
    assert_eq!(waiting.await.unwrap().unwrap().name, "new");
    assert_eq!(client.status().await.unwrap().connection, new.status().connection);
}
