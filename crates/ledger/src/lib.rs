//! Muster's replicated state machine, with the fit test and the timeline.
//!
//! [`Ledger::apply`] is the only way to change a ledger. It is deterministic: time, secrets and
//! anything read from history arrive inside the command. Bad input is a rejection that changes
//! nothing, never a panic, since a panic would stop every replica and again on replay.

mod access;
mod account;
mod app;
mod apply;
mod audit;
mod booking;
mod command;
mod draft;
mod effects;
mod event;
mod files;
mod fit;
mod health;
mod index;
mod job;
mod lane;
mod ledger;
mod live;
mod node;
mod queue;
mod service;
mod stock;
mod timeline;
mod totals;
mod trial;
mod trust;
mod waiting;

pub use access::{Access, Credential, Holder, Invitation, Mandate, User};
pub use account::{Account, AccountId, Holding, Sample};
pub use app::{App, Version};
pub use booking::{
    Booking, Calendar, Displace, Move, Occupant, Outlook, Proposal, Recurrence, STOP_MARGIN, Scope, Slot,
    Standing,
};
pub use command::{
    Command, Dispatch, Eviction, Guest, Pick, Placement, Registration, Reply, Retention, Seat, Submission,
    Upload,
};
pub use draft::{Draft, Victims};
pub use effects::{Effects, Record};
pub use event::{Chronicle, EVENTS_PER_BUCKET, Note};
pub use files::{BUCKET, Files, OpenAttempt, SourceId, Stored};
pub use fit::{Closure, Intake, Misfit, Place, Room, Shortfall};
pub use health::{ABSENCES_KEPT, Health, Quarantine};
pub use job::{
    Attempt, Berth, Cause, Chosen, Downfall, Gang, Group, Halt, Hold, Job, Judgement, Phase, Service,
    TaskState, Tombstone,
};
pub use lane::{Lane, Running};
pub use ledger::{Ledger, State};
pub use live::{Granted, Live};
pub use node::{Node, Presence};
pub use queue::Queue;
pub use service::{
    Blueprint, Deployment, Load, Member, Packed, Plot, Process, Site, SlotChange, TaskId, Tenancy,
};
pub use stock::{Shelf, TaskAt};
pub use timeline::Timeline;
pub use trial::{Need, Party, Want};
pub use trust::{TrackRecord, Volunteer};
pub use waiting::{Class, Line, LineKey, Waiting};
