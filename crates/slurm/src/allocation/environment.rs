//! The variables that a job starts with: the submitter's, and those in which Slurm describes the job.

use std::{
    env,
    ffi::{OsStr, OsString},
    os::unix::ffi::OsStrExt,
};

use anyhow::{Result, ensure};
use muster_model::{Environment, GPU, OsText, Size, api::DEFAULT_QUEUE};

use super::{
    Request,
    layout::{repeated, tasks_by_node},
};
use crate::{
    CLUSTER_NAME,
    options::Given,
    terminal,
    values::{JobRef, memory},
};

/// Inside a job, Slurm's variables describe that job, apart from those that start like this.
const SETTINGS: [&str; 4] = ["SLURM_CONF", "SLURM_CLUSTERS", "SLURM_EXIT_", "SLURM_TIME_FORMAT"];
const STANDARD_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// The variables that repeat an option, if it was given.
const ECHOED: [(&str, &str); 10] = [
    ("SLURM_CPUS_PER_TASK", "cpus-per-task"),
    ("SLURM_CPUS_PER_GPU", "cpus-per-gpu"),
    ("SLURM_GPUS", "gpus"),
    ("SLURM_GPUS_PER_NODE", "gpus-per-node"),
    ("SLURM_GPUS_PER_TASK", "gpus-per-task"),
    ("SLURM_NTASKS_PER_NODE", "ntasks-per-node"),
    ("SLURM_NTASKS_PER_GPU", "ntasks-per-gpu"),
    ("SLURM_JOB_ACCOUNT", "account"),
    ("SLURM_JOB_RESERVATION", "reservation"),
    ("SLURM_EXPORT_ENV", "export"),
];

fn starts(name: &OsStr, prefix: &str) -> bool {
    name.as_bytes().starts_with(prefix.as_bytes())
}

/// The submitter's variables, without those that describe a job which it runs in.
fn submitters() -> impl Iterator<Item = (OsString, OsString)> {
    let is_in_job = env::var_os("SLURM_JOB_ID").is_some();
    let is_stale = move |name: &OsStr| match is_in_job {
        true => starts(name, "SLURM") && !SETTINGS.iter().any(|setting| starts(name, setting)),
        false => starts(name, "SLURM_ARRAY_"),
    };
    env::vars_os().filter(move |(name, _)| !is_stale(name))
}

/// A search path for a job that inherits none, on which `srun` is still the one beside this command.
fn bare_path() -> OsString {
    let path = env::var_os("PATH").unwrap_or_default();
    let own = env::split_paths(&path).find(|folder| folder.join(terminal::command()).exists());
    env::join_paths(own.into_iter().chain(env::split_paths(STANDARD_PATH))).unwrap_or_default()
}

/// Those of the caller's `variables` that `--export` lets through, with any that it sets.
pub fn exported(given: &Given, variables: impl Iterator<Item = (OsString, OsString)>) -> Result<Environment> {
    let mut env = Environment::default();
    let list = given.bytes("export").map_or(&b"ALL"[..], OsStr::as_bytes);
    let (mut takes_all, mut named) = (false, Vec::new());
    for item in list.split(|&byte| byte == b',').filter(|item| !item.is_empty()) {
        match item.iter().position(|&byte| byte == b'=') {
            Some(at) => drop(env.0.insert(OsText(item[..at].into()), OsText(item[at + 1..].into()))),
            None if item.eq_ignore_ascii_case(b"ALL") => takes_all = true,
            None if item.eq_ignore_ascii_case(b"NONE") => {
                ensure!(item == list, "--export=NONE stands alone")
            }
            None => named.push(OsStr::from_bytes(item)),
        }
    }
    let is_exported = |name: &OsStr| takes_all || starts(name, "SLURM_") || named.contains(&name);
    muster_client::inherit(&mut env, variables.filter(|(name, _)| is_exported(name)));
    Ok(env)
}

impl Request {
    /// Gives the job what `--export` says of the submitter's variables, and Slurm's own.
    pub(super) fn export(&mut self, given: &Given) -> Result<()> {
        self.job.env = exported(given, submitters())?;
        self.job.env.0.entry("PATH".into()).or_insert_with(|| bare_path().into());
        muster_client::inherit_umask(&mut self.job.env);
        self.describe_job(given);
        self.describe_size(given);
        Ok(())
    }

    /// Sets a variable that many jobs may have in common. Equal environments are stored once.
    pub fn set(&mut self, name: &str, value: impl ToString) {
        self.job.env.0.insert(name.into(), OsText(value.to_string().into()));
    }

    /// Sets a variable that the node fills in.
    pub fn set_pattern(&mut self, name: &str, pattern: &str) {
        self.group.task_env.get_or_insert_default().0.insert(name.into(), pattern.into());
    }

    /// Sets the variables that hold the job's id, which differs for each task of an array.
    pub fn set_id(&mut self, is_array: bool) {
        self.set_pattern("SLURM_JOB_ID", JobRef::pattern(is_array));
        self.set_pattern("SLURM_JOBID", JobRef::pattern(is_array));
    }

    fn describe_job(&mut self, given: &Given) {
        self.set_id(false);
        self.set_pattern("SLURM_JOB_NODELIST", "{nodes}");
        self.set_pattern("SLURM_NODELIST", "{nodes}");
        self.set_pattern("SLURMD_NODENAME", "{node}");
        self.set_pattern("SLURM_RESTART_COUNT", "{restart}");
        self.group.env.0.insert("SLURM_JOB_NAME".into(), self.job.name.as_deref().unwrap_or_default().into());
        self.set("SLURM_CLUSTER_NAME", CLUSTER_NAME);
        self.set("SLURM_JOB_PARTITION", given.text("partition").unwrap_or(DEFAULT_QUEUE.into()));
        self.set("SLURM_JOB_USER", terminal::account());
        self.set("SLURM_JOB_UID", rustix::process::getuid().as_raw());
        self.set("SLURM_JOB_GID", rustix::process::getgid().as_raw());
        self.set("SLURM_SUBMIT_HOST", terminal::host());
        if let Ok(folder) = env::current_dir() {
            self.job.env.0.insert("SLURM_SUBMIT_DIR".into(), folder.into_os_string().into());
        }
        for (name, value) in ECHOED.into_iter().filter_map(|(name, option)| Some((name, given.text(option)?)))
        {
            self.set(name, value);
        }
    }

    fn describe_size(&mut self, given: &Given) {
        let layout = self.layout.clone();
        self.set("SLURM_JOB_NUM_NODES", layout.nodes);
        self.set("SLURM_NNODES", layout.nodes);
        self.set("SLURM_TASKS_PER_NODE", tasks_by_node(layout.tasks, layout.nodes));
        if given.last_of(&["ntasks", "ntasks-per-node", "ntasks-per-gpu"]).is_some() {
            self.set("SLURM_NTASKS", layout.tasks);
            self.set("SLURM_NPROCS", layout.tasks);
        }
        if layout.is_exclusive {
            self.set_pattern("SLURM_CPUS_ON_NODE", "{cpus}");
            self.set_pattern("SLURM_JOB_CPUS_PER_NODE", &repeated("{cpus}", layout.nodes));
        } else {
            self.set("SLURM_CPUS_ON_NODE", layout.cpus);
            self.set("SLURM_JOB_CPUS_PER_NODE", repeated(layout.cpus, layout.nodes));
        }
        if let Some(gpus) = layout.resources.get(GPU) {
            self.set("SLURM_GPUS_ON_NODE", gpus);
        }
        if let Some(option) = given.last_of(&["mem", "mem-per-cpu", "mem-per-gpu"])
            && let Ok(Some(size)) = given.value(option, memory::parse)
        {
            let unit = option.strip_prefix("mem-per-").unwrap_or("node").to_uppercase();
            self.set(&format!("SLURM_MEM_PER_{unit}"), size.0.div_ceil(Size::MIB.0));
        }
    }
}
