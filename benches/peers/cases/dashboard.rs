//! The dashboard on a large cluster: how soon its pages are useful, and what open ones cost.
//!
//! Browsers run on users' machines, so none runs while throughput is measured. The calls that each page
//! made in a real one are played again in its place, through a real `muster dashboard`.

use std::{path::Path, process::Command, time::Duration};

use anyhow::{Context, Result, ensure};
use futures_util::future::try_join_all;
use muster_model::{JobId, JobSpec};
use serde::Deserialize;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    time::{Instant, sleep_until},
};

use super::ROUNDS;
use crate::{
    load::IN_FLIGHT,
    machine::{self, NO_OP, PATIENCE},
    muster::{Cluster, Fleet, no_op_job},
    report::{
        Row,
        Target::{AtLeast, AtMost},
    },
    series::{
        Series,
        Unit::{PerSecond, Seconds},
    },
};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
const NODES: usize = 10_000;
const CPUS_EACH: u32 = 4;
/// Half of them have finished, and half are held.
const JOBS: usize = 100_000;
const TASKS: u32 = 1_000_000;
const DASHBOARDS: usize = 10;

/// What `dashboard.js` saw of one page.
#[derive(Deserialize)]
struct Visit {
    name: String,
    /// The seconds until it was useful, each time that it was opened.
    loads: Vec<f64>,
    /// The seconds that it then stayed open, and when in them it asked for which URL.
    watched: f64,
    calls: Vec<(f64, String)>,
}

pub async fn dashboard() -> Result<Vec<Row>> {
    if !Path::new(ROOT).join("node_modules/playwright-core").exists() {
        eprintln!("  left out: it needs Node.js, Chromium and `npm ci`");
        return Ok(vec![Row::absolute("dashboard", &Series::new("Muster", Seconds), AtMost(1.0))]);
    }
    let cluster = Cluster::start(Fleet::SERVERS).await?;
    let mut fleet = Fleet::join(&cluster, NODES, CPUS_EACH).await?;
    fleet.during(measure(&cluster)).await
}

async fn measure(cluster: &Cluster) -> Result<Vec<Row>> {
    let (array, _) = run_array(cluster).await?;
    let waiting = fill(cluster).await?;
    let (_dashboard, url) = cluster.dashboard().await?;
    let mut node = Command::new("node");
    node.current_dir(ROOT);
    let words = ["benches/peers/dashboard.js", &url, &array, &waiting.to_string()];
    let visits: Vec<Visit> =
        serde_json::from_str(&machine::run_within(2 * PATIENCE, node, &words).await?.stdout)?;

    let mut rows = Vec::from_iter(visits.iter().map(|visit| {
        let mut loads = Series::new(&visit.name, Seconds);
        visit.loads.iter().for_each(|&seconds| loads.record(seconds));
        Row::absolute(format!("dashboard, {NODES} nodes, {JOBS} jobs: {}", visit.name), &loads, AtMost(1.0))
    }));
    let (mut alone, mut watched) = (Series::new("none open", PerSecond), Series::new("Muster", PerSecond));
    for _ in 0..ROUNDS {
        alone.record(run_array(cluster).await?.1);
        // Every page once, and the overview again.
        let open = visits.iter().cycle().take(DASHBOARDS).map(replay);
        tokio::select! {
            run = run_array(cluster) => watched.record(run?.1),
            failed = try_join_all(open) => drop(failed?),
        }
    }
    rows.push(Row::relative(
        format!("{TASKS} hollow tasks, {DASHBOARDS} dashboards open"),
        &watched,
        &alone,
        AtLeast(0.95),
    ));
    Ok(rows)
}

/// The job's id, and its tasks a second.
async fn run_array(cluster: &Cluster) -> Result<(String, f64)> {
    let run = cluster.run(&["submit", "--wait", &format!("--count={TASKS}"), "--", NO_OP]).await?;
    Ok((run.stdout.trim().into(), f64::from(TASKS) / run.seconds))
}

/// Submits the jobs, of which only the oldest is a needle, and returns one that waits.
async fn fill(cluster: &Cluster) -> Result<JobId> {
    let submit = async |name: String, hold: bool| {
        let job = JobSpec { name: Some(name), hold: Some(hold), ..no_op_job() };
        anyhow::Ok(cluster.client.submit(&job, None).await?.id)
    };
    let needle = submit("needle".into(), true).await?;
    let submit_share = async |first: usize| {
        for number in (first..JOBS).step_by(IN_FLIGHT) {
            submit(format!("sweep-{number}"), number.is_multiple_of(2)).await?;
        }
        anyhow::Ok(())
    };
    try_join_all((1..=IN_FLIGHT).map(submit_share)).await?;
    Ok(needle)
}

/// Makes a page's calls at their times, over and over, until one fails.
async fn replay(visit: &Visit) -> Result<()> {
    ensure!(!visit.calls.is_empty(), "the page {} is not live", visit.name);
    loop {
        let start = Instant::now();
        let at = |seconds| sleep_until(start + Duration::from_secs_f64(seconds));
        let call = async |(seconds, url): &(f64, String)| {
            at(*seconds).await;
            get(url).await
        };
        try_join_all(visit.calls.iter().map(call)).await?;
        at(visit.watched).await;
    }
}

async fn get(url: &str) -> Result<()> {
    let (host, path) =
        url.strip_prefix("http://").and_then(|rest| rest.split_once('/')).context("not a URL")?;
    let (mut stream, mut answer) = (TcpStream::connect(host).await?, Vec::new());
    stream
        .write_all(format!("GET /{path} HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\n\r\n").as_bytes())
        .await?;
    stream.read_to_end(&mut answer).await?;
    ensure!(answer.starts_with(b"HTTP/1.1 200"), "{path}: {}", String::from_utf8_lossy(&answer));
    Ok(())
}
