//! Whose files a caller may read, and what an agent may send.

use muster_model::{
    codec,
    files::{Content, Entry, Page},
};
use serde_json::json;

use super::*;

/// Writes a page of one file, and returns the words by which curl sends it.
fn page(cluster: &Cluster, path: &str, size: usize, blocks: &[Checksum]) -> String {
    let content = Content::Blocks { size: size as u64, blocks: blocks.into() };
    cluster.write(
        "page",
        codec::encode(&Page::Entries(vec![Entry { path: path.into(), executable: false, content }])),
    );
    "@page".into()
}

#[test]
fn knowing_a_checksum_gives_another_user_nothing() {
    let (cluster, [ada, bob]) = Cluster::shared("");
    let job = copy(&ada, "", 1, MEDIUM);
    job.succeeds();
    bob.job(job.id).muster("fetch --to got").fails(1, "another user's");
    assert!(!bob.path("got").exists());
    assert_copied(&cluster.job(job.id), 1, MEDIUM);

    let (block, bobs) = (Checksum::of(&noise(1, MEDIUM)), copy(&bob, "", 2, MEDIUM));
    let [as_ada, as_bob] = [&ada, &bob].map(|user| cluster.http().bearing(&user.token()));
    let asked = json!([block]);
    assert_eq!(as_ada.insist("POST /v1/files/missing", &asked.to_string()), json!([]));
    assert_eq!(as_bob.insist("POST /v1/files/missing", &asked.to_string()), asked);
    assert_eq!(as_bob.call(&format!("GET /v1/jobs/{}/outputs/0-0-0/{block}", bobs.succeeds()), "").0, 404);
    let page = page(&cluster, "in", MEDIUM, &[block]);
    assert_eq!(as_bob.call("POST /v1/files", &page).0, 400);
    let root = as_ada.insist("POST /v1/files", &page)["root"].clone();
    let spec =
        json!({ "hold": true, "groups": { "a": { "command": "true", "staged": { "shared": root } } } })
            .to_string();
    assert_eq!([as_bob.call("POST /v1/jobs", &spec).0, as_ada.call("POST /v1/jobs", &spec).0], [400, 200]);
}

#[test]
fn an_agent_reads_and_sends_only_for_its_own_open_attempts() {
    let mut cluster = Cluster::with_node("");
    cluster.add_node("b", "");
    let gate = cluster.gate();
    (0..2).for_each(|task| put(&cluster, &format!("data/{task}"), noise(task, MEDIUM)));
    let flags = "--count 2 --max-running 1 --requires node=a --input data/{task} --output out --disk 1M";
    let job = cluster.submit(flags, &format!("{gate}; cp data/* out"));
    job.until_running(1);
    let tokens =
        ["a", "b"].map(|node| fs::read_to_string(cluster.agent(node).data.join("muster.token")).unwrap());
    let [own, other] = tokens.map(|token| cluster.http().bearing(token.trim_end()));
    let [first, second] = [0, 1].map(|task| Checksum::of(&noise(task, MEDIUM)));

    let listing = own.get("/v1/agent/inputs/1").to_string();
    assert!(listing.contains(&first.to_string()) && !listing.contains(&second.to_string()));
    let read = |block| format!("GET /v1/agent/inputs/1/0-0-/{block}");
    assert_eq!(
        [own.call(&read(first), "").0, own.call(&read(second), "").0, other.call(&read(first), "").0],
        [200, 404, 404]
    );

    // What the job's owner has uploaded is not the attempt's to name.
    let seal =
        |path, size, blocks: &[_]| own.call("POST /v1/files?ticket=1", &page(&cluster, path, size, blocks));
    assert_eq!(own.insist("POST /v1/files/missing?ticket=1", &json!([second]).to_string()), json!([second]));
    for ((status, problem), expected, cause) in [
        (seal("outputs/out", MEDIUM, &[second]), 400, "incomplete"),
        (seal("outputs/other", MEDIUM, &[second]), 400, "not among the task's outputs"),
        (seal("outputs/../../out", MEDIUM, &[second]), 400, "`..`"),
        (seal("outputs/out", 2 << 20, &[second]), 413, "limit of 1 MiB"),
        (own.call(&format!("PUT /v1/files/blocks/{first}?ticket=1"), "other bytes"), 400, "damaged"),
        (
            other.call(&format!("PUT /v1/files/blocks/{}?ticket=1", Checksum::of(b"x")), "x"),
            404,
            "no such attempt",
        ),
    ] {
        assert_eq!(status, expected, "{problem}");
        assert_contains(&problem.to_string(), cause);
    }

    gate.open();
    assert!(
        fetched(job.succeeds())
            .into_iter()
            .map(|(_, bytes)| bytes)
            .eq([0, 1].map(|task| noise(task, MEDIUM)))
    );
    assert_eq!(own.call(&read(first), "").0, 404);
}
