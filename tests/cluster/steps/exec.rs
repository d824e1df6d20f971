//! `muster exec`: a step has what its task has, and leaves nothing behind.

use super::standing;
use crate::harness::*;

#[test]
fn a_step_has_its_callers_streams_and_gives_its_status() {
    let cluster = Cluster::with_node("");
    let job = standing(&cluster, "");
    // Several windows' worth, so that both directions have to wait their turn.
    let bytes = Vec::from_iter((0..5_000_000u32).map(|at| (at % 257) as u8));
    let output = job.muster("exec").script("cat; echo done >&2; exit 7").input(bytes.clone()).exits(7);
    assert!(output.stdout == bytes, "{} bytes came back", output.stdout.len());
    assert_eq!(output.stderr, "done\n");
    job.muster("exec").script("true").input(bytes).succeeds();
    job.muster("exec").script("kill -USR1 $$").exits(128 + 10);
    job.muster("exec").words("-- no-such-program").fails(127, "cannot run `no-such-program` on node a");
    job.muster("exec").words("-- yes").spawn_unread().exits(141);

    job.cancel();
    let steps = job.ends(State::Cancelled).only_attempt().steps;
    let recorded = steps.iter().take(5).map(|step| (step.number, step.name.as_str(), step.exit_code));
    let expected = [(0, "sh", 0), (1, "sh", 7), (2, "sh", 0), (3, "sh", 138), (4, "no-such-program", 127)];
    assert_eq!(Vec::from_iter(recorded), expected);
    job.muster("exec").script("true").fails(1, "was stopped");
}

#[test]
fn a_step_runs_in_the_chosen_task_with_its_variables_devices_cores_and_cgroup() {
    let mut cluster = Cluster::with_node("--cpus 1 --resource gpu=1");
    cluster.add_node("b", "--cpus 1 --resource gpu=1");
    let describe = r#"echo $MUSTER_NODE $MUSTER_TASK $OWN $CUDA_VISIBLE_DEVICES $(pwd) $(id -u)
        grep -E '^(Cpus_allowed|Sig(Blk|Ign))' /proc/self/status; cat /proc/self/cgroup; ls /proc/$$/fd"#;
    let script = r#"sh -c "$0" > seen.$MUSTER_TASK; echo >> ready; sleep 600"#;
    let submit = cluster.muster("submit --array 4,7 --env OWN=1 --resource gpu=1 --pin");
    let job = cluster.job_from(submit.script(script).arg(describe));
    cluster.until_lines("ready", 2);
    for task in [4, 7] {
        let seen = job.muster(&format!("exec --task {task}")).script(describe).succeeds();
        assert_eq!(Vec::from_iter(seen.lines()), cluster.lines(&format!("seen.{task}")));
    }
    job.muster("exec --task 5").script("true").fails(1, "has no task 5");
}

#[test]
fn only_the_owner_and_admins_may_enter_and_both_run_as_the_owner() {
    let mut cluster = Cluster::without_nodes("");
    let account = if cluster.account() == "root" { "nobody".into() } else { cluster.account() };
    let (ada, bob) = (cluster.add_user_with_account("ada", &account), cluster.add_user("bob"));
    cluster.add_shared_node("a", "--cpus 1");
    let job = standing(&ada, "");
    bob.job(job.id).muster("exec").script("true").fails(1, "another user's");
    for words in ["requeue", "cancel --task 0"] {
        bob.job(job.id).muster(words).fails(1, "another user's");
    }
    bob.job(job.id).muster("signal").arg("TERM").fails(1, "another user's");
    for person in [&ada, &cluster] {
        assert_eq!(person.job(job.id).muster("exec").script("id -un").succeeds().trim(), account);
    }
    ada.submit("", "true").muster("exec").script("true").fails(1, "no such task running yet");
}

#[test]
fn a_step_is_cut_off_with_its_callers_token() {
    let (cluster, [ada, _]) = Cluster::shared("");
    let step = standing(&ada, "").muster("exec").script("echo begun; sleep 600").spawn();
    step.until_it_says("begun");
    let tokens: Vec<muster_model::api::CredentialView> = ada.muster("tokens").json();
    cluster.muster(&format!("token revoke {}", tokens[0].id)).succeeds();
    assert_contains(&step.exits(1).stderr, "revoked");
}

#[test]
fn nothing_outlives_its_step_or_its_caller_and_other_steps_go_on() {
    let cluster = Cluster::with_node("");
    let job = standing(&cluster, "");
    let gate = cluster.gate();
    let other = job.muster("exec").script(&format!("echo begun; {gate}; echo ended")).spawn();
    other.until_it_says("begun");

    let stray = "(trap '' TERM; setsid sleep 600 & echo $! >> strays)";
    job.muster("exec").script(stray).succeeds();
    assert!(!cluster.until_pids::<1>("strays")[0].is_alive());
    let caller = job.muster("exec").script(&format!("{stray}; sleep 600")).spawn();
    let [_, left] = cluster.until_pids("strays");
    drop(caller);
    left.until_dead();

    gate.open();
    assert_eq!(other.exits(0).text(), "begun\nended\n");
}

#[test]
fn a_step_ends_with_its_attempt_and_counts_against_its_memory() {
    let cluster = Cluster::with_node("--cpus 2");
    let gate = cluster.gate();
    let job = cluster.submit("", &gate.to_string());
    let step = job.muster("exec --wait").script("echo begun; sleep 600").spawn();
    step.until_it_says("begun");
    gate.open();
    assert_contains(&step.exits(128 + 15).stderr, "the task was stopped: finished");
    job.succeeds();

    let small = standing(&cluster, "memory = '40M'");
    assert!(!small.muster("exec").script("head -c 300000000 /dev/zero | tail").spawn().is_success());
    assert_eq!(small.ends(State::Failed).attempt_states(), [AttemptState::OutOfMemory]);
}

#[test]
fn a_gangs_script_runs_steps_on_its_other_nodes_and_ends_them_all() {
    let mut cluster = Cluster::with_node("--cpus 1");
    cluster.add_node("b", "--cpus 1");
    let job = cluster.submit_file(
        r#"
        kind = "gang"
        ends_with = "script"
        groups.rest.bare = "standing"
        groups.script.command = '''
            echo $MUSTER_NODE | muster exec $MUSTER_JOB --group rest -- sh -c 'cat; echo $MUSTER_NODE' | sort'''
        "#,
    );
    assert_eq!(job.succeeds().logs(), "a\nb\n");
}
