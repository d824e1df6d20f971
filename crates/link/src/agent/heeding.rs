//! What each of the leader's messages does to the agent's end of the link.

use std::collections::BTreeSet;

use muster_model::{
    GroupId, JobId, LaneId, Recipients, Signal, Span, StopReason, Ticket, Tickets,
    service::Brief,
    wire::{Grant, Launch, OutputRead, Refusal, StepCall, ToAgent, Uptime, Welcome},
};

use super::{AgentLink, Recipe, ticket_set::TicketSet};

/// What a message obliges the driver to do.
#[derive(Debug, PartialEq, Eq)]
pub enum Duty {
    /// Stop these attempts, and say when each has [`AgentLink::finished`].
    Stop(Vec<Ticket>),
    /// Hold those of these attempts that are of the group to this time limit from now on.
    Limit(Vec<Ticket>, GroupId, Option<Span>),
    /// Answer with a [`ToLeader::Output`].
    Read(OutputRead),
    /// Delete these jobs' output.
    Delete(Vec<JobId>),
    /// Send this signal to those of these tickets' tasks that run.
    Signal(Vec<Tickets>, Signal, Recipients),
    /// Join a caller to a step.
    Call(StepCall),
    /// Close the connection.
    HangUp(Refusal),
}

impl AgentLink {
    /// Takes in a message from the leader.
    pub fn handle(&mut self, message: ToAgent, now: Uptime) -> Option<Duty> {
        match message {
            ToAgent::Welcome(welcome) => return stopping(self.welcome(&welcome, now)),
            ToAgent::Refused(refusal) => return Some(Duty::HangUp(refusal)),
            ToAgent::Environment(digest, variables) => self.environments.insert(digest, variables.into()),
            ToAgent::Launch(launch) => return self.learn(*launch),
            ToAgent::Limit(group, limit) => return self.change_limit(group, limit),
            ToAgent::Grant(grant) => return self.grant(grant).err(),
            ToAgent::Summon(summons) => self.gangs.summon(summons),
            ToAgent::Gang(gang, news) => {
                for (grant, recipe) in self.gangs.hear(gang, news, now) {
                    self.lanes.grant(grant, recipe, &self.spent);
                }
            }
            ToAgent::Process(grant, launch, brief) => {
                return self.admit_process(grant, *launch, *brief, now).err();
            }
            ToAgent::Idle(_) => {}
            ToAgent::Peers(news) => self.services.hear(&news),
            ToAgent::Recall(tickets) => self.recall(&tickets.into_iter().collect()),
            ToAgent::Stop(tickets, reason) => {
                return stopping(self.stop(&tickets.into_iter().collect(), reason));
            }
            ToAgent::Recorded(number) => self.outbox.recorded(number),
            ToAgent::Pong(sent) => self.contact.answered(sent, now),
            ToAgent::Read(read) => return Some(Duty::Read(read)),
            ToAgent::Signal(tickets, signal, to) => return Some(Duty::Signal(tickets, signal, to)),
            ToAgent::Call(call) => return Some(Duty::Call(call)),
            ToAgent::Purged(jobs) => {
                self.sweep.purged(&jobs);
                return (!jobs.is_empty()).then_some(Duty::Delete(jobs));
            }
        }
        None
    }

    /// The lanes that `message` would take waiting tickets or allocations from, or change the tickets of.
    pub fn disturbed_by(&self, message: &ToAgent) -> Vec<LaneId> {
        let backlogs = self.lanes.backlogs();
        let changed_by = |group, limit| {
            self.lanes.backlogs().filter(|it| it.differs_from(group, limit)).map(|it| it.lane).collect()
        };
        match message {
            ToAgent::Launch(launch) => changed_by(launch.group, launch.time),
            ToAgent::Limit(group, limit) => changed_by(*group, Some(*limit)),
            ToAgent::Welcome(_) => backlogs.map(|backlog| backlog.lane).collect(),
            ToAgent::Recall(tickets) | ToAgent::Stop(tickets, _) => {
                let tickets = tickets.iter().copied().collect();
                backlogs.filter(|backlog| backlog.meets(&tickets)).map(|backlog| backlog.lane).collect()
            }
            ToAgent::Grant(grant) if self.lanes.is_wider_than(grant.lane, grant.width) => vec![grant.lane],
            _ => Vec::new(),
        }
    }

    fn welcome(&mut self, welcome: &Welcome, now: Uptime) -> Vec<Ticket> {
        self.contact.welcomed(welcome.timeout, now);
        self.sweep.ask_soon();
        self.gangs.welcome(&welcome.gangs, now);

        let open = welcome.open.iter().copied().collect();
        self.services.start_over(&open);
        let mut to_stop = self.lanes.keep_only(&open);
        self.outbox.start_over(&open);
        self.spent = self.lanes.running().map(Tickets::one).chain(self.outbox.tickets()).collect();

        for reason in BTreeSet::from_iter(welcome.stop.iter().map(|&(_, reason)| reason)) {
            let tickets = welcome.stop.iter().filter(|stop| stop.1 == reason).map(|stop| stop.0);
            to_stop.extend(self.stop(&tickets.collect(), reason));
        }
        let stopped: TicketSet = welcome.stop.iter().map(|&(tickets, _)| tickets).collect();
        let unstarted: Vec<_> = stopped.ranges().flat_map(|range| self.spent.outside(range)).collect();
        for range in unstarted {
            self.outbox.returned(range);
            self.spent.insert(range);
        }
        to_stop
    }

    fn learn(&mut self, mut launch: Launch) -> Option<Duty> {
        let Some(environment) = self.environments.get(&launch.environment).cloned() else {
            return Some(out_of_step("an environment"));
        };
        if launch.whole_node {
            launch.request = self.capacity.clone();
        }
        let (group, limit) = (launch.group, launch.time);
        self.recipes.insert(group, Recipe { environment, launch, roster: None }.into());
        self.limit_tickets(group, limit)
    }

    fn admit_process(&mut self, grant: Grant, launch: Launch, brief: Brief, now: Uptime) -> Result<(), Duty> {
        let environment =
            self.environments.get(&launch.environment).ok_or_else(|| out_of_step("an environment"))?;
        let (recipe, ticket) =
            (Recipe { environment: environment.clone(), launch, roster: None }, grant.tickets.first);
        let has_started = self.spent.contains(ticket);
        if has_started {
            self.lanes.grant(grant.clone(), recipe.clone().into(), &self.spent);
        }
        if !has_started || self.lanes.is_running(ticket) {
            self.services.admit(grant, recipe, brief, has_started, now);
        } else {
            self.services.forget(ticket);
        }
        Ok(())
    }

    fn change_limit(&mut self, group: GroupId, limit: Span) -> Option<Duty> {
        if let Some(recipe) = self.recipes.get(&group) {
            self.recipes.insert(group, recipe.with_limit(Some(limit)));
        }
        self.limit_tickets(group, Some(limit))
    }

    fn limit_tickets(&mut self, group: GroupId, limit: Option<Span>) -> Option<Duty> {
        self.gangs.limit(group, limit);
        let running = self.lanes.limit(group, limit);
        (!running.is_empty()).then_some(Duty::Limit(running, group, limit))
    }

    fn grant(&mut self, grant: Grant) -> Result<(), Duty> {
        let recipe = self.recipes.get(&grant.group).ok_or_else(|| out_of_step("a launch"))?;
        if let Some((grant, recipe)) = self.gangs.pass(grant, recipe.clone()) {
            self.lanes.grant(grant, recipe, &self.spent);
        }
        Ok(())
    }

    fn recall(&mut self, tickets: &TicketSet) {
        let withheld = self.gangs.take_withheld(tickets);
        let unspent = withheld.iter().flat_map(|(grant, _)| self.spent.outside(grant.tickets));
        let held_back = self.services.take_withheld(tickets);
        for range in self.lanes.take_waiting(tickets).into_iter().chain(unspent).chain(held_back) {
            self.services.forget(range.first);
            self.outbox.returned(range);
        }
    }

    fn stop(&mut self, tickets: &TicketSet, reason: StopReason) -> Vec<Ticket> {
        self.recall(tickets);
        if reason == StopReason::Cancelled {
            self.outbox.cancel_withheld(tickets);
        }
        self.lanes.stop(tickets, reason)
    }
}

fn stopping(tickets: Vec<Ticket>) -> Option<Duty> {
    (!tickets.is_empty()).then_some(Duty::Stop(tickets))
}

fn out_of_step(missing: &str) -> Duty {
    let reason = format!("the leader named {missing} that it had not sent");
    Duty::HangUp(Refusal { reason, permanent: false })
}
