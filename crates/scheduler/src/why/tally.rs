//! Counts nodes by their answers to the fit test.

use std::{collections::BTreeMap, time::Duration};

use muster_ledger::{Closure, Misfit, Shortfall};
use muster_model::{
    APPTAINER_LABEL, CONTAINERS_LABEL, JobId, Timestamp,
    api::{Fits, NodeCount},
};

/// What one node answers.
#[derive(Clone, Copy, Debug)]
pub(super) enum Answer<'a> {
    Fits,
    /// It has room, which is kept for this job, or for the owner's own earlier work.
    Kept(Option<JobId>),
    /// It has room, which is booked from this time on.
    Booked(Timestamp),
    Shunned,
    NotNow(Misfit<'a>),
    Never(Misfit<'a>),
}

/// For each kind of answer: how many nodes gave it, and the one that came closest.
#[derive(Debug, Default)]
pub(super) struct Tally<'a>(BTreeMap<(u8, &'a str, &'a str), (u32, Answer<'a>)>);

impl<'a> Answer<'a> {
    fn misfit(self) -> Option<Misfit<'a>> {
        match self {
            Self::NotNow(misfit) | Self::Never(misfit) => Some(misfit),
            _ => None,
        }
    }

    fn shortfall(self) -> Option<Shortfall<'a>> {
        match self.misfit()? {
            Misfit::Short(short)
            | Misfit::Cores(short)
            | Misfit::QueueLimit(short)
            | Misfit::UserLimit(short) => Some(short),
            _ => None,
        }
    }

    /// What a task needs and what there is, in the units of the API.
    fn figures(self) -> [Option<f64>; 2] {
        if let Some(Misfit::Lifetime { needed, left }) = self.misfit() {
            return [needed, Some(left)].map(|time| time.map(|time| Duration::from(time).as_secs_f64()));
        }
        if let Some(Misfit::Deadline { needed, bound }) = self.misfit() {
            return [needed, bound].map(|time| Some(Duration::from(time).as_secs_f64()));
        }
        let in_units = |short: Shortfall<'_>| {
            [short.needed, short.available].map(|it| Some(short.resource.in_units(it)))
        };
        self.shortfall().map(in_units).unwrap_or_default()
    }

    fn fits(self) -> Fits {
        match self {
            Self::Fits => Fits::Now,
            Self::Never(_) => Fits::Never,
            _ => Fits::NotNow,
        }
    }

    /// As the answer of so many nodes.
    pub fn of(self, count: u32) -> NodeCount {
        let [needed, available] = self.figures();
        NodeCount {
            count,
            fits: self.fits(),
            reason: self.kind().0.into(),
            detail: self.detail(),
            needed,
            available,
        }
    }

    /// The word for programs, and what else sets it apart.
    fn kind(self) -> (&'a str, &'a str) {
        match (self, self.misfit()) {
            (Self::Kept(_), _) => ("kept", ""),
            (Self::Booked(_), _) => ("booked", ""),
            (Self::Shunned, _) => ("shunned", ""),
            (_, None) => ("fits", ""),
            (_, Some(Misfit::Owner)) => ("owner", ""),
            (_, Some(Misfit::Label(key, _))) => ("label", key),
            (_, Some(Misfit::Lifetime { .. })) => ("lifetime", ""),
            (_, Some(Misfit::Closed(closure))) => (closure.as_str(), ""),
            (_, Some(Misfit::Short(short))) => (short.resource.name(), ""),
            (_, Some(Misfit::Cores(_))) => ("cores", ""),
            (_, Some(Misfit::Busy)) => ("busy", ""),
            (_, Some(Misfit::Volunteer)) => ("volunteer", ""),
            (_, Some(Misfit::NotChosen(_))) => ("app", ""),
            (_, Some(Misfit::Unlabelled(key))) => ("label", key),
            (_, Some(Misfit::NoVersion)) => ("version", ""),
            (_, Some(Misfit::OtherVersion)) => ("version", "tied"),
            (_, Some(Misfit::Beta)) => ("beta", ""),
            (_, Some(Misfit::OnePerNode)) => ("one_per_node", ""),
            (_, Some(Misfit::Sibling)) => ("replica", ""),
            (_, Some(Misfit::Tied(key, _))) => ("same", key),
            (_, Some(Misfit::Alike(key, _))) => ("differ", key),
            (_, Some(Misfit::Unreliable)) => ("reliable", ""),
            (_, Some(Misfit::Ahead)) => ("ahead", ""),
            (_, Some(Misfit::Quota(_))) => ("quota", ""),
            (_, Some(Misfit::Resting(_))) => ("resting", ""),
            (_, Some(Misfit::BufferFull)) => ("buffer", ""),
            (_, Some(Misfit::Deadline { .. })) => ("deadline", ""),
            (_, Some(Misfit::Slots)) => ("slots", ""),
            (_, Some(Misfit::WorkerFull(_))) => ("max_memory", ""),
            (_, Some(Misfit::Apart)) => ("apart", ""),
            (_, Some(Misfit::PerNode(_))) => ("max_per_node", ""),
            (_, Some(Misfit::QueueLimit(_) | Misfit::UserLimit(_))) => ("limit", ""),
        }
    }

    /// What is so of the nodes, as it follows "3 nodes:".
    pub fn detail(self) -> String {
        let state = if self.fits() == Fits::Never { "in all" } else { "free" };
        let figures = |short: Shortfall<'_>| {
            [short.needed, short.available].map(|amount| short.resource.describe(amount))
        };
        match (self, self.misfit()) {
            (Self::Kept(Some(job)), _) => format!("room is kept for job {job}, which is ahead of it"),
            (Self::Kept(None), _) => "room is kept for work that is ahead of it".into(),
            (Self::Booked(time), _) => format!(
                "room is booked for a reservation from {:.0}, and a task could neither end nor be evicted by then",
                time.civil()
            ),
            (Self::Shunned, _) => "failed this job's tasks".into(),
            (_, None) => "room for a task".into(),
            (_, Some(Misfit::Owner)) => "not open to this user's jobs".into(),
            (_, Some(Misfit::Label(CONTAINERS_LABEL, _))) => "no container runtime for its image".into(),
            (_, Some(Misfit::Label(APPTAINER_LABEL, _))) => "no Apptainer for its image".into(),
            (_, Some(Misfit::Label(key, value))) => format!("not labelled {key}={value}"),
            (_, Some(Misfit::Lifetime { needed: Some(needed), left })) => {
                format!("{left} of its lifetime is left, and a task may take {needed} with its grace")
            }
            (_, Some(Misfit::Lifetime { needed: None, left })) => {
                format!(
                    "{left} of its lifetime is left, and a task has no time limit and cannot be cut short"
                )
            }
            (_, Some(Misfit::Closed(Closure::Clearing))) => "being cleared by an eviction".into(),
            (_, Some(Misfit::Closed(closure))) => closure.as_str().into(),
            (_, Some(Misfit::Busy)) => "busy, and a task needs a whole node".into(),
            (_, Some(Misfit::Volunteer)) => "a volunteer's, and the task lacks `volunteers = true`".into(),
            (_, Some(Misfit::NotChosen(Some(app)))) => {
                format!("its owner has not chosen the app {app}, or fallback")
            }
            (_, Some(Misfit::NotChosen(None))) => "its owner has chosen apps, and the task runs none".into(),
            (_, Some(Misfit::Unlabelled(key))) => format!("no label {key}, which `same` or `differ` names"),
            (_, Some(Misfit::NoVersion)) => {
                "no version of the app is for its platform, labels and devices".into()
            }
            (_, Some(Misfit::OtherVersion)) => "cannot run the version that the task is tied to".into(),
            (_, Some(Misfit::Beta)) => {
                "only a beta version suits it, and it was not started with --beta".into()
            }
            (_, Some(Misfit::OnePerNode)) => "has its one task of this non-CPU-intensive app".into(),
            (_, Some(Misfit::Sibling)) => "it or its owner has had a replica of the task".into(),
            (_, Some(Misfit::Tied(key, value))) => format!("the task's other replicas ran on {key}={value}"),
            (_, Some(Misfit::Alike(key, value))) => format!("{key}={value}, like the task's other replicas"),
            (_, Some(Misfit::Unreliable)) => "the task is a retry, kept a while for a reliable host".into(),
            (_, Some(Misfit::Ahead)) => {
                format!("{} of its owner's tasks wait for others to confirm them", muster_model::limits::LEAD)
            }
            (_, Some(Misfit::Quota(quota))) => format!("at its quota of {quota}"),
            (_, Some(Misfit::Resting(until))) => {
                format!("keeps failing, and rests until {:.0}", until.civil())
            }
            (_, Some(Misfit::BufferFull)) => "holds all the work that it asks for".into(),
            (_, Some(Misfit::Deadline { needed, bound })) => {
                format!("would take {needed} to return a task, and has {bound}")
            }
            (_, Some(Misfit::Slots)) => "no free slot for another worker".into(),
            (_, Some(Misfit::WorkerFull(_))) => "its workers are at `max_memory`".into(),
            (_, Some(Misfit::Apart)) => "its workers hold tasks that this one must be apart from".into(),
            (_, Some(Misfit::PerNode(most))) => format!("at the `max_per_node` of {most}"),
            (_, Some(Misfit::Short(short))) => {
                let [needed, available] = figures(short);
                format!("at most {available} {state}, and a task needs {needed}")
            }
            (_, Some(Misfit::Cores(short))) => {
                let [needed, available] = figures(short);
                format!("at most {available} {state} to pin in one NUMA node, and a task needs {needed}")
            }
            (_, Some(Misfit::QueueLimit(short) | Misfit::UserLimit(short))) => {
                let [needed, available] = figures(short);
                format!("the whole node has {needed}, and the queue's limit is {available}")
            }
        }
    }
}

impl<'a> Tally<'a> {
    pub fn add(&mut self, answer: Answer<'a>) {
        let (word, apart) = answer.kind();
        let (count, closest) = self.0.entry((answer.fits() as u8, word, apart)).or_insert((0, answer));
        let available = |answer: Answer<'_>| answer.figures()[1];
        *count += 1;
        if available(answer) > available(*closest) {
            *closest = answer;
        }
    }

    /// Every count in one clause, if there are any nodes.
    pub fn in_words(&self) -> Option<String> {
        let words = |&(count, answer): &(u32, Answer<'_>)| {
            format!("{count} node{} ({})", if count == 1 { "" } else { "s" }, answer.detail())
        };
        (!self.0.is_empty()).then(|| self.0.values().map(words).collect::<Vec<_>>().join("; "))
    }

    /// The best that any node answers.
    pub fn best(&self) -> Fits {
        self.0.values().next().map_or(Fits::Never, |(_, answer)| answer.fits())
    }

    pub fn into_counts(self) -> Vec<NodeCount> {
        self.0.into_values().map(|(count, answer)| answer.of(count)).collect()
    }
}
