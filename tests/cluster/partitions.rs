//! Servers that cannot reach each other, in either direction or in one.

use crate::harness::*;

type Fault = fn(&Network, &Host, &Host);

fn both_ways(network: &Network, one: &Host, other: &Host) {
    network.drop_packets(one, other);
    network.drop_packets(other, one);
}

/// Puts the `fault` between the leader and each follower, while clients and the agent reach all three.
fn the_leader_is_replaced_and_answers_nothing_stale(fault: Fault) {
    let Some((mut cluster, network, hosts)) = Network::with_three_servers("") else { return };
    cluster.add_node("a", "--cpus 2");
    let (audience, load) = (Audience::gather(&cluster), Load::start(&cluster));
    let [deposed, followers @ ..] = cluster.voters::<3>();
    followers.iter().for_each(|&follower| fault(&network, &hosts[deposed], &hosts[follower]));
    cluster.until_status("another leads", |status| status.leader != cluster.servers[deposed].address);
    let job = cluster.submit("", "true");
    let (status, answer) = cluster.admin_at(deposed).call(&format!("GET /v1/jobs/{job}"), "");
    assert!([200, 503].contains(&status), "{answer}");
    load.until_progress();
    load.finish();
    audience.finish();
    network.heal();
    cluster.until_in_step(0..3);
}

#[test]
fn a_leader_that_is_parted_from_its_followers_is_replaced() {
    the_leader_is_replaced_and_answers_nothing_stale(both_ways);
}

#[test]
fn a_leader_that_can_send_but_not_hear_is_replaced() {
    the_leader_is_replaced_and_answers_nothing_stale(|network, leader, other| {
        network.drop_packets(other, leader)
    });
}

#[test]
fn a_leader_that_can_answer_but_not_call_is_replaced() {
    the_leader_is_replaced_and_answers_nothing_stale(Network::drop_calls);
}

#[test]
fn commands_ride_through_the_leaders_machine_falling_silent() {
    let Some((mut cluster, network, hosts)) = Network::with_three_servers("") else { return };
    cluster.add_node("a", "--cpus 2");
    let (audience, load) = (Audience::gather(&cluster), Load::start(&cluster));
    let leader = cluster.leader();
    network.isolate(&[&hosts[leader]]);
    assert_ne!(cluster.leader(), leader);
    load.until_progress();
    load.finish();
    audience.finish();
    network.heal();
    cluster.until_in_step(0..3);
}

/// Puts the `fault` between the leader and one follower, until the follower has given the leader up
/// and so has long since asked for votes, and then does the `repair`.
fn no_election_follows(fault: Fault, repair: Fault) -> Option<Cluster> {
    let (cluster, network, hosts) = Network::with_three_servers("")?;
    in_one_of_a_few_tries("the leader kept its term", || {
        let term = cluster.until_in_step(0..3).term;
        let [leader, follower, _] = cluster.voters();
        fault(&network, &hosts[leader], &hosts[follower]);
        let http = cluster.admin_at(follower);
        until("the follower has lost the leader", || {
            http.get("/v1/cluster/directory")["leader"] != cluster.servers[leader].address.to_string()
        });
        repair(&network, &hosts[leader], &hosts[follower]);
        cluster.submit("", "true");
        cluster.until_in_step(0..3).term == term
    });
    Some(cluster)
}

fn heal(network: &Network, _: &Host, _: &Host) {
    network.heal();
}

#[test]
fn a_follower_that_is_parted_from_the_leader_causes_no_election() {
    no_election_follows(both_ways, heal);
}

#[test]
fn a_follower_that_can_call_the_leader_but_not_be_called_causes_no_election() {
    no_election_follows(Network::drop_calls, heal);
}

#[test]
fn a_follower_that_a_firewall_convinces_of_the_leaders_death_causes_no_election() {
    let refuse: Fault = |_, leader, follower| follower.refuse(leader);
    let Some(cluster) = no_election_follows(refuse, |_, leader, follower| follower.stop_refusing(leader))
    else {
        return;
    };
    assert!(cluster.servers.iter().any(|server| server.log().contains("is gone")));
}
