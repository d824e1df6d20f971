//! `sacct`.

mod fields;

use std::{
    collections::{BTreeMap, BTreeSet},
    env,
    ffi::OsString,
};

use anyhow::{Context, Result};
use muster_client::Client;
use muster_model::{
    AttemptState, JobId, Timestamp,
    api::{AttemptView, Run, State},
    step::StepRecord,
};

use self::fields::FIELDS;
use crate::{
    DONE, Outcome,
    options::{Given, Operands, Options, Syntax},
    report::{Selection, accounting, job},
    terminal::print,
    values::{
        JobRef, hostlist, memory,
        moment::{self, Lean},
    },
};

const OPTIONS: Options = Options {
    honoured: &[
        ("j|jobs=IDS", "Only these jobs or steps"),
        ("u|user|users|uid=NAMES", "These users' jobs, in place of yours"),
        ("a|allusers", "Everyone's"),
        ("name=NAMES", "Only jobs of these names"),
        ("r|partition=QUEUES", "Only jobs in these queues"),
        ("s|states=STATES", "Only jobs that are in these states"),
        ("A|account|accounts=NAMES", "Only jobs with these accounts"),
        ("N|nodelist=HOSTS", "Only jobs on these nodes"),
        ("S|starttime=TIME", "Only jobs that had not finished by then [midnight]"),
        ("E|endtime=TIME", "Only jobs that were submitted by then"),
        ("M|clusters|cluster=NAME", "Only `muster` or `all`"),
        ("L|allclusters", "There is one"),
        ("X|allocations", "Leave steps out"),
        ("array", "One line for each pending task of an array"),
        ("o|format|fields=FIELDS", "Columns, such as JobID,JobName%30"),
        ("b|brief", "Show less"),
        ("l|long", "Show more"),
        ("e|helpformat", "List the fields"),
        ("n|noheader", "Print no heading"),
        ("p|parsable", "End each column with |"),
        ("P|parsable2", "Put | between the columns"),
        ("delimiter=TEXT", "In place of |"),
        ("units=UNIT", "The unit of sizes: K, M, G, T or P"),
    ],
    ignored: "federation local noconvert use-local-uid v|verbose whole-hetjob[=]",
    refused: "x|associations= B|batch-script c|completion C|constraints= D|duplicates env-vars f|file= F|flags= \
              g|group|gid= json i|nnodes= I|ncpus= q|qos= R|reason= K|timelimit-max= k|timelimit-min= T|truncate \
              W|wckeys= yaml",
};

const USUAL: &str = "JobID,JobName,Partition,Account,AllocCPUS,State,ExitCode";
const BRIEF: &str = "JobID,State,ExitCode";
const LONG: &str = "JobID,JobIDRaw,JobName,Partition,MaxRSS,NTasks,AllocCPUS,Elapsed,TotalCPU,State,ExitCode,ReqMem,ReqTRES,AllocTRES";

/// A job, or one of its steps in the form of a run.
struct Line {
    run: Run,
    step: Option<Step>,
    /// The place of `--units` among [`memory::UNITS`].
    unit: Option<usize>,
}

/// The ids of the steps that are asked for in each job, where an empty one is the whole job.
type StepIds = BTreeMap<JobId, BTreeSet<String>>;

struct Step {
    id: String,
    tasks: u32,
}

pub async fn run(words: Vec<OsString>) -> Outcome {
    let given = Syntax::new("[OPTIONS]", &[&OPTIONS]).parse(words, Operands::Anywhere)?.without_operands()?;
    if given.has("helpformat") {
        print(String::from_iter(FIELDS.iter().map(|field| format!("{}\n", field.0))))?;
        return DONE;
    }
    given.mention_ignored();
    let chosen = format(&given).into_iter().map(|item| accounting::choose(&item, FIELDS, |it| (it.0, it.1)));
    let (fields, columns): (Vec<_>, Vec<_>) = chosen.collect::<Result<_>>()?;
    let unit = given.value("units", |unit| {
        memory::UNITS.find(&unit.to_uppercase()).filter(|_| unit.len() == 1).context("write K, M, G, T or P")
    })?;
    let (jobs, steps) = named(&given)?;
    let is_named = |line: &Line| {
        let is_its = |id: &String| id.is_empty() || line.step.as_ref().is_some_and(|step| step.id == *id);
        steps.get(&line.run.job).is_none_or(|ids| ids.iter().any(is_its))
    };
    let mut runs = fetch(&given, jobs).await?;
    // In this field a fold has its array's id, so a cancelled one would pass for the tasks that still wait.
    if columns.iter().any(|&(heading, _)| heading == "JobIDRaw") {
        runs = job::with_finished_unfolded(runs);
    }
    let lines = runs.into_iter().flat_map(|run| lines(run, !given.has("allocations"), unit)).filter(is_named);
    let rows = lines.map(|line| fields.iter().map(|field| field.2(&line)).collect());
    print(accounting::render(&given, &columns, rows))?;
    DONE
}

fn format(given: &Given) -> Vec<String> {
    let preset = match given.last_of(&["brief", "long"]) {
        Some("brief") => BRIEF.into(),
        Some(_) => LONG.into(),
        None if given.has("format") => String::new(),
        None => env::var("SACCT_FORMAT").unwrap_or(USUAL.into()),
    };
    let all = Vec::from_iter(FIELDS.iter().map(|field| field.0)).join(",");
    let items = given
        .list("format")
        .into_iter()
        .map(|it| if it.eq_ignore_ascii_case("all") { all.clone() } else { it });
    let lists = Vec::from_iter([preset].into_iter().chain(items));
    lists.iter().flat_map(|list| hostlist::items(list)).map(String::from).collect()
}

/// The jobs and steps of `-j`.
fn named(given: &Given) -> Result<(Vec<JobRef>, StepIds)> {
    let (mut jobs, mut steps) = (Vec::new(), StepIds::new());
    for item in hostlist::items(&given.list("jobs").join(",")) {
        let (job, step) = item.split_once('.').unwrap_or((item, ""));
        let job: JobRef = job.parse()?;
        steps.entry(job.job).or_default().insert(step.into());
        jobs.push(job);
    }
    Ok((jobs, steps))
}

async fn fetch(given: &Given, jobs: Vec<JobRef>) -> Result<Vec<Run>> {
    let mut selection = Selection::new(given, jobs)?;
    let time = |option| given.value(option, |text| moment::parse(text, Lean::Back));
    let default = if selection.jobs.is_empty() { moment::parse("today", Lean::Back)? } else { Timestamp(0) };
    selection.since = Some(time("starttime")?.unwrap_or(default));
    selection.mine = selection.jobs.is_empty() && selection.users.is_empty() && !given.has("allusers");
    selection.terms = true;
    // Jobs are stamped by the servers' clock, and this machine's `now` may be behind it.
    let until = time("endtime")?.filter(|_| given.text("endtime").is_some_and(|it| it != "now"));
    let mut runs = selection.fetch(&Client::find(None)?).await?;
    runs.retain(|run| until.is_none_or(|until| run.submitted <= until));
    // Programs let the last line for an id win, and a task that has just started may also be listed as waiting.
    runs.sort_by_key(|run| (run.job, run.attempt.is_some()));
    if given.has("array") { job::unfolded(runs) } else { Ok(runs) }
}

/// A job's line, and after it those of its script and its finished steps.
fn lines(run: Run, with_steps: bool, unit: Option<usize>) -> Vec<Line> {
    let mut steps = Vec::new();
    if let Some(attempt) = run.attempt.as_ref().filter(|_| with_steps) {
        let batch = Run { name: "batch".into(), group: None, ..run.clone() };
        steps.push((batch, Step { id: "batch".into(), tasks: 1 }));
        for step in &attempt.steps {
            steps.push((
                as_run(step, &run, attempt),
                Step { id: step.number.to_string(), tasks: step.processes },
            ));
        }
    }
    let steps = steps.into_iter().map(|(run, step)| Line { run, step: Some(step), unit });
    [Line { run, step: None, unit }].into_iter().chain(steps).collect()
}

fn as_run(step: &StepRecord, run: &Run, attempt: &AttemptView) -> Run {
    let (started, has_succeeded) = (attempt.started + step.after, step.exit_code == 0);
    let attempt = AttemptView {
        state: if has_succeeded { AttemptState::Succeeded } else { AttemptState::Failed },
        exit_code: Some(step.exit_code),
        started,
        finished: Some(started + step.ran),
        cpu_time: Some(step.cpu_time),
        peak_memory: Some(step.peak_memory),
        ..attempt.clone()
    };
    let state = if has_succeeded { State::Succeeded } else { State::Failed };
    Run { name: step.name.clone(), group: None, state, attempt: Some(attempt.into()), ..run.clone() }
}
