//! The leader's end of one agent's connection, and its watch on which nodes are alive.

use std::collections::{BTreeMap, BTreeSet};

use muster_model::{
    Assignment, Digest, Environment, GroupId, NodeId, Order, OsText, Span, StopReason, Ticket, Tickets,
    Timestamp,
    gang::{News, Summons},
    limits,
    wire::{Grant, Launch, Report, ToAgent, Uptime, Welcome},
};

use crate::{
    errand::{self, NO_ENVIRONMENT, Variant},
    recent::{ENVIRONMENTS, LAUNCHES, Recent},
};

/// Entries in one grant, which keeps it well within a frame.
const ENTRY_BYTES_PER_GRANT: usize = 1 << 20;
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

fn launch(Assignment { group, recipe, .. }: &Assignment) -> Launch {
    let (name, spec) = &recipe.spec.groups.0[group.number as usize];
    let cwd = match (&recipe.spec.cwd, &spec.cwd) {
        (Some(job), Some(own)) => {
            Some(std::path::Path::new(job.as_os_str()).join(own.as_os_str()).into_os_string().into())
        }
        (job, own) => own.as_ref().or(job.as_ref()).cloned(),
    };
    Launch {
        group: *group,
        group_name: name.clone(),
        account: recipe.account.clone(),
        argv: recipe.spec.command_of(spec).argv(),
        environment: recipe.environment,
        variables: spec.env.clone(),
        cwd,
        request: spec.request(),
        time: spec.time,
        grace: spec.grace_period(),
        fence: spec.is_fenced(),
        stdout: spec.stdout.clone(),
        stderr: spec.stderr.clone(),
        signal: spec.signal.unwrap_or_default(),
        warn: spec.warn,
        whole_node: spec.takes_whole_node(),
        image: spec.image.clone(),
        bare: spec.bare,
        warning: spec.warn_signal.map(|signal| (signal, spec.warn_to.unwrap_or_default())),
        staging: spec.staging().map(Box::new),
        script: spec.script.clone(),
        append: spec.append,
        first_only: spec.first_only,
        task_env: spec.task_env.clone(),
    }
}

/// The message that grants a service's process.
fn process(assignment: Assignment) -> Option<ToAgent> {
    let (grant, launch) = (grants(&assignment).next()?, launch(&assignment));
    let brief = assignment.brief?;
    let warn = launch.warn.filter(|&warn| brief.time.is_some_and(|time| warn < time));
    Some(ToAgent::Process(
        grant,
        Launch { request: brief.request.clone(), time: brief.time, warn, ..launch }.into(),
        brief,
    ))
}

/// Cuts an assignment wherever its indices stop being evenly spaced or its entries grow too large.
fn grants(assignment: &Assignment) -> impl Iterator<Item = Grant> {
    let &Assignment { lane, width, tickets, group, position, attempt, ref binding, ref recipe, .. } =
        assignment;
    let spec = &recipe.spec.groups.0[group.number as usize].1;
    let end = position + tickets.count;
    let mut next = position;
    std::iter::from_fn(move || {
        let start = (next < end).then_some(next)?;
        let first_index = spec.index_at(start);
        let index_step = if start + 1 < end { spec.index_at(start + 1) - first_index } else { 1 };
        let mut entries: Vec<OsText> = Vec::new();
        if let Some(all) = &spec.entries {
            let mut bytes = 0;
            while next < end && bytes < ENTRY_BYTES_PER_GRANT {
                bytes += all[next as usize].0.len();
                entries.push(all[next as usize].clone());
                next += 1;
            }
        } else {
            next = (start + 1..end)
                .find(|&at| spec.index_at(at) - spec.index_at(at - 1) != index_step)
                .unwrap_or(end);
        }
        let tickets =
            Tickets { first: Ticket(tickets.first.0 + u64::from(start - position)), count: next - start };
        Some(Grant {
            lane,
            width,
            tickets,
            group,
            first_index,
            index_step,
            attempt,
            entries,
            binding: binding.clone(),
        })
    })
}

/// When each node that is not lost was last heard from, on the leader's monotonic clock.
#[derive(Debug, Default)]
pub struct Liveness {
    heard: BTreeMap<NodeId, Uptime>,
    longest_silent_first: BTreeSet<(Uptime, NodeId)>,
}

impl Liveness {
    /// A node gave a sign of life.
    pub fn heard(&mut self, node: NodeId, now: Uptime) {
        self.forget(node);
        self.heard.insert(node, now);
        self.longest_silent_first.insert((now, node));
    }

    /// Stops watching a node.
    pub fn forget(&mut self, node: NodeId) {
        if let Some(then) = self.heard.remove(&node) {
            self.longest_silent_first.remove(&(then, node));
        }
    }

    /// Gives every node a whole time-out again, as after a time in which the leader could not listen.
    pub fn pardon_all(&mut self, now: Uptime) {
        self.heard.values_mut().for_each(|heard| *heard = now.max(*heard));
        self.longest_silent_first = self.heard.iter().map(|(&node, &heard)| (heard, node)).collect();
    }

    /// Stops watching a node that has been silent for longer than `timeout`, and returns it.
    pub fn pop_lost(&mut self, now: Uptime, timeout: Span) -> Option<NodeId> {
        let &(_, node) =
            self.longest_silent_first.first().filter(|(then, _)| now.0.saturating_sub(then.0) > timeout.0)?;
        self.forget(node);
        Some(node)
    }
}
