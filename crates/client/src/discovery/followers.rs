//! What a client's long polls have shown of each voter, and so which of them it needs.

use std::collections::BTreeMap;

use muster_model::{Address, api::Directory};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Heard {
    /// It holds a poll, which it will answer if it comes to lead.
    Following,
    Leading,
    /// The last try to poll it failed.
    Nothing,
}

#[derive(Debug, Default)]
pub(super) struct Followers(BTreeMap<Address, Heard>);

impl Followers {
    /// Says whether that is news.
    pub fn note(&mut self, address: &Address, heard: Heard) -> bool {
        self.0.insert(address.clone(), heard) != Some(heard)
    }

    pub fn contains(&self, address: &Address) -> bool {
        self.0.get(address) == Some(&Heard::Following)
    }

    pub fn is_empty(&self) -> bool {
        !self.0.values().any(|&heard| heard == Heard::Following)
    }

    /// The leader has every agent's link to carry, and little to tell that a follower does not. So
    /// it is polled only while no other voter answers.
    pub fn is_worth_polling(&self, address: &Address, directory: &Directory) -> bool {
        let mut others = directory.connection.addresses().iter().filter(|&other| other != address);
        directory.leader.as_ref() != Some(address)
            || others.all(|other| self.0.get(other) == Some(&Heard::Nothing))
    }
}

#[cfg(test)]
mod tests {
    use muster_model::ConnectionString;

    use super::*;

    fn address(port: u16) -> Address {
        format!("10.0.0.1:{port}").parse().unwrap()
    }

    /// The ports of those polled, of that many `voters` of which the first leads.
    fn polled(followers: &Followers, voters: u16) -> Vec<u16> {
        let connection = ConnectionString::of_generation("ab", 1, (1..=voters).map(address).collect());
        let directory = Directory { leader: Some(address(1)), ..Directory::of(connection.unwrap()) };
        (1..=voters).filter(|&port| followers.is_worth_polling(&address(port), &directory)).collect()
    }

    #[test]
    fn the_leader_is_polled_only_while_no_other_voter_answers() {
        let mut followers = Followers::default();
        assert_eq!(polled(&followers, 1), [1]);
        assert_eq!(polled(&followers, 3), [2, 3]);
        followers.note(&address(2), Heard::Nothing);
        assert_eq!(polled(&followers, 3), [2, 3]);
        followers.note(&address(3), Heard::Nothing);
        assert_eq!(polled(&followers, 3), [1, 2, 3]);
        followers.note(&address(2), Heard::Following);
        assert_eq!(polled(&followers, 3), [2, 3]);
    }
}
