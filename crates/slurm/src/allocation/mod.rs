//! What `sbatch` and `srun` ask for, as a Muster job.
//!
//! The job has one group, with one Muster task for each *node*, which holds all that Slurm's tasks
//! have there. A job on several nodes is a gang.

mod dependency;
mod environment;
mod layout;
mod placement;

use std::{collections::BTreeMap, path::Path};

use anyhow::{Context, Result, bail, ensure};
use muster_client::Client;
use muster_model::{
    Amount, Cpus, GroupSpec, Groups, JobKind, JobSpec, Recipients, Signal, Span, api::NodeView,
};
use tokio::sync::OnceCell;

pub use self::{
    environment::exported,
    layout::{Gres, Layout, fewest_nodes, tasks_by_node},
    placement::{GPU_MODEL, features, read_hosts},
};
use crate::{
    CLUSTER_NAME,
    options::{Given, Options},
    values::{
        moment::{self, Lean},
        number, signal, span,
    },
};

/// The names of a job's notes.
pub mod note {
    pub const ACCOUNT: &str = "account";
    pub const COMMENT: &str = "comment";
    /// How many of Slurm's tasks the job has room for, unless it is one to a node.
    pub const TASKS: &str = "ntasks";
    /// The cpus of each, if that was given.
    pub const CPUS_PER_TASK: &str = "cpus_per_task";
}

pub const OPTIONS: Options = Options {
    honoured: &[
        ("J|job-name=NAME", "What listings call the job"),
        ("comment=TEXT", "A note on the job"),
        ("A|account=NAME", "Another note, which listings can select by"),
        ("p|partition=QUEUE", "The queue to wait in"),
        ("reservation=ID", "The reservation to run in"),
        ("M|clusters|cluster=NAME", "Only `muster` or `all`"),
        ("D|chdir=FOLDER", "The folder to start in"),
        ("export=LIST", "ALL, NONE, or [ALL,]NAME[=VALUE],..."),
        ("t|time=LIMIT", "Minutes, or [DAYS-]HOURS:MINUTES:SECONDS"),
        ("b|begin=TIME", "Start no earlier than this"),
        ("d|dependency=LIST", "after, afterok, afterany or afternotok with :JOB..., or singleton"),
        ("kill-on-invalid-dep=yes", "Cancel the job once a dependency cannot be met, as is the default"),
        ("H|hold", "Start nothing until `scontrol release`"),
        ("nice[=N]", "Lower the priority among your jobs"),
        ("priority=N", "Set the priority among your jobs"),
        ("N|nodes=MIN[-MAX]", "How many nodes: the job gets MIN"),
        ("n|ntasks=N", "How many tasks"),
        ("ntasks-per-node|tasks-per-node=N", "Tasks on each node"),
        ("ntasks-per-gpu=N", "Tasks for each GPU"),
        ("c|cpus-per-task=N", "Cpus for each task"),
        ("cpus-per-gpu=N", "Cpus for each GPU"),
        ("mincpus=N", "The fewest cpus on each node"),
        ("O|overcommit", "Hold the cpus of one task on each node"),
        ("mem=SIZE", "Memory on each node; 0 takes whole nodes"),
        ("mem-per-cpu=SIZE", "Memory for each cpu"),
        ("mem-per-gpu=SIZE", "Memory for each GPU"),
        ("G|gpus=[MODEL:]N", "GPUs in all"),
        ("gpus-per-node=[MODEL:]N", "GPUs on each node"),
        ("gpus-per-task=[MODEL:]N", "GPUs for each task"),
        ("gres=NAME[:MODEL][:N],...", "Named resources on each node"),
        ("exclusive[=user]", "Take whole nodes"),
        ("w|nodelist=HOSTS", "Run on these nodes"),
        ("F|nodefile=FILE", "The same, from a file"),
        ("x|exclude=HOSTS", "Keep off these nodes"),
        ("C|constraint=FEATURES", "Labels that nodes must have, joined by & and |"),
    ],
    ignored: "acctg-freq= delay-boot= hint= mail-type= mail-user= mem-bind= ntasks-per-core= s|oversubscribe \
              prefer= profile= q|qos= threads-per-core= time-min= use-min-nodes wckey=",
    refused: "bb= bbf= cluster-constraint= container= contiguous S|core-spec= cores-per-socket= cpu-freq= \
              deadline= B|extra-node-info= gid= gpu-bind= gpu-freq= gpus-per-socket= gres-flags= L|licenses= \
              mcs-label= network= k|no-kill[=] ntasks-per-socket= power= propagate[=] reboot \
              sockets-per-node= spread-job switches= thread-spec= tmp= uid=",
};

/// The cluster's nodes, asked for only if an option needs them, and then once.
struct Nodes<'a> {
    client: &'a Client,
    known: OnceCell<Vec<NodeView>>,
}

impl Nodes<'_> {
    async fn all(&self) -> Result<&[NodeView]> {
        Ok(self.known.get_or_try_init(|| self.client.nodes()).await?)
    }
}

/// A job that lacks only what it runs.
pub struct Request {
    /// The job, without its group.
    pub job: JobSpec,
    pub group: GroupSpec,
    pub layout: Layout,
}

impl Request {
    /// Translates the [`OPTIONS`] among those `given`, for a job that is called `name` by default.
    pub async fn new(given: &Given, name: &str, client: &Client) -> Result<Self> {
        only_this_cluster(given)?;
        let name = given.text("job-name").unwrap_or_else(|| name.into());
        let nodes = Nodes { client, known: OnceCell::new() };
        let placement = placement::Placement::of(given, &nodes).await?;
        let layout = Layout::of(given, &placement, &nodes).await?;
        let is_gang = layout.nodes > 1;
        let group = GroupSpec {
            count: is_gang.then_some(layout.nodes),
            per_node: is_gang.then_some(1),
            cpus: Some(Cpus(u64::from(layout.cpus) * Cpus::ONE.0)),
            memory: layout.memory,
            resources: layout
                .resources
                .iter()
                .map(|(name, &it)| (name.clone(), Amount(it * Amount::ONE.0)))
                .collect(),
            whole_node: layout.is_exclusive.then_some(true),
            requires: placement.requires,
            time: given.value("time", span::limit)?.flatten(),
            ..GroupSpec::default()
        };
        let folder = std::path::absolute(given.bytes("chdir").map_or(Path::new("."), Path::new));
        let mut job = JobSpec {
            kind: if is_gang { JobKind::Gang } else { JobKind::Batch },
            cwd: Some(folder.context("cannot tell which folder to start in")?.into_os_string().into()),
            queue: given.value("partition", one_partition)?,
            reservation: given.value("reservation", |text| Ok(text.parse()?))?,
            hold: given.has("hold").then_some(true),
            priority: priority(given)?,
            not_before: given.value("begin", |text| moment::parse(text, Lean::Ahead))?,
            notes: notes(given, &layout),
            name: Some(name),
            ..JobSpec::default()
        };
        dependency::apply(given, &mut job)?;
        let mut request = Self { job, group, layout };
        request.export(given)?;
        Ok(request)
    }

    /// Translates `--signal`.
    pub fn warn(&mut self, given: &Given) -> Result<()> {
        if let Some((to, signal, ahead)) = given.value("signal", read_warning)? {
            (self.group.warn_signal, self.group.warn_to) = (Some(signal), Some(to));
            self.group.warn = Some(ahead).filter(|ahead| ahead.0 > 0);
        }
        Ok(())
    }

    /// The whole job, checked.
    pub fn into_spec(self) -> Result<JobSpec> {
        let spec = JobSpec { groups: Groups(vec![(GroupSpec::DEFAULT_NAME.into(), self.group)]), ..self.job };
        // The path of the fault is in a job file's terms, which nobody here has written.
        spec.check().map_err(|fault| anyhow::anyhow!(fault.message))?;
        Ok(spec)
    }
}

/// Refuses a `--clusters` that names another.
pub fn only_this_cluster(given: &Given) -> Result<()> {
    match given.list("clusters").iter().find(|name| ![CLUSTER_NAME, "all"].contains(&name.as_str())) {
        Some(name) => bail!("--clusters={name}: the only cluster here is called {CLUSTER_NAME}"),
        None => Ok(()),
    }
}

/// Reads `[B:]SIGNAL[@SECONDS]`.
fn read_warning(text: &str) -> Result<(Recipients, Signal, Span)> {
    let (flags, text) = text.split_once(':').unwrap_or(("", text));
    ensure!(flags.is_empty() || flags.eq_ignore_ascii_case("B"), "{flags}: is not supported by Muster");
    let (name, seconds) = text.split_once('@').unwrap_or((text, "60"));
    let to = if flags.is_empty() { Recipients::Steps } else { Recipients::Main };
    Ok((to, signal(name)?, Span::seconds(number::<u16>(seconds)?.into())))
}

fn one_partition(text: &str) -> Result<String> {
    ensure!(!text.contains(','), "a job waits in one partition on Muster");
    Ok(text.into())
}

fn priority(given: &Given) -> Result<i32> {
    const DEFAULT_NICE: i32 = 100;
    let read = |name| given.value(name, |text| Ok(text.parse::<i32>()?));
    let nice = read("nice")?.or(given.has("nice").then_some(DEFAULT_NICE));
    Ok(read("priority")?.unwrap_or(0).saturating_sub(nice.unwrap_or(0)))
}

fn notes(given: &Given, layout: &Layout) -> Option<BTreeMap<String, String>> {
    let notes = [
        (note::ACCOUNT, given.text("account")),
        (note::COMMENT, given.text("comment")),
        (note::TASKS, (layout.tasks != layout.nodes).then(|| layout.tasks.to_string())),
        (note::CPUS_PER_TASK, given.text("cpus-per-task")),
    ];
    let notes = BTreeMap::from_iter(notes.into_iter().filter_map(|(name, text)| Some((name.into(), text?))));
    (!notes.is_empty()).then_some(notes)
}
