//! One connection of a step's caller: waiting for the attempt and its node, and then carrying frames.

use std::{pin::pin, sync::Arc, time::Duration};

use muster_client::{Upgraded, frames};
use muster_ledger::Command;
use muster_model::{
    Bare, JobId,
    api::{Problem, StepQuery},
    limits,
    step::talk::{FromStep, HEARTBEAT, ToStep},
    wire::{StepCall, ToAgent},
};
use tokio::{
    io::{AsyncWriteExt, ReadHalf, WriteHalf, copy, sink, split},
    sync::mpsc,
    time::{sleep, timeout},
};

use super::{
    locate::{self, Found},
    switchboard::Answered,
};
use crate::{api::caller::Member, context::Context, leader::LeaderHandle};

/// How often to look whether a node that is away has come back.
const ABSENT_NODE_PAUSE: Duration = Duration::from_millis(100);
/// Once either side has ended, how long the other has to take in its last words.
const LINGER: Duration = Duration::from_secs(2);
/// A caller's frames that may wait for the node.
const FRAMES_HELD: usize = 4;

pub(super) struct Bridge {
    pub context: Arc<Context>,
    pub leader: LeaderHandle,
    pub caller: Member,
    /// Whether an agent or a relay stands between. Its own death is no news of the caller's.
    pub is_proxied: bool,
    pub job: JobId,
    pub query: StepQuery,
}

impl Bridge {
    /// A leader that is deposed drops both ends without a word, and they meet again at the next.
    pub async fn carry(self, stream: Upgraded) {
        tokio::select! {
            biased;
            () = self.leader.deposed() => {}
            () = self.until_forbidden() => {}
            () = self.join(stream) => {}
        }
    }

    /// A session must not outlast the token that opened it.
    async fn until_forbidden(&self) {
        let is_allowed = || {
            let ledger = self.context.replica.ledger();
            self.caller.as_of_now(&ledger).and_then(|caller| caller.must_own(&ledger, self.job)).is_ok()
        };
        while is_allowed() {
            sleep(HEARTBEAT.into()).await;
        }
    }

    async fn join(&self, stream: Upgraded) {
        let (from_caller, mut to_caller) = split(stream);
        let (held, said) = mpsc::channel(FRAMES_HELD);
        let mut listen = pin!(self.listen(from_caller, held));
        let node = tokio::select! {
            reached = self.reach_node(&mut to_caller) => reached,
            has_left = &mut listen => return self.abandon(has_left).await,
        };
        let mut node = match node {
            Ok(node) => node,
            Err(Some(refusal)) => {
                let _ = frames::writer(&mut to_caller).send(&FromStep::Refused(refusal.message)).await;
                return drop(timeout(LINGER, listen).await);
            }
            Err(None) => return self.abandon(timeout(LINGER, listen).await.unwrap_or(false)).await,
        };
        let (mut from_node, to_node) = split(&mut node.stream);
        let mut up = pin!(async { tokio::join!(listen, forward(said, to_node)) });
        let mut down = pin!(async {
            let _ = copy(&mut from_node, &mut to_caller).await;
            let _ = to_caller.shutdown().await;
            // Closing with bytes unread would reset the connection, and lose what is on its way to the node.
            let _ = timeout(LINGER, copy(&mut from_node, &mut sink())).await;
        });
        tokio::select! {
            _ = &mut up => drop(timeout(LINGER, down).await),
            () = &mut down => drop(timeout(LINGER, up).await),
        }
    }

    /// Reads the caller's frames to their end. Returns whether it was the caller that left.
    async fn listen(&self, stream: ReadHalf<Upgraded>, held: mpsc::Sender<ToStep>) -> bool {
        let mut reader = frames::reader(stream).with_limit(limits::STEP_FRAME_BYTES);
        while let Ok(frame) = reader.next().await {
            let _ = held.send(frame).await;
        }
        let has_left = !self.is_proxied || reader.was_closed();
        if has_left {
            // If there is no room the node has not answered, and nobody is there to tell.
            let _ = timeout(LINGER, held.send(ToStep::CallerLeft)).await;
        }
        has_left
    }

    /// Waits for the attempt, and for its node to dial in. It fails with nothing if the caller cannot be told.
    async fn reach_node(&self, to_caller: &mut WriteHalf<Upgraded>) -> Result<Answered, Option<Problem>> {
        let mut writer = frames::writer(to_caller);
        let mut query = self.query.clone();
        let mut is_told = false;
        loop {
            let (found, granting) = {
                let replica = self.context.replica.read();
                (locate::attempt(&replica, self.job, &query)?, replica.granting(self.job))
            };
            match found {
                Some(Found { place, node, ticket }) => {
                    let mut ringing = self.context.switchboard.ring(node);
                    let call = StepCall { number: ringing.number, ticket, key: query.key };
                    let is_connected = self.leader.tell(node, ToAgent::Call(call)).await;
                    if !std::mem::replace(&mut is_told, true) {
                        query.pin(&place);
                        writer.send(&FromStep::Placed(place)).await.map_err(|_| None)?;
                    }
                    let patience = if is_connected { HEARTBEAT.into() } else { ABSENT_NODE_PAUSE };
                    if let Ok(Ok(answered)) = timeout(patience, &mut ringing.answer).await {
                        return Ok(answered);
                    }
                }
                None if timeout(HEARTBEAT.into(), granting).await.is_ok() => continue,
                None => {}
            }
            writer.send(&FromStep::Waiting).await.map_err(|_| None)?;
        }
    }

    /// An attended allocation whose caller has left before reaching it is of no use to anyone.
    async fn abandon(&self, has_left: bool) {
        let is_attended = self.context.replica.ledger().job(self.job).is_some_and(|job| {
            job.recipe.spec.groups.0.iter().all(|(_, group)| group.bare == Some(Bare::Attended))
        });
        if has_left && is_attended && self.query.wait && self.query.attempt.is_none() {
            // If this fails, the node gives the allocation up once nobody has come for it.
            let _ = self.context.commit_for(self.caller.id, Command::Cancel(self.job)).await;
        }
    }
}

async fn forward(mut said: mpsc::Receiver<ToStep>, mut to_node: WriteHalf<&mut Upgraded>) {
    let (mut writer, mut batch) = (frames::writer(&mut to_node), Vec::new());
    while said.recv_many(&mut batch, FRAMES_HELD).await > 0 {
        batch.drain(..).for_each(|frame| writer.queue(&frame));
        if writer.flush().await.is_err() {
            return;
        }
    }
    let _ = to_node.shutdown().await;
}
