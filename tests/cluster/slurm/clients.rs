//! Programs that were written for Slurm, unchanged.

use std::{fs, thread, time::Duration};

use super::*;

/// Runs a Python that has the programs, on a new cluster, and returns that with what it printed.
/// Says that the test is skipped if none was named.
fn python(nodes: &[&str], prepare: impl FnOnce(&Site, Invocation) -> Invocation) -> Option<(Site, String)> {
    let Some(python) = env::var_os("MUSTER_SLURM_PYTHON") else {
        skip("MUSTER_SLURM_PYTHON, the path of a python3 with tests/slurm/requirements.txt");
        return None;
    };
    let site = Site::with_nodes(nodes, "--cpus 2 --memory 4G");
    let command =
        site.slurm("sbatch").program(python).env("USER", site.account()).env("OMP_NUM_THREADS", "1");
    let mut process = prepare(&site, command).spawn();
    // Each job starts Python, some of them several times over, so the usual patience is too short.
    for _ in 0..3_000 {
        if process.is_running() {
            thread::sleep(Duration::from_millis(100));
        }
    }
    let printed = process.exits(0).text();
    Some((site, printed))
}

fn submitit(workload: &str, nodes: &[&str]) -> Option<(Site, String)> {
    python(nodes, |_, python| python.arg(source("tests/slurm/with_submitit.py")).arg(workload))
}

#[test]
fn submitit_maps_an_array_and_reports_its_failure() {
    let Some((_, printed)) = submitit("array", &["n1"]) else { return };
    assert_eq!(printed, "[4, 25, 168]\nTrue\n['COMPLETED', 'COMPLETED', 'COMPLETED', 'FAILED']\n");
}

#[test]
fn submitit_runs_tasks_on_several_nodes() {
    let Some((_, printed)) = submitit("nodes", &["n1", "n2"]) else { return };
    assert_eq!(printed, "[(0, 0, 0, 4, True), (1, 1, 0, 4, True), (2, 0, 1, 4, True), (3, 1, 1, 4, True)]\n");
}

#[test]
fn submitit_checkpoints_and_is_requeued() {
    let Some((site, printed)) = submitit("checkpoint", &["n1"]) else { return };
    assert_eq!(printed, "(4, '1')\n");
    assert_eq!(site.job(1).succeeds().attempt_states(), [AttemptState::Requeued, AttemptState::Succeeded]);
}

#[test]
fn dask_jobqueue_starts_and_cancels_its_workers() {
    let Some((site, printed)) = python(&["n1"], |_, it| it.arg(source("tests/slurm/with_dask.py"))) else {
        return;
    };
    assert_eq!(printed, "328350\n['1', '2']\n");
    site.until_says("squeue -h", "");
}

#[test]
fn snakemake_runs_a_workflow() {
    let ran = python(&["n1"], |site, python| {
        site.write("one.txt", "a b c");
        site.write("two.txt", "d e");
        site.write("Snakefile", fs::read(source("tests/slurm/Snakefile")).unwrap());
        python
            .words("-m snakemake --executor slurm --jobs 2 --slurm-init-seconds-before-status-checks 1")
            .words("--seconds-between-status-checks 1")
    });
    let Some((site, _)) = ran else { return };
    assert_eq!(site.lines("total"), ["5"]);
    assert_eq!(site.says("sacct -nP -S now-1hour -o state").lines().collect::<Vec<_>>(), ["COMPLETED"; 9]);
}

/// Nextflow needs Java and is in no registry, so this makes its calls, with a script of its shape.
#[test]
fn the_calls_of_nextflow_are_answered() {
    let mut site = Site::with_nodes(&["n1"], "--cpus 2");
    let gate = site.gate();
    let submit = |name: &str, directives: &str, command: &str| {
        let folder = site.sandbox.folder(&format!("work/{name}"));
        let script = format!(
            "#!/bin/bash\n#SBATCH -J nf-{name}_(1)\n#SBATCH -o {0}/.command.log\n#SBATCH --no-requeue\n\
             #SBATCH --signal B:USR2@30\n{directives}\nset -eu\ntrap 'echo $? > {0}/.exitcode' EXIT\n\
             trap 'exit 143' TERM INT USR2\n[[ $# == 0 ]]\n({command}) &\necho started\nwait $!\n",
            folder.display()
        );
        fs::write(folder.join(".command.run"), script).unwrap();
        let output = site.slurm("sbatch .command.run").folder(folder).exits(0);
        output.text() + &output.stderr
    };
    assert_eq!(
        submit("A", "#SBATCH -c 1\n#SBATCH -t 48:00:00\n#SBATCH --mem 64M", "true"),
        "Submitted batch job 1\n"
    );
    site.job(1).succeeds();
    submit("B", "#SBATCH -c 2\n#SBATCH -p default\n#SBATCH -A \"lab\"", &gate.to_string());
    site.until_lines("B/.command.log", 1);
    submit("C", "#SBATCH --array 0-1\n#SBATCH -o /dev/null", "echo $SLURM_ARRAY_TASK_ID >> ../indices");

    let poll =
        site.slurm("squeue --noheader -o").arg("%i %t").words("-t all -p default -u").arg(site.account());
    assert_eq!(poll.succeeds(), "1 CD\n3_[0-1] PD\n2 R\n");
    site.says("scancel 1 2");
    site.job(3).succeeds();
    assert_eq!(poll.succeeds(), "2 CA\n1 CD\n3_0 CD\n3_1 CD\n");
    assert_eq!([site.lines("A/.exitcode"), site.lines("B/.exitcode")], [["0"], ["143"]]);
    site.assert_each_ran_once("indices", 2);

    site.cluster.server().kill();
    let sbatch = site.slurm("sbatch --wrap true").spawn();
    assert_eq!(poll.exits(1).text(), "");
    assert_contains(&sbatch.exits(1).stderr, "Socket timed out");
}
