//! Where the tasks' input comes from and their output goes: `-i`, `-o`, `-e`, `--label` and `--pty`.

use std::{
    ffi::OsStr,
    fs::{self, File},
    io::IsTerminal,
    os::unix::ffi::OsStrExt,
    path::Path,
};

use anyhow::{Context, Result, bail, ensure};
use muster_client::step::{self, Console, Sink, Window};
use muster_model::OsText;
use rustix::fs::{OFlags, fcntl_setfl};

use super::Ready;
use crate::{
    options::{Given, keyword},
    terminal::{self, notice},
    values::{JobRef, number, pattern},
};

#[derive(Clone, Debug, PartialEq, Eq)]
enum Route {
    All,
    None,
    /// This task's stream is the caller's, and the others have none.
    Task(u32),
    /// A file where `srun` runs.
    Here(Vec<u8>),
    /// A file for each task or node, on that node.
    There(Vec<u8>),
}

pub struct Streams {
    input: Route,
    outputs: [Route; 2],
    appends: bool,
    has_labels: bool,
    is_unbuffered: bool,
    /// The size of the first task's terminal, if it has one.
    pub terminal: Option<Window>,
}

/// One task, as patterns see it.
#[derive(Clone, Copy, Default)]
pub struct Seat<'a> {
    pub task: u32,
    pub rank: u32,
    pub node: &'a str,
}

impl Route {
    fn of(text: &OsStr) -> Self {
        let bytes = text.as_bytes();
        let for_each = pattern::fill(bytes, |letter, _| b"tnN".contains(&letter).then(String::new));
        match text.to_str().map(number) {
            _ if text.eq_ignore_ascii_case("all") || text == "-" => Self::All,
            _ if text.eq_ignore_ascii_case("none") => Self::None,
            Some(Ok(task)) => Self::Task(task),
            _ if for_each != pattern::fill(bytes, |_, _| None) => Self::There(bytes.into()),
            _ => Self::Here(bytes.into()),
        }
    }

    fn leaves_out(&self, task: u32) -> bool {
        matches!(*self, Self::None) || matches!(*self, Self::Task(only) if only != task)
    }
}

impl Streams {
    pub fn of(given: &Given) -> Result<Self> {
        let terminal = step::window().filter(|_| given.has("pty") && std::io::stdout().is_terminal());
        if given.has("pty") {
            if let Some(option) = given.last_of(&["input", "output", "error", "label"]) {
                bail!("--{option} cannot be used with --pty");
            }
            terminal.is_none().then(|| notice("warning: this is no terminal, so --pty has no effect"));
        }
        let usual = if terminal.is_some() { Route::Task(0) } else { Route::All };
        let route = |option| given.bytes(option).map(Route::of);
        let (input, stdout) = (route("input").unwrap_or(usual.clone()), route("output").unwrap_or(usual));
        let outputs = [stdout.clone(), route("error").unwrap_or(stdout)];
        let is_there = |route: &Route| matches!(route, Route::There(_));
        ensure!(!is_there(&input), "--input with a file for each task or node is not supported by Muster");
        ensure!(
            !given.has("label") || !outputs.iter().any(is_there),
            "--label with a file for each task or node is not supported by Muster"
        );
        let mode = given.value("open-mode", |mode| keyword(mode, &["append", "truncate"]))?;
        let (has_labels, is_unbuffered) = (given.has("label"), given.has("unbuffered") || terminal.is_some());
        Ok(Self { input, outputs, appends: mode == Some("append"), has_labels, is_unbuffered, terminal })
    }

    /// Refuses the number of a task that a step of so many `tasks` lacks.
    pub fn check(&self, tasks: u32) -> Result<()> {
        match self
            .outputs
            .iter()
            .chain([&self.input])
            .find(|it| matches!(it, Route::Task(task) if *task >= tasks))
        {
            Some(Route::Task(task)) => bail!("there is no task {task} to take the input or output of"),
            _ => Ok(()),
        }
    }

    /// Whether a task has no input, and where its two outputs go.
    pub fn of_task(&self, step: &Ready, seat: Seat) -> (bool, [Sink; 2]) {
        let sink = |route: &Route| match route {
            Route::There(pattern) => Sink::File { path: fill(pattern, step, seat), append: self.appends },
            _ if route.leaves_out(seat.task) => Sink::File { path: "/dev/null".into(), append: true },
            _ => Sink::Caller,
        };
        (self.input.leaves_out(seat.task), self.outputs.each_ref().map(sink))
    }

    /// Opens this side's files, for a step of so many `tasks`.
    pub fn console(&self, step: &Ready, tasks: u32) -> Result<Console> {
        let path = |route: &Route| {
            if let Route::Here(it) = route { Some(fill(it, step, Seat::default())) } else { None }
        };
        let mut console = Console::standard()?;
        if let Some(path) = path(&self.input) {
            console.input =
                Some(File::open(path.as_os_str()).with_context(|| format!("cannot read {path}"))?);
        }
        console.input.take_if(|_| self.input == Route::None);
        for (file, route) in [&mut console.stdout, &mut console.stderr].into_iter().zip(&self.outputs) {
            if let Some(path) = path(route) {
                *file = create(path.as_os_str().as_ref(), self.appends)
                    .with_context(|| format!("cannot write to {path}"))?;
            }
        }
        Ok(Console {
            is_terminal: self.terminal.is_some(),
            by_line: tasks > 1 && !self.is_unbuffered,
            label_width: self.has_labels.then(|| (tasks - 1).to_string().len()),
            ..console
        })
    }
}

/// Writes go to the end, so that two streams can share the file.
fn create(path: &Path, keep: bool) -> Result<File> {
    path.parent().map(fs::create_dir_all).transpose()?;
    let file = File::options().write(true).create(true).truncate(!keep).open(path)?;
    fcntl_setfl(&file, OFlags::APPEND)?;
    Ok(file)
}

fn fill(text: &[u8], step: &Ready, seat: Seat) -> OsText {
    let index = step.job.index();
    let id = JobRef::raw(step.job.job, index);
    pattern::fill(text, |letter, width| {
        let padded = |number: u64| format!("{number:0width$}");
        Some(match letter {
            b'j' => format!("{id:0>width$}"),
            b'J' => format!("{id:0>width$}.{}", step.number),
            b'A' => padded(step.job.job.0),
            b'a' => padded(index.unwrap_or(pattern::NO_INDEX).into()),
            b's' => padded(step.number.into()),
            b't' => padded(seat.task.into()),
            b'n' => padded(seat.rank.into()),
            b'N' => seat.node.into(),
            b'u' => terminal::account(),
            b'x' => step.job_name.clone(),
            _ => return None,
        })
    })
}
