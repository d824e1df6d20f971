//! What one caller's requests may take of a server's memory and cores at a time.

use axum::{body::Body, response::Response};
use futures_util::future::OptionFuture;
use http_body_util::BodyExt;
use hyper::body::Body as _;
use muster_model::{
    Size,
    api::{Problem, ProblemCode},
    limits,
};

use crate::{
    replica::internal,
    turns::{Party, Turn, Turns, keeping},
};

/// A body of up to this size, in either direction, is not worth counting.
const SLIGHT_BYTES: u64 = 128 << 10;

pub(crate) struct Shares {
    /// In bytes.
    bodies: Turns,
    /// In bytes.
    answers: Turns,
    reads: Turns,
}

impl Default for Shares {
    fn default() -> Self {
        let cores = std::thread::available_parallelism().map_or(1, |cores| cores.get() as u32);
        Self {
            bodies: Turns::of(limits::JOB_BYTES as u32).within(limits::BODIES_BYTES),
            answers: Turns::of(limits::UNREAD_BYTES_PER_CALLER),
            reads: Turns::of(cores.max(limits::READS_PER_USER)),
        }
    }
}

impl Shares {
    /// Waits until there is room for a `body` that is yet to be read. A large one counts as `least` bytes or more.
    pub(super) fn room_for(
        &self,
        party: Party,
        body: &Body,
        least: u64,
    ) -> impl Future<Output = Option<Turn>> + use<'_> {
        let length = body.size_hint().upper().unwrap_or(u64::MAX);
        OptionFuture::from((length > SLIGHT_BYTES).then(|| self.bodies.take(party, length.max(least))))
    }

    /// Waits for a turn to work out an answer.
    pub(super) async fn turn_to_read(&self, party: Party) -> Turn {
        let turn = self.reads.take(party, 1).await;
        // A read that never waits would be done before the next one asked, and a flood would then
        // stand in the runtime's queue, ahead of everyone, and not in its own.
        tokio::task::yield_now().await;
        turn
    }

    /// The same `response`, counted until it has been sent, unless its caller leaves too much unread.
    pub(super) async fn see_off(
        &self,
        party: impl FnOnce() -> Party,
        response: Response,
    ) -> Result<Response, Problem> {
        let Some(length) = response.body().size_hint().exact().filter(|&length| length > SLIGHT_BYTES) else {
            return Ok(response);
        };
        let turn = self.answers.try_take(party(), length).ok_or_else(|| {
            let limit = Size(limits::UNREAD_BYTES_PER_CALLER.into());
            ProblemCode::Unavailable.because(format!("a caller may leave {limit} of answers unread at most"))
        })?;
        let (head, body) = response.into_parts();
        let bytes = body.collect().await.map_err(|error| internal(error.into()))?.to_bytes();
        Ok(Response::from_parts(head, keeping(bytes, turn).into()))
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;
    use muster_model::UserId;

    use super::*;

    const ADA: Party = Party::User(UserId(0));
    const BOB: Party = Party::User(UserId(1));

    /// Its pages are never touched, so it costs nothing.
    fn body_of(length: usize) -> Body {
        vec![0; length].into()
    }

    #[test]
    fn one_users_large_bodies_wait_for_each_other_and_hold_up_nothing_else() {
        let shares = Shares::default();
        let room = |party, length| shares.room_for(party, &body_of(length), 0).now_or_never();
        let first = room(ADA, limits::JOB_BYTES).unwrap();
        assert!(room(ADA, 1 << 20).is_none());
        assert!(room(ADA, 1_000).is_some() && room(BOB, limits::JOB_BYTES).is_some());
        drop(first);
        assert!(room(ADA, 1 << 20).is_some());
    }

    #[test]
    fn answers_count_against_their_caller_until_they_are_gone() {
        let shares = Shares::default();
        let answer =
            |party, length| shares.see_off(|| party, Response::new(body_of(length))).now_or_never().unwrap();
        let mut unread = Vec::from_iter((0..100).map_while(|_| answer(ADA, 64 << 20).ok()));
        assert_eq!(unread.len(), 4);
        assert!(answer(ADA, 1 << 20).unwrap_err().message.contains("256 MiB"));
        assert!(answer(ADA, 1_000).is_ok() && answer(BOB, 1 << 20).is_ok());
        unread.pop();
        assert!(answer(ADA, 1 << 20).is_ok());
    }
}
