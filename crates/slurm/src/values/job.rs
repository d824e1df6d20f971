//! The ids of jobs and of an array's tasks.

use std::{fmt, str::FromStr};

use anyhow::{Context, Result, ensure};
use muster_model::{JobId, TaskArray};

use super::number;

/// A job, or some tasks of an array: `12`, `12_4` or `12_[1-3,7]`.
///
/// Scripts count on each task of an array having a `SLURM_JOB_ID` that is a number of its own. So a
/// task is also known by its job's id followed by its index in nine digits.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct JobRef {
    pub job: JobId,
    pub tasks: Option<TaskArray>,
}

impl JobRef {
    /// The lowest index that an array cannot have.
    pub const INDICES: u32 = 1_000_000_000;

    /// The pattern of a task's own number.
    pub fn pattern(is_array: bool) -> &'static str {
        if is_array { "{job}{task:9}" } else { "{job}" }
    }

    /// The number of a job, or of one task of it.
    pub fn raw(job: JobId, task: Option<u32>) -> String {
        task.map_or_else(|| job.to_string(), |task| format!("{job}{task:09}"))
    }

    /// The first index that it names, if it names any.
    pub fn index(&self) -> Option<u32> {
        self.tasks.as_ref().map(|tasks| tasks.index_at(0))
    }

    /// Reads a list with commas between its items.
    pub fn list(text: &str) -> Result<Vec<Self>> {
        super::hostlist::items(text).map(str::parse).collect()
    }

    fn read(text: &str) -> Result<Self> {
        let (job, tasks) = text.split_once('_').unwrap_or((text, "*"));
        let (job, indices) = (number::<u64>(job)?, u64::from(Self::INDICES));
        if tasks == "*" && job >= indices {
            return Ok(Self { job: JobId(job / indices), tasks: Some((job % indices).to_string().parse()?) });
        }
        let tasks = tasks.strip_prefix('[').and_then(|tasks| tasks.strip_suffix(']')).unwrap_or(tasks);
        // As `squeue` prints it, a range may end in its cap.
        let tasks = tasks.split('%').next().filter(|&tasks| tasks != "*");
        Ok(Self { job: JobId(job), tasks: tasks.map(str::parse).transpose()? })
    }
}

impl FromStr for JobRef {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let is_step = text.split_once('.').is_some_and(|(job, _)| Self::read(job).is_ok());
        ensure!(!is_step, "{text} is the id of a step, which only sacct takes on Muster");
        Self::read(text).ok().with_context(|| format!("Invalid job id {text}"))
    }
}

impl fmt::Display for JobRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.tasks {
            None => write!(f, "{}", self.job),
            Some(tasks) if tasks.count() == 1 => write!(f, "{}_{tasks}", self.job),
            Some(tasks) => write!(f, "{}_[{tasks}]", self.job),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_form_of_id_is_read() {
        let list = format!("12,12_4,12_[1-3,7%2],12_*,{}", JobRef::raw(JobId(12), Some(0)));
        let read = Vec::from_iter(JobRef::list(&list).unwrap().iter().map(JobRef::to_string));
        assert_eq!(read, ["12", "12_4", "12_[1-3,7]", "12", "12_0"]);
        for text in ["", "x", "-1", "12_", "12_[", "12.0", "12_3-1"] {
            assert!(text.parse::<JobRef>().is_err(), "{text}");
        }
    }
}
