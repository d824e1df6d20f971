//! A progress bar that shares the terminal with the output of tasks.

use std::{
    cell::Cell,
    fmt::Display,
    io::{self, IsTerminal},
};

use indicatif::{MultiProgress, ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};
use muster_model::{Stream, api::TaskCounts};

use crate::show::{self, Pipe};

const TEMPLATE: &str = "{bar:30.green/dim} {human_pos}/{human_len} tasks  {elapsed}  {wide_msg}";

/// Stdout and stderr, with a bar beneath them if stderr is a terminal.
pub struct Screen {
    /// Unlike a lone bar, this can be wiped and left hidden.
    display: MultiProgress,
    bar: ProgressBar,
    /// A task has left the cursor inside a line, which a bar would overwrite.
    mid_line: Cell<bool>,
}

impl Screen {
    /// A screen on which nothing is drawn until the first `update`.
    pub fn new() -> Self {
        let style = ProgressStyle::with_template(TEMPLATE).expect("the template is valid");
        let display = MultiProgress::new();
        let bar =
            display.add(ProgressBar::no_length().with_style(style).with_finish(ProgressFinish::AndClear));
        Self { display, bar, mid_line: Cell::new(false) }
    }

    /// Whether anyone sees the bar.
    pub fn has_bar(&self) -> bool {
        io::stderr().is_terminal()
    }

    /// Redraws the bar.
    pub fn update(&self, tasks: &TaskCounts) {
        self.bar.update(|state| {
            state.set_len(tasks.total());
            state.set_pos(tasks.finished());
        });
        self.bar.set_message(show::job::progress(tasks));
    }

    /// Passes on what a task wrote to `stream`, unchanged.
    pub async fn pass_on(
        &self,
        stream: Stream,
        bytes: impl AsRef<[u8]> + Send + 'static,
    ) -> anyhow::Result<Pipe> {
        let Some(&last) = bytes.as_ref().last() else { return Ok(Pipe::Open) };
        let on_terminal = match stream {
            Stream::Stdout => io::stdout().is_terminal(),
            Stream::Stderr => io::stderr().is_terminal(),
        };
        if on_terminal {
            return self.above_bar(last != b'\n', || write(stream, bytes));
        }
        // A pipe's reader may stall, and signals must be answered meanwhile.
        tokio::task::spawn_blocking(move || write(stream, bytes)).await?
    }

    /// Tells the user something, on a line of its own.
    pub fn note(&self, message: impl Display) {
        self.end_line();
        self.above_bar(false, || show::note(message));
    }

    fn end_line(&self) {
        if self.mid_line.get() && self.has_bar() {
            self.above_bar(false, || show::eprint("\n"));
        }
    }

    fn above_bar<T>(&self, ends_mid_line: bool, write: impl FnOnce() -> T) -> T {
        // Failing to wipe the bar is no reason to withhold output.
        let _ = self.display.clear();
        self.mid_line.set(ends_mid_line);
        let target = if ends_mid_line { ProgressDrawTarget::hidden() } else { ProgressDrawTarget::stderr() };
        self.display.set_draw_target(target);
        write()
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        self.end_line();
    }
}

fn write(stream: Stream, bytes: impl AsRef<[u8]>) -> anyhow::Result<Pipe> {
    match stream {
        Stream::Stdout => show::print(bytes),
        Stream::Stderr => {
            show::eprint(bytes);
            Ok(Pipe::Open)
        }
    }
}
