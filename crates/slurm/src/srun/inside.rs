//! `srun` in a job. It finds the job's size from its id alone, since some callers strip all other variables.

use std::{env, path::Path, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use futures_util::future::try_join_all;
use muster_client::{
    Client,
    step::{Admission, Event, Instruction, Interrupts, Step},
};
use muster_model::{
    Amount, Environment, GPU, OsText,
    api::{JobDetail, StepQuery},
};

use super::{
    Ready,
    plan::{Host, Plan, Room},
    promptly,
    streams::Streams,
    watch,
};
use crate::{
    Outcome,
    allocation::{self, note},
    options::Given,
    terminal::notice,
    values::{JobRef, hostlist},
};

/// A script that has run for days must not fail for a few minutes without servers.
const PATIENCE: Duration = Duration::from_secs(3_600);
/// What can only be asked of a new job.
const NOT_FOR_STEPS: [&str; 5] = ["begin", "constraint", "dependency", "hold", "signal"];
/// What a step has from its job, whatever it asks for.
const OF_THE_JOB: [&str; 7] =
    ["account", "comment", "mincpus", "nice", "partition", "priority", "reservation"];

pub async fn run(given: &Given, job: JobRef, streams: &Streams, wishes: watch::Wishes) -> Outcome {
    if let Some(option) = given.last_of(&NOT_FOR_STEPS) {
        bail!("option --{option} is for a new job, and this step would run in job {job}");
    }
    allocation::only_this_cluster(given)?;
    let idle = Vec::from_iter(OF_THE_JOB.into_iter().filter(|option| given.bytes(option).is_some()));
    if !idle.is_empty() && !given.has("quiet") {
        notice(format_args!("notice: no effect on a step of job {job}: --{}", idle.join(", --")));
    }
    let own_attempt = own_attempt(&job);
    let client = Client::find(None)?;
    let client = if own_attempt.is_some() { client.with_connect_timeout(PATIENCE) } else { client };
    let failed = || format!("Unable to create step for job {job}");
    let detail = client.job(job.job).await.with_context(failed)?;

    // Steps take their numbers and their turns at the job's first node, wherever they then run.
    let task = job.index().or(detail.gang.as_ref().and_then(|gang| Some(gang.members.first()?.index)));
    let group = detail.groups.first().map(|group| group.name.clone()).filter(|_| task.is_some());
    let query = StepQuery { group, task, attempt: own_attempt, ..StepQuery::default() };
    let mut first = client.attach(job.job, query).await.with_context(failed)?;
    let room = room(&detail, &first, &client).await?;
    // A step within a step would otherwise wait for itself.
    let is_nested = own_attempt.is_some() && env::var_os("SLURM_STEP_ID").is_some();
    let overlaps = given.has("overlap") || is_nested;
    let plan = Plan::of(given, &room, overlaps).with_context(failed)?;
    streams.check(plan.tasks.count)?;
    first.remote().send(Instruction::Claim(plan.claim()));
    let admission =
        promptly(given, "create a step", admission(&mut first, &job, given)).await?.with_context(failed)?;

    let berths = plan.berths(&admission).context("the job's node gave an answer that makes no sense")?;
    let others = berths.iter().filter(|berth| berth.rank > 0).map(|berth| {
        let Host { group, task, .. } = &room.hosts[berth.rank as usize];
        let (group, task, attempt) = (Some(group.clone()), Some(*task), Some(first.place.attempt));
        client.attach(job.job, StepQuery { group, task, attempt, ..StepQuery::default() })
    });
    let mut others = try_join_all(others).await.with_context(failed)?.into_iter();
    let mut first = Some(first);
    let mut step_for = |rank| if rank == 0 { first.take() } else { others.next() };
    let parts = berths.into_iter().filter_map(|berth| Some((step_for(berth.rank)?, berth))).collect();

    let folder = std::path::absolute(given.bytes("chdir").map_or(Path::new("."), Path::new));
    let ready = Ready {
        env: (variables(given, &job, &detail, &room)?, true),
        cwd: Some(folder.context("cannot tell which folder to start in")?.into_os_string().into()),
        job,
        job_name: detail.summary.name,
        number: admission.number,
        parts,
    };
    let outcome = watch::see_through(given, ready, streams, wishes, &mut Interrupts::catch()?).await;
    if let Some(first) = first {
        first.close().await;
    }
    outcome
}

/// The number of the attempt that this process is in, if that is one of `job`. What is left of an earlier
/// attempt must not start steps in a later one.
fn own_attempt(job: &JobRef) -> Option<u32> {
    let read = |name| env::var(name).ok()?.parse::<u64>().ok();
    let is_its_task = job.index().is_none_or(|index| Some(index.into()) == read("MUSTER_TASK"));
    read("MUSTER_ATTEMPT").filter(|_| read("MUSTER_JOB") == Some(job.job.0) && is_its_task)?.try_into().ok()
}

async fn room(detail: &JobDetail, first: &Step, client: &Client) -> Result<Room> {
    let places = match &detail.gang {
        Some(gang) => Vec::from_iter(gang.members.iter().map(|it| (&it.node, &it.group, it.index))),
        None => vec![(&first.place.node, &first.place.group, first.place.task)],
    };
    ensure!(places.first().is_some_and(|it| *it.0 == first.place.node), "the job has just been started anew");
    let nodes =
        if detail.groups.iter().any(|group| group.whole_node) { client.nodes().await? } else { Vec::new() };
    let host = |(name, group, task): (&String, &String, u32)| {
        let asked = detail.groups.iter().find(|it| it.name == *group)?;
        let (cpus, memory, resources) = match nodes.iter().find(|node| asked.whole_node && node.name == *name)
        {
            Some(node) => (node.cpus, Some(node.memory), &node.resources),
            None => (asked.cpus, asked.memory, &asked.resources),
        };
        let gpus = resources.get(GPU).map_or(0, |amount| amount.0.div_ceil(Amount::ONE.0) as u32);
        Some(Host { name: name.clone(), group: group.clone(), task, cpus, memory, gpus })
    };
    let hosts = Vec::from_iter(places.into_iter().filter_map(host));
    let noted = |name| detail.notes.get(name)?.parse().ok().filter(|&count| count > 0);
    let tasks = noted(note::TASKS).unwrap_or(0).max(hosts.len() as u32);
    Ok(Room {
        hosts,
        tasks,
        cpus_per_task: noted(note::CPUS_PER_TASK),
        gpus_per_task: env::var("SLURM_GPUS_PER_TASK")
            .ok()
            .and_then(|text| text.rsplit(':').next()?.parse().ok()),
    })
}

async fn admission(first: &mut Step, job: &JobRef, given: &Given) -> Result<Admission> {
    loop {
        match first.next().await? {
            Event::Admitted(admission) => return Ok(admission),
            Event::Queued if !given.has("quiet") => {
                notice(format_args!(
                    "Job {job} step creation temporarily disabled, retrying (Requested nodes are busy)"
                ));
            }
            Event::Stopping(_) | Event::Ended => bail!("Job/step already completing or completed"),
            _ => {}
        }
    }
}

/// The caller's variables, and those of the job that the caller may lack.
fn variables(given: &Given, job: &JobRef, detail: &JobDetail, room: &Room) -> Result<Environment> {
    let Environment(mut variables) = allocation::exported(given, env::vars_os())?;
    let nodes = hostlist::fold(&Vec::from_iter(room.hosts.iter().map(|host| &host.name)));
    let id = JobRef::raw(job.job, job.index());
    for (name, value) in [
        ("SLURM_JOB_ID", &id),
        ("SLURM_JOBID", &id),
        ("SLURM_JOB_NODELIST", &nodes),
        ("SLURM_NODELIST", &nodes),
        ("SLURM_JOB_NUM_NODES", &room.hosts.len().to_string()),
    ] {
        variables.insert(name.into(), value.as_str().into());
    }
    variables.entry("SLURM_JOB_NAME".into()).or_insert(detail.summary.name.as_str().into());
    // The program is looked for where the caller would, whatever is exported.
    variables.extend(
        env::var_os("PATH")
            .filter(|_| !variables.contains_key(&"PATH".into()))
            .map(|path| ("PATH".into(), OsText::from(path))),
    );
    Ok(Environment(variables))
}
