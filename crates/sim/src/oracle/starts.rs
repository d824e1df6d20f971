//! Promises about when a task may start, judged by what really runs.

use muster_ledger::Presence;
use muster_link::agent::Task;
use muster_model::{AttemptState, Resources};

use super::{
    Oracle,
    tickets::{Life, Run, Standing},
};
use crate::Probe;

impl Oracle {
    /// A machine has started a task.
    pub fn started(&mut self, task: &Task) {
        let life = self.tickets.get(task.ticket);
        assert_eq!(life.run, Run::NotStarted, "a ticket starts once: {life:?}");
        assert_eq!(life.standing, Standing::Open, "a ticket starts only while its node holds it: {life:?}");
        check_particulars(task, life);

        let earlier = self.tickets.of_task(life.task).iter().filter(|other| other.run != Run::NotStarted);
        if life.is_member() {
            // Nothing of an earlier attempt is left, but on a node that is beyond the cluster's control.
            let is_left_over = |other: &Life| {
                other.attempt < life.attempt
                    && other.run == Run::Running
                    && other.standing != Standing::WrittenOff
            };
            assert!(
                !self.tickets.of_group(life.task.group).any(is_left_over),
                "a gang has one attempt at a time: {life:?}"
            );
        } else {
            earlier.clone().for_each(|earlier| check_rerun(earlier, life));
        }
        let overlaps = earlier.clone().any(|earlier| earlier.run == Run::Running);
        assert!(!(overlaps && life.spec().is_fenced()), "a fenced task never runs twice at once: {life:?}");

        // What runs on a lost node is beyond the cluster's control.
        let counts = |other: &&Life| other.run == Run::Running && other.standing != Standing::WrittenOff;
        let running = self.tickets.of_group(life.task.group).filter(counts).count() as u32 + 1;
        let is_restart = life.is_member() && life.attempt > 1;
        let cap = life.spec().max_running.unwrap_or(u32::MAX);
        assert!(running <= cap, "a group's cap holds: {life:?}");

        self.reach_if(is_restart, Probe::GangRestarted);
        self.reach_if(overlaps, Probe::RanTwiceAtOnce);
        self.reach_if(running == cap, Probe::CapReached);
        self.tickets.get_mut(task.ticket).run = Run::Running;
    }

    /// A machine believes that it may start tasks, and keep fenced ones alive.
    pub fn check_lease(&self, name: &str) {
        let node = self.ledger.node_named(name).ok().and_then(|id| self.ledger.node(id));
        assert!(node.is_some_and(|node| node.presence != Presence::Lost), "{name} is lost, yet has a lease");
    }
}

/// Checks what runs on a machine against what it has.
pub fn check_load(load: &Resources, hardware: &Resources) {
    assert!(hardware.covers(load), "a node with {hardware} runs {load}");
}

fn check_particulars(task: &Task, life: &Life) {
    let (launch, spec, position) = (&task.recipe().launch, life.spec(), life.task.position);
    let entry = spec.entries.as_ref().map(|entries| &entries[position as usize]);
    assert_eq!(
        (launch.group, task.index(), task.attempt(), task.entry()),
        (life.task.group, spec.index_at(position), life.attempt, entry),
        "a ticket starts the task that it was granted for"
    );
    assert_eq!(
        (&launch.argv, launch.environment, &launch.request),
        (&spec.command.argv(), life.recipe.environment, &spec.request()),
        "a task starts as it was submitted"
    );
}

fn check_rerun(earlier: &Life, next: &Life) {
    let was_lost = earlier.standing == Standing::WrittenOff;
    let fell_short = matches!(earlier.run, Run::Ended(state) if state != AttemptState::Succeeded);
    assert!(was_lost || fell_short, "a task runs again only if it failed or its node was lost: {earlier:?}");

    let is_asked_for = earlier.times_retried < next.times_retried || earlier.has_spent_a_retry();
    assert!(next.spec().may_rerun() || is_asked_for, "a task that may not be rerun starts once: {earlier:?}");
}
