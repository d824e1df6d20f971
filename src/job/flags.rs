//! The flags that mirror a job file's keys.

use std::{collections::BTreeMap, ffi::OsString, os::unix::ffi::OsStrExt, str::FromStr};

use clap::{
    Args, ValueHint,
    builder::{OsStringValueParser, TypedValueParser},
};
use muster_model::{
    Amount, Command, Cpus, GroupSpec, JobId, JobKind, JobSpec, OsText, ParseError, Recipients, ReservationId,
    Signal, Size, Span, SpecError, TaskArray, Timestamp, VerifySpec, check_resource_name,
};

use crate::exit::BadInput;

#[derive(Args)]
#[command(next_help_heading = "Job (these override a job file)")]
pub struct JobFlags {
    /// What listings call the job [default: its program]
    #[arg(long)]
    name: Option<String>,
    /// Higher goes first among your jobs [default: 0]
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    priority: Option<i32>,
    /// The queue to wait in [default: default]
    #[arg(long, value_name = "NAME")]
    queue: Option<String>,
    /// Wait for this reservation, and run in it
    #[arg(long, value_name = "ID")]
    reservation: Option<ReservationId>,
    /// Start nothing until `muster release`
    #[arg(long)]
    hold: bool,
    /// Start all tasks together, as a gang whose members can find each other and share one fate
    #[arg(long)]
    gang: bool,
    /// Keep the tasks running until the job is cancelled, each with a port in MUSTER_PORT
    #[arg(long, conflicts_with = "gang")]
    service: bool,
    /// How often a gang starts again after a member has failed [default: 0]
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    restarts: Option<u16>,
    /// Start only after these jobs have succeeded
    #[arg(long, value_name = "JOB,...", value_delimiter = ',')]
    after: Vec<JobId>,
    /// Start only after these jobs have ended, in any way
    #[arg(long, value_name = "JOB", value_delimiter = ',')]
    after_any: Option<Vec<JobId>>,
    /// Start only after these jobs have failed or been cancelled
    #[arg(long, value_name = "JOB", value_delimiter = ',')]
    after_failure: Option<Vec<JobId>>,
    /// Start only after these jobs have started
    #[arg(long, value_name = "JOB", value_delimiter = ',')]
    after_start: Option<Vec<JobId>>,
    /// Start no earlier than this, such as +2h or '2027-01-08 09:00'
    #[arg(long, value_name = "TIME", value_parser = crate::moment::parse)]
    not_before: Option<Timestamp>,
    /// Set a variable, on top of your environment
    #[arg(long, value_name = "NAME=VALUE", value_parser = OsStringValueParser::new().try_map(variable))]
    env: Vec<(OsText, OsText)>,
    /// The folder that tasks start in [default: this one]
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    cwd: Option<OsString>,
}

#[derive(Args, Default)]
#[command(next_help_heading = "Tasks (with a command only)")]
pub struct GroupFlags {
    /// One task for each index, as in 1-100:2,200; 1-100%4 runs four at a time
    #[arg(long, value_name = "INDICES", conflicts_with_all = ["count", "each_line"])]
    array: Option<CappedArray>,
    /// This many tasks, numbered from 0
    #[arg(long, value_name = "N", conflicts_with = "each_line", allow_negative_numbers = true)]
    count: Option<u32>,
    /// One task for each line of FILE (- is stdin), which gets it as MUSTER_ENTRY
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    each_line: Option<OsString>,
    /// How many tasks may run at once
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    max_running: Option<u32>,
    /// Cpus for each task; fractions are allowed [default: 1]
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    cpus: Option<Cpus>,
    /// Memory for each task, as in 512M or 4G [default: not counted and not limited]
    #[arg(long, value_name = "SIZE")]
    memory: Option<Size>,
    /// Scratch space for each task, which also bounds its outputs [default: not counted]
    #[arg(long, value_name = "SIZE")]
    disk: Option<Size>,
    /// Run in a scratch folder that has this file or folder, with {task} filled in
    #[arg(long = "input", value_name = "PATH", value_hint = ValueHint::AnyPath)]
    inputs: Vec<OsString>,
    /// Run in a scratch folder, and keep this file or folder for `muster fetch`
    #[arg(long = "output", value_name = "PATH")]
    outputs: Vec<OsString>,
    /// A named resource for each task, as in gpu=2, or gpu=0.5 for half of one card
    #[arg(long = "resource", value_name = "NAME=AMOUNT", value_delimiter = ',', value_parser = resource)]
    resources: Vec<(String, Amount)>,
    /// A label that the node must have; `node` is its name, and `rack` its rack
    #[arg(long, value_name = "KEY=VALUE", value_parser = label)]
    requires: Vec<(String, String)>,
    /// Run each task in a container of this image, as in docker.io/library/python:3 or /images/a.sif
    #[arg(long, value_name = "IMAGE")]
    image: Option<String>,
    /// Give each task a node to itself, with all that the node has
    #[arg(long)]
    whole_node: bool,
    /// Pin each task to cores of its own, all in one NUMA node
    #[arg(long)]
    pin: bool,
    /// Run this published app; the words after `--` are then its arguments
    #[arg(long, value_name = "NAME")]
    app: Option<String>,
    /// Let volunteers' hosts take the tasks
    #[arg(long)]
    volunteers: bool,
    /// Accept a result only once this many agree, each from another volunteer or node [default with --volunteers or --adaptive: 2]
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    quorum: Option<u16>,
    /// Only spot-check the hosts that have earned trust
    #[arg(long)]
    adaptive: bool,
    /// How long a task takes on a typical core
    #[arg(long, value_name = "DURATION")]
    estimate: Option<Span>,
    /// How long a host has to return a task before another is given it [default: 1d]
    #[arg(long, value_name = "DURATION")]
    report_within: Option<Span>,
    /// The fewest members with which a gang may start [default: all]
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    min_count: Option<u32>,
    /// Put exactly this many of a gang's members on each node that it uses
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    per_node: Option<u32>,
    /// Put at most this many of a service's tasks on one node
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    max_per_node: Option<u32>,
    /// The time limit of each attempt, as in 90s, 1h30m or HH:MM:SS
    #[arg(long, value_name = "DURATION")]
    time: Option<Span>,
    /// The signal that asks a task to stop, as in USR1 [default: TERM]
    #[arg(long, value_name = "NAME")]
    signal: Option<Signal>,
    /// Send the signal as a warning this long before the time limit
    #[arg(long, value_name = "DURATION")]
    warn: Option<Span>,
    /// Warn with this signal instead, and also ahead of an eviction
    #[arg(long, value_name = "NAME")]
    warn_signal: Option<Signal>,
    /// Which processes get the warning: all, the task's first, or those of its steps [default: all]
    #[arg(long, value_name = "WHOM", value_parser = crate::commands::recipients())]
    warn_to: Option<Recipients>,
    /// The time between the signal and SIGKILL [default: 10s]
    #[arg(long, value_name = "DURATION")]
    grace: Option<Span>,
    /// How often a failed task is tried again [default: 0]
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    retries: Option<u16>,
    /// Never start a task again after its node is lost, and so never evict it
    #[arg(long)]
    no_rerun: bool,
    /// Kill a task whose node loses touch, so that it never runs twice at once
    #[arg(long)]
    fence: bool,
    /// Write standard output to a file on the node, with {job}, {group}, {task} and {attempt}
    /// filled in; `none` discards it [default: captured for `muster logs`]
    #[arg(long, value_name = "PATTERN")]
    stdout: Option<OsString>,
    /// The same for standard error
    #[arg(long, value_name = "PATTERN")]
    stderr: Option<OsString>,
}

/// An array with Slurm's optional `%N`, the most tasks that may run at once.
#[derive(Clone)]
struct CappedArray(TaskArray, Option<u32>);

impl FromStr for CappedArray {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let Some((indices, cap)) = text.split_once('%') else { return Ok(Self(text.parse()?, None)) };
        let cap = cap.parse().map_err(|_| ParseError("`%` takes a number of tasks, as in 1-100%4".into()))?;
        Ok(Self(indices.parse()?, Some(cap)))
    }
}

fn variable(pair: OsString) -> Result<(OsText, OsText), &'static str> {
    let bytes = pair.as_bytes();
    let equals = bytes.iter().position(|&byte| byte == b'=').ok_or("write it as NAME=VALUE")?;
    Ok((OsText(bytes[..equals].into()), OsText(bytes[equals + 1..].into())))
}

/// Reads the value of a `--resource`.
pub fn resource(text: &str) -> Result<(String, Amount), ParseError> {
    let (name, amount) = text.split_once('=').ok_or(ParseError("write NAME=AMOUNT, as in gpu=1".into()))?;
    let name = name.trim().to_ascii_lowercase();
    check_resource_name(&name)?;
    Ok((name, amount.parse()?))
}

/// Reads the value of a `--requires`.
pub fn label(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text.split_once('=').ok_or("write KEY=VALUE, as in arch=x86_64")?;
    Ok((key.into(), value.into()))
}

/// The values of a repeated `flag`, of which none may silently replace another.
pub fn table_of<T>(flag: &str, pairs: Vec<(String, T)>) -> Result<BTreeMap<String, T>, BadInput> {
    let mut table = BTreeMap::new();
    for (key, value) in pairs {
        if table.insert(key.clone(), value).is_some() {
            return Err(BadInput(format!("{flag}: {key} is given twice")));
        }
    }
    Ok(table)
}

impl JobFlags {
    /// The kind of job asked for, if any is. What a file may say depends on it.
    pub fn kind(&self) -> Option<JobKind> {
        self.gang.then_some(JobKind::Gang).or(self.service.then_some(JobKind::Service))
    }

    /// Overrides what `spec` says with what was given.
    pub fn apply(self, spec: &mut JobSpec) {
        spec.kind = self.kind().unwrap_or(spec.kind);
        spec.name = self.name.or(spec.name.take());
        spec.priority = self.priority.unwrap_or(spec.priority);
        spec.queue = self.queue.or(spec.queue.take());
        spec.reservation = self.reservation.or(spec.reservation.take());
        spec.hold = self.hold.then_some(true).or(spec.hold);
        spec.restarts = self.restarts.or(spec.restarts);
        spec.cwd = self.cwd.map(OsText::from).or(spec.cwd.take());
        spec.env.0.extend(self.env);
        spec.after_any = self.after_any.or(spec.after_any.take());
        spec.after_failure = self.after_failure.or(spec.after_failure.take());
        spec.after_start = self.after_start.or(spec.after_start.take());
        spec.not_before = self.not_before.or(spec.not_before);
        if !self.after.is_empty() {
            spec.after = self.after;
        }
    }
}

impl GroupFlags {
    /// Whether they name an app, which needs no command.
    pub fn has_app(&self) -> bool {
        self.app.is_some()
    }

    /// The group that runs `command` as the flags say.
    pub fn into_group(self, command: Vec<OsString>) -> Result<GroupSpec, BadInput> {
        let (array, cap) = self.array.map_or((None, None), |CappedArray(array, cap)| (Some(array), cap));
        if cap.is_some() && self.max_running.is_some() {
            return Err(BadInput("give either --max-running or `%` in --array, not both".into()));
        }
        let paths =
            |given: Vec<OsString>| (!given.is_empty()).then(|| given.into_iter().map(OsText::from).collect());
        let mut words = Vec::from_iter(command.into_iter().map(OsText::from));
        let args = self.app.as_ref().map(|_| std::mem::take(&mut words)).filter(|args| !args.is_empty());
        let adaptive = self.adaptive.then_some(true);
        Ok(GroupSpec {
            command: Command::Program(words),
            app: self.app,
            args,
            volunteers: self.volunteers.then_some(true),
            verify: (self.quorum.is_some() || self.adaptive)
                .then(|| VerifySpec { quorum: self.quorum, adaptive, ..VerifySpec::default() }.into()),
            estimate: self.estimate,
            report_within: self.report_within,
            array,
            count: self.count,
            each_line: self.each_line.map(OsText::from),
            max_running: self.max_running.or(cap),
            cpus: self.cpus,
            memory: self.memory,
            disk: self.disk,
            inputs: paths(self.inputs),
            outputs: paths(self.outputs),
            resources: table_of("--resource", self.resources)?,
            requires: table_of("--requires", self.requires)?,
            whole_node: self.whole_node.then_some(true),
            pin: self.pin.then_some(true),
            image: self.image,
            min_count: self.min_count,
            per_node: self.per_node,
            max_per_node: self.max_per_node,
            time: self.time,
            signal: self.signal,
            warn: self.warn,
            warn_signal: self.warn_signal,
            warn_to: self.warn_to,
            grace: self.grace,
            retries: self.retries,
            rerun: self.no_rerun.then_some(false),
            fence: self.fence.then_some(true),
            stdout: self.stdout.map(OsText::from),
            stderr: self.stderr.map(OsText::from),
            ..GroupSpec::default()
        })
    }

    /// A file may have many groups, so there is no telling which one a flag is meant for.
    pub fn refuse_beside_file(self) -> Result<(), BadInput> {
        // Only the keys that were set are serialized, so no second list of the flags is needed.
        let group = serde_json::json!(self.into_group(Vec::new())?);
        let mut given = group.as_object().into_iter().flatten();
        match given.find_map(|(key, _)| Some((key, flag_for(key)?))) {
            Some((key, flag)) => {
                Err(BadInput(format!("{flag} cannot be used with a job file: set `{key}` in its groups")))
            }
            None => Ok(()),
        }
    }
}

/// The flag that sets a job file's `key`, if one does.
pub fn flag_for(key: &str) -> Option<String> {
    match key {
        "command" | "args" | "groups" => None,
        "verify" => Some("--quorum".into()),
        "entries" => Some("--each-line".into()),
        "resources" => Some("--resource".into()),
        "inputs" => Some("--input".into()),
        "outputs" => Some("--output".into()),
        "rerun" => Some("--no-rerun".into()),
        _ => Some(format!("--{}", key.replace('_', "-"))),
    }
}

/// Words a fault in a spec in terms of the flag behind it.
pub fn blame(error: SpecError) -> BadInput {
    match error.path.last().and_then(|key| flag_for(key)) {
        Some(flag) => BadInput(format!("{flag}: {}", error.message)),
        None => BadInput(error.message),
    }
}
