//! What a job inherits from whoever submits it: a folder and an environment.

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
};

pub use muster_client::inherit;
use muster_model::{JobSpec, SpecError};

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
        // Volunteers get a group's variables and none of the job's, which are about to be mixed with ours.
        for (_, group) in spec.groups.0.iter_mut().filter(|(_, group)| group.is_for_volunteers()) {
            let own = std::mem::replace(&mut group.env, spec.env.clone());
            group.env.0.extend(own.0);
        }
        let variables = self.variables.iter().cloned();
        match spec.is_service() {
            true => inherit(&mut spec.env, drop_fleeting(variables)),
            false => inherit(&mut spec.env, variables),
        }
        muster_client::inherit_umask(&mut spec.env);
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

/// Drops what a shell changes from one command to the next, for which an update would replace every process.
pub fn drop_fleeting(
    variables: impl Iterator<Item = (OsString, OsString)>,
) -> impl Iterator<Item = (OsString, OsString)> {
    variables.filter(|(name, _)| !["_", "OLDPWD", "SHLVL"].iter().any(|it| name == it))
}
