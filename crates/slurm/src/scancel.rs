//! `scancel`.

use std::{ffi::OsString, process::ExitCode};

use anyhow::{Result, ensure};
use futures_util::StreamExt;
use muster_client::{Client, Error, own_job, several};
use muster_model::{
    JobId, Recipients, Signal,
    api::{ProblemCode, SignalRequest, TaskChoice},
};

use crate::{
    Outcome,
    options::{Given, Operands, Options, Syntax},
    report::Selection,
    terminal::notice,
    values::{JobRef, hostlist, signal},
};

const OPTIONS: Options = Options {
    honoured: &[
        ("u|user=NAME", "This user's jobs"),
        ("me", "Your own"),
        ("n|name|jobname=NAME", "Jobs of this name"),
        ("p|partition=QUEUE", "Jobs in this queue"),
        ("t|states=STATE", "Jobs in this state"),
        ("A|account=NAME", "Jobs with this account"),
        ("R|reservation=ID", "Jobs in this reservation"),
        ("w|nodelist=HOSTS", "Jobs on these nodes"),
        ("M|clusters|cluster=NAME", "Only `muster` or `all`"),
        ("s|signal=SIGNAL", "Send this to their steps, and cancel nothing"),
        ("b|batch", "Send it to their scripts alone"),
        ("f|full", "Send it to all their processes"),
        ("Q|quiet", "Say nothing of jobs that are not known, as is the default"),
        ("v|verbose", "Say so"),
    ],
    ignored: "ctld H|hurry",
    refused: "i|interactive q|qos= sibling= wckey=",
};

const FILTERS: [&str; 8] =
    ["user", "me", "name", "partition", "states", "account", "reservation", "nodelist"];

pub async fn run(words: Vec<OsString>) -> Outcome {
    let given = Syntax::new("[OPTIONS] [JOB[_INDEX]...]", &[&OPTIONS]).parse(words, Operands::Anywhere)?;
    refuse_blanks(&given)?;
    given.mention_ignored();
    let to = match given.last_of(&["batch", "full"]) {
        Some("batch") => Recipients::Main,
        Some(_) => Recipients::All,
        None => Recipients::Steps,
    };
    // To Slurm, KILL is how a job is cancelled.
    let signal = given.value("signal", signal)?.filter(|&it| it != Signal::Kill).map(|signal| (signal, to));
    let client = &Client::find(None)?;
    let request = |(job, choice)| async move { (job, act(client, job, choice, signal).await) };
    // Its own job goes last, or this process could be stopped before it had asked for the rest.
    let (mut targets, own) = (targets(&given, client).await?, own_job());
    targets.sort_by_key(|&(job, _)| Some(job) == own);
    let (mut answers, mut status) = (several(targets, request), ExitCode::SUCCESS);
    while let Some((job, answer)) = answers.next().await {
        match answer {
            Ok(()) => {}
            // Programs cancel what may just have ended, and take any failure for a fault.
            Err(Error::Refused(problem))
                if problem.code == ProblemCode::NotFound && !given.has("verbose") => {}
            Err(Error::Refused(problem)) => {
                notice(format_args!("error: Kill job error on job id {job}: {problem}"));
                status = if problem.code == ProblemCode::NotFound { status } else { ExitCode::FAILURE };
            }
            Err(error) => return Err(error.into()),
        }
    }
    Ok(status)
}

/// An unset variable must not turn `-n "$NAME"` or `--me "$ID"` into every job, nor `-s "$SIGNAL"` into a cancel.
fn refuse_blanks(given: &Given) -> Result<()> {
    let is_blank = |text: &str| hostlist::items(text).next().is_none();
    ensure!(!given.operands.iter().any(|id| is_blank(&id.to_string_lossy())), "a job's id is empty");
    for option in FILTERS.into_iter().chain(["signal"]).filter(|&it| it != "me" && given.has(it)) {
        ensure!(!is_blank(&given.text(option).unwrap_or_default()), "--{option} was given nothing");
    }
    Ok(())
}

async fn targets(given: &Given, client: &Client) -> Result<Vec<(JobId, TaskChoice)>> {
    let named = JobRef::list(&given.operands.join(",".as_ref()).to_string_lossy())?;
    let mut selection = Selection::new(given, named.clone())?;
    if given.last_of(&FILTERS).is_none() {
        ensure!(!named.is_empty(), "No job identification provided");
        return Ok(named
            .into_iter()
            .map(|it| (it.job, TaskChoice { group: None, tasks: it.tasks }))
            .collect());
    }
    selection.mine |= named.is_empty() && selection.users.is_empty();
    let picks_tasks = !selection.states.is_empty()
        || !selection.nodes.is_empty()
        || named.iter().any(|it| it.tasks.is_some());
    let runs = selection.fetch(client).await?.into_iter();
    let mut targets = Vec::from_iter(runs.map(|run| match picks_tasks {
        true => (run.job, TaskChoice { group: run.group, tasks: run.tasks }),
        false => (run.job, TaskChoice::default()),
    }));
    targets.dedup();
    Ok(targets)
}

async fn act(
    client: &Client,
    job: JobId,
    choice: TaskChoice,
    signal: Option<(Signal, Recipients)>,
) -> Result<(), Error> {
    match signal {
        Some((signal, to)) => client
            .signal(job, &SignalRequest { signal, to, group: choice.group, tasks: choice.tasks })
            .await
            .map(drop),
        None if choice == TaskChoice::default() => client.cancel(job).await.map(drop),
        None => client.cancel_tasks(job, &choice).await.map(drop),
    }
}
