//! What servers know of each other outside Raft, from cards that they exchange every second: who
//! is up, what time it is, and the newest connection string.

use std::{
    collections::{BTreeMap, BTreeSet},
    io,
    sync::Arc,
    time::{Duration, Instant, SystemTime},
};

use anyhow::Result;
use futures_util::future::join_all;
use muster_ledger::Seat;
use muster_model::{Address, Span, Timestamp, VERSION};
use parking_lot::Mutex;

use crate::{
    census::Visitor,
    context::Context,
    peer::{Card, Channel, Request, Response},
    raft::Disk,
};

const VISIT_INTERVAL: Duration = Duration::from_secs(1);
const VISIT_TIMEOUT: Duration = Duration::from_millis(800);
/// A server that has not shown its card for this long is taken to be down.
const PRESUMED_UP: Duration = Duration::from_secs(3);
/// A leader keeps to its own clock while that is this near the majority's.
pub(crate) const CLOCK_TOLERANCE: Span = Span::seconds(2);

#[derive(Default)]
pub(crate) struct Neighbours(Mutex<Known>);

#[derive(Default)]
struct Known {
    /// Each server's last card, and when it came.
    cards: BTreeMap<u64, (Card, Instant)>,
    voters: BTreeSet<u64>,
}

impl Neighbours {
    pub fn set_voters(&self, voters: BTreeSet<u64>) {
        self.0.lock().voters = voters;
    }

    /// The last card of a server that is up.
    pub fn card_of(&self, id: u64) -> Option<Card> {
        self.0
            .lock()
            .cards
            .get(&id)
            .filter(|(_, at)| at.elapsed() < PRESUMED_UP)
            .map(|(card, _)| card.clone())
    }

    /// The members that never vote and are fit to take clients. This server is one if `own` is its id.
    pub fn serving_relays(&self, members: &BTreeMap<u64, Seat>, own: Option<u64>) -> Vec<Address> {
        let serves = |id| {
            own == Some(id)
                || self.card_of(id).is_some_and(|card| card.is_relay && card.directory.leader.is_some())
        };
        members
            .iter()
            .filter(|&(&id, seat)| !seat.votes && serves(id))
            .map(|(_, seat)| seat.address.clone())
            .collect()
    }

    /// The time by the voters' clocks, given this server's own. Each other clock is read from its
    /// last card and the monotonic time since, so one that has just died still counts.
    pub fn time(&self, own: Timestamp) -> Timestamp {
        let known = self.0.lock();
        let others = known
            .voters
            .iter()
            .filter_map(|id| known.cards.get(id))
            .map(|(card, at)| card.time + at.elapsed().into());
        agreed_time(own, others.collect())
    }
}

/// The median, or of two middle ones the earlier: the ledger's time can catch up, but never go back.
fn agreed_time(own: Timestamp, mut clocks: Vec<Timestamp>) -> Timestamp {
    clocks.push(own);
    clocks.sort_unstable();
    let median = clocks[(clocks.len() - 1) / 2];
    if own.0.abs_diff(median.0) <= CLOCK_TOLERANCE.0 { own } else { median }
}

impl Context {
    /// The cluster's time.
    pub fn now(&self) -> Timestamp {
        self.neighbours.time(SystemTime::now().into())
    }

    pub fn card(&self) -> Card {
        Card {
            id: self.settings.id,
            address: self.address.clone(),
            version: VERSION.into(),
            time: SystemTime::now().into(),
            directory: self.directory.borrow().clone(),
            is_relay: self.settings.no_vote,
            disk_is_full: *self.consensus.disk.borrow() != Disk::Healthy,
        }
    }

    pub fn meet(&self, card: Card) {
        self.adopt(&card.directory.connection);
        if card.id != self.settings.id {
            self.neighbours.0.lock().cards.insert(card.id, (card, Instant::now()));
        }
    }

    /// Exchanges cards with another server.
    pub async fn visit(
        &self,
        channel: &mut Channel,
        wants_clients: bool,
    ) -> io::Result<(Card, Vec<Visitor>)> {
        match channel.call(&Request::Visit(self.card(), wants_clients), VISIT_TIMEOUT).await? {
            Response::Card(card, visitors) => {
                self.meet((*card).clone());
                Ok((*card, visitors))
            }
            _ => Err(io::Error::other("the answer was no card")),
        }
    }

    /// Exchanges cards with one member, over a connection of its own.
    pub async fn call_on(
        &self,
        id: u64,
        seat: &Seat,
        wants_clients: bool,
    ) -> io::Result<(Card, Vec<Visitor>)> {
        self.visit(&mut self.dialer.channel(Some(id), seat.address.clone()), wants_clients).await
    }
}

/// Visits the members, and the servers of the newest string, which for a removed server are others.
pub(crate) async fn keep_in_touch(context: Arc<Context>) -> Result<()> {
    let mut channels = BTreeMap::<Address, Channel>::new();
    let mut directory = context.directory.subscribe();
    loop {
        let members = context.consensus.members().into_values().map(|seat| seat.address);
        let mut addresses: BTreeSet<_> =
            members.chain(directory.borrow_and_update().connection.addresses().to_vec()).collect();
        addresses.remove(&context.address);
        channels.retain(|address, _| addresses.contains(address));
        for address in addresses {
            channels.entry(address.clone()).or_insert_with(|| context.dialer.channel(None, address));
        }
        join_all(channels.values_mut().map(|channel| context.visit(channel, false))).await;
        // News, such as that this relay now serves, goes round at once.
        let _ = tokio::time::timeout(VISIT_INTERVAL, directory.changed()).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_wrong_clock_does_not_move_the_time() {
        let at = |seconds: u64| Timestamp(seconds * 1_000_000);
        let (now, tomorrow, yesterday) = (100_000, 186_400, 13_600);
        assert_eq!(agreed_time(at(tomorrow), vec![at(now), at(now + 1)]), at(now + 1));
        assert_eq!(agreed_time(at(yesterday), vec![at(now), at(now + 1)]), at(now));
        assert_eq!(agreed_time(at(tomorrow), vec![at(now)]), at(now));
        assert_eq!(agreed_time(at(now + 1), vec![at(now), at(yesterday)]), at(now + 1));
        assert_eq!(agreed_time(at(tomorrow), Vec::new()), at(tomorrow), "a lone server is the majority");
    }
}
