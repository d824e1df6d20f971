//! The cases, and choosing among them.
//!
//! Each runs its contenders in turn on new clusters, several times over, and reports medians: a
//! machine's speed drifts, so only ratios taken close together mean anything.

mod bookings;
mod dashboard;
mod everyday;
mod executor;
mod fleet;
mod gangs;
mod one_server;
mod policy;
mod scale;
mod services;
mod slurm;
mod staging;
mod three_servers;
mod volunteers;

use std::time::Duration;

use anyhow::{Context, Result};
use futures_util::{FutureExt, future::LocalBoxFuture};
use muster_model::Span;

use crate::{peers::Peers, report::Row};

const ROUNDS: usize = 3;
/// The size of the array that really runs.
const SPAWNED_TASKS: u32 = 20_000;

const USUAL: &[Case] = &[
    Case::new("spawn", |peers| one_server::spawn(peers).boxed_local()),
    Case::new("latency", |peers| one_server::latency(peers).boxed_local()),
    Case::new("chain", |peers| one_server::chain(peers).boxed_local()),
    Case::new("schedule", |_| one_server::schedule().boxed_local()),
    Case::new("accept", |_| one_server::accept().boxed_local()),
    Case::new("array", |_| one_server::array().boxed_local()),
    Case::new("history", |_| one_server::history().boxed_local()),
    Case::new("everyday", |_| everyday::everyday().boxed_local()),
    Case::new("scale", |_| scale::scale().boxed_local()),
    Case::new("gang", |peers| gangs::native(peers).boxed_local()),
    Case::new("large-gang", |_| gangs::hollow().boxed_local()),
    Case::new("executor", |peers| executor::executor(peers).boxed_local()),
    Case::new("leader-killed", |peers| three_servers::leader_killed(peers).boxed_local()),
    Case::new("leader-frozen", |peers| three_servers::leader_frozen(peers).boxed_local()),
    Case::new("replicated-accept", |peers| three_servers::accept(peers).boxed_local()),
    Case::new("replicated-spawn", |_| three_servers::spawn().boxed_local()),
    Case::new("traces", |_| async { policy::traces() }.boxed_local()),
    Case::new("placement", |_| async { policy::placement() }.boxed_local()),
    Case::new("services", |_| async { services::services() }.boxed_local()),
    Case::new("admission", |_| async { bookings::admission() }.boxed_local()),
    Case::new("booked-month", |_| async { bookings::month() }.boxed_local()),
    Case::new("dashboard", |_| dashboard::dashboard().boxed_local()),
    Case::new("staging", |_| staging::staging().boxed_local()),
    Case::new("dispatch", |_| volunteers::dispatch().boxed_local()),
    Case::new("cheats", |_| async { volunteers::cheats() }.boxed_local()),
    Case::new("slurm", |peers| slurm::slurm(peers).boxed_local()),
    Case::new("fleet", |_| fleet::fleet().boxed_local()),
];

/// Runs only when it is named, for ten minutes or as long as `saturation=30s` says.
const SATURATION: &str = "saturation";
const SATURATION_TIME: Span = Span::seconds(600);

type Measure = fn(&Peers) -> LocalBoxFuture<'_, Result<Vec<Row>>>;

#[derive(Clone, Copy)]
pub struct Case {
    pub name: &'static str,
    work: Work,
}

#[derive(Clone, Copy)]
enum Work {
    Usual(Measure),
    Saturation(Duration),
}

impl Case {
    const fn new(name: &'static str, measure: Measure) -> Self {
        Self { name, work: Work::Usual(measure) }
    }

    pub async fn run(&self, peers: &Peers) -> Result<Vec<Row>> {
        match self.work {
            Work::Usual(measure) => measure(peers).await,
            Work::Saturation(time) => three_servers::saturation(time).await,
        }
    }
}

/// The cases of those `names`, or with none, the usual ones.
pub fn select(names: &[String]) -> Result<Vec<Case>> {
    if names.is_empty() { Ok(USUAL.into()) } else { names.iter().map(|name| named(name)).collect() }
}

fn named(name: &str) -> Result<Case> {
    let time = match name.split_once('=') {
        Some((SATURATION, time)) => time.parse()?,
        None if name == SATURATION => SATURATION_TIME,
        _ => {
            let known = USUAL.iter().map(|case| case.name).collect::<Vec<_>>().join(", ");
            let usual = USUAL.iter().copied().find(|case| case.name == name);
            return usual
                .with_context(|| format!("no case is called {name}: try {known} or {SATURATION}[=TIME]"));
        }
    };
    Ok(Case { name: SATURATION, work: Work::Saturation(time.into()) })
}
