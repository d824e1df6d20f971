//! What `squeue` can show of a job.

use muster_model::{Span, api::Run};

use crate::{
    CLUSTER_NAME,
    allocation::note,
    report::{
        JobState, NULL,
        job::{self, noted, terms, when},
        or_null,
        table::{Field, field},
    },
    values::span,
};

const NOT_KNOWN: &str = "N/A";

/// The fields that are known without a run's terms, which are then not asked for.
pub const PLAIN: &str =
    "i A F K j P u t T r R M l L D C c m b N B V e Q p y Y q exit_code restartcnt tres cluster";

fn limit(time: Option<Span>) -> String {
    time.map_or_else(|| "UNLIMITED".into(), span::brief)
}

fn nodes_or_reason(run: &Run) -> String {
    match JobState::reason(run) {
        "None" => job::node_list(run),
        reason => format!("({reason})"),
    }
}

pub const FIELDS: &[Field<Run>] = &[
    field("i jobarrayid", "JOBID", job::id),
    field("A jobid", "JOBID", job::raw_id),
    field("F arrayjobid", "ARRAY_JOB_ID", |run| run.job.to_string()),
    field("K arraytaskid", "ARRAY_TASK_ID", |run| job::indices(run).unwrap_or(NOT_KNOWN.into())),
    field("j name", "NAME", job::name),
    field("P partition", "PARTITION", |run| run.queue.clone()),
    field("u username", "USER", |run| run.owner.clone()),
    field("t statecompact", "ST", |run| JobState::of(run).code.into()),
    field("T state", "STATE", |run| JobState::of(run).name.into()),
    field("r reason", "REASON", |run| JobState::reason(run).into()),
    field("R reasonlist", "NODELIST(REASON)", nodes_or_reason),
    field("M timeused", "TIME", |run: &Run| span::brief(job::elapsed(run))).uncut(),
    field("l timelimit", "TIME_LIMIT", |run: &Run| limit(run.time)).uncut(),
    field("L timeleft", "TIME_LEFT", |run| {
        limit(run.time.map(|it| Span(it.0.saturating_sub(job::elapsed(run).0))))
    }),
    field("D numnodes", "NODES", |run| job::node_count(run).to_string()),
    field("C numcpus", "CPUS", |run| job::whole_cpus(run.cpus).to_string()),
    field("c mincpus", "MIN_CPUS", job::cpus_per_node),
    field("m minmemory", "MIN_MEMORY", job::memory_per_node),
    field("b tres-per-node gres", "TRES_PER_NODE", |run| job::gres_per_node(run).unwrap_or(NOT_KNOWN.into())),
    field("tres-alloc tres", "TRES_ALLOC", job::tres),
    field("N nodelist", "NODELIST", job::node_list),
    field("B batchhost", "EXEC_HOST", |run| job::nodes(run).first().cloned().unwrap_or("n/a".into())),
    field("V submittime", "SUBMIT_TIME", |run| when(Some(run.submitted), NOT_KNOWN)),
    field("S starttime", "START_TIME", |run| when(job::start(run), NOT_KNOWN)),
    field("e endtime", "END_TIME", |run| {
        when(job::end(run), if run.attempt.is_some() { "NONE" } else { NOT_KNOWN })
    }),
    field("eligibletime", "ELIGIBLE_TIME", |run| when(Some(job::eligible(run)), NOT_KNOWN)),
    field("Q prioritylong", "PRIORITY", |run| run.priority.to_string()),
    field("p priority", "PRIORITY", |run| run.priority.to_string()),
    field("y nice", "NICE", |run| run.priority.saturating_neg().to_string()),
    field("Y schednodes", "SCHEDNODES", |_| NULL.into()),
    field("q qos", "QOS", |_| NULL.into()),
    field("exit_code", "EXIT_CODE", job::exit_code),
    field("restartcnt", "RESTART_COUNT", |run| job::restarts(run).to_string()),
    field("cluster", "CLUSTER", |_| CLUSTER_NAME.into()),
    field("a account", "ACCOUNT", |run| or_null(noted(run, note::ACCOUNT))),
    field("k comment", "COMMENT", |run| or_null(noted(run, note::COMMENT))),
    field("numtasks", "TASKS", job::task_count),
    field("cpus-per-task", "CPUS_PER_TASK", |run| noted(run, note::CPUS_PER_TASK).unwrap_or("1").into()),
    field("E dependency", "DEPENDENCY", job::dependency),
    field("f feature", "FEATURES", |run| or_null(Some(job::features(run)))),
    field("n reqnodes", "REQ_NODES", |run| job::named_nodes(run).0),
    field("x", "EXC_NODES", |run| job::named_nodes(run).1),
    field("v reservation", "RESERVATION", |run| or_null(terms(run).reservation.as_ref())),
    field("h oversubscribe", "OVER_SUBSCRIBE", |run| if terms(run).whole_node { "NO" } else { "OK" }.into()),
    field("requeue", "REQUEUE", |run| u8::from(terms(run).rerun).to_string()),
    field("o command", "COMMAND", job::command),
    field("Z workdir", "WORK_DIR", |run| or_null(terms(run).cwd.as_ref())),
    field("stdout", "STDOUT", |run| job::file(run, &terms(run).stdout)),
    field("stderr", "STDERR", |run| job::file(run, &terms(run).stderr)),
];
