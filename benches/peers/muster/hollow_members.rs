//! A hollow agent's members of gangs, which pass barriers by the shipped rules and have no processes.

use std::collections::BTreeMap;

use anyhow::Result;
use muster_link::agent::{AgentLink, Answer};
use muster_model::{
    AttemptState, Ending, Span, Ticket,
    wire::{Finished, Uptime},
};

use super::member::{BARRIERS, barrier};

/// When each passed the barrier that lines them up. It is reported as having run from then on.
#[derive(Default)]
pub struct Members(BTreeMap<Ticket, Uptime>);

impl Members {
    pub fn start(ticket: Ticket, link: &mut AgentLink, now: Uptime) {
        link.gangs.ask(ticket.0, ticket, barrier(), now);
    }

    /// Takes each member that has passed a barrier to the next, or to its end.
    pub fn advance(&mut self, link: &mut AgentLink, now: Uptime) -> Result<()> {
        for (caller, answer) in link.gangs.answers(now) {
            let ticket = Ticket(caller);
            let started = *self.0.entry(ticket).or_insert(now);
            if answer? == Answer::Round(u64::from(BARRIERS) + 1) {
                self.0.remove(&ticket);
                let ending = Ending { ran: Span(now.0 - started.0), ..Ending::bare(AttemptState::Succeeded) };
                link.finished(Finished { ticket, started, ending });
            } else {
                Self::start(ticket, link, now);
            }
        }
        Ok(())
    }
}
