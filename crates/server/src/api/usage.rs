//! What users have held over a period.

use std::collections::BTreeMap;

use muster_ledger::Account;
use muster_model::{
    Span, Timestamp, Usage,
    api::{AccountUsage, UsageQuery, UsageReport},
};

use super::{
    Answer, Shared,
    caller::Member,
    extract::{Json, Query, invalid},
};

const DEFAULT_PERIOD: Span = Span::seconds(7 * 86_400);

/// Report what each user held in each queue over a period
#[utoipa::path(
    get, path = "/v1/usage", tag = "sharing", params(UsageQuery),
    responses((status = OK, description = "The report", body = UsageReport))
)]
pub(super) async fn usage(
    context: Shared,
    _: Member,
    Query(query): Query<UsageQuery>,
) -> Answer<Json<UsageReport>> {
    let now = context.now();
    let ledger = &context.replica.read().ledger;
    let now = now.max(ledger.time());
    let until = query.until.unwrap_or(now);
    let since = query.since.unwrap_or(Timestamp(until.min(now).0.saturating_sub(DEFAULT_PERIOD.0)));
    if query.until.is_some() && since >= until {
        return Err(invalid("the period must start before it ends").into());
    }
    let period = Account::widen(since..until, now);
    let queue = query.queue.map(|name| ledger.queue_ever_named(&name)).transpose().map_err(invalid)?;

    // By name, since a user who was removed and invited again has two ids.
    let mut by_name = BTreeMap::<(&str, &str), Usage>::new();
    for (id, account) in ledger.accounts().filter(|(id, _)| queue.is_none_or(|only| only == id.queue)) {
        let user = ledger.access().user(id.owner).map_or("", |user| &user.name);
        if query.user.as_ref().is_none_or(|only| only == user) {
            by_name.entry((user, &ledger.queue(id.queue).name)).or_default().merge(&account.usage(&period));
        }
    }
    if let Some(name) = query.user.filter(|_| by_name.is_empty()) {
        ledger.access().user_named(&name)?;
    }
    by_name.retain(|_, seconds| seconds.cpus > 0.0);
    let mut total = Usage::default();
    by_name.values().for_each(|seconds| total.merge(seconds));
    let row = |((user, queue), seconds): ((&str, &str), _)| AccountUsage {
        user: user.into(),
        queue: queue.into(),
        seconds,
    };
    let usage = by_name.into_iter().map(row).collect();
    Ok(Json(UsageReport { since: period.start, until: period.end, usage, total }))
}
