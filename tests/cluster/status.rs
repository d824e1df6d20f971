//! What `muster status` shows of servers and clients.

use http::Request;
use muster_client::Connection;
use muster_model::{
    VERSION,
    api::{ClientGroup, ServerRole, header},
    wire::PROTOCOL,
};

use crate::harness::*;

#[test]
fn a_dead_server_is_shown_with_its_lag_and_lowers_how_many_may_fail() {
    let mut cluster = Cluster::of_three();
    let status = cluster.until_in_step(0..3);
    let leaders = status.servers.iter().filter(|server| server.role == ServerRole::Leader);
    assert!(leaders.map(|server| &server.address).eq([&status.leader]));
    assert!(status.servers.iter().all(|server| server.version.as_deref() == Some(VERSION)));
    assert_eq!(status.may_fail, 1);

    cluster.servers[2].kill();
    (0..5).for_each(|_| drop(cluster.submit("", "true")));
    let status = cluster.until_status("two servers answer", |status| {
        status.servers.iter().filter(|server| server.reachable).count() == 2
    });
    let dead = status.servers.iter().find(|server| !server.reachable).unwrap();
    assert_eq!((&dead.address, dead.role), (&cluster.servers[2].address, ServerRole::Follower));
    assert!(dead.lag >= 5 && status.may_fail == 0, "{status:?}");
    assert_contains(&cluster.muster("status").succeeds(), "no voter may fail");
    cluster.servers[2].start();
    assert_eq!(cluster.until_in_step(0..3).may_fail, 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_clients_of_all_servers_are_grouped_by_version_protocol_and_issue() {
    let cluster = Cluster::of_three_with_node();
    let [_, follower, _] = cluster.voters();
    let authority = cluster.status().authority;
    let mut newer = Connection::to_server(&cluster.servers[follower].address, authority).await.unwrap();
    let request = Request::get("/v1/jobs")
        .header("Authorization", format!("Bearer {}", cluster.token()))
        .header(header::VERSION, "99.0.0")
        .header(header::PROTOCOL, "999");
    assert_eq!(newer.send(request.body(Default::default()).unwrap()).await.unwrap().status(), 426);

    let counts = |groups: &[ClientGroup]| {
        assert!(groups.iter().all(|group| group.examples.len() == group.count));
        Vec::from_iter(groups.iter().map(|group| format!("{} of {}", group.count, group.name))).join(", ")
    };
    let status =
        cluster.until_status("it, the agent and this call are counted", |now| now.clients.count == 3);
    assert_eq!(counts(&status.clients.by_version), format!("2 of {VERSION}, 1 of 99.0.0"));
    assert_eq!(counts(&status.clients.by_protocol), format!("2 of {PROTOCOL}, 1 of 999"));
    assert_eq!(counts(&status.clients.by_issue), "1 of incompatible_protocol");
    drop(newer);
    cluster.until_status("it is counted no more", |status| status.clients.by_issue.is_empty());
}
