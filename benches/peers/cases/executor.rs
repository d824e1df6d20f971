//! Python's functions in warm workers, beside Dask.

use std::path::Path;

use anyhow::{Context, Result};
use muster_client::CLUSTER_FILE;

use super::ROUNDS;
use crate::{
    machine,
    muster::Cluster,
    peers::Peers,
    report::{
        Row,
        Target::{AtLeast, AtMost},
    },
    series::{
        Series,
        Unit::{PerSecond, Seconds},
    },
};

const CALLS: u32 = 10_000;
const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/peers/executors.py");
const PACKAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/python");

struct Contender {
    map: Series,
    call: Series,
}

pub async fn executor(peers: &Peers) -> Result<Vec<Row>> {
    let [mut muster, mut dask] = ["Muster", "Dask"]
        .map(|name| Contender { map: Series::new(name, PerSecond), call: Series::new(name, Seconds) });
    if let Some(python) = &peers.dask {
        for _ in 0..ROUNDS {
            let cluster = Cluster::with_agent(1).await?;
            muster.run(python, &["muster", &cluster.path(CLUSTER_FILE).to_string_lossy()]).await?;
            drop(cluster);
            dask.run(python, &["dask"]).await?;
        }
    }
    Ok(vec![
        Row::relative(
            format!("Executor.map of {CALLS} small functions"),
            &muster.map,
            &dask.map,
            AtLeast(2.0),
        ),
        Row::relative("one function, submit to result", &muster.call, &dask.call, AtMost(1.0)),
    ])
}

impl Contender {
    async fn run(&mut self, python: &Path, arguments: &[&str]) -> Result<()> {
        let folder = machine::scratch()?;
        let mut command = machine::command(python, &folder);
        command.env("PYTHONPATH", PACKAGE).env("MUSTER_PROGRAM", env!("CARGO_BIN_EXE_muster"));
        command.arg(SCRIPT).arg(CALLS.to_string());
        let printed = machine::run(command, arguments).await?.stdout;
        let (rate, seconds) = printed.trim().split_once(' ').context("the script printed no figures")?;
        self.map.record(rate.parse()?);
        self.call.record(seconds.parse()?);
        Ok(())
    }
}
