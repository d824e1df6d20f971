//! Requeueing and cancelling some of a job's tasks.

use muster_model::{
    Digest, JobId, Order, StopReason,
    api::{Problem, ProblemCode, TaskChoice},
};

use crate::{Effects, Halt, Ledger};

impl Ledger {
    /// Tasks that no node holds stay as they are.
    pub(super) fn requeue(
        &mut self,
        id: JobId,
        choice: &TaskChoice,
        key: Option<Digest>,
        effects: &mut Effects,
    ) -> Result<(), Problem> {
        let job = self.unfinished(id)?;
        if key.is_some() && job.retry_key == key {
            return Ok(());
        }
        let chosen = job.choose(choice)?;
        let runs_once =
            |group| if job.gang.is_some() { !job.may_be_evicted(0) } else { !job.may_be_evicted(group) };
        let obstacle = if job.service.is_some() {
            Some("is a service, whose tasks are restarted when they end")
        } else if job.cancelled {
            Some("is being cancelled")
        } else if chosen.groups().any(runs_once) {
            Some("has `rerun = false`, so it may start only once")
        } else {
            None
        };
        if let Some(obstacle) = obstacle {
            return Err(ProblemCode::Conflict.because(format!("job {id} {obstacle}")));
        }

        let job = self.state.jobs.get_mut(&id).expect("it is unfinished");
        job.retry_key = key;
        match job.gang {
            Some(_) => job.requeue_gang(),
            None => job.halt(&chosen, Halt::Requeue),
        }
        self.stop_halted(id, effects);
        self.halt_trials(id, effects);
        self.settle(id, effects);
        Ok(())
    }

    /// Tasks that have finished stay as they are.
    pub(super) fn cancel_tasks(
        &mut self,
        id: JobId,
        choice: &TaskChoice,
        effects: &mut Effects,
    ) -> Result<(), Problem> {
        self.owner_of(id)?;
        let Some(job) = self.state.jobs.get_mut(&id) else { return Ok(()) };
        if job.is_one_piece() {
            let fault = format!("the tasks of job {id} stand or fall together: cancel the whole job");
            return Err(ProblemCode::Conflict.because(fault));
        }
        let chosen = job.choose(choice)?;
        job.halt(&chosen, Halt::Cancel);
        self.stop_halted(id, effects);
        self.halt_trials(id, effects);
        self.settle(id, effects);
        Ok(())
    }

    fn stop_halted(&self, id: JobId, effects: &mut Effects) {
        let Some(job) = self.job(id) else { return };
        for (holder, node) in self.holders(id) {
            let held = node.open().filter(|held| held.group.job == id);
            let halted = Vec::from_iter(held.flat_map(|held| job.halted(held)));
            for reason in [StopReason::Cancelled, StopReason::Requeued] {
                let tickets = Vec::from_iter(halted.iter().filter(|it| it.1 == reason).map(|it| it.0));
                if !tickets.is_empty() {
                    effects.orders.push((holder, Order::Stop(tickets, reason)));
                }
            }
        }
    }
}
