//! Running a stranger's task on a volunteer's machine.
//!
//! The runner starts the binary again as a [`launcher`], which confines itself and then becomes the task.
//!
//! | Part | Keeps the task from |
//! |---|---|
//! | [`paths`] (Landlock) | Files other than its own and the system's; tracing and signalling other processes |
//! | [`calls`] (seccomp) | Sockets, and whatever else reaches past Landlock |
//! | [`broker`] | Changing the modes and times of files that are not its own |
//! | [`caps`] | Using more cpu, memory or disk than the owner gives |

mod broker;
mod calls;
mod caps;
mod launcher;
mod paths;
mod tab;

use std::{
    ffi::{CStr, CString},
    fs::File,
    io::{self, Write},
    os::fd::{AsFd, BorrowedFd, OwnedFd},
    path::{Component, Path, PathBuf},
    thread,
};

use muster_client::SOCKET_VARIABLE;
use muster_model::{Binding, Environment, GPU, OsText, Placeholders, codec, wire::Launch};
use rustix::{
    fs::{MemfdFlags, memfd_create},
    net::{AddressFamily, SocketFlags, SocketType, socketpair},
    process::{Pid, WaitOptions, geteuid, waitpid},
};

pub use self::{
    caps::Caps,
    launcher::{LAUNCHER_COMMAND, launcher_main},
    tab::Tab,
};
use self::{
    launcher::{Plan, Word},
    paths::{Right, Rule},
};
use super::{
    command::{as_path, explain},
    failure::{Failure, shown},
};
use crate::{
    confinement::Confinement,
    os::raw,
    protocol::orders::{self, Bell, Setup},
};

/// What one group's tasks are given.
pub struct Sandbox {
    terms: Confinement,
    cores: Vec<u32>,
    /// What they may use beside the system's files and their folders.
    rules: Vec<Rule>,
    has_gpu: bool,
}

/// Whether this kernel can confine a task. Only a thread that is made for it is confined.
pub fn try_sandbox() -> anyhow::Result<()> {
    let confine = || paths::confine_to(&[]).and_then(|()| calls::confine(false)).map(drop);
    thread::spawn(confine).join().expect("a panic ends the process")
}

/// Refuses files for the task's streams that are not in its folder. The runner opens them, and is not confined.
pub fn check_streams(launch: &Launch, task: &Placeholders) -> Result<(), Failure> {
    [&launch.stdout, &launch.stderr].into_iter().flatten().try_for_each(|pattern| {
        let path = PathBuf::from(task.fill(pattern).as_os_str());
        match path.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir)) {
            true => Ok(()),
            false => Err(Failure::impossible(
                format!("write to {}", shown(&path)),
                "it is outside the task's folder",
            )),
        }
    })
}

impl Sandbox {
    /// `None` unless the node is a volunteer's.
    pub fn of(binding: &Binding, script: Option<&Path>, setup: &Setup) -> Result<Option<Self>, Failure> {
        let Some(terms) = setup.confinement.clone() else { return Ok(None) };
        if geteuid().is_root() {
            return Err(Failure::of_node("start the task", "a volunteer runs nothing as root"));
        }
        let files = binding.devices.iter().filter_map(|share| terms.devices.get(&share.id)).flatten();
        let rules =
            files.map(|file| (file.clone(), Right::Device)).chain([(setup.reason_file.clone(), Right::Read)]);
        let rules = rules.chain(script.map(|file| (file.as_os_str().to_owned().into(), Right::Read)));
        let own_cores =
            Vec::from_iter(binding.cores.iter().copied().filter(|core| terms.cores.contains(core)));
        Ok(Some(Self {
            cores: if own_cores.is_empty() { terms.cores.clone() } else { own_cores },
            rules: rules.collect(),
            has_gpu: binding
                .devices
                .iter()
                .any(|it| it.resource == GPU && terms.devices.contains_key(&it.id)),
            terms,
        }))
    }

    /// Starts `program` in the scratch `folder`, and returns its pid.
    pub fn spawn(
        &self,
        program: &CStr,
        argv: &[CString],
        envp: &[&CStr],
        folder: &Path,
        [_, output, errors]: [BorrowedFd; 3],
    ) -> Result<i32, Failure> {
        let (line, far_end) =
            socketpair(AddressFamily::UNIX, SocketType::SEQPACKET, SocketFlags::CLOEXEC, None)
                .map_err(io::Error::from)?;
        let folder = folder.canonicalize()?;
        // It gets none of the task's variables yet: LD_PRELOAD would run the task's code unconfined.
        let (words, none) = ([c"muster", LAUNCHER_COMMAND].into_iter().collect(), [].into_iter().collect());
        let pid = raw::spawn(c"/proc/self/exe", &words, &none, [far_end.as_fd(), output, errors])?;
        drop(far_end);
        let plan = Plan {
            program: OsText(program.to_bytes().into()),
            argv: argv.iter().map(|argument| OsText(argument.to_bytes().into())).collect(),
            variables: variables(envp, &folder),
            cores: self.cores.clone(),
            disk: self.terms.disk,
            rules: self.terms.is_sandboxed.then(|| self.rules_for(pid, &folder)),
            has_gpu: self.has_gpu,
        };
        see_off(&plan, &line, folder, program).map(|()| pid).inspect_err(|_| {
            drop(line);
            let _ = waitpid(Pid::from_raw(pid), WaitOptions::empty());
        })
    }

    fn rules_for(&self, pid: i32, folder: &Path) -> Vec<Rule> {
        let own = (folder.to_owned().into_os_string().into(), Right::Own);
        let mut rules = paths::of_the_system(&self.terms.hidden, pid, self.has_gpu);
        rules.extend(self.rules.iter().cloned().chain([own]));
        rules
    }
}

/// The task's variables. Its folder is all the home that it has, and it cannot reach the agent.
fn variables(envp: &[&CStr], folder: &Path) -> Environment {
    let pairs = envp.iter().filter_map(|variable| {
        let mut parts = variable.to_bytes().splitn(2, |&byte| byte == b'=').map(|part| OsText(part.into()));
        parts.next().zip(parts.next())
    });
    let mut variables = Environment(pairs.collect());
    variables.0.remove(&SOCKET_VARIABLE.into());
    variables
        .0
        .extend(["HOME", "TMPDIR"].map(|name| (name.into(), folder.to_owned().into_os_string().into())));
    variables
}

/// Hands the launcher its plan, and returns once it has become the task.
fn see_off(plan: &Plan, line: &OwnedFd, folder: PathBuf, program: &CStr) -> Result<(), Failure> {
    let mut pins = paths::pin(plan.rules.as_deref().unwrap_or_default());
    let mut file = File::from(memfd_create("muster-plan", MemfdFlags::CLOEXEC).map_err(io::Error::from)?);
    file.write_all(&codec::encode(plan))?;
    orders::send(line, &Bell, &[file.as_fd()])?;
    let mut is_confined = false;
    loop {
        match orders::receive(line) {
            Ok((Word::Confined, listeners)) => {
                is_confined = true;
                for listener in listeners {
                    let (folder, pins) = (folder.clone(), std::mem::take(&mut pins));
                    thread::Builder::new().spawn(move || {
                        broker::serve(listener.into(), &folder);
                        drop(pins);
                    })?;
                }
            }
            Ok((Word::Unconfinable(cause), _)) => return Err(Failure::of_node("confine the task", cause)),
            Ok((Word::Unrunnable(code), _)) => {
                return Err(explain(as_path(program), io::Error::from_raw_os_error(code)));
            }
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof && is_confined => return Ok(()),
            Err(error) => return Err(Failure::of_node("confine the task", error)),
        }
    }
}
