//! The variables that a job inherits from whoever submits it.

use std::{ffi::OsString, sync::LazyLock};

use muster_model::{Environment, JobId, OsText, gang::VARIABLES_VARIABLE, holds_secret};
use rustix::{fs::Mode, process::umask};

use crate::{CLUSTER_FILE_VARIABLE, SOCKET_VARIABLE, TOKEN_VARIABLE, UMASK_VARIABLE};

/// How the submitter reaches the cluster, and which task it is if it is one. A task gets its own.
const NOT_INHERITED: [&str; 14] = [
    TOKEN_VARIABLE,
    CLUSTER_FILE_VARIABLE,
    SOCKET_VARIABLE,
    VARIABLES_VARIABLE,
    UMASK_VARIABLE,
    "MUSTER_JOB",
    "MUSTER_GROUP",
    "MUSTER_TASK",
    "MUSTER_ATTEMPT",
    "MUSTER_NODE",
    "MUSTER_ENTRY",
    "MUSTER_HOST",
    "MUSTER_PORT",
    "MUSTER_ASSIGNMENT",
];

/// The job that this process runs in, if any.
pub fn own_job() -> Option<JobId> {
    std::env::var("MUSTER_JOB").ok()?.parse().ok()
}

/// Adds the submitter's `variables` beneath those that `env` already has.
pub fn inherit(env: &mut Environment, variables: impl Iterator<Item = (OsString, OsString)>) {
    let variables = Vec::from_iter(variables);
    let listed = variables.iter().find(|(name, _)| name == VARIABLES_VARIABLE);
    let of_gang = listed.map(|(_, names)| names.to_string_lossy().into_owned()).unwrap_or_default();
    for (name, value) in variables {
        let value = OsText::from(value);
        if !NOT_INHERITED.into_iter().chain(of_gang.split(',')).any(|own| name == own)
            && !holds_secret(&value.0)
        {
            env.0.entry(name.into()).or_insert(value);
        }
    }
}

/// Gives a job this process's umask, unless it names one, so that its files are as private as its submitter's.
pub fn inherit_umask(env: &mut Environment) {
    // It can be read only by setting it, so it is read once, and is at its strictest meanwhile.
    static OWN: LazyLock<Mode> = LazyLock::new(|| {
        let own = umask(Mode::RWXG | Mode::RWXO);
        umask(own);
        own
    });
    env.0.entry(UMASK_VARIABLE.into()).or_insert_with(|| format!("{:03o}", OWN.bits()).as_str().into());
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_and_the_submitters_own_task_stay_behind() {
        let secret = format!("Bearer muster-token-{}", "x".repeat(80));
        let variables = [("A", "shell"), ("B", "shell"), ("MUSTER_TASK", "7"), ("HEADER", &secret)];
        let mut env = Environment([("A".into(), "file".into())].into());
        inherit(&mut env, variables.into_iter().map(|(name, value)| (name.into(), value.into())));
        assert_eq!(env.0, [("A".into(), "file".into()), ("B".into(), "shell".into())].into());
    }
}
