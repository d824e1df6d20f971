//! A node's copy of one attempt of a gang, and the requests that wait on it.

use std::collections::BTreeMap;

use muster_model::{
    Span, Ticket,
    codec::Shared,
    gang::{
        Deed, Endpoints, News, Ranks, Roster, Summons, Values,
        member::{Fault, FaultCode},
    },
    limits,
    wire::{ToLeader, Uptime},
};

use super::{
    Answers, Caller, Withheld,
    rules::Knowledge,
    stale,
    wish::{Waiter, Wish},
};

/// How long a waiter whose time has run out waits to hear who is missing.
const INQUIRY: Span = Span::seconds(2);

#[derive(Debug)]
pub(super) struct Attempt {
    pub summons: Summons,
    pub withheld: Withheld,
    endpoints: Option<Endpoints>,
    /// Nothing is answered without it, since a new agent's copy is whole only once it has come.
    roster: Option<Shared<Roster>>,
    known: Knowledge,
    waiters: BTreeMap<Caller, Waiter>,
    /// When each member was last answered.
    answered: BTreeMap<Ticket, Uptime>,
    /// Members may have been waiting for the agent itself until then.
    welcomed: Option<Uptime>,
}

impl Attempt {
    pub fn new(summons: Summons) -> Self {
        let (withheld, endpoints, roster, known, waiters, answered, welcomed) = Default::default();
        Self { summons, withheld, endpoints, roster, known, waiters, answered, welcomed }
    }

    pub fn needs_endpoints(&self) -> bool {
        let held = || self.withheld.iter().map(|(grant, _)| grant.tickets.count).sum::<u32>();
        self.roster.is_none() && self.endpoints.is_none() && held() == self.summons.ranks.len()
    }

    pub fn offer(&mut self, endpoints: Endpoints) {
        self.known.untold.push(Deed::Ready(endpoints.clone()));
        self.endpoints = Some(endpoints);
    }

    pub fn ports(&self) -> Option<&[u16]> {
        let (_, station) = self.roster.as_ref()?.station_of(self.summons.ranks.iter().next()?)?;
        Some(&station.ports)
    }

    /// The withheld grants, once there is a roster to start them with.
    pub fn release(&mut self) -> Withheld {
        let Some(roster) = &self.roster else { return Vec::new() };
        self.withheld.drain(..).map(|(grant, recipe)| (grant, recipe.with_roster(roster.clone()))).collect()
    }

    /// A new connection has opened, and whatever was said on the last may be lost.
    pub fn start_over(&mut self, now: Uptime, answers: &mut Answers) {
        self.withheld.clear();
        self.welcomed = Some(now);
        self.known.untold =
            Vec::from_iter(self.endpoints.clone().filter(|_| self.roster.is_none()).map(Deed::Ready));
        self.known.barriers.start_over();
        self.known.proposed = Values::default();
        self.waiters.values_mut().for_each(|waiter| waiter.is_told = false);
        self.attend_all(now, answers);
    }

    /// Answers a request, or keeps it until it can be answered.
    pub fn attend(&mut self, caller: Caller, mut waiter: Waiter, now: Uptime, answers: &mut Answers) {
        let roster = self.roster.as_ref();
        match roster.and_then(|roster| self.known.answer(&self.summons, roster, &mut waiter, now).transpose())
        {
            Some(answer) => {
                self.answered.insert(waiter.ticket, now);
                answers.push((caller, answer));
            }
            None => drop(self.waiters.insert(caller, waiter)),
        }
    }

    pub fn forget(&mut self, caller: Caller) {
        self.waiters.remove(&caller);
    }

    pub fn hear(&mut self, news: News, now: Uptime, answers: &mut Answers) {
        let barriers = &mut self.known.barriers;
        match news {
            News::Roster(roster) => self.roster = Some(roster),
            News::Passed(passed) => passed.into_iter().for_each(|(it, rounds)| barriers.pass(it, rounds)),
            News::Values(values) => {
                values.iter().for_each(|(key, value)| _ = self.known.values.put(key, value));
                self.known.proposed = Values::default();
            }
            News::Fallen(rank, how) => self.known.fallen = Some((rank, how)),
            News::Deserted(barrier, ranks) => {
                barriers.abandon(&barrier);
                let message = format!("{barrier} failed: {} ended without arriving", self.describe(&ranks));
                let fault = FaultCode::MemberEnded.because(message).naming(&ranks);
                self.fail(|waiter| waiter.waits_at(&barrier), &fault, now, answers);
            }
            News::NoRoom(barrier) => {
                barriers.abandon(&barrier);
                let message =
                    format!("a gang may have {} barriers at most; use a name again", limits::BARRIERS);
                self.fail(
                    |waiter| waiter.waits_at(&barrier),
                    &FaultCode::TooLarge.because(message),
                    now,
                    answers,
                );
            }
            News::Missing(barrier, ranks) => {
                let message = format!("{barrier} timed out; missing: {}", self.describe(&ranks));
                let fault = FaultCode::TimedOut.because(message).naming(&ranks);
                self.fail(|waiter| waiter.is_overdue && waiter.waits_at(&barrier), &fault, now, answers);
            }
            News::Over => {}
        }
        self.attend_all(now, answers);
    }

    /// Deals with the requests whose time has run out.
    pub fn expire(&mut self, now: Uptime, answers: &mut Answers) {
        for (caller, mut waiter) in Vec::from_iter(self.waiters.extract_if(.., |_, it| it.is_due(now))) {
            let fault = match &waiter.wish {
                Wish::Pass(barrier, _) if !waiter.is_overdue => {
                    self.known.barriers.ask_who_is_missing(barrier);
                    (waiter.is_overdue, waiter.deadline) = (true, Some(Uptime(now.0 + INQUIRY.0)));
                    self.waiters.insert(caller, waiter);
                    continue;
                }
                Wish::Get(key) => {
                    FaultCode::TimedOut.because(format!("timed out: no member has put key {key:?}"))
                }
                wish => wish.unanswered(),
            };
            self.answered.insert(waiter.ticket, now);
            answers.push((caller, Err(fault)));
        }
    }

    pub fn close(self, answers: &mut Answers) {
        let fault = stale(self.summons.gang);
        answers.extend(self.waiters.into_keys().map(|caller| (caller, Err(fault.clone()))));
    }

    pub fn hurry(&mut self) {
        self.known.barriers.hurry();
    }

    pub fn poll(&mut self, now: Uptime) -> Option<ToLeader> {
        let Knowledge { barriers, untold, .. } = &mut self.known;
        barriers.report(now, untold);
        let deeds = Vec::from_iter(untold.drain(..untold.len().min(limits::DEEDS_PER_MESSAGE)));
        (!deeds.is_empty()).then_some(ToLeader::Gang(self.summons.gang, deeds))
    }

    /// When the first waiter's time runs out.
    pub fn deadline(&self) -> Option<Uptime> {
        self.waiters.values().filter_map(|waiter| waiter.deadline).min()
    }

    /// When there will be something to [`Self::poll`].
    pub fn next_report(&self) -> Option<Uptime> {
        self.known.barriers.deadline()
    }

    pub fn last_heard(&self, ticket: Ticket) -> Option<Uptime> {
        self.summons.rank_of(ticket).and(self.answered.get(&ticket).copied().max(self.welcomed))
    }

    fn attend_all(&mut self, now: Uptime, answers: &mut Answers) {
        for (caller, waiter) in std::mem::take(&mut self.waiters) {
            self.attend(caller, waiter, now, answers);
        }
    }

    fn fail(&mut self, chosen: impl Fn(&Waiter) -> bool, fault: &Fault, now: Uptime, answers: &mut Answers) {
        for (caller, waiter) in self.waiters.extract_if(.., |_, waiter| chosen(waiter)) {
            self.answered.insert(waiter.ticket, now);
            answers.push((caller, Err(fault.clone())));
        }
    }

    fn describe(&self, ranks: &Ranks) -> String {
        self.roster.as_ref().map_or_else(|| ranks.to_string(), |roster| roster.describe(ranks))
    }
}
