//! Finding the attempt that a caller means, or why there is none.

use muster_ledger::{Chosen, Granted, Job, Phase};
use muster_model::{
    AttemptState, Ending, GroupId, JobId, NodeId, Ticket,
    api::{Problem, ProblemCode, StepQuery, TaskChoice},
    step::talk::Place,
};

use crate::replica::{Replica, internal};

pub(super) struct Found {
    pub place: Place,
    pub node: NodeId,
    pub ticket: Ticket,
}

/// The attempt, or nothing while it is still to come and the caller will wait.
pub(super) fn attempt(replica: &Replica, id: JobId, query: &StepQuery) -> Result<Option<Found>, Problem> {
    let job = replica.job(id)?;
    let tasks = query.task.and_then(|index| index.to_string().parse().ok());
    let chosen = job.choose(&TaskChoice { group: query.group.clone(), tasks })?;
    let is_meant = |granted: &Granted| query.attempt.is_none_or(|number| number == granted.number);
    let first =
        replica.ledger.granted(&job, &chosen).filter(is_meant).min_by_key(|it| (!it.is_running, it.task));
    let Some(Granted { task, number, node, tickets, .. }) = first else {
        return absence(replica, &job, &chosen, query)?
            .map_or(Ok(None), |why| Err(ProblemCode::Conflict.because(why)));
    };
    if node.is_host() {
        return Err(
            ProblemCode::Conflict.because("this task runs on a volunteer's machine, which takes no steps")
        );
    }
    let place = Place {
        group: job.group_name(task.group).into(),
        task: job.group_spec(task.group).index_at(task.position),
        attempt: number,
        node: replica.ledger.node(node).map_or("", |node| node.name()).into(),
    };
    Ok(Some(Found { place, node, ticket: tickets.first }))
}

/// Why it is no use waiting, if it is none.
fn absence(
    replica: &Replica,
    job: &Job,
    chosen: &Chosen,
    query: &StepQuery,
) -> Result<Option<String>, Problem> {
    let id = job.id;
    let runs =
        |group: u32| job.groups[group as usize].runs(0..u32::MAX).map(move |(run, task)| (group, run, task));
    let mut tasks = chosen
        .groups()
        .flat_map(runs)
        .filter_map(|(group, run, task)| {
            Some((GroupId { job: id, number: group }, chosen.among(group, run).next()?.start, task))
        })
        .peekable();
    let Some(&(group, position, first)) = tasks.peek() else {
        return Ok(Some(format!("job {id} has no tasks")));
    };
    let may_start =
        tasks.any(|(.., task)| matches!(task.phase, Phase::Blocked | Phase::Ready | Phase::Granted));

    let ended = query.attempt.or((!may_start).then_some(first.attempts));
    if let Some(number) = ended.filter(|&number| (1..=first.attempts).contains(&number)) {
        let attempts = replica.history.attempts(group, position).map_err(internal)?;
        if let Some(attempt) = attempts.iter().find(|it| (it.position, it.number) == (position, number)) {
            return Ok(Some(format!("the task of job {id} {}", fate(&attempt.ending))));
        }
    }
    Ok(match first.phase {
        _ if may_start => (!query.wait).then(|| format!("job {id} has no such task running yet")),
        Phase::Cancelled(cause) => Some(format!("job {id} will not run this task: {}", job.explain(cause))),
        _ => Some(format!("the task of job {id} has finished")),
    })
}

fn fate(ending: &Ending) -> String {
    match (ending.state, ending.message()) {
        (AttemptState::TimedOut | AttemptState::OutOfMemory | AttemptState::Evicted, Some(message)) => {
            format!("was stopped: {message}")
        }
        (_, Some(message)) => format!("{}: {message}", ending.in_words()),
        (_, None) => ending.in_words(),
    }
}
