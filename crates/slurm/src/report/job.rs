//! The facts of a run, in Slurm's terms.

use std::sync::LazyLock;

use anyhow::{Result, ensure};
use muster_model::{
    Amount, AttemptState, Command, Cpus, JobId, NODE_LABEL, OsText, Placeholders, Size, Span, TaskArray,
    Timestamp,
    api::{Run, State, Terms},
    limits,
};

use super::or_null;
use crate::{
    allocation::note,
    values::{JobRef, hostlist, memory, moment},
};

static NO_TERMS: LazyLock<Terms> = LazyLock::new(Terms::default);

pub fn terms(run: &Run) -> &Terms {
    run.terms.as_deref().unwrap_or(&NO_TERMS)
}

pub fn noted<'a>(run: &'a Run, name: &str) -> Option<&'a str> {
    run.terms.as_ref()?.notes.get(name).map(String::as_str)
}

/// The index of its task, if it is one task of an array.
pub fn index(run: &Run) -> Option<u32> {
    run.tasks.as_ref().filter(|tasks| tasks.count() == 1).map(|tasks| tasks.index_at(0))
}

/// Its tasks' indices, as in `4` or `5-9%2`.
pub fn indices(run: &Run) -> Option<String> {
    let cap = run.max_running.filter(|_| index(run).is_none());
    run.tasks.as_ref().map(|tasks| cap.map_or_else(|| tasks.to_string(), |cap| format!("{tasks}%{cap}")))
}

/// As in `12`, `12_4` or `12_[5-9%2]`.
pub fn id(run: &Run) -> String {
    match indices(run) {
        None => run.job.to_string(),
        Some(task) if index(run).is_some() => format!("{}_{task}", run.job),
        Some(tasks) => format!("{}_[{tasks}]", run.job),
    }
}

/// Its `SLURM_JOB_ID`.
pub fn raw_id(run: &Run) -> String {
    JobRef::raw(run.job, index(run))
}

/// Its job's name, with its group's if the job has several.
pub fn name(run: &Run) -> String {
    run.group.as_ref().map_or_else(|| run.name.clone(), |group| format!("{}/{group}", run.name))
}

fn count(run: &Run) -> u32 {
    run.tasks.as_ref().map_or(1, TaskArray::count)
}

fn each_task(mut run: Run) -> impl Iterator<Item = Run> {
    let (count, tasks) = (count(&run), run.tasks.take());
    let one = |tasks: &TaskArray, at| TaskArray::part_of(Some(tasks), std::slice::from_ref(&(at..at + 1)));
    (0..count).map(move |at| Run { tasks: tasks.as_ref().map(|tasks| one(tasks, at)), ..run.clone() })
}

/// One run for each task of those that stand for several.
pub fn unfolded(runs: Vec<Run>) -> Result<Vec<Run>> {
    let most = limits::UNFOLDED_TASKS;
    ensure!(
        runs.iter().map(|run| u64::from(count(run))).sum::<u64>() <= most,
        "--array lists {most} tasks at most"
    );
    Ok(runs.into_iter().flat_map(each_task).collect())
}

/// The same of those that have finished, as far as the limit goes.
pub fn with_finished_unfolded(runs: Vec<Run>) -> Vec<Run> {
    let (mut listed, mut room) = (Vec::with_capacity(runs.len()), limits::UNFOLDED_TASKS);
    for run in runs {
        match room.checked_sub(count(&run).into()).filter(|_| run.state.is_final() && count(&run) > 1) {
            Some(left) => {
                room = left;
                listed.extend(each_task(run));
            }
            None => listed.push(run),
        }
    }
    listed
}

/// The nodes that it has or had.
pub fn nodes(run: &Run) -> &[String] {
    match (&run.attempt, &run.spread) {
        (None, _) => &[],
        (_, Some(spread)) if !spread.nodes.is_empty() => &spread.nodes,
        (Some(attempt), _) => std::slice::from_ref(&attempt.node),
    }
}

pub fn node_list(run: &Run) -> String {
    hostlist::fold(nodes(run))
}

pub fn node_count(run: &Run) -> u64 {
    run.spread.as_ref().map_or(1, |spread| (spread.nodes.len() as u64).max(spread.fewest_nodes.into()))
}

pub fn task_count(run: &Run) -> String {
    noted(run, note::TASKS).map_or_else(|| node_count(run).to_string(), String::from)
}

/// Slurm knows no part of a cpu.
pub fn whole_cpus(cpus: Cpus) -> u64 {
    cpus.0.div_ceil(Cpus::ONE.0)
}

pub fn cpus_per_node(run: &Run) -> String {
    whole_cpus(run.cpus).div_ceil(node_count(run)).to_string()
}

pub fn memory_per_node(run: &Run) -> String {
    memory::show(Size(run.memory.unwrap_or_default().0 / node_count(run)))
}

/// As in `gres:gpu:2`.
pub fn gres_per_node(run: &Run) -> Option<String> {
    let each =
        run.resources.iter().map(|(name, all)| format!("gres:{name}:{}", Amount(all.0 / node_count(run))));
    Some(Vec::from_iter(each).join(",")).filter(|list| !list.is_empty())
}

/// As in `cpu=2,mem=1G,node=1,gres/gpu=1`.
pub fn tres(run: &Run) -> String {
    describe_tres(run.cpus, run.memory, Some(node_count(run)), &run.resources)
}

pub fn describe_tres<'a>(
    cpus: Cpus,
    memory: Option<Size>,
    nodes: Option<u64>,
    named: impl IntoIterator<Item = (&'a String, &'a Amount)>,
) -> String {
    let mut parts = vec![format!("cpu={}", whole_cpus(cpus))];
    parts.extend(memory.map(|memory| format!("mem={}", memory::show(memory))));
    parts.extend(nodes.map(|nodes| format!("node={nodes}")));
    parts.extend(named.into_iter().map(|(name, amount)| format!("gres/{name}={amount}")));
    parts.join(",")
}

pub fn started(run: &Run) -> Option<Timestamp> {
    run.attempt.as_ref().map(|attempt| attempt.started)
}

pub fn finished(run: &Run) -> Option<Timestamp> {
    run.attempt.as_ref().map_or(run.finished, |attempt| attempt.finished)
}

/// When it started, or else when it may.
pub fn start(run: &Run) -> Option<Timestamp> {
    started(run).or(terms(run).not_before.filter(|&due| run.state == State::Pending && due > moment::now()))
}

/// When it finished, or else when it must.
pub fn end(run: &Run) -> Option<Timestamp> {
    finished(run).or_else(|| Some(started(run)? + run.time?))
}

pub fn eligible(run: &Run) -> Timestamp {
    run.submitted.max(terms(run).not_before.unwrap_or_default())
}

pub fn elapsed(run: &Run) -> Span {
    started(run).map_or(Span(0), |started| finished(run).unwrap_or_else(moment::now) - started)
}

pub fn restarts(run: &Run) -> u32 {
    run.attempt.as_ref().map_or(0, |attempt| attempt.number.saturating_sub(1))
}

/// A moment, or the word for one that is not known.
pub fn when(moment: Option<Timestamp>, unknown: &str) -> String {
    moment.map_or_else(|| unknown.into(), moment::show)
}

/// `STATUS:SIGNAL`. A status above 128 is taken for a signal only if Muster sent one.
pub fn exit_code(run: &Run) -> String {
    match run.attempt.as_ref().map(|attempt| (attempt.state, attempt.exit_code)) {
        Some((AttemptState::Failed, code)) => format!("{}:0", code.unwrap_or(1)),
        Some((_, Some(code @ 129..=192))) => format!("0:{}", code - 128),
        other => format!("{}:0", other.and_then(|(_, code)| code).unwrap_or(0)),
    }
}

pub fn dependency(run: &Run) -> String {
    let Terms { after, after_any, after_failure, after_start, .. } = terms(run);
    let kinds =
        [("after", after_start), ("afterok", after), ("afterany", after_any), ("afternotok", after_failure)];
    let term =
        |(kind, jobs): (&str, &Vec<JobId>)| Vec::from_iter(jobs.iter().map(|job| format!("{kind}:{job}")));
    or_null((run.state == State::Pending).then(|| kinds.map(term).concat().join(",")))
}

/// The labels that it requires, apart from nodes' names.
pub fn features(run: &Run) -> String {
    let labels = terms(run).requires.iter().filter(|(key, _)| *key != NODE_LABEL);
    Vec::from_iter(labels.map(|(key, value)| format!("{key}={value}"))).join("&")
}

/// The nodes that it asks for by name, and those that it excludes.
pub fn named_nodes(run: &Run) -> (String, String) {
    let wanted = terms(run).requires.get(NODE_LABEL).map_or("", String::as_str);
    let mut names = Vec::from_iter(wanted.trim_start_matches('!').split('|'));
    names.sort_by_key(|name| hostlist::order(name));
    let list = hostlist::fold(&names);
    if wanted.starts_with('!') { (String::new(), list) } else { (list, String::new()) }
}

pub fn command(run: &Run) -> String {
    or_null(terms(run).command.as_ref().map(|command| match command {
        Command::Shell(script) => script.to_string(),
        Command::Program(words) => Vec::from_iter(words.iter().map(OsText::to_string)).join(" "),
    }))
}

/// The file that one of its patterns names.
pub fn file(run: &Run, pattern: &Option<OsText>) -> String {
    let node = nodes(run).first().map_or("%N", String::as_str);
    let placeholders = Placeholders {
        job: run.job,
        group: run.group.as_deref().unwrap_or(muster_model::GroupSpec::DEFAULT_NAME),
        task: run.tasks.as_ref().map_or(0, |tasks| tasks.index_at(0)),
        attempt: restarts(run) + 1,
        cpus: whole_cpus(run.cpus),
        node,
        nodes: node,
    };
    let folder = std::path::Path::new(terms(run).cwd.as_ref().map_or("".as_ref(), OsText::as_os_str));
    or_null(pattern.as_ref().map(|it| folder.join(placeholders.fill(it).as_os_str()).display().to_string()))
}
