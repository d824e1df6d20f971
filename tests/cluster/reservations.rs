//! Booking capacity, running in it, and keeping both through the loss of the leader.

use std::time::SystemTime;

use muster_model::{
    Cpus, Size, Span, Timestamp,
    api::{ReservationState, ReservationView, Why},
};

use crate::harness::*;

const TOMORROW: &str = "--arrival +1d --deadline +2d --duration 1h";

#[track_caller]
fn book(user: &Terminal, flags: &str) -> ReservationView {
    user.muster(&format!("reservation create {flags}")).json()
}

fn list(user: &Terminal, flags: &str) -> Vec<ReservationView> {
    user.muster(&format!("reservation list {flags}")).json()
}

#[track_caller]
fn update(user: &Terminal, id: &str, flags: &str) -> ReservationView {
    user.muster(&format!("reservation update {id} {flags}")).json()
}

/// Kills the leader, and brings it back once another has taken over.
fn fail_over(cluster: &mut Cluster) {
    let leader = cluster.leader();
    cluster.servers[leader].kill();
    assert_ne!(cluster.leader(), leader);
    cluster.servers[leader].start();
    cluster.until_status("it is back", |status| status.may_fail == 1);
}

#[test]
fn a_file_is_rehearsed_booked_once_listed_changed_and_deleted() {
    let cluster = Cluster::with_node("--cpus 8 --memory 8G");
    let times = "arrival = 'YEAR-01-08T09:00:00Z'\ndeadline = 'YEAR-01-08T12:00:00Z'";
    let stages = "[[stages]]\ncount = 4\nmemory = '1G'\nduration = '1h'\n[[stages]]\ncount = 8\nmemory = '1G'\nduration = '2h'";
    let year =
        (Timestamp::from(SystemTime::now()) + Span::seconds(800 * 86_400)).civil().strftime("%Y").to_string();
    let far = |text: &str| text.replace("YEAR", &year);
    cluster.write("paper.toml", far(&format!("name = 'paper'\norder = 'order'\n{times}\n{stages}")));
    let id = cluster.muster("reservation new-id").succeeds();
    let rehearsed = book(&cluster, "paper.toml --dry-run");
    assert_eq!(list(&cluster, ""), []);
    for _ in 0..2 {
        assert_eq!(cluster.muster(&format!("reservation create --id {id} paper.toml")).succeeds(), id);
    }
    cluster
        .muster(&format!("reservation create --id {id} paper.toml --prefer late"))
        .fails(1, "another definition");

    let shown: ReservationView = cluster.muster(&format!("reservation show {id}")).json();
    let steps: Vec<_> =
        shown.allocation.iter().map(|step| (step.end - step.start, step.cpus, step.memory)).collect();
    assert_eq!(
        steps,
        [
            (Span::seconds(3_600), Cpus(4_000), Size(4 << 30)),
            (Span::seconds(7_200), Cpus(8_000), Size(8 << 30))
        ]
    );
    assert_eq!((shown.state, &shown.allocation), (ReservationState::Booked, &rehearsed.allocation));
    cluster
        .muster("reservation create paper.toml")
        .fails(1, &far("would work is from YEAR-01-08T09:00:00Z to YEAR-01-08T14"));

    assert_eq!(list(&cluster, &far("--start YEAR-01-08T11:59:59Z")).len(), 1);
    assert_eq!(list(&cluster, &far("--start YEAR-01-08T12:00:00Z")), []);
    assert_eq!(list(&cluster, &far("--end YEAR-01-08T08:59:59Z")), []);
    cluster.muster("reservation list --start +2h --end +1h").fails(2, "before its start");
    assert_contains(
        &cluster.muster(&far("reservation list --start YEAR-01-08T09:00:00Z")).succeeds(),
        "▄▄██",
    );

    cluster
        .muster(&far(&format!("reservation update {id} --deadline YEAR-01-08T10:00:00Z")))
        .fails(2, "too short");
    assert_eq!(update(&cluster, &id, "--name thesis").allocation, shown.allocation);
    cluster.muster(&format!("reservation delete {id}")).succeeds();
    cluster.muster(&format!("reservation delete {id}")).fails(1, "there is no reservation");
}

#[test]
fn only_the_owner_or_an_admin_changes_one_and_an_admin_sets_the_limits() {
    let cluster = Cluster::without_nodes("");
    let [ada, bob] = ["ada", "bob"].map(|name| cluster.add_user(name));
    let mut cluster = cluster;
    cluster.add_node_by(cluster.sandbox.launcher(), &cluster.invite("agent --user ada"), "a", "--cpus 4");
    ada.muster(&format!("reservation create --cpus 3 {TOMORROW}")).fails(1, "2 cpus");
    cluster.muster("queue set default --user-peak 0.75").succeeds();
    book(&ada, &format!("--id r --cpus 3 {TOMORROW}"));

    for command in ["reservation update r --cpus 1", "reservation delete r", "submit --reservation r -- true"]
    {
        bob.muster(command).fails(1, "another user's");
    }
    update(&ada, "r", "--users bob");
    bob.submit("--reservation r", "true");
    assert_eq!(update(&cluster, "r", "--cpus 1").owner, "ada");
    cluster.muster("reservation delete r").succeeds();
    cluster.muster("queue set default --no-reservable").succeeds();
    ada.muster(&format!("reservation create {TOMORROW}")).fails(2, "not reservable");
}

#[test]
fn work_starts_on_time_on_a_full_cluster_whose_tasks_ignore_their_signal() {
    let cluster = Cluster::with_node("--cpus 3");
    let filler =
        cluster.submit("--count 3 --grace 1s", "trap '' TERM; echo >> up; while :; do sleep 1; done");
    cluster.until_lines("up", 3);
    // Its jobs are submitted well ahead, and then its time is brought near.
    book(&cluster, &format!("--id r --count 2 {TOMORROW}"));
    let job = cluster.submit("--reservation r --count 2", "true");
    assert_contains(&job.muster("why").json::<Why>().reason, "waits for reservation r");
    let start = update(&cluster, "r", "--arrival +3s --duration 1h").allocation[0].start;

    for attempt in job.succeeds().attempts() {
        assert!(attempt.started + Span::millis(100) >= start, "it started early, at {}", attempt.started);
        assert!(attempt.started - start < Span::seconds(1), "it started at {}, not {start}", attempt.started);
    }
    assert_eq!(filler.attempt_states().iter().filter(|&&state| state == AttemptState::Evicted).count(), 2);
}

#[test]
fn a_submit_an_update_and_a_delete_each_survive_the_leader() {
    let mut cluster = Cluster::of_three_with_node();
    let [submitted, _, _] =
        ["submitted", "updated", "deleted"].map(|id| book(&cluster, &format!("--id {id} {TOMORROW}")));
    let updated = update(&cluster, "updated", "--arrival +3d --deadline +4d");
    cluster.muster("reservation delete deleted").succeeds();
    fail_over(&mut cluster);
    assert_eq!(list(&cluster, ""), [submitted, updated]);
}

#[test]
fn a_new_leader_accepts_submits_and_updates_and_deletes_what_it_recovered() {
    let mut cluster = Cluster::of_three_with_node();
    let first = book(&cluster, "--id recovered --cpus 2 --arrival +1d --deadline +25h1m --duration 1h");
    book(&cluster, &format!("--id changed {TOMORROW}"));
    update(&cluster, "changed", "--duration 2h");
    fail_over(&mut cluster);

    let fresh = book(&cluster, &format!("--id fresh {TOMORROW}"));
    assert!(fresh.allocation[0].start >= first.allocation[0].end && fresh.accepted == 4);
    assert_eq!(update(&cluster, "recovered", "--cpus 1").allocation[0].cpus, Cpus::ONE);
    for id in ["recovered", "changed"] {
        cluster.muster(&format!("reservation delete {id}")).succeeds();
    }
    assert_eq!(list(&cluster, ""), [fresh]);
}

#[test]
fn after_a_failover_to_a_small_node_all_are_scaled_and_then_the_newest_suspended() {
    let mut cluster = Cluster::of_three();
    cluster.add_node("large", "--cpus 100 --memory 102400M");
    cluster.muster("queue set dedicated --share 0.8 --reservable").succeeds();
    for id in ["a", "b", "c"] {
        book(
            &cluster,
            &format!(
                "--id {id} --queue dedicated --count 4 --gang 1 --memory 1024M --duration 10m --deadline +11m"
            ),
        );
    }
    let until_shares = |cluster: &Cluster, expected: [f64; 3]| {
        eventually(&format!("the shares are {expected:?}"), || {
            Some(list(cluster, ""))
                .filter(|all| all.iter().zip(expected).all(|(it, share)| (it.share - share).abs() < 0.001))
        })
    };
    until_shares(&cluster, [0.05; 3]);

    cluster.agent("large").kill();
    fail_over(&mut cluster);
    cluster.muster("node remove large").succeeds();
    cluster.add_node("small", "--cpus 5 --memory 5120M");
    until_shares(&cluster, [1.0 / 3.0; 3]);

    cluster.muster("queue set dedicated --shrink-grace 0").succeeds();
    let newest = until_shares(&cluster, [1.0, 0.0, 0.0]).pop().unwrap();
    assert_eq!(newest.state, ReservationState::Suspended);
    assert_contains(&newest.reason.unwrap(), "capacity has shrunk");
    cluster.add_node("other", "--cpus 95 --memory 97280M");
    until_shares(&cluster, [0.05; 3]);
}
