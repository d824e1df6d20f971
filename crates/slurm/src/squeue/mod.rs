//! `squeue`.

mod fields;

use std::{cmp::Reverse, env, ffi::OsString, time::Duration};

use anyhow::{Result, ensure};
use muster_client::Client;
use muster_model::api::{Run, Wait};

use self::fields::{FIELDS, PLAIN};
use crate::{
    DONE, Outcome,
    options::{Given, Operands, Options, Syntax},
    report::{
        JobState, Selection, job, recently,
        table::{self, Table},
    },
    terminal::print,
    values::{JobRef, count, moment},
};

const OPTIONS: Options = Options {
    honoured: &[
        ("j|jobs[=IDS]", "Only these jobs"),
        ("u|user|users=NAMES", "Only these users' jobs"),
        ("me", "Only your own"),
        ("n|name=NAMES", "Only jobs of these names"),
        ("p|partition|partitions=QUEUES", "Only jobs in these queues"),
        ("t|states=STATES", "Only jobs in these states; `all` adds those that have just finished"),
        ("A|account|accounts=NAMES", "Only jobs with these accounts"),
        ("R|reservation=IDS", "Only jobs in these reservations"),
        ("w|nodelist|nodes|node=HOSTS", "Only jobs on these nodes"),
        ("M|clusters|cluster=NAME", "Only `muster` or `all`"),
        ("a|all", "No partition is hidden"),
        ("o|format=FORMAT", "Columns by letter, such as '%.9i %j'"),
        ("O|Format=FIELDS", "Columns by name, such as jobid:9,name"),
        ("l|long", "Show more"),
        ("start", "Show when pending jobs may start"),
        ("only-job-state", "Show ids and states alone"),
        ("h|noheader", "Print no heading"),
        ("r|array", "One line for each pending task of an array"),
        ("S|sort=LETTERS", "Sort by these columns; -i descends"),
        ("i|iterate=SECONDS", "Repeat this often"),
    ],
    ignored: "array-unique federation hide local noconvert P|priority sibling v|verbose",
    refused: "json L|licenses= q|qos= s|steps[=] yaml",
};

const VARIABLES: &str = "SLURM_CLUSTERS=clusters SQUEUE_ARRAY=array SQUEUE_SORT=sort";
/// These give way to an option that is typed, where a list would be added to.
const DEFAULTS: &str = "SQUEUE_ACCOUNT=account SQUEUE_NAMES=name SQUEUE_PARTITION=partition SQUEUE_STATES=states SQUEUE_USERS=user";

/// Each makes the scheduler play its rounds ahead.
const FORECASTS: usize = 20;

const USUAL: &str = "%.18i %.9P %.8j %.8u %.2t %.10M %.6D %R";
const LONG: &str = "%.18i %.9P %.8j %.8u %.8T %.10M %.9l %.6D %R";
const START: &str = "%.18i %.9P %.8j %.8u %.2t %.19S %.6D %20Y %R";
const STATES_ALONE: &str = "%.18i %.2t";

fn columns(given: &Given) -> Result<Table<Run>> {
    let by_letter = |format: &str| Table::of_letters(format, FIELDS);
    let by_name = |format: &str| Table::of_names(format, FIELDS);
    let chosen = given.last_of(&["format", "Format"]).or(given.last_of(&["long", "start", "only-job-state"]));
    match (chosen, env::var("SQUEUE_FORMAT"), env::var("SQUEUE_FORMAT2")) {
        (Some("format"), ..) => by_letter(&given.text("format").unwrap_or_default()),
        (Some("Format"), ..) => by_name(&given.text("Format").unwrap_or_default()),
        (Some("long"), ..) => by_letter(LONG),
        (Some("start"), ..) => by_letter(START),
        (Some(_), ..) => by_letter(STATES_ALONE),
        (None, Ok(format), _) => by_letter(&format),
        (None, _, Ok(format)) => by_name(&format),
        (None, ..) => by_letter(USUAL),
    }
}

fn selection(given: &Given, table: &Table<Run>) -> Result<Selection> {
    // The value of `-j` is optional, so after a space it is an operand.
    ensure!(given.has("jobs") || given.operands.is_empty(), "unexpected argument {:?}", given.operands[0]);
    let operands = given.operands.iter().map(|word| word.to_string_lossy().into_owned());
    let ids = Vec::from_iter(given.list("jobs").into_iter().chain(operands));
    let mut selection = Selection::new(given, JobRef::list(&ids.join(","))?)?;
    if selection.states.is_empty() {
        selection.states =
            if given.has("start") { vec![JobState::PENDING] } else { JobState::UNFINISHED.into() };
    }
    let knows_finished = selection.jobs.len() == 1 || selection.states.iter().any(|state| state.is_final());
    selection.since = knows_finished.then(recently);
    selection.terms |= given.has("sort") || table.fields().any(|field| !field.is_one_of(PLAIN));
    Ok(selection)
}

/// Gives the first few runs that wait only for room the start that the scheduler expects.
async fn foresee(runs: &mut [Run], client: &Client) -> Result<()> {
    for run in runs.iter_mut().filter(|run| run.waits.is_none() && run.attempt.is_none()).take(FORECASTS) {
        run.terms.get_or_insert_default().not_before = client.why(run.job).await?.expected_start;
    }
    Ok(())
}

pub async fn run(words: Vec<OsString>) -> Outcome {
    let syntax = Syntax::new("[OPTIONS]", &[&OPTIONS]);
    let typed = syntax.parse(words, Operands::Anywhere)?;
    let given = syntax.environment(VARIABLES)?.then(typed.or(syntax.environment(DEFAULTS)?));
    given.mention_ignored();
    let (table, client) = (columns(&given)?, Client::find(None)?);
    let interval = given.value("iterate", count)?;
    loop {
        let runs = fetch(&given, &table, &client).await?;
        let is_held = |run: &Run| matches!(run.waits, Some(Wait::Held | Wait::HeldByAdmin));
        let mut rows = Vec::from_iter(&runs);
        rows.sort_by_cached_key(|&run| {
            (&run.queue, JobState::of(run).code, is_held(run), Reverse(run.priority))
        });
        if let Some(order) = given.text("sort").or(given.has("start").then(|| "S".into())) {
            table::sort(&mut rows, &order, FIELDS)?;
        }
        let has_heading = !given.has("noheader");
        if has_heading && (given.has("long") || interval.is_some()) {
            print(moment::heading())?;
        }
        print(table.render(rows.into_iter(), has_heading))?;
        let Some(seconds) = interval else {
            // The process is about to end, which frees a long listing much faster.
            std::mem::forget(runs);
            return DONE;
        };
        print("\n")?;
        tokio::time::sleep(Duration::from_secs(seconds.into())).await;
    }
}

async fn fetch(given: &Given, table: &Table<Run>, client: &Client) -> Result<Vec<Run>> {
    let selection = selection(given, table)?;
    let mut runs = selection.fetch_roughly(client).await?;
    // Scripts wait for a job by asking until this fails.
    ensure!(selection.jobs.len() != 1 || !runs.is_empty(), "slurm_load_jobs error: Invalid job id specified");
    selection.narrow(&mut runs);
    if given.has("start") {
        foresee(&mut runs, client).await?;
    }
    if given.has("array") { job::unfolded(runs) } else { Ok(runs) }
}
