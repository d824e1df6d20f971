//! How success and failure flow along a job's dependencies.

use std::ops::Range;

use muster_model::{JobId, api::State};

use super::{Cause, Job, Phase, TaskState};

impl Job {
    /// Makes every task ready that waits for nothing.
    pub(crate) fn release_all(&mut self) {
        (0..self.groups.len() as u32).for_each(|group| self.release(group, self.all(group), group));
    }

    /// Cancels every task that no node holds.
    pub(crate) fn cancel_waiting(&mut self, cause: Cause) {
        for group in 0..self.groups.len() as u32 {
            let waits = |task: TaskState| matches!(task.phase, Phase::Blocked | Phase::Ready);
            self.change(group, self.all(group), |task| waits(task).then(|| task.to(Phase::Cancelled(cause))));
        }
    }

    /// A job that this one follows has finished.
    pub(crate) fn hear_of(&mut self, other: JobId, succeeded: bool) {
        if !self.recipe.spec.may_follow(other, succeeded) {
            self.let_down_by = Some(other);
            self.cancel_waiting(Cause::Job);
        } else {
            self.stop_awaiting(other);
        }
    }

    /// A job that this one follows has done what it had to.
    pub(crate) fn stop_awaiting(&mut self, other: JobId) {
        if self.awaited.remove(&other) && self.awaited.is_empty() {
            self.release_all();
        }
    }

    /// Whether it waits for no other job and no time.
    pub fn is_free(&self) -> bool {
        self.awaited.is_empty() && self.deferred.is_none()
    }

    /// Whether any task has failed or been cancelled.
    pub(crate) fn has_something_to_retry(&self) -> bool {
        match self.is_one_piece() {
            true => matches!(self.state(), State::Failed | State::Cancelled),
            false => self.tally.unsuccessful() > 0,
        }
    }

    /// Lets failed and cancelled tasks wait again, with all their retries.
    pub(crate) fn reopen(&mut self) {
        for group in 0..self.groups.len() as u32 {
            self.change(group, self.all(group), |task| {
                let afresh = TaskState { attempts: task.attempts, ..TaskState::default() };
                matches!(task.phase, Phase::Failed | Phase::Cancelled(_)).then_some(afresh)
            });
        }
        self.reset_gang(Phase::Blocked);
        self.gang.iter_mut().for_each(|gang| gang.restarts = 0);
        self.shunned.clear();
        self.trials.iter_mut().for_each(|trials| trials.is_closing = false);
        self.revision += 1;
        self.failures.clear();
        (self.cancelled, self.let_down_by, self.finished) = (false, None, None);
    }

    pub(super) fn pass_success_on(&mut self, group: u32, position: u32) {
        let progress = &self.groups[group as usize];
        let complete = progress.count(Phase::Succeeded) == progress.tasks.all().end;
        if !complete && self.dependencies[group].before_each.is_empty() {
            return;
        }
        let dependencies = self.dependencies.clone();
        for &next in &dependencies[group].before_each {
            for paired in self.paired(group, position..position + 1, next) {
                self.release(next, paired, group);
            }
        }
        if complete {
            for &next in &dependencies[group].before {
                self.groups[next as usize].unmet -= 1;
                self.release(next, self.all(next), group);
            }
        }
    }

    /// Cancels all that depends on tasks that will not succeed. Iterative, as a chain may be 200,000 groups long.
    pub(super) fn pass_failure_on(&mut self, failed: u32, positions: Range<u32>) {
        let dependencies = self.dependencies.clone();
        let cancel = |task: TaskState| {
            (task.phase == Phase::Blocked).then(|| task.to(Phase::Cancelled(Cause::Group(failed))))
        };
        let mut fallen = vec![(failed, positions)];
        while let Some((group, positions)) = fallen.pop() {
            let whole = dependencies[group].before.iter().map(|&next| (next, self.all(next)));
            let each = dependencies[group].before_each.iter().flat_map(|&next| {
                self.paired(group, positions.clone(), next).into_iter().map(move |paired| (next, paired))
            });
            let blocked = |(next, _): &(u32, _)| self.groups[*next as usize].count(Phase::Blocked) > 0;
            for (next, positions) in whole.chain(each).filter(blocked).collect::<Vec<_>>() {
                fallen.extend(self.change(next, positions, cancel).into_iter().map(|run| (next, run)));
            }
        }
    }

    /// Makes those of the blocked tasks at `positions` ready that wait for nothing more. What they may
    /// still wait for is looked for first around `mover`, the group that has got further.
    fn release(&mut self, group: u32, positions: Range<u32>, mover: u32) {
        if !self.is_free() || self.groups[group as usize].unmet > 0 {
            return;
        }
        let mut free = vec![positions];
        for before in outwards(&self.dependencies[group].after_each, mover) {
            let earlier = &self.groups[before as usize];
            if earlier.count(Phase::Succeeded) == 0 {
                return;
            }
            let theirs = free.into_iter().flat_map(|positions| self.paired(group, positions, before));
            let done = theirs
                .flat_map(|theirs| earlier.runs(theirs))
                .filter(|(_, task)| task.phase == Phase::Succeeded);
            free = done.flat_map(|(run, _)| self.paired(before, run, group)).collect();
            if free.is_empty() {
                return;
            }
        }
        for positions in free {
            self.change(group, positions, |task| {
                (task.phase == Phase::Blocked).then(|| task.to(Phase::Ready))
            });
        }
    }

    /// The positions in group `to` of the tasks whose indices equal those at `positions` in `from`.
    fn paired(&self, from: u32, positions: Range<u32>, to: u32) -> Vec<Range<u32>> {
        self.group_spec(from).paired(positions, self.group_spec(to))
    }

    fn all(&self, group: u32) -> Range<u32> {
        self.groups[group as usize].tasks.all()
    }
}

/// The `sorted` groups, by turns on either side of `centre`. As n groups finish in any order, looking in
/// this way from each for one that has not takes about n log n steps in all. From one end it would take n².
fn outwards(sorted: &[u32], centre: u32) -> impl Iterator<Item = u32> {
    let (below, above) = sorted.split_at(sorted.partition_point(|&group| group < centre));
    let pair = move |step| [above.get(step), below.iter().nth_back(step)];
    (0..above.len().max(below.len())).flat_map(pair).flatten().copied()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn looking_outwards_meets_every_group_once() {
        let from = |centre| Vec::from_iter(outwards(&[1, 3, 5, 7, 9], centre));
        assert_eq!([from(0), from(3), from(6)], [[1, 3, 5, 7, 9], [3, 1, 5, 7, 9], [7, 5, 9, 3, 1]]);
        assert_eq!(from(10), [9, 7, 5, 3, 1]);
        assert_eq!(outwards(&[], 0).count(), 0);
    }

    #[test]
    fn an_unfinished_group_is_found_in_few_steps_whatever_the_order_of_finishing() {
        const BITS: u32 = 12;
        const GROUPS: u32 = 1 << BITS;
        let groups = Vec::from_iter(0..GROUPS);
        let orders: [fn(u32) -> u32; 4] = [
            |turn| turn,
            |turn| GROUPS - 1 - turn,
            |turn| if turn.is_multiple_of(2) { turn / 2 } else { GROUPS - 1 - turn / 2 },
            // Each joins two finished stretches of equal length, which is the worst there is.
            |turn| {
                let level = (GROUPS - turn).next_power_of_two();
                (2 * (turn - (GROUPS - level)) + 1) * (GROUPS / level) - 1
            },
        ];
        for order in orders {
            let (mut finished, mut steps) = (vec![false; groups.len()], 0);
            for group in (0..GROUPS).map(order) {
                finished[group as usize] = true;
                steps += outwards(&groups, group).take_while(|&it| finished[it as usize]).count();
            }
            assert!(finished.iter().all(|&it| it));
            assert!(steps <= (2 * GROUPS * BITS) as usize, "{steps}");
        }
    }
}
