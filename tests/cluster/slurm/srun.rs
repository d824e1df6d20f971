//! `srun`, alone and as the steps of a batch script.

use std::fs;

use super::Site;
use crate::harness::*;

fn sorted(text: &str) -> Vec<&str> {
    let mut lines = Vec::from_iter(text.lines());
    lines.sort();
    lines
}

impl Site {
    fn srun(&self, options: &str, script: &str) -> Invocation {
        self.slurm("srun").words(options).words("sh -c").arg(script)
    }

    /// Runs a batch script to its end, and returns what it wrote.
    #[track_caller]
    fn script_says(&self, options: &str, script: &str) -> String {
        let job = self.wrap(&format!("-o script.out {options}"), script);
        let is_success = job.muster("wait").spawn().is_success();
        let output = fs::read_to_string(self.path("script.out")).unwrap();
        assert!(is_success, "the script failed:\n{output}");
        output
    }
}

#[test]
fn alone_it_is_a_job_with_its_callers_streams_and_the_highest_status() {
    let site = Site::with_nodes(&["a", "b"], "--cpus 2");
    assert_eq!(site.srun("", "cat; echo $SLURM_JOB_ID.$SLURM_STEP_ID").input("in\n").succeeds(), "in\n1.0\n");
    assert_eq!(site.job(1).succeeds().detail().summary.name, "sh");

    let script = "echo $SLURM_NODEID $SLURM_LOCALID/$SLURM_NTASKS $SLURM_STEP_TASKS_PER_NODE $(cat)$RANK; exit $SLURM_PROCID";
    let output = site.srun("-N2 -n3 -l", script).input("x").exits(2);
    assert_eq!(sorted(&output.text()), ["0: 0 0/3 2,1 x", "1: 0 1/3 2,1 x", "2: 1 0/3 2,1 x"]);
    assert_contains(&output.stderr, "task 2: Exited with exit code 2");
    site.job(2).ends(State::Failed);

    assert_eq!(site.srun("-w b", "echo $SLURMD_NODENAME $SLURM_JOB_NODELIST").succeeds(), "b b\n");
    assert_eq!(site.srun("-n2 -i1 -o1", "cat; echo $SLURM_PROCID").input("to ").succeeds(), "to 1\n");
    site.srun("-n2 -K", "[ $SLURM_PROCID = 0 ] || exit 3; sleep 600").exits(128 + 15);
    site.srun("-n2 -W1", "[ $SLURM_PROCID = 0 ] || sleep 600").fails(128 + 15, "DUE TO --wait");
    site.slurm("srun no-such-program").fails(127, "cannot run `no-such-program`");
    site.slurm("srun -I -c9 true").fails(1, "Requested nodes are busy");
    site.slurm("srun --multi-prog x").fails(1, "--multi-prog is not supported");
    site.slurm("srun --mpi=pmix true").fails(1, "--mpi=pmix");
    site.slurm("srun -n1 echo a : -n1 echo b").fails(1, "heterogeneous");
    site.slurm("srun -n2").fails(1, "No command given");
    until("no allocation is left", || site.jobs().iter().all(|job| job.state.is_final()));
}

#[test]
fn in_a_script_it_takes_the_jobs_size_and_the_scripts_variables_and_folder() {
    let site = Site::with_nodes(&["a", "b"], "--cpus 2");
    let output = site.script_says(
        "-N2 --ntasks-per-node=2",
        r#"mkdir inner; cd inner; export OWN=own
        srun -o '../%x/%J_%2t.out' sh -c 'echo $SLURM_NODEID $SLURM_LOCALID $OWN ${PWD##*/}$RANK; echo $MUSTER_NODE >&2'
        env -u SLURM_NTASKS -u SLURM_JOB_NODELIST srun --cpu-bind=q -n1 --nodes=2 -r1 --export=NEW=new sh -c 'echo $SLURM_STEP_ID $SLURM_NTASKS $OWN$NEW'
        srun -n5 true 2>&1 | grep -o 'More processors requested'
        mkfifo open; exec 3<> open; echo 'exit 3' >&3; srun -Q -n1 sh -s <&3 2> /dev/null; echo $?"#,
    );
    assert_eq!(output, "1 1 new\nMore processors requested\n3\n");
    let tasks = [0, 1, 2, 3].map(|task| site.lines(&format!("wrap/1.0_0{task}.out")));
    assert_eq!(
        tasks.each_ref().map(|lines| &*lines[0]),
        ["0 0 own inner", "0 1 own inner", "1 0 own inner", "1 1 own inner"]
    );
    assert!(tasks[0][1] == tasks[1][1] && tasks[1][1] != tasks[2][1], "{tasks:?}");
    assert_contains(&site.says("sacct -j1 -nP -o JobID,State"), "1.0|COMPLETED\n");
}

#[test]
fn steps_take_turns_at_the_jobs_cpus_and_gpus_unless_they_overlap() {
    let site = Site::with_nodes(&["a", "b"], "--cpus 4 --resource gpu=2");
    let gate = site.gate();
    let step = format!("sh -c 'echo $MUSTER_NODE $CUDA_VISIBLE_DEVICES >> begun; {gate}'");
    let script = format!("for i in 1 2 3 4 5 6; do srun -n1 --exact --gpus=1 {step} & done; wait");
    let job = site.wrap("-N2 --ntasks-per-node=4 --gpus-per-node=2 -o script.out", &script);
    let waiting = site.until_lines("script.out", 2);
    assert!(waiting.iter().all(|line| line.contains("step creation temporarily disabled")), "{waiting:?}");
    assert_eq!(sorted(&site.until_lines("begun", 4).join("\n")), ["a 0", "a 1", "b 0", "b 1"]);

    let inside = |options: &str| site.srun(&format!("--jobid={job} {options}"), "echo $CUDA_VISIBLE_DEVICES");
    inside("-I -n2 -c4").fails(1, "Requested nodes are busy");
    inside("-I -n2 -c4").env("SLURM_STEP_ID", "0").fails(1, "Requested nodes are busy");
    inside("--overlap -n1 -M other").fails(1, "--clusters=other");
    inside("--overlap -n1 -p default").fails(0, "no effect on a step of job 1: --partition");
    assert_eq!(inside("--overlap -n2 -c4").succeeds(), "0,1\n0,1\n");
    assert_eq!(site.lines("begun").len(), 4);
    gate.open();
    job.succeeds();
    assert_eq!(site.lines("begun").len(), 6);
}

#[test]
fn each_task_of_an_array_has_its_own_steps() {
    let site = Site::with_nodes(&["a"], "--cpus 2");
    let script = "srun -o '%A_%a_%t.out' sh -c 'echo $MUSTER_TASK $SLURM_ARRAY_TASK_ID'";
    site.wrap("--array=1-12 -o /dev/null", script).succeeds();
    (1..=12).for_each(|task| assert_eq!(site.lines(&format!("1_{task}_0.out")), [format!("{task} {task}")]));
}

#[test]
fn a_signal_reaches_the_steps_on_every_node_and_a_task_requeues_its_job() {
    let site = Site::with_nodes(&["a", "b"], "--cpus 1");
    site.write(
        "task",
        r#"[ -z "$SLURM_RESTART_COUNT" ] || { echo again; exit; }
        trap 'echo signalled; [ $SLURM_PROCID = 1 ] || { scontrol requeue $SLURM_JOB_ID && echo requeued; exit 255; }' USR2
        echo >> ready; while :; do sleep 600 & wait; done"#,
    );
    let job =
        site.wrap("-N2 --open-mode=append -o %t.out", "srun -u -o %t.out -e /dev/null sh task 2> /dev/null");
    site.until_lines("ready", 2);
    site.says(&format!("scancel {job} --signal USR2"));
    job.succeeds();
    assert_eq!(site.lines("0.out"), ["signalled", "requeued", "again"]);
    assert_eq!(site.lines("1.out"), ["signalled", "again"]);
}

#[test]
fn a_step_over_two_nodes_outlasts_the_leader() {
    let mut site = Site::on(Cluster::of_three());
    ["a", "b"].into_iter().for_each(|name| site.cluster.add_node(name, "--cpus 1"));
    let gate = site.gate();
    let job = site.wrap(
        "-N2 -o out",
        &format!("srun -l sh -c 'echo before; {gate}; echo after' && srun -n1 echo next"),
    );
    site.until_lines("out", 2);
    let leader = site.leader();
    site.cluster.servers[leader].kill();
    gate.open();
    job.succeeds();
    assert_eq!(
        sorted(&site.lines("out").join("\n")),
        ["0: after", "0: before", "1: after", "1: before", "next"]
    );
}

#[test]
fn pty_gives_the_first_task_a_terminal_and_ctrl_c_reaches_tasks_without_one() {
    let site = Site::with_nodes(&["a"], "--cpus 2");
    let mut pty = Pty::run(site.slurm("srun -n2 --pty sh"));
    pty.press("stty size; srun -n2 echo in''ner | wc -l | sed s/^/lines:/; exit 6\r");
    pty.until_it_shows("24 80").until_it_shows("lines:2").exits(6);
    assert!(pty.is_cooked());

    let mut plain = Pty::run(site.srun("", "echo begun; exec sleep 600"));
    plain.until_it_shows("begun").press("\x03").exits(128 + 2);
}
