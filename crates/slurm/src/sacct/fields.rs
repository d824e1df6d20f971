//! What `sacct` can show of a job or a step.

use muster_model::{Size, Span, api::Run};

use super::Line;
use crate::{
    CLUSTER_NAME,
    allocation::note,
    report::{
        JobState,
        job::{self, noted, terms, when},
    },
    values::{memory, span},
};

const NOT_KNOWN: &str = "Unknown";

/// A field's name, its width, which is negative if it keeps to the left, and its value.
pub struct Field(pub &'static str, pub i32, pub fn(&Line) -> String);

impl Line {
    /// A fact of the job alone, which its steps leave empty.
    fn of_job(&self, fact: impl FnOnce(&Run) -> String) -> String {
        if self.step.is_none() { fact(&self.run) } else { String::new() }
    }

    fn size(&self, size: Option<Size>, natural: impl FnOnce(Size) -> String) -> String {
        let in_unit = |size: Size, unit: usize| {
            let number = format!("{:.2}", size.0 as f64 / (1024u64 << (10 * unit)) as f64);
            format!("{}{}", number.trim_end_matches(".00"), &memory::UNITS[unit..=unit])
        };
        size.map(|size| self.unit.map_or_else(|| natural(size), |unit| in_unit(size, unit)))
            .unwrap_or_default()
    }

    fn peak_memory(&self) -> String {
        let peak = self.run.attempt.as_ref().and_then(|it| it.peak_memory).filter(|_| self.step.is_some());
        self.size(peak, |peak| format!("{}K", peak.0 / 1024))
    }

    fn id(&self) -> String {
        self.with_step(job::id(&self.run))
    }

    /// Programs look an array's task up by `JOB_INDEX` in this column, and its waiting tasks by the job.
    fn raw_id(&self) -> String {
        if job::index(&self.run).is_some() { self.id() } else { self.with_step(self.run.job.to_string()) }
    }

    fn with_step(&self, id: String) -> String {
        self.step.as_ref().map_or_else(|| id.clone(), |step| format!("{id}.{}", step.id))
    }

    fn cpus(&self) -> String {
        job::whole_cpus(self.run.cpus).to_string()
    }

    fn nodes(&self) -> String {
        job::node_count(&self.run).to_string()
    }

    fn held_time(&self) -> Span {
        Span::seconds(job::elapsed(&self.run).whole_seconds() * job::whole_cpus(self.run.cpus))
    }

    fn note(&self, name: &str) -> String {
        noted(&self.run, name).unwrap_or_default().into()
    }
}

fn text(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

pub const FIELDS: &[Field] = &[
    Field("Account", 10, |line| line.note(note::ACCOUNT)),
    Field("AllocCPUS", 10, Line::cpus),
    Field("AllocNodes", 10, Line::nodes),
    Field("AllocTRES", 10, |line| text(line.run.attempt.is_some().then(|| job::tres(&line.run)))),
    Field("Cluster", 10, |_| CLUSTER_NAME.into()),
    Field("Comment", 14, |line| line.of_job(|_| line.note(note::COMMENT))),
    Field("Constraints", 19, |line| line.of_job(job::features)),
    Field("CPUTime", 10, |line| span::full(line.held_time())),
    Field("CPUTimeRAW", 10, |line| line.held_time().whole_seconds().to_string()),
    Field("Elapsed", 10, |line| span::full(job::elapsed(&line.run))),
    Field("ElapsedRaw", 10, |line| job::elapsed(&line.run).whole_seconds().to_string()),
    Field("Eligible", 19, |line| when(Some(job::eligible(&line.run)), NOT_KNOWN)),
    Field("End", 19, |line| when(job::finished(&line.run), NOT_KNOWN)),
    Field("ExitCode", 8, |line| job::exit_code(&line.run)),
    Field("JobID", -12, Line::id),
    Field("JobIDRaw", -12, Line::raw_id),
    Field("JobName", 10, |line| job::name(&line.run)),
    Field("MaxRSS", 10, Line::peak_memory),
    Field("NCPUS", 10, Line::cpus),
    Field("NNodes", 8, Line::nodes),
    Field("NodeList", 15, |line| {
        if line.run.attempt.is_some() { job::node_list(&line.run) } else { "None assigned".into() }
    }),
    Field("NTasks", 8, |line| text(line.step.as_ref().map(|step| step.tasks))),
    Field("Partition", 10, |line| line.of_job(|run| run.queue.clone())),
    Field("Priority", 10, |line| line.of_job(|run| run.priority.to_string())),
    Field("Reason", 22, |line| line.of_job(|run| JobState::reason(run).into())),
    Field("ReqCPUS", 8, Line::cpus),
    Field("ReqMem", 10, |line| line.of_job(|run| line.size(run.memory, memory::show))),
    Field("ReqNodes", 8, Line::nodes),
    Field("ReqTRES", 10, |line| line.of_job(job::tres)),
    Field("Reservation", 20, |line| line.of_job(|run| text(terms(run).reservation.as_ref()))),
    Field("Restarts", 8, |line| line.of_job(|run| job::restarts(run).to_string())),
    Field("Start", 19, |line| when(job::started(&line.run), NOT_KNOWN)),
    Field("State", 10, |line| JobState::of(&line.run).name.into()),
    Field("Submit", 19, |line| when(Some(line.run.submitted), NOT_KNOWN)),
    Field("Timelimit", 10, |line| line.of_job(|run| run.time.map_or("UNLIMITED".into(), span::full))),
    Field("TimelimitRaw", 10, |line| {
        line.of_job(|run| {
            run.time.map_or("UNLIMITED".into(), |it| it.whole_seconds().div_ceil(60).to_string())
        })
    }),
    Field("TotalCPU", 10, |line| {
        span::precise(line.run.attempt.as_ref().and_then(|it| it.cpu_time).unwrap_or_default())
    }),
    Field("User", 9, |line| line.of_job(|run| run.owner.clone())),
    Field("WorkDir", 20, |line| line.of_job(|run| text(terms(run).cwd.as_ref()))),
    // Muster does not keep these. Slurm too leaves them empty where it gathers no such figure.
    Field("AveCPU", 10, |_| String::new()),
    Field("AveRSS", 10, |_| String::new()),
    Field("AveVMSize", 10, |_| String::new()),
    Field("Group", 9, |_| String::new()),
    Field("MaxDiskRead", 12, |_| String::new()),
    Field("MaxDiskWrite", 14, |_| String::new()),
    Field("MaxVMSize", 10, |_| String::new()),
    Field("QOS", 10, |_| String::new()),
    Field("SystemCPU", 10, |_| String::new()),
    Field("UserCPU", 10, |_| String::new()),
    Field("WCKey", 10, |_| String::new()),
];
