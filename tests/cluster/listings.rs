//! Searching and paging on the server, and the summaries that stand in for long lists.

use muster_model::{
    api::{JobDetail, JobSummary},
    limits::TABLE_ROWS,
};
use serde_json::{Value, json};

use crate::harness::*;

fn column(rows: &Value, key: &str) -> Value {
    rows.as_array().unwrap().iter().map(|row| row[key].clone()).collect()
}

#[test]
fn jobs_are_searched_filtered_and_paged_from_either_end() {
    let (cluster, [ada, bob]) = Cluster::shared("--cpus 1");
    let first = ada.submit("--name Fold-α", "true").succeeds().detail().summary;
    bob.submit("--name unfold", "false").ends(State::Failed);
    ada.submit("--name train", "sleep 1000").until_running(1);
    bob.submit("--name fold --after 3", "true");

    let http = cluster.admin_at(0);
    let ids = |query: &str| column(&http.get(&format!("/v1/jobs?{query}")), "id");
    assert_eq!(ids("all=true&search=FOLD"), json!([1, 2, 4]));
    assert_eq!(ids("all=true&search=bob+fold&newest_first=true"), json!([4, 2]));
    assert_eq!(ids("all=true&search=%CE%91"), json!([1]), "a capital alpha finds a small one");
    assert_eq!(ids("all=true&search=3"), json!([3]));
    assert_eq!(ids("all=true&name=fold"), json!([4]));
    assert_eq!(ids("all=true&newest_first=true&after=4&limit=2"), json!([3, 2]));
    assert_eq!(
        (ids("state=running"), ids("state=pending"), ids("node=a")),
        (json!([3]), json!([4]), json!([3]))
    );
    assert_eq!(ids(&format!("all=true&until={}", first.submitted)), json!([1]));
    assert_eq!(ids("all=true&since=2200-01-01T00:00:00Z"), json!([3, 4]));
    assert_eq!(http.get("/v1/jobs/3")["followers"], json!([4]));
    assert_eq!(http.call(&format!("GET /v1/jobs?search={}", "x".repeat(300)), "").0, 400);
}

#[test]
fn a_listing_misses_no_job_between_its_stretches() {
    let cluster = Cluster::without_nodes("");
    let client = muster_client::Client::in_folder(&cluster.configuration()).unwrap();
    let spec = serde_json::from_value(json!({"groups": {"main": {"command": "true"}}})).unwrap();
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        for _ in 0..22 {
            let submit = async |_| {
                let id = client.submit(&spec, None).await.unwrap().id;
                if id.0.is_multiple_of(2) {
                    client.cancel(id).await.unwrap();
                }
            };
            futures_util::future::join_all((0..50).map(submit)).await;
        }
    });
    let ids = |query: &str| column(&cluster.admin_at(0).get(&format!("/v1/jobs?{query}")), "id");
    assert_eq!(ids("all=true"), Value::from_iter(1..=1_100));
    assert_eq!(ids("all=true&newest_first=true"), Value::from_iter((1..=1_100).rev()));
    assert_eq!(ids("state=cancelled"), Value::from_iter((2..=1_100).step_by(2)));
    assert_eq!(ids("all=true&newest_first=true&search=7"), json!([7]));
}

#[test]
fn a_long_table_shows_the_newest_jobs_and_says_so_while_json_has_them_all() {
    let cluster = Cluster::without_nodes("");
    let count = TABLE_ROWS as u64 + 3;
    let spec = r#"{"groups": {"main": {"command": "true"}}}"#;
    cluster.admin_at(0).repeat("POST /v1/jobs", spec, count as usize);
    let listed = |flags: &str| {
        let output = cluster.muster(&format!("jobs {flags}")).exits(0);
        let id = |line: &str| line.split(' ').next().unwrap().parse::<u64>().unwrap();
        (Vec::from_iter(output.text().lines().skip(1).map(id)), output.stderr)
    };
    let (ids, note) = listed("--state pending");
    assert_eq!(ids, Vec::from_iter(4..=count));
    assert!(note.starts_with("3 older jobs left out: --limit all "), "{note}");
    for limit in ["all".into(), count.to_string(), usize::MAX.to_string()] {
        assert_eq!(listed(&format!("--limit {limit}")), (Vec::from_iter(1..=count), String::new()));
    }
    assert_eq!(cluster.muster("jobs").json::<Vec<JobSummary>>().len() as u64, count);
    assert_contains(&cluster.muster("jobs --json --limit 2").exits(0).stderr, "older jobs left out");
    cluster.muster("jobs --limit 0").fails(2, "a number from 1, or `all`");

    // So many are asked for together. Each is reported in its turn, and a wrong one stops none.
    let ids = Vec::from_iter((1..=40).rev().map(|id| id.to_string()));
    let cancelled = cluster.muster("cancel 9999").args(&ids).exits(1).stderr;
    let expected: String = ids.iter().map(|id| format!("job {id} is cancelled\n")).collect();
    assert!(cancelled.contains("9999") && cancelled.ends_with(&expected), "{cancelled}");
    let waited = cluster.muster("wait").args(&ids).exits(1).stderr;
    assert_eq!(Vec::from_iter(waited.lines().map(|line| line.split(' ').nth(1).unwrap())), ids);

    let (ids, note) = listed("--state cancelled --limit 2");
    assert_eq!(ids, [39, 40]);
    assert!(note.starts_with("older jobs left out"), "{note}");
}

#[test]
fn a_long_pipeline_shows_its_first_groups_and_is_read_anew_after_a_retry() {
    let cluster = Cluster::without_nodes("");
    let groups = (0..=TABLE_ROWS).map(|number| format!("[groups.g{number}]\ncommand = 'true'\n"));
    let job = cluster.submit_file(&groups.collect::<String>());
    let shown = |flags: &str| {
        let output = cluster.muster(&format!("job 1 {flags}")).exits(0);
        (
            output.text().lines().filter(|line| line.starts_with('g') && line.ends_with("true")).count(),
            output.stderr,
        )
    };
    assert_eq!(shown("--limit all"), (TABLE_ROWS + 1, String::new()));
    let (rows, note) = shown("--");
    assert_eq!(rows, TABLE_ROWS);
    assert_contains(&note, "--limit all shows every group");
    assert_eq!(cluster.muster("job 1").json::<JobDetail>().groups.len(), TABLE_ROWS + 1);

    job.cancel();
    assert_eq!(job.detail().summary.name, "sh");
    for words in ["retry 1", "change 1 --name again", "cancel 1"] {
        cluster.muster(words).succeeds();
    }
    assert_eq!(job.detail().summary.name, "again");
}

#[test]
fn nodes_are_searched_and_paged_by_name() {
    let mut cluster = Cluster::without_nodes("");
    cluster.add_node("c", "--cpus 1 --label zone=West");
    cluster.add_node("a", "--cpus 1 --resource fpga=1");
    cluster.add_node("b", "--cpus 1 --label zone=west");
    cluster.muster("node drain b").succeeds();

    let http = cluster.admin_at(0);
    let names = |query: &str| column(&http.get(&format!("/v1/nodes?{query}")), "name");
    assert_eq!((names("limit=2"), names("limit=2&after=b")), (json!(["a", "b"]), json!(["c"])));
    assert_eq!((names("search=zone%3Dwest"), names("search=FPGA")), (json!(["b", "c"]), json!(["a"])));
    assert_eq!(names("state=draining"), json!(["b"]));
    assert_eq!(http.get("/v1/nodes/c")["labels"]["zone"], "West");
}

#[test]
fn a_million_tasks_are_mapped_in_a_few_buckets_and_their_use_is_recorded() {
    let cluster = Cluster::with_node("--cpus 2");
    let job = cluster.submit_file(
        "[groups.first]\narray = '10-30:10'\ncommand = 'test $MUSTER_TASK != 20'\n\
         [groups.many]\ncount = 999_997\ncommand = 'sleep 1000'",
    );
    until("only the sleepers run", || {
        let tasks = job.detail().summary.tasks;
        (tasks.finished(), tasks.running) == (3, 2)
    });
    let http = cluster.admin_at(0);
    let map = |query: &str| http.get(&format!("/v1/jobs/1/map?{query}"));
    let counts = |pending, running, succeeded, failed| json!({"pending": pending, "running": running, "succeeded": succeeded, "failed": failed, "cancelled": 0});

    let whole = map("limit=3");
    assert_eq!(
        column(&whole, "tasks"),
        json!([counts(333_329, 2, 2, 1), counts(333_334, 0, 0, 0), counts(333_332, 0, 0, 0)])
    );
    assert_eq!(whole[0]["first"], json!({"group": "first", "index": 10}));
    assert_eq!(whole[2]["last"], json!({"group": "many", "index": 999_996}));
    assert_eq!(
        column(&map("offset=1&count=3"), "tasks"),
        json!([counts(0, 0, 0, 1), counts(0, 0, 1, 0), counts(0, 1, 0, 0)])
    );
    assert_eq!(map("offset=18446744073709551615"), json!([]));
    assert_eq!(column(&http.get("/v1/jobs/1?groups=1")["groups"], "name"), json!(["first"]));

    let status = http.get("/v1/status?brief=true");
    assert_eq!((&status["jobs"]["tasks_pending"], &status["clients"]["count"]), (&json!(999_995), &json!(0)));
    let point = eventually("a sample is taken", || {
        let trend = http.get("/v1/trend?period=1m");
        trend["points"].as_array()?.last().filter(|point| point["tasks_pending"] == 999_995.0).cloned()
    });
    assert_eq!((&point["held"]["cpus"], &point["offered"]["cpus"]), (&json!(2.0), &json!(2.0)));
    assert_eq!(http.call("GET /v1/trend?period=8d", "").0, 400);
}

#[test]
fn a_map_misses_no_task_between_its_stretches() {
    let cluster = Cluster::without_nodes("");
    cluster.submit("--count 40000", "true");
    let http = cluster.admin_at(0);
    assert_eq!(http.call("POST /v1/jobs/1/cancel-tasks", r#"{"tasks": "0-39999:2"}"#).0, 200);
    let counts = column(&http.get("/v1/jobs/1/map?limit=4"), "tasks");
    assert_eq!(column(&counts, "pending"), Value::from_iter([5_000; 4]));
    assert_eq!(column(&counts, "cancelled"), Value::from_iter([5_000; 4]));
}

#[test]
fn volunteers_are_paged_by_name_with_as_many_hosts_as_are_asked_for() {
    let mut cluster = Cluster::without_nodes("");
    let [_, invite, _] = ["cy", "ada", "bo"].map(|name| cluster.invite(&format!("volunteer {name}")));
    for host in ["tower", "laptop"] {
        cluster.add_node_by(cluster.sandbox.launcher(), &invite, host, "--cpus 1 --no-sandbox");
    }
    let http = cluster.admin_at(0);
    let page = |query: &str| http.get(&format!("/v1/volunteers?{query}"));
    let names = |query| column(&page(query), "name");
    assert_eq!((names("limit=2"), names("after=ada")), (json!(["ada", "bo"]), json!(["bo", "cy"])));
    assert_eq!(
        [names("name=bo"), names("name=b"), names("name=bo&after=bo")],
        [json!(["bo"]), json!([]), json!([])]
    );
    assert_eq!(column(&page("")[0]["hosts"], "name"), json!(["laptop", "tower"]));
    assert_eq!(column(&page("hosts=1")[0]["hosts"], "name"), json!(["laptop"]));
    assert_eq!(column(&page("hosts=1"), "host_count"), json!([2, 0, 0]));

    cluster.muster("node remove laptop").succeeds();
    assert_eq!(column(&page("")[0]["hosts"], "name"), json!(["tower"]));
}
