//! How a client comes by the server that it calls.

use std::{fs, time::Duration};

use muster_client::Client;
use muster_model::JobId;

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
    is_forwarded(&early, &cluster);

    cluster.add_server("");
    cluster.remove_server(second);
    let newest = cluster.status().connection;
    until("the first server has heard", || connection_in(&cluster.servers[0].cluster_file()) == newest);
    cluster.servers[second].kill();
    cluster.servers[0].crash_and_restart();
    // The first server has never heard of this user, and the servers in between are gone.
    let late = cluster.add_user("bob");
    fs::write(late.cluster_file(), oldest).unwrap();
    is_forwarded(&late, &cluster);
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
