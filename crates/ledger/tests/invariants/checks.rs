//! What must hold after each command, and of all that the ledger hands to history.

use muster_ledger::{Attempt, Command, Effects, Job, Record};
use muster_model::{AttemptState, NodeId, Order, Resource, Timestamp, Verdict, api, codec};

use super::Stream;

impl Stream {
    pub fn apply(&mut self, command: Command) {
        // Leaders' clocks differ, so times are not quite in order.
        let time = Timestamp(self.log.len() as u64 * 10_000 + self.random.u64(..30_000));
        self.log.push((time, codec::encode(&command)));
        let (before, mut effects) = (self.ledger.clone(), Effects::default());
        let rejected = self.ledger.apply(time, command, &mut effects).is_err();
        self.ledger.audit();
        assert!(self.ledger.time() >= before.time());
        if rejected {
            let mut only_time_passed = before.clone();
            only_time_passed.apply(time, Command::Disconnect(NodeId(0)), &mut Effects::default()).unwrap();
            assert_eq!(
                (&self.ledger, &effects),
                (&only_time_passed, &Effects::default()),
                "a rejection changes nothing"
            );
        }
        for (id, node) in self.ledger.nodes().filter(|(_, node)| node.is_overfull()) {
            let grew = node.used() - &before.node(id).unwrap().used();
            let over = node.used() - node.capacity();
            assert!(
                [Resource::Cpus, Resource::Memory].iter().all(|&it| grew.get(it) == 0 || over.get(it) == 0),
                "a node is overfull only by coming back smaller"
            );
        }
        self.observe(effects);
    }

    fn observe(&mut self, effects: Effects) {
        for (node, order) in effects.orders {
            if let Order::Run(assignment) = order {
                self.gangs.extend(assignment.recipe.spec.is_gang().then_some(assignment.group.job));
                self.services.extend(assignment.brief.is_some().then_some(assignment.group.job));
                self.granted.push((node, assignment.lane, assignment.tickets));
            }
        }
        for record in effects.records {
            match record {
                Record::Attempt(group, Attempt { position, number, judgement: Some(judgement), .. }) => {
                    assert!(self.attempts.insert((group, position, number)), "a replica has one result");
                    self.verdicts.insert(judgement.verdict.as_str());
                }
                Record::Verdict(group, position, _, judgement) => {
                    let task = (group, position);
                    assert!(!judgement.is_accepted || self.successes.insert(task), "a task has one result");
                    assert!(judgement.verdict != Verdict::Distrusted || self.successes.remove(&task));
                    self.verdicts.insert(judgement.verdict.as_str());
                }
                Record::Attempt(group, attempt) => {
                    // The tasks of gangs and services run again, whatever came of them.
                    let is_member = self.gangs.contains(&group.job) || self.services.contains(&group.job);
                    let task = (group, attempt.position);
                    assert!(!self.successes.contains(&task), "nothing runs after it has succeeded");
                    assert!(
                        self.attempts.insert((group, attempt.position, attempt.number)),
                        "an attempt has one result"
                    );
                    self.successes.extend(
                        (attempt.ending.state == AttemptState::Succeeded && !is_member).then_some(task),
                    );
                    self.evictions += usize::from(attempt.ending.state == AttemptState::Evicted);
                }
                Record::Archive(job, summary) if job.is_one_piece() => {
                    assert!(summary.state != api::State::Succeeded || summary.tasks.failed == 0);
                    self.archived.push(Job::clone(&job));
                }
                Record::Archive(job, summary) => {
                    let recorded = self.successes.iter().filter(|(group, _)| group.job == job.id).count();
                    assert_eq!(summary.tasks.succeeded, recorded as u64);
                    assert_eq!(
                        summary.state == api::State::Succeeded,
                        summary.tasks.succeeded == summary.tasks.total()
                    );
                    self.archived.push(Job::clone(&job));
                }
                _ => {}
            }
        }
    }
}
