//! Ten thousand hollow agents on three servers: at rest, and through a failover.

use std::time::{Duration, Instant};

use anyhow::Result;
use tokio::time::sleep;

use crate::{
    machine::Daemon,
    muster::{Cluster, Fleet},
    report::{Row, Target::AtMost},
    series::{
        Series,
        Unit::{Bytes, Cores, Count, Seconds},
    },
};

const SERVERS: usize = 3;
const AGENTS: usize = 10_000;
const CPUS_EACH: u32 = 64;
/// Three rounds of pings, and one of long polls.
const REST_BEFORE: Duration = Duration::from_secs(30);
/// Past the default node time-out, by when the new leader has given up any node that it is going to.
const REST_AFTER: Duration = Duration::from_secs(65);
const GIB: f64 = (1 << 30) as f64;

/// What a leader costs.
struct Cost {
    peak_bytes: f64,
    idle_cores: f64,
}

pub async fn fleet() -> Result<Vec<Row>> {
    let mut cluster = Cluster::start(SERVERS).await?;
    let alone = time_status(&cluster, "no agents").await?;
    let start = Instant::now();
    let mut fleet = Fleet::join(&cluster, AGENTS, CPUS_EACH).await?;
    Series::new("all have joined", Seconds).record(start.elapsed().as_secs_f64());
    let status = fleet.during(time_status(&cluster, "status")).await?;

    let mut leader = cluster.take_leader().await?;
    let first = fleet.during(rest("first leader", &leader, REST_BEFORE)).await?;

    let (start, mut back) = (Instant::now(), Series::new("all are back", Seconds));
    leader.kill()?;
    fleet.come_back().await?;
    back.record(start.elapsed().as_secs_f64());
    cluster.expect_connected(AGENTS).await?;

    let next = fleet.during(rest("next leader", cluster.leader_process().await?, REST_AFTER)).await?;
    let mut lost = Series::new("declared lost", Count);
    lost.record(cluster.losses()? as f64);

    let memory = Series::given("Muster", Bytes, first.peak_bytes.max(next.peak_bytes));
    let cpu = Series::given("Muster", Cores, first.idle_cores.max(next.idle_cores));
    Ok(vec![
        Row::absolute(format!("{AGENTS} agents: a leader's peak memory"), &memory, AtMost(GIB)),
        Row::absolute(format!("{AGENTS} agents: an idle leader's cpu"), &cpu, AtMost(0.1)),
        Row::absolute(format!("{AGENTS} agents: leader killed, to all back"), &back, AtMost(15.0)),
        Row::absolute(format!("{AGENTS} agents: declared lost"), &lost, AtMost(0.0)),
        Row::compared(format!("{AGENTS} agents: status"), &status, &alone),
    ])
}

/// `muster status` sums up every node, and every client of every server.
async fn time_status(cluster: &Cluster, name: &str) -> Result<Series> {
    let mut series = Series::new(name, Seconds);
    for _ in 0..super::ROUNDS {
        series.record(cluster.run(&["status"]).await?.seconds);
    }
    Ok(series)
}

/// Leaves the cluster alone for a `time`.
async fn rest(name: &str, leader: &Daemon, time: Duration) -> Result<Cost> {
    let (start, used_before) = (Instant::now(), leader.cpu_time()?);
    sleep(time).await;
    let idle_cores = (leader.cpu_time()? - used_before).div_duration_f64(start.elapsed());
    let peak_bytes = leader.peak_resident_bytes()?;
    Series::new(format!("{name}, idle"), Cores).record(idle_cores);
    Series::new(format!("{name}, peak memory"), Bytes).record(peak_bytes);
    Ok(Cost { peak_bytes, idle_cores })
}
