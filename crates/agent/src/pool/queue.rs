//! A lane's queue, from which its runners help themselves so that none waits for the agent.

use std::{
    io,
    os::fd::{AsFd, BorrowedFd, OwnedFd},
};

use muster_link::agent::Backlog;
use rustix::{
    io::Errno,
    pipe::{PIPE_BUF, PipeFlags, pipe_with},
};

use super::epoch::Epoch;
use crate::{
    porter::Porter,
    protocol::{
        journal::{BLOCK_BYTES, Claim, Note},
        shelf::Shelf,
    },
};

/// Enough of the shortest tasks to outlast several batches of results.
const DEPTH_PER_RUNNER: u32 = 256;
/// Half of what a pipe holds.
const GREATEST_DEPTH: u32 = 512;
/// A pipe takes this many whole or not at all.
const CLAIMS_PER_WRITE: u32 = (PIPE_BUF / BLOCK_BYTES) as u32;

#[derive(Debug)]
pub struct Queue {
    /// The account that the lane's tasks run as.
    pub account: Option<String>,
    reader: OwnedFd,
    writer: OwnedFd,
    shelf: Shelf,
    /// How many of the lane's waiting tickets, from the front, have been put in.
    offered: u32,
}

impl Queue {
    pub fn new(account: Option<String>) -> io::Result<Self> {
        let (reader, writer) = pipe_with(PipeFlags::CLOEXEC | PipeFlags::NONBLOCK)?;
        Ok(Self { account, reader, writer, shelf: Shelf::new()?, offered: 0 })
    }

    /// Offers more of `backlog`, up to a task whose scratch folder is not ready.
    pub fn top_up(&mut self, backlog: Backlog, epoch: &Epoch, porter: &Porter) -> io::Result<()> {
        let depth = backlog.width.saturating_mul(DEPTH_PER_RUNNER).min(GREATEST_DEPTH);
        loop {
            let wanted = depth.saturating_sub(self.offered).min(CLAIMS_PER_WRITE);
            let claims = self.shelve(backlog, wanted, epoch, porter);
            if claims.is_empty() {
                return Ok(());
            }
            self.shelf.flush()?;
            match rustix::io::write(&self.writer, &claims) {
                Err(Errno::AGAIN) => return Ok(()),
                written => self.offered += (written? / BLOCK_BYTES) as u32,
            }
        }
    }

    /// A runner's journal shows that it took `count` of the tickets.
    pub fn taken(&mut self, count: u32) {
        self.offered = self.offered.saturating_sub(count);
    }

    pub fn offered(&self) -> u32 {
        self.offered
    }

    /// Whether it is empty and can take no more.
    pub fn is_used_up(&self) -> bool {
        self.offered == 0 && self.shelf.is_full()
    }

    /// What a runner needs to serve the lane.
    pub fn descriptors(&self) -> [BorrowedFd<'_>; 2] {
        [self.reader.as_fd(), self.shelf.as_fd()]
    }

    fn shelve(&mut self, backlog: Backlog, count: u32, epoch: &Epoch, porter: &Porter) -> Vec<u8> {
        let mut claims = Vec::new();
        for task in backlog.tasks(self.offered).take(count as usize) {
            let scratch = task.recipe().launch.staging.as_ref().map(|_| porter.scratch(task.ticket));
            if self.shelf.is_full() || matches!(scratch, Some(None)) {
                break;
            }
            let particulars = self.shelf.put(&task, scratch.flatten());
            let claim =
                Claim { ticket: task.ticket, lane: task.lane(), job: task.job(), particulars, seal: 0 };
            let seal = epoch.seal(&claim, self.account.as_deref());
            Note::Started(Claim { seal, ..claim }).append_to(&mut claims);
        }
        claims
    }
}

/// Takes back what is left. From then on, the journals show every ticket that the queue gave out.
impl Drop for Queue {
    fn drop(&mut self) {
        if self.offered > 0 {
            let _ = rustix::io::read(&self.reader, &mut vec![0; GREATEST_DEPTH as usize * BLOCK_BYTES][..]);
        }
    }
}
