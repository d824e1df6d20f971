//! Starting a task in a container.
//!
//! The runtime is started as the task would be: as its owner, on its cores and beneath the runner. The
//! container shares the node's pids and network. So the runner finds, measures and signals its processes
//! like any others, and has only to tell them from the runtime's.

mod apptainer;
mod podman;

use std::{
    ffi::{CStr, CString},
    fs::File,
    os::{
        fd::{AsFd, BorrowedFd},
        unix::ffi::OsStrExt,
    },
    path::{Path, PathBuf},
};

use muster_model::{Binding, Environment, GPU, Image, OsText, wire::Launch};

use super::{
    account::Account,
    command::c_string,
    failure::{Failure, shown},
};
use crate::{
    os::{process::Process, raw},
    protocol::orders::Setup,
};

/// Variables that name a file of the node which the task must see.
const FILE_VARIABLES: [&str; 2] = ["MUSTER_REASON_FILE", "MUSTER_ASSIGNMENT"];
/// How the names start of the runtimes' processes that enter a container, and then become its task.
const USHERS: [&str; 2] = ["runc:[", "starter"];

/// Whether a container that has these `processes` is still being set up.
pub fn is_being_set_up(processes: &[Process]) -> bool {
    processes.iter().filter_map(Process::name).all(|name| USHERS.iter().any(|usher| name.starts_with(usher)))
}

pub struct Container {
    runtime: OsText,
    call: fn(&Self, &Task) -> Result<Call, Failure>,
    runtime_variables: Environment,
    image: String,
    /// The variables of the submitter's that the image's take the place of.
    yielded: Vec<&'static str>,
    has_gpu: bool,
    /// Its devices whose ids are paths.
    devices: Vec<String>,
    /// The file of a script that came with the job.
    script: Option<PathBuf>,
}

/// What is to run inside.
struct Task<'a> {
    argv: &'a [CString],
    variables: Vec<(&'a [u8], &'a [u8])>,
    folder: &'a str,
    /// The node's files and folders that it sees, and whether it may write to each.
    mounts: Vec<(&'a str, bool)>,
}

/// How to run a runtime, up to the image's name.
#[derive(Default)]
struct Call {
    options: Vec<String>,
    image: String,
    variables: Environment,
    stdin: Option<File>,
}

impl Container {
    /// `None` for a task that has no image.
    pub fn of(
        launch: &Launch,
        binding: &Binding,
        script: Option<&Path>,
        account: &Account,
        setup: &Setup,
    ) -> Result<Option<Self>, Failure> {
        let Some(image) = launch.image.clone() else { return Ok(None) };
        let attempt = || format!("run the image {}", shown(Path::new(&image)));
        Image(&image).check().map_err(|fault| Failure::impossible(attempt(), fault))?;
        let runtimes = &setup.runtimes;
        let (runtime, call): (_, fn(&Self, &Task) -> _) = match (&runtimes.podman, &runtimes.apptainer) {
            (Some(podman), _) if !Image(&image).needs_apptainer() => (podman.clone(), podman::call),
            (_, Some(apptainer)) => (apptainer.clone(), apptainer::call),
            _ => return Err(Failure::of_node(attempt(), "the node has no runtime for it")),
        };
        let mut runtime_variables = runtimes.variables.clone();
        runtime_variables.0.entry("HOME".into()).or_insert(account.home.clone().into_os_string().into());
        let is_the_groups = |name: &str| launch.variables.0.contains_key(&name.into());
        let ids = binding.devices.iter().map(|share| share.id.clone());
        Ok(Some(Self {
            runtime,
            call,
            runtime_variables,
            script: script.map(Into::into),
            image,
            yielded: Image::OWN_VARIABLES.into_iter().filter(|name| !is_the_groups(name)).collect(),
            has_gpu: binding.devices.iter().any(|share| share.resource == GPU && !share.id.starts_with('/')),
            devices: ids.filter(|id| id.starts_with("/dev/")).collect(),
        }))
    }

    /// Starts the runtime, which ends with the task's status, and returns its pid.
    pub fn spawn(
        &self,
        argv: &[CString],
        envp: &[&CStr],
        folder: &Path,
        [input, output, errors]: [BorrowedFd; 3],
    ) -> Result<i32, Failure> {
        let Call { options, image, variables, stdin } = (self.call)(self, &self.task(argv, envp, folder)?)?;
        // After `--`, neither the image's name nor the command can be read as an option.
        let words = options.into_iter().chain(["--".into(), image]).map(String::into_bytes);
        let words =
            [self.runtime.0.clone()].into_iter().chain(words).map(c_string).collect::<Result<Vec<_>, _>>()?;
        let variables = variables.0.into_iter().chain(self.runtime_variables.0.clone());
        let variables = variables.map(|(name, value)| c_string([name.0, value.0].join(&b'=')));
        let variables = variables.collect::<Result<Vec<_>, _>>()?;
        let stdio = [stdin.as_ref().map_or(input, AsFd::as_fd), output, errors];
        let argv = words.iter().chain(argv).map(CString::as_c_str).collect();
        raw::spawn(&words[0], &argv, &variables.iter().map(CString::as_c_str).collect(), stdio).map_err(
            |error| {
                Failure::of_node(format!("run {}", shown(&PathBuf::from(self.runtime.as_os_str()))), error)
            },
        )
    }

    fn task<'a>(
        &'a self,
        argv: &'a [CString],
        envp: &[&'a CStr],
        folder: &'a Path,
    ) -> Result<Task<'a>, Failure> {
        let split = |variable: &&'a CStr| {
            let mut parts = variable.to_bytes().splitn(2, |&byte| byte == b'=');
            parts.next().zip(parts.next())
        };
        let is_among = |names: &[&str], name: &[u8]| names.iter().any(|it| it.as_bytes() == name);
        let variables =
            Vec::from_iter(envp.iter().filter_map(split).filter(|(name, _)| !is_among(&self.yielded, name)));
        let folder = mountable(folder.as_os_str().as_bytes())?;
        let mut mounts = Vec::from_iter((folder != "/").then_some((folder, true)));
        if let Some(script) = &self.script {
            mounts.push((mountable(script.as_os_str().as_bytes())?, false));
        }
        for &(name, file) in variables.iter().filter(|(name, _)| is_among(&FILE_VARIABLES, name)) {
            let file = mountable(file)?;
            // An assignment is replaced by renaming, which a mount of the file itself would hide.
            let is_replaced = name == FILE_VARIABLES[1].as_bytes();
            mounts.push((
                file.rsplit_once('/').filter(|_| is_replaced).map_or(file, |(folder, _)| folder),
                false,
            ));
        }
        Ok(Task { argv, variables, folder, mounts })
    }
}

/// Both runtimes take mounts as lists, in which these characters would start another option.
fn mountable(path: &[u8]) -> Result<&str, Failure> {
    str::from_utf8(path).ok().filter(|path| !path.contains([':', ',', '"', '\n', '\\'])).ok_or_else(|| {
        let attempt = format!("mount {} in a container", shown(Path::new(std::ffi::OsStr::from_bytes(path))));
        Failure::impossible(
            attempt,
            "its path is not UTF-8, or holds a colon, comma, quote, backslash or line break",
        )
    })
}

impl Task<'_> {
    /// Each mount as `FROM:TO:MODE`.
    fn binds(&self) -> impl Iterator<Item = String> {
        self.mounts
            .iter()
            .map(|&(path, writes)| format!("{path}:{path}:{}", if writes { "rw" } else { "ro" }))
    }
}

/// Whether a shell could set a variable of that name. Neither runtime passes all others on.
fn is_identifier(name: &[u8]) -> bool {
    name.first().is_some_and(|first| !first.is_ascii_digit())
        && name.iter().all(|byte| byte.is_ascii_alphanumeric() || *byte == b'_')
}
