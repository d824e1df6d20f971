//! The node's processes of services: holding each back until it may start, and knowing its peers.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use muster_model::{
    JobId, Span, Ticket, Tickets, limits,
    service::{Brief, Endpoint, Peer, PeerNews, Sign, Stage},
    wire::{Grant, ToLeader, Uptime},
};

use super::{task::Recipe, ticket_set::TicketSet};

/// How long a process waits for its peers' addresses before it starts without some.
const PATIENCE: Span = Span::seconds(2);

/// The processes that the node has been granted and that have not ended.
#[derive(Debug, Default)]
pub struct Services {
    processes: BTreeMap<Ticket, Process>,
    peers: BTreeMap<JobId, Peers>,
    /// The processes of which the leader has yet to hear the latest.
    untold: BTreeSet<Ticket>,
}

/// One process of a service.
#[derive(Debug)]
pub struct Process {
    /// Its service.
    pub job: JobId,
    /// What sets it apart.
    pub brief: Brief,
    /// Where it is reached, once the driver has said.
    pub endpoint: Option<Endpoint>,
    /// How far it has come.
    pub stage: Stage,
    /// When its back-off ends.
    due: Uptime,
    /// Present until it may start.
    withheld: Option<(Grant, Recipe)>,
}

/// A service's processes whose addresses are known.
#[derive(Debug, Default)]
pub struct Peers {
    /// How many tasks each group is to have.
    pub sizes: BTreeMap<String, u32>,
    /// The processes.
    pub processes: BTreeMap<Ticket, Peer>,
    /// Rises with every change.
    pub revision: u64,
    tasks: usize,
}

impl Process {
    /// Whether it has yet to be let start. If not, its port is settled.
    pub fn is_withheld(&self) -> bool {
        self.withheld.is_some()
    }
}

impl Services {
    /// The processes.
    pub fn processes(&self) -> &BTreeMap<Ticket, Process> {
        &self.processes
    }

    /// The peers of a service.
    pub fn peers(&self, job: JobId) -> Option<&Peers> {
        self.peers.get(&job)
    }

    /// A process is reached there.
    pub fn locate(&mut self, ticket: Ticket, endpoint: Endpoint) {
        if let Some(process) = self.processes.get_mut(&ticket) {
            process.endpoint = Some(endpoint);
            self.untold.insert(ticket);
        }
    }

    /// A process has come that far.
    pub fn advance(&mut self, ticket: Ticket, stage: Stage) {
        if let Some(process) = self.processes.get_mut(&ticket).filter(|process| stage > process.stage) {
            process.stage = stage;
            self.untold.insert(ticket);
        }
    }

    /// The processes that may start: their back-off is over, and the ledger has their ports.
    pub fn due(&self, now: Uptime) -> Vec<Ticket> {
        let is_due = |(&ticket, process): (&Ticket, &Process)| {
            (self.start_of(ticket, process)? <= now).then_some(ticket)
        };
        self.processes.iter().filter_map(is_due).collect()
    }

    /// When the next process will be [`Self::due`], if nothing happens before.
    pub fn deadline(&self) -> Option<Uptime> {
        self.processes.iter().filter_map(|(&ticket, process)| self.start_of(ticket, process)).min()
    }

    fn start_of(&self, ticket: Ticket, process: &Process) -> Option<Uptime> {
        let peers = self.peers.get(&process.job).filter(|_| process.is_withheld())?;
        peers.processes.get(&ticket).filter(|peer| Some(&peer.endpoint) == process.endpoint.as_ref())?;
        let is_complete = peers.tasks >= peers.sizes.values().sum::<u32>() as usize;
        Some(Uptime(process.due.0.saturating_add(if is_complete { 0 } else { PATIENCE.0 })))
    }

    /// Takes in a process. One that `has_started` came before, to this agent or an earlier one.
    pub(super) fn admit(
        &mut self,
        grant: Grant,
        recipe: Recipe,
        brief: Brief,
        has_started: bool,
        now: Uptime,
    ) {
        let (ticket, job, due) =
            (grant.tickets.first, grant.group.job, Uptime(now.0.saturating_add(brief.delay.0)));
        let stage = if has_started { Stage::Started } else { Stage::Waiting };
        let fresh = Process { job, brief, endpoint: None, stage, due, withheld: None };
        self.processes.entry(ticket).or_insert(fresh).withheld = (!has_started).then_some((grant, recipe));
        self.untold.insert(ticket);
    }

    pub(super) fn hear(&mut self, news: &PeerNews) {
        // News of no groups says that the node has nothing more to do with the service.
        if news.sizes.is_empty() {
            return drop(self.peers.remove(&news.job));
        }
        let peers = self.peers.entry(news.job).or_default();
        if news.is_whole {
            (peers.processes, peers.tasks) = Default::default();
        }
        for (ticket, peer) in &news.changed {
            peers.tasks -= peers.processes.remove(ticket).map_or(0, |old| old.tasks.len());
            peers.tasks += peer.as_ref().map_or(0, |peer| peer.tasks.len());
            peers.processes.extend(peer.clone().map(|peer| (*ticket, peer)));
        }
        peers.sizes.clone_from(&news.sizes);
        peers.revision += 1;
    }

    /// Gives up a process's grant, with these variables added.
    pub(super) fn release(
        &mut self,
        ticket: Ticket,
        variables: Vec<(&str, String)>,
    ) -> Option<(Grant, Arc<Recipe>)> {
        let (grant, mut recipe) = self.processes.get_mut(&ticket)?.withheld.take()?;
        recipe
            .launch
            .variables
            .0
            .extend(variables.iter().map(|(name, value)| ((*name).into(), value.as_str().into())));
        self.advance(ticket, Stage::Started);
        Some((grant, recipe.into()))
    }

    /// Forgets the processes among `tickets` that are withheld, and returns them.
    pub(super) fn take_withheld(&mut self, tickets: &TicketSet) -> Vec<Tickets> {
        let taken = self
            .processes
            .extract_if(.., |&ticket, process| process.is_withheld() && tickets.contains(ticket));
        taken.map(|(ticket, _)| Tickets::one(ticket)).collect()
    }

    pub(super) fn forget(&mut self, ticket: Ticket) {
        self.processes.remove(&ticket);
    }

    /// A new connection has begun, on which the node holds the `open` tickets.
    pub(super) fn start_over(&mut self, open: &TicketSet) {
        self.processes.retain(|&ticket, _| open.contains(ticket));
        // Each is granted again, and must not start twice.
        self.processes.values_mut().for_each(|process| process.withheld = None);
        let jobs: BTreeSet<_> = self.processes.values().map(|process| process.job).collect();
        self.peers.retain(|job, _| jobs.contains(job));
    }

    pub(super) fn poll(&mut self) -> Option<ToLeader> {
        let sign = |ticket| {
            let process = self.processes.get(&ticket)?;
            Some(Sign { ticket, endpoint: process.endpoint.clone()?, stage: process.stage.clone() })
        };
        let untold = std::iter::from_fn(|| self.untold.pop_first());
        let signs: Vec<_> = untold.filter_map(sign).take(limits::SIGNS_PER_MESSAGE).collect();
        (!signs.is_empty()).then_some(ToLeader::Signs(signs))
    }
}
