//! Bad input gets a message that names the cause, status 2, and changes nothing.

use crate::harness::*;

#[test]
fn a_mistake_in_a_job_file_is_shown_with_its_line() {
    let cluster = Cluster::without_nodes("");
    for (rest, line, cause) in [
        ("retrys = 1", 3, "did you mean `retries`?"),
        ("after = ['nowhere']", 3, "there is no group \"nowhere\""),
        ("after = ['first']", 3, "cycle: first -> first"),
        ("after = ['b']\n[groups.b]\ncommand = 'true'\nafter_each = ['first']", 3, "first -> b -> first"),
        ("[groups.b]\ncommand = 'true'\ncount = 2\nafter_each = ['first']", 6, "no task of equal index"),
        ("[groups.b]\ncommand = ' '", 4, "the command is empty"),
        ("[groups.b]\ncommand = []", 4, "the command is empty"),
        ("cpus = 0", 3, "more than 0 cpus"),
        ("cpus = -1", 3, "is not a number of cpus"),
        ("count = 0", 3, "at least one task"),
        ("array = '9-1'", 3, "9-1"),
        ("memory = '4X'", 3, "is not a size"),
        ("time = 'soon'", 3, "is not a duration"),
        ("retries = 5000", 3, "1000 retries at most"),
        ("cpus = = 1", 3, "cpus = = 1"),
    ] {
        cluster.write("job.toml", format!("[groups.first]\ncommand = 'true'\n{rest}\n"));
        let stderr = cluster.muster("submit job.toml").exits(2).stderr;
        assert_contains(&stderr, &format!("job.toml:{line}:"));
        assert_contains(&stderr, cause);
    }
    assert_eq!(cluster.jobs(), []);
}

#[test]
fn a_mistake_in_the_flags_is_named() {
    let cluster = Cluster::without_nodes("");
    cluster.write("empty", "");
    for (words, cause) in [
        ("", "give a job file, or a command"),
        ("missing.toml", "cannot read missing.toml"),
        ("empty", "groups"),
        ("--cpus 0 -- true", "more than 0 cpus"),
        ("--cpus -1 -- true", "--cpus"),
        ("--cpus NaN -- true", "--cpus"),
        ("--count 0 -- true", "at least one task"),
        ("--count 4000000000 -- true", "the limit is 100000000"),
        ("--array 1-5:0 -- true", "--array"),
        ("--array 1-5%0 -- true", "at least one task must be allowed"),
        ("--memory 99999999999999T -- true", "--memory"),
        ("--time 0 -- true", "more than 0"),
        ("--each-line empty -- true", "has no lines"),
        ("--no-such-flag -- true", "--no-such-flag"),
    ] {
        cluster.muster("submit").words(words).fails(2, cause);
    }
    cluster.muster("submit --").arg("").fails(2, "the command is empty");
    assert_eq!(cluster.jobs(), []);
}

#[test]
fn a_file_in_another_encoding_is_named_whatever_it_is_for() {
    let cluster = Cluster::without_nodes("");
    let utf_16 = b"\xff\xfea\0\r\0\n\0";
    cluster.write("wide", utf_16);
    cluster.muster("status --cluster-file wide").fails(2, "UTF-16");
    cluster.muster("login -").input(*utf_16).fails(2, "UTF-16");
    cluster.write("r.toml", b"deadline = '+1h'\nname = 'caf\xe9'\n[[stages]]\nduration = 60");
    cluster.muster("reservation create r.toml").fails(2, "r.toml:2:12: this is not UTF-8");
}

#[test]
fn what_does_not_exist_is_named() {
    let cluster = Cluster::without_nodes("");
    for command in ["job", "tasks", "logs", "wait", "cancel", "retry"] {
        cluster.job(7).muster(command).fails(1, "there is no job 7");
    }
    for command in ["drain", "resume", "remove"] {
        cluster.muster(&format!("node {command} x")).fails(1, "there is no node \"x\"");
    }
    cluster.muster("submit --after 7 -- true").fails(2, "there is no job 7");
    assert_eq!(cluster.jobs(), []);
}

#[test]
fn a_named_cluster_file_that_is_missing_or_malformed_never_falls_back_to_another() {
    let cluster = Cluster::without_nodes("");
    cluster.write("malformed", "nonsense");
    cluster.muster("run --cluster-file missing -- true").fails(2, "cannot read the cluster file missing");
    cluster.muster("run -- true").env("MUSTER_CLUSTER_FILE", "malformed").fails(2, "malformed is not valid");
    assert_eq!(cluster.jobs(), []);
}
