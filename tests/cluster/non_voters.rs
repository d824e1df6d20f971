//! Servers that take clients' connections and have no vote.

use serde_json::json;

use crate::harness::*;

#[test]
fn a_non_voter_passes_changes_on_and_serves_reads_waits_and_logs_that_are_current() {
    let mut cluster = Cluster::with_node("");
    let relay = cluster.add_server("--no-vote");
    let http = cluster.admin_at(relay);
    let job = json!({ "cwd": cluster.path(""), "groups": { "main": { "command": "echo 7" } } });
    assert_eq!(http.insist("POST /v1/jobs", &job.to_string()), json!({ "id": 1 }));
    assert_eq!(http.get("/v1/jobs/1/wait")["state"], "succeeded");
    assert_eq!(http.get("/v1/jobs/1/logs"), 7);
    for id in 2..12 {
        cluster.admin_at(0).insist("POST /v1/jobs", &job.to_string());
        assert_eq!(http.get(&format!("/v1/jobs/{id}"))["id"], id);
    }
}

#[test]
fn clients_call_a_non_voter_in_the_leaders_place_and_ride_through_its_death() {
    let mut cluster = Cluster::with_node("");
    let relay = cluster.add_server("--no-vote");
    let address = [cluster.servers[relay].address.clone()];
    until("a call dials only the non-voter", || cluster.dialled_by("jobs") == address);
    let audience = Audience::gather(&cluster);
    cluster.servers[relay].kill();
    audience.finish();
}

#[test]
fn non_voters_are_not_in_the_connection_string_and_make_no_majority() {
    let mut cluster = Cluster::without_nodes("");
    let before = cluster.status().connection;
    let relays = [(); 2].map(|()| cluster.add_server("--no-vote"));
    let status = cluster.until_in_step(0..3);
    assert_eq!((status.connection, status.may_fail), (before.clone(), 0));
    cluster.server().kill();
    for relay in relays {
        assert_eq!(cluster.admin_at(relay).call("GET /v1/jobs", "").0, 503);
    }
    cluster.server().start();
    cluster.remove_server(relays[0]);
    assert_eq!(cluster.until_in_step([0, relays[1]]).connection, before);
}

#[test]
fn an_invite_for_non_voters_yields_no_vote_and_no_key_of_the_authority() {
    let mut cluster = Cluster::without_nodes("");
    let join = format!("--join {}", cluster.invite("server --no-vote"));
    let server = cluster.sandbox.launcher().words("server --listen 127.0.0.1:0");
    server.clone().words("--data voter").words(&join).fails(1, "only as one that does not vote");
    let relay = cluster.start_server(cluster.sandbox.launcher(), &format!("{join} --no-vote"));
    assert_eq!(cluster.voters(), [0]);
    cluster.servers[relay].stop();
    let restore = server.words("--data restored --restore").arg(&cluster.servers[relay].data);
    restore.fails(2, "lacks the authority's key");
}
