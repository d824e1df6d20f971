//! A job's dispatched tasks: those in flight, and those whose results were taken on trust.

use std::{
    collections::{BTreeMap, VecDeque},
    ops::Range,
};

use minicbor::{Decode, Encode};
use muster_model::{NodeId, Resources, Rules, Shape, Terms, Timestamp, limits};

use super::{Halt, Job, Phase, TaskState};
use crate::{
    Class, TaskId, Want,
    lane::Held,
    stock::Stock,
    trial::{Outcome, Run, Stage, Trial},
};

/// The positions of consecutive tasks, and the number of the attempts whose results were trusted.
type Unchecked = (Range<u32>, u32);

/// Present in a job that has a dispatched group.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub(crate) struct Trials {
    #[n(0)]
    pub open: BTreeMap<TaskId, Trial>,
    /// For each group, how many of those want a replica and how many a comparison.
    #[n(1)]
    pub wanting: BTreeMap<u32, [u32; 2]>,
    /// For each node and group, its latest results that had no second opinion.
    #[n(2)]
    pub unchecked: BTreeMap<(NodeId, u32), VecDeque<Unchecked>>,
    /// Whether all open trials are dismissed, as the job has no more use for them.
    #[n(3)]
    pub is_closing: bool,
}

/// What the indexes know of a trial.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Listing {
    pub want: Option<Want>,
    pub compares: bool,
    pub alarm: Option<Timestamp>,
}

impl Listing {
    pub fn of(trial: &Trial, rules: &Rules<'_>) -> Self {
        let want = trial.want(rules);
        Self { alarm: trial.alarm(want.is_some()), compares: trial.next_pair(rules).is_some(), want }
    }

    pub fn counts(&self) -> [u32; 2] {
        [self.want.is_some().into(), self.compares.into()]
    }
}

impl Held {
    pub(crate) fn task(self) -> TaskId {
        TaskId { group: self.group.number, position: self.position }
    }
}

impl Job {
    /// Whether a group's tasks are given out as replicas.
    pub fn dispatches(&self, group: u32) -> bool {
        self.trials.is_some() && self.group_spec(group).is_dispatched()
    }

    /// How many of a dispatched group's tasks in flight want a replica, and how many a comparison.
    pub fn wanting(&self, group: u32) -> [u32; 2] {
        self.trials.as_ref().and_then(|trials| trials.wanting.get(&group)).copied().unwrap_or_default()
    }

    /// What those that want a replica ask of its host, with their positions.
    pub fn wants(&self, group: u32) -> impl Iterator<Item = (u32, Want)> {
        let tasks = TaskId { group, position: 0 }..=TaskId { group, position: u32::MAX };
        let trials = self.trials.iter().flat_map(move |trials| trials.open.range(tasks.clone()));
        let rules = self.group_spec(group).rules();
        trials.filter_map(move |(task, trial)| Some((task.position, trial.want(&rules)?)))
    }

    /// What a run of a group's `compare` program asks: a cpu and the tasks' memory, on any of the cluster's own.
    pub fn comparison_class(&self, group: u32) -> Class {
        let class = self.class(group);
        let request = Resources::new(muster_model::Cpus::ONE, class.shape.request.memory);
        let terms = Some(Terms { compares: true, ..Terms::default() }.into());
        Class { shape: Shape { request, ..Shape::default() }, terms, ..class }
    }

    /// The class under which a group waits for the cluster's own nodes. Comparisons go first.
    pub fn class_in_line(&self, group: u32) -> Class {
        if self.wanting(group)[1] > 0 { self.comparison_class(group) } else { self.class(group) }
    }

    /// The attempt of that number, while its task is in flight.
    pub(crate) fn run(&self, task: TaskId, number: u32) -> Option<&Run> {
        self.trial(task)?.run(number)
    }

    /// Whether the attempt of that number, which has not ended, is a run of the `compare` program.
    pub fn is_comparison(&self, task: TaskId, number: u32) -> bool {
        self.run(task, number).is_some_and(|run| run.compares.is_some())
    }

    pub(crate) fn has_trials(&self) -> bool {
        self.trials.as_ref().is_some_and(|trials| !trials.open.is_empty())
    }

    pub(crate) fn trial(&self, task: TaskId) -> Option<&Trial> {
        self.trials.as_ref()?.open.get(&task)
    }

    /// Whether a ticket is being stopped because its trial has no more use for it.
    pub(crate) fn has_dismissed(&self, held: Held) -> bool {
        self.run(held.task(), held.attempt).is_some_and(|run| run.stage == Stage::Dismissed)
    }

    /// Takes a group's next ready task, and returns it with the number of its last attempt.
    pub(crate) fn open_trial(&mut self, group: u32) -> Option<(TaskId, u32)> {
        let (positions, attempt) = self.grant(group, 1)?;
        Some((TaskId { group, position: positions.start }, attempt - 1))
    }

    /// Makes any change to a trial, which is opened if need be and is dropped once it is over. The
    /// counts and the `stock` follow.
    pub(crate) fn revise_trial<T>(
        &mut self,
        task: TaskId,
        stock: &mut Stock,
        change: impl FnOnce(&mut Trial, &Rules<'_>) -> T,
    ) -> T {
        let rules = self.recipe.spec.groups.0[task.group as usize].1.rules();
        let trials = self.trials.get_or_insert_default();
        let before = trials.open.get(&task).map(|trial| Listing::of(trial, &rules)).unwrap_or_default();
        let trial = trials.open.entry(task).or_default();
        let was_running = trial.is_running();
        let answer = change(trial, &rules);
        let (after, is_running) = (Listing::of(trial, &rules), trial.is_running());
        if trial.is_over(&rules) {
            trials.open.remove(&task);
        }
        if before.counts() != after.counts() {
            let counts = trials.wanting.entry(task.group).or_default();
            *counts = [0, 1].map(|kind| counts[kind] + after.counts()[kind] - before.counts()[kind]);
            self.touch(task.group);
        }
        if before != after {
            stock.set_trial(self, task, before, false);
            stock.set_trial(self, task, after, true);
        }
        self.count_running(task.group, was_running, is_running);
        answer
    }

    /// A task's result stands.
    pub(crate) fn accept(&mut self, TaskId { group, position }: TaskId) {
        // However many attempts it took, so that finished tasks stay one run.
        let state = TaskState { phase: Phase::Succeeded, attempts: 1, ..TaskState::default() };
        self.set(group, position..position + 1, state);
        self.pass_success_on(group, position);
    }

    /// The last ticket of a trial that accepted nothing is closed.
    pub(crate) fn give_up(&mut self, TaskId { group, position }: TaskId, outcome: Outcome, attempts: u32) {
        let (task, positions) = (self.groups[group as usize].tasks.get(position), position..position + 1);
        if outcome == Outcome::Cancelled {
            return self.go_on(group, positions, TaskState { attempts, ..task });
        }
        self.set(group, positions.clone(), TaskState { attempts, ..task }.to(Phase::Failed));
        self.pass_failure_on(group, positions);
    }

    /// The tasks in flight that their owner has marked. A mark to requeue is thereby dealt with.
    pub(crate) fn take_halts(&mut self) -> Vec<(TaskId, Halt)> {
        let state = |task: TaskId| self.groups[task.group as usize].tasks.get(task.position);
        let open = self.trials.iter().flat_map(|trials| trials.open.keys());
        let halted = Vec::from_iter(open.filter_map(|&task| Some((task, state(task).halt?))));
        for &(TaskId { group, position }, _) in halted.iter().filter(|(_, halt)| *halt == Halt::Requeue) {
            self.change(group, position..position + 1, |task| Some(TaskState { halt: None, ..task }));
        }
        halted
    }

    /// Whether it has no more use for what is in flight.
    pub(crate) fn should_close(&self) -> bool {
        let is_done = self.cancelled || self.tally.unfinished() == 0;
        is_done && self.trials.as_ref().is_some_and(|trials| !trials.is_closing && !trials.open.is_empty())
    }

    /// Whether a group's results may be taken on trust. One that is passed on at once could not be taken back.
    pub(crate) fn may_trust(&self, group: u32) -> bool {
        self.group_spec(group).rules().is_adaptive && self.dependencies[group].before_each.is_empty()
    }

    /// Remembers a result that had no second opinion, in case its host is caught.
    pub(crate) fn note_unchecked(&mut self, node: NodeId, TaskId { group, position }: TaskId, number: u32) {
        let runs = self.trials.get_or_insert_default().unchecked.entry((node, group)).or_default();
        match runs.back_mut() {
            Some((last, its)) if (last.end, *its) == (position, number) => last.end += 1,
            _ => runs.push_back((position..position + 1, number)),
        }
        if runs.len() > limits::UNCHECKED_KEPT {
            runs.pop_front();
        }
    }

    /// Takes back the results that a node gave unchecked, unless they have been passed on. Returns their
    /// tasks, which must now be tried again, with the numbers of those attempts.
    pub(crate) fn take_back(&mut self, node: NodeId) -> Vec<(TaskId, u32)> {
        let Some(trials) = &mut self.trials else { return Vec::new() };
        let unchecked =
            Vec::from_iter(trials.unchecked.extract_if((node, 0)..=(node, u32::MAX), |_, _| true));
        let mut tasks = Vec::new();
        for ((_, group), runs) in unchecked {
            let progress = &self.groups[group as usize];
            let is_complete = progress.count(Phase::Succeeded) == progress.tasks.all().end;
            if self.cancelled || (is_complete && !self.dependencies[group].before.is_empty()) {
                continue;
            }
            for (positions, number) in runs {
                self.change(group, positions.clone(), |task| Some(task.to(Phase::Granted)));
                tasks.extend(positions.map(|position| (TaskId { group, position }, number)));
            }
        }
        tasks
    }
}
