//! What the command line does before and around its calls to the API, for a caller on this machine.
//!
//! Requests carry the words of a command line, so that flags, files, defaults and messages are the
//! command's own, and a new flag needs nothing here.

use std::ffi::OsString;

use axum::{
    Json, Router,
    extract::{FromRequest, Request, State},
    routing::post,
};
use clap::{Args, FromArgMatches};
use muster_client::{
    Client, Member,
    staging::{Progress, Tally, on_disk},
};
use muster_model::{
    JobId, OsText, ReservationId,
    api::{BookingQuery, ReservationView, Submitted},
    files::ListingQuery,
    gang::member::{self, FaultCode, Operation},
};
use serde::{Deserialize, de::DeserializeOwned};

use super::{Failure, forward::read_body, step, tether::Tether};
use crate::{
    exit::BadInput,
    job::{self, JobArgs, Submitter},
    reservation::ReservationArgs,
};

pub fn routes(client: Client, tether: Tether) -> Router {
    Router::new()
        .route("/local/submit", post(submit).with_state((client.clone(), tether)))
        .route("/local/fetch", post(fetch))
        .route("/local/reserve", post(reserve))
        .route("/local/member", post(member))
        .route("/local/step", post(step::open))
        .with_state(client)
}

/// A request's JSON, with its faults answered as a [`Failure`].
pub struct Order<T>(pub T);

impl<S: Send + Sync, T: DeserializeOwned> FromRequest<S> for Order<T> {
    type Rejection = Failure;

    async fn from_request(request: Request, _: &S) -> Result<Self, Failure> {
        let body = read_body(request.into_body()).await?;
        Ok(Self(serde_json::from_slice(&body).map_err(|fault| BadInput(fault.to_string()))?))
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Submission {
    job: Source,
    /// The caller's working folder and environment, which may have changed since it started the proxy.
    folder: OsText,
    variables: Vec<(OsText, OsText)>,
    key: Option<String>,
    /// Whether the job is cancelled when the proxy stops.
    tethered: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Source {
    /// What would follow `muster submit`.
    Words(Vec<OsText>),
    /// The text of a job file in JSON.
    Spec(String),
}

async fn submit(
    State((client, tether)): State<(Client, Tether)>,
    Order(order): Order<Submission>,
) -> Result<Json<Submitted>, Failure> {
    let variables = order.variables.iter().map(|(name, value)| (os(name), os(value))).collect();
    let submitter = Submitter { folder: os(&order.folder).into(), variables };
    let read = move || match order.job {
        Source::Words(words) => parse::<JobArgs>(&words)?.into_spec_of(&submitter),
        Source::Spec(text) => job::from_json(&text, &submitter),
    };
    let mut spec = on_disk(read).await?;
    client.stage(&mut spec, &Progress::default()).await?;
    Ok(Json(match order.tethered {
        true => tether.submit(spec).await?,
        false => client.submit(&spec, order.key.as_deref()).await?,
    }))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Download {
    job: JobId,
    /// An absolute path.
    to: OsText,
    #[serde(default)]
    only: ListingQuery,
}

async fn fetch(
    State(client): State<Client>,
    Order(Download { job, to, only }): Order<Download>,
) -> Result<Json<Tally>, Failure> {
    Ok(Json(client.fetch_outputs(job, &only, to.as_os_str().as_ref(), &Progress::default()).await?))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Booking {
    /// What would follow `muster reservation create`, with any file's path absolute.
    words: Vec<OsText>,
    id: Option<ReservationId>,
    /// Whether this changes the reservation of that id.
    update: bool,
    dry_run: bool,
}

async fn reserve(
    State(client): State<Client>,
    Order(Booking { words, id, update, dry_run }): Order<Booking>,
) -> Result<Json<ReservationView>, Failure> {
    let (reservation, query) = (parse::<ReservationArgs>(&words)?, BookingQuery { dry_run });
    let id = id.unwrap_or_else(|| ReservationId::of(muster_client::random()));
    Ok(Json(match update {
        true => reservation.update(&client, &id, query).await?,
        false => client.reserve(&id, &reservation.into_spec(None)?, query).await?,
    }))
}

/// Answers as the agent does, with a fault as one kind of response.
async fn member(Order(request): Order<member::Request>) -> Json<member::Response> {
    let ask = move || {
        let absent = || FaultCode::NotInGang.because("this process is in no job");
        let mut member = Member::find().ok_or_else(absent)?;
        match request.op {
            Operation::Barrier => member.arrive(request),
            _ => member.ask(request),
        }
    };
    let response = on_disk(ask).await;
    Json(response.unwrap_or_else(|error| member::Response::Failed { error }))
}

fn os(text: &OsText) -> OsString {
    text.as_os_str().into()
}

fn parse<T: Args + FromArgMatches>(words: &[OsText]) -> Result<T, BadInput> {
    let command = T::augment_args(clap::Command::new("muster").no_binary_name(true).disable_help_flag(true));
    let matches = command.try_get_matches_from(words.iter().map(os));
    matches.and_then(|matches| T::from_arg_matches(&matches)).map_err(|error| {
        // How to type the command is of no help to a program.
        let text = error.to_string();
        let parts = text.trim_start_matches("error: ").split("\n\n");
        let cause: Vec<_> = parts.take_while(|part| !part.starts_with("Usage:")).map(str::trim).collect();
        BadInput(cause.join("\n"))
    })
}
