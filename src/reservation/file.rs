//! Loading a reservation file, with errors that show the line at fault.

use std::{fmt, marker::PhantomData, path::Path};

use muster_model::{Preference, ReservationSpec, Span, SpecError, Stage, StageOrder};
use serde::{
    Deserialize, Deserializer,
    de::{self, MapAccess, Visitor},
};

use super::{arrival, zone_named};
use crate::{
    exit::BadInput,
    job::{Fault, Format, decode, input, report, suggest},
    moment, show,
};

/// A [`ReservationSpec`] whose times are as people type them.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    name: Option<String>,
    queue: Option<String>,
    arrival: Option<Time>,
    deadline: Time,
    #[serde(default)]
    order: StageOrder,
    #[serde(default)]
    prefer: Preference,
    repeat: Option<Span>,
    #[serde(alias = "timezone")]
    time_zone: Option<String>,
    #[serde(default)]
    users: Vec<String>,
    #[serde(default)]
    stages: Vec<Stage>,
}

/// A string, or a date of TOML's own.
struct Time(String);

/// Reads and checks the file at `path`. A `zone` takes the place of the file's.
pub fn load(path: &Path, zone: Option<&str>) -> Result<ReservationSpec, BadInput> {
    let (bytes, name) = (input::read(path).map_err(BadInput)?, show::path(path));
    parse(decode(&name, &bytes)?, Format::named_by(path).unwrap_or(Format::Toml), &name, zone)
}

fn parse(text: &str, format: Format, name: &str, zone: Option<&str>) -> Result<ReservationSpec, BadInput> {
    let file: File = format
        .parse(text, PhantomData)
        .map_err(|fault| report(name, text, Fault { message: suggest::key(fault.message), ..fault }))?;
    file.into_spec(zone).map_err(|error| {
        report(name, text, Fault { offset: format.offset_of(text, &error.path), message: error.to_string() })
    })
}

impl File {
    fn into_spec(self, zone: Option<&str>) -> Result<ReservationSpec, SpecError> {
        let Self { name, queue, order, prefer, repeat, time_zone, users, stages, .. } = self;
        let at = |key: &str, message: String| SpecError { path: vec![key.into()], message };
        let zone = zone_named(zone.or(time_zone.as_deref())).map_err(|fault| at("time_zone", fault))?;
        let arrival = self
            .arrival
            .map_or(Ok(None), |it| arrival(&it.0, &zone))
            .map_err(|fault| at("arrival", fault))?;
        let deadline =
            moment::parse_in(&self.deadline.0, &zone).map_err(|fault| at("deadline", fault.into()))?;
        let spec = ReservationSpec {
            name,
            queue,
            arrival,
            deadline,
            order,
            prefer,
            repeat,
            time_zone,
            users,
            stages,
        };
        spec.check().map(|()| spec)
    }
}

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        struct TextOrDate;
        impl<'de> Visitor<'de> for TextOrDate {
            type Value = Time;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a time such as \"2027-01-08 09:00\" or \"+2h\"")
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<Time, E> {
                Ok(Time(text.into()))
            }

            fn visit_map<A: MapAccess<'de>>(self, date: A) -> Result<Time, A::Error> {
                let date = toml::value::Datetime::deserialize(de::value::MapAccessDeserializer::new(date))?;
                Ok(Time(date.to_string()))
            }
        }
        from.deserialize_any(TextOrDate)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn toml(text: &str) -> Result<ReservationSpec, String> {
        parse(text, Format::Toml, "r.toml", None).map_err(|fault| fault.0)
    }

    #[test]
    fn times_are_read_in_the_files_zone() {
        let times = "time_zone = 'Asia/Tokyo'\narrival = '2027-01-08 09:00'\ndeadline = 2027-01-09T09:00:00";
        let spec = toml(&format!("{times}\n[[stages]]\nduration = '6h'")).unwrap();
        assert_eq!(spec.arrival, "2027-01-08T00:00:00Z".parse().ok());
        assert_eq!(Ok(spec.deadline), "2027-01-09T00:00:00Z".parse());
    }

    #[test]
    fn faults_name_their_line() {
        for (rest, line, expected) in [
            ("prefr = 'late'", 2, "did you mean `prefer`?"),
            ("order = 'some'", 2, "order-no-gap"),
            ("arrival = 'soon'", 2, "write a time such as"),
            ("time_zone = 'Mars/Olympus'", 2, "there is no zone"),
            ("repeat = '5h'\n[[stages]]\nduration = 1", 2, "divide a day"),
            (
                "[[stages]]\nduration = 1\n[[stages]]\nduration = 1\ncount = 3\ngang = 2",
                7,
                "no multiple of 2",
            ),
            ("[[stages]]\nduration = 0", 3, "more than 0"),
            ("[[stages]]\ncount = 1", 2, "duration"),
        ] {
            let fault = toml(&format!("deadline = '+1h'\n{rest}\n")).unwrap_err();
            assert!(fault.starts_with(&format!("r.toml:{line}:")) && fault.contains(expected), "{fault}");
        }
    }
}
