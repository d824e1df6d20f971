//! `muster shell` and `muster exec`: a step in a new allocation, or in a job that runs.

use std::{ffi::OsString, io::IsTerminal};

use clap::Args;
use muster_client::{
    Client,
    step::{self, Allocation, Console, Event, Foreground, Interrupts, Step, StepSpec},
};
use muster_model::{JobId, JobSpec, OsText, api::StepQuery, printable};

use super::Target;
use crate::{
    exit::{BadInput, Outcome},
    job::AllocationArgs,
    show,
};

/// The caller's own shell may be missing on the node, or the job may have no `SHELL`.
const SHELL: &str = r#"[ -x "$SHELL" ] || SHELL=$(command -v bash || echo /bin/sh); exec "$SHELL""#;

#[derive(Args)]
pub struct ShellArgs {
    /// Enter this running job, and make no allocation
    #[arg(long, value_name = "ID")]
    job: Option<JobId>,
    #[command(flatten)]
    task: Task,
    /// A program to run in place of your shell
    #[arg(last = true)]
    command: Vec<OsString>,
    #[command(flatten)]
    allocation: AllocationArgs,
}

#[derive(Args)]
pub struct ExecArgs {
    /// The job
    id: JobId,
    #[command(flatten)]
    task: Task,
    /// A program and its arguments, which reach it untouched
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

#[derive(Args)]
struct Task {
    /// The group of the task to enter
    #[arg(long, value_name = "NAME")]
    group: Option<String>,
    /// Its index [default: the first that runs]
    #[arg(long, value_name = "N")]
    task: Option<u32>,
    /// Wait for it to start
    #[arg(long)]
    wait: bool,
}

impl ShellArgs {
    pub async fn run(self, target: &Target) -> Outcome {
        let Self { job, task, command, allocation } = self;
        let is_shell = command.is_empty();
        let command = if is_shell { ["/bin/sh", "-c", SHELL].map(OsString::from).into() } else { command };
        let mut spec = StepSpec { name: is_shell.then(|| "shell".into()), ..spec_of(command) };
        spec.terminal = step::window().filter(|_| std::io::stdout().is_terminal());
        spec.env.0.extend(
            std::env::var_os("TERM").filter(|_| spec.terminal.is_some()).map(|it| ("TERM".into(), it.into())),
        );
        if let Some(job) = job {
            allocation.refuse_beside("--job")?;
            return task.enter(&target.client()?, job, spec).await;
        }
        if task.group.is_some() || task.task.is_some() {
            return Err(
                BadInput("--group and --task choose a task of a running job: give --job too".into()).into()
            );
        }
        let job = allocation.into_spec(&spec.title())?;
        allocate(&target.client()?, job, spec).await
    }
}

impl ExecArgs {
    pub async fn run(self, target: &Target) -> Outcome {
        self.task.enter(&target.client()?, self.id, spec_of(self.command)).await
    }
}

impl Task {
    async fn enter(self, client: &Client, job: JobId, spec: StepSpec) -> Outcome {
        let Self { group, task, wait } = self;
        let step = client.attach(job, StepQuery { group, task, wait, ..StepQuery::default() }).await?;
        attend(vec![step], spec, &mut Interrupts::catch()?).await
    }
}

fn spec_of(command: Vec<OsString>) -> StepSpec {
    StepSpec::of(command.into_iter().map(OsText::from).collect())
}

async fn allocate(client: &Client, job: JobSpec, spec: StepSpec) -> Outcome {
    let mut interrupts = Interrupts::catch()?;
    let allocation = Allocation::request(client, job).await?;
    let id = allocation.id();
    show::job::warnings(&allocation.job).for_each(show::note);
    let explain = async {
        let why = client.why(id).await.map(|why| format!(": {}", printable(&why.reason))).unwrap_or_default();
        show::note(format_args!("job {id} waits{why}"));
    };
    let steps = match allocation.enter(&mut interrupts, explain).await? {
        Ok(steps) => steps,
        Err(status) => return Ok(status.into()),
    };
    if spec.terminal.is_some() {
        steps.iter().for_each(|step| show::note(format_args!("job {id} is on node {}", step.place.node)));
    }
    let outcome = attend(steps, spec, &mut interrupts).await;
    if outcome.is_err() {
        allocation.cancel().await;
    }
    outcome
}

async fn attend(steps: Vec<Step>, spec: StepSpec, interrupts: &mut Interrupts) -> Outcome {
    let console = Console { is_terminal: spec.terminal.is_some(), ..Console::standard()? };
    steps.iter().for_each(|step| step.remote().start(spec.clone()));
    // They are shown once the terminal is itself again.
    let mut notes = Vec::new();
    let notice = |_: &_, event: &Event| {
        match event {
            Event::Exited { failure: Some(why), .. } => notes.push(why.clone()),
            Event::Stopping(reason) => notes.push(format!("the task was stopped: {reason}")),
            _ => {}
        }
        None
    };
    let status = Foreground { steps, console }.attend(interrupts, notice).await;
    notes.iter().for_each(|note| show::note(printable(note)));
    Ok(status?.into())
}
