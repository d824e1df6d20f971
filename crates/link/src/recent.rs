//! A cache that both ends of a connection keep in step without talking about it.

use std::collections::{BTreeMap, VecDeque};

/// Launches that a connection remembers.
pub(crate) const LAUNCHES: usize = 64;
/// Environments that a connection remembers.
pub(crate) const ENVIRONMENTS: usize = 16;

/// The last `N` values sent on a connection. Both ends insert the same keys in the same order, so
/// the sender knows exactly what the receiver still has.
#[derive(Debug)]
pub(crate) struct Recent<K, V, const N: usize> {
    values: BTreeMap<K, V>,
    oldest_first: VecDeque<K>,
}

impl<K, V, const N: usize> Default for Recent<K, V, N> {
    fn default() -> Self {
        Self { values: BTreeMap::new(), oldest_first: VecDeque::new() }
    }
}

impl<K: Copy + Ord, V, const N: usize> Recent<K, V, N> {
    pub(crate) fn get(&self, key: &K) -> Option<&V> {
        self.values.get(key)
    }

    pub(crate) fn insert(&mut self, key: K, value: V) {
        if self.values.insert(key, value).is_none() {
            self.oldest_first.push_back(key);
        }
        if self.oldest_first.len() > N
            && let Some(oldest) = self.oldest_first.pop_front()
        {
            self.values.remove(&oldest);
        }
    }
}
