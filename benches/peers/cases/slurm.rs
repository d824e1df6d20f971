//! Slurm's commands on Muster, beside Slurm's own.

use std::{
    path::{Path, PathBuf},
    process::Command,
    time::Instant,
};

use anyhow::{Context, Result, ensure};
use futures_util::{StreamExt, TryStreamExt, stream};
use muster_client::{CLUSTER_FILE, CLUSTER_FILE_VARIABLE};
use muster_model::{GroupSpec, Groups, JobSpec};
use tempfile::TempDir;

use super::ROUNDS;
use crate::{
    load::IN_FLIGHT,
    machine::{self, CPUS, Daemon, Finished, NO_OP},
    muster::Cluster,
    peers::Peers,
    report::{
        Row,
        Target::{AtLeast, AtMost},
    },
    series::{
        Series,
        Unit::{PerSecond, Seconds},
        median,
    },
};

const SUBMISSIONS: usize = 500;
const LAUNCHES: usize = 15;
/// A debug build only shows that the case works.
const BACKLOG: usize = if cfg!(debug_assertions) { 12_000 } else { 100_000 };
const REAL_SLURM: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/slurm/real-slurm.sh");

/// Where one contender's commands are, and how they find its cluster.
struct Commands {
    programs: PathBuf,
    folder: PathBuf,
    setting: (&'static str, PathBuf),
}

impl Commands {
    async fn of_muster(cluster: &Cluster) -> Result<Self> {
        cluster.run(&["slurm", "install", "links"]).await?;
        cluster.run(&["queue", "set", "main"]).await?;
        let setting = (CLUSTER_FILE_VARIABLE, cluster.path(CLUSTER_FILE));
        Ok(Self { programs: cluster.path("links"), folder: cluster.path(""), setting })
    }

    async fn of_slurm(programs: &Path, folder: &TempDir) -> Result<(Self, Daemon)> {
        let mut script = machine::command(REAL_SLURM, folder);
        let mut daemon = Daemon::start(script.arg(folder.path()).arg(CPUS.to_string()))?;
        daemon.until_it_prints("Slurm is ready").await?;
        let setting = ("SLURM_CONF", folder.path().join("slurm.conf"));
        Ok((Self { programs: programs.into(), folder: folder.path().into(), setting }, daemon))
    }

    async fn run(&self, program: &str, arguments: &[&str]) -> Result<Finished> {
        let mut command: Command = machine::command(self.programs.join(program), &self.folder);
        command.env(self.setting.0, &self.setting.1).env("USER", "bench");
        machine::run(command, arguments).await
    }

    async fn expect_listed(&self, jobs: usize) -> Result<f64> {
        let Finished { stdout, seconds } = self.run("squeue", &[]).await?;
        let listed = stdout.lines().count() - 1;
        ensure!(listed == jobs, "squeue lists {listed} jobs of {jobs}");
        Ok(seconds)
    }

    /// The median time of `srun`, and then the rate of `sbatch`, one call at a time. The jobs are
    /// held, so that neither contender spends its cpus on running them.
    async fn measure(&self, launch: &mut Series, rate: &mut Series) -> Result<()> {
        let mut seconds = Vec::new();
        for _ in 0..LAUNCHES {
            seconds.push(self.run("srun", &["-p", "main", NO_OP]).await?.seconds);
        }
        launch.record(median(seconds).context("nothing was launched")?);

        std::fs::write(self.folder.join("job.sh"), format!("#!/bin/sh\n#SBATCH -p main --hold\n{NO_OP}\n"))?;
        let start = Instant::now();
        for _ in 0..SUBMISSIONS {
            self.run("sbatch", &["job.sh"]).await?;
        }
        rate.record(SUBMISSIONS as f64 / start.elapsed().as_secs_f64());
        self.expect_listed(SUBMISSIONS).await.map(drop)
    }
}

pub async fn slurm(peers: &Peers) -> Result<Vec<Row>> {
    let mut launches = ["Muster, srun", "Slurm, srun"].map(|name| Series::new(name, Seconds));
    let mut rates = ["Muster, sbatch", "Slurm, sbatch"].map(|name| Series::new(name, PerSecond));
    for _ in 0..ROUNDS {
        let cluster = Cluster::with_agent(1).await?;
        Commands::of_muster(&cluster).await?.measure(&mut launches[0], &mut rates[0]).await?;
        drop(cluster);
        if let Some(programs) = &peers.slurm {
            let folder = machine::scratch()?;
            let (commands, _daemons) = Commands::of_slurm(programs, &folder).await?;
            commands.measure(&mut launches[1], &mut rates[1]).await?;
        }
    }
    Ok(vec![
        Row::relative("sbatch, one call at a time", &rates[0], &rates[1], AtLeast(2.0)),
        Row::relative(format!("srun {NO_OP}"), &launches[0], &launches[1], AtMost(0.25)),
        Row::absolute(format!("squeue over {BACKLOG} jobs"), &listing().await?, AtMost(0.5)),
    ])
}

async fn listing() -> Result<Series> {
    let cluster = Cluster::start(1).await?;
    let group = GroupSpec { command: muster_model::Command::Shell(NO_OP.into()), ..GroupSpec::default() };
    let job = JobSpec { groups: Groups(vec![("main".into(), group)]), ..JobSpec::default() };
    let submit = async |number| {
        let job = JobSpec { name: Some(format!("job-{number}")), ..job.clone() };
        cluster.client.submit(&job, None).await.map(drop)
    };
    stream::iter(0..BACKLOG).map(submit).buffer_unordered(IN_FLIGHT).try_collect::<()>().await?;
    let (commands, mut seconds) =
        (Commands::of_muster(&cluster).await?, Series::new("Muster, squeue", Seconds));
    for _ in 0..ROUNDS {
        seconds.record(commands.expect_listed(BACKLOG).await?);
    }
    Ok(seconds)
}
