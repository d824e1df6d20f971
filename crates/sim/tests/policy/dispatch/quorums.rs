//! From replicas to one result: BOINC's worked cases 7 to 10, and what a job's owner may do meanwhile.

use muster_ledger::Hold;
use muster_model::{
    Verdict::{Comparison, Inconclusive, Invalid, NoResult, Pending, Unchecked, Valid},
    api::{Fits, TaskChoice},
};

use super::*;

fn with_hosts<const N: usize>() -> (Scene, [NodeId; N]) {
    let mut scene = Scene::new(&[]);
    let hosts = std::array::from_fn(|at| scene.host(&format!("owner{at}")));
    (scene, hosts)
}

/// The hosts that hold a ticket, among `hosts`.
fn busy(scene: &Scene, hosts: &[NodeId]) -> Vec<NodeId> {
    hosts.iter().copied().filter(|&host| !scene.held(host).is_empty()).collect()
}

#[test]
fn replicas_go_to_other_owners_of_the_same_kind() {
    let mut scene = Scene::new(&[]);
    let on = |os, cpu| labelled(&[("os", os), ("cpu", cpu)]);
    scene.host_with("ada", on("linux", "intel"));
    let coarse = scene.offer(json!({"verify": {"same": ["os"]}}));
    let others = [("ada", on("linux", "intel")), ("bo", on("windows", "intel")), ("cy", hardware("cpus=1"))];
    let refusals = others.map(|(owner, hello)| {
        let host = scene.host_with(owner, hello);
        scene.misfit(host).0
    });
    assert_eq!(refusals, ["replica", "same", "label"]);
    let amd = scene.host_with("bo", on("linux", "amd"));
    assert_eq!(scene.held(amd), [coarse]);

    let mut scene = Scene::new(&[]);
    scene.host_with("ada", on("linux", "intel"));
    let fine = scene.offer(json!({"verify": {"same": ["os", "cpu"]}}));
    let amd = scene.host_with("bo", on("linux", "amd"));
    assert_eq!(scene.misfit(amd).0, "same");
    assert!(scene.why(fine).reason.contains("2 different owners with one os, cpu, and only 1 could"));
}

#[test]
fn a_late_result_completes_the_quorum() {
    let (mut scene, [prompt, late]) = with_hosts();
    scene.earn([prompt, late], 1);
    let job = scene.offer(json!({"verify": {}, "report_within": "1h"}));
    scene.succeeds(prompt);
    scene.pass(3_600);
    assert_eq!((scene.record(late).streak, scene.find(job).wanting(0)), (0, [1, 0]));
    scene.succeeds(late);
    assert_eq!((scene.state(job), scene.verdicts(job, 0)), (State::Succeeded, (vec![Valid, Valid], Some(1))));
}

#[test]
fn an_overdue_replica_is_replaced_and_holds_no_job_up() {
    let (mut scene, hosts @ [prompt, gone]) = with_hosts();
    let job = scene.offer(json!({"verify": {}, "report_within": "1h"}));
    scene.succeeds(prompt);
    scene.order(Command::Lose(gone));
    let third = scene.host("cy");
    scene.pass(3_599);
    assert_eq!(busy(&scene, &[third, gone]), [gone], "silence alone takes nothing from a volunteer");
    scene.pass(1);
    scene.succeeds(third);
    assert_eq!((scene.state(job), busy(&scene, &hosts)), (State::Succeeded, vec![]));
    assert_eq!(scene.verdicts(job, 0).0.iter().filter(|&&it| it == NoResult).count(), 1);
}

#[test]
fn disagreement_adds_one_replica_and_the_majority_wins() {
    let (mut scene, [p]) = with_hosts();
    let job = scene.offer(json!({"verify": {}}));
    let [q, tiebreak, spare] = ["bo", "cy", "di"].map(|owner| scene.host(owner));
    scene.ends(p, Conduct::Answers(1));
    assert_eq!(scene.verdicts(job, 0), (vec![Pending], None));
    scene.close(spare, true);
    scene.ends(q, Conduct::Answers(2));
    scene.close(spare, false);
    assert_eq!(
        (scene.verdicts(job, 0).0, busy(&scene, &[tiebreak, spare])),
        (vec![Inconclusive; 2], vec![tiebreak])
    );
    scene.ends(tiebreak, Conduct::Answers(2));
    assert_eq!(scene.verdicts(job, 0), (vec![Invalid, Valid, Valid], Some(2)));
    assert_eq!([p, q].map(|host| scene.record(host).streak), [0, 1]);
}

#[test]
fn three_errors_are_allowed_and_the_fourth_fails_the_task() {
    let (mut scene, hosts) = with_hosts::<6>();
    let job = scene.offer(json!({"verify": {}}));
    for _ in 0..4 {
        assert_eq!((scene.state(job), busy(&scene, &hosts).len()), (State::Running, 2));
        scene.ends(busy(&scene, &hosts)[0], Conduct::Fails);
    }
    assert_eq!((scene.state(job), busy(&scene, &hosts)), (State::Failed, vec![]));
    let message = scene.find(job).failures[0].1.ending.message().unwrap();
    assert_eq!(message, "more than 3 of the task's replicas failed");
}

#[test]
fn endless_disagreement_and_endless_silence_each_meet_their_limit() {
    let (mut scene, hosts) = with_hosts::<4>();
    scene.conduct.extend(hosts.map(|host| (host, Conduct::Answers(host.0))));
    let noisy = scene.job("user", 1, json!({"volunteers": true, "verify": {"max_successes": 3}}));
    scene.pass(10);
    assert_eq!((scene.state(noisy), scene.verdicts(noisy, 0)), (State::Failed, (vec![Unchecked; 4], None)));

    let limits = json!({"max_successes": 2, "max_total": 3, "max_errors": 0});
    let silent = scene.offer(json!({"verify": limits, "report_within": "1m"}));
    scene.pass(120);
    assert_eq!((scene.state(silent), scene.verdicts(silent, 0).0), (State::Failed, vec![NoResult; 3]));
    assert!(scene.find(silent).failures[0].1.ending.message().unwrap().ends_with("all of its 3 replicas"));
}

#[test]
fn a_task_that_fails_everywhere_fails_though_few_hosts_can_try() {
    let (mut scene, [host]) = with_hosts();
    scene.conduct.insert(host, Conduct::Fails);
    let job = scene.job("user", 1, json!({"volunteers": true, "verify": {"quorum": 1}}));
    scene.pass(10);
    assert_eq!((scene.state(job), scene.find(job).attempts), (State::Failed, 4));
}

#[test]
fn a_spare_replica_is_held_against_the_accepted_result() {
    let (mut scene, [ada, bo, slow]) = with_hosts();
    let job = scene.offer(json!({"count": 2, "max_running": 1, "verify": {"replicas": 3}}));
    [ada, bo].into_iter().for_each(|host| scene.succeeds(host));
    assert_eq!(scene.find(job).counts().succeeded, 1);
    scene.ends(slow, Conduct::Answers(1));
    assert_eq!(scene.verdicts(job, 0).0.iter().filter(|&&it| it == Invalid).count(), 1);
    // With the job's last result, nobody waits for the rest.
    [ada, bo].into_iter().for_each(|host| scene.succeeds(host));
    assert_eq!((scene.state(job), scene.held(slow)), (State::Succeeded, vec![]));
}

#[test]
fn faulty_cards_of_one_kind_cannot_confirm_each_other() {
    let mut scene = Scene::new(&[]);
    let faulty = ["ada", "bo", "cy"].map(|owner| scene.host_with(owner, labelled(&[("gpu_model", "x")])));
    scene.conduct.extend(faulty.map(|host| (host, Conduct::Answers(1))));
    let job =
        scene.job("user", 1, json!({"volunteers": true, "verify": {"replicas": 3, "differ": ["gpu_model"]}}));
    scene.pass(100);
    let why = scene.why(job);
    assert_eq!((why.state, why.groups[0].fits), (State::Running, Fits::Never));
    assert!(why.reason.contains("two values of gpu_model"), "{}", why.reason);

    for (owner, model) in [("di", "y"), ("ed", "z")] {
        scene.host_with(owner, labelled(&[("gpu_model", model)]));
    }
    scene.pass(100);
    assert_eq!(scene.verdicts(job, 0), (vec![Invalid, Invalid, Valid, Valid], Some(3)));
}

#[test]
fn on_the_clusters_own_agents_each_node_has_a_voice() {
    let mut scene = Scene::new(&["cpus=4"]);
    let job = scene.job("user", 10, json!({"count": 3, "verify": {}}));
    scene.pass(100);
    assert!(scene.why(job).reason.starts_with("a quorum needs results from 2 different owners, and only 1"));
    let other = scene.job("user", 10, json!({"cpus": 4}));
    assert_eq!(scene.running([job, other]), [0, 1], "a quorum that cannot be met keeps nothing idle");

    let liar = scene.join(hardware("cpus=1"));
    scene.conduct.insert(liar, Conduct::Answers(1));
    scene.pass(100);
    assert!(
        scene
            .why(job)
            .reason
            .starts_with("too few owners: no node could ever take another replica of task 0")
    );
    scene.join(hardware("cpus=1"));
    scene.pass(100);
    assert_eq!(scene.verdicts(job, 2), (vec![Valid, Invalid, Valid], Some(1)));
}

#[test]
fn results_that_differ_are_compared_on_a_trusted_node() {
    let (mut scene, [ada, bo]) = with_hosts();
    let job =
        scene.offer(json!({"requires": {"node": "host1|host2|host3"}, "verify": {"compare": ["./close"]}}));
    scene.ends(ada, Conduct::Answers(1));
    scene.ends(bo, Conduct::Answers(2));
    assert_eq!(busy(&scene, &[ada, bo]), []);
    assert!(scene.why(job).reason.starts_with("`compare` runs only on the cluster's own nodes"));

    let judge = scene.join(hardware("cpus=1"));
    scene.ends(judge, Conduct::Fails);
    let third = scene.host("cy");
    scene.ends(third, Conduct::Answers(3));
    // The first differs from the third as it did from the second, and those two agree.
    scene.ends(judge, Conduct::Fails);
    scene.succeeds(judge);
    let verdicts = vec![Invalid, Valid, Comparison, Valid, Comparison, Comparison];
    assert_eq!((scene.state(job), scene.verdicts(job, 0)), (State::Succeeded, (verdicts, Some(2))));
}

#[test]
fn what_depends_on_a_task_waits_for_its_quorum() {
    let (mut scene, [ada, bo]) = with_hosts();
    let own = scene.join(hardware("cpus=1"));
    let search = json!({"volunteers": true, "verify": {}, "requires": {"node": "host1|host2"}});
    let job = scene.job("user", FOR_EVER, json!({"groups": {"a": search, "b": {"after_each": ["a"]}}}));
    scene.succeeds(ada);
    assert_eq!(scene.held(own), []);
    scene.succeeds(bo);
    assert_eq!(scene.held(own), [job]);
}

#[test]
fn a_job_is_held_cancelled_and_retried_with_no_word_from_its_volunteers() {
    let (mut scene, hosts @ [ada, bo]) = with_hosts();
    scene.close(bo, true);
    let job = scene.offer(json!({"count": 2, "verify": {}}));
    scene.order(Command::Hold(job, Hold::Owner));
    scene.close(bo, false);
    assert_eq!(busy(&scene, &hosts), [ada]);
    scene.order(Command::Release(Some(vec![job]), Hold::Owner));
    scene.succeeds(ada);

    let second = TaskChoice { group: None, tasks: Some("1".parse().unwrap()) };
    scene.apply(Command::CancelTasks(job, second.into())).unwrap();
    assert_eq!((scene.find(job).counts().cancelled, busy(&scene, &hosts)), (1, vec![bo]));
    scene.apply(Command::Cancel(job)).unwrap();
    assert_eq!((scene.state(job), scene.verdicts(job, 0).0), (State::Cancelled, vec![Unchecked, NoResult]));
    assert_eq!(hosts.map(|host| scene.record(host).tally.errors), [0, 0]);

    scene.settle();
    let archived = Some(scene.find(job).clone().into());
    scene.order(Command::Retry { job, key: None, archived });
    assert_eq!(scene.verdicts(job, 0), (vec![Unchecked, NoResult, Valid, Valid], Some(3)));
}

#[test]
fn an_array_stays_a_few_ranges_and_one_owner_runs_only_so_far_ahead() {
    let (mut scene, [_]) = with_hosts();
    scene.audits = false;
    let job = scene.job("user", 1, json!({"volunteers": true, "count": 1_000_000, "verify": {}}));
    scene.pass(5_000);
    assert_eq!(scene.find(job).attempts, muster_model::limits::LEAD as u64);

    let (liar, _) = (scene.host("bo"), scene.host("cy"));
    scene.conduct.insert(liar, Conduct::Answers(1));
    scene.pass(500);
    let job = scene.find(job);
    assert!(job.counts().succeeded > 400 && job.groups[0].runs(0..u32::MAX).count() < 10);
}
