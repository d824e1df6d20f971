//! What a user sees: inputs going in, and outputs coming back and going on.

use std::{
    ffi::OsStr,
    os::unix::{
        ffi::OsStrExt,
        fs::{PermissionsExt, symlink},
    },
};

use muster_model::limits::INLINE_BYTES;

use super::*;

fn texts(job: &Job) -> Vec<String> {
    fetched(job)
        .into_iter()
        .map(|(path, bytes)| format!("{path}: {}", String::from_utf8_lossy(&bytes)))
        .collect()
}

#[test]
fn each_task_gets_the_shared_inputs_and_only_its_own_and_its_outputs_come_back() {
    let cluster = Cluster::with_node("--cpus 2");
    for (name, text) in [("data/3.csv", "three"), ("data/10.csv", "ten"), ("lib/a/b", "b"), ("unnamed", "")] {
        put(&cluster, name, text);
    }
    fs::create_dir(cluster.path("lib/empty")).unwrap();
    cluster.write(
        "run",
        "#!/bin/sh\nfind . | sort | xargs > out/$MUSTER_TASK.txt; mkdir more; cat data/* > more/x",
    );
    fs::set_permissions(cluster.path("run"), fs::Permissions::from_mode(0o755)).unwrap();
    let job = cluster.submit_file(
        "[groups.g]\ncommand = ['./run']\narray = '3,10'\ninputs = ['run', './lib/', 'data/{task}.csv']\n\
         outputs = ['out/{task}.txt', 'more']",
    );
    let texts = texts(job.succeeds());
    assert_eq!([&texts[0], &texts[2]], ["g/10/more/x: ten", "g/3/more/x: three"]);
    assert_contains(
        &texts[3],
        "g/3/out/3.txt: . ./data ./data/3.csv ./lib ./lib/a ./lib/a/b ./lib/empty ./out ",
    );
    assert!(!texts[3].contains("unnamed") && texts.len() == 4);
    job.muster("fetch --task 3 --to three").succeeds();
    assert_eq!(files_under(&cluster.path("three")).len(), 2);
    until("the scratch folders are gone", || scratch_folders(&cluster).is_empty());
}

#[test]
fn a_seeded_tree_of_odd_names_and_sizes_comes_back_as_it_went() {
    let cluster = Cluster::with_node("");
    let mut random = fastrand::Rng::with_seed(8);
    let names: [&[u8]; 8] = [b"a", b"a b", b"a.b", b"a-", b"\xff\n", b"{task}", b".x", "\u{e9}".as_bytes()];
    let (inline, block) = (INLINE_BYTES as usize, BLOCK_BYTES as usize);
    let sizes = [0, inline, inline + 1, block, block + 1].into_iter();
    for (number, size) in sizes.chain((0..200).map(|it| it * 97)).enumerate() {
        let folders = (0..random.usize(..4)).map(|_| OsStr::from_bytes(names[random.usize(..names.len())]));
        let folder = cluster.path("tree").join(PathBuf::from_iter(folders));
        fs::create_dir_all(&folder).unwrap();
        let file = folder.join(number.to_string());
        fs::write(&file, noise(number as u64, size)).unwrap();
        fs::set_permissions(file, fs::Permissions::from_mode(if random.bool() { 0o755 } else { 0o644 }))
            .unwrap();
    }
    cluster.submit("--input tree --output tree", "true").succeeds().muster("fetch").succeeds();
    let [sent, back] = ["tree", "main/0/tree"].map(|top| {
        let describe = |file: PathBuf| {
            let may_run = file.metadata().unwrap().permissions().mode() & 0o100 != 0;
            (file.strip_prefix(cluster.path(top)).unwrap().to_owned(), may_run, fs::read(file).unwrap())
        };
        Vec::from_iter(files_under(&cluster.path(top)).into_iter().map(describe))
    });
    assert!(sent.len() == 205 && sent == back);
}

#[test]
fn outputs_feed_the_groups_that_follow() {
    let cluster = Cluster::with_node("--cpus 2");
    let job = cluster.submit_file(
        r#"
        [groups.prepare]
        command = "head -c 100000 /dev/zero > base"
        outputs = ["base"]
        [groups.map]
        command = "cmp base prepare/0/base && echo $MUSTER_TASK $MUSTER_ATTEMPT > part; [ $MUSTER_TASK$MUSTER_ATTEMPT != 11 ]"
        count = 3
        retries = 1
        after = ["prepare"]
        inputs = ["base"]
        outputs = ["part"]
        [groups.again]
        command = "[ ! -e part ] && cat map/*/part map/$MUSTER_TASK/part > part"
        count = 3
        after_each = ["map"]
        outputs = ["part"]
        [groups.sum]
        command = "cat again/*/part"
        after = ["again"]
        "#,
    );
    assert_eq!(job.succeeds().logs(), "0 1\n0 1\n1 2\n1 2\n2 1\n2 1\n");
}

#[test]
fn a_file_is_uploaded_once_and_a_fetch_goes_on_where_it_stopped() {
    let cluster = Cluster::with_node("");
    let job = copy(&cluster, "", 1, LARGE);
    assert_copied(&job, 1, LARGE);
    cluster.write("small", "12345");
    let again = cluster.muster("submit --input in --input small -- true").exits(0);
    assert_contains(&again.stderr, "of which 5 B had to be uploaded");

    // The middle block cannot be had, so the first try leaves a draft with the others.
    let middle = Checksum::of(&noise(1, LARGE)[BLOCK_BYTES as usize..][..BLOCK_BYTES as usize]);
    let is_it =
        |block: &PathBuf| block.ends_with(middle.to_string()) && block.to_string_lossy().contains("/jobs/");
    let block = blocks(cluster.server_data()).into_iter().find(is_it).unwrap();
    fs::rename(&block, cluster.path("aside")).unwrap();
    job.muster("fetch --to got").fails(1, "no server has the block");
    let [draft] = files_under(&cluster.path("got")).try_into().unwrap();
    fs::write(draft, &noise(1, LARGE)[..BLOCK_BYTES as usize + 7]).unwrap();
    fs::rename(cluster.path("aside"), &block).unwrap();
    let skipped = || job.muster("fetch --to got").json::<serde_json::Value>()["skipped"].clone();
    assert_eq!([skipped(), skipped()], [BLOCK_BYTES, LARGE as u64]);
    assert_eq!(files_under(&cluster.path("got")), [cluster.path("got/main/0/out")]);
    assert!(fs::read(cluster.path("got/main/0/out")).unwrap() == noise(1, LARGE));
}

#[test]
fn many_inputs_add_nothing_to_the_log() {
    let mut cluster = Cluster::without_nodes("");
    fs::create_dir(cluster.path("data")).unwrap();
    (0..5_000).for_each(|index| cluster.write(&format!("data/{index}"), format!("{index:0200}")));
    let flags = "--array 0-4999 --input data/{task} --max-running 1";
    let job = cluster.submit(flags, "[ $MUSTER_TASK = 0 ] && cat data/* || sleep 600");
    // The log's files are zeroed ahead of time.
    let log = files_under(&cluster.server_data().join("log"));
    let written = |file| fs::read(file).unwrap().chunks(512).filter(|it| *it != [0; 512]).count() * 512;
    assert!(log.iter().map(written).sum::<usize>() < 40_000);
    assert!(blocks(cluster.server_data()).len() > 2, "the list of files has several pages");
    cluster.add_node("a", "");
    until("the first task has run", || job.logs() == "0".repeat(200));
}

#[test]
fn inputs_and_outputs_that_cannot_work_are_refused_at_submit() {
    let cluster = Cluster::without_nodes("");
    put(&cluster, "data/0", "x");
    put(&cluster, "leaky/file", "x");
    symlink(cluster.path("data/0"), cluster.path("leaky/link")).unwrap();
    for (flags, cause) in [
        ("--input data --input nothing", "nothing: No such file"),
        ("--count 2 --input data/{task}", "data/1: No such file"),
        ("--input leaky", "leads out of the folder"),
        ("--input ../work/data", "--input: `../work/data` has `..` in it"),
        ("--input /etc/hostname", "--input: `/etc/hostname` is absolute"),
        ("--output a/../../b", "--output: `a/../../b` has `..` in it"),
        ("--output .", "--output: name a file or a folder"),
        ("--service --output a", "never finish"),
        ("--disk 5", "--disk: give the scratch space a unit"),
    ] {
        cluster.muster(&format!("submit {flags} -- true")).fails(2, cause);
    }
    let unstaged = r#"{"groups": {"a": {"command": "true", "inputs": ["data"]}}}"#;
    assert_contains(&cluster.admin_at(0).call("POST /v1/jobs", unstaged).1.to_string(), "not been uploaded");
    assert!(cluster.jobs().is_empty() && blocks(cluster.server_data()).is_empty());
}

#[test]
fn an_output_that_is_missing_too_large_or_a_link_fails_that_attempt_only() {
    let cluster = Cluster::with_node("--cpus 1");
    let script = "case $MUSTER_ATTEMPT in
        1) ;;
        2) head -c 1048577 /dev/zero > d/out ;;
        3) ln -s /etc/hostname d/out ;;
        4) rmdir d; mkdir e; echo x > e/out; ln -s e d ;;
        5) mkfifo d/out ;;
        6) echo fine > d/out ;;
        esac";
    let job = cluster.submit("--output d/out --disk 1M --retries 5", script);
    assert_eq!(texts(job.succeeds()), ["main/0/d/out: fine\n"]);
    let causes = [
        "did not write its output `d/out`",
        "limit of 1 MiB",
        "`out` is a symbolic link",
        "`d` is a symbolic link",
        "neither",
    ];
    for (attempt, cause) in job.attempts().iter().zip(causes) {
        assert_eq!(attempt.state, AttemptState::Failed);
        assert_contains(attempt.message.as_ref().unwrap(), cause);
    }
}

#[test]
fn fetch_writes_through_no_link() {
    let cluster = Cluster::with_node("");
    let job = copy(&cluster, "", 1, 10);
    put(&cluster, "elsewhere/out", "kept");
    for (link, target) in [("one/main/0", "elsewhere"), ("two/main/0/out", "elsewhere/out")] {
        fs::create_dir_all(cluster.path(link).parent().unwrap()).unwrap();
        symlink(cluster.path(target), cluster.path(link)).unwrap();
        job.succeeds().muster(&format!("fetch --to {}", &link[..3])).fails(2, "is a symbolic link");
    }
    assert_eq!(cluster.lines("elsewhere/out"), ["kept"]);
}

#[test]
fn gangs_and_services_have_inputs_too() {
    let cluster = Cluster::with_node("--cpus 2");
    cluster.write("in", "one\n");
    let gang = cluster.submit("--gang --count 2 --input in --output out", "muster barrier && cp in out");
    assert_eq!(texts(gang.succeeds()), ["main/0/out: one\n", "main/1/out: one\n"]);

    let script = "if [ $MUSTER_ATTEMPT$MUSTER_RANK = 10 ]; then cp in out; exit; fi
        while muster tasks $MUSTER_JOB --task 0 --state running --json | grep -q index; do [ $MUSTER_ATTEMPT = 1 ] || break; done; false";
    let failed = cluster.submit("--gang --count 2 --restarts 1 --input in --output out", script);
    assert_eq!(failed.ends(State::Failed).attempt_states()[0], AttemptState::Succeeded);
    failed.muster("fetch").fails(1, "no outputs");

    let script = format!("cat in >> {}; exec sleep 600", cluster.path("seen").display());
    let service = cluster.submit("--service --input in", &script);
    cluster.until_lines("seen", 1);
    cluster.write("in", "two\n");
    cluster.muster(&format!("submit --update {service} --service --input in")).script(&script).succeeds();
    assert_eq!(cluster.until_lines("seen", 2), ["one", "two"]);
}

#[test]
fn a_task_stages_and_fetches_for_a_job_of_its_own() {
    let cluster = Cluster::with_node("--cpus 2");
    cluster.write("in", noise(1, MEDIUM));
    let script = "muster run --input in --output out --to got -- cp in out && cp got/main/0/out out";
    assert_copied(
        &cluster.submit("--env XDG_CONFIG_HOME=/nowhere --input in --output out", script),
        1,
        MEDIUM,
    );
}
