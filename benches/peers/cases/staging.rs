//! One large file's way up to the servers, on to a node, and back.

use std::{
    fs::File,
    io::{Read, Write},
    path::Path,
};

use anyhow::{Context, Result, ensure};
use muster_model::Size;

use crate::{
    muster::Cluster,
    report::{Row, Target::AtMost},
    series::{
        Series,
        Unit::{Bytes, BytesPerSecond},
    },
};

/// Unoptimised, the case is only being tried out.
const FILE: Size = Size(if cfg!(debug_assertions) { 256 << 20 } else { 2 << 30 });
const MEMORY_TARGET: f64 = (100 << 20) as f64;
const PIECE_BYTES: usize = 1 << 20;

pub async fn staging() -> Result<Vec<Row>> {
    let cluster = Cluster::with_agent(1).await?;
    let plain_write = write_noise(&cluster.path("in"))?;

    let submit = ["submit", "--hold", "--input", "in", "--output", "out", "--", "mv", "in", "out"];
    let (up, submitter) = cluster.run_measured(&submit).await?;
    let job = up.stdout.trim();
    let on_node = cluster.run(&["release", job]).await?.seconds + cluster.run(&["wait", job]).await?.seconds;
    let (down, fetcher) = cluster.run_measured(&["fetch", job]).await?;
    ensure!(are_equal(&cluster.path("in"), &cluster.path("main/0/out"))?, "the file came back changed");

    let [server, agent] = cluster.peak_resident_bytes()?;
    let peaks = [("`submit`", submitter), ("the server", server), ("the agent", agent), ("`fetch`", fetcher)];
    let memory = peaks.map(|(process, peak)| {
        let work = format!("Staging {FILE}: peak memory of {process}");
        Row::absolute(work, &Series::given(process, Bytes, peak), AtMost(MEMORY_TARGET))
    });
    let rate = |name, seconds| Series::given(name, BytesPerSecond, FILE.0 as f64 / seconds);
    let legs = [("up", up.seconds), ("to a node and back", on_node), ("down", down.seconds)];
    let speed = legs.map(|(leg, seconds)| {
        Row::compared(
            format!("Staging {FILE}: {leg}"),
            &rate(leg, seconds),
            &rate("a synced write", plain_write),
        )
    });
    Ok(memory.into_iter().chain(speed).collect())
}

/// Writes a file in which no block is like another, and returns how many seconds that took.
fn write_noise(path: &Path) -> Result<f64> {
    let mut piece = vec![0; PIECE_BYTES];
    fastrand::Rng::with_seed(1).fill(&mut piece);
    let (mut file, start) = (File::create(path)?, std::time::Instant::now());
    for number in 0..FILE.0 / PIECE_BYTES as u64 {
        piece[..8].copy_from_slice(&number.to_le_bytes());
        file.write_all(&piece)?;
    }
    file.sync_all()?;
    Ok(start.elapsed().as_secs_f64())
}

fn are_equal(one: &Path, other: &Path) -> Result<bool> {
    let mut files = [File::open(one)?, File::open(other).context("no file came back")?];
    let mut pieces = [vec![0; PIECE_BYTES], vec![0; PIECE_BYTES]];
    for _ in 0..FILE.0 / PIECE_BYTES as u64 {
        files.iter_mut().zip(&mut pieces).try_for_each(|(file, piece)| file.read_exact(piece))?;
        if pieces[0] != pieces[1] {
            return Ok(false);
        }
    }
    Ok(files[1].metadata()?.len() == FILE.0)
}
