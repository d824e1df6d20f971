//! Losing the leader, the majority or all of three servers loses nothing and stops no task.

use std::{
    fs,
    io::{self, Read, Write},
    net::{Shutdown, TcpListener, TcpStream},
    thread,
};

use muster_model::ConnectionString;

use crate::harness::*;

/// Does `harm` to the leader under load, and `mend`s it once another has taken over. Twice.
fn commands_ride_through(harm: impl Fn(&mut Daemon), mend: impl Fn(&mut Daemon)) {
    let mut cluster = Cluster::of_three_with_node();
    let (audience, load) = (Audience::gather(&cluster), Load::start(&cluster));
    for _ in 0..2 {
        let leader = cluster.leader();
        harm(&mut cluster.servers[leader]);
        assert_ne!(cluster.leader(), leader);
        load.until_progress();
        audience.until_progress();
        mend(&mut cluster.servers[leader]);
        cluster.until_status("it is back", |status| status.may_fail == 1);
    }
    load.finish();
    audience.finish();
}

#[test]
fn commands_ride_through_a_kill_of_the_leader() {
    commands_ride_through(Daemon::kill, Daemon::start);
}

#[test]
fn commands_ride_through_a_freeze_of_the_leader() {
    commands_ride_through(|leader| leader.signal(Signal::STOP), |leader| leader.signal(Signal::CONT));
}

#[test]
fn commands_ride_through_a_rolling_restart() {
    let mut cluster = Cluster::of_three_with_node();
    let (audience, load) = (Audience::gather(&cluster), Load::start(&cluster));
    for server in cluster.voters::<3>() {
        cluster.servers[server].stop();
        load.until_progress();
        cluster.servers[server].start();
        cluster.until_status("it is back", |status| status.may_fail == 1);
    }
    load.finish();
    audience.finish();
}

#[test]
fn commands_ride_through_a_restart_of_all_servers_at_once() {
    let mut cluster = Cluster::of_three_with_node();
    let (audience, load) = (Audience::gather(&cluster), Load::start(&cluster));
    for end in [Daemon::kill, Daemon::stop] {
        load.until_progress();
        cluster.servers.iter_mut().for_each(|server| end(server));
        cluster.servers.iter_mut().for_each(|server| server.start());
    }
    load.until_progress();
    load.finish();
    audience.finish();
}

#[test]
fn a_leader_that_is_shut_down_hands_over_and_one_that_is_killed_is_missed_at_once() {
    let mut cluster = Cluster::of_three();
    let mut is_missed_after = |end: fn(&mut Daemon)| {
        cluster.until_in_step(0..3);
        let [leader, followers @ ..] = cluster.voters::<3>();
        let misses =
            |cluster: &Cluster| followers.map(|it| cluster.servers[it].log().matches("is gone").count());
        let before = misses(&cluster);
        end(&mut cluster.servers[leader]);
        assert_ne!(cluster.leader(), leader);
        cluster.servers[leader].start();
        misses(&cluster) != before
    };
    in_one_of_a_few_tries("the followers saw the leader die", || is_missed_after(Daemon::kill));
    in_one_of_a_few_tries("the leader handed over first", || !is_missed_after(Daemon::stop));
}

#[test]
fn servers_whose_syncs_take_longer_than_an_election_still_elect_a_leader() {
    let mut cluster = Cluster::of_three();
    let job = cluster.submit("", "true");
    cluster.servers.iter_mut().for_each(|server| server.kill());
    for server in &mut cluster.servers {
        server.start_with(|server| server.shimmed(muster_shim::SYNC_DELAY_VARIABLE, "300"));
    }
    job.cancel();
    assert_eq!(job.state(), State::Cancelled);
}

#[test]
fn a_deposed_leader_that_wakes_alone_answers_nothing_stale() {
    let mut cluster = Cluster::of_three();
    let job = cluster.submit("", "true");
    let [deposed, others @ ..] = cluster.voters::<3>();
    cluster.servers[deposed].signal(Signal::STOP);
    job.cancel();
    others.iter().for_each(|&other| cluster.servers[other].signal(Signal::STOP));
    cluster.servers[deposed].signal(Signal::CONT);
    let http = cluster.admin_at(deposed);
    for route in ["GET /v1/jobs/1", "GET /v1/status", "POST /v1/jobs/1/retry"] {
        assert_eq!(http.call(route, "").0, 503, "{route}");
    }
    others.iter().for_each(|&other| cluster.servers[other].signal(Signal::CONT));
    assert_eq!(http.get("/v1/jobs/1")["state"], "cancelled");
}

#[test]
fn with_no_majority_commands_say_so_and_tasks_carry_on_and_are_recorded_once() {
    let mut cluster = Cluster::of_three_with_node();
    let gate = cluster.gate();
    let job = cluster.submit("--count 2", &format!("echo $$ >> pids; {gate}; echo $MUSTER_TASK >> runs"));
    let tasks: [Pid; 2] = cluster.until_pids("pids");
    let [_, followers @ ..] = cluster.voters::<3>();
    followers.iter().for_each(|&follower| cluster.servers[follower].kill());
    for command in ["jobs --connect-timeout 2s", "node drain nothing --connect-timeout 2s"] {
        cluster.muster(command).fails(3, "no majority of the servers");
    }
    gate.open();
    tasks.into_iter().for_each(Pid::until_dead);
    cluster.assert_each_ran_once("runs", 2);
    cluster.servers[followers[0]].start();
    assert_eq!(job.succeeds().attempt_states(), [AttemptState::Succeeded; 2]);
    cluster.assert_each_ran_once("runs", 2);
}

#[test]
fn every_task_of_a_fast_array_runs_once_however_often_the_leader_is_killed() {
    const TASKS: usize = 1_000;
    let mut cluster = Cluster::of_three_with_node();
    let job = cluster.submit(&format!("--count {TASKS}"), "echo $MUSTER_TASK >> runs");
    for progress in (1..TASKS).step_by(200) {
        cluster.until_lines("runs", progress);
        let leader = cluster.leader();
        cluster.servers[leader].crash_and_restart();
    }
    assert_eq!(job.succeeds().attempt_states(), [AttemptState::Succeeded; TASKS]);
    cluster.assert_each_ran_once("runs", TASKS);
}

/// Passes on a TLS handshake and a request, and hangs up in place of the reply.
fn drop_the_reply(client: TcpStream, mut server: TcpStream) -> io::Result<()> {
    let mut flight = vec![0; 1 << 16];
    for (mut from, mut to) in [(&client, &server), (&server, &client)] {
        let length = from.read(&mut flight)?;
        to.write_all(&flight[..length])?;
    }
    let (mut from, mut to) = (client.try_clone()?, server.try_clone()?);
    thread::spawn(move || io::copy(&mut from, &mut to));
    let _ = server.read_exact(&mut [0]);
    client.shutdown(Shutdown::Both)
}

#[test]
fn a_submission_whose_reply_is_dropped_gets_the_same_id_from_the_next_leader() {
    let mut cluster = Cluster::of_three();
    let ada = cluster.add_user("ada");
    let (leader, connection) = (cluster.leader(), cluster.status().connection);
    let relay = TcpListener::bind("127.0.0.1:0").unwrap();
    let detour = vec![relay.local_addr().unwrap().to_string().parse().unwrap()];
    let detour = ConnectionString::new(connection.description(), connection.id(), detour).unwrap();
    fs::write(ada.cluster_file(), detour.to_string()).unwrap();

    let mut submit = ada.muster("submit -- true").spawn();
    relay.set_nonblocking(true).unwrap();
    until("the job is accepted", || {
        for client in relay.incoming().map_while(Result::ok) {
            let server = TcpStream::connect(cluster.servers[leader].address.to_string()).unwrap();
            thread::spawn(|| drop_the_reply(client, server));
        }
        !cluster.jobs().is_empty()
    });
    cluster.servers[leader].kill();
    assert!(submit.is_running());
    fs::write(ada.cluster_file(), connection.to_string()).unwrap();
    drop(relay);
    assert_eq!(submit.exits(0).text(), "1\n");
    assert_eq!(cluster.jobs().len(), 1);
}

#[test]
fn a_wait_runs_out_even_while_every_server_is_frozen() {
    let mut cluster = Cluster::without_nodes("");
    let job = cluster.submit("", "true");
    cluster.server().signal(Signal::STOP);
    job.muster("wait --connect-timeout 10m --timeout 1s").exits(4);
}
