//! Reservations: how they are planned, how the promise is kept, and what a shortage does.

mod brute_force;
mod handover;
mod promises;
mod repeats;
mod requests;
mod shortage;
mod worked_cases;

use jiff::tz::TimeZone;
use muster_ledger::{Booking, Timeline};
use muster_model::{JobId, ReservationId, ReservationSpec, Span, Timestamp, api::Problem};
use muster_scheduler::{Planner, Request};
use serde_json::{Value, json};

use crate::scene::Scene;

fn id(text: &str) -> ReservationId {
    text.parse().unwrap()
}

fn second(second: u64) -> Timestamp {
    Timestamp(0) + Span::seconds(second)
}

/// A reservation within those seconds. Unless `keys` has `stages`, it holds those of the whole and of its
/// only stage together.
fn spec([arrival, deadline]: [u64; 2], mut keys: Value) -> ReservationSpec {
    if keys.get("stages").is_none() {
        let stage = keys.as_object_mut().unwrap();
        let whole = ["name", "queue", "prefer", "repeat", "users"].map(|key| stage.remove_entry(key));
        keys = Value::from_iter(whole.into_iter().flatten().chain([("stages".into(), json!([stage]))]));
    }
    (keys["arrival"], keys["deadline"]) = (json!(second(arrival)), json!(second(deadline)));
    serde_json::from_value(keys).unwrap()
}

impl Scene {
    fn request(&mut self, user: &str, name: &str, spec: ReservationSpec) -> Request {
        let (by, zone) = (self.user(user), TimeZone::UTC);
        Request { id: id(name), by, spec, zone, is_update: false, planner: Planner::Flattening }
    }

    /// Returns the allocation, as in `20@[5,15) 10@[15,16)` in cpus and seconds.
    fn ask(&mut self, request: &Request) -> Result<String, Problem> {
        let before = self.ledger.clone();
        self.reserve(request)
            .inspect_err(|_| assert_eq!(self.ledger, before, "a refusal changes nothing"))?;
        self.settle();
        Ok(self.allocation(&request.id.to_string()))
    }

    fn try_book(&mut self, user: &str, name: &str, spec: ReservationSpec) -> Result<String, Problem> {
        let request = self.request(user, name, spec);
        self.ask(&request)
    }

    #[track_caller]
    fn refusal(&mut self, user: &str, spec: ReservationSpec) -> String {
        self.try_book(user, "refused", spec).unwrap_err().message
    }

    fn rebook(&mut self, name: &str, spec: ReservationSpec) -> Result<String, Problem> {
        let request = Request { is_update: true, ..self.request("admin", name, spec) };
        self.ask(&request)
    }

    /// Books so many tasks of one cpu for exactly those seconds, as the admin.
    #[track_caller]
    fn hold(&mut self, name: &str, count: u32, [start, end]: [u64; 2]) {
        self.try_book("admin", name, spec([start, end], json!({"count": count, "duration": end - start})))
            .unwrap();
    }

    fn booking(&self, name: &str) -> &Booking {
        self.ledger.booking(&id(name)).unwrap()
    }

    fn states<const N: usize>(&self, names: [&str; N]) -> [&'static str; N] {
        names.map(|name| self.booking(name).state.as_str())
    }

    fn allocation(&self, name: &str) -> String {
        let held = self.booking(name).timeline(0);
        let steps = held.spans(Timestamp(0)..Timeline::NEVER).filter(|(_, held)| !held.is_empty());
        let steps = steps.map(|(time, held)| {
            format!("{}@[{},{})", held.cpus, time.start.0 / 1_000_000, time.end.0 / 1_000_000)
        });
        steps.collect::<Vec<_>>().join(" ")
    }

    /// Submits a job of the admin's into a reservation.
    fn job_in(&mut self, name: &str, seconds: u64, mut keys: Value) -> JobId {
        keys["reservation"] = name.into();
        self.job("admin", seconds, keys)
    }
}

#[track_caller]
fn assert_contains(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in {text:?}");
}
