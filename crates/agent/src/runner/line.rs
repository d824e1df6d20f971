//! A runner's line to its agent, and to the next one after that has died.

use std::{
    io,
    os::fd::{AsFd, BorrowedFd, OwnedFd},
};

use muster_model::{Span, wire::Uptime};
use rustix::net::{SocketFlags, accept_with, listen};

use super::Lane;
use crate::{
    os::clock,
    protocol::orders::{self, Bell, Order, Setup},
};

/// While more tickets are queued, results gather for this long, so that they travel together:
/// each report costs a sync on every server.
const BATCH: Span = Span::millis(60);
/// How long news may wait on a task that turns out to be slow. It is longer than a kernel tick,
/// so that setting the timer for every short task costs next to nothing.
const LONGEST_SILENCE: Span = Span::millis(70);

pub struct Line {
    /// The agent passes the socket to listen on as standard input.
    listener: io::Stdin,
    agent: Option<OwnedFd>,
    /// Whether the first agent is gone. The runner then ends with its task, so an upgrade renews it.
    orphaned: bool,
    /// Held so that nobody else can take its name while the agent is down.
    gateway: OwnedFd,
    lease: Uptime,
    last_rung: Uptime,
    ring_by: Option<Uptime>,
}

impl Line {
    /// Answers the agent that started this process, unless it has died already.
    pub fn open() -> io::Result<Option<(Self, Setup)>> {
        let listener = io::stdin();
        // Listening again makes the kernel name this process, not the agent, to those who connect.
        listen(&listener, 8)?;
        let agent = accept_with(&listener, SocketFlags::CLOEXEC)?;
        let Ok((setup, mut fds)) = orders::receive(&agent) else { return Ok(None) };
        let gateway = fds.pop().ok_or_else(|| io::Error::other("the agent sent no gateway"))?;
        let (agent, lease, last_rung) = (Some(agent), Uptime(0), Uptime(0));
        Ok(Some((Self { listener, agent, orphaned: false, gateway, lease, last_rung, ring_by: None }, setup)))
    }

    /// Waits for a lane to serve. `None` means that there will be no more.
    pub fn next_lane(&mut self) -> Option<Lane> {
        while !self.orphaned {
            if let Some((Order::Serve { account, lease }, fds)) = self.receive() {
                let [queue, shelf] = fds.try_into().ok()?;
                (self.lease, self.last_rung) = (lease, clock::now());
                return Some(Lane { account, queue, shelf: shelf.into() });
            }
        }
        None
    }

    /// Deals with whatever made the line readable. Returns an order that concerns a task, with its descriptors.
    pub fn answer(&mut self) -> Option<(Order, Vec<OwnedFd>)> {
        if self.agent.is_none() {
            let agent = accept_with(&self.listener, SocketFlags::CLOEXEC).ok();
            self.agent = agent.filter(|agent| orders::send(agent, &Bell, &[self.gateway.as_fd()]).is_ok());
            return None;
        }
        match self.receive()? {
            (Order::Lease(lease), _) => self.lease = lease,
            (Order::Serve { .. }, _) => {}
            received => return Some(received),
        }
        None
    }

    pub fn lease(&self) -> Uptime {
        self.lease
    }

    pub fn may_start(&self) -> bool {
        !self.orphaned && clock::now() < self.lease
    }

    /// Tells the agent to read the journal.
    pub fn ring(&mut self) {
        (self.last_rung, self.ring_by) = (clock::now(), None);
        if let Some(agent) = &self.agent {
            // If this fails, the agent has bells waiting, or is gone and its successor will read it all.
            let _ = orders::send(agent, &Bell, &[]);
        }
    }

    /// There is news that can wait for company.
    pub fn ring_later(&mut self) {
        self.ring_by.get_or_insert_with(|| clock::after(clock::now(), LONGEST_SILENCE));
    }

    /// When news has waited long enough.
    pub fn ring_by(&self) -> Option<Uptime> {
        self.ring_by
    }

    pub fn has_been_quiet(&self) -> bool {
        clock::since(self.last_rung) >= BATCH
    }

    fn receive(&mut self) -> Option<(Order, Vec<OwnedFd>)> {
        let received = orders::receive(self.agent.as_ref()?);
        // An order that only a later release knows must not cost the task its life.
        if received.as_ref().is_err_and(|error| error.kind() != io::ErrorKind::InvalidData) {
            (self.agent, self.orphaned) = (None, true);
        }
        received.ok()
    }
}

/// Readable when there is something to [`Line::answer`].
impl AsFd for Line {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.agent.as_ref().map_or_else(|| self.listener.as_fd(), AsFd::as_fd)
    }
}
