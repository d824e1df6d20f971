//! Where the members of one attempt of a gang meet: their roster, barriers and values.

#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use minicbor::{Decode, Encode};
use muster_model::{
    NodeId, Order, OsText,
    codec::Shared,
    gang::{Barrier, Deed, Endpoints, GangAttempt, News, Ranks, Roster, Station, Summons, Values, ranks_of},
    limits,
};

pub(crate) type Orders = Vec<(NodeId, Order)>;

/// What lasts from an attempt's placement until its last member has gone.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub(crate) struct Rendezvous {
    #[n(0)]
    gang: GangAttempt,
    #[n(1)]
    nodes: BTreeMap<NodeId, Ranks>,
    /// The nodes that are ready, with their names, until all are.
    #[n(2)]
    ready: BTreeMap<NodeId, (String, Endpoints)>,
    /// It has no stations until all nodes are ready.
    #[n(3)]
    roster: Shared<Roster>,
    /// How often each barrier that has been used has been passed.
    #[n(4)]
    passed: BTreeMap<Barrier, u64>,
    /// Who has arrived at the next round, where anyone has.
    #[n(5)]
    arrived: BTreeMap<Barrier, Ranks>,
    #[n(6)]
    values: Values,
    /// The members that have ended, in whatever way.
    #[n(7)]
    ended: Ranks,
    /// The member that the nodes were told has brought the attempt down, and how.
    #[n(8)]
    fallen: Option<(u32, String)>,
}

impl Rendezvous {
    pub fn new(gang: GangAttempt, nodes: BTreeMap<NodeId, Ranks>, roster: Roster) -> Self {
        let (ready, passed, arrived, values, ended, fallen) = Default::default();
        Self { gang, nodes, roster: roster.into(), ready, passed, arrived, values, ended, fallen }
    }

    pub fn summon(&self, orders: &mut Orders) {
        orders.extend(self.nodes.keys().filter_map(|&id| Some((id, Order::Summon(self.summons(id)?)))));
    }

    /// All that a node which has just connected must know.
    pub fn briefing(&self, node: NodeId) -> Option<(Summons, Vec<News>)> {
        let mut news = vec![
            News::Passed(self.passed.clone().into_iter().collect()),
            News::Values(self.values.to_vec().into()),
        ];
        news.extend(self.fallen.clone().map(|(rank, how)| News::Fallen(rank, how)));
        news.extend(self.roster().map(|_| News::Roster(self.roster.clone())));
        Some((self.summons(node)?, news))
    }

    /// The roster, once every node is ready.
    pub fn roster(&self) -> Option<&Roster> {
        Some(&*self.roster).filter(|roster| !roster.stations.is_empty())
    }

    /// Takes in what a node says of an attempt. It can speak only of its own members.
    pub fn hear(
        &mut self,
        (node, name): (NodeId, &str),
        gang: GangAttempt,
        deeds: Vec<Deed>,
        orders: &mut Orders,
    ) {
        if gang != self.gang || !self.nodes.contains_key(&node) || self.fallen.is_some() {
            return;
        }
        let mut set: Vec<(String, OsText)> = Vec::new();
        for deed in deeds {
            match deed {
                Deed::Ready(endpoints) => self.note_ready(node, name, endpoints, orders),
                Deed::Arrive(barrier, round, ranks) => {
                    // A value is known to all who pass a barrier that its setter reached afterwards.
                    self.publish(&mut set, orders);
                    self.arrive(node, barrier, round, &ranks, orders);
                }
                Deed::AskWhoIsMissing(barrier) => {
                    let missing = self.missing(&barrier);
                    orders.push((node, Order::Gang(gang, News::Missing(barrier, missing))));
                }
                Deed::Put(key, value) if self.values.put(&key, &value) => set.push((key, value)),
                Deed::Put(..) => {}
            }
        }
        self.publish(&mut set, orders);
    }

    pub fn note_ended(&mut self, rank: u32) {
        self.ended.insert(rank..rank + 1);
    }

    /// Fails the barriers that wait for a member who has ended.
    pub fn fail_deserted(&mut self, orders: &mut Orders) {
        for barrier in Vec::from_iter(self.arrived.keys().cloned()) {
            self.review(barrier, orders);
        }
    }

    /// Fails every wait, for good. Only the first cause is told.
    pub fn fall(&mut self, rank: u32, how: String, orders: &mut Orders) {
        if self.fallen.is_none() {
            self.tell_all(News::Fallen(rank, how.clone()), orders);
            self.fallen = Some((rank, how));
            self.arrived.clear();
        }
    }

    pub fn close(self, orders: &mut Orders) {
        self.tell_all(News::Over, orders);
    }

    fn summons(&self, node: NodeId) -> Option<Summons> {
        let ranks = self.nodes.get(&node)?.clone();
        Some(Summons { gang: self.gang, first_ticket: self.roster.first_ticket, ranks })
    }

    /// A node's agent may be restarted before all are ready, and then has other ports.
    fn note_ready(&mut self, node: NodeId, name: &str, endpoints: Endpoints, orders: &mut Orders) {
        if self.roster().is_some() || endpoints.ports.len() != self.nodes[&node].ports_needed() {
            return;
        }
        self.ready.insert(node, (name.into(), endpoints));
        if self.ready.len() < self.nodes.len() || !self.ended.is_empty() {
            return;
        }
        let is_spread = self.ready.values().any(|(_, endpoints)| endpoints.host_from_afar.is_none());
        let station = |(id, (node, Endpoints { host, host_from_afar, ports }))| Station {
            node,
            host: host_from_afar.filter(|_| is_spread).unwrap_or(host),
            ranks: self.nodes[&id].clone(),
            ports,
        };
        let mut stations: Vec<_> = std::mem::take(&mut self.ready).into_iter().map(station).collect();
        stations.sort_by_key(|station| station.ranks.iter().next());
        self.roster.stations = stations;
        self.tell_all(News::Roster(self.roster.clone()), orders);
    }

    fn arrive(&mut self, node: NodeId, barrier: Barrier, round: u64, ranks: &Ranks, orders: &mut Orders) {
        let passed = self.passed.get(&barrier).copied();
        let ranks = self.nodes[&node].among(ranks).among(&self.expected(&barrier));
        if ranks.is_empty() || round != passed.unwrap_or(0) + 1 {
            return;
        }
        if passed.is_none() {
            if self.passed.len() >= limits::BARRIERS {
                return orders.push((node, Order::Gang(self.gang, News::NoRoom(barrier))));
            }
            self.passed.insert(barrier.clone(), 0);
        }
        self.arrived.entry(barrier.clone()).or_default().add(&ranks);
        self.review(barrier, orders);
    }

    /// Releases or fails a barrier at which someone waits, if the time has come for either.
    fn review(&mut self, barrier: Barrier, orders: &mut Orders) {
        let missing = self.missing(&barrier);
        let deserters = missing.among(&self.ended);
        if missing.is_empty() {
            self.arrived.remove(&barrier);
            let round = *self.passed.entry(barrier.clone()).and_modify(|passed| *passed += 1).or_insert(1);
            self.tell_all(News::Passed(vec![(barrier, round)]), orders);
        } else if !deserters.is_empty() {
            self.arrived.remove(&barrier);
            self.tell_all(News::Deserted(barrier, deserters), orders);
        }
    }

    fn expected(&self, barrier: &Barrier) -> Ranks {
        ranks_of(&self.roster.cohorts, barrier.role.as_deref())
    }

    fn missing(&self, barrier: &Barrier) -> Ranks {
        self.expected(barrier).without(self.arrived.get(barrier).unwrap_or(&Ranks::default()))
    }

    fn publish(&self, set: &mut Vec<(String, OsText)>, orders: &mut Orders) {
        if !set.is_empty() {
            self.tell_all(News::Values(std::mem::take(set).into()), orders);
        }
    }

    fn tell_all(&self, news: News, orders: &mut Orders) {
        orders.extend(self.nodes.keys().map(|&node| (node, Order::Gang(self.gang, news.clone()))));
    }
}
