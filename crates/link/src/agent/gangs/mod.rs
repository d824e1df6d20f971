//! The gangs that have members on a node, and those members' requests.
//!
//! The ledger has the truth, and the agent a copy of it. A request waits until the copy answers it,
//! and is told to the leader again on each new connection. So nothing here need outlive the agent.

mod attempt;
mod barrier;
mod rules;
#[cfg(test)]
mod tests;
mod wish;

use std::{collections::BTreeMap, sync::Arc};

use muster_model::{
    GroupId, JobId, OsText, Span, Ticket,
    codec::Shared,
    gang::{
        Endpoints, GangAttempt, News, Roster, Summons,
        member::{Fault, FaultCode, Request, Response, Table},
    },
    wire::{Grant, ToLeader, Uptime},
};

use self::{
    attempt::Attempt,
    wish::{Waiter, Wish},
};
use super::{task::Recipe, ticket_set::TicketSet};

/// How long after an answer a member is spared its gang's stop signal, so that it can act on it.
const HEARING: Span = Span::seconds(1);

/// Names one request until it is answered. The driver chooses it.
pub type Caller = u64;

/// What a request that succeeded gets.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Answer {
    /// All have registered: the roster, and the caller's rank.
    Registered(Shared<Roster>, u32),
    /// The round that was passed, or that comes next.
    Round(u64),
    /// The key has the value given.
    Set,
    /// A key's value.
    Value(OsText),
}

impl From<Answer> for Response {
    fn from(answer: Answer) -> Self {
        match answer {
            Answer::Registered(roster, rank) => Self::Table(Table::new(&roster, rank)),
            Answer::Round(round) => Self::Round { round },
            Answer::Set => Self::Done {},
            Answer::Value(value) => Self::Value { value },
        }
    }
}

type Answers = Vec<(Caller, Result<Answer, Fault>)>;
/// Grants that may not start yet.
pub(super) type Withheld = Vec<(Grant, Arc<Recipe>)>;

/// The gangs that have members on a node.
#[derive(Debug, Default)]
pub struct Gangs {
    attempts: BTreeMap<JobId, Attempt>,
    /// Until the first welcome, nobody knows whose these requests are.
    early: BTreeMap<Caller, Waiter>,
    is_briefed: bool,
    /// Attempts that ended while the node was out of touch, and whose members may still be running.
    outlived: Vec<Summons>,
    answers: Answers,
}

impl Gangs {
    /// A process of the task of `ticket` asks something. The answer comes from [`Self::answers`].
    pub fn ask(&mut self, caller: Caller, ticket: Ticket, request: Request, now: Uptime) {
        match Waiter::new(ticket, request, now) {
            Err(fault) => self.answers.push((caller, Err(fault))),
            Ok(waiter) if !self.is_briefed => drop(self.early.insert(caller, waiter)),
            Ok(waiter) => self.admit(caller, waiter, now),
        }
    }

    /// A caller has gone without its answer. What it did still counts.
    pub fn forget(&mut self, caller: Caller) {
        self.early.remove(&caller);
        self.attempts.values_mut().for_each(|attempt| attempt.forget(caller));
    }

    /// The answers that are due by `now`. They must be passed on before any [`super::Duty::Stop`].
    pub fn answers(&mut self, now: Uptime) -> Vec<(Caller, Result<Answer, Fault>)> {
        for (caller, waiter) in self.early.extract_if(.., |_, waiter| waiter.is_due(now)) {
            self.answers.push((caller, Err(waiter.wish.unanswered())));
        }
        self.attempts.values_mut().for_each(|attempt| attempt.expire(now, &mut self.answers));
        std::mem::take(&mut self.answers)
    }

    /// When to ask for [`Self::answers`] if nothing happens before.
    pub fn deadline(&self) -> Option<Uptime> {
        let early = self.early.values().filter_map(|waiter| waiter.deadline);
        early.chain(self.attempts.values().filter_map(Attempt::deadline)).min()
    }

    /// The earliest time at which a member should be stopped for its gang's sake.
    pub fn spared_until(&self, ticket: Ticket) -> Uptime {
        let heard = self.attempts.values().find_map(|attempt| attempt.last_heard(ticket));
        heard.map_or(Uptime(0), |heard| Uptime(heard.0 + HEARING.0))
    }

    /// Each attempt that has members here.
    pub fn attempts(&self) -> impl Iterator<Item = GangAttempt> {
        self.attempts.values().map(|attempt| attempt.summons.gang)
    }

    /// The ports that an attempt's roster gives this node.
    pub fn ports(&self, gang: GangAttempt) -> Option<&[u16]> {
        self.attempts.get(&gang.job)?.ports()
    }

    fn admit(&mut self, caller: Caller, waiter: Waiter, now: Uptime) {
        match self.attempts.values_mut().find(|attempt| attempt.summons.rank_of(waiter.ticket).is_some()) {
            Some(attempt) => attempt.attend(caller, waiter, now, &mut self.answers),
            None => {
                let outlived = self.outlived.iter().find(|summons| summons.rank_of(waiter.ticket).is_some());
                let fault = outlived.map_or_else(|| outsider(&waiter.wish), |summons| stale(summons.gang));
                self.answers.push((caller, Err(fault)));
            }
        }
    }

    pub(super) fn welcome(&mut self, current: &[Summons], now: Uptime) {
        let is_over = |attempt: &Attempt| !current.contains(&attempt.summons);
        self.outlived.clear();
        for (_, attempt) in self.attempts.extract_if(.., |_, attempt| is_over(attempt)) {
            self.outlived.push(attempt.summons.clone());
            attempt.close(&mut self.answers);
        }
        for summons in current {
            let attempt =
                self.attempts.entry(summons.gang.job).or_insert_with(|| Attempt::new(summons.clone()));
            attempt.start_over(now, &mut self.answers);
        }
        self.is_briefed = true;
        for (caller, waiter) in std::mem::take(&mut self.early) {
            self.admit(caller, waiter, now);
        }
    }

    pub(super) fn summon(&mut self, summons: Summons) {
        if let Some(earlier) = self.attempts.insert(summons.gang.job, Attempt::new(summons)) {
            earlier.close(&mut self.answers);
        }
    }

    /// Returns the grants that may now start.
    pub(super) fn hear(&mut self, gang: GangAttempt, news: News, now: Uptime) -> Withheld {
        let Some(attempt) = self.attempts.get_mut(&gang.job).filter(|it| it.summons.gang == gang) else {
            return Vec::new();
        };
        if news != News::Over {
            attempt.hear(news, now, &mut self.answers);
            return attempt.release();
        }
        self.attempts.remove(&gang.job).into_iter().for_each(|attempt| attempt.close(&mut self.answers));
        Vec::new()
    }

    /// Returns the grant, unless it is a gang's that has no roster yet.
    pub(super) fn pass(&mut self, grant: Grant, recipe: Arc<Recipe>) -> Option<(Grant, Arc<Recipe>)> {
        let Some(attempt) = self.attempts.get_mut(&grant.group.job) else { return Some((grant, recipe)) };
        attempt.withheld.push((grant, recipe));
        attempt.release().pop()
    }

    /// Gives up the withheld grants that have any of `tickets`.
    pub(super) fn take_withheld(&mut self, tickets: &TicketSet) -> Withheld {
        let withheld = self.attempts.values_mut().map(|attempt| &mut attempt.withheld);
        let meets = |(grant, _): &mut (Grant, _)| tickets.inside(grant.tickets).next().is_some();
        withheld.flat_map(|withheld| withheld.extract_if(.., meets)).collect()
    }

    pub(super) fn limit(&mut self, group: GroupId, limit: Option<Span>) {
        let withheld = self.attempts.get_mut(&group.job).into_iter().flat_map(|it| &mut it.withheld);
        for (_, recipe) in withheld.filter(|(grant, _)| grant.group == group) {
            *recipe = recipe.with_limit(limit);
        }
    }

    /// Has `find` give endpoints to each attempt that lacks them. Returns the grants of those for
    /// which it failed, with the cause.
    pub(super) fn find_endpoints(
        &mut self,
        mut find: impl FnMut(GangAttempt, usize) -> Result<Endpoints, String>,
    ) -> Vec<(Grant, String)> {
        let mut failed = Vec::new();
        for attempt in self.attempts.values_mut().filter(|attempt| attempt.needs_endpoints()) {
            match find(attempt.summons.gang, attempt.summons.ranks.ports_needed()) {
                Ok(endpoints) => attempt.offer(endpoints),
                Err(cause) => {
                    failed.extend(attempt.withheld.drain(..).map(|(grant, _)| (grant, cause.clone())))
                }
            }
        }
        failed
    }

    /// A member has ended. The ledger must hear where it arrived before it hears of that.
    pub(super) fn ended(&mut self, job: JobId) {
        self.attempts.get_mut(&job).into_iter().for_each(Attempt::hurry);
    }

    pub(super) fn next_report(&self) -> Option<Uptime> {
        self.attempts.values().filter_map(Attempt::next_report).min()
    }

    pub(super) fn poll(&mut self, now: Uptime) -> Option<ToLeader> {
        self.attempts.values_mut().find_map(|attempt| attempt.poll(now))
    }
}

fn stale(GangAttempt { job, number }: GangAttempt) -> Fault {
    FaultCode::Stale.because(format!("attempt {number} of job {job} is over"))
}

fn outsider(wish: &Wish) -> Fault {
    FaultCode::NotInGang.because(format!(
        "{wish} is only for the members of a running gang, and this task is none: submit its job with --gang"
    ))
}
