//! Jobs and bookings: joining one, waiting for it, leaving it, and making way for one.

use muster_model::{
    JobId, JobSpec, ReservationId, StopReason, UserId,
    api::{Problem, ProblemCode, ReservationState},
};

use crate::{Effects, Job, Ledger, STOP_MARGIN, Timeline, Victims};

impl Ledger {
    /// Checks that a job may run in the reservation that it names, and puts it in that one's queue.
    /// Returns whether it has to wait for it.
    pub(super) fn enter_booking(&self, owner: UserId, spec: &mut JobSpec) -> Result<bool, Problem> {
        let Some(id) = &spec.reservation else { return Ok(false) };
        let invalid = |fault: String| ProblemCode::Invalid.because(format!("reservation: {fault}"));
        let booking = self.booking(id).map_err(|problem| invalid(problem.message))?;
        let queue = &self.queue(booking.account.queue).name;
        if !booking.admits(owner) {
            return Err(ProblemCode::Forbidden.because(format!(
                "reservation {id} is another user's, who has not named you among its users"
            )));
        }
        if booking.has_ended() {
            return Err(invalid(format!("{id} has ended")));
        }
        if let Some(other) = spec.queue.replace(queue.clone()).filter(|named| named != queue) {
            return Err(invalid(format!("{id} is in the queue {queue}, not in {other}")));
        }
        Ok(booking.state != ReservationState::Active)
    }

    /// Has a booking's jobs follow its state. Once their time `is_over`, they are ordinary jobs.
    pub(super) fn attend_to_jobs(&mut self, id: &ReservationId, is_over: bool, effects: &mut Effects) {
        for job in self.jobs_in(id).collect::<Vec<_>>() {
            let booking = self.state.bookings.by_id.get(id).filter(|_| !is_over);
            let Some(job) = self.state.jobs.get_mut(&job) else { continue };
            let state = booking.filter(|booking| booking.admits(job.owner)).map(|booking| booking.state);
            if state.is_none() {
                self.indexes.agenda.remove_job(job);
                job.booking = None;
            }
            job.awaits_booking = state.is_some_and(|state| state != ReservationState::Active);
            job.touch_all();
            let job = job.id;
            self.settle(job, effects);
        }
    }

    /// Stops attempts that hold what is booked for a job. Those that have `overstayed` a booking of their
    /// own get next to no grace.
    pub(super) fn reclaim(&mut self, job: JobId, victims: &Victims, overstayed: bool, effects: &mut Effects) {
        if let Some(victims) = self.check_victims(victims, Job::may_be_evicted) {
            let reason = if overstayed { StopReason::Overstayed } else { StopReason::Evicted };
            self.stop_victims(victims, job, reason, effects);
        }
    }

    /// Refuses a change that takes a job out of its booking's queue, or that lets attempts which cannot be
    /// evicted run on into booked time.
    pub(super) fn keep_bookings_from(&self, job: &Job, changed: &JobSpec) -> Result<(), Problem> {
        let conflict = |fault: String| Err(ProblemCode::Conflict.because(fault));
        if let Some(booking) = job.booking.as_ref().filter(|_| changed.queue != job.recipe.spec.queue) {
            return conflict(format!(
                "job {} is in reservation {booking}, so its queue cannot change",
                job.id
            ));
        }
        for (id, node) in self.holders(job.id) {
            let Some(mut held) = self.spoken_for(id, node, self.time()..Timeline::NEVER) else { continue };
            for it in self.occupants(id, node, self.time()).iter().filter(|it| it.job.id == job.id) {
                let number = it.running.group().number;
                let group = &changed.groups.0[number as usize].1;
                let Some(limit) = group.time.filter(|_| !job.may_be_evicted(number)) else { continue };
                // Time that its own booking holds is counted already.
                let more = it.gone_by(self.time()).max(it.booked_until.unwrap_or_default())
                    ..it.running.since + limit + group.grace_period() + STOP_MARGIN;
                if more.is_empty() {
                    continue;
                }
                held.book(more.clone(), &it.lane.each, 1);
                if let Some((time, _)) = held.spans(more).find(|(_, held)| !node.capacity().covers(held)) {
                    let (job, node, time) = (job.id, node.name(), time.start);
                    return conflict(format!(
                        "job {job} cannot be evicted, and its place on {node} is booked at {time}"
                    ));
                }
            }
        }
        Ok(())
    }
}
