//! The columns of each table.

use muster_model::{
    AttemptState,
    api::{CredentialView, Event, GroupView, JobSummary, ServerView, State, TaskView},
};

use super::{
    listing::Row,
    words::{self, commas, elapsed, local_time, or_dash, yes_or_no},
};

/// How much of a job's name or a group's command a table shows.
const TEXT_WIDTH: usize = 60;

fn shortened(text: &str) -> String {
    console::truncate_str(&muster_model::printable(text), TEXT_WIDTH, "...").into_owned()
}

impl Row for JobSummary {
    const HEADINGS: &[&str] = &["ID", "NAME", "OWNER", "QUEUE", "STATE", "SUBMITTED", "TIME", "TASKS"];

    fn cells(&self) -> Vec<String> {
        vec![
            self.id.to_string(),
            shortened(&self.name),
            self.owner.clone(),
            self.queue.clone(),
            match (self.held, self.tasks.running) {
                (false, _) if self.is_crash_looping() => "running, crash loop".into(),
                (false, _) => self.state.as_str().into(),
                (true, 0) => "held".into(),
                (true, _) => "running, held".into(),
            },
            local_time(self.submitted),
            or_dash(self.started.map(|started| elapsed(started, self.finished))),
            words::tasks(&self.tasks),
        ]
    }
}

impl Row for GroupView {
    const HEADINGS: &[&str] = &["GROUP", "TASKS", "CPUS", "MEMORY", "RESOURCES", "LIMIT", "AFTER", "COMMAND"];

    fn cells(&self) -> Vec<String> {
        let each = self.after_each.iter().map(|group| format!("each {group}"));
        let after = commas(self.after.iter().cloned().chain(each));
        vec![
            self.name.clone(),
            words::tasks(&self.tasks),
            self.cpus.to_string(),
            or_dash(self.memory),
            words::commas_or_dash(words::pairs(&self.resources)),
            or_dash(self.time),
            or_dash((!after.is_empty()).then(|| shortened(&after))),
            or_dash(self.command.as_ref().map(|command| shortened(&words::command(command)))),
        ]
    }
}

/// A task is shown by its last attempt.
impl Row for TaskView {
    const HEADINGS: &[&str] =
        &["GROUP", "TASK", "STATE", "ATTEMPTS", "NODE", "EXIT", "TIME", "CPU", "MEMORY", "NOTE"];

    fn cells(&self) -> Vec<String> {
        let last = self.attempts.iter().find(|it| it.accepted == Some(true)).or(self.attempts.last());
        let verdicts =
            self.attempts.iter().filter_map(|it| Some(format!("{} {}", it.node, it.verdict?.as_str())));
        let verdicts = super::words::commas(verdicts);
        // `timed_out` says more than `failed`.
        let cause = last.filter(|last| self.state == State::Failed && last.state != AttemptState::Succeeded);
        vec![
            self.group.clone(),
            self.index.to_string(),
            cause.map_or(self.state.as_str(), |last| last.state.as_str()).into(),
            self.attempts.len().to_string(),
            or_dash(last.map(|last| {
                last.slot.map_or(last.node.clone(), |slot| format!("{} slot {slot}", last.node))
            })),
            or_dash(last.and_then(|last| last.exit_code)),
            or_dash(last.map(|last| elapsed(last.started, last.finished))),
            or_dash(last.and_then(|last| last.cpu_time)),
            or_dash(last.and_then(|last| last.peak_memory)),
            self.reason.clone().or_else(|| last?.message.clone()).unwrap_or(verdicts),
        ]
    }
}

impl Row for ServerView {
    const HEADINGS: &[&str] = &["SERVER", "ROLE", "REACHABLE", "LAG", "VERSION"];

    fn cells(&self) -> Vec<String> {
        vec![
            self.address.to_string(),
            self.role.as_str().into(),
            yes_or_no(self.reachable),
            self.lag.to_string(),
            self.version.clone().unwrap_or_default(),
        ]
    }
}

impl Row for CredentialView {
    const HEADINGS: &[&str] = &["ID", "KIND", "ROLE", "HOLDER", "CREATED", "EXPIRES", "NOTE"];

    fn cells(&self) -> Vec<String> {
        vec![
            self.id.to_string(),
            if self.expires.is_some() { "invite" } else { "token" }.into(),
            self.role.as_str().into(),
            or_dash(self.holder.as_ref()),
            local_time(self.created),
            or_dash(self.expires.map(local_time)),
            if self.current { "in use here" } else { "" }.into(),
        ]
    }
}

impl Row for Event {
    const HEADINGS: &[&str] = &["ID", "TIME", "SUBJECT", "EVENT", "BY", "DETAIL"];

    fn cells(&self) -> Vec<String> {
        let Self { id, time, subject, kind, by, detail } = self;
        let (by, detail) = (or_dash(by.as_ref()), detail.clone().unwrap_or_default());
        vec![id.to_string(), local_time(*time), subject.to_string(), kind.to_string(), by, detail]
    }
}
