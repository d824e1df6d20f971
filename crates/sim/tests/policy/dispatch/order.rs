//! What a host is given first, and what it cannot be given: BOINC's worked cases 1 to 6.

use super::*;

const GIB: f64 = (1u64 << 30) as f64;

/// Two reliable hosts, of which the second is closed.
fn with_reliable_host(hello: Hello) -> (Scene, NodeId) {
    let mut scene = Scene::new(&[]);
    let pair = [scene.host_with("ada", hello), scene.host("bo")];
    scene.earn(pair, 10);
    pair.into_iter().for_each(|host| scene.close(host, true));
    (scene, pair[0])
}

#[test]
fn retries_go_first_then_beta_then_what_others_could_not_take() {
    let beta = Wishes { beta: true, ..Wishes::default() };
    let (mut scene, reliable) = with_reliable_host(wishing("cpus=3,memory=8G", beta));
    scene.publish("new", json!({"beta": true}));
    let retried = scene.offer(json!({"estimate": "1h"}));
    let small = scene.host_with("cy", hardware("cpus=1,memory=1G"));
    scene.ends(small, Conduct::Fails);
    let hard = scene.offer(json!({"memory": "2G"}));
    scene.close(small, true);
    // Their numbers say the opposite of the order in which they go.
    let (plain, beta) = (scene.offer(json!({})), scene.offer(json!({"app": "new"})));
    let harder = scene.offer(json!({"memory": "2G"}));

    let ordinary = scene.host_with("di", hardware("cpus=1,memory=8G"));
    assert_eq!(scene.held(ordinary), [hard], "no retry and no beta, and the hard before the plain");
    scene.close(reliable, false);
    assert_eq!(scene.held(reliable), [retried, beta, harder]);
    scene.succeeds(ordinary);
    assert_eq!(scene.held(ordinary), [plain]);
}

#[test]
fn priority_comes_before_that_order_and_other_apps_come_last() {
    let mut scene = Scene::new(&[]);
    for (app, is_beta) in [("x", false), ("y", true), ("z", false)] {
        scene.publish(app, json!({"beta": is_beta}));
    }
    let other = scene.offer(json!({"app": "z", "priority": 9}));
    let [chosen, beta, urgent] =
        [json!({"app": "x"}), json!({"app": "y"}), json!({"app": "x", "priority": 3})]
            .map(|it| scene.offer(it));
    let wishes = Wishes { apps: ["x".into(), "y".into()].into(), beta: true, ..Wishes::default() };
    let host = scene.host_with("ada", wishing("cpus=4", Wishes { fallback: true, ..wishes.clone() }));
    assert_eq!(scene.held(host), [urgent, beta, chosen, other]);

    scene.offer(json!({"app": "z"}));
    let choosy = scene.host_with("bo", wishing("cpus=4", wishes));
    assert_eq!((scene.held(choosy), scene.misfit(choosy).0), (vec![], "app".into()));
}

#[test]
fn a_host_is_given_the_tasks_whose_inputs_it_holds() {
    let mut scene = Scene::new(&[]);
    let (owner, root) = (scene.user("user"), muster_model::files::Checksum::of(b"table"));
    let bundle = muster_model::files::Bundle { space: muster_model::files::Space::User(owner), root };
    scene.order(Command::Store(
        muster_ledger::Upload { bundle, holders: vec![], sender: None, findings: None }.into(),
    ));
    let with_table = json!({"inputs": ["table"], "staged": {"shared": root}});
    let host = scene.host("ada");
    scene.offer(with_table.clone());
    let (_older, local) = (scene.offer(json!({})), scene.offer(with_table));
    scene.succeeds(host);
    assert_eq!(scene.held(host), [local]);
}

#[test]
fn owners_share_volunteers_evenly_however_much_each_has_waiting() {
    let mut scene = Scene::new(&[]);
    let jobs = [("ann", 1_000_000), ("ben", 100)]
        .map(|(owner, count)| (owner, json!({"volunteers": true, "verify": {"quorum": 1}, "count": count})));
    scene.audits = false;
    let jobs = jobs.map(|(owner, keys)| scene.job(owner, FOR_EVER, keys));
    scene.host_with("ada", hardware("cpus=8"));
    assert_eq!(scene.running(jobs), [4, 4]);
}

#[test]
fn memory_is_judged_for_each_task_and_summed_only_over_those_that_run() {
    let mut scene = Scene::new(&[]);
    let host = scene.host_with("ada", buffering("cpus=2,memory=6G", 3_600));
    let job = scene.offer(json!({"count": 2, "memory": "6G"}));
    assert_eq!((scene.held(host), scene.running([job])), (vec![job, job], [1]));
    scene.offer(json!({"memory": "6.5G"}));
    assert_eq!(scene.misfit(host), ("memory".into(), Some(6.5 * GIB), Some(6.0 * GIB)));
}

#[test]
fn disk_is_summed_over_the_whole_buffer() {
    let mut scene = Scene::new(&[]);
    let mut hello = buffering("cpus=1", 3_600);
    hello.capacity.disk = "16G".parse().unwrap();
    let host = scene.host_with("ada", hello);
    scene.offer(json!({"count": 3, "disk": "7G"}));
    assert_eq!(scene.held(host).len(), 2);
    assert_eq!(scene.misfit(host), ("disk".into(), Some(7.0 * GIB), Some(2.0 * GIB)));
}

#[test]
fn a_task_must_be_due_back_in_time_at_the_measured_speed() {
    let mut scene = Scene::new(&[]);
    let host = scene.host_with("ada", buffering("cpus=2", 86_400));
    scene.offer(json!({"estimate": "100s"}));
    scene.pass(250);
    scene.succeeds(host);
    assert_eq!(scene.record(host).speed(), 0.4);

    scene.offer(json!({"count": 3, "estimate": "1800s", "report_within": "7000s"}));
    assert_eq!(scene.held(host).len(), 2);
    assert_eq!(scene.misfit(host), ("deadline".into(), Some(9_000.0), Some(7_000.0)));
}

#[test]
fn a_host_that_holds_nothing_gets_one_task_whatever_its_speed() {
    let mut scene = Scene::new(&[]);
    let host = scene.host_with("ada", hardware("cpus=2"));
    scene.offer(json!({"count": 2, "estimate": "2h", "report_within": "1h"}));
    assert_eq!((scene.held(host).len(), scene.misfit(host).0), (1, "deadline".into()));
}

#[test]
fn a_retry_goes_to_a_reliable_host_with_less_time() {
    for (estimate, bound) in [("4000s", 10_000), ("6000s", 12_000), ("30000s", 40_000)] {
        let (mut scene, reliable) = with_reliable_host(hardware("cpus=1"));
        let silent = scene.host("cy");
        let job = scene.offer(json!({"estimate": estimate, "report_within": "40000s"}));
        scene.pass(40_000);
        let newcomer = scene.host("di");
        assert_eq!((scene.record(silent).tally.timeouts, scene.misfit(newcomer).0), (1, "reliable".into()));
        scene.close(reliable, false);
        assert_eq!(scene.held(reliable), [job]);
        assert_eq!(scene.ledger.next_expiry(), Some(scene.now() + Span::seconds(bound)));
    }
}

#[test]
fn a_retry_waits_for_a_reliable_host_only_a_while() {
    let (mut scene, _) = with_reliable_host(hardware("cpus=1"));
    let failing = scene.host("cy");
    let job = scene.offer(json!({"estimate": "100s"}));
    scene.ends(failing, Conduct::Fails);
    let newcomer = scene.host("di");
    scene.pass(199);
    assert_eq!(scene.held(newcomer), []);
    scene.pass(1);
    assert_eq!((scene.held(newcomer), scene.held(failing)), (vec![job], vec![]));
}

#[test]
fn a_wide_task_is_not_starved_by_a_buffer_of_narrow_ones() {
    let mut scene = Scene::new(&[]);
    let host = scene.host_with("ada", buffering("cpus=2", 30));
    scene.job(
        "user",
        10,
        json!({"volunteers": true, "verify": {"quorum": 1}, "count": 100, "estimate": "10s"}),
    );
    let wide = scene.offer(json!({"cpus": 2, "priority": 1}));
    scene.pass(40);
    assert_eq!(scene.held(host), [wide]);
}
