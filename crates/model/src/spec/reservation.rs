//! A reservation as its owner describes it: the reservation file, which is also the API's request body.

use std::{collections::BTreeMap, fmt, str::FromStr};

use minicbor::{Decode, Encode};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{
    GroupSpec, Shape, SpecError,
    check::{Checked, require},
};
use crate::{
    Amount, Cpus, Labels, ParseError, Size, Span, Timestamp, check_name, limits, textual::json_as_text,
};

const DAY: Span = Span::seconds(86_400);

/// A reservation's id. Its maker chooses it, so that asking twice books once.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
#[cbor(transparent)]
pub struct ReservationId(#[n(0)] String);

/// Capacity to be booked.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ReservationSpec {
    /// What listings call it.
    #[n(0)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// The queue whose share it is taken from. By default, `default`.
    #[n(1)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub queue: Option<String>,
    /// The earliest start. By default, and if it is in the past, now.
    #[n(2)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub arrival: Option<Timestamp>,
    /// The latest end.
    #[n(3)]
    pub deadline: Timestamp,
    /// Which of the stages are needed, and in what order.
    #[n(4)]
    #[serde(default)]
    pub order: StageOrder,
    /// Which end of the window is better.
    #[n(5)]
    #[serde(default)]
    pub prefer: Preference,
    /// The period at which it repeats until it is deleted. By default, and with 0, it does not.
    #[n(6)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repeat: Option<Span>,
    /// The zone, such as `Europe/Paris`, whose clocks a period of whole days follows. By default, UTC.
    #[n(7)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time_zone: Option<String>,
    /// Who may run in it, besides its owner.
    #[n(8)]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub users: Vec<String>,
    /// What is needed.
    #[n(9)]
    #[serde(default)]
    pub stages: Vec<Stage>,
}

/// Which stages of a reservation are needed, and in what order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode, Serialize, Deserialize, ToSchema)]
#[cbor(index_only)]
#[serde(rename_all = "kebab-case")]
pub enum StageOrder {
    /// Every stage, and they may overlap.
    #[default]
    #[n(0)]
    All,
    /// The first that fits.
    #[n(1)]
    Any,
    /// Every stage, each over before the next begins.
    #[n(2)]
    Order,
    /// The same, with no idle moment between or inside stages.
    #[n(3)]
    OrderNoGap,
}

/// Which end of a reservation's window is better.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode, Serialize, Deserialize, ToSchema)]
#[cbor(index_only)]
#[serde(rename_all = "kebab-case")]
pub enum Preference {
    /// The arrival.
    #[default]
    #[n(0)]
    Early,
    /// The deadline.
    #[n(1)]
    Late,
}

/// Room for equal tasks, each for an unbroken time.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Stage {
    /// How many tasks. Default 1.
    #[n(0)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub count: Option<u32>,
    /// How many must run together. By default, all.
    #[n(1)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gang: Option<u32>,
    /// Cpus for each task. Default 1.
    #[n(2)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cpus: Option<Cpus>,
    /// Memory for each task. By default none is booked.
    #[n(3)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub memory: Option<Size>,
    /// Named resources for each task, such as `gpu`.
    #[n(4)]
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub resources: BTreeMap<String, Amount>,
    /// The labels that a node must have.
    #[n(5)]
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schema(value_type = BTreeMap<String, String>)]
    pub requires: Labels,
    /// Whether each task has a node to itself. Default false.
    #[n(6)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub whole_node: Option<bool>,
    /// How long each task needs.
    #[n(7)]
    pub duration: Span,
}

json_as_text!(ReservationId, "a reservation's id");

impl FromStr for ReservationId {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        check_name("reservation", text).map(|()| Self(text.into()))
    }
}

impl fmt::Display for ReservationId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl ReservationId {
    /// An id made of `random` bytes.
    pub fn of(random: [u8; 6]) -> Self {
        Self(format!("r-{}", hex::encode(random)))
    }
}

impl StageOrder {
    /// Whether each stage waits for the one before.
    pub fn is_sequence(self) -> bool {
        matches!(self, Self::Order | Self::OrderNoGap)
    }
}

impl ReservationSpec {
    /// The unit of all booked time.
    pub const STEP: Span = Span::seconds(1);

    /// The period at which it repeats, if it does.
    pub fn period(&self) -> Option<Span> {
        self.repeat.filter(|&period| period > Span(0))
    }

    /// Whether it repeats by the calendar, and so follows its zone's clocks.
    pub fn follows_clocks(&self) -> bool {
        self.period().is_some_and(|period| period >= DAY)
    }

    /// The whole steps that it may be given if it is planned at `now`.
    pub fn window(&self, now: Timestamp) -> std::ops::Range<Timestamp> {
        let start =
            self.arrival.unwrap_or(now).max(now).0.div_ceil(Self::STEP.0).saturating_mul(Self::STEP.0);
        Timestamp(start)..Timestamp(self.deadline.0 - self.deadline.0 % Self::STEP.0)
    }

    /// Whether it asks for the same capacity as `other`, under whatever name and for whomever.
    pub fn asks_the_same_as(&self, other: &Self) -> bool {
        *self == Self { name: self.name.clone(), users: self.users.clone(), ..other.clone() }
    }

    /// Checks everything that can be known without a cluster or a clock.
    pub fn check(&self) -> Result<(), SpecError> {
        self.check_own_keys().map_err(|(key, fault)| SpecError::at(&[key], fault))?;
        (1..).zip(&self.stages).try_for_each(|(number, stage): (u32, _)| {
            stage.check().map_err(|(key, fault)| SpecError::at(&["stages", &number.to_string(), key], fault))
        })
    }

    fn check_own_keys(&self) -> Checked {
        require(!self.stages.is_empty(), "stages", || "a reservation needs at least one stage".into())?;
        require(self.stages.len() <= limits::STAGES, "stages", || {
            format!("a reservation may have {} stages at most", limits::STAGES)
        })?;
        require(self.name.as_ref().is_none_or(|name| name.len() <= limits::LABEL_BYTES), "name", || {
            format!("a reservation's name may have {} bytes at most", limits::LABEL_BYTES)
        })?;
        require(self.users.len() <= limits::RESERVATION_USERS, "users", || {
            format!("a reservation may name {} users at most", limits::RESERVATION_USERS)
        })?;
        require(self.period().is_none_or(is_a_period), "repeat", || {
            "the period must be whole seconds that divide a day, or 1, 2, 4, 7, 14 or 28 days".into()
        })
    }
}

/// All periods divide the longest, so that any mix of them comes round again within it.
fn is_a_period(Span(period): Span) -> bool {
    let is_whole_days = period.is_multiple_of(DAY.0) && limits::RESERVATION_PERIOD.0.is_multiple_of(period);
    is_whole_days || period.is_multiple_of(ReservationSpec::STEP.0) && DAY.0.is_multiple_of(period)
}

impl Stage {
    /// How many tasks it has.
    pub fn tasks(&self) -> u32 {
        self.count.unwrap_or(1)
    }

    /// How many must run together.
    pub fn together(&self) -> u32 {
        self.gang.unwrap_or(self.tasks())
    }

    /// Its duration in whole steps.
    pub fn length(&self) -> Span {
        Span(self.duration.0.div_ceil(ReservationSpec::STEP.0).saturating_mul(ReservationSpec::STEP.0))
    }

    /// What is booked for each task. A part of a device grows to a whole, a half, a quarter or an
    /// eighth: such parts fit on the devices whenever their sum does.
    pub fn shape(&self) -> Shape {
        let mut shape = self.as_group().shape();
        for amount in shape.request.named.values_mut() {
            let mut parts = [8, 4, 2, 1].into_iter().map(|parts| Amount(Amount::ONE.0 / parts));
            *amount = parts.find(|part| part >= amount).unwrap_or(*amount);
        }
        shape
    }

    fn as_group(&self) -> GroupSpec {
        let Self { cpus, memory, resources, requires, whole_node, .. } = self.clone();
        GroupSpec { cpus, memory, resources, requires, whole_node, ..GroupSpec::default() }
    }

    fn check(&self) -> Checked {
        let (tasks, together) = (self.tasks(), self.together());
        require(tasks > 0, "count", || "a stage needs at least one task".into())?;
        require(tasks <= limits::GANG_MEMBERS, "count", || {
            format!("a stage may have {} tasks at most", limits::GANG_MEMBERS)
        })?;
        require(together > 0, "gang", || "a gang needs at least one task".into())?;
        require(tasks.is_multiple_of(together), "gang", || {
            format!("the count must be a multiple of the gang, and {tasks} is no multiple of {together}")
        })?;
        require(self.duration > Span(0), "duration", || "a duration must be more than 0".into())?;
        let group = self.as_group();
        group.check_numbers(false).and_then(|()| group.check_shape())
    }
}
