//! The open nodes by what they have free, so that finding room never walks the cluster.
//!
//! It only narrows the search. Whatever it offers still goes through the fit test.

use std::collections::{BTreeMap, BTreeSet};

use muster_ledger::{Class, Ledger, Node};
use muster_model::{
    Cpus, Labels, NODE_LABEL, NodeId, RACK_LABEL, Resources, Span, UserId, is_one_value, satisfies,
};

/// Classes of which it is remembered whether they are hopeless.
const HOPELESS_KEPT: usize = 10_000;

#[derive(Debug, Default)]
pub(crate) struct Vacancies {
    /// A pool that has emptied is used again.
    pools: Vec<Pool>,
    /// The pools, those with the fewest scarce resources first.
    order: Vec<usize>,
    nodes: BTreeMap<NodeId, Entry>,
    /// Whether the open nodes could not start a class even if they were empty.
    hopeless: BTreeMap<Class, bool>,
    /// The sum of the open nodes' free cpus.
    free_cpus: u64,
}

/// Nodes that have the same scarce resources, labels and users.
#[derive(Debug, Default)]
struct Pool {
    scarce: Vec<String>,
    /// Without the rack, or each would be a pool.
    labels: Labels,
    users: Option<BTreeSet<UserId>>,
    /// By their free scarce resources in sum and their free cpus, and then by their free memory.
    shelves: BTreeMap<(u64, u64), BTreeSet<(u64, NodeId)>>,
}

#[derive(Debug)]
struct Entry {
    pool: usize,
    shelf: (u64, u64),
    memory: u64,
    capacity: Resources,
    /// The services' processes on it that never end.
    endless: usize,
    time_left: Option<Span>,
}

fn shelf_for(amounts: &Resources) -> (u64, u64) {
    (amounts.named.values().fold(0, |sum, amount| amount.0.saturating_add(sum)), amounts.cpus.0)
}

fn pool_labels(node: &Node) -> impl Iterator<Item = (&String, &String)> {
    node.hello.labels.iter().filter(|(key, _)| *key != RACK_LABEL)
}

impl Pool {
    fn is_for(&self, node: &Node) -> bool {
        self.scarce.iter().eq(node.capacity().named.keys())
            && self.labels.iter().eq(pool_labels(node))
            && self.users == node.users
    }

    fn may_take(&self, class: &Class) -> bool {
        let has = |(key, value): (&String, &String)| {
            key == RACK_LABEL || key == NODE_LABEL || satisfies(self.labels.get(key), value)
        };
        class.shape.request.named.keys().all(|name| self.scarce.contains(name))
            && class.shape.requires.iter().all(has)
            && self.users.as_ref().is_none_or(|users| users.contains(&class.account.owner))
    }
}

impl Vacancies {
    pub fn of(ledger: &Ledger) -> Self {
        let mut vacancies = Self::default();
        ledger.nodes().for_each(|(id, _)| vacancies.refresh(ledger, id));
        vacancies
    }

    /// Enters a node as the ledger has it.
    pub fn refresh(&mut self, ledger: &Ledger, id: NodeId) {
        let Some(node) = ledger.node(id).filter(|node| node.is_open()) else {
            return self.close(id);
        };
        let is_same = |entry: &Entry| {
            entry.capacity == *node.capacity()
                && entry.time_left == node.time_left()
                && self.pools[entry.pool].is_for(node)
        };
        if !self.nodes.get(&id).is_some_and(is_same) {
            self.close(id);
            self.hopeless.clear();
            let entry = Entry {
                pool: self.pool_for(node),
                shelf: (0, 0),
                memory: 0,
                endless: 0,
                time_left: node.time_left(),
                capacity: node.capacity().clone(),
            };
            self.nodes.insert(id, entry);
        }
        let endless = node.lanes.values().filter(|lane| lane.is_endless()).count();
        if self
            .nodes
            .get_mut(&id)
            .is_some_and(|entry| std::mem::replace(&mut entry.endless, endless) != endless)
        {
            self.hopeless.clear();
        }
        self.set_free(id, &node.room.free);
    }

    /// Enters what is free on an open node.
    pub fn set_free(&mut self, id: NodeId, free: &Resources) {
        let Some(entry) = self.nodes.get_mut(&id) else { return };
        let pool = &mut self.pools[entry.pool];
        unshelve(pool, id, entry);
        self.free_cpus = self.free_cpus - entry.shelf.1 + free.cpus.0;
        (entry.shelf, entry.memory) = (shelf_for(free), free.memory.0);
        pool.shelves.entry(entry.shelf).or_default().insert((entry.memory, id));
    }

    pub fn close(&mut self, id: NodeId) {
        if let Some(entry) = self.nodes.remove(&id) {
            unshelve(&mut self.pools[entry.pool], id, &entry);
            self.free_cpus -= entry.shelf.1;
            self.hopeless.clear();
        }
    }

    pub fn free_cpus(&self) -> Cpus {
        Cpus(self.free_cpus)
    }

    pub fn open_nodes(&self) -> usize {
        self.nodes.len()
    }

    pub fn is_open(&self, id: NodeId) -> bool {
        self.nodes.contains_key(&id)
    }

    /// The nodes that may have room for a task of `class` now: ordinary ones first, and the fullest first.
    pub fn with_room<'a>(
        &'a self,
        ledger: &Ledger,
        class: &'a Class,
    ) -> impl Iterator<Item = NodeId> + use<'a> {
        let (request, named) = (&class.shape.request, self.named(ledger, class));
        let (scarce, cpus) = shelf_for(request);
        let pools = self.pools_for(class).filter(move |_| named.is_none());
        let shelves = pools.flat_map(move |pool| pool.shelves.range((scarce, cpus)..));
        let least = (request.memory.0, NodeId(0));
        let able = shelves.filter(move |(shelf, nodes)| shelf.1 >= cpus && nodes.last() >= Some(&least));
        able.flat_map(move |(_, nodes)| nodes.range(least..)).map(|&(_, id)| id).chain(named.flatten())
    }

    /// The nodes that may take `class` some time, pool by pool, the emptiest first.
    pub fn emptiest<'a>(
        &'a self,
        ledger: &Ledger,
        class: &'a Class,
    ) -> impl Iterator<Item = Box<dyn Iterator<Item = NodeId> + 'a>> + use<'a> {
        let named = self.named(ledger, class);
        let pools = self.pools_for(class).filter(move |_| named.is_none());
        let nodes = pools
            .map(|pool| pool.shelves.values().rev().flat_map(|nodes| nodes.iter().rev()).map(|&(_, id)| id));
        nodes.map(|nodes| Box::new(nodes) as _).chain(named.map(|node| Box::new(node.into_iter()) as _))
    }

    /// What `is_hopeless` says of `class`, or said since the open nodes last changed.
    pub fn is_hopeless(&mut self, class: &Class, is_hopeless: impl FnOnce(&Self) -> bool) -> bool {
        if let Some(&verdict) = self.hopeless.get(class) {
            return verdict;
        }
        let verdict = is_hopeless(self);
        if self.hopeless.len() == HOPELESS_KEPT {
            self.hopeless.clear();
        }
        self.hopeless.insert(class.clone(), verdict);
        verdict
    }

    /// If `class` asks for a node by name, that node if it is open.
    fn named(&self, ledger: &Ledger, class: &Class) -> Option<Option<NodeId>> {
        let name = class.shape.requires.get(NODE_LABEL).filter(|name| is_one_value(name))?;
        Some(ledger.node_named(name).ok().filter(|&id| self.is_open(id)))
    }

    fn pools_for<'a>(&'a self, class: &'a Class) -> impl Iterator<Item = &'a Pool> {
        self.order.iter().map(|&at| &self.pools[at]).filter(|pool| pool.may_take(class))
    }

    fn pool_for(&mut self, node: &Node) -> usize {
        if let Some(at) = self.pools.iter().position(|pool| pool.is_for(node)) {
            return at;
        }
        let at = self.pools.iter().position(|pool| pool.shelves.is_empty()).unwrap_or_else(|| {
            self.order.push(self.pools.len());
            self.pools.push(Pool::default());
            self.pools.len() - 1
        });
        self.pools[at] = Pool {
            scarce: node.capacity().named.keys().cloned().collect(),
            labels: pool_labels(node).map(|(key, value)| (key.clone(), value.clone())).collect(),
            users: node.users.clone(),
            shelves: BTreeMap::new(),
        };
        self.order.sort_by_key(|&at| self.pools[at].scarce.len());
        at
    }
}

fn unshelve(pool: &mut Pool, id: NodeId, entry: &Entry) {
    if let Some(nodes) = pool.shelves.get_mut(&entry.shelf) {
        nodes.remove(&(entry.memory, id));
        if nodes.is_empty() {
            pool.shelves.remove(&entry.shelf);
        }
    }
}
