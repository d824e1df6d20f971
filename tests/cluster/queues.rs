//! Queues, with their shares and limits.

use muster_model::{
    Amount, Cpus, Span,
    api::{JobSummary, QueueView},
};

use crate::harness::*;

fn queues<const N: usize>(cluster: &Cluster) -> [QueueView; N] {
    let queues: Vec<QueueView> = cluster.muster("queues").json();
    queues.try_into().unwrap()
}

#[test]
fn the_default_queue_has_the_share_that_the_others_leave() {
    let mut cluster = Cluster::with_node("--cpus 10");
    cluster.muster("queue set big --share 0.8 --max-time 1h --limit cpus=9,gpu=0 --evict").succeeds();
    cluster.server().crash_and_restart();
    let [default, big] = queues(&cluster);
    assert_eq!([default.share, big.share], [Amount(200), Amount(800)]);
    assert_eq!(big.entitlement.cpus, Cpus(8000));
    assert_contains(&cluster.muster("queues").succeeds(), "max time 1h; limit cpus=9,gpu=0; evicts");

    let big: QueueView = cluster.muster("queue set big --max-time none --limit none --no-evict").json();
    assert_eq!(
        (big.share, big.max_time, big.limit, big.evict),
        (Amount(800), None, Default::default(), false)
    );
    cluster.muster("queue remove big").succeeds();
    assert_eq!(queues(&cluster).map(|queue| queue.share), [Amount::ONE]);
}

#[test]
fn mistakes_about_queues_are_named_and_change_nothing() {
    let cluster = Cluster::without_nodes("");
    cluster.muster("queue set big --share 0.8").succeeds();
    let before: [_; 2] = queues(&cluster);
    for (command, cause) in [
        ("queue set other --share 1.5", "above 1"),
        ("queue set other --share 0.3", "add up to more than 1"),
        ("queue set other --share -1", "from 0 to 1"),
        ("queue set default --share 0.1", "whatever share the others leave"),
        ("queue set a/b", "cannot name a queue"),
        ("queue set big --limit 8", "not a list of resources"),
        ("queue remove default", "cannot be removed"),
        ("queue remove bug", "the queues are default, big"),
        ("submit --queue bug -- true", "the queues are default, big"),
        ("jobs --queue bug", "there is no queue"),
        ("usage --queue bug", "there is no queue"),
    ] {
        cluster.muster(command).fails(2, cause);
    }
    let http = cluster.http().bearing(&cluster.token());
    assert_eq!(http.call("PATCH /v1/queues/other", r#"{"share": 2}"#).0, 400);
    assert_eq!((queues(&cluster), cluster.jobs()), (before, vec![]));
}

#[test]
fn an_idle_share_is_lent_and_comes_back_as_tasks_end() {
    let cluster = Cluster::with_node("--cpus 4");
    cluster.muster("queue set big --share 0.75").succeeds();
    let gates = [cluster.gate(), cluster.gate()];
    let script = format!("if [ $MUSTER_TASK -lt 4 ]; then {}; else {}; fi", gates[0], gates[1]);
    let borrower = cluster.submit("--count 20 --no-rerun", &script);
    borrower.until_running(4);
    let owner = cluster.submit("--count 20 --no-rerun --queue big", &gates[1].to_string());
    gates[0].open();
    until("the first tasks have ended", || borrower.detail().summary.tasks.succeeded == 4);
    owner.until_running(3);
    borrower.until_running(1);
    let figures = queues(&cluster).map(|queue| (queue.held.cpus, queue.jobs.tasks_pending));
    assert_eq!(figures, [(Cpus(1000), 15), (Cpus(3000), 17)]);
}

#[test]
fn limits_bound_a_queue_and_each_of_its_users_until_they_are_lifted() {
    let (cluster, [ada, bob]) = Cluster::shared("--cpus 8");
    cluster.muster("queue set small --limit cpus=3 --user-limit cpus=2").succeeds();
    let gate = cluster.gate();
    let adas = ada.submit("--queue small --count 4", &gate.to_string());
    adas.until_running(2);
    let bobs = bob.submit("--queue small --count 4", &gate.to_string());
    bobs.until_running(1);
    assert_contains(&bobs.why().reason, "the limit of queue small leaves 0 cpus");
    ada.submit("--cpus 5", "true").succeeds();

    cluster.muster("queue set small --limit none").succeeds();
    bobs.until_running(2);
    assert_contains(&adas.why().reason, "for each user");
    cluster.muster("queue set small --user-limit none").succeeds();
    adas.until_running(4);
    bobs.until_running(4);
}

#[test]
fn the_longest_time_limit_is_also_the_default() {
    let cluster = Cluster::with_node("");
    cluster.muster("queue set brief --max-time 1s").succeeds();
    cluster.muster("submit --queue brief --time 2s -- true").fails(2, "past the longest time limit");
    let job = cluster.submit("--queue brief", "sleep 600");
    assert_eq!(job.ends(State::Failed).attempt_states(), [AttemptState::TimedOut]);
    assert_eq!(job.detail().groups[0].time, Some(Span::seconds(1)));
}

#[test]
fn a_queue_goes_only_once_its_jobs_have_finished_and_they_stay_on_record() {
    let cluster = Cluster::without_nodes("");
    cluster.muster("queue set old").succeeds();
    let [inside, _] = ["--queue old", ""].map(|flags| cluster.submit(flags, "true"));
    let listed = |flags: &str| {
        let jobs: Vec<JobSummary> = cluster.muster("jobs --queue old").words(flags).json();
        Vec::from_iter(jobs.iter().map(|job| job.id.0))
    };
    assert_eq!(listed(""), [inside.id]);
    cluster.muster("queue remove old").fails(1, "has unfinished jobs");
    inside.cancel();
    cluster.muster("queue remove old").succeeds();
    assert_eq!((listed(""), listed("--all")), (vec![], vec![inside.id]));
    cluster.muster("submit --queue old -- true").fails(2, "there is no queue");
}
