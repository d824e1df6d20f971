//! How long tasks will take, judged from time limits and from work that has finished.

use muster_ledger::{Job, Ledger, Sample, Timeline};
use muster_model::{Span, Timestamp};

/// Nothing is expected to be shorter: below this, a guess says more about noise than about the task.
const SHORTEST: Span = Span::seconds(1);
/// For a task with no limit, whose owner has finished nothing.
const UNKNOWN: Span = Span::seconds(10);

/// How long the next task of a group is expected to take.
pub(crate) fn length(ledger: &Ledger, job: &Job, group: u32) -> Span {
    let limit = job.limit(group);
    if job.service.is_some() {
        // This only ranks it. By its true length it would never get a turn, not even for a repair.
        return if job.started.is_some() { SHORTEST } else { UNKNOWN };
    }
    let own = job.groups[group as usize].typical.filter(|_| job.gang.is_none());
    let guess = own.or_else(|| from_record(ledger, job, limit)).or(limit).unwrap_or(UNKNOWN);
    guess.max(SHORTEST).min(limit.unwrap_or(Span(u64::MAX)))
}

/// The geometric mean of the owner's last two lengths, each scaled by how the limits compare. People
/// repeat themselves, so those say more than a long record.
fn from_record(ledger: &Ledger, job: &Job, limit: Option<Span>) -> Option<Span> {
    let scaled = |sample: &Sample| match limit {
        Some(limit) => {
            let scale = sample.limit.map_or(1.0, |theirs| limit.as_seconds() / theirs.as_seconds());
            limit.as_seconds().min(sample.ran.as_seconds() * scale)
        }
        None => sample.ran.as_seconds(),
    };
    let samples = ledger.account(job.account())?.samples.iter().rev().take(2);
    let (count, product) =
        samples.fold((0, 1.0), |(count, product), it| (count + 1, product * (scaled(it) + 1.0)));
    (count > 0).then(|| Span(((if count == 1 { product } else { f64::sqrt(product) } - 1.0) * 1e6) as u64))
}

/// When an attempt that started at `since` is planned to end, which is always after `now`. A limit is a
/// promise, so plans rest on it. A guess that has proved too short is doubled.
pub(crate) fn end(ledger: &Ledger, job: &Job, group: u32, since: Timestamp, now: Timestamp) -> Timestamp {
    let ran = now - since;
    match job.group_spec(group).time {
        Some(limit) if limit > ran => since + limit,
        Some(_) => now + SHORTEST,
        None if job.service.is_some() => Timeline::NEVER,
        None => {
            let guess = length(ledger, job, group).0.max(1);
            since + Span(guess.saturating_mul((ran.0 / guess + 1).next_power_of_two()))
        }
    }
}
