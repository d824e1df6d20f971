//! Invites, tokens and the certificate authority.

use std::{fs, thread, time::Duration};

use muster_model::{
    Fingerprint, Invite, Token,
    api::{AuthorityView, CredentialView, Invited},
};

use crate::harness::*;

#[test]
fn an_invite_logs_one_user_in_once() {
    let cluster = Cluster::without_nodes("");
    let invite = cluster.invite("user ada");
    let [ada, latecomer] = ["ada", "latecomer"].map(|person| cluster.sandbox.terminal(person));
    ada.muster("login -").input(&*invite).succeeds();
    assert_eq!(ada.submit("", "true").detail().summary.owner, "ada");
    latecomer.muster("login").arg(&invite).fails(1, "has been used");
    assert!(files_under(&latecomer.configuration()).is_empty());
}

#[test]
fn an_expired_revoked_or_cut_off_invite_is_refused() {
    let cluster = Cluster::without_nodes("");
    let login = cluster.sandbox.terminal("ada").muster("login");
    let expired = cluster.invite("user ada --expires 0.05s");
    thread::sleep(Duration::from_millis(50));
    login.clone().arg(expired).fails(1, "has expired");
    let Invited { id, invite, .. } = cluster.muster("invite user ada").json();
    login.clone().arg(&invite.to_string()[..60]).fails(2, "cut short");
    cluster.muster(&format!("token revoke {id}")).succeeds();
    login.arg(invite.to_string()).fails(1, "revoked");
}

#[test]
fn an_invite_says_that_other_machines_cannot_reach_a_cluster_on_loopback() {
    let cluster = Cluster::without_nodes("");
    assert_contains(&cluster.muster("invite agent").exits(0).stderr, "works only on this machine");
}

#[test]
fn an_invite_of_the_wrong_kind_is_refused_and_not_spent() {
    let cluster = Cluster::without_nodes("");
    let login = cluster.sandbox.terminal("ada").muster("login");
    let for_user = cluster.invite("user ada");
    login.clone().arg(cluster.invite("agent")).fails(2, "is for an agent");
    cluster.sandbox.launcher().words("agent --data data --join").arg(&for_user).fails(2, "is for a user");
    login.arg(for_user).succeeds();
}

#[test]
fn a_revoked_token_stops_working_for_good() {
    let mut cluster = Cluster::without_nodes("");
    let ada = cluster.add_user("ada");
    let [token]: [CredentialView; 1] = ada.muster("tokens").json();
    cluster.muster(&format!("token revoke {}", token.id)).succeeds();
    ada.muster("jobs").fails(1, "revoked");
    cluster.server().crash_and_restart();
    ada.muster("jobs").fails(1, "revoked");
}

#[test]
fn removing_a_user_revokes_their_tokens_and_cancels_their_jobs() {
    let cluster = Cluster::without_nodes("");
    let ada = cluster.add_user("ada");
    let job = ada.submit("", "true");
    cluster.muster("user remove ada").succeeds();
    ada.muster("jobs").fails(1, "revoked");
    cluster.job(job.id).ends(State::Cancelled);
}

/// The secrets here are good, so had they been sent, they would have taken effect.
#[test]
fn no_secret_is_sent_to_a_server_that_fails_the_fingerprint() {
    let cluster = Cluster::without_nodes("");
    let authority = Fingerprint::of(b"another cluster's authority");
    let token = Token { authority, ..cluster.token().parse().unwrap() };
    cluster.muster("submit -- true").env("MUSTER_TOKEN", token.to_string()).fails(1, "fingerprint");
    assert_eq!(cluster.jobs(), []);

    let invite: Invite = cluster.invite("user ada").parse().unwrap();
    let forged = Invite { pass: Token { authority, ..invite.pass }, ..invite.clone() };
    let login = cluster.sandbox.terminal("ada").muster("login");
    login.clone().arg(forged.to_string()).fails(1, "fingerprint");
    login.arg(invite.to_string()).succeeds();
}

#[test]
fn a_token_beside_a_cluster_file_is_used_only_if_the_file_was_named() {
    let (own, strangers) = (Cluster::without_nodes(""), Cluster::without_nodes(""));
    let in_strangers_folder = |user: &Terminal, words| user.muster(words).folder(strangers.server_data());
    in_strangers_folder(&own.sandbox.terminal("nobody"), "submit -- true").fails(2, "there is no token");
    in_strangers_folder(&own, "run -- true").fails(1, "fingerprint");
    assert_eq!(strangers.jobs(), []);
    in_strangers_folder(&own, "submit --cluster-file muster.cluster -- true").succeeds();
    assert_eq!((own.jobs().len(), strangers.jobs().len()), (0, 1));
}

#[test]
fn secrets_stay_out_of_jobs_and_logs() {
    let mut cluster = Cluster::with_node("");
    let (token, invite) = (cluster.token(), cluster.invite("agent"));
    let submit = cluster.muster("submit -- env").env("MUSTER_TOKEN", &token).env("FORGOTTEN", &invite);
    let seen = cluster.job_from(submit).succeeds().logs();
    assert_contains(&seen, "MUSTER_JOB=");
    let refusal = cluster.muster(&format!("submit --env COPY={token} -- env")).exits(2).stderr;
    let [server, agent] = [cluster.server().process().output(), cluster.agent("a").process().output()];
    for text in [seen, refusal, server.stderr, agent.stderr] {
        assert!(!text.contains("muster-token-") && !text.contains("muster-invite-"), "{text}");
    }
}

#[test]
fn users_agents_and_open_invites_follow_a_rotation_of_the_authority() {
    let mut cluster = Cluster::with_node("");
    let (ada, invite, old) =
        (cluster.add_user("ada"), cluster.invite("user bob"), cluster.status().authority);
    let AuthorityView { fingerprint: new, .. } = cluster.muster("cluster rotate-authority").json();
    assert_ne!(new, old);
    cluster.server().crash_and_restart();
    cluster.submit("", "true").succeeds();
    ada.muster("jobs").succeeds();
    let bob = cluster.sandbox.terminal("bob");
    bob.muster("login").arg(invite).succeeds();
    let agent = fs::read_to_string(cluster.agent("a").data.join("muster.token")).unwrap();
    for token in [cluster.token(), ada.token(), bob.token(), agent] {
        assert_eq!(token.parse::<Token>().unwrap().authority, new);
    }
}
