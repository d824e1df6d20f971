//! Work that nothing else measures, at one size and at ten times that. What one item costs should stay level.

use std::fs;

use anyhow::{Result, ensure};
use futures_util::{StreamExt, TryStreamExt, stream};
use muster_model::Span;

use crate::{
    load::IN_FLIGHT,
    machine::NO_OP,
    muster::{Cluster, no_op_job},
    report::{Row, Target::AtMost},
    series::{Series, Unit::Seconds},
};

const SCALES: [u32; 2] = [1, 10];
/// How much dearer an item may be among ten times as many.
const GROWTH: f64 = 2.0;

/// Each workload's items at the smaller size.
const CHAIN_GROUPS: u32 = 10_000;
const JOINED_GROUPS: u32 = 300;
const JOBS: u32 = 2_000;
const TIME_LIMITS: u32 = 200;
const OUTPUT_MIB: u32 = 30;
const FILES: u32 = 500;

/// What was timed, among how many items, and its seconds.
type Timing = (&'static str, u32, f64);

pub async fn scale() -> Result<Vec<Row>> {
    let (small, large) = (at(SCALES[0]).await?, at(SCALES[1]).await?);
    let each = |(_, items, seconds): Timing| {
        Series::given(format!("among {items}"), Seconds, seconds / f64::from(items))
    };
    let row = |(small, large @ (work, items, _)): (Timing, Timing)| {
        Row::relative(format!("{work}, among {items}"), &each(large), &each(small), AtMost(GROWTH))
    };
    Ok(small.into_iter().zip(large).map(row).collect())
}

async fn at(scale: u32) -> Result<Vec<Timing>> {
    let workloads = [
        chain(CHAIN_GROUPS * scale).await?,
        join(JOINED_GROUPS * scale).await?,
        many_jobs(JOBS * scale).await?,
        time_limits(TIME_LIMITS * scale).await?,
        output(OUTPUT_MIB * scale).await?,
        files(FILES * scale).await?,
    ];
    Ok(workloads.concat())
}

/// Times commands in turn. `IDS` stands for the id of a job for each item.
async fn time(cluster: &Cluster, items: u32, commands: &[(&'static str, &str)]) -> Result<Vec<Timing>> {
    let mut timings = Vec::new();
    for &(work, command) in commands {
        let ids = || Vec::from_iter((1..=items).map(|id| id.to_string())).join(" ");
        let command = command.strip_suffix("IDS").map_or(command.into(), |verb| format!("{verb}{}", ids()));
        let seconds = cluster.run(&Vec::from_iter(command.split(' '))).await?.seconds;
        Series::new(work, Seconds).record(seconds);
        timings.push((work, items, seconds));
    }
    Ok(timings)
}

/// A long pipeline that never runs.
async fn chain(groups: u32) -> Result<Vec<Timing>> {
    let cluster = Cluster::start(1).await?;
    cluster.write_chain(groups)?;
    let commands = [
        ("A group: submit", "submit chain.toml"),
        ("A group: job --json", "job 1 --json"),
        ("A group: cancel", "cancel 1"),
        ("A group: retry", "retry 1"),
    ];
    let timings = time(&cluster, groups, &commands).await?;
    cluster.expect_pending(groups.into()).await?;
    Ok(timings)
}

/// One group that follows all the others task by task.
async fn join(groups: u32) -> Result<Vec<Timing>> {
    let cluster = Cluster::with_agent(1).await?;
    let group = |name: &str| format!("[groups.{name}]\ncommand = ['{NO_OP}']\n");
    let names = Vec::from_iter((0..groups).map(|number| format!("part{number}")));
    let parts: String = names.iter().map(|name| group(name)).collect();
    fs::write(cluster.path("join.toml"), format!("{parts}{}after_each = {names:?}\n", group("join")))?;
    let timings =
        time(&cluster, groups, &[("A group that is joined: run", "submit --wait join.toml")]).await?;
    cluster.expect_succeeded(groups + 1).await?;
    Ok(timings)
}

async fn many_jobs(jobs: u32) -> Result<Vec<Timing>> {
    let cluster = Cluster::start(1).await?;
    submit(&cluster, jobs, |_| None).await?;
    let commands = [
        ("A job: list", "jobs --limit all"),
        ("A job: hold", "hold IDS"),
        ("A job: cancel", "cancel IDS"),
        ("A finished job: list", "jobs --all --limit all"),
        ("A finished job: events", "events --since 1d"),
        ("A finished job: backup", "cluster backup saved"),
    ];
    let timings = time(&cluster, jobs, &commands).await?;
    cluster.expect_pending(0).await?;
    Ok(timings)
}

/// Jobs of which no two have the same time limit.
async fn time_limits(jobs: u32) -> Result<Vec<Timing>> {
    let cluster = Cluster::with_agent(1).await?;
    cluster.run(&["node", "drain", "agent-0"]).await?;
    submit(&cluster, jobs, |number| Some(Span::seconds(60 + u64::from(number)))).await?;
    cluster.run(&["node", "resume", "agent-0"]).await?;
    time(&cluster, jobs, &[("A job with its own time limit: run", "wait IDS")]).await
}

async fn submit(cluster: &Cluster, jobs: u32, limit: impl Fn(u32) -> Option<Span>) -> Result<()> {
    let submit = async |number| {
        let mut job = no_op_job();
        job.groups.0[0].1.time = limit(number);
        cluster.client.submit(&job, None).await.map(drop)
    };
    Ok(stream::iter(0..jobs).map(&submit).buffer_unordered(IN_FLIGHT).try_collect::<()>().await?)
}

async fn output(mib: u32) -> Result<Vec<Timing>> {
    let cluster = Cluster::with_agent(1).await?;
    cluster.run(&["submit", "--wait", "--", "head", "-c", &format!("{mib}M"), "/dev/zero"]).await?;
    let logs = cluster.run(&["logs", "1"]).await?;
    ensure!(
        logs.stdout.len() == (mib as usize) << 20,
        "`logs` gave {} bytes of {mib} MiB",
        logs.stdout.len()
    );
    Ok(vec![("A MiB of output: logs", mib, logs.seconds)])
}

async fn files(files: u32) -> Result<Vec<Timing>> {
    let cluster = Cluster::with_agent(1).await?;
    fs::create_dir(cluster.path("in"))?;
    (0..files).try_for_each(|number| fs::write(cluster.path(&format!("in/{number}")), number.to_string()))?;
    let commands = [
        ("A small file: to a node and back", "submit --wait --input in --output out -- cp -r in out"),
        ("A small file: fetch", "fetch 1 --to got"),
    ];
    let timings = time(&cluster, files, &commands).await?;
    let fetched = fs::read_dir(cluster.path("got/main/0/out"))?.count();
    ensure!(fetched == files as usize, "{fetched} files of {files} came back");
    Ok(timings)
}
