//! A group's program, arguments and variables, made ready once for all its tasks.

use std::{
    env,
    ffi::{CStr, CString, OsStr},
    io,
    os::{fd::BorrowedFd, unix::ffi::OsStrExt},
    path::{Path, PathBuf},
};

use muster_client::SOCKET_VARIABLE;
use muster_model::{Binding, Environment, OsText, Placeholders, wire::Launch};
use rustix::{
    fs::{Access, Mode},
    io::Errno,
};

use super::{
    account::Account,
    allotment,
    container::Container,
    failure::{Failure, shown},
    pinning::Pinned,
    sandbox::Sandbox,
    script::Script,
    umask::{self, Masked},
};
use crate::{
    os::raw::{self, Strings},
    protocol::{orders::Setup, shelf::Particulars},
};

const DEFAULT_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
const SHELL: &CStr = c"/bin/sh";
/// The variables that differ from task to task. A job submitted from inside a task has stale ones.
const TASK_VARIABLES: [&str; 3] = ["MUSTER_TASK", "MUSTER_ATTEMPT", "MUSTER_ENTRY"];

pub struct Command {
    argv: Vec<CString>,
    variables: Vec<CString>,
    /// The variables that are filled in for each task.
    patterns: Environment,
    /// Removed once no task needs it.
    _script: Option<Script>,
    folder: PathBuf,
    search_path: OsText,
    cores: Vec<u32>,
    umask: Option<Mode>,
    /// Where the program was found for the last task that started.
    program: Option<CString>,
    container: Option<Container>,
    sandbox: Option<Sandbox>,
}

impl Command {
    pub fn new(
        launch: &Launch,
        binding: Binding,
        job: Environment,
        account: &Account,
        setup: &Setup,
    ) -> Result<Self, Failure> {
        let folder =
            launch.cwd.as_ref().map_or(account.home.clone(), |cwd| account.home.join(cwd.as_os_str()));
        let mut environment = group_variables(launch, job, account, setup, &folder);
        allotment::announce(&launch.request, &binding, &mut environment);
        let umask = umask::wanted(&environment)?;
        let Environment(variables) = environment;
        let temporary = Path::new(setup.reason_file.as_os_str()).parent().unwrap_or(&folder);
        let script = launch.script.as_ref().map(|text| Script::write(text, temporary)).transpose()?;
        let argv = script.as_ref().map_or_else(|| launch.argv.clone(), |script| script.argv(&launch.argv));
        let script_file = script.as_ref().map(|script| script.path.as_path());
        let patterns = launch.task_env.clone().unwrap_or_default();
        Ok(Self {
            argv: argv.iter().map(|argument| c_string(argument.0.clone())).collect::<Result<_, _>>()?,
            variables: variables
                .iter()
                .filter(|(name, _)| !patterns.0.contains_key(name))
                .map(|(name, value)| assign(&name.0, &value.0))
                .collect::<Result<_, _>>()?,
            search_path: variables[&"PATH".into()].clone(),
            container: Container::of(launch, &binding, script_file, account, setup)?,
            sandbox: Sandbox::of(&binding, script_file, setup)?,
            cores: binding.cores,
            umask,
            patterns,
            _script: script,
            folder,
            program: None,
        })
    }

    /// Makes the task's folder this process's, which relative paths then start from. It is done
    /// for every task, since an earlier one may have replaced the folder.
    pub fn enter_folder(&self) -> Result<(), Failure> {
        env::set_current_dir(&self.folder)
            .map_err(|error| Failure::at("enter the folder", &self.folder, error))
    }

    /// Starts `task` as `execvp` would, and returns its pid.
    pub fn spawn(
        &mut self,
        task: &Particulars,
        placeholders: &Placeholders,
        stdio: [BorrowedFd; 3],
    ) -> Result<i32, Failure> {
        let known = self.program.take();
        let mut own = Vec::new();
        let envp = self.variables_of(task, placeholders, &mut own)?;
        let _pinned = self.pin()?;
        if let Some(container) = &self.container {
            return container.spawn(&self.argv, &Vec::from_iter(envp), &self.folder, stdio);
        }
        let _masked = self.mask();
        let program = known.map_or_else(|| self.find_program(), Ok)?;
        if let Some(sandbox) = &self.sandbox {
            return sandbox.spawn(&program, &self.argv, &Vec::from_iter(envp), &self.folder, stdio);
        }
        let (argv, envp): (_, Strings) = (self.argv.iter().map(CString::as_c_str), envp.collect());
        let pid = match raw::spawn(&program, &argv.clone().collect(), &envp, stdio) {
            Err(error) if Errno::from_io_error(&error) == Some(Errno::NOEXEC) => {
                raw::spawn(SHELL, &[SHELL, &program].into_iter().chain(argv.skip(1)).collect(), &envp, stdio)
            }
            spawned => spawned,
        };
        let pid = pid.map_err(|error| explain(as_path(&program), error))?;
        self.program = Some(program);
        Ok(pid)
    }

    /// Keeps this process to the task's cores, for what it starts meanwhile.
    pub fn pin(&self) -> Result<Option<Pinned>, Failure> {
        Pinned::to(&self.cores)
    }

    /// Gives this process the task's umask, likewise.
    pub fn mask(&self) -> Option<Masked> {
        self.umask.map(Masked::with)
    }

    /// All that `task` is started with, for its steps to start from.
    pub fn environment(
        &self,
        task: &Particulars,
        placeholders: &Placeholders,
    ) -> Result<Environment, Failure> {
        let pair = |variable: &CStr| {
            let mut parts = variable.to_bytes().splitn(2, |&byte| byte == b'=').map(|it| OsText(it.into()));
            parts.next().zip(parts.next())
        };
        Ok(Environment(self.variables_of(task, placeholders, &mut Vec::new())?.filter_map(pair).collect()))
    }

    /// The group's variables and the task's, which are put into `own`.
    fn variables_of<'a>(
        &'a self,
        task: &Particulars,
        placeholders: &Placeholders,
        own: &'a mut Vec<CString>,
    ) -> Result<impl Iterator<Item = &'a CStr> + use<'a>, Failure> {
        *own = task_variables(task)?;
        let filled = self.patterns.0.iter().map(|(name, pattern)| (name, placeholders.fill(pattern)));
        for (name, value) in filled.filter(|(_, value)| !value.0.is_empty()) {
            own.push(assign(&name.0, &value.0)?);
        }
        let has = |name: &str| self.variables.iter().any(|variable| sets(variable, name));
        let of_gang = task.gang.as_ref().map(|gang| gang.beside(has)).unwrap_or_default();
        for (name, value) in &of_gang {
            own.push(assign(name.as_bytes(), value.as_bytes())?);
        }
        let kept = self.variables.iter().filter(move |it| !of_gang.iter().any(|(name, _)| sets(it, name)));
        Ok(kept.chain(&*own).map(CString::as_c_str))
    }

    /// `posix_spawnp` would search the runner's `PATH`, not the task's.
    fn find_program(&self) -> Result<CString, Failure> {
        let name = self.argv.first().cloned().unwrap_or_default();
        if name.as_bytes().contains(&b'/') {
            return Ok(name);
        }
        let name = as_path(&name);
        let places = env::split_paths(self.search_path.as_os_str()).map(|folder| folder.join(name));
        let mut files = places.filter(|place| place.is_file()).peekable();
        // Trying a file that may not be run gives a better message than "not found".
        let first = files.peek().cloned();
        match files.find(|file| rustix::fs::access(file, Access::EXEC_OK).is_ok()).or(first) {
            Some(file) => c_string(file.as_os_str().as_bytes().into()),
            None => {
                Err(Failure::missing(format!("run {}", shown(name)), "it was not found in the task's PATH"))
            }
        }
    }
}

fn group_variables(
    launch: &Launch,
    job: Environment,
    account: &Account,
    setup: &Setup,
    folder: &Path,
) -> Environment {
    let path_text = |path: &Path| OsText::from(path.as_os_str().to_owned());
    let Environment(mut variables) = job;
    variables.extend(launch.variables.0.clone());
    let defaults = [
        ("PATH", DEFAULT_PATH.into()),
        ("HOME", path_text(&account.home)),
        ("USER", account.name.as_str().into()),
    ];
    for (name, value) in defaults {
        variables.entry(name.into()).or_insert(value);
    }
    let imposed = [
        ("PWD", path_text(folder)),
        ("MUSTER_JOB", launch.group.job.to_string().as_str().into()),
        ("MUSTER_GROUP", launch.group_name.as_str().into()),
        ("MUSTER_NODE", setup.node.as_str().into()),
        ("MUSTER_REASON_FILE", setup.reason_file.clone()),
        (SOCKET_VARIABLE, setup.gateway.as_str().into()),
    ];
    variables.extend(imposed.map(|(name, value)| (name.into(), value)));
    for name in TASK_VARIABLES {
        variables.remove(&name.into());
    }
    Environment(variables)
}

fn task_variables(task: &Particulars) -> Result<Vec<CString>, Failure> {
    let (index, attempt) = (task.index.to_string(), task.attempt.to_string());
    let values =
        [index.as_bytes(), attempt.as_bytes()].into_iter().chain(task.entry.as_ref().map(|it| &it.0[..]));
    TASK_VARIABLES.iter().zip(values).map(|(name, value)| assign(name.as_bytes(), value)).collect()
}

pub fn explain(program: &Path, error: io::Error) -> Failure {
    if error.kind() == io::ErrorKind::NotFound && program.exists() {
        return Failure::missing(
            format!("run {}", shown(program)),
            "the interpreter that it names is missing",
        );
    }
    Failure::at("run", program, error)
}

fn assign(name: &[u8], value: &[u8]) -> Result<CString, Failure> {
    c_string([name, b"=", value].concat())
}

fn sets(variable: &CStr, name: &str) -> bool {
    variable.to_bytes().strip_prefix(name.as_bytes()).is_some_and(|rest| rest.starts_with(b"="))
}

pub fn c_string(bytes: Vec<u8>) -> Result<CString, Failure> {
    CString::new(bytes)
        .map_err(|_| Failure::impossible("start the task".into(), "an argument or variable holds a NUL byte"))
}

pub fn as_path(text: &CStr) -> &Path {
    OsStr::from_bytes(text.to_bytes()).as_ref()
}
