//! Which version of an app each node runs.

use muster_model::api::ProblemCode;

use super::*;

fn on(arch: &str) -> Hello {
    labelled(&[("arch", arch)])
}

#[test]
fn each_node_runs_the_best_version_that_suits_it() {
    let mut scene = Scene::new(&[]);
    let x86 = json!({"arch": "x86_64"});
    scene.publish("fold", json!({"requires": x86, "speed": 3}));
    scene.publish("fold", json!({"requires": x86, "resources": {"gpu": 1}, "speed": 20}));
    scene.publish("fold", json!({"requires": x86}));
    scene.publish("fold", json!({"requires": x86, "beta": true}));
    scene.offer(json!({"app": "fold", "count": 10}));

    let plain = scene.host_with("ada", on("x86_64"));
    let beta = Wishes { beta: true, ..Wishes::default() };
    let daring = scene.host_with("bo", Hello { wishes: Some(beta.into()), ..on("x86_64") });
    let with_card = scene.host_with("cy", Hello { labels: on("x86_64").labels, ..hardware("cpus=2,gpu=1") });
    let arm = scene.host_with("di", on("aarch64"));
    assert_eq!(
        [plain, daring, with_card].map(|host| scene.versions_on(host)),
        [vec![3], vec![4], vec![2, 3]]
    );
    assert_eq!(scene.ledger.node(with_card).unwrap().used(), "cpus=2,gpu=1".parse().unwrap());
    assert_eq!(scene.misfit(arm).0, "version");

    scene.publish("fold", json!({"requires": {"arch": "aarch64"}}));
    assert_eq!(scene.versions_on(arm), [5], "a job that waits takes up what is published");
    scene.order(Command::Withdraw("fold".into(), Some(3)));
    scene.succeeds(plain);
    assert_eq!(scene.versions_on(plain), [1]);
}

#[test]
fn a_beta_app_needs_consent_also_on_the_clusters_own_nodes() {
    let mut scene = Scene::new(&["cpus=1"]);
    scene.publish("new", json!({"beta": true}));
    let job = scene.job("user", FOR_EVER, json!({"app": "new"}));
    assert_eq!(scene.misfit(NodeId(1)).0, "beta");
    assert!(scene.why(job).reason.contains("--beta"));
    scene.join(wishing("cpus=1", Wishes { beta: true, ..Wishes::default() }));
    assert_eq!(scene.nodes_of(job), [2]);
}

#[test]
fn a_task_keeps_its_version_on_request_though_that_is_superseded() {
    let mut scene = Scene::new(&[]);
    scene.publish("fold", json!({"requires": {"arch": "x86_64"}}));
    scene.host_with("ada", on("x86_64"));
    scene.offer(json!({"app": "fold", "verify": {"same_version": true}}));
    scene.publish("fold", json!({"requires": {"arch": "x86_64"}, "speed": 2}));
    scene.publish("fold", json!({"requires": {"arch": "aarch64"}}));
    let arm = scene.host_with("bo", on("aarch64"));
    assert_eq!(scene.misfit(arm).0, "version");
    let x86 = scene.host_with("bo", on("x86_64"));
    assert_eq!(scene.versions_on(x86), [1]);
}

#[test]
fn errors_alone_tie_a_task_to_no_kind_of_host() {
    let mut scene = Scene::new(&[]);
    let arm = scene.host_with("ada", on("aarch64"));
    let job = scene.offer(json!({"verify": {"same": ["arch"]}}));
    let others = ["bo", "cy"].map(|owner| scene.host_with(owner, on("x86_64")));
    scene.ends(arm, Conduct::Fails);
    assert_eq!(others.map(|host| scene.held(host)), [[job], [job]]);
}

#[test]
fn each_node_runs_one_task_of_a_non_cpu_intensive_app_beside_all_its_cpus() {
    let mut scene = Scene::new(&["cpus=1"]);
    let host = scene.host_with("ada", buffering("cpus=1", 1));
    scene.publish("sensor", json!({"non_cpu_intensive": true}));
    let busy = scene.offer(json!({"count": 2}));
    let sensors = scene.offer(json!({"app": "sensor", "count": 5}));
    assert_eq!([NodeId(1), host].map(|node| scene.held(node)), [[busy, sensors], [busy, sensors]]);
    assert_eq!(scene.misfit(host).0, "one_per_node");
    scene.succeeds(host);
    assert_eq!(scene.held(host), [sensors], "a free cpu brings no second");
}

#[test]
fn an_app_outlives_the_jobs_that_run_it_and_a_repeat_publishes_nothing() {
    let mut scene = Scene::new(&[]);
    scene.publish("fold", json!({}));
    scene.publish("fold", json!({}));
    assert_eq!(scene.ledger.app("fold").unwrap().versions().count(), 1);
    let job = scene.offer(json!({"app": "fold"}));
    assert_eq!(scene.apply(Command::Withdraw("fold".into(), None)).unwrap_err().code, ProblemCode::Conflict);
    scene.order(Command::Cancel(job));
    scene.order(Command::Withdraw("fold".into(), None));
    let spec = serde_json::from_value(json!({"groups": {"main": {"app": "fold"}}})).unwrap();
    assert!(scene.submit(Rig::ADMIN, spec, Span(0)).unwrap_err().message.contains("there is no app"));
}
