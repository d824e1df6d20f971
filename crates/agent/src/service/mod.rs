//! The agent's part in services. [`muster_link::agent::Services`] says when a process may start; this gives
//! it a port and an assignment file, and watches its health.

mod assignments;
mod health;

use std::{collections::BTreeMap, os::unix::net::UnixDatagram};

use muster_link::agent::{AgentLink, Process};
use muster_model::{
    Span, Ticket,
    service::{Endpoint, Stage},
    wire::Uptime,
};
use tokio::{sync::mpsc, task::AbortHandle};

pub use self::assignments::Assignments;
use crate::{gang::Members, os::clock};

/// While peers come and go in a rush, the files are written this often.
const REWRITE_INTERVAL: Span = Span::millis(50);

/// What a watch has found of a process. Each gives two at most.
type Verdict = (Ticket, Stage);

/// What the agent holds for the node's processes.
#[derive(Debug)]
pub struct Keeper {
    assignments: Assignments,
    kept: BTreeMap<Ticket, Kept>,
    verdicts: (mpsc::UnboundedSender<Verdict>, mpsc::UnboundedReceiver<Verdict>),
    next_rewrite: Uptime,
    has_stale_files: bool,
}

#[derive(Debug)]
struct Kept {
    /// Keeps other agents on this machine off its port.
    _claim: Option<UnixDatagram>,
    /// The revision of the peers in its file.
    written: Option<u64>,
    watch: Option<AbortHandle>,
}

impl Drop for Kept {
    fn drop(&mut self) {
        self.watch.iter().for_each(AbortHandle::abort);
    }
}

impl Keeper {
    pub fn new(assignments: Assignments) -> Self {
        let verdicts = mpsc::unbounded_channel();
        Self { assignments, kept: BTreeMap::new(), verdicts, next_rewrite: Uptime(0), has_stale_files: false }
    }

    /// Waits until a process is found steady or unhealthy. Safe to cancel.
    pub async fn next_verdict(&mut self) -> Option<Verdict> {
        self.verdicts.1.recv().await
    }

    /// Deletes the files of processes that ended while no agent was there to see it.
    pub fn keep_only(&mut self, is_open: impl Fn(Ticket) -> bool) {
        self.assignments.keep_only(is_open);
    }

    /// Brings ports, files and watches up to date with `link`, and lets the processes start that may.
    pub fn serve(&mut self, link: &mut AgentLink, members: &mut Members, now: Uptime) {
        if self.kept.is_empty() && link.services.processes().is_empty() {
            return;
        }
        for (ticket, _) in
            self.kept.extract_if(.., |ticket, _| !link.services.processes().contains_key(ticket))
        {
            self.assignments.remove(ticket);
        }
        self.find_ports(link, members, now);
        let due = link.services.due(now);
        self.write_files(link, &due, now);
        for ticket in due {
            let variables =
                link.services.processes().get(&ticket).map(|process| self.variables(ticket, process));
            link.release(ticket, variables.unwrap_or_default());
        }
        self.watch(link);
    }

    /// When to [`Self::serve`] if nothing happens before.
    pub fn deadline(&self, link: &AgentLink) -> Option<Uptime> {
        link.services.deadline().into_iter().chain(self.has_stale_files.then_some(self.next_rewrite)).min()
    }

    fn find_ports(&mut self, link: &mut AgentLink, members: &mut Members, now: Uptime) {
        let new = link.services.processes().iter().filter(|(_, process)| process.endpoint.is_none());
        let new = Vec::from_iter(new.map(|(&ticket, it)| (ticket, it.brief.port, it.stage > Stage::Waiting)));
        for (ticket, port, has_started) in new {
            match members.ports.lend(port, has_started) {
                Ok((port, claim)) => {
                    let (host, host_from_afar) = members.host.names();
                    link.services.locate(ticket, Endpoint { host, host_from_afar, port });
                    self.kept.insert(ticket, Kept { _claim: claim, written: None, watch: None });
                }
                Err(fault) => link.fail_process(ticket, fault, now),
            }
        }
    }

    /// Writes the files of the processes that are `due`, and from time to time the others that are stale.
    fn write_files(&mut self, link: &mut AgentLink, due: &[Ticket], now: Uptime) {
        let (may_rewrite, mut failed) = (now >= self.next_rewrite, Vec::new());
        let mut batch = self.assignments.batch();
        self.has_stale_files = false;
        for (&ticket, kept) in &mut self.kept {
            let Some(process) = link.services.processes().get(&ticket) else { continue };
            let Some(peers) = link.services.peers(process.job) else { continue };
            let is_due = due.contains(&ticket);
            if kept.written == Some(peers.revision) || !(is_due || process.stage > Stage::Waiting) {
                continue;
            }
            if !is_due && !may_rewrite {
                self.has_stale_files = true;
                continue;
            }
            self.next_rewrite = clock::after(now, REWRITE_INTERVAL);
            match batch.write(ticket, process, peers) {
                Ok(()) => kept.written = Some(peers.revision),
                Err(error) if is_due => failed.push((ticket, error)),
                Err(error) => {
                    tracing::warn!(event = "peers_not_told", job = process.job.0, %error, "cannot tell a process of job {} of its peers: {error}", process.job);
                    self.has_stale_files = true;
                    self.next_rewrite = clock::after(now, Span::seconds(5));
                }
            }
        }
        for (ticket, error) in failed {
            link.fail_process(ticket, format!("cannot write a service's assignment file: {error}"), now);
        }
    }

    fn variables(&self, ticket: Ticket, process: &Process) -> Vec<(&'static str, String)> {
        let Endpoint { host, port, .. } = process.endpoint.clone().unwrap_or_default();
        let file = self.assignments.path(ticket).to_string_lossy().into_owned();
        vec![("MUSTER_HOST", host), ("MUSTER_PORT", port.to_string()), ("MUSTER_ASSIGNMENT", file)]
    }

    fn watch(&mut self, link: &AgentLink) {
        for (&ticket, kept) in self.kept.iter_mut().filter(|(_, kept)| kept.watch.is_none()) {
            let process =
                link.services.processes().get(&ticket).filter(|process| process.stage > Stage::Waiting);
            let Some((process, endpoint)) = process.and_then(|it| Some((it, it.endpoint.clone()?))) else {
                continue;
            };
            let verdicts = self.verdicts.0.clone();
            let tell = move |stage| drop(verdicts.send((ticket, stage)));
            let watch = health::watch(endpoint, process.brief.health.clone(), process.brief.steady, tell);
            kept.watch = Some(tokio::spawn(watch).abort_handle());
        }
    }
}
