//! Dispatch to volunteers' hosts, and what comes of a job when some of them cheat.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use muster_model::{Cpus, GroupSpec, JobSpec, Resources, Size, Span, Timestamp, wire::Hello};
use muster_sim::{Crowd, Policy, Rig};
use tokio::time::{sleep, timeout};

use crate::{
    muster::{Cluster, Fleet, no_op_job},
    report::{
        Row,
        Target::{AtLeast, AtMost},
    },
    series::{
        Series,
        Unit::{Count, PerSecond, Ratio, Seconds},
    },
};

const HOSTS: usize = 10_000;
const CPUS_EACH: u32 = 4;
/// So many tasks still wait when the timed ones have finished.
const WAITING: u32 = 1_000_000;
const TIMED: u32 = 200_000;
/// What the timed ones would take at a twentieth of the target.
const LONGEST: Duration = Duration::from_secs(400);
/// Anderson, Korpela and Walton (2005), on three computers of that time.
const BOINC_PER_SECOND: f64 = 273.0;
/// The million, as jobs that each ask for one of so many amounts of memory.
const JOBS: u32 = 10_000;
const KINDS: u32 = 100;
const SEARCHES: u32 = 101;
const CROWD: Crowd = Crowd { owners: 100, tasks: 50_000, is_adaptive: false, seed: 1 };

fn job(tasks: u32, memory: Option<Size>) -> JobSpec {
    let mut spec = no_op_job();
    let group = &mut spec.groups.0[0].1;
    *group = GroupSpec { count: Some(tasks), memory, volunteers: Some(true), ..group.clone() };
    spec
}

pub async fn dispatch() -> Result<Vec<Row>> {
    let (rate, published) =
        (rate().await?, Series::given("BOINC's published figure, not run here", PerSecond, BOINC_PER_SECOND));
    let work = format!("Replicas dispatched to {HOSTS} hosts and validated, a million waiting");
    let search = format!("A host finds its one task in a million ({JOBS} jobs of {KINDS} kinds)");
    Ok(vec![
        Row::absolute(work, &rate, AtLeast(20_000.0)).beside(&rate, &published),
        Row::absolute(search, &search_time()?, AtMost(0.001)),
    ])
}

/// Counts only the two replicas of each task that has succeeded, and none that is still out.
async fn rate() -> Result<Series> {
    let cluster = Cluster::start(Fleet::SERVERS).await?;
    let mut fleet = Fleet::of_volunteers(&cluster, HOSTS, CPUS_EACH).await?;
    let measure = async {
        let start = Instant::now();
        let id = cluster.client.submit(&job(WAITING + 2 * TIMED, None), None).await?.id;
        loop {
            sleep(Duration::from_millis(100)).await;
            let tasks = cluster.client.job(id).await?.summary.tasks;
            ensure!(tasks.failed == 0 && tasks.pending >= WAITING.into(), "the tasks are {tasks:?}");
            if tasks.succeeded >= TIMED.into() {
                return anyhow::Ok(2.0 * tasks.succeeded as f64 / start.elapsed().as_secs_f64());
            }
        }
    };
    let measure = async { timeout(LONGEST, measure).await.context("dispatch has stalled")? };
    let mut rate = Series::new("Muster", PerSecond);
    rate.record(fleet.during(measure).await?);
    Ok(rate)
}

/// The round that follows a small host's joining, with the ledger's check of what it proposes.
fn search_time() -> Result<Series> {
    let mut rig = Rig::new(Policy::Fair, Default::default(), Timestamp(0))?;
    let (long, small) = (Span::seconds(3_600), Size(1 << 30));
    for number in 0..JOBS {
        let memory = Size(small.0 * u64::from(2 + number % KINDS));
        rig.submit(Rig::ADMIN, job(WAITING / JOBS, Some(memory)), long)?;
    }
    let mut times = Vec::new();
    for number in 0..SEARCHES {
        let needle = rig.submit(Rig::ADMIN, job(1, Some(small)), long)?;
        rig.settle();
        let (name, capacity) = (format!("host{number}"), Resources::new(Cpus::ONE, small));
        let host = rig.add_host(&name, Hello { name: name.clone(), capacity, ..Hello::default() })?;
        let start = Instant::now();
        rig.round();
        times.push(start.elapsed().as_secs_f64());
        ensure!(rig.ledger.running(needle).any(|(node, _)| node == host), "the host did not find the task");
        rig.apply(muster_ledger::Command::RemoveNode { node: host, force: true })?;
        rig.apply(muster_ledger::Command::Cancel(needle))?;
    }
    Ok(Series::given("Muster", Seconds, crate::series::median(times).unwrap_or(f64::NAN)))
}

pub fn cheats() -> Result<Vec<Row>> {
    let (full, adaptive) = (CROWD.work()?, Crowd { is_adaptive: true, ..CROWD }.work()?);
    eprintln!("  by default {full:?}, and with `adaptive` {adaptive:?}");
    let (tasks, crowd) = (f64::from(CROWD.tasks), format!("{} volunteers, a tenth wrong", CROWD.owners));
    let row = |what, unit, value, most| {
        Row::absolute(format!("{crowd}: {what}"), &Series::given("Muster", unit, value), AtMost(most))
    };
    Ok(vec![
        row("wrong results accepted", Count, full.wrong as f64, 0.0),
        row("runs for each task, adaptive", Ratio, adaptive.runs as f64 / tasks, 1.25),
        row("wrong in a million, adaptive", Count, adaptive.wrong as f64 / tasks * 1e6, 1_000.0),
    ])
}
