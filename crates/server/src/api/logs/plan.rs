//! Works out where the next page of a job's output lies.

use std::{fmt, ops::ControlFlow, str::FromStr};

use muster_ledger::{Attempt, Files, Job, Judgement, Packed, Phase};
use muster_model::{
    Extent, GroupId, JobId, NodeId, Stream, Ticket, Verdict,
    api::{LogsQuery, Problem},
    files::Bundle,
    limits,
};

use crate::{
    api::{
        extract::invalid,
        tasks::{Place, Selection, Task},
    },
    replica::Replica,
};

/// Tasks looked at for one page, which bounds how long the ledger is held.
const TASKS_PER_PAGE: usize = 16_384;

/// A point in a job's output. It is good on any server, so a reader rides through a failover.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Cursor {
    pub place: Place,
    /// The attempt being read, or 0 before one is chosen.
    pub attempt: u32,
    /// How much of it has been read.
    pub offset: u64,
}

#[derive(Debug)]
pub(super) struct Plan {
    pub account: String,
    /// The output of finished attempts, in order.
    pub stored: Vec<(Keeper, Extent)>,
    /// What comes after that, unless it is the end.
    pub then: Option<(Cursor, Then)>,
}

/// Who has an attempt's output.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Keeper {
    /// Its node, unless that has handed it over.
    Node(NodeId),
    /// The servers, as it came with the attempt's result.
    Servers(Bundle),
}

#[derive(Debug)]
pub(super) enum Then {
    /// More, which did not fit this page.
    More,
    /// An attempt that is running.
    Live(NodeId, Ticket),
    /// A task that has yet to start.
    Wait,
}

impl fmt::Display for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}-{}-{}", self.place.group, self.place.position, self.attempt, self.offset)
    }
}

impl FromStr for Cursor {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self, Problem> {
        let parse = || {
            let [group, position, attempt, offset] = text.split('-').collect::<Vec<_>>()[..] else {
                return None;
            };
            let place = Place { group: group.parse().ok()?, position: position.parse().ok()? };
            Some(Self { place, attempt: attempt.parse().ok()?, offset: offset.parse().ok()? })
        };
        parse().ok_or_else(|| invalid("this cursor did not come from an earlier page"))
    }
}

pub(super) fn plan(replica: &Replica, id: JobId, query: &LogsQuery, from: Cursor) -> Result<Plan, Problem> {
    let job = replica.job(id)?;
    let mut planner = Planner {
        job: &job,
        query,
        files: replica.ledger.files(),
        stored: Vec::new(),
        room: limits::OUTPUT_READ_BYTES,
    };
    let may_have_output = |phase, has_run| match phase {
        Phase::Blocked | Phase::Ready => has_run || query.follow,
        Phase::Granted => true,
        _ => has_run,
    };
    let mut seen = 0;
    let then = Selection::new(replica, &job, query.group.as_deref(), query.task)?.walk(
        from.place,
        may_have_output,
        |task| {
            let cursor = if task.place == from.place {
                from
            } else {
                Cursor { place: task.place, ..Cursor::default() }
            };
            seen += 1;
            Ok(if seen > TASKS_PER_PAGE {
                ControlFlow::Break((cursor, Then::More))
            } else {
                planner.add(&task, cursor)
            })
        },
    )?;
    Ok(Plan { account: job.recipe.account.clone(), stored: planner.stored, then })
}

/// The attempt whose result was accepted, or else the task's last replica. The standard output of one whose
/// result nobody has confirmed would pass for the result.
fn result_of<'a>(task: &Task<'a>, stream: Stream) -> Option<&'a Attempt> {
    let is_safe =
        |it: Judgement| it.is_accepted || it.verdict == Verdict::NoResult || stream == Stream::Stderr;
    let rank = |it: Judgement| (it.is_accepted, it.verdict != Verdict::Comparison);
    let safe = task.finished.iter().filter(|attempt| attempt.judgement.is_none_or(is_safe));
    safe.max_by_key(|attempt| attempt.judgement.map(rank))
}

struct Planner<'a> {
    job: &'a Job,
    query: &'a LogsQuery,
    files: &'a Files,
    stored: Vec<(Keeper, Extent)>,
    room: u64,
}

impl Planner<'_> {
    /// A worker's output is that of each of its tasks, but a whole job's lists it once.
    fn shows(&self, packed: Option<Packed>) -> bool {
        packed.is_none_or(|packed| packed.is_first) || self.query.task.is_some() || self.query.group.is_some()
    }

    fn sent_by(&self, Place { group, position }: Place, attempt: u32) -> Option<Bundle> {
        let sends =
            self.job.group_spec(group).sends_streams().then_some(GroupId { job: self.job.id, number: group });
        Some(self.files.of_attempt(sends?, position, attempt)?.0)
    }

    /// Adds what is left of one task's output, or breaks where the page must end.
    fn add(&mut self, task: &Task<'_>, mut cursor: Cursor) -> ControlFlow<(Cursor, Then)> {
        let will_run = self.query.follow && (!task.state().is_final() || self.job.may_restart());
        // Of replicas only one result counts, and which is not known until the task has finished.
        let is_of_result = self.job.dispatches(task.place.group)
            && self.query.attempt.is_none()
            && (self.query.follow || !self.query.all_attempts);
        if is_of_result && !task.state().is_final() {
            return if will_run {
                ControlFlow::Break((cursor, Then::Wait))
            } else {
                ControlFlow::Continue(())
            };
        }
        if cursor.attempt == 0 {
            // History may have forgotten a service's first attempts.
            let forgotten =
                self.job.service.as_ref().and(task.finished.first()).map_or(0, |it| it.number - 1);
            let ended = forgotten + task.finished.len() as u32;
            let latest = match &self.job.gang {
                Some(gang) => gang.attempt + u32::from(will_run && !gang.is_under_way()),
                None if is_of_result => {
                    result_of(task, self.query.stream).map_or(u32::MAX, |attempt| attempt.number)
                }
                None => ended + u32::from(will_run || !task.running.is_empty()),
            };
            let first = if self.query.all_attempts && !is_of_result { 1 } else { latest };
            cursor.attempt = self.query.attempt.unwrap_or(first);
        }
        // A member of an elastic gang has no part in some attempts.
        let is_next = |number, wanted| number == wanted || (number > wanted && self.query.attempt.is_none());
        while let Some(attempt) = task.finished.iter().find(|attempt| is_next(attempt.number, cursor.attempt))
        {
            cursor.attempt = attempt.number;
            if let Some(extent) = attempt
                .ending
                .output(self.query.stream)
                .filter(|extent| extent.length > cursor.offset && self.shows(attempt.packed))
            {
                let length = self.room.min(extent.length - cursor.offset);
                if length > 0 {
                    let (keeper, start) = match self.sent_by(task.place, attempt.number) {
                        Some(bundle) => (Keeper::Servers(bundle), 0),
                        None => (Keeper::Node(attempt.node), extent.offset),
                    };
                    self.stored.push((
                        keeper,
                        Extent { offset: start.saturating_add(cursor.offset), length, ..extent },
                    ));
                }
                self.room -= length;
                cursor.offset += length;
                if cursor.offset < extent.length {
                    return ControlFlow::Break((cursor, Then::More));
                }
            }
            if !(self.query.follow || self.query.all_attempts) || self.query.attempt.is_some() || is_of_result
            {
                return ControlFlow::Continue(());
            }
            (cursor.attempt, cursor.offset) = (cursor.attempt + 1, 0);
        }
        match task.running.iter().find(|live| is_next(live.number, cursor.attempt)).or(task.running.first()) {
            Some(live) if self.shows(live.packed) && is_next(live.number, cursor.attempt) => {
                ControlFlow::Break((
                    Cursor { attempt: live.number, ..cursor },
                    Then::Live(live.node, live.ticket),
                ))
            }
            Some(live) if !self.shows(live.packed) => ControlFlow::Continue(()),
            _ if will_run => ControlFlow::Break((cursor, Then::Wait)),
            _ => ControlFlow::Continue(()),
        }
    }
}
