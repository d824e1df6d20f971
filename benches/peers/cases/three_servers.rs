//! Three servers, beside three etcd members.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use muster_model::JobId;
use nix::sys::signal::Signal;
use tokio::time::{sleep, timeout};

use super::{ROUNDS, SPAWNED_TASKS};
use crate::{
    etcd::{self, Etcd},
    load::IN_FLIGHT,
    machine::{CPUS, Daemon, NO_OP, PATIENCE},
    muster::{Cluster, no_op_job},
    peers::Peers,
    report::{
        Row,
        Target::{AtLeast, AtMost},
    },
    series::{
        Series,
        Unit::{Count, PerSecond, Seconds},
    },
};

const SERVERS: usize = 3;
/// Election time-outs are random, so failovers need more rounds.
const FAILOVERS: usize = 7;
/// A cluster is left alone for between once and twice this long, so that it has settled and the
/// fault falls anywhere between two heartbeats.
const SETTLING: Duration = Duration::from_millis(300);
/// A fraction of a second of pure computing, so that results keep coming and no task outlives the run.
const BUSY_SCRIPT: &str = "i=0; while [ $i -lt 200000 ]; do i=$((i + 1)); done";
/// Tasks that got less of the cpus than this did not saturate them.
const LEAST_BUSY_SHARE: f64 = 0.8;

pub async fn leader_killed(peers: &Peers) -> Result<Vec<Row>> {
    let (muster, etcd) = failovers(peers, Signal::SIGKILL).await?;
    Ok(vec![Row::relative("Leader killed, to the next write", &muster, &etcd, AtMost(0.25))])
}

pub async fn leader_frozen(peers: &Peers) -> Result<Vec<Row>> {
    let (muster, etcd) = failovers(peers, Signal::SIGSTOP).await?;
    Ok(vec![Row::relative("Leader frozen, to the next write", &muster, &etcd, AtMost(0.5))])
}

async fn failovers(peers: &Peers, fault: Signal) -> Result<(Series, Series)> {
    let (mut muster, mut etcd) = (Series::new("Muster", Seconds), Series::new(etcd::NAME, Seconds));
    for _ in 0..FAILOVERS {
        if let Some(program) = &peers.etcd {
            etcd.record(etcd_failover(Etcd::start(program).await?, fault).await?);
        }
        muster.record(muster_failover(Cluster::start(SERVERS).await?, fault).await?);
    }
    Ok((muster, etcd))
}

async fn etcd_failover(mut etcd: Etcd, fault: Signal) -> Result<f64> {
    let leader = etcd.take_leader().await?;
    let write = async || {
        etcd.write().await;
        Ok(())
    };
    let seconds = outage(leader, fault, write).await?;
    etcd.leader().await?;
    Ok(seconds)
}

async fn muster_failover(mut cluster: Cluster, fault: Signal) -> Result<f64> {
    let (leader, job) = (cluster.take_leader().await?, no_op_job());
    let write = async || Ok(cluster.client.submit(&job, None).await.map(drop)?);
    let seconds = outage(leader, fault, write).await?;
    cluster.leader().await?;
    cluster.expect_pending(2).await?;
    Ok(seconds)
}

/// Writes once to warm the client up, and once after the `fault`. Returns the seconds from the fault to
/// the second acknowledgement.
async fn outage(leader: Daemon, fault: Signal, write: impl AsyncFn() -> Result<()>) -> Result<f64> {
    let write = async || timeout(PATIENCE, write()).await.context("no write was acknowledged")?;
    write().await?;
    sleep(SETTLING.mul_f64(1.0 + fastrand::f64())).await;
    let start = Instant::now();
    leader.signal(fault)?;
    write().await?;
    Ok(start.elapsed().as_secs_f64())
}

pub async fn accept(peers: &Peers) -> Result<Vec<Row>> {
    let (mut muster, mut etcd) = (Series::new("Muster", PerSecond), Series::new(etcd::NAME, PerSecond));
    let same_bytes = serde_json::to_vec(&no_op_job())?;
    for _ in 0..ROUNDS {
        if let Some(program) = &peers.etcd {
            etcd.record(Etcd::start(program).await?.put_rate(&same_bytes).await?);
        }
        muster.record(Cluster::start(SERVERS).await?.accept_rate().await?);
    }
    let work = format!("Jobs accepted by three servers, {IN_FLIGHT} in flight");
    Ok(vec![Row::relative(work, &muster, &etcd, AtLeast(2.0))])
}

pub async fn spawn() -> Result<Vec<Row>> {
    let (mut one, mut three) =
        (Series::new("one server", PerSecond), Series::new("three servers", PerSecond));
    for _ in 0..ROUNDS {
        one.record(Cluster::with_agent(1).await?.array_rate(SPAWNED_TASKS).await?);
        three.record(Cluster::with_agent(SERVERS).await?.array_rate(SPAWNED_TASKS).await?);
    }
    Ok(vec![Row::relative(format!("{SPAWNED_TASKS} × {NO_OP}, three servers"), &three, &one, AtLeast(0.9))])
}

pub async fn saturation(time: Duration) -> Result<Vec<Row>> {
    let (cluster, mut elections) = (Cluster::with_agent(SERVERS).await?, Series::new("elections", Count));
    let before = cluster.term().await?;
    let share = keep_busy(&cluster, time).await?;
    elections.record((cluster.term().await? - before) as f64);
    ensure!(share >= LEAST_BUSY_SHARE, "tasks got only {:.0}% of the cpus", share * 100.0);
    let work = format!("Elections in {time:?} with tasks on {:.0}% of the cpus", share * 100.0);
    Ok(vec![Row::absolute(work, &elections, AtMost(0.0))])
}

/// Runs more tasks than can finish in the `time`. Returns the share of the cpus that they used.
async fn keep_busy(cluster: &Cluster, time: Duration) -> Result<f64> {
    let submitted = cluster.run(&["submit", "--count=10000000", "--", "sh", "-c", BUSY_SCRIPT]).await?;
    let job: JobId = submitted.stdout.trim().parse()?;
    sleep(time).await;
    cluster.client.cancel(job).await?;
    ensure!(cluster.client.wait(job, PATIENCE).await?.state.is_final(), "the cancelled job runs on");
    let used = Duration::from(cluster.client.job(job).await?.cpu_time);
    Ok(used.div_duration_f64(time) / CPUS as f64)
}
