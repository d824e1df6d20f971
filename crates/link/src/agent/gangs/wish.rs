//! A member's request, checked.

use std::fmt;

use muster_model::{
    OsText, Size, Ticket,
    gang::{
        Barrier,
        member::{DEFAULT_BARRIER, Fault, FaultCode, Operation, Request},
    },
    limits,
    wire::Uptime,
};

#[derive(Debug)]
pub(super) enum Wish {
    /// To pass a barrier, in that round or else the member's next.
    Pass(Barrier, Option<u64>),
    NextRound(Barrier),
    Put(String, OsText),
    Get(String),
}

/// A request that has not been answered.
#[derive(Debug)]
pub(super) struct Waiter {
    pub ticket: Ticket,
    pub wish: Wish,
    pub attempt: Option<u32>,
    pub deadline: Option<Uptime>,
    /// Whether its time ran out at a barrier, and the ledger is being asked who is missing.
    pub is_overdue: bool,
    /// Whether its put has been told to the leader on this connection.
    pub is_told: bool,
}

impl Waiter {
    pub fn new(ticket: Ticket, request: Request, now: Uptime) -> Result<Self, Fault> {
        let deadline = request.timeout.map(|timeout| Uptime(now.0.saturating_add(timeout.0)));
        let attempt = request.attempt;
        Ok(Self { ticket, wish: Wish::of(request)?, attempt, deadline, is_overdue: false, is_told: false })
    }

    pub fn is_due(&self, now: Uptime) -> bool {
        self.deadline.is_some_and(|deadline| deadline <= now)
    }

    pub fn waits_at(&self, barrier: &Barrier) -> bool {
        matches!(&self.wish, Wish::Pass(own, _) if own == barrier)
    }
}

impl Wish {
    fn of(Request { op, name, role, round, key, value, .. }: Request) -> Result<Self, Fault> {
        let invalid = |message: &str| Err(FaultCode::Invalid.because(message));
        let is_for_barrier = matches!(op, Operation::Barrier | Operation::Round);
        if !is_for_barrier && (name.is_some() || role.is_some() || round.is_some()) {
            return invalid("only a barrier has a `name`, a `role` or a `round`");
        }
        let barrier = || {
            let name = label("barrier's name", name.unwrap_or_else(|| DEFAULT_BARRIER.into()))?;
            Ok(Barrier { name, role: role.map(|role| label("role", role)).transpose()? })
        };
        match (op, key, value) {
            (Operation::Register, None, None) => Ok(Self::Pass(Barrier::REGISTRATION, Some(1))),
            (Operation::Barrier, None, None) if round == Some(0) => invalid("rounds are numbered from 1"),
            (Operation::Barrier, None, None) => Ok(Self::Pass(barrier()?, round)),
            (Operation::Round, None, None) => Ok(Self::NextRound(barrier()?)),
            (Operation::Get, Some(key), None) => Ok(Self::Get(label("key", key)?)),
            (Operation::Put, Some(_), Some(value)) if value.0.len() > limits::GANG_VALUE_BYTES => {
                let limit = Size(limits::GANG_VALUE_BYTES as u64);
                Err(FaultCode::TooLarge.because(format!("a value may have {limit} at most")))
            }
            (Operation::Put, Some(key), Some(value)) => Ok(Self::Put(label("key", key)?, value)),
            _ => invalid("a put has a `key` and a `value`, a get has a `key`, and nothing else has either"),
        }
    }

    /// Its time has run out with no word from the leader.
    pub fn unanswered(&self) -> Fault {
        FaultCode::TimedOut.because(format!("{self} timed out, with no answer from the cluster's leader"))
    }
}

impl fmt::Display for Wish {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Pass(barrier, _) | Self::NextRound(barrier) => barrier.fmt(f),
            Self::Put(key, _) => write!(f, "putting key {key:?}"),
            Self::Get(key) => write!(f, "getting key {key:?}"),
        }
    }
}

fn label(what: &str, text: String) -> Result<String, Fault> {
    match text.len() {
        0 => Err(FaultCode::Invalid.because(format!("a {what} cannot be empty"))),
        1..=limits::LABEL_BYTES => Ok(text),
        _ => {
            Err(FaultCode::TooLarge
                .because(format!("a {what} may have {} bytes at most", limits::LABEL_BYTES)))
        }
    }
}
