//! The command line of Apptainer.

use muster_model::{Environment, Image, OsText};

use super::{Call, Container, Task, is_identifier};
use crate::runner::failure::Failure;

/// Without `--no-eval`, a shell would expand what is in the arguments and variables.
const OPTIONS: [&str; 6] = ["--silent", "exec", "--cleanenv", "--no-eval", "--no-home", "--no-privs"];
/// The ways of naming an image that it shares with Podman.
const TRANSPORTS: [&str; 4] = ["docker://", "docker-archive:", "oci-archive:", "oci:"];

pub(super) fn call(container: &Container, task: &Task) -> Result<Call, Failure> {
    let mut options = Vec::from(OPTIONS.map(String::from));
    options.push(format!("--pwd={}", task.folder));
    options.extend(task.binds().map(|bind| format!("--bind={bind}")));
    options.extend(container.has_gpu.then(|| "--nv".into()));

    let name = &container.image;
    let is_complete = Image(name).needs_apptainer() || TRANSPORTS.iter().any(|it| name.starts_with(it));
    let variables = task.variables.iter().filter(|(name, _)| is_identifier(name));
    let variables =
        variables.map(|&(name, value)| (OsText([b"APPTAINERENV_", name].concat()), OsText(value.into())));
    Ok(Call {
        options,
        image: if is_complete { name.clone() } else { format!("docker://{name}") },
        variables: Environment(variables.collect()),
        stdin: None,
    })
}
