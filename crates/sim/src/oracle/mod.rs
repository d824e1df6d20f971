//! The judge, who sees each entry as it is committed and each process as it starts and ends.
//! A broken promise is a panic. This file follows the log; the others each hold one kind of promise.

mod jobs;
mod results;
mod starts;
mod tickets;

use std::collections::BTreeSet;

use muster_ledger::{Command, Effects, Ledger, Node, Record, Reply};
use muster_model::{Digest, JobId, NodeId, Order, Timestamp};

pub use self::starts::check_load;
use self::{
    jobs::Jobs,
    tickets::{Standing, Tickets},
};
use crate::Probe;

#[derive(Default)]
pub struct Oracle {
    /// Has applied all that is committed, and has never been through a snapshot.
    ledger: Ledger,
    /// What it was before each entry.
    past: Vec<Ledger>,
    jobs: Jobs,
    tickets: Tickets,
    reached: BTreeSet<Probe>,
}

impl Oracle {
    pub fn ledger(&self) -> &Ledger {
        &self.ledger
    }

    pub fn reach(&mut self, probe: Probe) {
        self.reached.insert(probe);
    }

    pub fn reach_if(&mut self, is_reached: bool, probe: Probe) {
        self.reached.extend(is_reached.then_some(probe));
    }

    pub fn committed(&mut self, time: Timestamp, commands: Vec<Command>) {
        self.past.push(self.ledger.clone());
        commands.into_iter().for_each(|command| self.apply(time, command));
        self.ledger.audit();
    }

    /// A leader has told a user that the request with `key` made `job`.
    pub fn acknowledged(&mut self, key: Digest, job: JobId) {
        self.jobs.acknowledged(key, job);
    }

    pub fn check_replica(&self, applied: usize, ledger: &Ledger) {
        let expected = self.past.get(applied).unwrap_or(&self.ledger);
        assert_eq!(ledger, expected, "replicas are equal after {applied} entries");
    }

    /// Makes the last checks, and returns the rare paths that were taken.
    pub fn conclude(self) -> BTreeSet<Probe> {
        self.jobs.conclude();
        self.reached
    }

    fn apply(&mut self, time: Timestamp, command: Command) {
        let mut effects = Effects::default();
        let Ok(reply) = self.ledger.apply(time, command.clone(), &mut effects) else { return };
        self.follow_command(command, reply);
        // The report that ends an eviction may both end a task's attempt and grant its next.
        effects.records.into_iter().for_each(|record| self.follow_record(record));
        effects.orders.into_iter().for_each(|(node, order)| self.follow_order(node, order));
    }

    fn follow_command(&mut self, command: Command, reply: Reply) {
        match (command, reply) {
            (_, Reply::Outdated) => self.reach(Probe::CommandOutdated),
            (Command::Submit(submission), Reply::Job(job)) => {
                let key = submission.key.expect("every request has a key");
                let is_new = self.jobs.submitted(key, job, &self.ledger);
                self.reach_if(!is_new, Probe::SubmissionRepeated);
            }
            (Command::Retry { job, key, .. }, _) => {
                self.jobs.retried(job, key);
                self.reach(Probe::JobRetried);
            }
            (Command::Report { node, finished, .. }, _) => self.reported(node, &finished),
            (Command::Quarantine(_, Some(_)), _) => self.reach(Probe::NodeQuarantined),
            (Command::Lose(node), _) => self.write_off(node, Probe::NodeLost),
            (_, Reply::Registered(registration)) => {
                self.write_off(registration.node, Probe::JournalLost);
                let is_overfull = self.ledger.node(registration.node).is_some_and(Node::is_overfull);
                self.reach_if(is_overfull, Probe::NodeOverfull);
            }
            _ => {}
        }
    }

    fn write_off(&mut self, node: NodeId, probe: Probe) {
        let closed = self.tickets.close(node, Standing::WrittenOff, &self.ledger);
        self.reach_if(!closed.is_empty(), probe);
    }

    fn follow_order(&mut self, node: NodeId, order: Order) {
        match order {
            Order::Run(assignment) => {
                self.tickets.grant(node, &assignment, self.jobs.times_retried(assignment.group.job));
            }
            Order::Recall(_) => self.reach(Probe::Recalled),
            Order::Stop(..)
            | Order::Limit(..)
            | Order::Summon(_)
            | Order::Gang(..)
            | Order::Peers(_)
            | Order::Dismiss(_) => {}
        }
    }

    fn follow_record(&mut self, record: Record) {
        match record {
            Record::Attempt(group, attempt) => self.recorded(group, &attempt),
            Record::Archive(job, _) => {
                self.check_final_results(&job);
                self.jobs.finished(job.id);
            }
            Record::Purge(_) => self.reach(Probe::JobPurged),
            Record::Environment(..) | Record::PurgeEnvironment(_) | Record::NodeName(..) => {}
            Record::Verdict(..) | Record::Event(..) | Record::PurgeEvents(_) => {}
        }
    }
}
