//! `scancel` and `scontrol`.

use super::*;

#[test]
fn scancel_takes_jobs_tasks_and_filters() {
    let site = Site::with_nodes(&["n1"], "--cpus 2");
    let gate = site.gate();
    site.wrap("-a 1-6", &gate.to_string()).until_running(2);
    site.wrap("-H -J one", "true");
    site.wrap("-H -J two", "true");
    let left = "squeue -h -S i -o %i";

    site.slurm("scancel").fails(1, "No job identification");
    site.slurm("scancel -n").arg("").fails(1, "--name was given nothing");
    site.slurm("scancel -w").arg(" ").fails(1, "--nodelist was given nothing");
    site.slurm("scancel --me").arg("").fails(1, "a job's id is empty");
    site.slurm("scancel 1 --signal=").fails(1, "--signal was given nothing");
    site.slurm("scancel 1_1.0").fails(1, "the id of a step");
    site.says("scancel 1_[5-6] 99 --clusters=all");
    site.until_says(
        "sacct -nXP -j 1 -o JobIdRaw,State",
        "1|PENDING\n1_5|CANCELLED\n1_6|CANCELLED\n1_1|RUNNING\n1_2|RUNNING\n",
    );
    site.says("scancel -n one");
    site.until_says(left, "1_1\n1_2\n1_[3-4]\n3\n");
    site.says("scancel -t PENDING --me");
    site.until_says(left, "1_1\n1_2\n");
    site.says("scancel 1000000001");
    site.until_says(left, "1_2\n");
    site.slurm("scontrol requeue 1_1").fails(1, "no such task waits or runs");
    site.says(&format!("scancel -u {}", site.account()));
    site.job(1).ends(State::Cancelled);
    site.says("scancel 1");
    assert_eq!(
        site.says("sacct -nXP -j 1 -o jobid,state"),
        "1_[3-6]|CANCELLED\n1_1|CANCELLED\n1_2|CANCELLED\n"
    );
}

#[test]
fn a_job_that_cancels_itself_first_still_cancels_the_rest() {
    let site = Site::with_nodes(&["n1"], "--cpus 1");
    let held = Vec::from_iter((0..8).map(|_| site.wrap("-H", "true").to_string())).join(" ");
    site.wrap("", &format!("scancel $SLURM_JOB_ID {held}; sleep 600"));
    until("all are cancelled", || site.says("squeue -h").is_empty());
}

#[test]
fn a_signal_leaves_the_job_running_and_a_requeue_starts_it_again() {
    let site = Site::with_nodes(&["n1"], "--cpus 1");
    let script = "[ $SLURM_RESTART_COUNT ] && exec echo again $SLURM_RESTART_COUNT\n\
                  trap 'scontrol requeue $SLURM_JOB_ID; exit 9' USR1; echo ready; while :; do sleep 1 & wait; done";
    let job = site.wrap("-a 3 -o log --open-mode=append", script);
    site.until_lines("log", 1);
    site.says("scancel 1 --batch --signal=SIGUSR1");
    job.succeeds();
    assert_eq!(site.lines("log").last().unwrap(), "again 1");
    assert_eq!(site.says("sacct -nXP -o jobid,state,restarts"), "1_3|COMPLETED|1\n");

    let failed = site.wrap("", "[ $SLURM_RESTART_COUNT ]");
    failed.ends(State::Failed);
    site.says("scontrol req 2");
    failed.succeeds();
}

#[test]
fn scontrol_shows_holds_and_changes_a_job() {
    let site = Site::with_nodes(&[], "");
    site.muster("queue set long").succeeds();
    site.wrap("-t 10 -n 4 -N 2 -G 2 -x n[1-3] -o %j.log", "true");
    site.says("scontrol hold 1");
    site.says("scontrol upd jobid=1 TimeLimit=+5 Partition=long Name=other");
    site.says("scontrol update job 1 nice=5");
    let shown = site.says("scontrol sho j 1");
    for fact in [
        "JobId=1 JobName=other\n",
        "Priority=-5",
        "JobState=PENDING Reason=JobHeldUser",
        "TimeLimit=00:15:00",
        "Partition=long",
        "ExcNodeList=n[1-3]",
        "NumNodes=2 NumCPUs=4 NumTasks=4",
        "TresPerNode=gres:gpu:1",
        &format!("StdOut={}", site.path("1.log").display()),
    ] {
        assert_contains(&shown, fact);
    }
    site.slurm("scontrol update jobid=1 qos=high").fails(1, "\"qos\" is not supported");
    site.slurm("scontrol update jobid=1 priority+=5").fails(1, "only TimeLimit");
    site.slurm("scontrol suspend 1").fails(1, "\"suspend\" is not supported");
    site.slurm("scontrol hold 99").fails(1, "no job 99");
    assert_contains(&site.says("scontrol show config"), "MinJobAge               = 300 sec\n");
    assert_eq!(site.says("scontrol show hostname a,n[08-09]"), "a\nn08\nn09\n");
    assert_eq!(site.says("scontrol show hostlistsorted n3,n1,n2"), "n[1-3]\n");
}
