//! Shares the gateway's connections out, so that one account's tasks cannot take them all.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use muster_model::{Ticket, limits};

/// How many connections each task has, by its account's uid.
type Counts = BTreeMap<u32, Account>;

#[derive(Default)]
struct Account {
    connections: usize,
    tasks: BTreeMap<Ticket, usize>,
}

#[derive(Clone, Default)]
pub struct Places(Arc<Mutex<Counts>>);

/// One connection, which counts until this is dropped.
pub struct Place {
    places: Places,
    uid: u32,
    ticket: Ticket,
}

impl Places {
    /// A task's first connection always has a place, so that every member of a gang can reach a barrier.
    pub fn take(&self, uid: u32, ticket: Ticket) -> Option<Place> {
        let mut counts = self.counts();
        let account = counts.entry(uid).or_default();
        let further = account.connections - account.tasks.len();
        if further >= limits::TASK_CONNECTIONS_PER_ACCOUNT && account.tasks.contains_key(&ticket) {
            return None;
        }
        account.connections += 1;
        *account.tasks.entry(ticket).or_default() += 1;
        Some(Place { places: self.clone(), uid, ticket })
    }

    fn counts(&self) -> MutexGuard<'_, Counts> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        let mut counts = self.places.counts();
        let account = counts.entry(self.uid).or_default();
        account.connections -= 1;
        match account.tasks.get_mut(&self.ticket) {
            Some(count @ 2..) => *count -= 1,
            _ => drop(account.tasks.remove(&self.ticket)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_greedy_task_leaves_places_to_other_accounts_and_one_to_each_of_its_siblings() {
        let places = Places::default();
        let all_of = |uid, ticket| Vec::from_iter((0..5_000).map_while(|_| places.take(uid, Ticket(ticket))));
        let held = [all_of(1, 1), all_of(1, 2), all_of(2, 3)];
        assert_eq!(held.each_ref().map(Vec::len), [2_049, 1, 2_049]);
        drop(held);
        assert_eq!(all_of(1, 2).len(), 2_049);
    }
}
