//! A node's record of troubles, by which the scheduler quarantines it.

use std::collections::BTreeSet;

use minicbor::{Decode, Encode};
use muster_model::{Ending, Timestamp, UserId};

/// Absences that are remembered.
pub const ABSENCES_KEPT: usize = 16;
/// Faults in a row after which the jobs that meet one keep off the node.
const STRIKES: u32 = 3;

/// What has lately gone wrong with a node.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct Health {
    /// When its connection to a leader last broke, oldest first.
    #[n(0)]
    pub absences: Vec<Timestamp>,
    /// How many attempts in a row it has lost or failed to start.
    #[n(1)]
    pub strikes: u32,
    /// What went wrong with the last of them.
    #[n(2)]
    pub fault: String,
    /// Whether a job that it kept failing has since succeeded elsewhere, so that the job is not to blame.
    #[n(3)]
    pub proven_faulty: bool,
    /// Whose tasks it has failed since it last ran one. To anyone else it may be a good node.
    #[n(4)]
    pub let_down: BTreeSet<UserId>,
}

/// A time in which a node takes no work.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Quarantine {
    /// When it ends.
    #[n(0)]
    pub until: Timestamp,
    /// The cause, which every user may read.
    #[n(1)]
    pub reason: String,
}

impl Health {
    pub(crate) fn note_absence(&mut self, now: Timestamp) {
        if self.absences.len() == ABSENCES_KEPT {
            self.absences.remove(0);
        }
        self.absences.push(now);
    }

    pub(crate) fn note_fault(&mut self, owner: UserId, ending: &Ending) {
        self.let_down.insert(owner);
        self.strikes = self.strikes.saturating_add(1);
        ending.message().unwrap_or_default().clone_into(&mut self.fault);
    }

    pub(crate) fn note_run(&mut self) {
        (self.strikes, self.proven_faulty) = (0, false);
        self.let_down.clear();
    }

    /// Gives it another chance. Whom it has let down is remembered, or it would be let out for each in turn for ever.
    pub(crate) fn pardon(&mut self) {
        *self = Self { let_down: std::mem::take(&mut self.let_down), ..Self::default() };
    }

    pub(crate) fn is_suspect(&self) -> bool {
        self.strikes >= STRIKES
    }
}
