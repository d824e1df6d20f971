//! What one caller's requests may take of a server's memory and cores at a time.

use axum::{body::Body, extract::Request, response::Response};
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
    /// These wait for [everyone's ration](super::why), and must not hold up their caller's reads meanwhile.
    explanations: Turns,
}

/// Whether a read may be held until something happens elsewhere, or has turns of its own.
fn may_be_held(path: &str) -> bool {
    ["/v1/status", "/v1/cluster/backup"].contains(&path)
        || ["/wait", "/logs", "/attach"].iter().any(|end| path.ends_with(end))
        || path.starts_with("/v1/events")
        || path.contains("/outputs/")
}

impl Default for Shares {
    fn default() -> Self {
        let cores = std::thread::available_parallelism().map_or(1, |cores| cores.get() as u32);
        Self {
            bodies: Turns::of(limits::JOB_BYTES as u32).within(limits::BODIES_BYTES),
            answers: Turns::of(limits::UNREAD_BYTES_PER_CALLER),
            reads: Turns::of(cores.max(limits::READS_PER_USER)),
            explanations: Turns::of(1),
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

    /// Waits for a turn to work out the answer to a `request`, if it is a read that takes one.
    pub(super) fn turn_for(
        &self,
        party: Party,
        request: &Request,
    ) -> impl Future<Output = Option<Turn>> + use<'_> {
        let turns = match request.uri().path() {
            _ if !request.method().is_safe() => None,
            path if path.ends_with("/why") => Some(&self.explanations),
            path => (!may_be_held(path)).then_some(&self.reads),
        };
        async move {
            let turn = turns?.take(party, 1).await;
            // A read that never waits would be done before the next one asked, and a flood would then
            // stand in the runtime's queue, ahead of everyone, and not in its own.
            tokio::task::yield_now().await;
            Some(turn)
        }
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
    use std::pin::pin;

    use axum::http::request::Builder;
    use futures_util::FutureExt;
    use muster_model::UserId;

    use super::*;

    const ADA: Party = Party::User(UserId(0));
    const BOB: Party = Party::User(UserId(1));

    /// Its pages are never touched, so it costs nothing.
    fn body_of(length: usize) -> Body {
        vec![0; length].into()
    }

    fn get(path: &str) -> Builder {
        Builder::new().uri(path)
    }

    /// What a request is given, unless it has to wait.
    fn ask(shares: &Shares, party: Party, request: Builder) -> Option<Option<Turn>> {
        let request = request.body(Body::empty()).unwrap();
        let mut turn = pin!(shares.turn_for(party, &request));
        (0..2).find_map(|_| turn.as_mut().now_or_never())
    }

    #[test]
    fn a_users_explanations_wait_for_each_other_and_hold_up_none_of_their_reads() {
        let (shares, why) = (Shares::default(), || get("/v1/jobs/1/why"));
        let held = Vec::from_iter((0..10_000).map_while(|_| ask(&shares, ADA, why()).flatten()));
        assert_eq!(held.len(), 1);
        assert!(ask(&shares, ADA, get("/v1/nodes/a/why")).is_none());
        assert!(ask(&shares, ADA, get("/v1/jobs")).is_some() && ask(&shares, BOB, why()).is_some());
    }

    #[test]
    fn a_read_waits_its_turn_however_it_is_asked_for_and_waits_and_changes_do_not() {
        let (shares, list) = (Shares::default(), || get("/v1/jobs"));
        let _held = Vec::from_iter((0..10_000).map_while(|_| ask(&shares, ADA, list()).flatten()));
        for read in [list(), list().method("HEAD"), list().header("upgrade", "anything")] {
            assert!(ask(&shares, ADA, read).is_none());
        }
        let held = ["wait", "logs", "attach"].map(|end| get(&format!("/v1/jobs/1/{end}")));
        for request in held.into_iter().chain([list().method("POST")]) {
            assert!(matches!(ask(&shares, ADA, request), Some(None)));
        }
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
