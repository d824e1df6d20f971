//! What a client believes about the servers, and which of them it calls next.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use muster_model::{Address, ConnectionString, Digest, api::Directory};

/// A client spreads its calls over this many servers that do not vote, at most.
const RELAYS_USED: usize = 5;
/// How long a server that failed is passed over, while others are left and no election intervenes.
const SHUNNED_FOR: Duration = Duration::from_secs(30);

#[derive(Debug)]
pub(super) struct View {
    directory: Directory,
    tag: String,
    /// Orders servers the same way for this client always, and differently for each client.
    seed: u64,
    /// The servers that have failed in this round, with when, and whether each answered at all.
    failed: BTreeMap<Address, (Instant, bool)>,
}

/// Every server has failed in a row.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct RoundOver {
    pub any_answered: bool,
}

impl View {
    pub fn new(directory: Directory, seed: u64) -> Self {
        Self { tag: directory.tag(), directory, seed, failed: BTreeMap::new() }
    }

    pub fn directory(&self) -> &Directory {
        &self.directory
    }

    pub fn tag(&self) -> &str {
        &self.tag
    }

    pub fn seed(&self) -> u64 {
        self.seed
    }

    /// Takes in one server's word, and says whether that changed anything.
    ///
    /// A server names only a leader that a majority has elected, and a term has one leader. So the
    /// nominee of the highest term is the majority's latest, however few have heard of it yet.
    pub fn learn(&mut self, told: Directory) -> bool {
        let mut merged = self.directory.clone();
        if told.connection.supersedes(&merged.connection) {
            merged.connection = told.connection;
        }
        if told.leader.is_some() && told.term >= merged.term {
            (merged.term, merged.leader, merged.relays) = (told.term, told.leader, told.relays);
        }
        if merged == self.directory {
            return false;
        }
        *self = Self::new(merged, self.seed);
        true
    }

    /// Starts over from a connection string.
    pub fn adopt(&mut self, connection: ConnectionString) {
        *self = Self::new(Directory::of(connection), self.seed);
    }

    /// The server to call: one of this client's relays unless the call is `direct`, or the leader,
    /// or any voter, which will know more.
    pub fn target(&self, direct: bool, now: Instant) -> Address {
        let mut candidates = self.candidates(direct);
        let first = candidates.iter().position(|address| !self.is_shunned(address, now));
        candidates.swap_remove(first.unwrap_or(0)).clone()
    }

    /// Passes a server over from now on. If it was the last, all are tried again.
    pub fn fail(
        &mut self,
        address: Address,
        answered: bool,
        direct: bool,
        now: Instant,
    ) -> Option<RoundOver> {
        self.failed.insert(address, (now, answered));
        self.candidates(direct).iter().all(|address| self.is_shunned(address, now)).then(|| RoundOver {
            any_answered: std::mem::take(&mut self.failed).into_values().any(|(_, answered)| answered),
        })
    }

    fn is_shunned(&self, address: &Address, now: Instant) -> bool {
        self.failed.get(address).is_some_and(|&(then, _)| now - then < SHUNNED_FOR)
    }

    fn candidates(&self, direct: bool) -> Vec<&Address> {
        let Directory { connection, leader, relays, .. } = &self.directory;
        let mut candidates = if direct { Vec::new() } else { self.shuffled(relays) };
        candidates.truncate(RELAYS_USED);
        candidates.extend(leader);
        candidates.extend(self.shuffled(connection.addresses()));
        candidates
    }

    /// Sorts by a hash of each address, so that one that comes or goes does not move the others.
    fn shuffled<'a>(&self, addresses: &'a [Address]) -> Vec<&'a Address> {
        let mut addresses: Vec<_> = addresses.iter().collect();
        addresses.sort_by_cached_key(|address| Digest::of(format!("{} {address}", self.seed).as_bytes()));
        addresses
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    fn address(port: u16) -> Address {
        format!("10.0.0.1:{port}").parse().unwrap()
    }

    fn word(
        generation: u64,
        term: u64,
        leader: Option<u16>,
        relays: impl IntoIterator<Item = u16>,
    ) -> Directory {
        let connection =
            ConnectionString::of_generation("ab", generation, [1, 2, 3].map(address).into()).unwrap();
        Directory {
            connection,
            term,
            leader: leader.map(address),
            relays: relays.into_iter().map(address).collect(),
        }
    }

    /// The ports of the servers in the order that they are tried, if each fails.
    fn round(view: &mut View, direct: bool) -> Vec<u16> {
        let (now, mut tried) = (Instant::now(), Vec::new());
        loop {
            let target = view.target(direct, now);
            tried.push(target.port());
            if view.fail(target, false, direct, now).is_some() {
                return tried;
            }
        }
    }

    #[test]
    fn a_deposed_leader_and_an_old_string_do_not_win_a_client_back() {
        let mut view = View::new(word(2, 0, None, []), 1);
        assert!(view.learn(word(3, 8, Some(2), [])));
        for stale in [word(2, 7, Some(1), []), word(3, 7, Some(1), []), word(3, 9, None, [])] {
            assert!(!view.learn(stale));
        }
        assert_eq!(view.directory, word(3, 8, Some(2), []));
    }

    #[test]
    fn a_round_starts_at_the_leader_and_tries_each_voter_once() {
        let mut view = View::new(word(1, 1, Some(2), []), 1);
        let first = round(&mut view, false);
        assert_eq!((first[0], BTreeSet::from_iter(first.clone()), first.len()), (2, [1, 2, 3].into(), 3));
        assert_eq!(round(&mut view, false), first);
    }

    #[test]
    fn a_client_keeps_five_relays_of_its_own_as_others_come_and_go() {
        let subset = |seed, relays: Vec<u16>| {
            let mut view = View::new(word(1, 1, Some(2), relays), seed);
            assert_eq!(round(&mut view, true).len(), 3, "a direct call uses no relay");
            round(&mut view, false).into_iter().take_while(|&port| port != 2).collect::<Vec<_>>()
        };
        let chosen = subset(1, (100..120).collect());
        assert_eq!(chosen.len(), 5);
        assert_eq!(
            subset(1, (100..120).filter(|port| port % 2 == 0 || chosen.contains(port)).collect()),
            chosen
        );
        assert_ne!(subset(2, (100..120).collect()), chosen);
    }
}
