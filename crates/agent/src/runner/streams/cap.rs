//! The cap on one stream of one attempt, which keeps its head and its tail.

use std::collections::VecDeque;

use muster_model::Size;

/// The tail waits in memory until the task ends, so it is half the cap only for small caps.
const LONGEST_TAIL: Size = Size::MIB;

#[derive(Debug)]
pub struct Cap {
    limit: Size,
    head_room: u64,
    tail_room: usize,
    tail: VecDeque<u8>,
    dropped: u64,
}

impl Cap {
    pub fn new(limit: Size) -> Self {
        let tail_room = LONGEST_TAIL.0.min(limit.0 / 2);
        Self {
            limit,
            head_room: limit.0 - tail_room,
            tail_room: tail_room as usize,
            tail: VecDeque::new(),
            dropped: 0,
        }
    }

    /// Returns the part of `bytes` that belongs to the head, to be written now.
    pub fn admit<'a>(&mut self, bytes: &'a [u8]) -> &'a [u8] {
        let (head, rest) = bytes.split_at(self.head_room.min(bytes.len() as u64) as usize);
        self.head_room -= head.len() as u64;
        self.tail.extend(rest);
        let excess = self.tail.len().saturating_sub(self.tail_room);
        self.tail.drain(..excess);
        self.dropped += excess as u64;
        head
    }

    /// What is to be written after the head.
    pub fn finish(&self) -> Vec<u8> {
        let Self { limit, dropped, .. } = *self;
        let mut rest = Vec::new();
        if dropped > 0 {
            rest = format!("\n[muster: {dropped} bytes dropped here, past the output limit of {limit}]\n")
                .into();
        }
        rest.extend(&self.tail);
        rest
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn head_and_tail_are_kept_and_the_rest_is_counted(
            output in prop::collection::vec(any::<u8>(), 0..400),
            limit in 0..300usize,
            chunk in 1..100usize,
        ) {
            let mut cap = Cap::new(Size(limit as u64));
            let mut kept = Vec::from_iter(output.chunks(chunk).flat_map(|bytes| cap.admit(bytes)).copied());
            kept.extend(cap.finish());
            if output.len() <= limit {
                prop_assert_eq!(kept, output);
            } else {
                let (head, tail) = (&output[..limit - limit / 2], &output[output.len() - limit / 2..]);
                let notice = kept.strip_prefix(head).and_then(|rest| rest.strip_suffix(tail)).unwrap();
                let count = format!(" {} bytes dropped", output.len() - limit);
                prop_assert!(str::from_utf8(notice).unwrap().contains(&count));
            }
        }
    }
}
