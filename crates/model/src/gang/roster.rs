//! Who is in an attempt of a gang, and where.

use std::ops::Range;

use minicbor::{Decode, Encode};

use super::Ranks;
use crate::Ticket;

/// Every member of an attempt. All nodes get the same.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Roster {
    /// The ticket of rank 0. The other ranks' follow it.
    #[n(0)]
    pub first_ticket: Ticket,
    /// The job's `restarts`.
    #[n(1)]
    pub most_restarts: u16,
    /// The members by group, in order of rank.
    #[n(2)]
    pub cohorts: Vec<Cohort>,
    /// The members by node, in order of each node's lowest rank.
    #[n(3)]
    pub stations: Vec<Station>,
}

/// The members of one group.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Cohort {
    /// The group's name.
    #[n(0)]
    pub group: String,
    /// Their ranks.
    #[n(1)]
    pub ranks: Range<u32>,
    /// The roles that each of them holds.
    #[n(2)]
    pub roles: Vec<String>,
}

/// The members on one node.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Station {
    /// The node's name.
    #[n(0)]
    pub node: String,
    /// How the other members reach it.
    #[n(1)]
    pub host: String,
    /// Their ranks.
    #[n(2)]
    pub ranks: Ranks,
    /// The port of each, in order, and last the coordinator's if rank 0 is here.
    #[n(3)]
    pub ports: Vec<u16>,
}

/// The members of `cohorts` that hold `role`, or without one all.
pub fn ranks_of(cohorts: &[Cohort], role: Option<&str>) -> Ranks {
    let holds = |cohort: &&Cohort| role.is_none_or(|role| cohort.roles.iter().any(|held| held == role));
    let mut ranks = Ranks::default();
    cohorts.iter().filter(holds).for_each(|cohort| ranks.insert(cohort.ranks.clone()));
    ranks
}

impl Roster {
    /// How many members there are.
    pub fn size(&self) -> u32 {
        self.cohorts.last().map_or(0, |cohort| cohort.ranks.end)
    }

    /// The group of `rank`.
    pub fn cohort_of(&self, rank: u32) -> Option<&Cohort> {
        self.cohorts.iter().find(|cohort| cohort.ranks.contains(&rank))
    }

    /// The node of `rank`, with its place among the nodes.
    pub fn station_of(&self, rank: u32) -> Option<(usize, &Station)> {
        self.stations.iter().enumerate().find(|(_, station)| station.ranks.contains(rank))
    }

    /// The host of rank 0, and a port there that is no member's own.
    pub fn coordinator(&self) -> Option<(&str, u16)> {
        let station = self.stations.first()?;
        Some((&station.host, *station.ports.last()?))
    }

    /// As in `rank 3 (worker, on node n2)`, or `ranks 3-5 (on nodes n2, n3)`.
    pub fn describe(&self, ranks: &Ranks) -> String {
        const NODES_SHOWN: usize = 8;
        let stations = self.stations.iter().filter(|station| !station.ranks.among(ranks).is_empty());
        let mut nodes: Vec<_> = stations.map(|station| station.node.as_str()).take(NODES_SHOWN + 1).collect();
        if let Some(last) = nodes.get_mut(NODES_SHOWN) {
            *last = "...";
        }
        let alone = ranks.iter().next().filter(|_| ranks.len() == 1).and_then(|rank| self.cohort_of(rank));
        let group = alone.map(|cohort| format!("{}, ", cohort.group)).unwrap_or_default();
        let plural = if nodes.len() == 1 { "" } else { "s" };
        format!("{ranks} ({group}on node{plural} {})", nodes.join(", "))
    }
}
