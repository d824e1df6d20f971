//! Files in an S3 bucket, on a real server. All of it runs where there is no network but loopback.

use std::env;

use serde_json::json;

use super::*;

const STORE: &str = "--store s3://files/muster --store-endpoint http://127.0.0.1:8333";
const KEYS: [(&str, &str); 2] = [("AWS_ACCESS_KEY_ID", "id"), ("AWS_SECRET_ACCESS_KEY", "secret")];

fn with_keys(command: Invocation) -> Invocation {
    KEYS.into_iter().fold(command, |command, (name, value)| command.env(name, value))
}

/// A request to the bucket, signed by curl.
fn s3(sandbox: &Sandbox, words: &str, query: &str) -> Invocation {
    let curl =
        sandbox.tool("curl").words("--silent --fail --aws-sigv4 aws:amz:us-east-1:s3 --user id:secret");
    curl.args(["--header", "x-amz-content-sha256: UNSIGNED-PAYLOAD"])
        .words(words)
        .arg(format!("http://127.0.0.1:8333/files{query}"))
}

fn start_seaweed(sandbox: &Sandbox, program: &str) -> Process {
    let folder = sandbox.folder("seaweed");
    let admin = json!({ "name": "a", "credentials": [{ "accessKey": "id", "secretKey": "secret" }], "actions": ["Admin"] });
    fs::write(folder.join("s3.json"), json!({ "identities": [admin] }).to_string()).unwrap();
    let flags = "server -dir=. -ip=127.0.0.1 -master.telemetry=false -master.volumeSizeLimitMB=64 -volume.max=32 \
                 -master.electionTimeout=1s -filer.localSocket=filer.sock -s3 -s3.config=s3.json -s3.localSocket=s3.sock";
    let seaweed = sandbox.tool(program).folder(folder).words(flags).spawn();
    until("the bucket is made", || s3(sandbox, "--request PUT", "").spawn().is_success());
    until("it takes objects", || s3(sandbox, "--request PUT --data x", "/probe").spawn().is_success());
    seaweed
}

fn objects(cluster: &Cluster) -> usize {
    s3(&cluster.sandbox, "", "?list-type=2&prefix=muster").succeeds().matches("<Key>").count()
}

#[test]
fn files_move_to_a_bucket_are_shared_by_the_servers_and_are_collected_there() {
    let Ok(program) = env::var("MUSTER_SEAWEED") else {
        return skip("MUSTER_SEAWEED, the path of SeaweedFS's `weed`");
    };
    let Some((sandbox, _network)) = Network::of_loopback() else { return };
    let _seaweed = start_seaweed(&sandbox, &program);
    let launcher = with_keys(sandbox.launcher());
    let mut cluster = Cluster::found(sandbox, launcher.clone(), "");
    cluster.add_node("a", "");
    let early = copy(&cluster, "", 1, MEDIUM);
    early.succeeds();
    cluster.server().stop();
    cluster.server().start_with(|server| server.words(STORE));
    until("the earlier files are in the bucket", || objects(&cluster) == 4);

    let others = [(); 2].map(|()| cluster.add_server_by(launcher.clone(), STORE));
    let job = copy(&cluster, "", 2, LARGE);
    job.succeeds();
    cluster.server().kill();
    assert_copied(&early, 1, MEDIUM);
    assert_copied(&job, 2, LARGE);
    assert_eq!(objects(&cluster), 12);
    assert!(others.iter().all(|&server| blocks(&cluster.servers[server].data).is_empty()));
    cluster.muster("cluster backup saved").succeeds();

    for server in others {
        cluster.servers[server].stop();
        cluster.servers[server].start_with(|server| server.words("--keep-unused 1s --keep-jobs 1"));
    }
    until("the earlier files are collected", || objects(&cluster) == 8);
    assert_copied(&job, 2, LARGE);

    others.into_iter().for_each(|server| cluster.servers[server].kill());
    let flags = format!("--listen {} --restore saved", cluster.servers[0].address);
    cluster.start_server(cluster.sandbox.launcher(), &flags);
    assert_copied(&early, 1, MEDIUM);

    let wrong = launcher.env("AWS_SECRET_ACCESS_KEY", "wrong");
    let other = cluster.start_server(wrong, STORE);
    let submit =
        cluster.muster("submit --input in --cluster-file").arg(cluster.servers[other].cluster_file());
    submit.script("true").fails(1, "the file store failed");
}

#[test]
fn a_bucket_without_keys_or_with_a_bad_name_is_refused_at_the_start() {
    let sandbox = Sandbox::new();
    let server = sandbox.launcher().words("server --data data --listen 127.0.0.1:0");
    server.clone().words(STORE).fails(2, "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY");
    let server = with_keys(server);
    server.clone().words("--store files --store-endpoint http://127.0.0.1:1").fails(2, "s3://BUCKET");
    server.words("--store s3://files --store-endpoint 127.0.0.1:1").fails(2, "http://HOST:PORT");
}
