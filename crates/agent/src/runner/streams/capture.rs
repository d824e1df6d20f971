//! Moving one attempt's output from its pipes into its job's segments.

use std::{
    fs::File,
    io::{self, PipeReader, Write},
    os::{
        fd::{AsFd, BorrowedFd},
        unix::fs::FileExt,
    },
};

use muster_model::{AttemptState, Ending, Extent, JobId, Stream, limits};
use rustix::buffer::spare_capacity;

use super::cap::Cap;
use crate::{
    output::AccountOutput,
    protocol::{
        journal::{self, Note},
        orders::Setup,
    },
    runner::failure::Failure,
};

/// What a pipe holds, unless a task has enlarged it.
const PIPE_BYTES: usize = 64 << 10;

/// Where an attempt's output goes.
pub struct Destination<'a> {
    pub job: JobId,
    pub folder: &'a AccountOutput,
    pub setup: &'a Setup,
    pub journal: &'a mut journal::Writer,
}

pub struct Capture<'a> {
    pipes: [&'a PipeReader; 2],
    destination: Destination<'a>,
    /// Each is opened with its stream's first byte, so a silent task costs no file.
    segments: [Option<Segment>; 2],
    buffer: Vec<u8>,
    /// Why some output could not be kept. Whatever follows is discarded.
    fault: Option<io::Error>,
}

struct Segment {
    file: File,
    extent: Extent,
    cap: Cap,
}

impl<'a> Capture<'a> {
    pub fn new(pipes: [&'a PipeReader; 2], destination: Destination<'a>) -> Self {
        Self { pipes, destination, segments: [None, None], buffer: Vec::new(), fault: None }
    }

    /// Readable when there is something to [`Self::pump`].
    pub fn pipe(&self, stream: Stream) -> BorrowedFd<'_> {
        self.pipes[stream as usize].as_fd()
    }

    /// Moves a pipeful.
    pub fn pump(&mut self, stream: Stream) {
        self.transfer(stream, PIPE_BYTES);
    }

    pub fn has_failed(&self) -> bool {
        self.fault.is_some()
    }

    /// Stores what is left once the task is gone, and completes its `ending`.
    pub fn finish(mut self, mut ending: Ending) -> Ending {
        ending.stdout = self.close(Stream::Stdout);
        ending.stderr = self.close(Stream::Stderr);
        if let Some(stderr) = &self.segments[Stream::Stderr as usize]
            && !matches!(ending.state, AttemptState::Succeeded | AttemptState::Cancelled)
        {
            ending.detail.get_or_insert_default().stderr_tail = stderr.tail().unwrap_or_default();
        }
        let Some(fault) = self.fault else { return ending };
        let failure = Failure::of_node("store the task's output", fault);
        Ending { state: AttemptState::Lost, ..ending }.because(failure.message(&self.destination.setup.node))
    }

    fn close(&mut self, stream: Stream) -> Option<Extent> {
        // One read of what is there, since a process outside the task could have been handed the pipe.
        if let Ok(waiting @ 1..) = rustix::io::ioctl_fionread(self.pipe(stream)) {
            self.transfer(stream, waiting as usize);
        }
        let segment = self.segments[stream as usize].as_mut()?;
        let rest = segment.cap.finish();
        self.fault = self.fault.take().or_else(|| segment.write(&rest).err());
        Some(segment.extent).filter(|extent| extent.length > 0)
    }

    fn transfer(&mut self, stream: Stream, bytes: usize) {
        self.buffer.clear();
        self.buffer.reserve(bytes);
        let read = rustix::io::read(self.pipes[stream as usize], spare_capacity(&mut self.buffer));
        if read.is_ok() && self.fault.is_none() {
            self.fault = self.store(stream).err();
        }
    }

    fn store(&mut self, stream: Stream) -> io::Result<()> {
        let segment = match &mut self.segments[stream as usize] {
            Some(segment) => segment,
            none => none.insert(self.destination.open(stream)?),
        };
        let head = segment.cap.admit(&self.buffer);
        segment.write(head)
    }
}

impl Destination<'_> {
    fn open(&mut self, stream: Stream) -> io::Result<Segment> {
        let (file, extent) = self.folder.append(self.job, self.setup.slot, stream)?;
        self.journal.note(&Note::Writing(stream, extent))?;
        Ok(Segment { file, extent, cap: Cap::new(self.setup.output_limit) })
    }
}

impl Segment {
    fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.file.write_all(bytes)?;
        self.extent.length += bytes.len() as u64;
        Ok(())
    }

    fn tail(&self) -> io::Result<Vec<u8>> {
        let length = self.extent.length.min(limits::STDERR_TAIL_BYTES as u64);
        let mut tail = vec![0; length as usize];
        self.file.read_exact_at(&mut tail, self.extent.offset + self.extent.length - length)?;
        Ok(tail)
    }
}
