//! The process that confines itself, and then becomes a volunteer's task.

use std::{
    ffi::CStr,
    fs::{self, File},
    io::{self, Read, Seek},
    os::{
        fd::{AsFd, OwnedFd},
        unix::process::CommandExt,
    },
    process::{Command, ExitCode, Stdio},
};

use anyhow::Context;
use minicbor::{Decode, Encode};
use muster_model::{Environment, OsText, Size, codec};
use rustix::{
    process::{Resource, Rlimit, getrlimit, setpriority_process, setrlimit},
    thread::{CapabilitySet, CapabilitySets, set_capabilities, set_no_new_privs},
};

use super::{
    calls,
    paths::{self, Rule},
};
use crate::{
    protocol::orders::{self, Bell},
    runner::pinning::Pinned,
};

/// The first argument with which a runner starts its own binary again, to run [`launcher_main`].
pub const LAUNCHER_COMMAND: &CStr = c"confined";
/// The lowest priority there is, so that the owner's own programs come first.
const NICENESS: i32 = 19;

/// All that a launcher is to do.
#[derive(Encode, Decode)]
pub struct Plan {
    #[n(0)]
    pub program: OsText,
    #[n(1)]
    pub argv: Vec<OsText>,
    #[n(2)]
    pub variables: Environment,
    #[n(3)]
    pub cores: Vec<u32>,
    #[n(4)]
    pub disk: Size,
    /// What the task may use, unless there is to be no sandbox.
    #[n(5)]
    pub rules: Option<Vec<Rule>>,
    #[n(6)]
    pub has_gpu: bool,
}

/// What a launcher tells its runner. Once the task has started, the line closes.
#[derive(Encode, Decode)]
pub enum Word {
    /// In a sandbox, it comes with the descriptor that the broker listens on.
    #[n(0)]
    Confined,
    #[n(1)]
    Unconfinable(#[n(0)] String),
    /// The program could not be run, with this error number.
    #[n(2)]
    Unrunnable(#[n(0)] i32),
}

/// The whole life of a launcher, whose standard input is its line to the runner. It returns only on failure.
pub fn launcher_main() -> ExitCode {
    let told = io::stdin().as_fd().try_clone_to_owned().and_then(|line| {
        let word = match launch(&line) {
            Ok(error) => Word::Unrunnable(error.raw_os_error().unwrap_or(libc::EINVAL)),
            Err(error) => Word::Unconfinable(format!("{error:#}")),
        };
        orders::send(&line, &word, &[])
    });
    if told.is_err() {
        eprintln!("a launcher is started by a runner, not by hand");
    }
    ExitCode::FAILURE
}

/// Returns why the program could not be run.
fn launch(line: &OwnedFd) -> anyhow::Result<io::Error> {
    let (Bell, mut fds) = orders::receive(line)?;
    let (mut file, mut bytes) = (File::from(fds.pop().context("there is no plan")?), Vec::new());
    file.rewind().and_then(|()| file.read_to_end(&mut bytes))?;
    let plan: Plan = codec::decode(&bytes)?;

    let _pinned = Pinned::to(&plan.cores).ok().context("it cannot be kept to its cores")?;
    humble(plan.disk).context("its limits cannot be set")?;
    let confine = |rules| paths::confine_to(rules).and_then(|()| calls::confine(plan.has_gpu));
    let listener = plan.rules.as_deref().map(confine).transpose()?;
    orders::send(line, &Word::Confined, &Vec::from_iter(listener.as_ref().map(AsFd::as_fd)))?;
    drop(listener);

    let mut argv = plan.argv.iter().map(OsText::as_os_str);
    Ok(Command::new(plan.program.as_os_str())
        .arg0(argv.next().unwrap_or_default())
        .args(argv)
        .envs(plan.variables.0.iter().map(|(name, value)| (name.as_os_str(), value.as_os_str())))
        .stdin(Stdio::null())
        .exec())
}

/// Gives up every privilege and precedence, for good.
fn humble(disk: Size) -> io::Result<()> {
    let none = CapabilitySet::empty();
    set_capabilities(None, CapabilitySets { effective: none, permitted: none, inheritable: none })?;
    set_no_new_privs(true)?;
    // A file may pass the cap by a little, so that the runner sees it and can name the cause.
    let file_size = disk.0.saturating_add(Size::MIB.0);
    for (resource, most) in
        [(Resource::Fsize, file_size), (Resource::Core, 0), (Resource::Nice, 0), (Resource::Rtprio, 0)]
    {
        let most = Some(getrlimit(resource).maximum.map_or(most, |inherited| inherited.min(most)));
        setrlimit(resource, Rlimit { current: most, maximum: most })?;
    }
    setpriority_process(None, NICENESS)?;
    // If the machine runs out of memory, the kernel is to take the task first.
    fs::write("/proc/self/oom_score_adj", "1000")
}
