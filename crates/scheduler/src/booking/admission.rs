//! From a request to a proposal for the ledger, or to a firm no.

use jiff::tz::TimeZone;
use muster_ledger::{AccountId, Booking, Class, Command, Displace, Ledger, Outlook, Proposal, Slot};
use muster_model::{
    ReservationId, ReservationSpec, Resources, Span, Stage, StageOrder, Timestamp, UserId,
    api::{Problem, ProblemCode},
    limits,
};

use super::{
    clocks,
    plan::{Brief, Planner},
    refusal,
};

/// A request to make or replace a reservation. Whether its sender may replace it is checked before.
#[derive(Clone, Debug)]
pub struct Request {
    /// The reservation.
    pub id: ReservationId,
    /// Who asks.
    pub by: UserId,
    /// What for.
    pub spec: ReservationSpec,
    /// The zone that the spec names.
    pub zone: TimeZone,
    /// Whether it is to replace the reservation of that id.
    pub is_update: bool,
    /// How to choose its times.
    pub planner: Planner,
}

/// A yes.
#[derive(Clone, Debug)]
pub struct Admission {
    /// The booking as it will be.
    pub booking: Booking,
    /// What makes it so, unless it is so already.
    pub command: Option<Command>,
}

/// A valid request, on the cluster as it is.
#[derive(Clone, Copy, Debug)]
pub(super) struct Case<'a> {
    pub ledger: &'a Ledger,
    pub request: &'a Request,
    pub account: AccountId,
    pub now: Timestamp,
}

/// Judges a request at `now`. A refusal for want of room names the earliest window that would work.
pub fn admit(ledger: &Ledger, request: &Request, now: Timestamp) -> Result<Admission, Problem> {
    let Request { id, by, spec, is_update, .. } = request;
    let old = if *is_update { Some(ledger.booking(id)?) } else { ledger.booking(id).ok() };
    match old {
        Some(old) if !is_update => return repeat(old, request),
        Some(old) if old.spec != *spec && old.spec.asks_the_same_as(spec) => {
            return relabel(ledger, old, spec);
        }
        _ => {}
    }
    let case =
        Case { ledger, request, account: ledger.account_for(*by, spec, old)?, now: now.max(ledger.time()) };
    case.validate().map_err(|fault| ProblemCode::Invalid.because(fault))?;
    match case.book(spec) {
        Some(Err(problem)) if problem.code == ProblemCode::Conflict => {
            Err(refusal::word(&case, problem.message))
        }
        Some(verdict) => verdict,
        None => Err(refusal::word(&case, refusal::lack(&case))),
    }
}

fn repeat(old: &Booking, Request { id, by, spec, .. }: &Request) -> Result<Admission, Problem> {
    match (old.account.owner == *by, old.spec == *spec) {
        (true, true) => Ok(Admission { booking: old.clone(), command: None }),
        (true, false) => Err(ProblemCode::Conflict
            .because(format!("reservation {id} exists with another definition; update it, or use a new id"))),
        (false, _) => {
            Err(ProblemCode::Conflict.because(format!("reservation {id} exists, and is another user's")))
        }
    }
}

/// A new name or new users are no reason to put its times at risk.
fn relabel(ledger: &Ledger, old: &Booking, spec: &ReservationSpec) -> Result<Admission, Problem> {
    spec.check().map_err(|fault| ProblemCode::Invalid.because(fault))?;
    let booking = Booking { spec: spec.clone(), guests: ledger.guests_of(spec)?, ..old.clone() };
    Ok(Admission { booking, command: Some(Command::Relabel(old.id.clone(), spec.clone().into())) })
}

impl Case<'_> {
    /// Plans `spec`, which may be the request's with another window. If it finds slots, the ledger's verdict.
    pub fn book(&self, spec: &ReservationSpec) -> Option<Result<Admission, Problem>> {
        let Request { id, by, planner, .. } = self.request;
        let plan = |brief: Brief<'_>| Some((brief.plan(*planner)?, brief.outlook.recurrence.cloned()));
        let (slots, recurrence): (Vec<Slot>, _) = self.with_brief(spec, plan)?;
        let replaces = self.ledger.booking(id).ok().map(|old| old.accepted);
        let proposal = Proposal {
            id: id.clone(),
            by: *by,
            spec: spec.clone(),
            replaces,
            planned: self.now,
            slots,
            recurrence,
        };
        let booking = self.ledger.vet(proposal.clone());
        Some(booking.map(|booking| Admission { booking, command: Some(Command::Book(proposal.into())) }))
    }

    pub fn with_brief<T>(&self, spec: &ReservationSpec, work: impl FnOnce(Brief<'_>) -> T) -> T {
        let Self { ledger, request: Request { id, by, zone, .. }, account, now } = *self;
        let (window, replaced) = (spec.window(now), ledger.booking(id).ok());
        let recurrence = clocks::recurrence(spec, window.start, zone);
        let outlook = Outlook {
            ledger,
            calendar: ledger.calendar(),
            now,
            id,
            replaced,
            window,
            recurrence: recurrence.as_ref(),
        };
        let displace = ledger.displacement(*by, account.queue);
        work(Brief {
            outlook: &outlook,
            spec,
            account,
            displace,
            is_limited: displace != Displace::Evictable,
        })
    }

    fn validate(&self) -> Result<(), String> {
        let spec = &self.request.spec;
        if spec.deadline <= self.now {
            return Err(format!("deadline: {:.0} is in the past", spec.deadline.civil()));
        }
        if spec.deadline - self.now > limits::RESERVATION_HORIZON {
            return Err(format!("deadline: it may be {} ahead at most", limits::RESERVATION_HORIZON));
        }
        spec.check().map_err(|fault| fault.to_string())?;
        self.ledger.guests_of(spec).map_err(|problem| problem.message)?;
        self.check_window()?;
        // Under `any`, a stage that could never fit is one to pass over.
        let mut faults = (1..).zip(&spec.stages).map(|(number, stage): (u32, _)| {
            self.check_size(stage).map_err(|fault| format!("stage {number}: {fault}"))
        });
        match spec.order {
            StageOrder::Any => faults.reduce(Result::or).unwrap_or(Ok(())),
            _ => faults.try_for_each(|verdict| verdict),
        }
    }

    fn check_window(&self) -> Result<(), String> {
        let spec = &self.request.spec;
        let window = spec.deadline - spec.arrival.unwrap_or(self.now).max(self.now);
        let durations = spec.stages.iter().map(|stage| stage.duration);
        let (needed, what) = match spec.order {
            StageOrder::Any => (durations.min(), "the shortest stage"),
            StageOrder::All => (durations.max(), "the longest stage"),
            _ => (durations.reduce(|sum, more| Span(sum.0.saturating_add(more.0))), "the stages in order"),
        };
        match (needed.unwrap_or_default(), spec.period()) {
            _ if spec.arrival >= Some(spec.deadline) => Err("deadline: it is not after the arrival".into()),
            (needed, _) if window < needed => Err(format!(
                "the window from arrival to deadline is {window}, too short for {what} ({needed})"
            )),
            (_, Some(period)) if window > period => Err(format!(
                "repeat: the window from arrival to deadline is {window}, longer than the period of {period}"
            )),
            _ => Ok(()),
        }
    }

    fn check_size(&self, stage: &Stage) -> Result<(), String> {
        let (class, together) = (Class::of_stage(self.account, stage), stage.together());
        let (each, mut gang) = (&class.shape.request, Resources::default());
        gang.add(each, together);
        let (queue, all) =
            (&self.ledger.queue(self.account.queue).name, self.ledger.bookable(self.account.queue));
        if !all.covers(&gang) {
            return Err(format!(
                "a gang needs {gang}, more than the capacity of queue {queue}, which is {all}"
            ));
        }
        let bookable = self.ledger.nodes().filter(|(_, node)| node.is_bookable());
        match bookable.filter_map(|(_, node)| node.fit_ever(&class).ok()).fold(0, u32::saturating_add) {
            0 => Err(format!("no node that is open to it could hold a task of {each}")),
            room if room < together => Err(format!(
                "a gang has {together} tasks of {each}, and the nodes could hold only {room} of those"
            )),
            _ => Ok(()),
        }
    }
}
