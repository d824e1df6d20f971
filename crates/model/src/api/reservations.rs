//! Reservations, and the rules that a queue sets for them.

use std::collections::BTreeMap;

use minicbor::{Decode, Encode};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::{Amount, Cpus, JobId, ReservationId, ReservationSpec, Resources, Size, Span, Timestamp};

/// A reservation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ReservationView {
    /// Its id.
    pub id: ReservationId,
    /// What listings call it.
    pub name: Option<String>,
    /// Whose it is.
    pub owner: String,
    /// Its queue.
    pub queue: String,
    /// Its state.
    pub state: ReservationState,
    /// Why it is suspended, or holds less than was booked.
    pub reason: Option<String>,
    /// The earliest start that it could have been given.
    pub arrival: Timestamp,
    /// The latest end.
    pub deadline: Timestamp,
    /// Its place in the order of acceptance. The highest are suspended first.
    pub accepted: u64,
    /// The part of its queue that it holds now, by the resource of which that is most.
    pub share: f64,
    /// What is booked when, with neighbouring equal steps merged. If it repeats, this is the current
    /// or next occurrence, or those in the range that was asked for.
    pub allocation: Vec<AllocationStep>,
    /// The nodes that it is booked on. They may change.
    pub nodes: Vec<String>,
    /// The first of the unfinished jobs that wait for it or run in it.
    pub jobs: Vec<JobId>,
    /// What was asked for.
    pub definition: ReservationSpec,
}

/// The state of a reservation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode, Serialize, Deserialize, ToSchema)]
#[cbor(index_only)]
#[serde(rename_all = "snake_case")]
pub enum ReservationState {
    /// It holds nothing now, and will later.
    #[n(0)]
    Booked,
    /// It holds capacity now.
    #[n(1)]
    Active,
    /// The cluster has shrunk. It comes back if the capacity does.
    #[n(2)]
    Suspended,
    /// Its time is over.
    #[n(3)]
    Ended,
}

/// What a reservation holds for a time.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct AllocationStep {
    /// The first moment.
    pub start: Timestamp,
    /// The first moment after it.
    pub end: Timestamp,
    /// Cpus.
    pub cpus: Cpus,
    /// Memory.
    pub memory: Size,
    /// Named resources.
    pub resources: BTreeMap<String, Amount>,
}

/// Which reservations to list.
#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(default, deny_unknown_fields)]
pub struct ReservationsQuery {
    /// Only those that end after this.
    pub start: Option<Timestamp>,
    /// Only those that start by this.
    pub end: Option<Timestamp>,
    /// Only this user's.
    pub owner: Option<String>,
    /// Only in this queue.
    pub queue: Option<String>,
    /// Only those whose ids come after this.
    pub after: Option<ReservationId>,
    /// The length of the page.
    pub limit: Option<usize>,
}

/// Whether to book, or only to say what would be.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(default, deny_unknown_fields)]
pub struct BookingQuery {
    /// Answers as if it had been booked, and changes nothing.
    pub dry_run: bool,
}

/// What a queue allows of reservations. The limits and the notice do not bind admins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode, Serialize, Deserialize, ToSchema)]
pub struct ReservationRules {
    /// Whether it takes new ones.
    #[n(0)]
    pub reservable: bool,
    /// The part of the queue that one user may have booked at any instant.
    #[n(1)]
    pub user_peak: Amount,
    /// The same on average, over any `average_window`.
    #[n(2)]
    pub user_average: Amount,
    /// The time that the average is taken over.
    #[n(3)]
    pub average_window: Span,
    /// How far ahead one must book to displace others' work that is already running.
    #[n(4)]
    pub notice: Span,
    /// How long reservations are scaled down, once capacity is short, before the newest are suspended.
    #[n(5)]
    pub shrink_grace: Span,
    /// How far ahead a shortage must be for nothing to be done about it yet.
    #[n(6)]
    pub enforcement_window: Span,
}

/// Changes to [`ReservationRules`]. What is absent stays.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ReservationRulesChange {
    /// Whether the queue takes new reservations.
    #[n(0)]
    pub reservable: Option<bool>,
    /// The part of the queue that one user may have booked at any instant, from 0 to 1.
    #[n(1)]
    pub user_peak: Option<Amount>,
    /// The same on average.
    #[n(2)]
    pub user_average: Option<Amount>,
    /// The time that the average is taken over.
    #[n(3)]
    pub average_window: Option<Span>,
    /// How far ahead one must book to displace others' work that is already running.
    #[n(4)]
    pub notice: Option<Span>,
    /// How long reservations are scaled down before the newest are suspended.
    #[n(5)]
    pub shrink_grace: Option<Span>,
    /// How far ahead a shortage must be for nothing to be done about it yet.
    #[n(6)]
    pub enforcement_window: Option<Span>,
}

impl ReservationState {
    /// The word used in JSON and in tables.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Booked => "booked",
            Self::Active => "active",
            Self::Suspended => "suspended",
            Self::Ended => "ended",
        }
    }
}

impl AllocationStep {
    /// All that it holds.
    pub fn held(&self) -> Resources {
        Resources { named: self.resources.clone(), ..Resources::new(self.cpus, self.memory) }
    }
}

impl Default for ReservationRules {
    fn default() -> Self {
        Self {
            reservable: false,
            user_peak: Amount(500),
            user_average: Amount(250),
            average_window: Span::seconds(7 * 86_400),
            notice: Span::seconds(86_400),
            shrink_grace: Span::seconds(300),
            enforcement_window: Span::seconds(3_600),
        }
    }
}

impl ReservationRules {
    /// These rules after `change`, or what is wrong with that.
    pub fn changed(self, change: ReservationRulesChange) -> Result<Self, String> {
        let rules = Self {
            reservable: change.reservable.unwrap_or(self.reservable),
            user_peak: change.user_peak.unwrap_or(self.user_peak),
            user_average: change.user_average.unwrap_or(self.user_average),
            average_window: change.average_window.unwrap_or(self.average_window),
            notice: change.notice.unwrap_or(self.notice),
            shrink_grace: change.shrink_grace.unwrap_or(self.shrink_grace),
            enforcement_window: change.enforcement_window.unwrap_or(self.enforcement_window),
        };
        let (shortest, longest) = (ReservationSpec::STEP, crate::limits::RESERVATION_KEPT);
        if rules.user_peak.max(rules.user_average) > Amount::ONE {
            Err("what a user may book is a part of the queue, from 0 to 1".into())
        } else if !(shortest..=longest).contains(&rules.average_window) {
            Err(format!("the average is taken over a time from {shortest} to {longest}"))
        } else if rules.enforcement_window < shortest {
            Err(format!("the enforcement window is at least {shortest}"))
        } else {
            Ok(rules)
        }
    }
}
