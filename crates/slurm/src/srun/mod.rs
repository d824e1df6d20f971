//! `srun`: a step in the job that it is called in, or in an allocation that lasts as long as it does.
//!
//! `plan` lays Slurm's tasks out over the job's nodes, `tasks` says what each node is to start, `streams`
//! where their input and output lead, and `watch` sees them through.

mod alone;
mod inside;
mod plan;
mod streams;
mod tasks;
mod watch;

use std::{env, ffi::OsString, time::Duration};

use anyhow::{Context, Result, ensure};
use muster_client::step::Step;
use muster_model::{Environment, OsText};

use self::plan::Berth;
use crate::{
    Outcome, allocation,
    options::{Given, Operands, Options, Syntax, keyword},
    terminal::notice,
    values::{JobRef, number},
};

const OPTIONS: Options = Options {
    honoured: &[
        ("jobid=JOB", "Run in this job, as is the default inside one"),
        ("o|output=WHERE", "all, none, a task's number, or a file's pattern"),
        ("e|error=WHERE", "The same for errors [where output goes]"),
        ("i|input=WHERE", "all, none, a task's number, or a file"),
        ("open-mode=MODE", "append or truncate"),
        ("l|label", "Start each line with its task's number"),
        ("u|unbuffered", "Pass output on without waiting for the ends of lines"),
        ("pty", "Give the first task a terminal"),
        ("m|distribution=WAY", "block or cyclic"),
        ("r|relative=N", "Start at this node of the job"),
        ("exact", "Hold only what the tasks ask for, as is the default"),
        ("overlap", "Hold nothing, and wait for no other step"),
        ("K|kill-on-bad-exit[=0]", "Stop all tasks once one has failed"),
        ("W|wait=SECONDS", "Stop all tasks this long after one has ended"),
        ("I|immediate[=SECONDS]", "Give up unless the tasks can start in this time [1]"),
        ("signal=SIGNAL[@SECONDS]", "Warn the tasks of a new job before its time limit"),
        ("E|preserve-env", "Leave SLURM_NNODES and SLURM_NTASKS as they are"),
        ("cpu-bind|cpu_bind=none", "Tasks are not bound to cores"),
        ("mpi=none", "There is no PMI server"),
        ("Q|quiet", "Print only errors"),
    ],
    ignored: "X|disable-status msg-timeout= slurmd-debug= T|threads= v|verbose",
    refused: "accel-bind= bcast[=] bcast-exclude= compress[=] epilog= het-group= multi-prog Z|no-allocate prolog= \
              quit-on-interrupt resv-ports[=] send-libs[=] task-epilog= task-prolog= test-only x11[=]",
};

/// Each variable that stands for an option. Those that describe a job's size are not among them: a step
/// asks the job itself.
const VARIABLES: &str = "SLURM_ACCOUNT=account SLURM_CLUSTERS=clusters SRUN_CPUS_PER_TASK=cpus-per-task \
    SLURM_DISTRIBUTION=distribution SLURM_EXPORT_ENV=export SRUN_EXPORT_ENV=export SLURM_IMMEDIATE=immediate \
    SLURM_KILL_BAD_EXIT=kill-on-bad-exit SLURM_LABELIO=label SLURM_MPI_TYPE=mpi SLURM_OPEN_MODE=open-mode \
    SLURM_OVERCOMMIT=overcommit SLURM_OVERLAP=overlap SLURM_PARTITION=partition SLURM_RESERVATION=reservation \
    SLURM_STDERRMODE=error SLURM_STDINMODE=input SLURM_STDOUTMODE=output SLURM_TIMELIMIT=time \
    SLURM_UNBUFFEREDIO=unbuffered SLURM_WAIT=wait";

/// A step whose nodes are known and reached, and that has yet to start.
struct Ready {
    job: JobRef,
    job_name: String,
    number: u32,
    /// The variables of all its tasks, and whether they take the place of the job's.
    env: (Environment, bool),
    cwd: Option<OsText>,
    parts: Vec<(Step, Berth)>,
}

pub async fn run(words: Vec<OsString>) -> Outcome {
    let syntax = Syntax::new("[OPTIONS] PROGRAM [ARGUMENTS...]", &[&allocation::OPTIONS, &OPTIONS]);
    let given = syntax.environment(VARIABLES)?.then(syntax.parse(words, Operands::EndOptions)?);
    ensure!(!given.operands.is_empty(), "No command given to execute.");
    // To Slurm it starts another part of the job wherever it stands, and is never a program's argument.
    ensure!(
        given.operands.iter().all(|word| word != ":"),
        "a lone `:` asks for a heterogeneous job, which is not supported by Muster"
    );
    given.value("mpi", |kind| keyword(kind, &["none"]))?;
    let wishes = watch::Wishes::of(&given)?;
    let streams = streams::Streams::of(&given)?;
    if !given.has("quiet") {
        mention_ignored(&given);
    }
    match enclosing_job(&given)? {
        Some(job) => inside::run(&given, job, &streams, wishes).await,
        None => alone::run(&given, &streams, wishes).await,
    }
}

fn mention_ignored(given: &Given) {
    given.mention_ignored();
    let binds_nothing = |word: &String| keyword(word, &["none", "quiet", "verbose"]).is_ok();
    if !given.list("cpu-bind").iter().all(binds_nothing) {
        notice("notice: no effect on Muster: --cpu-bind");
    }
}

fn enclosing_job(given: &Given) -> Result<Option<JobRef>> {
    let inherited = || ["SLURM_JOB_ID", "SLURM_JOBID"].into_iter().find_map(|name| env::var(name).ok());
    given.text("jobid").or_else(inherited).filter(|id| !id.is_empty()).map(|id| id.parse()).transpose()
}

/// Runs `wait`, for no longer than `--immediate` allows.
async fn promptly<T>(given: &Given, what: &str, wait: impl Future<Output = T>) -> Result<T> {
    if !given.has("immediate") {
        return Ok(wait.await);
    }
    let patience = Duration::from_secs(given.value("immediate", number::<u32>)?.unwrap_or(1).max(1).into());
    let waited = tokio::time::timeout(patience, wait).await.ok();
    waited.with_context(|| format!("Unable to {what}: Requested nodes are busy"))
}
