//! `muster run` where there is no cluster.

use std::{fs, path::Path};

use crate::harness::*;

/// Hands `check` a `muster run` that finds no cluster, and then asserts that nothing is left of it.
fn with_no_cluster(check: impl FnOnce(&Sandbox, Invocation)) {
    if Path::new("/etc/muster/muster.cluster").exists() {
        return skip("a machine that belongs to no cluster");
    }
    let sandbox = Sandbox::new();
    check(&sandbox, sandbox.launcher().arg("run"));
    assert_eq!(sandbox.processes(), []);
    for folder in ["tmp", "home-host"] {
        assert_eq!(fs::read_dir(sandbox.folder(folder)).unwrap().count(), 0, "something is left in {folder}");
    }
    assert!(sandbox.cgroup.iter().all(|cgroup| cgroup.children().is_empty()));
}

#[test]
fn the_example_pipeline_counts_the_words_of_real_files() {
    with_no_cluster(|sandbox, run| {
        let work = sandbox.folder("work");
        for number in 0..20 {
            fs::write(work.join(format!("{number}.txt")), "Muster musters; muster it.").unwrap();
        }
        let files = files_under(&work);
        let output = run.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/examples/word-count.toml")).exits(0);
        assert_eq!(Vec::from_iter(output.text().split_whitespace().take(2)), ["muster", "40"]);
        assert_contains(&output.text(), "80 words, 3 of them different, in 20 files");
        assert_contains(&output.stderr, "embedded cluster");
        assert_contains(&output.stderr, "18 succeeded");
        assert_eq!(files_under(&work), files);
    });
}

#[test]
fn a_terminal_shows_a_progress_bar() {
    with_no_cluster(|sandbox, run| {
        let gate = sandbox.terminal("ada").gate();
        let command = format!(r#"stty cols 100 rows 24; muster run --count 2 -- {gate}"#);
        let on_a_terminal = run.under(["sh", "-c", r#"exec script -qec "$0" /dev/null"#, &command]);
        let run = on_a_terminal.env("TERM", "xterm").spawn();
        run.until_it_says("0/2 tasks");
        gate.open();
        assert_contains(&run.exits(0).text(), "2 succeeded");
    });
}

#[test]
fn what_this_machine_could_never_fit_is_refused_at_once() {
    with_no_cluster(|sandbox, run| {
        run.clone().words("--cpus 90000 -- true").fails(2, "needs 90000 cpus");
        run.clone().words("--hold -- true").fails(2, "nobody could release");
        let file =
            "groups.fits.command = 'echo >> runs'\ngroups.odd = { command = 'true', requires.os = 'plan9' }";
        run.clone().arg("-").input(file).fails(2, "group odd: no node could ever run it");
        assert!(sandbox.terminal("ada").lines("runs").is_empty());
        run.words("--memory 1000T -- true").fails(2, "can never run on this machine");
    });
}

#[test]
fn an_interrupt_stops_the_tasks_and_the_jobs_that_they_submitted() {
    with_no_cluster(|sandbox, run| {
        let script = "muster submit --cpus 0.1 -- sh -c 'echo >> started; exec sleep 600'; exec sleep 600";
        let run = run.words("--cpus 0.1").script(script).spawn();
        sandbox.terminal("ada").until_lines("started", 1);
        run.pid().signal(Signal::INT);
        assert_contains(&run.exits(128 + Signal::TERM.as_raw()).stderr, "cancelled");
    });
}

#[test]
fn closing_stdout_ends_an_endless_task() {
    with_no_cluster(|_, run| drop(run.words("-- yes").spawn_unread().exits(0)));
}

#[test]
fn staged_outputs_are_fetched_before_the_cluster_goes() {
    with_no_cluster(|sandbox, run| {
        let work = sandbox.folder("work");
        fs::write(work.join("in"), "one").unwrap();
        run.words("--count 2 --input in --output out").script("echo $(cat in) $MUSTER_TASK > out").succeeds();
        assert_eq!(fs::read_to_string(work.join("main/1/out")).unwrap(), "one 1\n");
    });
}
