//! Which peers this machine has.

use std::{
    env,
    path::{Path, PathBuf},
};

use anyhow::Result;
use nix::unistd::Uid;

use crate::{hyperqueue::Release, machine};

const TORCH_VARIABLE: &str = "MUSTER_TORCH_PYTHON";
const DASK_VARIABLE: &str = "MUSTER_DASK_PYTHON";
/// Where Debian has them. Those on PATH may be Muster's links.
const SLURM_COMMANDS: &str = "/usr/bin";
const SLURM_DAEMON: &str = "/usr/sbin/slurmctld";

pub struct Peers {
    pub hyperqueue: Vec<Release>,
    pub etcd: Option<PathBuf>,
    /// A Python that has PyTorch.
    pub torch: Option<PathBuf>,
    /// A Python that has Dask, and so cloudpickle.
    pub dask: Option<PathBuf>,
    /// The folder of Slurm's commands, if its daemons can be run.
    pub slurm: Option<PathBuf>,
    /// How each peer was run, or why it was left out.
    pub notices: Vec<String>,
}

impl Peers {
    /// `isolation` says whether this process has a network of its own.
    pub async fn find(isolation: Result<()>) -> Result<Self> {
        let hyperqueue = if isolation.is_ok() { Release::on_path().await? } else { Vec::new() };
        let can_run = isolation.is_ok() && Uid::effective().is_root() && Path::new(SLURM_DAEMON).exists();
        let slurm = can_run.then(|| SLURM_COMMANDS.into());
        let etcd = machine::on_path("etcd").next();
        let torch = env::var_os(TORCH_VARIABLE).map(PathBuf::from);
        let mut notices = vec![hyperqueue_notice(&hyperqueue, isolation), etcd_notice(etcd.as_ref()).await?];
        notices.extend(torch.is_none().then(|| format!("PyTorch is left out: {TORCH_VARIABLE} is not set.")));
        let dask = env::var_os(DASK_VARIABLE).map(PathBuf::from);
        notices.extend(
            dask.is_none().then(|| format!("The executors are left out: {DASK_VARIABLE} is not set.")),
        );
        notices.push(match slurm {
            Some(_) => "Found Slurm: one node, default scheduling, no accounting.".into(),
            None => format!("Slurm is left out: it needs {SLURM_DAEMON}, root and a private network."),
        });
        Ok(Self { hyperqueue, etcd, torch, dask, slurm, notices })
    }
}

fn hyperqueue_notice(releases: &[Release], isolation: Result<()>) -> String {
    let why = match isolation {
        Err(error) => format!("it listens on every interface, and there is no private network ({error:#})"),
        Ok(()) if releases.is_empty() => "there is no `hq` on PATH".into(),
        Ok(()) => {
            let names: Vec<_> = releases.iter().map(|release| release.name.as_str()).collect();
            return format!(
                "Found {}: journal on, output discarded, the fastest shown.",
                names.join(" and ")
            );
        }
    };
    format!("HyperQueue is left out: {why}. Its reference figures are scaled by this run's spawn loop.")
}

async fn etcd_notice(program: Option<&PathBuf>) -> Result<String> {
    Ok(match program {
        Some(program) => {
            format!("Found {}: three members, default settings.", machine::version(program).await?)
        }
        None => "etcd is left out: there is no `etcd` on PATH.".into(),
    })
}
