//! Muster's vocabulary: ids, units, job specs, and the messages of the API and the agent link.
//!
//! Nothing here does I/O. Types with `#[n(..)]` fields are stored or sent as CBOR, so a field's
//! number is for ever: add numbers, and never reuse one.

pub mod api;
pub mod codec;
pub mod files;
pub mod gang;
pub mod limits;
pub mod service;
pub mod step;
pub mod wire;

mod app;
mod array;
mod attempt;
mod connection;
mod hardware;
mod ids;
mod order;
mod placeholders;
mod resources;
mod secret;
mod signal;
mod spec;
mod tenure;
mod text;
mod textual;
mod units;
mod usage;
mod verdict;
mod wishes;

pub use app::{Build, COMPARED_FOLDERS, Errand};
pub use array::TaskArray;
pub use attempt::{AttemptState, Detail, Ending, Extent, StopReason, Stream};
pub use connection::{Address, ConnectionString};
pub use hardware::{
    Binding, Device, DeviceShare, Labels, NODE_LABEL, RACK_LABEL, check_labels, is_one_value, satisfies,
};
pub use ids::{
    CredentialId, Digest, GroupId, JobId, LaneId, NodeId, QueueId, Ticket, Tickets, UserId, VolunteerId,
};
pub use order::{Assignment, Order, Recipe};
pub use placeholders::Placeholders;
pub use resources::{GPU, Resource, Resources, check_resource_name};
pub use secret::{Fingerprint, Invite, Secret, Token, holds_secret};
pub use signal::{Recipients, Signal};
pub use spec::{
    APPTAINER_LABEL, CONTAINERS_LABEL, Command, Dependencies, Environment, Feed, GroupSpec, Groups,
    HealthCheck, Image, JobKind, JobSpec, Preference, Region, ReservationId, ReservationSpec, Rules, Scope,
    Shape, SpecError, Stage, StageOrder, Staged, Terms, VerifySpec, WorkerSpec, check_script,
};
pub use step::Bare;
pub use tenure::Tenure;
pub use text::{OsText, check_name, printable};
pub use textual::ParseError;
pub use units::{Amount, Cpus, Size, Span, Timestamp};
pub use usage::Usage;
pub use verdict::Verdict;
pub use wishes::Wishes;

/// The release of this build.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");
