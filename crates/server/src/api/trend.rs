//! The cluster's use over time.

use muster_model::{
    Span,
    api::{Trend, TrendQuery},
    limits,
};

use super::{
    Answer, Shared,
    caller::Member,
    extract::{Json, Query, invalid},
};

const DEFAULT_PERIOD: Span = Span::seconds(3_600);

/// Show the cluster's use over time
#[utoipa::path(
    get, path = "/v1/trend", tag = "cluster", params(TrendQuery),
    responses((status = OK, description = "The record", body = Trend))
)]
pub(super) async fn trend(
    context: Shared,
    _: Member,
    Query(query): Query<TrendQuery>,
) -> Answer<Json<Trend>> {
    let trend = context.trends.over(query.period.unwrap_or(DEFAULT_PERIOD), context.now(), query.after);
    Ok(Json(trend.ok_or_else(|| invalid(format!("the period may be {} at most", limits::TREND_PERIOD)))?))
}
