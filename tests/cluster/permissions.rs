//! Who may do what.

use std::{collections::BTreeSet, fs};

use muster_model::{
    Invite,
    api::{CredentialView, Role},
};

use crate::harness::*;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Caller {
    Admin,
    User,
    Agent,
    Server,
    /// Holds an invite.
    Guest,
    Scraper,
}

const ADMINS: &[Caller] = &[Caller::Admin];
const MEMBERS: &[Caller] = &[Caller::Admin, Caller::User];
const ANYONE: &[Caller] = &[Caller::Admin, Caller::User, Caller::Agent, Caller::Server, Caller::Guest];

const DOCUMENTED_ROUTES: &[(&str, &[Caller])] = &[
    ("GET /v1/jobs", MEMBERS),
    ("POST /v1/jobs", MEMBERS),
    ("GET /v1/jobs/{id}", MEMBERS),
    ("GET /v1/jobs/{id}/wait", MEMBERS),
    ("GET /v1/jobs/{id}/tasks", MEMBERS),
    ("GET /v1/jobs/{id}/map", MEMBERS),
    ("GET /v1/jobs/{id}/logs", MEMBERS),
    ("GET /v1/jobs/{id}/outputs", MEMBERS),
    ("GET /v1/jobs/{id}/outputs/{part}/{checksum}", MEMBERS),
    ("POST /v1/files", MEMBERS),
    ("POST /v1/files/missing", MEMBERS),
    ("PUT /v1/files/blocks/{checksum}", MEMBERS),
    ("POST /v1/jobs/{id}/cancel", MEMBERS),
    ("POST /v1/jobs/{id}/retry", MEMBERS),
    ("GET /v1/jobs/{id}/attach", MEMBERS),
    ("POST /v1/jobs/{id}/signal", MEMBERS),
    ("POST /v1/jobs/{id}/requeue", MEMBERS),
    ("POST /v1/jobs/{id}/cancel-tasks", MEMBERS),
    ("GET /v1/jobs/{id}/why", MEMBERS),
    ("PATCH /v1/jobs/{id}", MEMBERS),
    ("POST /v1/jobs/{id}/hold", MEMBERS),
    ("POST /v1/jobs/{id}/release", MEMBERS),
    ("POST /v1/jobs/{id}/scale", MEMBERS),
    ("POST /v1/jobs/{id}/update", MEMBERS),
    ("GET /v1/jobs/{id}/peers", MEMBERS),
    ("POST /v1/jobs/release", ADMINS),
    ("GET /v1/runs", MEMBERS),
    ("GET /v1/queues", MEMBERS),
    ("PATCH /v1/queues/{name}", ADMINS),
    ("DELETE /v1/queues/{name}", ADMINS),
    ("GET /v1/usage", MEMBERS),
    ("GET /v1/events", MEMBERS),
    ("GET /v1/events/stream", MEMBERS),
    ("GET /v1/trend", MEMBERS),
    ("GET /v1/reservations", MEMBERS),
    ("GET /v1/reservations/{id}", MEMBERS),
    ("POST /v1/reservations/{id}", MEMBERS),
    ("PUT /v1/reservations/{id}", MEMBERS),
    ("DELETE /v1/reservations/{id}", MEMBERS),
    ("GET /v1/status", MEMBERS),
    ("GET /v1/cluster/directory", ANYONE),
    ("DELETE /v1/cluster/servers/{address}", ADMINS),
    ("GET /v1/cluster/backup", ADMINS),
    ("GET /v1/cluster/authority", MEMBERS),
    ("POST /v1/cluster/authority", ADMINS),
    ("GET /v1/nodes", MEMBERS),
    ("GET /v1/volunteers", MEMBERS),
    ("GET /v1/nodes/{name}/why", MEMBERS),
    ("GET /v1/apps", MEMBERS),
    ("GET /v1/apps/{name}", MEMBERS),
    ("POST /v1/apps/{name}", ADMINS),
    ("DELETE /v1/apps/{name}", ADMINS),
    ("GET /v1/nodes/{name}", MEMBERS),
    ("POST /v1/nodes/{name}/drain", ADMINS),
    ("POST /v1/nodes/{name}/resume", ADMINS),
    ("DELETE /v1/nodes/{name}", ADMINS),
    ("GET /v1/identity", &[Caller::Admin, Caller::User, Caller::Agent, Caller::Server]),
    ("POST /v1/invites", ADMINS),
    ("POST /v1/login", &[Caller::Guest]),
    ("GET /v1/users", MEMBERS),
    ("PATCH /v1/users/{name}", ADMINS),
    ("DELETE /v1/users/{name}", ADMINS),
    ("POST /v1/scrapers", ADMINS),
    ("GET /v1/tokens", MEMBERS),
    ("DELETE /v1/tokens/{id}", MEMBERS),
];

const OTHER_ROUTES: &[(&str, &[Caller])] = &[
    ("GET /v1/openapi.json", ANYONE),
    ("GET /metrics", &[Caller::Admin, Caller::Scraper]),
    ("GET /v1/agent/link", &[Caller::Agent]),
    ("GET /v1/agent/tunnel/{name}", &[Caller::Agent]),
    ("GET /v1/agent/answer/{id}", &[Caller::Agent]),
    ("GET /v1/agent/inputs/{id}", &[Caller::Agent]),
    ("GET /v1/agent/inputs/{id}/{part}/{checksum}", &[Caller::Agent]),
    ("POST /v1/files?ticket={id}", &[Caller::Agent]),
    ("POST /v1/files/missing?job={id}", &[Caller::Agent]),
    ("PUT /v1/files/blocks/{checksum}?ticket={id}", &[Caller::Agent]),
    ("POST /v1/server/files/{name}", &[Caller::Server]),
    ("POST /v1/server/keys", &[Caller::Server]),
    ("POST /v1/server/enlist", &[Caller::Server]),
];

/// Every route, aimed at nothing that exists, with whom it admits.
fn routes() -> impl Iterator<Item = (String, &'static [Caller])> {
    let routes = DOCUMENTED_ROUTES.iter().chain(OTHER_ROUTES);
    let aim = |route: &str| {
        // A stream that is asked for properly never ends.
        let route = route.replace("/stream", "/stream?after=nothing");
        let route = route.replace("{part}", "nothing").replace("{checksum}", "nothing");
        route.replace("{id}", "999").replace("{name}", "nothing").replace("{address}", "127.0.0.1:0")
    };
    routes.map(move |&(route, admitted)| (aim(route), admitted))
}

#[test]
fn the_table_of_routes_is_complete() {
    let cluster = Cluster::without_nodes("");
    let document = cluster.http().bearing(&cluster.token()).get("/v1/openapi.json");
    let served = document["paths"].as_object().unwrap().iter().flat_map(|(path, methods)| {
        methods.as_object().unwrap().keys().map(move |method| format!("{} {path}", method.to_uppercase()))
    });
    let listed = DOCUMENTED_ROUTES.iter().map(|(route, _)| route.to_string());
    assert_eq!(BTreeSet::from_iter(served), BTreeSet::from_iter(listed));
}

#[test]
fn no_route_answers_without_a_token() {
    let cluster = Cluster::without_nodes("");
    let http = cluster.http();
    for (route, _) in routes() {
        assert_eq!(http.call(&route, "").0, 401, "{route}");
    }
    assert_eq!(http.bearing("nonsense").call("GET /v1/status", "").0, 401);
}

#[test]
fn every_route_admits_only_its_roles() {
    let mut cluster = Cluster::with_node("");
    let agent = fs::read_to_string(cluster.agent("a").data.join("muster.token")).unwrap();
    let server = fs::read_to_string(cluster.server_data().join("server.token")).unwrap();
    let guest = cluster.invite("user bob --admin").parse::<Invite>().unwrap().pass;
    for (caller, token) in [
        (Caller::Admin, cluster.token()),
        (Caller::User, cluster.add_user("ada").token()),
        (Caller::Agent, agent.trim_end().into()),
        (Caller::Server, server.trim_end().into()),
        (Caller::Guest, guest.to_string()),
        (Caller::Scraper, cluster.muster("token scraper s").succeeds().trim_end().into()),
    ] {
        let http = cluster.http().bearing(&token);
        for (route, admitted) in routes() {
            let expected: &[u16] = if admitted.contains(&caller) { &[200, 400, 404] } else { &[403] };
            let (status, body) = http.call(&route, "");
            assert!(expected.contains(&status), "{route} as {caller:?} gave {status}: {body}");
        }
    }
}

#[test]
fn a_jobs_command_output_and_fate_are_for_its_owner_and_the_admins() {
    let mut cluster = Cluster::without_nodes("");
    let [ada, bob] = ["ada", "bob"].map(|name| cluster.add_user(name));
    cluster.add_node_by(cluster.sandbox.launcher(), &cluster.invite("agent --user ada"), "a", "");
    let job = ada.submit("--name shared --env WORD=private", "echo $WORD; echo private >&2; false");
    job.ends(State::Failed);
    for command in ["logs", "logs --stderr", "cancel", "retry", "hold", "release", "change --name mine"] {
        bob.job(job.id).muster(command).fails(1, "another user's");
    }
    for command in ["job --json", "tasks --json", "why --json"] {
        let shown = bob.job(job.id).muster(command).succeeds();
        assert!(shown.contains("failed") && !shown.contains("private"), "{shown}");
    }
    assert_eq!(cluster.job(job.id).logs(), "private\n");
}

#[test]
fn a_user_can_neither_see_nor_revoke_anothers_token() {
    let cluster = Cluster::without_nodes("");
    let ada = cluster.add_user("ada");
    let [admins, servers, adas]: [CredentialView; 3] = cluster.muster("tokens").json();
    assert_eq!([admins.role, servers.role], [Role::Admin, Role::Server]);
    assert_eq!(ada.muster("tokens").json::<[CredentialView; 1]>()[0].id, adas.id);
    for anothers in [admins, servers] {
        ada.muster(&format!("token revoke {}", anothers.id)).fails(1, "that you may revoke");
    }
    cluster.muster("status").succeeds();
}

#[test]
fn everyone_sees_a_users_guarantee_but_not_their_account_or_tokens() {
    let cluster = Cluster::without_nodes("");
    let [ada, bob] = ["ada", "bob"].map(|name| cluster.add_user(name));
    ada.muster("user set ada --guarantee cpus=8").fails(1, "only an admin");
    cluster.muster("user set ada --guarantee cpus=2").succeeds();
    for (viewer, sees_all) in [(&*cluster, true), (&ada, true), (&bob, false)] {
        let view = viewer.users().into_iter().find(|user| user.name == "ada").unwrap();
        assert_eq!(view.guarantee.to_string(), "2 cpus");
        assert_eq!([view.account.is_some(), view.tokens.is_some()], [sees_all; 2]);
    }
}

#[test]
fn admins_make_admins_and_the_last_one_cannot_step_down() {
    let cluster = Cluster::without_nodes("");
    let ada = cluster.add_user("ada");
    let step_down = cluster.muster(&format!("user set {} --admin false", cluster.account()));
    ada.muster("user set ada --admin true").fails(1, "only an admin");
    step_down.fails(1, "no admin");
    cluster.muster("user set ada --admin true").succeeds();
    step_down.succeeds();
    ada.invite("agent");
    cluster.muster("invite agent").fails(1, "only an admin");
}
