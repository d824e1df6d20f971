//! Gangs: starting, barriers beside PyTorch's `TCPStore`, and news of a member's exit.

use std::{env, path::Path, time::Duration};

use anyhow::{Context, Result, ensure};
use muster_model::{
    Command, JobId, JobKind, JobSpec,
    api::{State, TasksQuery},
};

use super::ROUNDS;
use crate::{
    machine::{self, PATIENCE},
    muster::{
        Cluster, Fleet,
        member::{self, BARRIERS, MEMBER_VARIABLE, Times},
        no_op_job,
    },
    peers::Peers,
    report::{Row, Target::AtMost},
    series::{Series, Unit::Seconds},
};

const AGENTS: u32 = 4;
const MEMBERS: u32 = 64;
const HOLLOW_AGENTS: u32 = 64;
const HOLLOW_MEMBERS: u32 = 4_096;
const TCP_STORE: &str = include_str!("../tcp_store.py");

pub async fn native(peers: &Peers) -> Result<Vec<Row>> {
    let [mut start, mut barrier, mut news, mut store] =
        ["submit to registered", "barrier", "news of an exit", "TCPStore"]
            .map(|name| Series::new(name, Seconds));
    let mut job = gang(MEMBERS);
    job.groups.0[0].1.command = Command::Program(vec![env::current_exe()?.into_os_string().into()]);
    job.env.0.insert(MEMBER_VARIABLE.into(), "1".into());
    for _ in 0..ROUNDS {
        let mut cluster = Cluster::start(1).await?;
        for _ in 0..AGENTS {
            cluster.add_agent(MEMBERS / AGENTS).await?;
        }
        // The first run warms the runners.
        run(&cluster, &job).await?;
        let submitted = member::now();
        let id = run(&cluster, &job).await?;
        let printed = cluster.run(&["logs", &id.to_string()]).await?.stdout;
        let times: Vec<Times> = printed.lines().map(serde_json::from_str).collect::<Result<_, _>>()?;
        ensure!(times.len() == MEMBERS as usize, "{} members told their times", times.len());
        let greatest = |of: fn(&Times) -> f64| times.iter().map(of).fold(0.0, f64::max);
        start.record(greatest(|it| it.registered) - submitted);
        barrier.record(greatest(|it| it.each_barrier));
        news.record(greatest(|it| it.parted) - times[0].parted);
        drop(cluster);
        if let Some(python) = &peers.torch {
            store.record(tcp_store(python).await?);
        }
    }
    let work = |what| format!("gang of {MEMBERS} on {AGENTS} agents: {what}");
    Ok(vec![
        Row::absolute(work("submit to all registered"), &start, AtMost(0.150)),
        Row::absolute(work("a barrier"), &barrier, AtMost(0.005)).beside(&barrier, &store),
        Row::absolute(work("an exit, to all waiters told"), &news, AtMost(0.100)),
    ])
}

pub async fn hollow() -> Result<Vec<Row>> {
    let mut barrier = Series::new("barrier", Seconds);
    for _ in 0..ROUNDS {
        let cluster = Cluster::start(1).await?;
        let mut fleet = Fleet::join(&cluster, HOLLOW_AGENTS as usize, HOLLOW_MEMBERS / HOLLOW_AGENTS).await?;
        let id = fleet.during(run(&cluster, &gang(HOLLOW_MEMBERS))).await?;
        let tasks = cluster.client.tasks(id, &TasksQuery::default()).await?;
        let ran =
            tasks.iter().flat_map(|task| &task.attempts).filter_map(|it| Some(it.finished? - it.started));
        barrier.record((Duration::from(ran.max().context("no member ran")?) / BARRIERS).as_secs_f64());
    }
    let work = format!("gang of {HOLLOW_MEMBERS} on {HOLLOW_AGENTS} hollow agents: a barrier");
    Ok(vec![Row::absolute(work, &barrier, AtMost(0.050))])
}

fn gang(members: u32) -> JobSpec {
    let mut job = JobSpec { kind: JobKind::Gang, ..no_op_job() };
    job.groups.0[0].1.count = Some(members);
    job
}

async fn run(cluster: &Cluster, job: &JobSpec) -> Result<JobId> {
    let id = cluster.client.submit(job, None).await?.id;
    let state = cluster.client.wait(id, PATIENCE).await?.state;
    ensure!(state == State::Succeeded, "the gang is {}", state.as_str());
    Ok(id)
}

async fn tcp_store(python: &Path) -> Result<f64> {
    let (folder, members, barriers) = (machine::scratch()?, MEMBERS.to_string(), BARRIERS.to_string());
    let finished =
        machine::run(machine::command(python, &folder), &["-c", TCP_STORE, &members, &barriers]).await?;
    Ok(finished.stdout.trim().parse()?)
}
