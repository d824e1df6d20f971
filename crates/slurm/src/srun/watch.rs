//! Starting a step's tasks and seeing them through, with Slurm's words for what befalls them.

use std::time::Duration;

use anyhow::Result;
use muster_client::step::{Event, Foreground, Instruction, Interrupts, Place};
use tokio::{sync::Notify, time::sleep};

use super::{Ready, streams::Streams};
use crate::{
    Outcome,
    options::Given,
    terminal::notice,
    values::{number, span},
};

/// When the tasks are to be stopped early.
#[derive(Clone, Copy)]
pub struct Wishes {
    on_failure: bool,
    after_first_exit: Option<Duration>,
    time_limit: Option<Duration>,
}

impl Wishes {
    pub fn of(given: &Given) -> Result<Self> {
        let wait = given.value("wait", number::<u32>)?.filter(|&seconds| seconds > 0);
        Ok(Self {
            on_failure: given.has("kill-on-bad-exit")
                && given.value("kill-on-bad-exit", number::<u32>)? != Some(0),
            after_first_exit: wait.map(|seconds| Duration::from_secs(seconds.into())),
            time_limit: given.value("time", span::limit)?.flatten().map(Into::into),
        })
    }

    /// For a step whose job has that limit itself.
    pub fn without_time_limit(self) -> Self {
        Self { time_limit: None, ..self }
    }

    /// Resolves when one of them is due, with the reason.
    async fn due(&self, first_exit: &Notify) -> &'static str {
        let after_exit = async {
            first_exit.notified().await;
            sleep(self.after_first_exit.unwrap_or_default()).await;
        };
        tokio::select! {
            () = sleep(self.time_limit.unwrap_or_default()), if self.time_limit.is_some() => "TIME LIMIT",
            () = after_exit, if self.after_first_exit.is_some() => "--wait",
            else => std::future::pending().await,
        }
    }
}

pub async fn see_through(
    given: &Given,
    ready: Ready,
    streams: &Streams,
    wishes: Wishes,
    interrupts: &mut Interrupts,
) -> Outcome {
    let console = streams.console(&ready, ready.tasks())?;
    let (name, specs) = (format!("{}.{}", ready.job, ready.number), ready.specs(given, streams));
    let steps = Vec::from_iter(ready.parts.into_iter().map(|(step, _)| step));
    let remotes = Vec::from_iter(steps.iter().map(|step| step.remote().clone()));
    remotes.iter().zip(specs).for_each(|(remote, spec)| remote.start(spec));

    // A terminal in raw mode would show them askew.
    let (mut held, mut is_stopping, first_exit) = (Vec::new(), false, Notify::new());
    let on_event = |place: &Place, event: &Event| {
        let mut say = |text| if streams.terminal.is_some() { held.push(text) } else { notice(text) };
        match event {
            Event::Exited { id, code, failure } => {
                first_exit.notify_one();
                failure.iter().for_each(|why| say(format!("error: {why}")));
                if *code != 0 {
                    say(format!("error: {}: task {id}: Exited with exit code {code}", place.node));
                }
                (*code != 0 && wishes.on_failure).then_some(Instruction::Stop)
            }
            Event::Stopping(reason) if !std::mem::replace(&mut is_stopping, true) => {
                say(format!("error: *** STEP {name} ON {} CANCELLED{} ***", place.node, because(reason)));
                None
            }
            _ => None,
        }
    };
    let stop_when_due = async {
        let reason = wishes.due(&first_exit).await;
        notice(format_args!("error: *** STEP {name} CANCELLED DUE TO {reason} ***"));
        remotes.iter().for_each(|remote| remote.send(Instruction::Stop));
        std::future::pending().await
    };
    let status = tokio::select! {
        status = Foreground { steps, console }.attend(interrupts, on_event) => status,
        never = stop_when_due => never,
    };
    held.into_iter().for_each(notice);
    Ok(status?.into())
}

/// Slurm's words for those of a task's reason file.
fn because(reason: &str) -> &'static str {
    match reason {
        "timed_out" => " DUE TO TIME LIMIT",
        "evicted" => " DUE TO PREEMPTION",
        "requeued" => " DUE TO JOB REQUEUE",
        "out_of_memory" => " DUE TO MEMORY LIMIT",
        _ => "",
    }
}
