//! The caller's own streams and terminal.

use std::{
    collections::BTreeMap,
    fs::File,
    io::{self, IsTerminal, Read},
    os::fd::AsFd,
    thread,
    time::Duration,
};

use muster_model::{Stream, step::Window};
use rustix::{
    process::getpgrp,
    termios::{OptionalActions, Termios, tcgetattr, tcgetpgrp, tcgetwinsize, tcsetattr},
};
use tokio::{io::AsyncWriteExt, sync::mpsc};

const READ_BYTES: usize = 64 << 10;
/// A longer line is passed on in pieces.
const LINE_BYTES: usize = 64 << 10;
/// How often a process in the background looks whether it has the terminal.
const BACKGROUND_PAUSE: Duration = Duration::from_millis(200);

/// Where a step's input comes from and its output goes.
#[derive(Debug)]
pub struct Console {
    /// Without it, the input is empty.
    pub input: Option<File>,
    /// Takes standard output.
    pub stdout: File,
    /// Takes standard error.
    pub stderr: File,
    /// Whether the step has a terminal, which this process's then stands in for.
    pub is_terminal: bool,
    /// Whether only whole lines are written, so that no two processes share one.
    pub by_line: bool,
    /// Starts each line with its process's id, at least this wide.
    pub label_width: Option<usize>,
}

impl Console {
    /// This process's own streams, with the bytes passed on as they come.
    pub fn standard() -> io::Result<Self> {
        let own = |stream: &dyn AsFd| stream.as_fd().try_clone_to_owned().map(File::from);
        let (input, stdout, stderr) = (Some(own(&io::stdin())?), own(&io::stdout())?, own(&io::stderr())?);
        Ok(Self { input, stdout, stderr, is_terminal: false, by_line: false, label_width: None })
    }
}

/// The size of the terminal that standard input is, if it is one.
pub fn window() -> Option<Window> {
    tcgetwinsize(io::stdin()).ok().map(|size| Window { rows: size.ws_row, columns: size.ws_col })
}

/// While this lives, every key reaches the step as it is typed.
pub(super) struct RawMode(Termios);

impl RawMode {
    pub fn enter() -> io::Result<Self> {
        let before = tcgetattr(io::stdin())?;
        let mut raw = before.clone();
        raw.make_raw();
        tcsetattr(io::stdin(), OptionalActions::Drain, &raw)?;
        Ok(Self(before))
    }
}

impl Drop for RawMode {
    fn drop(&mut self) {
        // It fails only if the terminal is gone.
        let _ = tcsetattr(io::stdin(), OptionalActions::Drain, &self.0);
    }
}

/// Reads `input` to its end, on a thread that nothing waits for: the end may never come.
pub(super) fn read(mut input: File) -> mpsc::Receiver<io::Result<Vec<u8>>> {
    let (sender, pieces) = mpsc::channel(1);
    thread::spawn(move || {
        let (mut buffer, is_terminal) = (vec![0; READ_BYTES], input.is_terminal());
        loop {
            // Reading from the background would have the whole process stopped.
            while is_terminal && tcgetpgrp(&input).is_ok_and(|group| group != getpgrp()) {
                thread::sleep(BACKGROUND_PAUSE);
            }
            let piece = match input.read(&mut buffer) {
                Ok(0) => return,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    let _ = rustix::event::poll(
                        &mut [rustix::event::PollFd::new(&input, rustix::event::PollFlags::IN)],
                        None,
                    );
                    continue;
                }
                read => read.map(|length| buffer[..length].to_vec()),
            };
            let has_failed = piece.is_err();
            if sender.blocking_send(piece).is_err() || has_failed {
                return;
            }
        }
    });
    pieces
}

/// Writes the output of a step's processes.
pub(super) struct Printer {
    files: [tokio::fs::File; 2],
    lines: Option<Lines>,
}

#[derive(Default)]
struct Lines {
    label_width: Option<usize>,
    /// The start of a line, by stream and process.
    unfinished: BTreeMap<(usize, u32), Vec<u8>>,
}

impl Printer {
    pub fn new(Console { stdout, stderr, by_line, label_width, .. }: Console) -> Self {
        let lines = (by_line || label_width.is_some()).then(|| Lines { label_width, ..Lines::default() });
        Self { files: [stdout, stderr].map(tokio::fs::File::from_std), lines }
    }

    pub async fn print(&mut self, id: u32, stream: Stream, bytes: Vec<u8>) -> io::Result<()> {
        let bytes = match &mut self.lines {
            Some(lines) => lines.add((stream as usize, id), &bytes),
            None => bytes,
        };
        self.write(stream as usize, &bytes).await
    }

    /// Writes the lines that never got their end.
    pub async fn finish(&mut self) -> io::Result<()> {
        let Some(Lines { label_width, unfinished }) = self.lines.take() else { return Ok(()) };
        for ((stream, id), rest) in unfinished {
            self.write(stream, &labelled(label_width, id, rest)).await?;
        }
        Ok(())
    }

    async fn write(&mut self, stream: usize, bytes: &[u8]) -> io::Result<()> {
        self.files[stream].write_all(bytes).await?;
        self.files[stream].flush().await
    }
}

impl Lines {
    /// Returns the lines that are now whole.
    fn add(&mut self, source: (usize, u32), bytes: &[u8]) -> Vec<u8> {
        let held = self.unfinished.entry(source).or_default();
        held.extend_from_slice(bytes);
        let whole = held.iter().rposition(|&byte| byte == b'\n').map_or(0, |end| end + 1);
        let rest = held.split_off(if held.len() - whole > LINE_BYTES { held.len() } else { whole });
        labelled(self.label_width, source.1, std::mem::replace(held, rest))
    }
}

fn labelled(width: Option<usize>, id: u32, text: Vec<u8>) -> Vec<u8> {
    let Some(width) = width else { return text };
    let label = format!("{id:width$}: ");
    let lines = text.split_inclusive(|&byte| byte == b'\n');
    lines
        .flat_map(|line| [label.as_bytes(), line.strip_suffix(b"\n").unwrap_or(line), b"\n"])
        .flatten()
        .copied()
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_of_different_processes_stay_apart() {
        let mut lines = Lines { label_width: Some(2), ..Lines::default() };
        assert_eq!(lines.add((0, 1), b"a"), b"");
        assert_eq!(lines.add((0, 10), b"x\ny\nz"), b"10: x\n10: y\n");
        assert_eq!(lines.add((0, 1), b"\xff\n"), b" 1: a\xff\n");
        assert_eq!(lines.add((0, 10), &[b'z'; LINE_BYTES]).len(), "10: z\n".len() + LINE_BYTES);
    }
}
