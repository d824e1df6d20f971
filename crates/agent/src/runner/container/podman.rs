//! The command line of Podman.

use std::{fs::File, io::Write};

use muster_model::OsText;
use rustix::fs::{MemfdFlags, memfd_create};

use super::{Call, Container, Task, is_identifier};
use crate::runner::failure::Failure;

const OPTIONS: [&str; 20] = [
    // Its warnings, and runc's, would pass for the task's output. An error is still told.
    "--log-level=fatal",
    "--runtime-flag=log=/dev/null",
    // With systemd as the manager, the container would be moved out of the runner's cgroup.
    "--cgroup-manager=cgroupfs",
    "run",
    "--rm",
    // By this, what a killed runner has left can be pruned.
    "--label=muster",
    "--quiet",
    "--log-driver=none",
    "--http-proxy=false",
    "--entrypoint=",
    // Rootless, this user is the owner's account, whatever the image asks for.
    "--user=0:0",
    "--group-add=keep-groups",
    "--cap-drop=all",
    "--security-opt=no-new-privileges",
    // Otherwise SELinux would keep the container from its working folder.
    "--security-opt=label=disable",
    "--pid=host",
    "--network=host",
    "--uts=host",
    // Its own would hold 64 MB, which is too little for PyTorch's loaders.
    "--volume=/dev/shm:/dev/shm",
    // A command line is there for every account to read.
    "--env-file=/dev/stdin",
];
/// The longest line that Podman reads from a file of variables.
const LINE_BYTES: usize = 60_000;

pub(super) fn call(container: &Container, task: &Task) -> Result<Call, Failure> {
    let mut call =
        Call { options: OPTIONS.map(String::from).into(), image: container.image.clone(), ..Call::default() };
    call.options.push(format!("--workdir={}", task.folder));
    call.options.extend(task.binds().map(|bind| format!("--volume={bind}")));
    // As outside a container, CUDA_VISIBLE_DEVICES says which of the cards are the task's.
    let devices =
        container.devices.iter().map(String::as_str).chain(container.has_gpu.then_some("nvidia.com/gpu=all"));
    call.options.extend(devices.map(|device| format!("--device={device}")));

    task.argv.iter().try_for_each(|argument| text(argument.as_bytes(), "an argument").map(drop))?;
    let mut lines = String::new();
    for &(name, value) in task.variables.iter().filter(|(name, _)| is_identifier(name)) {
        let name = text(name, "a name")?;
        let value = text(value, name)?;
        if value.contains(['\n', '\r']) || value.len() > LINE_BYTES {
            call.options.push(format!("--env={name}"));
            call.variables.0.insert(name.into(), OsText::from(value));
        } else {
            lines.extend([name, "=", value, "\n"]);
        }
    }
    let file = call.stdin.insert(File::from(
        memfd_create("muster-variables", MemfdFlags::CLOEXEC).map_err(std::io::Error::from)?,
    ));
    file.write_all(lines.as_bytes())?;
    Ok(call)
}

/// Podman keeps everything as JSON, and would silently change bytes that are not UTF-8.
fn text<'a>(bytes: &'a [u8], what: &str) -> Result<&'a str, Failure> {
    str::from_utf8(bytes)
        .map_err(|_| Failure::impossible(format!("pass {what} through Podman"), "it is not UTF-8"))
}
