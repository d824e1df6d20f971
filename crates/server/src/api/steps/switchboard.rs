//! The calls to nodes that have yet to be answered.

use std::collections::HashMap;

use muster_client::{Upgraded, random};
use muster_model::{
    NodeId,
    api::{Problem, ProblemCode},
};
use parking_lot::Mutex;
use tokio::sync::oneshot;

/// There is at most one for each caller's connection.
#[derive(Default)]
pub(crate) struct Switchboard(Mutex<HashMap<u64, (NodeId, Line)>>);

/// Leads to whoever made a call.
pub(super) struct Line(oneshot::Sender<Answered>);

/// A node's connection, which counts as open until this is dropped.
pub(super) struct Answered {
    pub stream: Upgraded,
    _in_use: oneshot::Sender<()>,
}

/// A call, which is withdrawn when this is dropped.
pub(super) struct Ringing<'a> {
    switchboard: &'a Switchboard,
    pub number: u64,
    pub answer: oneshot::Receiver<Answered>,
}

impl Switchboard {
    pub(super) fn ring(&self, node: NodeId) -> Ringing<'_> {
        // Random, since a late answer to an earlier leader's call may come to this one.
        let (number, (line, answer)) = (u64::from_be_bytes(random()), oneshot::channel());
        self.0.lock().insert(number, (node, Line(line)));
        Ringing { switchboard: self, number, answer }
    }

    /// Only the node that was called may answer.
    pub(super) fn pick_up(&self, number: u64, node: Option<NodeId>) -> Result<Line, Problem> {
        let mut calls = self.0.lock();
        let is_its_own = calls.get(&number).is_some_and(|&(called, _)| Some(called) == node);
        let call = is_its_own.then(|| calls.remove(&number)).flatten();
        call.map(|(_, line)| line)
            .ok_or_else(|| ProblemCode::NotFound.because("nobody waits for this answer"))
    }
}

impl Line {
    /// Returns once the caller is done with the connection.
    pub async fn connect(self, stream: Upgraded) {
        let (_in_use, released) = oneshot::channel();
        drop(self.0.send(Answered { stream, _in_use }));
        let _ = released.await;
    }
}

impl Drop for Ringing<'_> {
    fn drop(&mut self) {
        self.switchboard.0.lock().remove(&self.number);
    }
}
