//! Making, changing, deleting and listing reservations.

mod view;

use std::sync::Arc;

use axum::http::StatusCode;
use jiff::tz::TimeZone;
use muster_ledger::{Booking, Command, Ledger, Reply};
use muster_model::{
    ReservationId, ReservationSpec, Timestamp,
    api::{BookingQuery, Problem, ProblemCode, ReservationView, ReservationsQuery},
};
use muster_scheduler::{Admission, Planner, Request};

use self::view::view;
use super::{
    Answer, Shared,
    caller::Member,
    extract::{Json, Path, Query, invalid, page_length},
};
use crate::{context::Context, replica::internal};

/// How often a request is planned, if the cluster keeps changing before the plan is committed.
const PLANS: usize = 8;

fn must_own(caller: Member, ledger: &Ledger, id: &ReservationId) -> Result<(), Problem> {
    match caller.speaks_for(ledger.booking(id)?.account.owner) {
        true => Ok(()),
        false => Err(ProblemCode::Forbidden.because(format!("reservation {id} is another user's"))),
    }
}

fn zone_of(spec: &ReservationSpec) -> Result<TimeZone, Problem> {
    let Some(name) = spec.time_zone.as_ref().filter(|name| *name != "UTC") else { return Ok(TimeZone::UTC) };
    let unknown =
        |_| invalid(format!("time_zone: the server knows no zone {name:?}; write one such as Europe/Paris"));
    TimeZone::get(name).map_err(unknown)
}

/// Judges a request on the ledger as it is. Blocks.
fn judge(
    context: &Context,
    caller: Member,
    request: &Request,
) -> Result<(ReservationView, Option<Command>), Problem> {
    let (now, ledger) = (context.now(), context.replica.ledger());
    if request.is_update {
        must_own(caller, &ledger, &request.id)?;
    }
    let Admission { booking, command } = muster_scheduler::admit(&ledger, request, now)?;
    Ok((view(&ledger, &booking, now, None), command))
}

async fn book(
    context: Arc<Context>,
    caller: Member,
    request: Request,
    query: BookingQuery,
) -> Answer<Json<ReservationView>> {
    // Two that were planned at once would choose the same room.
    let _turn = context.booking.lock().await;
    for _ in 0..PLANS {
        context.leader()?;
        let (shared, request) = (context.clone(), request.clone());
        let judged = tokio::task::spawn_blocking(move || judge(&shared, caller, &request)).await;
        let (view, command) = judged.map_err(|error| internal(error.into()))??;
        let Some(command) = command.filter(|_| !query.dry_run) else {
            context.catch_up(&context.address).await?;
            return Ok(Json(view));
        };
        if context.commit_for(caller.id, command).await? != Reply::Outdated {
            return Ok(Json(view));
        }
    }
    Err(ProblemCode::Unavailable
        .because("the cluster kept changing while the reservation was planned")
        .into())
}

fn request(id: ReservationId, caller: Member, spec: ReservationSpec, is_update: bool) -> Answer<Request> {
    Ok(Request { id, by: caller.id, zone: zone_of(&spec)?, spec, is_update, planner: Planner::Flattening })
}

/// Make a reservation
///
/// The caller chooses the id. Repeating it with the same definition succeeds and changes nothing. If there
/// is no room, the answer is a conflict that gives the reason and the earliest window that would work.
#[utoipa::path(
    post, path = "/v1/reservations/{id}", tag = "reservations", operation_id = "create_reservation",
    params(("id" = ReservationId, Path), BookingQuery), request_body = ReservationSpec,
    responses((status = OK, description = "Booked", body = ReservationView))
)]
pub(super) async fn create(
    context: Shared,
    caller: Member,
    Path(id): Path<ReservationId>,
    Query(query): Query<BookingQuery>,
    Json(spec): Json<ReservationSpec>,
) -> Answer<Json<ReservationView>> {
    book(context.0, caller, request(id, caller, spec, false)?, query).await
}

/// Replace a reservation's definition
///
/// It is planned as if the old one were absent, and then swapped. If that fails, the old one stays. A
/// change of only the name or the users keeps its times.
#[utoipa::path(
    put, path = "/v1/reservations/{id}", tag = "reservations", operation_id = "update_reservation",
    params(("id" = ReservationId, Path), BookingQuery), request_body = ReservationSpec,
    responses((status = OK, description = "Booked", body = ReservationView))
)]
pub(super) async fn update(
    context: Shared,
    caller: Member,
    Path(id): Path<ReservationId>,
    Query(query): Query<BookingQuery>,
    Json(spec): Json<ReservationSpec>,
) -> Answer<Json<ReservationView>> {
    book(context.0, caller, request(id, caller, spec, true)?, query).await
}

/// Delete a reservation
///
/// Its jobs carry on as ordinary jobs of the queue.
#[utoipa::path(
    delete, path = "/v1/reservations/{id}", tag = "reservations", operation_id = "delete_reservation",
    params(("id" = ReservationId, Path)), responses((status = NO_CONTENT, description = "Deleted"))
)]
pub(super) async fn delete(
    context: Shared,
    caller: Member,
    Path(id): Path<ReservationId>,
) -> Answer<StatusCode> {
    // The id must not pass to another user between the check and the commit.
    let _turn = context.booking.lock().await;
    must_own(caller, &context.replica.ledger(), &id)?;
    context.commit_for(caller.id, Command::Unbook(id)).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Show a reservation
#[utoipa::path(
    get, path = "/v1/reservations/{id}", tag = "reservations", operation_id = "reservation",
    params(("id" = ReservationId, Path)),
    responses((status = OK, description = "The reservation", body = ReservationView))
)]
pub(super) async fn show(
    context: Shared,
    _: Member,
    Path(id): Path<ReservationId>,
) -> Answer<Json<ReservationView>> {
    let (now, ledger) = (context.now(), context.replica.ledger());
    Ok(Json(view(&ledger, ledger.booking(&id)?, now, None)))
}

/// List reservations
#[utoipa::path(
    get, path = "/v1/reservations", tag = "reservations", operation_id = "reservations", params(ReservationsQuery),
    responses((status = OK, description = "One page, in order of id", body = Vec<ReservationView>))
)]
pub(super) async fn list(
    context: Shared,
    _: Member,
    Query(query): Query<ReservationsQuery>,
) -> Answer<Json<Vec<ReservationView>>> {
    let (length, now, ledger) = (page_length(query.limit)?, context.now(), context.replica.ledger());
    let (start, end) = (query.start.unwrap_or_default(), query.end.unwrap_or(Timestamp(u64::MAX)));
    if end < start {
        return Err(invalid("the range's end is before its start").into());
    }
    let owner = query.owner.map(|name| ledger.access().user_named(&name)).transpose()?;
    let queue = query.queue.map(|name| ledger.queue_ever_named(&name)).transpose().map_err(invalid)?;
    let is_wanted = |booking: &&Booking| {
        query.after.as_ref().is_none_or(|after| *after < booking.id)
            && owner.is_none_or(|owner| owner == booking.account.owner)
            && queue.is_none_or(|queue| queue == booking.account.queue)
            && booking.first_after(start).is_some_and(|number| booking.extent(number).start <= end)
    };
    let range = query.end.map(|end| query.start.unwrap_or(now)..end);
    let page = ledger.bookings().filter(is_wanted).take(length);
    Ok(Json(page.map(|booking| view(&ledger, booking, now, range.clone())).collect()))
}
