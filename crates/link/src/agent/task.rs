//! One ticket, and how to start it.

use std::sync::Arc;

use muster_model::{
    Binding, Environment, JobId, LaneId, OsText, Span, Ticket,
    codec::Shared,
    gang::Roster,
    wire::{Grant, Launch},
};

/// How to start the tasks of one group.
#[derive(Clone, Debug)]
pub struct Recipe {
    /// What the tasks have in common.
    pub launch: Launch,
    /// The job's environment, which the launch names by its digest.
    pub environment: Arc<Environment>,
    /// Their gang, if they are members of one.
    pub roster: Option<Shared<Roster>>,
}

impl Recipe {
    pub(super) fn with_limit(&self, time: Option<Span>) -> Arc<Self> {
        let mut changed = self.clone();
        changed.launch.time = time;
        changed.into()
    }

    pub(super) fn with_roster(&self, roster: Shared<Roster>) -> Arc<Self> {
        Self { roster: Some(roster), ..self.clone() }.into()
    }
}

/// One ticket, with all that it takes to start it.
#[derive(Clone, Debug)]
pub struct Task {
    /// The ticket.
    pub ticket: Ticket,
    pub(super) grant: Arc<Grant>,
    pub(super) recipe: Arc<Recipe>,
}

impl Task {
    /// The lane that it runs in.
    pub fn lane(&self) -> LaneId {
        self.grant.lane
    }

    /// How to start it. A group gets a new recipe whenever it is changed.
    pub fn recipe(&self) -> &Arc<Recipe> {
        &self.recipe
    }

    /// The devices and cores of its lane.
    pub fn binding(&self) -> &Binding {
        &self.grant.binding
    }

    /// Its job.
    pub fn job(&self) -> JobId {
        self.grant.group.job
    }

    /// Its index in its group.
    pub fn index(&self) -> u32 {
        self.grant.first_index.wrapping_add(self.grant.index_step.wrapping_mul(self.place()))
    }

    /// The attempt's number, from 1.
    pub fn attempt(&self) -> u32 {
        self.grant.attempt
    }

    /// Its rank, if it is a member of a gang.
    pub fn rank(&self) -> Option<u32> {
        self.ticket.0.checked_sub(self.recipe.roster.as_ref()?.first_ticket.0)?.try_into().ok()
    }

    /// Its `MUSTER_ENTRY`.
    pub fn entry(&self) -> Option<&OsText> {
        self.grant.entries.get(self.place() as usize)
    }

    fn place(&self) -> u32 {
        (self.ticket.0 - self.grant.tickets.first.0) as u32
    }
}
