//! Messages that arrive once and in order, however often the connection beneath them is replaced.

use std::collections::VecDeque;

use minicbor::{Decode, Encode};

/// What the two ends of a conversation send.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub enum Packet<T> {
    /// The message of that number, from 0.
    #[n(0)]
    Message(#[n(0)] u64, #[n(1)] T),
    /// The sender is done with that many of the other's messages.
    #[n(1)]
    Done(#[n(0)] u64),
}

/// One end of a conversation, which keeps what it says until the other is done with it.
#[derive(Debug)]
pub struct Tape<T> {
    kept: VecDeque<T>,
    /// The number of the first that is kept.
    first: u64,
    /// The number of the first that has not been sent on this connection.
    unsent: u64,
    heard: u64,
}

impl<T> Default for Tape<T> {
    fn default() -> Self {
        Self { kept: VecDeque::new(), first: 0, unsent: 0, heard: 0 }
    }
}

impl<T: Clone> Tape<T> {
    /// Adds a message to what is to be sent.
    pub fn say(&mut self, message: T) {
        self.kept.push_back(message);
    }

    /// The next message to send on this connection.
    pub fn next_to_send(&mut self) -> Option<Packet<T>> {
        let message = self.kept.get((self.unsent - self.first) as usize)?.clone();
        self.unsent += 1;
        Some(Packet::Message(self.unsent - 1, message))
    }

    /// There is a new connection, on which all that is kept goes again.
    pub fn rewind(&mut self) {
        self.unsent = self.first;
    }

    /// Takes in a packet, and returns its message unless that is a repeat. Each of this end's own
    /// messages that the other is now done with goes to `release`.
    pub fn hear<U>(&mut self, packet: Packet<U>, release: impl FnMut(T)) -> Option<U> {
        match packet {
            Packet::Message(number, message) => (number == self.heard).then(|| {
                self.heard += 1;
                message
            }),
            Packet::Done(count) => {
                let done = count.saturating_sub(self.first).min(self.kept.len() as u64);
                self.kept.drain(..done as usize).for_each(release);
                self.first += done;
                self.unsent = self.unsent.max(self.first);
                None
            }
        }
    }

    /// How many of the other end's messages have come.
    pub fn heard(&self) -> u64 {
        self.heard
    }

    /// Whether the other end is done with all that was said.
    pub fn is_settled(&self) -> bool {
        self.kept.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(9), ..ProptestConfig::default() })]

        #[test]
        fn messages_arrive_once_and_in_order_through_any_cuts(moves in prop::collection::vec(0..6, 0..300)) {
            let (mut speaker, mut listener) = (Tape::<u32>::default(), Tape::<u32>::default());
            let (mut forth, mut back) = (VecDeque::new(), VecDeque::<Packet<u32>>::new());
            let (mut said, mut heard, mut released) = (0, Vec::new(), Vec::new());
            let calm = [1, 2].repeat(600).into_iter().chain([3]).chain([4].repeat(300));
            for step in moves.into_iter().chain(calm) {
                match step {
                    0 => {
                        speaker.say(said);
                        said += 1;
                    }
                    1 => forth.extend(speaker.next_to_send()),
                    2 => heard.extend(forth.pop_front().and_then(|packet| listener.hear(packet, drop))),
                    3 => back.push_back(Packet::Done(listener.heard())),
                    4 => drop(back.pop_front().map(|packet| speaker.hear(packet, |it| released.push(it)))),
                    _ => {
                        (forth, back) = Default::default();
                        speaker.rewind();
                    }
                }
                prop_assert!(released.len() <= heard.len());
            }
            prop_assert_eq!(&heard, &Vec::from_iter(0..said));
            prop_assert_eq!(released, heard);
            prop_assert!(speaker.is_settled());
        }
    }
}
