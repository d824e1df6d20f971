//! From what the user typed, a reservation file or flags or both, to a checked [`ReservationSpec`].

pub mod file;

use std::path::PathBuf;

use clap::{Args, ValueHint};
use jiff::tz::TimeZone;
use muster_client::Client;
use muster_model::{
    Amount, Cpus, Preference, ReservationId, ReservationSpec, Size, Span, SpecError, Stage, StageOrder,
    Timestamp,
    api::{BookingQuery, ReservationView},
};
use serde::de::{DeserializeOwned, IntoDeserializer, value};

use crate::{
    exit::BadInput,
    job::{label, resource, table_of},
    moment,
};

#[derive(Args)]
pub struct ReservationArgs {
    /// A reservation file: JSON if its name ends in .json, and otherwise TOML
    #[arg(value_hint = ValueHint::FilePath)]
    file: Option<PathBuf>,
    #[command(flatten)]
    whole: WholeFlags,
    #[command(flatten)]
    stage: StageFlags,
}

#[derive(Args)]
#[command(next_help_heading = "Reservation (these override a file)")]
struct WholeFlags {
    /// What listings call it
    #[arg(long)]
    name: Option<String>,
    /// The queue whose share it is taken from [default: default]
    #[arg(long, value_name = "NAME")]
    queue: Option<String>,
    /// The earliest start, as in '2027-01-08 09:00' or +2h [default: now]
    #[arg(long, value_name = "TIME", allow_hyphen_values = true)]
    arrival: Option<String>,
    /// The latest end
    #[arg(long, value_name = "TIME", allow_hyphen_values = true)]
    deadline: Option<String>,
    /// Which stages are needed, and in what order [default: all]
    #[arg(long, value_name = "all|any|order|order-no-gap", value_parser = word::<StageOrder>)]
    order: Option<StageOrder>,
    /// Which end of the window is better [default: early]
    #[arg(long, value_name = "early|late", value_parser = word::<Preference>)]
    prefer: Option<Preference>,
    /// Repeat it at this period until it is deleted, as in 1d or 7d; 0 for once
    #[arg(long, value_name = "DURATION", allow_hyphen_values = true)]
    repeat: Option<Span>,
    /// The zone of its times and its repeats, as in Europe/Paris [default: this machine's]
    #[arg(long, value_name = "ZONE", alias = "timezone")]
    time_zone: Option<String>,
    /// Who may run in it besides you; with no name, nobody
    #[arg(long, value_name = "NAME,...", value_delimiter = ',', num_args = 0..=1, alias = "user")]
    users: Option<Vec<String>>,
}

#[derive(Args, Default, PartialEq)]
#[command(next_help_heading = "Stage (where there is only one)")]
struct StageFlags {
    /// How many tasks [default: 1]
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    count: Option<u32>,
    /// How many must run together [default: all]
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    gang: Option<u32>,
    /// Cpus for each task [default: 1]
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    cpus: Option<Cpus>,
    /// Memory for each task, as in 512M or 4G [default: none is booked]
    #[arg(long, value_name = "SIZE")]
    memory: Option<Size>,
    /// A named resource for each task, as in gpu=1
    #[arg(long = "resource", alias = "resources", value_name = "NAME=AMOUNT", value_delimiter = ',', value_parser = resource)]
    resources: Vec<(String, Amount)>,
    /// A label that the nodes must have
    #[arg(long, value_name = "KEY=VALUE", value_parser = label)]
    requires: Vec<(String, String)>,
    /// Book a whole node for each task
    #[arg(long)]
    whole_node: bool,
    /// How long each task needs, as in 90s or 6h
    #[arg(long, value_name = "DURATION")]
    duration: Option<Span>,
}

/// Reads a flag's value as the file's key of the same name would be.
fn word<T: DeserializeOwned>(text: &str) -> Result<T, value::Error> {
    T::deserialize(text.into_deserializer())
}

impl ReservationArgs {
    /// Replaces the reservation `id` by the file, or else changes what the flags name.
    pub async fn update(
        self,
        client: &Client,
        id: &ReservationId,
        query: BookingQuery,
    ) -> anyhow::Result<ReservationView> {
        let old = if self.file.is_some() { None } else { Some(client.reservation(id).await?.definition) };
        Ok(client.update_reservation(id, &self.into_spec(old)?, query).await?)
    }

    /// The reservation: the file's, or else the `old` one, with what the flags name changed.
    pub fn into_spec(self, old: Option<ReservationSpec>) -> Result<ReservationSpec, BadInput> {
        let from_file =
            self.file.map(|path| file::load(&path, self.whole.time_zone.as_deref())).transpose()?;
        let mut spec = match from_file.or(old) {
            Some(spec) => spec,
            None if self.whole.deadline.is_some() && self.stage.duration.is_some() => {
                ReservationSpec { stages: vec![Stage::default()], ..ReservationSpec::default() }
            }
            None => {
                return Err(BadInput(
                    "give a reservation file, or at least --deadline and --duration".into(),
                ));
            }
        };
        self.whole.apply(&mut spec)?;
        self.stage.apply(&mut spec.stages)?;
        if spec.time_zone.is_none() && spec.follows_clocks() {
            spec.time_zone = TimeZone::system().iana_name().map(String::from);
        }
        spec.check().map_err(blame)?;
        Ok(spec)
    }
}

impl WholeFlags {
    fn apply(self, spec: &mut ReservationSpec) -> Result<(), BadInput> {
        spec.name = self.name.or(spec.name.take());
        spec.queue = self.queue.or(spec.queue.take());
        spec.order = self.order.unwrap_or(spec.order);
        spec.prefer = self.prefer.unwrap_or(spec.prefer);
        spec.repeat = self.repeat.or(spec.repeat);
        spec.time_zone = self.time_zone.or(spec.time_zone.take());
        spec.users = self.users.unwrap_or_else(|| spec.users.clone());
        let blame = |flag: &'static str| move |fault| BadInput(format!("{flag}: {fault}"));
        let zone = zone_named(spec.time_zone.as_deref()).map_err(blame("--time-zone"))?;
        if let Some(text) = self.arrival {
            spec.arrival = arrival(&text, &zone).map_err(blame("--arrival"))?;
        }
        if let Some(text) = self.deadline {
            spec.deadline =
                moment::parse_in(&text, &zone).map_err(|fault| blame("--deadline")(fault.into()))?;
        }
        Ok(())
    }
}

impl StageFlags {
    fn apply(self, stages: &mut [Stage]) -> Result<(), BadInput> {
        let stage = match stages {
            _ if self == Self::default() => return Ok(()),
            [only] => only,
            _ => {
                return Err(BadInput(
                    "the flags of a stage need a reservation with exactly one; use a file".into(),
                ));
            }
        };
        stage.count = self.count.or(stage.count);
        stage.gang = self.gang.or(stage.gang);
        stage.cpus = self.cpus.or(stage.cpus);
        stage.memory = self.memory.or(stage.memory);
        stage.resources.extend(table_of("--resource", self.resources)?);
        stage.requires.extend(table_of("--requires", self.requires)?);
        stage.whole_node = self.whole_node.then_some(true).or(stage.whole_node);
        stage.duration = self.duration.unwrap_or(stage.duration);
        Ok(())
    }
}

fn zone_named(name: Option<&str>) -> Result<TimeZone, String> {
    match name {
        Some(name) => TimeZone::get(name)
            .map_err(|_| format!("there is no zone {name:?}; write one such as Europe/Paris")),
        None => Ok(TimeZone::system()),
    }
}

/// `now` is left to the server, so that repeating a command repeats its definition.
fn arrival(text: &str, zone: &TimeZone) -> Result<Option<Timestamp>, String> {
    let is_now = text.trim().eq_ignore_ascii_case("now");
    Ok(if is_now { None } else { Some(moment::parse_in(text, zone)?) })
}

/// Words a fault in terms of the flag behind it.
fn blame(SpecError { path, message }: SpecError) -> BadInput {
    match path.last().map(String::as_str) {
        Some("resources") => BadInput(format!("--resource: {message}")),
        Some("stages") | None => BadInput(message),
        Some(key) => BadInput(format!("--{}: {message}", key.replace('_', "-"))),
    }
}
