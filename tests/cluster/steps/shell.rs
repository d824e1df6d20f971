//! `muster shell`, at a real terminal.

use super::standing;
use crate::harness::*;

/// Starts a shell whose prompt no typed line contains.
fn shell(terminal: &Terminal, flags: &str) -> Pty {
    let mut pty = Pty::run(terminal.muster("shell").words(flags));
    pty.press("PS1=pro''mpt:\r").until_it_shows("prompt:");
    pty
}

#[test]
fn a_shell_has_a_terminal_that_resizes_takes_ctrl_c_and_gives_its_status() {
    let cluster = Cluster::with_node("--cpus 2");
    let mut pty = shell(&cluster, "--cpus 2");
    assert!(!pty.is_cooked());
    pty.press("echo $MUSTER_NODE/$MUSTER_CPUS/$TERM; stty size\r")
        .until_it_shows("a/2/dumb")
        .until_it_shows("24 80");
    pty.press("until [ \"$(stty size)\" = '50 132' ]; do sleep 0.05; done; echo re''sized\r");
    pty.resize(50, 132);
    pty.until_it_shows("resized");

    pty.press("sh -c 'echo $$ >> pids; exec sleep 600'\r");
    let [sleeper] = cluster.until_pids("pids");
    pty.press("\x03");
    sleeper.until_dead();
    pty.until_it_shows("prompt:").press("echo status $?\r").until_it_shows("status 130");

    pty.press("exit 5\r").exits(5);
    assert!(pty.is_cooked());
    let job = cluster.job(1);
    assert_eq!(job.ends(State::Failed).only_attempt().exit_code, Some(5));
    assert_eq!(job.detail().summary.name, "shell");
}

#[test]
fn an_allocation_goes_with_its_caller_whether_it_runs_or_waits() {
    let cluster = Cluster::with_node("--cpus 1");
    let mut running = shell(&cluster, "");
    running.press("sleep 600 & echo $! >> pids\r");
    let [sleeper] = cluster.until_pids("pids");

    let mut interrupted = Pty::run(cluster.muster("shell"));
    interrupted.until_it_shows("job 2 waits").press("\x03").exits(130);
    cluster.job(2).ends(State::Cancelled);
    let mut killed = Pty::run(cluster.muster("shell"));
    killed.until_it_shows("job 3 waits").pid().signal(Signal::KILL);
    cluster.job(3).ends(State::Cancelled);

    let mut next = Pty::run(cluster.muster("shell -- echo its turn"));
    next.until_it_shows("job 4 waits");
    running.pid().signal(Signal::KILL);
    next.until_it_shows("its turn").exits(0);
    assert!(!sleeper.is_alive());
}

#[test]
fn a_shell_enters_a_running_job_and_is_hung_up_on_when_that_is_cancelled() {
    let cluster = Cluster::with_node("");
    let job = standing(&cluster, "env.OWN = 'its own'");
    shell(&cluster, &format!("--job {job}")).press("echo $OWN; exit\r").until_it_shows("its own").exits(0);
    assert_eq!(job.state(), State::Running);

    let mut pty = shell(&cluster, &format!("--job {job}"));
    job.cancel();
    pty.until_it_shows("the task was stopped: cancelled").exits(128 + 1);
    assert!(pty.is_cooked());
}

#[test]
fn without_a_terminal_a_shell_reads_its_input_and_mistakes_are_named() {
    let cluster = Cluster::with_node("");
    assert_eq!(cluster.muster("shell").input("echo $MUSTER_JOB; exit 4").exits(4).text(), "1\n");
    cluster.muster("shell --cwd missing").fails(1, "/missing` on node a");
    cluster.muster("shell --count 2").fails(2, "--count does not apply");
    cluster.muster("shell --gang").fails(2, "--gang does not apply");
    cluster.muster("shell --job 1 --cpus 2").fails(2, "--cpus describes a new allocation");
    cluster.muster("shell --task 2").fails(2, "give --job too");
    assert_contains(&cluster.muster("shell --time 1s -- sleep 600").exits(128 + 15).stderr, "timed_out");
}
