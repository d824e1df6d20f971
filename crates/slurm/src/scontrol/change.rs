//! The commands of `scontrol` that change jobs and nodes.

use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use futures_util::StreamExt;
use muster_client::{Client, several};
use muster_model::{
    JobId, Span,
    api::{JobChange, TaskChoice},
};

use crate::{
    Outcome,
    options::keyword,
    report::Selection,
    terminal::notice,
    values::{JobRef, hostlist, memory, number, span},
};

/// Holds, releases or requeues each job of a list. One that is refused does not stop the others.
pub async fn each_job(verb: &str, words: &[String], client: &Client) -> Outcome {
    let ids = words
        .iter()
        .map(|word| word.split_once('=').filter(|(key, _)| is_job_key(key)).map_or(&**word, |(_, ids)| ids));
    let jobs = JobRef::list(&Vec::from_iter(ids).join(","))?;
    ensure!(!jobs.is_empty(), "{verb} needs a job's id");
    // A job that requeues itself must learn that it has, however slow this process is.
    let is_at_risk =
        verb.starts_with("requeue") && std::env::var_os(muster_client::SOCKET_VARIABLE).is_some();
    let _survives = is_at_risk.then(muster_client::step::Interrupts::catch);
    let mut status = ExitCode::SUCCESS;
    let mut answers = several(jobs, |job| async move { (one_job(verb, &job, client).await, job) });
    while let Some((answer, job)) = answers.next().await {
        if let Err(error) = answer {
            notice(format_args!("error: {verb} {job}: {error:#}"));
            status = ExitCode::FAILURE;
        }
    }
    Ok(status)
}

fn is_job_key(key: &str) -> bool {
    keyword(key, &["jobid"]).is_ok()
}

fn whole(job: &JobRef) -> Result<JobId> {
    ensure!(job.tasks.is_none(), "an array is held and changed as a whole on Muster");
    Ok(job.job)
}

async fn one_job(verb: &str, job: &JobRef, client: &Client) -> Result<()> {
    let choice = TaskChoice { group: None, tasks: job.tasks.clone() };
    match verb {
        "release" => client.release(whole(job)?).await?,
        "requeue" if job.tasks.is_none() && client.job(job.job).await?.summary.state.is_final() => {
            client.retry(job.job).await?
        }
        "requeue" if job.tasks.is_some() && is_over(job, client).await? => {
            bail!("no such task waits or runs; `muster retry {}` runs all that failed again", job.job)
        }
        "requeue" => client.requeue(job.job, &choice).await?,
        "requeuehold" => {
            client.hold(whole(job)?).await?;
            client.requeue(job.job, &choice).await?
        }
        _ => client.hold(whole(job)?).await?,
    };
    Ok(())
}

/// Whether all the tasks that are named have finished, which a requeue would pass over without a word.
async fn is_over(tasks: &JobRef, client: &Client) -> Result<bool> {
    Ok(Selection::of_jobs([tasks.clone()]).fetch(client).await?.is_empty())
}

/// Carries out `update KEY=VALUE...`, where `job 12` may stand for `JobId=12`.
pub async fn update(words: &[String], client: &Client) -> Result<()> {
    let (mut pairs, mut words) = (Vec::new(), words.iter());
    while let Some(word) = words.next() {
        let apart = || Some((word.as_str(), words.next()?.as_str()));
        pairs.push(word.split_once('=').or_else(apart).with_context(|| format!("{word} has no value"))?);
    }
    if let Some(at) = pairs.iter().position(|(key, _)| is_job_key(key)) {
        for job in JobRef::list(pairs.remove(at).1)? {
            update_job(whole(&job)?, &pairs, client).await?;
        }
        return Ok(());
    }
    let at = pairs.iter().position(|(key, _)| key.len() > 1 && keyword(key, &["nodename"]).is_ok());
    let nodes = pairs.remove(at.context("only JobId= and NodeName= can be updated on Muster")?).1;
    update_nodes(nodes, &pairs, client).await
}

async fn update_job(id: JobId, pairs: &[(&str, &str)], client: &Client) -> Result<()> {
    const KEYS: &[&str] = &[
        "arraytaskthrottle",
        "jobname",
        "minmemorynode",
        "name",
        "nice",
        "partition",
        "priority",
        "timelimit",
    ];
    ensure!(!pairs.is_empty(), "No changes specified");
    let mut change = JobChange::default();
    for &(key, value) in pairs {
        let context = || format!("{key}={value}");
        match keyword(key.trim_end_matches(['+', '-']), KEYS)? {
            "timelimit" => {
                let signed = format!("{}{value}", key.trim_start_matches(char::is_alphabetic));
                change.time = Some(time_limit(id, &signed, client).await.with_context(context)?);
            }
            _ if key.ends_with(['+', '-']) => bail!("{key}=: only TimeLimit can be added to or taken from"),
            "arraytaskthrottle" => change.max_running = Some(number(value).with_context(context)?),
            "minmemorynode" => change.memory = Some(memory::parse(value).with_context(context)?),
            "priority" => change.priority = Some(value.parse().with_context(context)?),
            "nice" => change.priority = Some(value.parse::<i32>().with_context(context)?.saturating_neg()),
            "partition" => change.queue = Some(value.into()),
            _ => change.name = Some(value.into()),
        }
    }
    client.change_job(id, &change).await?;
    Ok(())
}

/// Reads a limit, or after `+` or `-` a change to the job's.
async fn time_limit(id: JobId, text: &str, client: &Client) -> Result<Span> {
    let amount = text.strip_prefix(['+', '-']);
    let Span(given) =
        span::limit(amount.unwrap_or(text))?.context("a time limit cannot be taken away on Muster")?;
    if amount.is_none() {
        return Ok(Span(given));
    }
    let Span(old) =
        client.job(id).await?.groups.first().and_then(|it| it.time).context("the job has no time limit")?;
    Ok(Span(if text.starts_with('+') { old.saturating_add(given) } else { old.saturating_sub(given) }))
}

async fn update_nodes(nodes: &str, pairs: &[(&str, &str)], client: &Client) -> Result<()> {
    let mut state = None;
    for &(key, value) in pairs {
        match keyword(key, &["reason", "state"])? {
            "state" => state = Some(keyword(value, &["drain", "idle", "resume", "undrain"])?),
            _ => notice("notice: no effect on Muster: Reason="),
        }
    }
    let Some(state) = state else { bail!("give State=DRAIN or State=RESUME") };
    for name in hostlist::expand(nodes)? {
        if state == "drain" {
            client.drain_node(&name).await?
        } else {
            client.resume_node(&name).await?
        };
    }
    Ok(())
}
