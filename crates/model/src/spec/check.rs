//! What makes a spec valid. The CLI checks it to name the line, and the server checks it again.

use super::{Command, Dependencies, Environment, GroupSpec, JobSpec, check_script};
use crate::{
    Amount, Bare, Cpus, OsText, Signal, Size, Span, check_name, hardware::check_within, holds_secret, limits,
};

/// What is wrong with a spec, and where.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}: {message}", crate::printable(&path.join(".")))]
pub struct SpecError {
    /// The keys that lead to the fault, such as `groups`, `train`, `after`.
    pub path: Vec<String>,
    /// The fault.
    pub message: String,
}

impl SpecError {
    pub(super) fn at(path: &[&str], message: impl ToString) -> Self {
        Self { path: path.iter().map(|&key| key.into()).collect(), message: message.to_string() }
    }
}

/// The key at fault, and the fault.
pub(super) type Checked = Result<(), (&'static str, String)>;

pub(super) fn require(holds: bool, key: &'static str, fault: impl FnOnce() -> String) -> Checked {
    if holds { Ok(()) } else { Err((key, fault())) }
}

/// Refuses the first of `keys` that is given, in a job that is not of that `kind`.
pub(super) fn only_for<const KEYS: usize>(kind: &str, keys: [(&'static str, bool); KEYS]) -> Checked {
    keys.into_iter().try_for_each(|(key, given)| {
        require(!given, key, || format!("only a {kind} has `{key}`; set kind = \"{kind}\", or give --{kind}"))
    })
}

fn check_strings<'a>(key: &'static str, texts: impl IntoIterator<Item = &'a OsText>) -> Checked {
    for text in texts {
        require(!text.0.contains(&0), key, || "a NUL byte cannot be passed to a program".into())?;
        require(text.0.len() <= limits::STRING_BYTES, key, || {
            format!("one value has {} bytes, and the limit is {}", text.0.len(), limits::STRING_BYTES)
        })?;
    }
    Ok(())
}

/// Checks variables, and that they fit the limit beside `other_bytes` of arguments.
fn check_environment(env: &Environment, other_bytes: usize) -> Checked {
    let mut bytes = other_bytes;
    for (name, value) in &env.0 {
        check_strings("env", [name, value])?;
        require(!name.0.is_empty() && !name.0.contains(&b'='), "env", || {
            format!("\"{name}\" cannot name a variable")
        })?;
        require(name.0.len() + value.0.len() <= limits::STRING_BYTES, "env", || {
            format!("{name} is past the limit of {} bytes for one variable", limits::STRING_BYTES)
        })?;
        require(!holds_secret(&value.0), "env", || {
            format!(
                "{name} holds a token or an invite; a task needs none, as it calls Muster through its agent"
            )
        })?;
        bytes += name.0.len() + value.0.len() + 2;
    }
    require(bytes <= limits::LAUNCH_BYTES, if env.is_empty() { "command" } else { "env" }, || {
        format!("the command and variables take {bytes} bytes, and the limit is {}", limits::LAUNCH_BYTES)
    })
}

pub(super) fn check_command(command: &Command, env: &Environment) -> Checked {
    let words = match command {
        Command::Shell(script) => std::slice::from_ref(script),
        Command::Program(argv) => argv,
    };
    let has_program = words.first().is_some_and(|first| !first.0.trim_ascii().is_empty());
    require(has_program, "command", || "the command is empty, or missing".into())?;
    check_strings("command", words)?;
    check_environment(env, words.iter().map(|word| word.0.len() + 1).sum())
}

impl JobSpec {
    /// Checks everything that can be known without a cluster.
    pub fn check(&self) -> Result<(), SpecError> {
        self.check_own_keys().map_err(|(key, fault)| SpecError::at(&[key], fault))?;
        for (name, group) in &self.groups.0 {
            check_name("group", name).map_err(|fault| SpecError::at(&["groups", name], fault))?;
            let launch = match (group.bare, &self.worker) {
                (Some(_), _) => group.check_bare(self.is_service()),
                (None, Some(_)) => Ok(()),
                (None, None) => match &group.app {
                    Some(app) => group.check_app(app),
                    None => check_command(&group.command, &group.env),
                },
            };
            launch
                .and_then(|()| group.check(self.is_service()))
                .and_then(|()| group.check_staging(self))
                .and_then(|()| group.check_dispatch(self))
                .map_err(|(key, fault)| SpecError::at(&["groups", name, key], fault))?;
        }
        self.check_gang()?;
        self.check_service()?;
        let dependencies = Dependencies::of(&self.groups)?;
        dependencies.check_pairs(&self.groups)?;
        self.check_feeds(&dependencies)?;
        dependencies.check_cycles(&self.groups)
    }

    fn check_own_keys(&self) -> Checked {
        let tasks: u64 = self.groups.0.iter().map(|(_, group)| u64::from(group.tasks())).sum();
        require(!self.groups.0.is_empty(), "groups", || {
            "a job needs at least one group, such as [groups.main]".into()
        })?;
        require(tasks <= limits::TASKS_PER_JOB.into(), "groups", || {
            format!("this job has {tasks} tasks, and the limit is {}", limits::TASKS_PER_JOB)
        })?;
        require(self.name.as_ref().is_none_or(|name| name.len() <= limits::LABEL_BYTES), "name", || {
            format!("a job's name may have {} bytes at most", limits::LABEL_BYTES)
        })?;
        require(self.followed().count() <= limits::JOB_DEPENDENCIES, "after", || {
            format!("a job may wait for {} others at most", limits::JOB_DEPENDENCIES)
        })?;
        self.queue
            .iter()
            .try_for_each(|queue| check_name("queue", queue))
            .map_err(|fault| ("queue", fault.0))?;
        require(self.reservation.is_none() || !self.is_service(), "reservation", || {
            "a service cannot run in a reservation; give its owner a guarantee".into()
        })?;
        let noted: usize = self.notes.iter().flatten().map(|(name, text)| name.len() + text.len() + 1).sum();
        require(noted <= limits::NOTES_BYTES, "notes", || {
            format!("a job's notes may have {} bytes in all", limits::NOTES_BYTES)
        })?;
        check_strings("cwd", &self.cwd)?;
        require(self.cwd.as_ref().is_none_or(|cwd| cwd.0.starts_with(b"/")), "cwd", || {
            "the job's folder must be an absolute path".into()
        })?;
        check_environment(&self.env, 0)
    }
}

impl GroupSpec {
    fn check(&self, may_be_empty: bool) -> Checked {
        require(self.each_line.is_none(), "each_line", || {
            "only the `muster` command reads files; send the lines as `entries`".into()
        })?;
        check_strings("entries", self.entries.iter().flatten())?;
        for (key, path) in [("cwd", &self.cwd), ("stdout", &self.stdout), ("stderr", &self.stderr)] {
            check_strings(key, path)?;
            require(path.as_ref().is_none_or(|path| !path.0.is_empty()), key, || "the path is empty".into())?;
        }
        if let Some(script) = &self.script {
            check_script(&script.0).map_err(|fault| ("script", fault.0))?;
            require(matches!(&self.command, Command::Program(words) if !words.is_empty()), "script", || {
                "beside a script, `command` is a list of a name for it and its arguments".into()
            })?;
        }
        if let Some(variables) = &self.task_env {
            check_environment(variables, 0).map_err(|(_, fault)| ("task_env", fault))?;
        }
        self.check_numbers(may_be_empty)?;
        self.check_image()?;
        self.check_signals()?;
        self.check_shape()
    }

    fn check_bare(&self, in_service: bool) -> Checked {
        require(!in_service, "bare", || "a service's tasks need a command".into())?;
        require(self.command == Command::default(), "bare", || "a bare allocation has no command".into())?;
        require(self.image.is_none(), "bare", || {
            "a bare allocation is for steps, which cannot enter a container".into()
        })?;
        require(self.bare != Some(Bare::Attended) || !self.may_rerun(), "bare", || {
            "an attended allocation cannot start again without its caller: set `rerun = false`".into()
        })?;
        check_environment(&self.env, 0)
    }

    fn check_signals(&self) -> Checked {
        for (key, signal) in [("signal", self.signal), ("warn_signal", self.warn_signal)] {
            require(signal != Some(Signal::Stop), key, || "a task cannot act on STOP".into())?;
        }
        require(self.warn_to.is_none() || self.warn_signal.is_some(), "warn_to", || {
            "say which signal they get, with `warn_signal`".into()
        })
    }

    /// Checks its command and its shape, as those of an app's version.
    pub(crate) fn check_alone(&self) -> Result<(), String> {
        let checked = check_command(&self.command, &self.env).and_then(|()| self.check_shape());
        checked.map_err(|(key, fault)| format!("{key}: {fault}"))
    }

    pub(super) fn check_shape(&self) -> Checked {
        let request = self.request();
        request.check().map_err(|fault| ("resources", fault.0))?;
        check_within(&self.requires, limits::REQUIREMENT_BYTES).map_err(|fault| ("requires", fault.0))?;
        for (name, &amount) in &self.resources {
            require(amount < Amount::ONE || amount.0 % Amount::ONE.0 == 0, "resources", || {
                format!("ask for a whole number of {name} or for a part of one, not for {amount}")
            })?;
        }
        require(self.pin != Some(true) || request.cpus.0.is_multiple_of(Cpus::ONE.0), "pin", || {
            format!("a pinned task needs whole cpus, not {}", request.cpus)
        })?;
        require(self.pin != Some(true) || !self.takes_whole_node(), "pin", || {
            "a task that takes a whole node has all of its cores, so it cannot be pinned".into()
        })
    }

    pub(super) fn check_numbers(&self, may_be_empty: bool) -> Checked {
        let given = [
            ("array", self.array.is_some()),
            ("count", self.count.is_some()),
            ("entries", self.entries.is_some()),
        ];
        let mut given = given.into_iter().filter_map(|(key, given)| given.then_some(key));
        if let Some(key) = given.next() {
            require(may_be_empty || self.tasks() > 0, key, || "a group needs at least one task".into())?;
            if let Some(other) = given.next() {
                return Err((other, format!("give either `{key}` or `{other}`, not both")));
            }
        }
        require(self.cpus != Some(Cpus(0)), "cpus", || "a task needs more than 0 cpus".into())?;
        require(self.memory.is_none_or(|memory| memory >= Size::MIB), "memory", || {
            format!("no program runs in {}; give a unit, as in 512M", self.request().memory)
        })?;
        require(self.time != Some(Span(0)), "time", || "a time limit must be more than 0".into())?;
        // A warning with a signal of its own is held back if it is due at once.
        let is_in_time = self.warn.zip(self.time).is_none_or(|(warn, time)| warn < time);
        require(is_in_time || self.warn_signal.is_some(), "warn", || {
            "the warning must be shorter than the time limit".into()
        })?;
        require(self.max_running != Some(0), "max_running", || {
            "at least one task must be allowed to run".into()
        })?;
        require(self.retries.unwrap_or(0) <= limits::RETRIES, "retries", || {
            format!("a task may have {} retries at most", limits::RETRIES)
        })
    }
}
