//! `scontrol show`: records of `Key=value` words, a few to a line.

use std::env;

use anyhow::{Context, Result, ensure};
use muster_client::Client;
use muster_model::{
    GroupSpec, Resources, VERSION,
    api::{DEFAULT_QUEUE, NodeState, NodeView, QueueView, Run},
    limits, printable,
};

use crate::{
    CLUSTER_NAME,
    allocation::note,
    options::{FOLLOWS, keyword},
    report::{
        JobState, MIN_JOB_AGE, Selection,
        job::{self, describe_tres, noted, terms, when, whole_cpus},
        node::{self, megabytes},
        or_null, recently,
    },
    values::{JobRef, hostlist, span},
};

const ENTITIES: &[&str] = &[
    "config",
    "hostlist",
    "hostlistsorted",
    "hostnames",
    "jobid",
    "job",
    "jobs",
    "nodename",
    "node",
    "nodes",
    "partitionname",
    "partition",
    "partitions",
];

/// The lines of one record.
type Record = Vec<String>;

pub async fn show(words: &[String], is_one_line: bool) -> Result<String> {
    let (first, rest) = words.split_first().context("say what to show, as in `scontrol show job`")?;
    let (entity, attached) = first.split_once('=').unwrap_or((first, ""));
    let names = Vec::from_iter([attached].into_iter().chain(rest.iter().map(String::as_str))).join(" ");
    let names = names.trim();
    // Each of these is the start of another, and any start of it means the same.
    let short = ["job", "node", "partition", "hostlist"]
        .into_iter()
        .find(|it| it.starts_with(&entity.to_lowercase()) && !"host".starts_with(&entity.to_lowercase()));
    let records = match short.map_or_else(|| keyword(entity, ENTITIES), Ok)? {
        "config" => return config().await,
        entity if entity.starts_with("host") => return hosts(entity, names),
        entity if entity.starts_with("job") => jobs(names).await?,
        entity if entity.starts_with("node") => nodes(names).await?,
        _ => partitions(names).await?,
    };
    let (between, end) = if is_one_line { (" ", "\n") } else { ("\n   ", "\n\n") };
    let render =
        |lines: &Record| Vec::from_iter(lines.iter().map(|line| printable(line))).join(between) + end;
    Ok(if records.is_empty() {
        format!("No {entity}s in the system\n")
    } else {
        records.iter().map(render).collect()
    })
}

/// Needs no cluster.
fn hosts(entity: &str, list: &str) -> Result<String> {
    let mut hosts = match list {
        "" => hostlist::expand(&env::var("SLURM_JOB_NODELIST").context("host list is empty")?)?,
        _ if list.starts_with('/') => hostlist::read(list)?,
        _ => hostlist::expand(list)?,
    };
    if entity == "hostlistsorted" {
        hosts.sort_by(|one, other| hostlist::order(one).cmp(&hostlist::order(other)));
    }
    Ok(if entity == "hostnames" { hosts.join("\n") } else { hostlist::fold(&hosts) } + "\n")
}

async fn config() -> Result<String> {
    let settings = [
        ("ClusterName", CLUSTER_NAME.into()),
        ("KillWait", format!("{} sec", GroupSpec::default().grace_period().whole_seconds())),
        ("MaxArraySize", limits::TASKS_PER_JOB.to_string()),
        ("MaxJobCount", limits::LIVE_JOBS_PER_USER.to_string()),
        ("MinJobAge", format!("{} sec", MIN_JOB_AGE.whole_seconds())),
        ("SLURM_VERSION", format!("{FOLLOWS} (Muster {VERSION})")),
        ("SlurmctldHost[0]", Client::find(None)?.status().await?.leader.to_string()),
    ];
    Ok(settings.iter().map(|(name, value)| format!("{name:23} = {value}\n")).collect())
}

async fn jobs(ids: &str) -> Result<Vec<Record>> {
    let mut selection = Selection::of_jobs(JobRef::list(ids)?);
    (selection.since, selection.terms) = (Some(recently()), true);
    let runs = selection.fetch(&Client::find(None)?).await?;
    ensure!(ids.is_empty() || !runs.is_empty(), "slurm_load_jobs error: Invalid job id specified");
    Ok(runs.iter().map(job_record).collect())
}

fn job_record(run: &Run) -> Record {
    let (terms, time) = (terms(run), |moment| when(moment, "Unknown"));
    let array = job::indices(run).map(|tasks| format!("ArrayJobId={} ArrayTaskId={tasks} ", run.job));
    let (required, excluded) = job::named_nodes(run);
    let limit = run.time.map_or("UNLIMITED".into(), span::full);
    let cpus_per_task = noted(run, note::CPUS_PER_TASK).unwrap_or("1");
    let lines = [
        format!("JobId={} {}JobName={}", job::raw_id(run), array.unwrap_or_default(), job::name(run)),
        format!("UserId={}", run.owner),
        format!("Priority={} Account={} QOS=(null)", run.priority, or_null(noted(run, note::ACCOUNT))),
        format!(
            "JobState={} Reason={} Dependency={}",
            JobState::of(run).name,
            JobState::reason(run),
            job::dependency(run)
        ),
        format!(
            "Requeue={} Restarts={} ExitCode={}",
            u8::from(terms.rerun),
            job::restarts(run),
            job::exit_code(run)
        ),
        format!("RunTime={} TimeLimit={limit}", span::full(job::elapsed(run))),
        format!("SubmitTime={} EligibleTime={}", time(Some(run.submitted)), time(Some(job::eligible(run)))),
        format!("StartTime={} EndTime={}", time(job::start(run)), time(job::end(run))),
        format!("Partition={}", run.queue),
        format!("ReqNodeList={} ExcNodeList={}", or_null(Some(required)), or_null(Some(excluded))),
        format!("NodeList={}", job::node_list(run)),
        job::nodes(run).first().map(|node| format!("BatchHost={node}")).unwrap_or_default(),
        format!(
            "NumNodes={} NumCPUs={} NumTasks={} CPUs/Task={cpus_per_task}",
            job::node_count(run),
            whole_cpus(run.cpus),
            job::task_count(run)
        ),
        format!("TRES={}", job::tres(run)),
        format!("MinCPUsNode={} MinMemoryNode={}", job::cpus_per_node(run), job::memory_per_node(run)),
        format!("Features={}", or_null(Some(job::features(run)))),
        terms.reservation.as_ref().map(|id| format!("Reservation={id}")).unwrap_or_default(),
        format!("OverSubscribe={}", if terms.whole_node { "NO" } else { "OK" }),
        format!("Command={}", job::command(run)),
        format!("WorkDir={}", or_null(terms.cwd.as_ref())),
        noted(run, note::COMMENT).map(|text| format!("Comment={text}")).unwrap_or_default(),
        format!("StdErr={}", job::file(run, &terms.stderr)),
        "StdIn=/dev/null".into(),
        format!("StdOut={}", job::file(run, &terms.stdout)),
        job::gres_per_node(run).map(|gres| format!("TresPerNode={gres}")).unwrap_or_default(),
    ];
    lines.into_iter().filter(|line| !line.is_empty()).collect()
}

async fn nodes_and_queues() -> Result<(Vec<NodeView>, Vec<QueueView>)> {
    let client = Client::find(None)?;
    let mut nodes = client.nodes().await?;
    nodes.sort_by(|one, other| hostlist::order(&one.name).cmp(&hostlist::order(&other.name)));
    Ok((nodes, client.queues().await?))
}

async fn nodes(list: &str) -> Result<Vec<Record>> {
    let (nodes, queues) = nodes_and_queues().await?;
    let queues = Vec::from_iter(queues.into_iter().map(|queue| queue.name)).join(",");
    let find = |name: String| {
        nodes.iter().find(|it| it.name == name).with_context(|| format!("Node {name} not found"))
    };
    let named: Vec<_> = hostlist::expand(list)?.into_iter().map(find).collect::<Result<_>>()?;
    let shown = if list.is_empty() { nodes.iter().collect() } else { named };
    Ok(shown.into_iter().map(|node| node_record(node, &queues)).collect())
}

fn node_record(node: &NodeView, queues: &str) -> Record {
    let state = match node.state {
        NodeState::Lost => "DOWN".into(),
        NodeState::Ready => node::load(node).1.to_uppercase(),
        _ => node::load(node).1.to_uppercase() + "+DRAIN",
    };
    let lines = [
        format!("NodeName={} Arch={}", node.name, or_null(node.labels.get("arch"))),
        format!("CPUAlloc={} CPUEfctv={1} CPUTot={1}", whole_cpus(node.cpus_used), whole_cpus(node.cpus)),
        format!("AvailableFeatures={}", node::features(node)),
        format!("ActiveFeatures={}", node::features(node)),
        format!("Gres={}", node::gres(node, &node.resources)),
        format!("NodeHostName={} Version={}", node.name, node.version),
        format!(
            "RealMemory={} AllocMem={} FreeMem={}",
            megabytes(node.memory),
            megabytes(node.memory_used),
            node::free_memory(node)
        ),
        format!("State={state}{}", if node.connected { "" } else { "+NOT_RESPONDING" }),
        format!("Partitions={queues}"),
        format!("CfgTRES={}", describe_tres(node.cpus, Some(node.memory), None, &node.resources)),
        format!(
            "AllocTRES={}",
            describe_tres(node.cpus_used, Some(node.memory_used), None, &node.resources_used)
        ),
    ];
    lines.into_iter().chain(node::reason(node).map(|reason| format!("Reason={reason}"))).collect()
}

async fn partitions(name: &str) -> Result<Vec<Record>> {
    let (nodes, mut queues) = nodes_and_queues().await?;
    queues.retain(|queue| name.is_empty() || queue.name == name);
    ensure!(!queues.is_empty(), "Partition {name} not found");
    let mut all = Resources::default();
    for node in &nodes {
        all.add(&Resources { named: node.resources.clone(), ..Resources::new(node.cpus, node.memory) }, 1);
    }
    let list = hostlist::fold(&Vec::from_iter(nodes.iter().map(|node| &node.name)));
    let record = |queue: &QueueView| {
        let time = |none: &str| queue.max_time.map_or(none.into(), span::full);
        vec![
            format!("PartitionName={}", queue.name),
            "AllowGroups=ALL AllowAccounts=ALL AllowQos=ALL".into(),
            format!("AllocNodes=ALL Default={}", if queue.name == DEFAULT_QUEUE { "YES" } else { "NO" }),
            format!("DefaultTime={}", time("NONE")),
            format!("MaxNodes=UNLIMITED MaxTime={} MinNodes=0 MaxCPUsPerNode=UNLIMITED", time("UNLIMITED")),
            format!("Nodes={}", or_null(Some(&list))),
            format!("State=UP TotalCPUs={} TotalNodes={}", whole_cpus(all.cpus), nodes.len()),
            "DefMemPerNode=UNLIMITED MaxMemPerNode=UNLIMITED".into(),
            format!(
                "TRES={}",
                describe_tres(all.cpus, Some(all.memory), Some(nodes.len() as u64), &all.named)
            ),
        ]
    };
    Ok(queues.iter().map(record).collect())
}
