//! What a task starts with, and what is said when it cannot start.

use std::{ffi::OsStr, fs, os::unix::ffi::OsStrExt};

use crate::harness::*;

#[test]
fn a_task_starts_in_the_submitters_folder_with_their_environment_and_its_own_identity() {
    let cluster = Cluster::with_node("");
    let script = "pwd; echo $KEPT $SET $MUSTER_JOB $MUSTER_GROUP $MUSTER_TASK $MUSTER_ATTEMPT $MUSTER_NODE";
    let submit = cluster.muster("submit --array 7 --env SET=flag").env("KEPT", "kept").env("SET", "shell");
    let folder = cluster.sandbox.folder("elsewhere");
    let job = cluster.job_from(submit.folder(&folder).script(script));
    assert_eq!(job.succeeds().logs(), format!("{}\nkept flag {job} main 7 1 a\n", folder.display()));
}

#[test]
fn arguments_reach_the_program_untouched() {
    let cluster = Cluster::with_node("");
    let arguments =
        ["", " a  b ", "one\ntwo", "'\"\\", "${HOME}", "$(id)", "{}", "{task}", "%j", "*", "--json"];
    let job = cluster.job_from(cluster.muster("submit -- printf [%s]").args(arguments));
    assert_eq!(job.succeeds().logs(), arguments.map(|argument| format!("[{argument}]")).concat());
}

#[test]
fn arguments_variables_entries_and_paths_that_are_not_utf8_arrive_intact() {
    let cluster = Cluster::with_node("");
    let odd = OsStr::from_bytes(b"a\xffb");
    let folder = cluster.path("").join(odd);
    fs::create_dir(&folder).unwrap();
    let submit = cluster.muster("submit --each-line -").input(odd.as_bytes()).env("ODD", odd).folder(folder);
    let script = r#"printf '%s ' "$0" "$ODD" "$MUSTER_ENTRY" "$(basename "$(pwd)")""#;
    let job = cluster.job_from(submit.script(script).arg(odd));
    assert_eq!(job.succeeds().muster("logs").exits(0).stdout, b"a\xffb ".repeat(4));
    assert_eq!(job.detail().summary, cluster.jobs()[0]);
}

#[test]
fn a_missing_program_fails_its_task_with_the_name_and_the_node() {
    let cluster = Cluster::with_node("");
    let job = cluster.job_from(cluster.muster("submit -- no-such-program"));
    job.muster("wait").fails(1, "cannot run `no-such-program` on node a");
    assert_eq!(job.only_attempt().exit_code, Some(127));
}

#[test]
fn a_missing_folder_fails_its_task_with_the_path_and_the_node() {
    let cluster = Cluster::with_node("");
    for (flag, path) in [("--cwd", "/no/such/folder"), ("--stdout", "/dev/null/file")] {
        let job = cluster.submit(&format!("{flag} {path}"), "true");
        job.muster("wait").fails(1, &format!("`{path}` on node a"));
    }
}

#[test]
fn replacing_the_agents_binary_breaks_no_launch() {
    let mut cluster = Cluster::without_nodes("");
    let binary = cluster.sandbox.copy_binary();
    cluster.add_node_by(
        cluster.sandbox.launcher().program(&binary),
        &cluster.invite("agent"),
        "a",
        "--cpus 4",
    );
    cluster.sandbox.tool("install").arg("/bin/false").arg(&binary).succeeds();
    // Four at once need more runners than were started before.
    let gate = cluster.gate();
    let job = cluster.submit("--count 4", &format!("echo >> started; {gate}"));
    cluster.until_lines("started", 4);
    gate.open();
    assert_eq!(job.succeeds().attempt_states(), [AttemptState::Succeeded; 4]);
}

#[test]
fn a_tasks_files_are_as_private_as_its_submitters() {
    let cluster = Cluster::with_node("");
    let submit = cluster.muster("submit --stdout out").under(["sh", "-c", r#"umask 077; exec "$0" "$@""#]);
    cluster.job_from(submit.script("touch made; stat --format %a made out")).succeeds();
    assert_eq!(cluster.lines("out"), ["600", "600"]);
}
