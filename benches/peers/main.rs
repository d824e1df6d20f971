//! Measures Muster beside its peers, in one run on two cpus, and says which targets are met.
//!
//! `cargo bench` runs the usual cases, and `cargo bench -- NAME...` those named. HyperQueue and etcd
//! take part if `hq` and `etcd` are on PATH, and PyTorch if `MUSTER_TORCH_PYTHON` is a Python that has
//! it, as Dask does with `MUSTER_DASK_PYTHON`. The table goes to stdout, and each run's figure to stderr.
//! A missed target is a result. Only work that could not be done, or was not, fails the command.

mod backlog;
mod cases;
mod etcd;
mod floor;
mod hyperqueue;
mod load;
mod machine;
mod muster;
mod peers;
mod report;
mod series;
mod topologies;

use anyhow::{Result, bail, ensure};
use tokio::signal::unix::{SignalKind, signal};

use crate::{cases::Case, peers::Peers};

fn main() -> Result<()> {
    muster::crew::serve_if_ordered()?;
    muster::member::serve_if_ordered()?;
    // Cargo adds `--bench` to the user's words.
    let names: Vec<_> = std::env::args().skip(1).filter(|word| word != "--bench").collect();
    let cases = cases::select(&names)?;
    let isolation = machine::network::isolate();
    machine::prepare()?;
    // One thread, so that the load takes as little as it can from what is measured.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(async {
        let (mut interrupt, mut terminate) =
            (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
        let peers = Peers::find(isolation).await?;
        // Dropping a case stops its daemons and deletes their data.
        tokio::select! {
            outcome = run(&cases, &peers) => outcome,
            _ = interrupt.recv() => bail!("interrupted"),
            _ = terminate.recv() => bail!("terminated"),
        }
    })
}

async fn run(cases: &[Case], peers: &Peers) -> Result<()> {
    let (mut rows, mut failed) = (Vec::new(), Vec::new());
    for case in cases {
        eprintln!("{}", case.name);
        match case.run(peers).await {
            Ok(measured) => rows.extend(measured),
            Err(error) => {
                eprintln!("  failed: {error:#}");
                failed.push(case.name);
            }
        }
    }
    println!("\n{}", report::table(&rows));
    peers.notices.iter().for_each(|notice| println!("{notice}"));
    ensure!(failed.is_empty(), "these cases failed: {}", failed.join(", "));
    Ok(())
}
