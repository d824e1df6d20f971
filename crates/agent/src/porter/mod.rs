//! Carrying files for staged tasks.
//!
//! A ticket is offered to the runners only once its scratch folder is laid out, and its result is
//! reported only once its outputs are durable. A runner merely enters the folder.

mod carriage;
mod handover;
mod scratch;
mod waybill;

use std::{collections::BTreeMap, io, path::Path};

use muster_client::{
    Client, Error,
    staging::{Cache, Owner, Transfers},
};
use muster_link::agent::{AgentLink, Task};
use muster_model::{
    Ending, GroupId, LaneId, Size, Ticket,
    api::ProblemCode,
    wire::{Launch, Uptime},
};
use nix::unistd::User;
use tokio::task::{AbortHandle, JoinSet};

pub use self::scratch::Space;
use self::{carriage::Carriage, handover::Handover, waybill::Waybill};
use crate::{
    os::create_private_folder,
    pool::Site,
    protocol::shelf::{Obstacle, Scratch},
};

/// Waiting tickets of a lane that may be laid out before there is room to run them.
const TICKETS_AHEAD: usize = 1_024;
/// Those of them that are worked on at a time.
const AHEAD_AT_A_TIME: usize = 4;
/// Groups of which it is remembered how large their inputs are.
const SIZES_KEPT: usize = 4_096;
/// One part in so many of the cache's budget is for their folders.
const AHEAD_SHARE: u64 = 4;

#[derive(Debug)]
pub struct Porter {
    carriage: Carriage,
    handover: Handover,
    space: Space,
    loads: BTreeMap<Ticket, Load>,
    /// How large the inputs of each group's last task were.
    sizes: BTreeMap<GroupId, u64>,
    /// A volunteer's results that are stored, whose captured output goes once the ledger has them.
    stored: Vec<(Waybill, Ending)>,
    trips: JoinSet<(Ticket, Arrival)>,
    removals: JoinSet<()>,
}

/// One ticket's files.
#[derive(Debug)]
struct Load {
    waybill: Option<Waybill>,
    lane: LaneId,
    group: GroupId,
    stage: Stage,
    /// The size of its inputs, or what that is expected to be.
    bytes: u64,
    /// Whether the link knew nothing of it at the last look, as it does for a moment after each welcome.
    is_missed: bool,
}

#[derive(Debug)]
enum Stage {
    Coming(AbortHandle),
    Ready(Scratch),
    Going(AbortHandle),
}

/// The end of a trip.
#[derive(Debug)]
pub enum Arrival {
    /// The inputs are laid out, and hold so many bytes.
    In(Result<u64, Obstacle>),
    /// They hold more than these bytes, which is all the room that there is ahead of time.
    LargerThan(u64),
    /// The result is uploaded, or else this ending says why not.
    Out { ending: Ending, is_stored: bool },
}

/// The account that a root agent gives a task's scratch folder to.
fn owner_of(launch: &Launch) -> Result<Owner, Error> {
    let user = User::from_name(&launch.account).map_err(|error| Error::Setup(error.to_string()))?;
    let unknown = || ProblemCode::Invalid.because(format!("there is no account `{}`", launch.account));
    Ok(user.map(|user| Owner { uid: user.uid.as_raw(), gid: user.gid.as_raw() }).ok_or_else(unknown)?)
}

impl Porter {
    /// Takes over what an earlier agent left. That must come before the runners' journals are read. This blocks.
    pub fn open(
        data: &Path,
        space: Space,
        client: Client,
        site: &Site,
        link: &mut AgentLink,
    ) -> io::Result<Self> {
        let cache = data.join("cache");
        create_private_folder(&cache)?;
        let cache = Cache::open(&cache, Size(space.cache.0 - space.cache.0 / AHEAD_SHARE))?;
        let transfers = Transfers::new(client, Some(cache));
        let output = site.output.clone();
        let mut porter = Self {
            handover: Handover::new(transfers.clone(), output.clone()),
            carriage: Carriage {
                transfers,
                output,
                node: site.node.as_str().into(),
                switches_accounts: site.switches_accounts,
                disk_cap: site.confinement.as_ref().map(|terms| terms.disk),
            },
            loads: BTreeMap::new(),
            sizes: BTreeMap::new(),
            stored: Vec::new(),
            trips: JoinSet::new(),
            removals: JoinSet::new(),
            space,
        };
        for waybill in Waybill::all_in(&porter.space.waybills)? {
            if !waybill.is_ready() {
                porter.removals.spawn_blocking(|| waybill.clear());
                continue;
            }
            let (ticket, lane, group) = (waybill.ticket, waybill.lane, waybill.group);
            let stage = Stage::Ready(Ok(waybill.scratch().into_os_string().into()));
            link.withhold(ticket);
            porter.loads.insert(
                ticket,
                Load { waybill: Some(waybill), lane, group, stage, bytes: 0, is_missed: false },
            );
        }
        Ok(porter)
    }

    /// Uploads all captured output, so that it outlasts the node. What has not changed is passed over.
    pub fn hand_over(&self) -> impl Future<Output = Result<(), Error>> + use<> {
        self.handover.clone().run()
    }

    /// The same for a node that leaves by itself, and so would rather stay than lose any.
    pub fn pack(&self) -> impl Future<Output = ()> + use<> {
        self.handover.clone().run_until_done()
    }

    /// A staged ticket's folder, or why it has none, once either is known.
    pub fn scratch(&self, ticket: Ticket) -> Option<&Scratch> {
        match &self.loads.get(&ticket)?.stage {
            Stage::Ready(scratch) => Some(scratch),
            _ => None,
        }
    }

    /// Begins the trips that have become due.
    pub fn serve(&mut self, link: &mut AgentLink, now: Uptime) {
        let is_due = |ticket: &Ticket| self.scratch(*ticket).is_some();
        for ticket in Vec::from_iter(link.withheld().filter(is_due)) {
            self.send_back(ticket, link);
        }
        let mut begun = Vec::new();
        for backlog in link.backlogs(now) {
            let mut tasks = backlog.staged().take(backlog.width as usize + TICKETS_AHEAD).peekable();
            if tasks.peek().is_none() {
                continue;
            }
            // A folder that is being sent back still takes up its task's share of the disk.
            let is_going = |load: &&Load| load.lane == backlog.lane && matches!(load.stage, Stage::Going(_));
            let vacancies =
                backlog.vacancies.saturating_sub(self.loads.values().filter(is_going).count() as u32);
            for (place, task) in tasks {
                if self.loads.contains_key(&task.ticket) {
                    continue;
                }
                match (place >= vacancies).then(|| self.room_ahead(&task, link)) {
                    Some(None) => break,
                    room => self.bring_in(&task, room.flatten()),
                }
                begun.push(task.ticket);
            }
        }
        begun.into_iter().for_each(|ticket| link.withhold(ticket));
    }

    /// The next trip to end, or `None` if none is under way. Safe to cancel.
    pub async fn next_arrival(&mut self) -> Option<(Ticket, Arrival)> {
        loop {
            if let Ok(arrival) = self.trips.join_next().await? {
                return Some(arrival);
            }
        }
    }

    pub fn receive(&mut self, ticket: Ticket, arrival: Arrival, link: &mut AgentLink) {
        let Some(load) = self.loads.get_mut(&ticket) else { return };
        match (arrival, &mut load.waybill) {
            (Arrival::In(laid_out), Some(waybill)) => {
                let marked =
                    laid_out.and_then(|bytes| waybill.mark_ready().map(|()| bytes).map_err(Obstacle::from));
                load.bytes = marked.as_ref().map_or(0, |&bytes| bytes);
                self.sizes.extend(marked.is_ok().then_some((load.group, load.bytes)));
                load.stage = Stage::Ready(marked.map(|_| waybill.scratch().into_os_string().into()));
            }
            (Arrival::In(_), None) => {}
            (Arrival::LargerThan(room), _) => {
                self.sizes.insert(load.group, room + 1);
                self.discard(ticket, None, link);
            }
            (Arrival::Out { ending, is_stored }, waybill) => {
                let spare = waybill.as_ref().filter(|_| is_stored && self.carriage.disk_cap.is_some());
                self.stored.extend(spare.map(|waybill| (waybill.clone(), ending.clone())));
                self.discard(ticket, Some(ending), link);
            }
        }
    }

    /// Clears away the folders of tickets that the node no longer has. Call this about once a second.
    pub fn tidy(&mut self, link: &mut AgentLink) {
        while self.removals.try_join_next().is_some() {}
        for (waybill, ending) in self.stored.extract_if(.., |(it, _)| link.ending(it.ticket).is_none()) {
            let carriage = self.carriage.clone();
            self.removals.spawn_blocking(move || carriage.free_streams(&waybill, &ending));
        }
        let mut gone = Vec::new();
        for (&ticket, load) in &mut self.loads {
            let was_missed = std::mem::replace(&mut load.is_missed, !link.has(ticket));
            gone.extend((was_missed && load.is_missed).then_some(ticket));
        }
        gone.into_iter().for_each(|ticket| self.discard(ticket, None, link));
        if self.loads.is_empty() || self.sizes.len() > SIZES_KEPT {
            self.sizes.clear();
        }
    }

    /// Clears away all but the folders that the next agent needs: those of tasks that have started.
    pub async fn close(&mut self, link: &mut AgentLink, is_for_good: bool) {
        self.trips.shutdown().await;
        for ticket in Vec::from_iter(self.loads.keys().copied()) {
            if is_for_good || !link.has_started(ticket) {
                self.discard(ticket, None, link);
            }
        }
        while self.removals.join_next().await.is_some() {}
    }

    /// The bytes that a task may take to be laid out ahead, if it may be now. Its inputs are expected to be
    /// as large as the last of its group's, and one of which nothing is known goes alone.
    fn room_ahead(&self, task: &Task, link: &AgentLink) -> Option<u64> {
        let waiting = self.loads.iter().filter(|(ticket, _)| !link.has_started(**ticket));
        let (coming, taken) = waiting.fold((0, 0u64), |(coming, taken), (_, load)| {
            (coming + usize::from(matches!(load.stage, Stage::Coming(_))), taken.saturating_add(load.bytes))
        });
        let room = (self.space.cache.0 / AHEAD_SHARE).checked_sub(taken)?;
        let expected = self.sizes.get(&task.recipe().launch.group);
        expected.map_or(coming == 0, |&bytes| coming < AHEAD_AT_A_TIME && bytes <= room).then_some(room)
    }

    fn bring_in(&mut self, task: &Task, room: Option<u64>) {
        let (ticket, group) = (task.ticket, task.recipe().launch.group);
        let (waybill, stage) = match Waybill::issue(task, &self.space) {
            Ok(waybill) => {
                let trip = self.carriage.clone().bring_in(waybill.clone(), task.recipe().clone(), room);
                (Some(waybill), Stage::Coming(self.trips.spawn(async move { (ticket, trip.await) })))
            }
            Err(error) => (None, Stage::Ready(Err(error.into()))),
        };
        let bytes = self.sizes.get(&group).copied().unwrap_or(0);
        self.loads.insert(ticket, Load { waybill, lane: task.lane(), group, stage, bytes, is_missed: false });
    }

    fn send_back(&mut self, ticket: Ticket, link: &mut AgentLink) {
        let Some((load, ending)) = self.loads.get_mut(&ticket).zip(link.ending(ticket)) else { return };
        match load.waybill.clone().filter(|it| it.staging.sends_anything() && !ending.is_unstarted()) {
            Some(waybill) => {
                let trip = self.carriage.clone().send_back(waybill, ending.clone());
                load.stage = Stage::Going(self.trips.spawn(async move { (ticket, trip.await) }));
            }
            None => self.discard(ticket, None, link),
        }
    }

    /// Lets a ticket's result go, with that `ending` in place of its own, and removes its folder.
    fn discard(&mut self, ticket: Ticket, ending: Option<Ending>, link: &mut AgentLink) {
        link.let_go(ticket, ending);
        let Some(Load { waybill, stage, .. }) = self.loads.remove(&ticket) else { return };
        if let Stage::Coming(trip) | Stage::Going(trip) = stage {
            trip.abort();
        }
        if let Some(mut waybill) = waybill {
            waybill.mark_spent();
            self.removals.spawn_blocking(|| waybill.clear());
        }
    }
}
