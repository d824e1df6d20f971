//! A crew: the hollow agents of one process, which is this program started again.

use std::{env, io, process, thread};

use anyhow::{Context, Result};
use futures_util::{StreamExt, stream};
use muster_model::Invite;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde::{Deserialize, Serialize};
use tokio::{sync::mpsc, task::JoinSet};

use super::hollow::{Agent, Presence};

/// Holds a crew's [`Orders`], as JSON.
pub const ORDERS_VARIABLE: &str = "MUSTER_BENCH_CREW";
/// The line that a crew prints whenever the last of its agents is welcomed.
pub const WHOLE: &str = "whole";
/// The line that a whole crew prints when one of its agents loses its link.
pub const BROKEN: &str = "broken";
const JOINING_AT_ONCE: usize = 32;

#[derive(Serialize, Deserialize)]
pub struct Orders {
    pub invite: String,
    /// Each agent's number within the fleet.
    pub numbers: std::ops::Range<usize>,
    pub cpus_each: u32,
}

/// If this process was started as a crew, serves as one until its stdin is closed.
pub fn serve_if_ordered() -> Result<()> {
    let Ok(orders) = env::var(ORDERS_VARIABLE) else { return Ok(()) };
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum })?;
    // So that no crew outlives a benchmark that was killed.
    thread::spawn(|| {
        let _ = io::copy(&mut io::stdin(), &mut io::sink());
        process::exit(0)
    });
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(serve(serde_json::from_str(&orders)?))
}

/// Returns only when an agent fails.
async fn serve(Orders { invite, numbers, cpus_each }: Orders) -> Result<()> {
    let invite: Invite = invite.parse()?;
    let (presence, changes) = mpsc::unbounded_channel();
    tokio::spawn(call_roll(numbers.len(), changes));
    let joins = stream::iter(numbers).map(|number| Agent::join(&invite, number, cpus_each, presence.clone()));
    let (mut joins, mut serving) = (joins.buffer_unordered(JOINING_AT_ONCE), JoinSet::new());
    while let Some(agent) = joins.next().await {
        serving.spawn(agent?.serve());
    }
    match serving.join_next().await.context("the crew has no agents")??? {}
}

async fn call_roll(agents: usize, mut changes: mpsc::UnboundedReceiver<Presence>) {
    let mut absent = agents;
    while let Some(change) = changes.recv().await {
        match (&change, absent) {
            (Presence::Welcomed, 1) => println!("{WHOLE}"),
            (Presence::Dropped, 0) => println!("{BROKEN}"),
            _ => {}
        }
        absent = if matches!(change, Presence::Welcomed) { absent - 1 } else { absent + 1 };
    }
}
