//! `sbatch`. Unless an option needs to know the nodes or other jobs, it makes one request.

#[cfg(test)]
mod fuzz;
mod script;

use std::{ffi::OsString, os::unix::ffi::OsStrExt, path::Path, process::ExitCode, time::Duration};

use anyhow::{Context, Result, ensure};
use muster_client::Client;
use muster_model::{
    Command, JobId, OsText, TaskArray, Timestamp,
    api::{RunsQuery, State},
};

use crate::{
    DONE, Outcome,
    allocation::{self, Request},
    options::{Given, Operands, Options, Syntax, keyword},
    terminal::{notice, print},
    values::{JobRef, number, pattern},
};

const OPTIONS: Options = Options {
    honoured: &[
        ("wrap=COMMAND", "Run this with sh, in place of a script"),
        ("a|array=INDICES[%N]", "Run once for each index, N at a time"),
        ("o|output=PATTERN", "The file for output [slurm-%j.out]"),
        ("e|error=PATTERN", "The file for errors [that for output]"),
        ("open-mode=MODE", "append or truncate"),
        ("i|input=/dev/null", "A script has no other input"),
        ("signal=[B:]SIGNAL[@SECONDS]", "Warn the steps, or with B: the script, before the time limit"),
        ("requeue", "Run again after an eviction or the loss of a node, as is the default"),
        ("no-requeue", "Never do so"),
        ("m|distribution=block", "Tasks are always laid out in blocks"),
        ("wait-all-nodes=N", "A job always starts once all its nodes are ready"),
        ("ignore-pbs", "Skip #PBS and #BSUB lines"),
        ("W|wait", "Wait for the job, and exit with its status"),
        ("parsable", "Print the id alone"),
        ("test-only", "Check the script and the options, and submit nothing"),
        ("Q|quiet", "Print only errors"),
    ],
    ignored: "v|verbose",
    refused: "batch= export-file= get-user-env[=]",
};

/// Each variable that stands for an option. They override a script's lines, and the command line overrides them.
const VARIABLES: &str = "SBATCH_ACCOUNT=account SBATCH_ACCTG_FREQ=acctg-freq SBATCH_ARRAY_INX=array \
    SBATCH_BATCH=batch SLURM_CLUSTERS=clusters SBATCH_CLUSTERS=clusters SBATCH_CONSTRAINT=constraint \
    SBATCH_CONTAINER=container SBATCH_CORE_SPEC=core-spec SBATCH_CPUS_PER_GPU=cpus-per-gpu \
    SBATCH_DELAY_BOOT=delay-boot SBATCH_DISTRIBUTION=distribution SBATCH_ERROR=error SBATCH_EXCLUSIVE=exclusive \
    SBATCH_EXPORT=export SBATCH_GET_USER_ENV=get-user-env SBATCH_GPU_BIND=gpu-bind SBATCH_GPU_FREQ=gpu-freq \
    SBATCH_GPUS=gpus SBATCH_GPUS_PER_NODE=gpus-per-node SBATCH_GPUS_PER_TASK=gpus-per-task SBATCH_GRES=gres \
    SBATCH_GRES_FLAGS=gres-flags SBATCH_HINT=hint SBATCH_IGNORE_PBS=ignore-pbs SBATCH_INPUT=input \
    SBATCH_JOB_NAME=job-name SBATCH_MEM_BIND=mem-bind SBATCH_MEM_PER_CPU=mem-per-cpu \
    SBATCH_MEM_PER_GPU=mem-per-gpu SBATCH_MEM_PER_NODE=mem SBATCH_NETWORK=network SBATCH_NO_KILL=no-kill \
    SBATCH_NO_REQUEUE=no-requeue SBATCH_OPEN_MODE=open-mode SBATCH_OUTPUT=output SBATCH_OVERCOMMIT=overcommit \
    SBATCH_PARTITION=partition SBATCH_POWER=power SBATCH_PROFILE=profile SBATCH_QOS=qos \
    SBATCH_REQ_SWITCH=switches SBATCH_REQUEUE=requeue SBATCH_RESERVATION=reservation SBATCH_SIGNAL=signal \
    SBATCH_SPREAD_JOB=spread-job SBATCH_THREAD_SPEC=thread-spec SBATCH_THREADS_PER_CORE=threads-per-core \
    SBATCH_TIMELIMIT=time SBATCH_USE_MIN_NODES=use-min-nodes SBATCH_WAIT=wait SBATCH_WCKEY=wckey";

const WAIT: Duration = Duration::from_secs(60);

fn syntax() -> Syntax {
    Syntax::new("[OPTIONS] [SCRIPT [ARGUMENTS...]]", &[&allocation::OPTIONS, &OPTIONS])
}

/// What a job runs.
struct Work {
    name: String,
    command: Command,
    script: Option<OsText>,
}

impl Work {
    fn of(typed: &Given) -> Result<Self> {
        if let Some(command) = typed.bytes("wrap") {
            ensure!(typed.operands.is_empty(), "Script arguments not permitted with --wrap option");
            let command = Command::Shell(command.to_owned().into());
            return Ok(Self { name: "wrap".into(), command, script: None });
        }
        ensure!(!typed.has("wrap"), "--wrap was given no command");
        let path = typed.operands.first();
        let script = Some(OsText(script::read(path)?));
        let name = path.and_then(|path| Path::new(path).file_name()).unwrap_or("sbatch".as_ref());
        let shown = std::path::absolute(path.map_or("/dev/stdin".as_ref(), Path::new))?.into_os_string();
        let words = [shown].into_iter().chain(typed.operands.iter().skip(1).cloned()).map(OsText::from);
        Ok(Self { name: name.to_string_lossy().into(), command: Command::Program(words.collect()), script })
    }
}

pub async fn run(words: Vec<OsString>) -> Outcome {
    let syntax = syntax();
    let typed = syntax.environment(VARIABLES)?.then(syntax.parse(words, Operands::EndOptions)?);
    let work = Work::of(&typed)?;
    let text = work.script.as_ref().map_or(&[][..], |script| &script.0);
    let given = script::directives(text, &syntax, !typed.has("ignore-pbs"))?.then(typed);

    let client = Client::find(None)?;
    let mut request = Request::new(&given, &work.name, &client).await?;
    (request.group.command, request.group.script) = (work.command, work.script);
    describe_script(&given, &mut request)?;
    ensure!(given.has("array") == given.bytes("array").is_some(), "--array was given no indices");
    if let Some((array, cap)) = given.value("array", read_array)? {
        make_array(&mut request, array, cap)?;
    }
    direct_output(&given, &mut request)?;
    let spec = request.into_spec()?;
    let is_quiet = given.has("quiet");
    if !is_quiet {
        given.mention_ignored();
    }
    if given.has("test-only") {
        notice("the script and its options are valid; nothing was submitted");
        return DONE;
    }

    let submitted = client.submit(&spec, None).await.context("Batch job submission failed")?;
    let id = submitted.id;
    if given.has("parsable") {
        print(format!("{id}\n"))?;
    } else if !is_quiet {
        print(format!("Submitted batch job {id}\n"))?;
    }
    for warning in submitted.warnings {
        notice(format_args!("warning: the job waits until the cluster changes: {warning}"));
    }
    if given.has("wait") { status_of(id, &client).await } else { DONE }
}

/// Translates the options of the script's own life, and tells it that it is the first task.
fn describe_script(given: &Given, request: &mut Request) -> Result<()> {
    given.value("input", |file| keyword(file, &["/dev/null"]))?;
    given.value("distribution", |way| keyword(way, &["block:block", "block:cyclic", "block", "*"]))?;
    request.group.rerun = (given.last_of(&["requeue", "no-requeue"]) == Some("no-requeue")).then_some(false);
    request.group.first_only = (request.layout.nodes > 1).then_some(true);
    request.warn(given)?;
    for name in ["SLURM_PROCID", "SLURM_LOCALID", "SLURM_NODEID", "SLURM_GTIDS"] {
        request.set(name, 0);
    }
    request.set("ENVIRONMENT", "BATCH");
    Ok(())
}

fn read_array(text: &str) -> Result<(TaskArray, Option<u32>)> {
    let (indices, cap) = text.split_once('%').unwrap_or((text, "0"));
    let array: TaskArray = indices.trim_start_matches('[').trim_end_matches(']').parse()?;
    ensure!(array.index_at(array.count() - 1) < JobRef::INDICES, "indices must be below {}", JobRef::INDICES);
    Ok((array, Some(number(cap)?).filter(|&cap| cap > 0)))
}

fn make_array(request: &mut Request, array: TaskArray, cap: Option<u32>) -> Result<()> {
    ensure!(request.layout.nodes == 1, "--array with several nodes for each task is not supported by Muster");
    let (count, first) = (array.count(), array.index_at(0));
    let last = array.index_at(count - 1);
    let step = if count > 1 { array.index_at(1) - first } else { 1 };
    let is_even = u64::from(step) * u64::from(count - 1) == u64::from(last - first);
    request.set_id(true);
    request.set_pattern("SLURM_ARRAY_JOB_ID", "{job}");
    request.set_pattern("SLURM_ARRAY_TASK_ID", "{task}");
    request.set("SLURM_ARRAY_TASK_COUNT", count);
    request.set("SLURM_ARRAY_TASK_MIN", first);
    request.set("SLURM_ARRAY_TASK_MAX", last);
    request.set("SLURM_ARRAY_TASK_STEP", if is_even { step } else { 1 });
    (request.group.array, request.group.max_running) = (Some(array), cap);
    Ok(())
}

fn direct_output(given: &Given, request: &mut Request) -> Result<()> {
    let (name, is_array) = (request.job.name.as_deref().unwrap_or_default(), request.group.array.is_some());
    let translate = |pattern: &[u8]| pattern::translate(pattern, name, is_array);
    let file = |option| given.bytes(option).map(|pattern| translate(pattern.as_bytes()));
    let default = || translate(if is_array { b"slurm-%A_%a.out" } else { b"slurm-%j.out" });
    request.group.stdout = Some(file("output").unwrap_or_else(default));
    request.group.stderr = file("error").or_else(|| request.group.stdout.clone());
    let mode = given.value("open-mode", |mode| keyword(mode, &["append", "truncate"]))?;
    request.group.append = (mode == Some("append")).then_some(true);
    if let Some(mode) = mode {
        request.set("SLURM_OPEN_MODE", &mode[..1]);
    }
    Ok(())
}

/// Waits for a job, and returns the highest status of its tasks, or 1 if it failed without one.
async fn status_of(id: JobId, client: &Client) -> Outcome {
    let state = loop {
        match client.wait(id, WAIT).await {
            Ok(job) if job.state.is_final() => break job.state,
            // The job outlasts a time without servers, and so does the wait for it.
            Ok(_) | Err(muster_client::Error::Unreachable { .. }) => {}
            Err(error) => return Err(error.into()),
        }
    };
    if state == State::Succeeded {
        return DONE;
    }
    let query = RunsQuery { jobs: Some(id.to_string()), since: Some(Timestamp(0)), ..RunsQuery::default() };
    let runs = client.runs(query).await?;
    let highest = runs.iter().filter_map(|run| run.attempt.as_ref()?.exit_code).max();
    Ok(ExitCode::from(highest.unwrap_or(1).max(1)))
}
