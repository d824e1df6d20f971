//! One job: its page, how it ended, and why its tasks failed.

use muster_model::{
    AttemptState, GroupSpec, Signal,
    api::{FailureView, GroupView, JobDetail, JobSummary, Submitted, TaskCounts},
    printable,
};

use super::{
    escaped_lines, gang,
    listing::{fields, table},
    words::{self, commas, elapsed, local_time, plural, tally},
};

/// How many lines of a failed task's stderr are shown.
const TAIL_LINES: usize = 10;

/// Whether a report of failures quotes the end of each task's stderr.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stderr {
    Quote,
    AlreadyShown,
}

/// The page that `muster job` prints.
pub fn page(job: &JobDetail) -> String {
    let summary = &job.summary;
    let head = fields(&[
        ("Job", summary.id.to_string()),
        ("Name", summary.name.clone()),
        ("Owner", summary.owner.clone()),
        ("Queue", summary.queue.clone()),
        ("State", summary.state.as_str().into()),
        ("Reason", summary.reason.clone().unwrap_or_default()),
        ("Tasks", words::tasks(&summary.tasks)),
        ("Attempt", job.gang.as_ref().map(gang::attempt).unwrap_or_default()),
        ("Ends with", job.gang.as_ref().and_then(|gang| gang.ends_with.clone()).unwrap_or_default()),
        ("Version", job.service.as_ref().map(|service| service.version.to_string()).unwrap_or_default()),
        ("Processes", job.service.as_ref().map(super::service::processes).unwrap_or_default()),
        ("Priority", summary.priority.to_string()),
        ("After", commas(&job.after)),
        ("Notes", commas(words::pairs(&job.notes))),
        ("Submitted", local_time(summary.submitted)),
        ("Started", summary.started.map(local_time).unwrap_or_default()),
        ("Finished", summary.finished.map(local_time).unwrap_or_default()),
        ("Used", usage(job).unwrap_or_default()),
    ]);
    let parts = [
        head,
        table(&job.groups),
        job.groups.iter().filter_map(terms).chain(unfit(job)).map(escaped_lines).collect(),
        job.gang.as_ref().map(gang::members).unwrap_or_default(),
        failures(job, Stderr::Quote),
        earlier_cause(job).unwrap_or_default(),
    ];
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n")
}

/// What the job's finished attempts used, if there are any.
fn usage(job: &JobDetail) -> Option<String> {
    let used = job.cpu_time.0 > 0 || job.peak_memory.0 > 0;
    used.then(|| format!("{} of cpu time, and {} at most in one task", job.cpu_time, job.peak_memory))
}

/// A line on what a group asks for beyond its row of the table, if it differs from the defaults.
fn terms(group: &GroupView) -> Option<String> {
    let terms = [
        (!group.requires.is_empty()).then(|| format!("requires {}", commas(words::pairs(&group.requires)))),
        group.min_count.map(|count| format!("may start with {}", plural(count.into(), "member"))),
        group.per_node.map(|count| format!("has {count} on each node")),
        group.app.as_ref().map(|app| format!("runs the app {app}")),
        group.volunteers.then(|| "is open to volunteers".into()),
        group.quorum.map(|quorum| format!("needs a quorum of {quorum}")),
        group.whole_node.then(|| "takes whole nodes".into()),
        group.pin.then(|| "is pinned to cores".into()),
        (group.signal != Signal::default()).then(|| format!("is stopped with SIG{}", group.signal)),
        group.warn.map(|warn| format!("is warned {warn} before its limit")),
        group.warn_signal.map(|signal| format!("has SIG{signal} as its warning")),
        group.bare.map(|_| "has no command, and holds room for steps".into()),
        (group.grace != GroupSpec::default().grace_period())
            .then(|| format!("has a grace of {}", group.grace)),
        (!group.rerun).then(|| "is never rerun or evicted".into()),
    ];
    let terms = terms.into_iter().flatten().reduce(|list, next| format!("{list}; {next}"))?;
    Some(format!("group {} {terms}", group.name))
}

/// A line for each reason why a job that was just accepted could never run.
pub fn warnings(submitted: &Submitted) -> impl Iterator<Item = String> {
    let id = submitted.id;
    submitted
        .warnings
        .iter()
        .map(move |why| format!("warning: job {id} will wait until the cluster changes: {why}"))
}

/// A sentence for each group that could never run on the cluster as it is.
pub fn unfit(job: &JobDetail) -> impl Iterator<Item = String> {
    job.groups.iter().filter_map(|group| {
        Some(format!("group {} will wait until the cluster changes: {}", group.name, group.unfit.as_ref()?))
    })
}

/// What a progress bar says beside the count of finished tasks.
pub fn progress(tasks: &TaskCounts) -> String {
    tally(&[(tasks.running, "running"), (tasks.failed, "failed"), (tasks.cancelled, "cancelled")])
}

/// One line for stderr on where a job stands.
pub fn verdict(job: &JobSummary) -> String {
    let state = job.state.as_str();
    let verb = if job.state.is_final() { "" } else { "is " };
    let time = job.started.map(|started| format!(" after {}", elapsed(started, job.finished)));
    let reason = job.reason.as_ref().map(|reason| format!(": {}", printable(reason)));
    format!(
        "job {} {verb}{}{} (tasks: {}){}\n",
        job.id,
        words::colour(state).for_stderr().apply_to(state),
        time.unwrap_or_default(),
        words::tasks(&job.tasks),
        reason.unwrap_or_default(),
    )
}

/// Which tasks failed and why, for the first few.
pub fn failures(job: &JobDetail, stderr: Stderr) -> String {
    let mut text: String = job.failures.iter().map(|failure| explain(failure, stderr)).collect();
    let untold = job.summary.tasks.failed.saturating_sub(job.failures.len() as u64);
    if untold > 0 && !job.failures.is_empty() {
        text += &format!("{} failed\n", plural(untold, "more task"));
    }
    text
}

/// What brought a gang's earlier attempt down, unless the latest has a failure of its own.
fn earlier_cause(job: &JobDetail) -> Option<String> {
    let cause = job.gang.as_ref()?.cause.as_ref().filter(|_| job.failures.is_empty())?;
    Some(format!(
        "what brought attempt {} down:\n{}",
        cause.failure.attempt.number,
        explain(&cause.failure, Stderr::Quote)
    ))
}

fn explain(failure: &FailureView, stderr: Stderr) -> String {
    let FailureView { group, index, attempt, stderr_tail } = failure;
    let ending = match (attempt.state, attempt.exit_code) {
        (AttemptState::TimedOut, _) => "timed out".into(),
        (AttemptState::OutOfMemory, _) => "ran out of memory".into(),
        (AttemptState::Lost, _) => "was lost".into(),
        (AttemptState::Evicted, _) => "was evicted".into(),
        (AttemptState::Requeued, _) => "was requeued".into(),
        (AttemptState::Succeeded, _) => "exited".into(),
        (_, Some(0) | None) => "failed".into(),
        (_, Some(code)) => format!("failed with exit code {code}"),
    };
    let mut text = format!("task {group}/{index} {ending} on {}", attempt.node);
    if attempt.number > 1 {
        text += &format!(", in attempt {}", attempt.number);
    }
    if let Some(message) = attempt.message.as_ref().filter(|message| !message.is_empty()) {
        text += &format!(": {}", printable(message));
    }
    if stderr == Stderr::Quote {
        let tail = stderr_tail.trim_end();
        let surplus = tail.lines().count().saturating_sub(TAIL_LINES);
        text.extend(tail.lines().skip(surplus).map(|line| format!("\n  | {line}")));
    }
    escaped_lines(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failure_names_the_task_the_node_and_the_cause() {
        let failure: FailureView = serde_json::from_value(serde_json::json!({
            "group": "train", "index": 7, "number": 2, "node": "n1", "state": "out_of_memory",
            "started": "2027-01-01T00:00:00Z", "message": "over 1 GiB", "stderr_tail": "a\n\u{1b}[2Jb\n",
        }))
        .unwrap();
        let cause = "task train/7 ran out of memory on n1, in attempt 2: over 1 GiB\n";
        assert_eq!(explain(&failure, Stderr::AlreadyShown), cause);
        assert_eq!(explain(&failure, Stderr::Quote), format!("{cause}  | a\n  | \\u{{1b}}[2Jb\n"));
    }
}
