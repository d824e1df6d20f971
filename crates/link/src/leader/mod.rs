//! The leader's end of one agent's connection.

mod errand;
mod launch;

use muster_model::{
    Assignment, Digest, Environment, GroupId, Order, Span, StopReason, Tickets, Timestamp,
    gang::{News, Summons},
    limits,
    wire::{Report, ToAgent, Welcome},
};

use self::{
    errand::{NO_ENVIRONMENT, Variant},
    launch::{grants, launch, process},
};
use crate::recent::{ENVIRONMENTS, LAUNCHES, Recent};

/// A node's clock may run slower than the ledger's by one part in this many.
const CLOCK_DRIFT: u64 = 5_000;
/// A report that seems later than this was not delayed: the ledger's clock has stepped.
const LONGEST_DELAY: Span = Span::seconds(10);

/// What the leader remembers of one connection.
#[derive(Debug, Default)]
pub struct Session {
    /// With the edition of the recipe that each was made from.
    launches: Recent<GroupId, (u32, Option<Variant>), LAUNCHES>,
    environments: Recent<Digest, (), ENVIRONMENTS>,
    /// The ledger's time less the node's, and when that was last estimated.
    clock_offset: Option<(i64, Timestamp)>,
}

/// Finds a job's environment by its digest, or fails with the caller's own error.
pub trait Environments<E>: FnMut(Digest) -> Result<Environment, E> {}

impl<E, F: FnMut(Digest) -> Result<Environment, E>> Environments<E> for F {}

impl Session {
    /// Greets a node that holds `open`, and returns the session with the messages to send.
    pub fn welcome<E>(
        open: Vec<Assignment>,
        stop: Vec<(Tickets, StopReason)>,
        gangs: Vec<(Summons, Vec<News>)>,
        timeout: Span,
        time: Timestamp,
        mut environments: impl Environments<E>,
    ) -> Result<(Self, Vec<ToAgent>), E> {
        let tickets = open.iter().map(|assignment| assignment.tickets).collect();
        let summonses = gangs.iter().map(|(summons, _)| summons.clone()).collect();
        let mut outbox =
            vec![ToAgent::Welcome(Welcome { open: tickets, stop, timeout, time, gangs: summonses })];
        for (summons, news) in gangs {
            outbox.extend(news.into_iter().map(|news| ToAgent::Gang(summons.gang, news)));
        }
        let mut session = Self::default();
        for assignment in open {
            session.pass_on(Order::Run(assignment), &mut environments, &mut outbox)?;
        }
        Ok((session, outbox))
    }

    /// Adds the messages that carry `order` to `outbox`.
    pub fn pass_on<E>(
        &mut self,
        order: Order,
        environments: impl Environments<E>,
        outbox: &mut Vec<ToAgent>,
    ) -> Result<(), E> {
        match order {
            Order::Run(assignment @ Assignment { brief: Some(_), .. }) => {
                self.send_environment(assignment.recipe.environment, environments, outbox)?;
                outbox.extend(process(assignment));
            }
            Order::Run(assignment) => {
                self.introduce(&assignment, environments, outbox)?;
                outbox.extend(grants(&assignment).map(ToAgent::Grant));
            }
            Order::Recall(tickets) => outbox.push(ToAgent::Recall(tickets)),
            Order::Stop(tickets, reason) => outbox.push(ToAgent::Stop(tickets, reason)),
            Order::Limit(group, time) => outbox.push(ToAgent::Limit(group, time)),
            Order::Summon(summons) => outbox.push(ToAgent::Summon(summons)),
            Order::Gang(gang, news) => outbox.push(ToAgent::Gang(gang, news)),
            Order::Peers(news) => outbox.push(ToAgent::Peers(news)),
            Order::Dismiss(refusal) => outbox.push(ToAgent::Refused(refusal)),
        }
        Ok(())
    }

    /// Tells the agent how to start a group's tasks, unless it still knows.
    fn introduce<E>(
        &mut self,
        assignment: &Assignment,
        environments: impl Environments<E>,
        outbox: &mut Vec<ToAgent>,
    ) -> Result<(), E> {
        let edition = (assignment.recipe.edition, assignment.errand.as_deref().map(errand::variant));
        if self.launches.get(&assignment.group) == Some(&edition) {
            return Ok(());
        }
        let mut launch = launch(assignment);
        if let Some(errand) = &assignment.errand {
            errand::adapt(
                &mut launch,
                errand,
                &assignment.recipe.spec.groups.0[assignment.group.number as usize].1,
            );
        }
        self.send_environment(launch.environment, environments, outbox)?;
        outbox.push(ToAgent::Launch(launch.into()));
        self.launches.insert(assignment.group, edition);
        Ok(())
    }

    fn send_environment<E>(
        &mut self,
        digest: Digest,
        mut environments: impl Environments<E>,
        outbox: &mut Vec<ToAgent>,
    ) -> Result<(), E> {
        if self.environments.get(&digest).is_none() {
            let environment =
                if digest == NO_ENVIRONMENT { Environment::default() } else { environments(digest)? };
            outbox.push(ToAgent::Environment(digest, environment));
            self.environments.insert(digest, ());
        }
        Ok(())
    }

    /// Makes a report that arrived at `now` fit for the log, and returns what to add to the node's
    /// times to get the ledger's.
    pub fn receive(&mut self, report: &mut Report, now: Timestamp) -> i64 {
        for detail in report.finished.iter_mut().filter_map(|finished| finished.ending.detail.as_mut()) {
            detail.message.truncate(detail.message.floor_char_boundary(limits::MESSAGE_BYTES));
            detail.stderr_tail.drain(..detail.stderr_tail.len().saturating_sub(limits::STDERR_TAIL_BYTES));
        }
        let steps = report.finished.iter_mut().filter_map(|finished| finished.ending.steps.as_mut());
        steps.for_each(|steps| steps.trim());
        // Delay only ever adds to the difference, so the least one seen is the truest. Holding to it
        // keeps attempts that followed each other on the node from seeming to overlap.
        let seen = (now.0 as i64).saturating_sub_unsigned(report.sent.0);
        let held =
            self.clock_offset.map(|(offset, at)| offset.saturating_add_unsigned((now - at).0 / CLOCK_DRIFT));
        let offset =
            held.filter(|&held| held < seen && seen.abs_diff(held) < LONGEST_DELAY.0).unwrap_or(seen);
        self.clock_offset = Some((offset, now));
        offset
    }
}
