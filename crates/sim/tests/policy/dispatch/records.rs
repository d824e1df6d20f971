//! Trust and quotas: BOINC's worked cases 11 and 12, and hosts that go bad.

use muster_model::{
    Cpus,
    Verdict::{Distrusted, Trusted, Valid},
};

use super::*;

fn adaptive(count: u32) -> Value {
    json!({"volunteers": true, "count": count, "verify": {"adaptive": true}})
}

#[test]
fn only_a_streak_of_ten_earns_spot_checks_and_only_checks_lengthen_it() {
    let mut scene = Scene::new(&[]);
    let pair @ [ada, bo] = [scene.host("ada"), scene.host("bo")];
    scene.earn(pair, 9);
    let checked = scene.job("user", 0, adaptive(1));
    assert_eq!(scene.verdicts(checked, 0).0, [Valid, Valid]);

    scene.earn(pair, 15);
    scene.close(bo, true);
    scene.audits = false;
    let job = scene.job("user", 0, adaptive(2_000));
    // With nobody to check them, those that were drawn are left.
    let drawn = scene.find(job).counts().pending;
    assert!((70..130).contains(&drawn), "{drawn} of 2,000 were drawn, and one in 20 should be");
    assert_eq!((scene.record(ada).streak, scene.record(ada).tally.trusted), (25, 2_000 - drawn));
}

#[test]
fn a_caught_host_has_its_unchecked_results_tried_again() {
    let mut scene = Scene::new(&[]);
    let pair @ [traitor, bo] = [scene.host("ada"), scene.host("bo")];
    scene.earn(pair, 30);
    scene.close(bo, true);
    scene.conduct.insert(traitor, Conduct::Answers(1));
    let job = scene.job("user", 0, adaptive(100));
    let task = (0..100).find(|&task| scene.verdicts(job, task).0 == [Trusted]).unwrap();
    assert!(scene.find(job).counts().succeeded > 80);

    scene.close(traitor, true);
    scene.host("cy");
    scene.close(bo, false);
    scene.pass(10);
    assert_eq!(scene.verdicts(job, task), (vec![Distrusted, Valid, Valid], Some(2)));
    let wrong = scene.ledger.files().accepted(muster_model::GroupId { job, number: 0 }, 0, u32::MAX).count();
    assert_eq!((scene.state(job), wrong), (State::Succeeded, 0));
    assert_eq!(scene.record(traitor).checked_one_in(), 1);
}

#[test]
fn a_result_that_is_passed_on_at_once_is_always_checked() {
    let mut scene = Scene::new(&[]);
    let pair = [scene.host("ada"), scene.host("bo")];
    scene.earn(pair, 30);
    let next = json!({"count": 20, "after_each": ["a"]});
    let job = scene.job("user", 0, json!({"groups": {"a": adaptive(20), "b": next}}));
    assert_eq!((scene.find(job).counts().succeeded, scene.find(job).attempts), (20, 40));
}

#[test]
fn errors_cut_the_quota_and_valid_results_restore_and_raise_it() {
    let mut scene = Scene::new(&[]);
    let host = scene.host_with("ada", buffering("cpus=4", 86_400));
    let quota = |scene: &Scene| scene.record(host).quota(Cpus(4_000));
    let job = scene.offer(json!({"count": 100}));
    assert_eq!((quota(&scene), scene.held(host).len(), scene.misfit(host).0), (32, 32, "quota".into()));
    (0..3).for_each(|_| scene.ends(host, Conduct::Fails));
    assert_eq!(quota(&scene), 20);
    scene.succeeds(host);
    assert_eq!(quota(&scene), 32);
    scene.succeeds(host);
    assert_eq!((quota(&scene), scene.held(host).len(), scene.find(job).counts().succeeded), (36, 36, 2));
}

#[test]
fn a_host_that_never_returns_a_good_result_comes_down_to_one_task_and_long_rests() {
    for conduct in [Conduct::Fails, Conduct::Answers(1)] {
        let mut scene = Scene::new(&[]);
        scene.audits = false;
        let bad = scene.host_with("ada", buffering("cpus=64", 86_400));
        scene.conduct.insert(bad, conduct);
        let good = ["bo", "cy"].map(|owner| scene.host_with(owner, hardware("cpus=64")));
        let job = scene.job("user", 10, json!({"volunteers": true, "count": 10_000, "verify": {}}));
        scene.pass(600);
        let given = |scene: &Scene| scene.record(bad).tally.errors + scene.record(bad).tally.invalid;
        let so_far = given(&scene);
        assert!(scene.record(bad).quota(Cpus(64_000)) == 1 && scene.held(bad).len() <= 1);
        scene.pass(1_200);
        assert!(given(&scene) - so_far < 10, "it was given {} more", given(&scene) - so_far);
        assert_eq!((scene.state(job), scene.record(good[0]).tally.invalid), (State::Succeeded, 0));
    }
}

#[test]
fn an_owners_tally_counts_valid_work_on_all_their_hosts_and_no_hosts_own_claim() {
    let mut scene = Scene::new(&[]);
    let (first, other) = (scene.host("ada"), scene.host("bo"));
    scene.offer(json!({"verify": {}}));
    scene.pass(10);
    scene.succeeds(other);
    scene.pass(1_000);
    scene.succeeds(first);
    scene.order(Command::RemoveNode { node: first, force: false });

    let (second, liar) = (scene.host("ada"), scene.host("cy"));
    scene.offer(json!({"estimate": "1m", "verify": {"replicas": 3}}));
    scene.ends(liar, Conduct::Answers(1));
    [second, other].into_iter().for_each(|host| scene.succeeds(host));
    let tally = |name: &str| scene.ledger.volunteers().find(|(_, it)| it.name == name).unwrap().1.tally;
    assert_eq!((tally("ada").valid, tally("ada").credit), (2, Span::seconds(70)));
    assert_eq!((tally("cy").invalid, tally("cy").credit), (1, Span(0)));
}

/// A trusted host that is the only open one, and a second that could check it.
fn with_trusted_host(seed: u8) -> (Scene, [NodeId; 2]) {
    let mut scene = Scene::new(&[]);
    scene.draw_from(muster_model::Digest([seed; 16]));
    let pair = [scene.host("ada"), scene.host("bo")];
    scene.earn(pair, 10);
    scene.close(pair[1], true);
    (scene, pair)
}

#[test]
fn nothing_shows_that_a_task_is_drawn_until_its_result_is_in() {
    let (mut scene, [ada, _]) = with_trusted_host(0);
    let spy = scene.host("ada");
    scene.close(spy, true);
    let is_drawn = |_: &u32| {
        let job = scene.job("user", FOR_EVER, adaptive(1));
        assert_eq!((scene.held(ada), scene.why_node(spy).work.len()), (vec![job], 0));
        scene.succeeds(ada);
        scene.state(job) == State::Running
    };
    assert!((0..100).find(is_drawn).is_some());
    assert_eq!(scene.why_node(spy).work.len(), 1);
}

#[test]
fn the_check_that_catches_a_host_does_not_pass_its_lies_on() {
    let with_one_drawn = |seed| {
        let (mut scene, pair) = with_trusted_host(seed);
        scene.conduct.insert(pair[0], Conduct::Answers(1));
        let job = scene.job("user", 0, json!({"groups": {"a": adaptive(10), "b": {"after": ["a"]}}}));
        (scene.find(job).counts().succeeded == 9).then_some((scene, pair, job))
    };
    let (mut scene, [traitor, bo], job) = (0..50).find_map(with_one_drawn).unwrap();
    scene.close(traitor, true);
    scene.host("cy");
    scene.close(bo, false);
    scene.pass(10);
    let wrong = scene.ledger.files().accepted(muster_model::GroupId { job, number: 0 }, 0, u32::MAX).count();
    assert_eq!((scene.find(job).counts().succeeded, wrong), (10, 0));
}

#[test]
fn a_host_that_leaves_before_its_verdict_still_counts_in_its_owners_tally() {
    let mut scene = Scene::new(&[]);
    let [liar, bo, cy] = ["ada", "bo", "cy"].map(|owner| scene.host(owner));
    scene.offer(json!({"verify": {"replicas": 3}}));
    scene.ends(liar, Conduct::Answers(1));
    scene.succeeds(bo);
    [liar, bo].into_iter().for_each(|host| scene.order(Command::Leave(host)));
    scene.succeeds(cy);
    let tallies = scene.ledger.volunteers().map(|(_, it)| (it.tally.valid, it.tally.invalid));
    assert_eq!(Vec::from_iter(tallies), [(0, 1), (1, 0), (1, 0)]);
}

#[test]
fn a_restore_in_the_middle_of_a_quorum_keeps_results_and_records() {
    let (mut scene, [ada, bo]) = with_trusted_host(0);
    scene.close(bo, false);
    let job = scene.offer(json!({"verify": {}}));
    scene.succeeds(ada);
    let before = *scene.record(bo);
    scene.order(Command::Restore { token: muster_model::Digest([9; 16]), age: Span(0) });
    assert_eq!((scene.held(bo), *scene.record(bo)), (vec![], before));

    scene.order(Command::Release(None, muster_ledger::Hold::Admin));
    let cy = scene.host("cy");
    scene.pass(60);
    scene.succeeds(cy);
    assert_eq!(scene.state(job), State::Succeeded);
}
