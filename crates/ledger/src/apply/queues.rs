//! Making, changing and removing queues.

use muster_model::{
    Amount, Span,
    api::{DEFAULT_QUEUE, Problem, ProblemCode, QueueChange},
    check_name, limits,
};

use crate::{Ledger, Queue};

impl Ledger {
    pub(super) fn set_queue(&mut self, name: String, change: QueueChange) -> Result<(), Problem> {
        let invalid = |fault| ProblemCode::Invalid.because(fault);
        check_name("queue", &name).map_err(invalid)?;
        change.limit.iter().chain(&change.user_limit).try_for_each(|limit| limit.check()).map_err(invalid)?;
        self.queue_named(DEFAULT_QUEUE)?;
        let at = self.state.queues.iter().position(|queue| queue.name == name);
        if at.is_none() && self.state.queues.len() >= limits::QUEUES {
            return Err(ProblemCode::TooLarge
                .because(format!("a cluster may have {} queues at most", limits::QUEUES)));
        }
        let rules = at.map(|at| self.state.queues[at].reservations).unwrap_or_default();
        let rules =
            rules.changed(change.reservations).map_err(|fault| ProblemCode::Invalid.because(fault))?;
        let old_share = at.map_or(Amount(0), |at| self.state.queues[at].share);
        let left_over = change.share.map(|share| self.left_after(&name, old_share, share)).transpose()?;

        let queues = &mut self.state.queues;
        queues[0].share = left_over.unwrap_or(queues[0].share);
        let at = at.unwrap_or_else(|| {
            queues.push(Queue { name, ..Queue::default() });
            queues.len() - 1
        });
        let QueueChange { share, max_time, limit, user_limit, evict, .. } = change;
        let queue = &mut queues[at];
        queue.share = share.unwrap_or(queue.share);
        queue.max_time = max_time.or(queue.max_time).filter(|&time| time > Span(0));
        queue.limit = limit.unwrap_or_else(|| queue.limit.clone());
        queue.user_limit = user_limit.unwrap_or_else(|| queue.user_limit.clone());
        queue.evict = evict.unwrap_or(queue.evict);
        queue.reservations = rules;
        queue.removed = false;
        Ok(())
    }

    /// The default queue's share once another's has gone from `old` to `new`.
    fn left_after(&self, name: &str, old: Amount, new: Amount) -> Result<Amount, Problem> {
        let available = Amount(self.queue(Queue::DEFAULT).share.0 + old.0);
        let fault = match available.0.checked_sub(new.0) {
            _ if name == DEFAULT_QUEUE => format!("the queue {name} has whatever share the others leave"),
            Some(left) => return Ok(Amount(left)),
            None if new > Amount::ONE => format!("a share is from 0 to 1, such as 0.8, and {new} is above 1"),
            None => format!(
                "with {new} the shares would add up to more than 1: the other queues leave {available}"
            ),
        };
        Err(ProblemCode::Invalid.because(fault))
    }

    pub(super) fn remove_queue(&mut self, name: &str) -> Result<(), Problem> {
        let id = self.queue_named(name)?;
        if id == Queue::DEFAULT {
            return Err(ProblemCode::Invalid.because(format!("the queue {name} cannot be removed")));
        }
        if let Some(job) = self.jobs(..).find(|job| job.queue == id) {
            let fault =
                format!("queue {name} has unfinished jobs, such as {}; move or cancel them first", job.id);
            return Err(ProblemCode::Conflict.because(fault));
        }
        if let Some(booking) = self.bookings().find(|it| it.account.queue == id && !it.has_ended()) {
            let fault = format!("queue {name} has reservations, such as {}; delete them first", booking.id);
            return Err(ProblemCode::Conflict.because(fault));
        }
        let queue = &mut self.state.queues[id.0 as usize];
        let old = std::mem::take(queue);
        *queue = Queue { name: old.name, holding: old.holding, removed: true, ..Queue::default() };
        self.state.queues[0].share.0 += old.share.0;
        Ok(())
    }
}
