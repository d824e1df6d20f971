//! The scheduler by itself: what it makes of workload logs, and how fast it decides.

use std::{path::PathBuf, time::Instant};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::ROUNDS;
use crate::{
    backlog::{Backlog, NODES, SHAPES, USERS},
    report::{
        Row,
        Target::{AtLeast, AtMost},
    },
    series::{
        Series,
        Unit::{PerSecond, Ratio, Seconds},
    },
};

/// Names the folder of logs.
const TRACES: &str = "MUSTER_TRACES";
const KTH: &str = "KTH-SP2-1996-filtered.swf";
const OTHERS: [&str; 2] = ["HPC2N-2002-first3170.swf", "lublin_256.swf"];
/// Published for KTH: EASY with users' estimates, and the best result with true run times.
const PUBLISHED_EASY: f64 = 92.58;
const PUBLISHED_BEST: f64 = 49.85;
const JOBS: u64 = 100_000;
const CHURNED: u64 = 30_000;

struct Replay {
    slowdown: Series,
    longest_wait: Series,
    time: Series,
}

fn replay(log: &str, policy: &str, rounds: usize) -> Result<Replay> {
    let usual = || PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("../shared/traces");
    let path = std::env::var_os(TRACES).map_or_else(usual, PathBuf::from).join(log);
    let (mut time, mut figures) = (Series::new(format!("{log}, {policy}"), Seconds), Value::Null);
    for _ in 0..rounds {
        let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_muster"));
        let start = Instant::now();
        let output = command.args(["simulate", "--json", "--policy", policy]).arg(&path).output()?;
        time.record(start.elapsed().as_secs_f64());
        ensure!(
            output.status.success(),
            "{}set {TRACES} to the folder of logs",
            String::from_utf8_lossy(&output.stderr)
        );
        figures = serde_json::from_slice(&output.stdout)?;
    }
    let figure = |key: &str, unit| {
        anyhow::Ok(Series::given(policy, unit, figures[key].as_f64().context("no figure")?))
    };
    Ok(Replay {
        slowdown: figure("mean_bounded_slowdown", Ratio)?,
        longest_wait: figure("max_wait", Seconds)?,
        time,
    })
}

pub fn traces() -> Result<Vec<Row>> {
    let (easy, fair) = (replay(KTH, "easy", ROUNDS)?, replay(KTH, "fair", ROUNDS)?);
    let gap =
        Series::given("Muster", Ratio, (easy.slowdown.median().unwrap_or_default() - PUBLISHED_EASY).abs());
    let mut rows = vec![
        Row::absolute(format!("KTH, EASY: slowdown's distance from {PUBLISHED_EASY}"), &gap, AtMost(1.5)),
        Row::absolute("KTH: mean bounded slowdown", &fair.slowdown, AtMost(PUBLISHED_BEST))
            .beside(&fair.slowdown, &easy.slowdown),
        Row::relative("KTH: longest wait", &fair.longest_wait, &easy.longest_wait, AtMost(1.5)),
        Row::absolute("KTH: time to replay", &fair.time, AtMost(2.0)),
        Row::absolute("KTH, EASY: time to replay", &easy.time, AtMost(2.0)),
    ];
    for log in OTHERS {
        let (easy, fair) = (replay(log, "easy", 1)?, replay(log, "fair", 1)?);
        rows.push(Row::relative(format!("{log}: slowdown"), &fair.slowdown, &easy.slowdown, AtMost(0.7)));
    }
    Ok(rows)
}

pub fn placement() -> Result<Vec<Row>> {
    let series =
        |work| [JOBS, 10 * JOBS].map(|jobs| Series::new(format!("{work}, {jobs} waiting"), PerSecond));
    let (mut filling, mut churning) = (series("filling"), series("full"));
    for _ in 0..ROUNDS {
        for (at, jobs) in [JOBS, 10 * JOBS].into_iter().enumerate() {
            let mut backlog = Backlog::new(jobs)?;
            filling[at].record(backlog.fill().rate());
            backlog.submit(jobs - backlog.waiting())?;
            churning[at].record(backlog.churn(CHURNED)?.rate());
            ensure!(backlog.utilization() > 0.95, "speed was bought by leaving the cluster idle");
        }
    }
    Ok(vec![
        Row::absolute(
            format!("{NODES} nodes, {JOBS} jobs, {SHAPES} shapes, {USERS} users: placements"),
            &filling[0],
            AtLeast(100_000.0),
        ),
        Row::relative("The same with ten times the backlog", &filling[1], &filling[0], AtLeast(0.5)),
        Row::relative("Ten times the backlog, on the full cluster", &churning[1], &churning[0], AtLeast(0.5)),
    ])
}
