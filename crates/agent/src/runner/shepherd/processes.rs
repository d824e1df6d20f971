//! Starting a step's processes, with the task's variables, devices and cores.

use std::{
    collections::{BTreeMap, btree_map::Entry},
    env,
    fs::File,
    os::fd::OwnedFd,
    path::Path,
    process::Command,
};

use muster_model::{
    Environment, OsText, Stream,
    step::{ProcessSpec, Sink, StepSpec, Window},
};
use rustix::process::{Resource, Rlimit, Signal, getrlimit};

use super::{Origin, pipes::Pipes};
use crate::{
    CUDA_VARIABLE,
    os::{
        process::{Process, set_soft_limit},
        raw,
    },
    runner::{failure::Failure, streams},
};

/// A step that brings its own variables gets these from the task, unless it has them.
const ESSENTIALS: [&str; 3] = ["PATH", "HOME", "USER"];

#[derive(Default)]
pub struct Processes {
    /// The ids of those that run, by pid.
    running: BTreeMap<i32, u32>,
    /// The one that has the terminal, until it is hung up on.
    at_terminal: Option<i32>,
}

/// What the processes of one step have in common.
struct Starter<'a> {
    spec: &'a StepSpec,
    variables: Environment,
    /// Each is opened once, so that no process empties what another has written.
    files: BTreeMap<&'a OsText, File>,
    open_files: Rlimit,
}

impl Processes {
    /// Starts all that can be started, and returns why the others could not.
    pub fn start(&mut self, origin: &Origin, spec: &StepSpec, pipes: &mut Pipes) -> Vec<(u32, Failure)> {
        pipes.are_complete = true;
        let _masked = origin.command.mask();
        let prepared = origin.command.pin().and_then(|pinned| Ok((pinned, Starter::new(origin, spec)?)));
        let (_pinned, mut starter) = match prepared {
            Ok(prepared) => prepared,
            Err(failure) => return spec.processes.iter().map(|it| (it.id, failure.clone())).collect(),
        };
        let (mut failures, mut terminal) = (Vec::new(), spec.terminal);
        for process in &spec.processes {
            let window = terminal.take();
            match starter.spawn(process, window, pipes) {
                Ok(pid) => {
                    self.running.insert(pid, process.id);
                    self.at_terminal = self.at_terminal.or(window.map(|_| pid));
                }
                Err(failure) => failures.push((process.id, failure)),
            }
        }
        failures
    }

    /// A child has ended. Returns its id, if it is one that the step started.
    pub fn ended(&mut self, pid: i32) -> Option<u32> {
        self.at_terminal.take_if(|it| *it == pid);
        self.running.remove(&pid)
    }

    pub fn have_ended(&self) -> bool {
        self.running.is_empty()
    }

    /// An interactive shell ignores the usual signals, and would sit out its grace.
    pub fn hang_up(&mut self) {
        self.at_terminal.take().and_then(Process::find).inspect(|shell| shell.signal(Signal::HUP));
    }
}

impl<'a> Starter<'a> {
    fn new(origin: &Origin, spec: &'a StepSpec) -> Result<Self, Failure> {
        let placeholders = origin.task.placeholders(origin.launch, &origin.setup.node);
        let mut variables = variables(origin.command.environment(origin.task, &placeholders)?, spec);
        let folder = Path::new(spec.cwd.as_ref().map_or(".".as_ref(), OsText::as_os_str));
        let entered = env::set_current_dir(folder).and_then(|()| env::current_dir());
        let entered = entered.map_err(|error| Failure::at("enter the folder", folder, error))?;
        if spec.cwd.is_some() {
            let shown = if folder.is_absolute() { folder } else { &entered };
            variables.0.insert("PWD".into(), shown.as_os_str().to_owned().into());
        }
        // Each process takes three of the shepherd's descriptors.
        let open_files = getrlimit(Resource::Nofile);
        let _ = set_soft_limit(Resource::Nofile, open_files.maximum);
        Ok(Self { spec, variables, files: BTreeMap::new(), open_files })
    }

    fn spawn(
        &mut self,
        process: &'a ProcessSpec,
        window: Option<Window>,
        pipes: &mut Pipes,
    ) -> Result<i32, Failure> {
        let Some((program, arguments)) = self.spec.argv.split_first() else {
            return Err(Failure::impossible("start the step".into(), "its command is empty"));
        };
        let mut command = Command::new(program.as_os_str());
        command.args(arguments.iter().map(OsText::as_os_str)).env_clear();
        let variables = self.variables.0.iter().chain(&process.env.0);
        command.envs(variables.map(|(name, value)| (name.as_os_str(), value.as_os_str())));
        if let Some((chosen, all)) = process.gpus.as_ref().zip(self.variables.0.get(&CUDA_VARIABLE.into())) {
            command.env(CUDA_VARIABLE, some_of(all, chosen).as_os_str());
        }
        match window {
            Some(window) => {
                let terminal = pipes.terminal(process.id, window)?;
                command.stdin(terminal.try_clone()?).stdout(terminal.try_clone()?).stderr(terminal)
            }
            None => command
                .stdin(if process.without_input { File::open("/dev/null")?.into() } else { pipes.inlet()? })
                .stdout(self.open(&process.stdout, (process.id, Stream::Stdout), pipes)?)
                .stderr(self.open(&process.stderr, (process.id, Stream::Stderr), pipes)?),
        };
        let spawned = raw::spawn_afresh(&mut command, window.is_some(), self.open_files);
        spawned.map_err(|error| Failure::at("run", program.as_os_str().as_ref(), error))
    }

    fn open(
        &mut self,
        sink: &'a Sink,
        (id, stream): (u32, Stream),
        pipes: &mut Pipes,
    ) -> Result<OwnedFd, Failure> {
        let Sink::File { path, append } = sink else { return Ok(pipes.outlet(id, stream)?) };
        let file = match self.files.entry(path) {
            Entry::Occupied(opened) => opened.into_mut(),
            Entry::Vacant(unopened) => {
                let path = Path::new(path.as_os_str());
                unopened.insert(
                    streams::create(path, *append).map_err(|error| Failure::at("write to", path, error))?,
                )
            }
        };
        Ok(file.try_clone()?.into())
    }
}

/// What tells a process where it is and what it has comes from its own task, whatever the caller's was.
fn variables(Environment(mut of_task): Environment, spec: &StepSpec) -> Environment {
    let is_imposed = |name: &OsText| name.0.starts_with(b"MUSTER_") || name.0 == CUDA_VARIABLE.as_bytes();
    if spec.replaces_env {
        of_task.retain(|name, _| is_imposed(name) || ESSENTIALS.iter().any(|it| name.0 == it.as_bytes()));
    }
    for (name, value) in &spec.env.0 {
        if !(is_imposed(name) && of_task.contains_key(name)) {
            of_task.insert(name.clone(), value.clone());
        }
    }
    Environment(of_task)
}

/// The `chosen` items of a list with commas.
fn some_of(list: &OsText, chosen: &[u32]) -> OsText {
    let items = (0..).zip(list.0.split(|&byte| byte == b','));
    OsText(Vec::from_iter(items.filter(|(at, _)| chosen.contains(at)).map(|(_, item)| item)).join(&b','))
}
