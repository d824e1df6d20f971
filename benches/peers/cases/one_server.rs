//! One server, beside the floor and HyperQueue.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use super::{ROUNDS, SPAWNED_TASKS};
use crate::{
    floor,
    hyperqueue::Trials,
    load::IN_FLIGHT,
    machine::NO_OP,
    muster::{Cluster, Fleet},
    peers::Peers,
    report::{
        Row,
        Target::{AtLeast, AtMost},
    },
    series::{
        Series,
        Unit::{Bytes, PerSecond, Seconds},
        median,
    },
};

/// What HyperQueue 0.25.1 and 0.26.2 did at their best on two virtual AMD EPYC cores.
mod reference {
    pub const SPAWNED_PER_SECOND: f64 = 1_171.0;
    pub const IDLE_SECONDS: f64 = 0.0081;
    pub const BACK_TO_BACK_SECONDS: f64 = 0.064;
    pub const HOP_SECONDS: f64 = 0.044;
    pub const SCHEDULED_PER_SECOND: f64 = 100_000.0;
}

const CALLS_PER_ROUND: u32 = 15;
/// Longer than any pause between HyperQueue's scheduling rounds.
const IDLE_PAUSE: Duration = Duration::from_millis(100);
const HOPS: u32 = 500;
const HOLLOW_AGENTS: usize = 8;
const HOLLOW_CPUS: u32 = 64;
const HOLLOW_TASKS: u32 = 1_000_000;
const SYNC_DELAY: Duration = Duration::from_millis(5);
const HUGE_ARRAY: u32 = 10_000_000;
/// One submit takes milliseconds, so it needs more rounds to outweigh the noise.
const ARRAY_ROUNDS: usize = 15;

pub async fn spawn(peers: &Peers) -> Result<Vec<Row>> {
    let (mut floor, mut muster) = (Series::new(floor::NAME, PerSecond), Series::new("Muster", PerSecond));
    let mut trials = Trials::new(&peers.hyperqueue, PerSecond);
    let tasks = SPAWNED_TASKS;
    for _ in 0..ROUNDS {
        floor.record(floor::rate(tasks)?);
        muster.record(Cluster::with_agent(1).await?.array_rate(tasks).await?);
        trials.round(tasks, async |hq| Ok(f64::from(tasks) / hq.run_array(tasks).await?)).await?;
    }
    let hyperqueue = trials.fastest(reference::SPAWNED_PER_SECOND, Some(&floor))?;
    let work = format!("{tasks} × {NO_OP}");
    Ok(vec![
        Row::relative(&work, &muster, &floor, AtLeast(0.7)),
        Row::relative(&work, &muster, &hyperqueue, AtLeast(2.0)),
    ])
}

pub async fn latency(peers: &Peers) -> Result<Vec<Row>> {
    let (mut idle, mut busy) =
        (Series::new("Muster, idle", Seconds), Series::new("Muster, back to back", Seconds));
    let [mut idle_trials, mut busy_trials] = [(); 2].map(|()| Trials::new(&peers.hyperqueue, Seconds));
    for _ in 0..ROUNDS {
        latency_round(IDLE_PAUSE, &mut idle, &mut idle_trials).await?;
        latency_round(Duration::ZERO, &mut busy, &mut busy_trials).await?;
    }
    let peer_idle = idle_trials.fastest(reference::IDLE_SECONDS, None)?;
    let peer_busy = busy_trials.fastest(reference::BACK_TO_BACK_SECONDS, None)?;
    Ok(vec![
        Row::relative("submit --wait, idle", &idle, &peer_idle, AtMost(0.5)),
        Row::relative("submit --wait, back to back", &busy, &peer_busy, AtMost(0.5)),
        Row::relative("submit --wait, back to back", &busy, &idle, AtMost(1.0)),
    ])
}

async fn latency_round(pause: Duration, muster: &mut Series, trials: &mut Trials<'_>) -> Result<()> {
    let cluster = Cluster::with_agent(1).await?;
    let seconds = median_call(pause, async || cluster.run_one().await.map(Some)).await?;
    cluster.expect_succeeded(CALLS_PER_ROUND).await?;
    muster.record(seconds);
    drop(cluster);
    trials.round(CALLS_PER_ROUND, async |hq| median_call(pause, async || hq.run_one().await).await).await
}

async fn median_call(pause: Duration, call: impl AsyncFn() -> Result<Option<f64>>) -> Result<f64> {
    let mut seconds = Vec::new();
    for _ in 0..CALLS_PER_ROUND {
        // Tokio's timer would round no pause up to a millisecond.
        std::thread::sleep(pause);
        seconds.extend(call().await?);
    }
    median(seconds).context("every call hung")
}

pub async fn chain(peers: &Peers) -> Result<Vec<Row>> {
    let (mut muster, mut trials) = (Series::new("Muster", Seconds), Trials::new(&peers.hyperqueue, Seconds));
    for _ in 0..ROUNDS {
        let cluster = Cluster::with_agent(1).await?;
        let seconds = cluster.run_chain(HOPS).await?;
        cluster.expect_succeeded(HOPS).await?;
        muster.record(seconds / f64::from(HOPS));
        drop(cluster);
        trials.round(HOPS, async |hq| Ok(hq.run_chain(HOPS).await? / f64::from(HOPS))).await?;
    }
    let hyperqueue = trials.fastest(reference::HOP_SECONDS, None)?;
    Ok(vec![Row::relative(format!("A hop in a chain of {HOPS}"), &muster, &hyperqueue, AtMost(0.1))])
}

pub async fn schedule() -> Result<Vec<Row>> {
    let mut muster = Series::new("Muster", PerSecond);
    for _ in 0..ROUNDS {
        let cluster = Cluster::start(1).await?;
        let mut fleet = Fleet::join(&cluster, HOLLOW_AGENTS, HOLLOW_CPUS).await?;
        muster.record(fleet.during(cluster.array_rate(HOLLOW_TASKS)).await?);
    }
    // Only a special build of HyperQueue can skip executing tasks.
    let stated = Series::given("HyperQueue's best, not run here", PerSecond, reference::SCHEDULED_PER_SECOND);
    let row = Row::absolute("Tasks granted and recorded, none executed", &muster, AtLeast(300_000.0));
    Ok(vec![row.beside(&muster, &stated)])
}

pub async fn accept() -> Result<Vec<Row>> {
    let (mut plain, mut slowed) =
        (Series::new("Muster", PerSecond), Series::new("Muster, slow syncs", PerSecond));
    let fastest_if_synced = IN_FLIGHT as f64 / SYNC_DELAY.as_secs_f64();
    for _ in 0..ROUNDS {
        plain.record(Cluster::start(1).await?.accept_rate().await?);
        let rate = Cluster::with_slow_syncs(SYNC_DELAY).await?.accept_rate().await?;
        ensure!(rate <= fastest_if_synced, "at {rate:.0} a second, answers did not wait for a slowed sync");
        slowed.record(rate);
    }
    Ok(vec![
        Row::absolute(format!("Jobs accepted, {IN_FLIGHT} in flight"), &plain, AtLeast(15_000.0)),
        Row::absolute(format!("The same, {SYNC_DELAY:?} added to each sync"), &slowed, AtLeast(5_000.0)),
    ])
}

pub async fn array() -> Result<Vec<Row>> {
    let (mut one, mut huge) = (Series::new("one task", Seconds), Series::new("the array", Seconds));
    let mut growth = Series::new("memory", Bytes);
    for _ in 0..ARRAY_ROUNDS {
        let cluster = Cluster::start(1).await?;
        // A server's first job pays for cold code, which would flatter the array that follows it.
        cluster.submit_array(1).await?;
        one.record(cluster.submit_array(1).await?);
        let before = cluster.resident_bytes()?;
        huge.record(cluster.submit_array(HUGE_ARRAY).await?);
        cluster.expect_pending(u64::from(HUGE_ARRAY) + 2).await?;
        growth.record(cluster.resident_bytes()? - before);
    }
    Ok(vec![
        Row::relative(format!("Submitting an array of {HUGE_ARRAY}"), &huge, &one, AtMost(2.0)),
        Row::absolute("The server's growth by that array", &growth, AtMost(f64::from(5 << 20))),
    ])
}

pub async fn history() -> Result<Vec<Row>> {
    let (mut per_task, mut restart) = (Series::new("memory", Bytes), Series::new("restart", Seconds));
    for _ in 0..ROUNDS {
        let mut cluster = Cluster::start(1).await?;
        let mut fleet = Fleet::join(&cluster, HOLLOW_AGENTS, HOLLOW_CPUS).await?;
        let before = cluster.resident_bytes()?;
        fleet.during(cluster.array_rate(HOLLOW_TASKS)).await?;
        per_task.record((cluster.resident_bytes()? - before) / f64::from(HOLLOW_TASKS));

        let killed = Instant::now();
        cluster.crash_and_restart().await?;
        cluster.expect_succeeded(HOLLOW_TASKS).await?;
        restart.record(killed.elapsed().as_secs_f64());
    }
    Ok(vec![
        Row::absolute(format!("Memory for each of {HOLLOW_TASKS} finished tasks"), &per_task, AtMost(64.0)),
        Row::absolute("Restart with them, from kill -9 to an answer", &restart, AtMost(1.0)),
    ])
}
