//! What a job inherits from whoever submits it: a folder and an environment.

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
};

use muster_client::{CLUSTER_FILE_VARIABLE, SOCKET_VARIABLE, TOKEN_VARIABLE};
use muster_model::{Environment, JobSpec, OsText, SpecError, gang::VARIABLES_VARIABLE, holds_secret};

/// How the submitter reaches the cluster, and which task it is if it is one. A task gets its own.
const NOT_INHERITED: [&str; 13] = [
    TOKEN_VARIABLE,
    CLUSTER_FILE_VARIABLE,
    SOCKET_VARIABLE,
    VARIABLES_VARIABLE,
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

/// The process on whose behalf a job is made.
pub struct Submitter {
    /// Where its relative paths start. If empty, where this process's do.
    pub folder: PathBuf,
    /// Its environment.
    pub variables: Vec<(OsString, OsString)>,
}

impl Submitter {
    pub fn this_process() -> Self {
        Self { folder: PathBuf::new(), variables: std::env::vars_os().collect() }
    }

    /// Gives `spec` this submitter's folder and environment, and checks it.
    pub fn complete(&self, mut spec: JobSpec) -> Result<JobSpec, SpecError> {
        resolve_folder(&mut spec, &self.folder)?;
        let variables = self.variables.iter().cloned();
        match spec.is_service() {
            true => inherit(&mut spec.env, drop_fleeting(variables)),
            false => inherit(&mut spec.env, variables),
        }
        spec.check().map(|()| spec)
    }
}

/// Makes the job's folder absolute, from `base`. Links are not followed, since the
/// path need only exist on the nodes.
pub fn resolve_folder(spec: &mut JobSpec, base: &Path) -> Result<(), SpecError> {
    let given = spec.cwd.as_ref().map_or(Path::new("."), |cwd| Path::new(cwd.as_os_str()));
    let folder = std::path::absolute(base.join(given)).map_err(|error| SpecError {
        path: vec!["cwd".into()],
        message: format!("cannot tell which folder tasks should start in: {error}"),
    })?;
    spec.cwd = Some(folder.into_os_string().into());
    Ok(())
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

/// Drops what a shell changes from one command to the next, for which an update would replace every process.
pub fn drop_fleeting(
    variables: impl Iterator<Item = (OsString, OsString)>,
) -> impl Iterator<Item = (OsString, OsString)> {
    variables.filter(|(name, _)| !["_", "OLDPWD", "SHLVL"].iter().any(|it| name == it))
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
