//! `sbatch`.

use std::{fs, os::unix::fs::PermissionsExt};

use super::*;

#[test]
fn a_script_is_copied_and_runs_with_its_options_arguments_and_variables() {
    let site = Site::with_nodes(&["n1"], "--cpus 4");
    site.write(
        "job.sh",
        "#!/usr/bin/env bash\n#SBATCH -J 'my job' -c 1 --mem=100M\n\n# a note\n#SBATCH --time=1-2 -o logs/%x-%j.%N\n\
         #SBATCH --mail-type=END --hold\necho \"${BASH_VERSION:+bash} $# $1 $MINE\"; echo oops >&2\n\
         echo $SLURM_JOB_ID $SLURM_JOB_NAME $SLURM_CPUS_PER_TASK $SLURM_MEM_PER_NODE $SLURM_JOB_NODELIST\n\
         echo ${SLURM_RESTART_COUNT-unset} ${SLURM_ARRAY_JOB_ID-unset} ${SLURM_NTASKS-unset}; echo $0 > self\n",
    );
    let inside_another =
        site.slurm("sbatch --cpus-per-t 2 job.sh").env("SLURM_JOB_ID", "9").env("SLURM_NTASKS", "9");
    let sbatch = inside_another.env("SLURM_ARRAY_JOB_ID", "9").env("MINE", "mine").args(["a b", "-c"]);
    let output = sbatch.env("SBATCH_MEM_PER_NODE", "200").env("SBATCH_CPUS_PER_GPU", "").exits(0);
    assert_eq!(output.text(), "Submitted batch job 1\n");
    assert_contains(&output.stderr, "no effect on Muster: --mail-type");

    fs::remove_file(site.path("job.sh")).unwrap();
    assert_eq!(site.says("squeue -h -o %j|%r|%l|%C|%m"), "my job|JobHeldUser|1-02:00:00|2|200M\n");
    site.says("scontrol release 1");
    site.job(1).succeeds();
    assert_eq!(
        site.lines("logs/my job-1.n1"),
        ["bash 2 a b mine", "oops", "1 my job 2 200 n1", "unset unset unset"]
    );
    until("the node's copy is gone", || !fs::exists(&site.lines("self")[0]).unwrap());
}

#[test]
fn output_is_appended_or_parted_and_wait_gives_the_status() {
    let site = Site::with_nodes(&["n1"], "--cpus 2");
    let script = "#!/bin/sh\necho out $A $B; echo err >&2; exit 7";
    let sbatch = |options| {
        site.slurm("sbatch --wait -o out -e err").words(options).input(script).env("A", "a").env("B", "b")
    };
    sbatch("--export=NONE").exits(7);
    sbatch("--open-mode=append --export=A /dev/stdin").exits(7);
    sbatch("--open-mode=append --export=ALL,B=c").exits(7);
    assert_eq!(
        (site.lines("out"), site.lines("err").len()),
        (["out", "out a", "out a c"].map(String::from).into(), 3)
    );
    sbatch("").exits(7);
    assert_eq!(site.lines("out"), ["out a b"]);
}

#[test]
fn a_job_and_its_steps_have_the_submitters_umask() {
    let site = Site::with_nodes(&["n1"], "--cpus 1");
    let script = "(umask 077; sbatch --export=NONE -o logs/out --wrap 'umask; srun -o %t.step sh -c umask')";
    site.wrap("", script).succeeds();
    site.job(2).succeeds();
    assert_eq!([site.lines("logs/out"), site.lines("0.step")], [["0077"]; 2]);
    let mode = |file| fs::metadata(site.path(file)).unwrap().permissions().mode() & 0o777;
    assert_eq!(["logs", "logs/out", "0.step"].map(mode), [0o700, 0o600, 0o600]);
    site.job_from(site.muster("submit --env MUSTER_UMASK=8 -- true")).ends(State::Failed);
}

#[test]
fn each_task_of_an_array_has_its_own_id_and_file() {
    let site = Site::with_nodes(&["n1"], "--cpus 4");
    let variables = "echo $SLURM_JOB_ID $SLURM_ARRAY_JOB_ID $SLURM_ARRAY_TASK_ID $SLURM_ARRAY_TASK_MIN \
                     $SLURM_ARRAY_TASK_MAX $SLURM_ARRAY_TASK_STEP $SLURM_ARRAY_TASK_COUNT";
    site.wrap("-a 2-9:3%2", variables).succeeds();
    assert_eq!(site.lines("slurm-1_5.out"), ["1000000005 1 5 2 8 3 3"]);
    site.wrap("--array=7 -o %A-%3a/%j", "echo").succeeds();
    assert_eq!(site.lines("2-007/2000000007"), [""]);
    assert_eq!(site.says("sacct -nXP -o jobid,state -j 1000000005,1_8"), "1_5|COMPLETED\n1_8|COMPLETED\n");
}

#[test]
fn dependencies_and_start_times_hold_jobs_back() {
    let site = Site::with_nodes(&["n1"], "--cpus 8");
    let gate = site.gate();
    site.wrap("-J first", &format!("{gate}; false"));
    let [ok, any, failed, single] =
        ["-d afterok:1", "-d afterany:1", "--dependency=afternotok:1", "-J first -d singleton"]
            .map(|it| site.wrap(it, "true"));
    let unneeded = site.wrap("-d afternotok:3", "true");
    site.wrap("--begin=now+1hour", "true");
    assert_eq!(
        site.says("squeue -h -j 3,5,7 -o %r,%E"),
        "Dependency,afterany:1\nDependency,afterany:1\nBeginTime,(null)\n"
    );
    gate.open();
    for job in [any, failed, single] {
        job.succeeds();
    }
    ok.ends(State::Cancelled);
    assert_contains(
        &unneeded.ends(State::Cancelled).detail().summary.reason.unwrap(),
        "only if job 3 failed",
    );

    let soon = site.wrap("--begin=now+2", "true");
    let (submitted, started) = (soon.succeeds().detail().summary.submitted, soon.only_attempt().started);
    // The two seconds count from before the submission, which a loaded machine may delay.
    let due = site.says("sacct -nXP -o eligible -j 8").trim().to_owned() + "Z";
    assert!(started >= due.parse().unwrap() && started > submitted);
    assert_eq!(site.says("squeue -h -o %i"), "7\n");

    let gate = site.gate();
    let server = site.wrap("-H", &gate.to_string());
    let (early, both) = (site.wrap("-d after:9", "true"), site.wrap("-d after:9,afterok:9", "true"));
    assert_eq!(site.says("squeue -h -j 10 -o %r"), "Dependency\n");
    site.says("scontrol release 9");
    early.succeeds();
    site.wrap("-d after:9", "true").succeeds();
    assert_eq!((server.state(), both.state()), (State::Running, State::Pending));
    gate.open();
    both.succeeds();
}

#[test]
fn host_lists_features_and_sizes_choose_the_nodes() {
    let mut cluster = Cluster::without_nodes("");
    cluster.add_node("n1", "--cpus 2 --label disk=ssd");
    cluster.add_node("n2", "--cpus 2 --label ib=true --label gpu_model=NVIDIA-A100 --resource gpu=2");
    cluster.add_node("n3", "--cpus 3 --label disk=nvme");
    let site = Site::on(cluster);
    let node_of = |options| site.wrap(options, "true").succeeds().only_attempt().node;
    let options =
        ["-w n3", "-x n[1,3]", "-C ib", "-C ssd|nvme -x n1", "--constraint=disk=ssd", "--gres=gpu:a100:2"];
    assert_eq!(options.map(node_of), ["n3", "n2", "n2", "n3", "n1", "n2"]);
    site.wrap("--mem=0 -w n3 -o whole", "echo $SLURM_CPUS_ON_NODE").succeeds();
    assert_eq!(site.lines("whole"), ["3"]);

    let script = "echo $SLURM_JOB_NUM_NODES $SLURM_TASKS_PER_NODE; scontrol show hostnames | sort";
    site.wrap("-n 5 -o spread", script).succeeds();
    assert_eq!(site.lines("spread"), ["3 2(x2),1", "n1", "n2", "n3"]);
    site.wrap("-w n[1-2]", "exit 4").ends(State::Failed);
    assert_eq!(
        site.says("sacct -nXP -j 8,9 -o state,exitcode,nnodes,ncpus"),
        "COMPLETED|0:0|3|6\nFAILED|4:0|2|2\n"
    );
}

#[test]
fn the_warning_reaches_the_script_and_the_limit_ends_it() {
    let site = Site::with_nodes(&["n1"], "--cpus 1");
    site.wrap(
        "--time 0:12 --signal=B:10@2 -o log",
        "trap 'echo warned' USR1; while :; do sleep 1 & wait; done",
    )
    .ends(State::Failed);
    assert_eq!(site.lines("log")[0], "warned");
    assert_eq!(site.says("sacct -nXP -o state,exitcode,reason"), "TIMEOUT|0:15|TimeLimit\n");
}

#[test]
fn what_cannot_be_honoured_is_refused_by_name() {
    let site = Site::with_nodes(&["n1"], "--cpus 1");
    for (options, cause) in [
        ("--contig", "--contiguous is not supported"),
        ("--no", "ambiguous"),
        ("-t 1h", "--time=1h"),
        ("--mem=1.5G", "--mem=1.5G"),
        ("-p none", "none"),
        ("-M other", "--clusters=other"),
        ("-d aftercorr:1", "aftercorr is not supported"),
        ("-d afterok:99", "no job 99"),
        ("-w n9", "Invalid node name"),
        ("-C fast", "no node has fast"),
        ("-G h100:1", "model h100"),
        ("-N2 -a 1-2", "--array with several nodes"),
        ("--array=", "--array was given no indices"),
        ("-i file", "--input=file"),
    ] {
        site.slurm("sbatch --wrap true").words(options).fails(1, cause);
    }
    for (script, cause) in [
        (&b"#!/bin/sh\r\ntrue\r\n"[..], "DOS line breaks (CRLF)"),
        (b"\xef\xbb\xbf#!/bin/sh\ntrue", "byte order mark"),
        (b"\xff\xfe#\0!\0", "UTF-16"),
        (b"true", "does not look like a batch script"),
        (b"", "empty"),
        (b"#!/bin/sh\n#SBATCH --tmp=1G", "line 2 of the script: option --tmp"),
    ] {
        site.slurm("sbatch").input(script).fails(1, cause);
    }
    site.slurm("sbatch --wrap true").env("SBATCH_NETWORK", "x").fails(1, "SBATCH_NETWORK");
    site.slurm("sbatch nothing.sh").fails(1, "Unable to open file nothing.sh");
    site.slurm("sbatch --test-only --wrap true").fails(0, "nothing was submitted");
    assert!(site.jobs().is_empty());
}

#[test]
fn install_can_be_repeated_and_replaces_no_other_program() {
    let site = Site::with_nodes(&[], "");
    site.muster("slurm install").arg(&site.links).succeeds();
    for command in ["sacct", "sacctmgr", "sbatch", "scancel", "scontrol", "sinfo", "squeue"] {
        assert!(site.says(&format!("{command} --help")).starts_with(&format!("Usage: {command}")));
    }
    site.write("squeue", "another");
    site.muster("slurm install .").fails(2, "squeue is another program");
    assert!(site.lines("squeue") == ["another"] && !site.path("sacct").exists());
}
