//! The cluster's use over time.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::{Span, Timestamp, Usage};

/// How far to look back.
#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(default, deny_unknown_fields)]
pub struct TrendQuery {
    /// The time that is covered, until now: an hour by default, and a week at most.
    pub period: Option<Span>,
    /// Only later points than this: the last that the caller has.
    pub after: Option<Timestamp>,
}

/// The cluster's use over time, as far back as the answering server has been up.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Trend {
    /// The time that each point stands for. It grows with the period.
    pub step: Span,
    /// Oldest first. The last may still change.
    pub points: Vec<TrendPoint>,
}

/// The means over one step.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct TrendPoint {
    /// The step's start, which is a multiple of its length.
    pub time: Timestamp,
    /// What the nodes that were not lost offered.
    pub offered: Usage,
    /// What tasks held.
    pub held: Usage,
    /// Tasks that ran.
    pub tasks_running: f64,
    /// Tasks that waited.
    pub tasks_pending: f64,
}
