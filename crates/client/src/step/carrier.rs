//! The task that keeps a step's conversation going, over one connection after another.

use std::{collections::VecDeque, pin::Pin, sync::Arc, time::Duration};

use http::Method;
use muster_model::{
    JobId,
    api::{ProblemCode, StepQuery},
    limits, printable,
    step::{
        Packet, Tape,
        talk::{Event, FromStep, HEARTBEAT, Instruction, Place, SILENCE, ToStep},
    },
};
use tokio::{
    io::{ReadHalf, WriteHalf},
    sync::mpsc,
    time::{Instant, sleep, sleep_until, timeout},
};

use super::State;
use crate::{Backoff, Client, Error, Upgraded, call::Call, frames};

const PAUSES: (Duration, Duration) = (Duration::from_millis(10), Duration::from_millis(500));
/// Watching for a new leader takes connections of its own, which a short step is spared.
const UNWATCHED: Duration = Duration::from_secs(1);
/// A node that keeps to the window never has this much waiting here.
const HELD_BYTES: usize = 4 * limits::STEP_WINDOW_BYTES;

pub(super) struct Carrier {
    client: Client,
    job: JobId,
    query: StepQuery,
    state: Arc<State>,
    instructions: mpsc::UnboundedReceiver<Instruction>,
    events: mpsc::Sender<Result<Event, Error>>,
    tape: Tape<Instruction>,
    /// Events that have come and have not been taken, and their weight.
    held: (VecDeque<Event>, usize),
    backoff: Backoff,
}

/// One connection.
pub(super) struct Line {
    reader: frames::Reader<ReadHalf<Upgraded>, FromStep>,
    writer: frames::Writer<WriteHalf<Upgraded>, ToStep>,
    overtaken: Pin<Box<dyn Future<Output = ()> + Send>>,
}

/// Why a connection is of no more use.
enum Break {
    Cut,
    Refused(String),
    /// The step has been told that it is not wanted.
    Closed,
}

pub(super) fn refusal(why: String) -> Error {
    ProblemCode::Conflict.because(printable(&why)).into()
}

impl Carrier {
    pub fn new(
        client: Client,
        job: JobId,
        query: StepQuery,
        state: Arc<State>,
        instructions: mpsc::UnboundedReceiver<Instruction>,
        events: mpsc::Sender<Result<Event, Error>>,
    ) -> Self {
        let (tape, held, backoff) = (Tape::default(), Default::default(), Backoff::new(PAUSES.0, PAUSES.1));
        Self { client, job, query, state, instructions, events, tape, held, backoff }
    }

    /// Connects, and waits for the attempt. Once a cluster `has_answered`, it is waited for without end.
    pub async fn dial(&mut self, mut has_answered: bool) -> Result<(Line, Place), Error> {
        loop {
            let mut call = Call::new(Method::GET, format!("/v1/jobs/{}/attach", self.job)).query(&self.query);
            call.upgrade = true;
            let mut line = match self.client.upgrade_by(call).await {
                Ok((stream, overtaken)) => Line::new(stream, overtaken),
                Err(Error::Unreachable { .. }) if has_answered => continue,
                Err(error) => return Err(error),
            };
            has_answered = true;
            while let Some(frame) = line.next(Instant::now() + SILENCE.into()).await {
                match frame {
                    FromStep::Placed(place) => {
                        self.query.pin(&place);
                        return Ok((line, place));
                    }
                    FromStep::Refused(why) => return Err(refusal(why)),
                    FromStep::Waiting | FromStep::Packet(_) => {}
                }
            }
            self.backoff.pause().await;
        }
    }

    pub async fn carry(mut self, mut line: Line) {
        let events = self.events.clone();
        let failure = loop {
            match self.converse(&mut line).await {
                Break::Cut => {}
                Break::Refused(why) => break Some(refusal(why)),
                Break::Closed => break None,
            }
            self.state.cut_since.lock().get_or_insert_with(std::time::Instant::now);
            // The old connection stays open until there is a new one, or it would seem that the caller had left.
            let redial = async {
                self.hand_over_all().await;
                self.backoff.pause().await;
                self.dial(true).await
            };
            tokio::select! {
                dialled = redial => match dialled {
                    Ok((new, _)) => line = new,
                    Err(error) => break Some(error),
                },
                () = events.closed() => break None,
            }
        };
        self.state.credit.close();
        drop(line);
        if let Some(error) = failure {
            self.hand_over_all().await;
            let _ = events.send(Err(error)).await;
        }
    }

    async fn converse(&mut self, line: &mut Line) -> Break {
        self.tape.rewind();
        let events = self.events.clone();
        let (mut last_heard, mut next_heartbeat) = (Instant::now(), Instant::now() + HEARTBEAT.into());
        let mut acknowledged = 0;
        loop {
            self.hand_over();
            let is_closing = events.is_closed();
            while let Ok(instruction) = self.instructions.try_recv() {
                self.tape.say(instruction);
            }
            if is_closing {
                self.tape.say(Instruction::Close);
            }
            let taken = self.tape.heard() - self.held.0.len() as u64;
            if taken != acknowledged || Instant::now() >= next_heartbeat {
                (acknowledged, next_heartbeat) = (taken, Instant::now() + HEARTBEAT.into());
                line.writer.queue(&ToStep::Packet(Packet::Done(taken)));
            }
            while let Some(packet) = self.tape.next_to_send() {
                line.writer.queue(&ToStep::Packet(packet));
            }
            // A failure is left for reading to find, so that the step's last words are still heard.
            match timeout(SILENCE.into(), line.writer.flush()).await {
                _ if is_closing => return Break::Closed,
                Err(_) => return Break::Cut,
                Ok(_) => {}
            }
            tokio::select! {
                frame = line.next(last_heard + SILENCE.into()) => {
                    last_heard = Instant::now();
                    if let Err(end) = frame.ok_or(Break::Cut).and_then(|frame| self.hear(frame)) {
                        return end;
                    }
                }
                Some(instruction) = self.instructions.recv() => self.tape.say(instruction),
                _ = events.reserve(), if !self.held.0.is_empty() => {}
                () = events.closed() => {}
                () = sleep_until(next_heartbeat) => {}
            }
        }
    }

    fn hear(&mut self, frame: FromStep) -> Result<(), Break> {
        let packet = match frame {
            FromStep::Packet(packet) => packet,
            FromStep::Refused(why) => return Err(Break::Refused(why)),
            FromStep::Waiting | FromStep::Placed(_) => return Ok(()),
        };
        *self.state.cut_since.lock() = None;
        self.backoff.reset();
        let Some(event) = self.tape.hear(packet, drop) else { return Ok(()) };
        match event {
            Event::Consumed(bytes) => {
                let lent = limits::STEP_WINDOW_BYTES.saturating_sub(self.state.credit.available_permits());
                self.state.credit.add_permits(lent.min(bytes as usize));
            }
            Event::Ended => self.state.credit.close(),
            _ => {}
        }
        self.held.1 += event.weight();
        self.held.0.push_back(event);
        match self.held.1 > HELD_BYTES {
            true => Err(Break::Refused("the step's node sends more than it may".into())),
            false => Ok(()),
        }
    }

    /// Passes on as many events as there is room for.
    fn hand_over(&mut self) {
        while let Ok(room) = self.events.try_reserve()
            && let Some(event) = self.held.0.pop_front()
        {
            self.held.1 -= event.weight();
            if !matches!(event, Event::Consumed(_)) {
                room.send(Ok(event));
            }
        }
    }

    async fn hand_over_all(&mut self) {
        while !self.held.0.is_empty() && self.events.reserve().await.is_ok() {
            self.hand_over();
        }
    }
}

impl Line {
    fn new(stream: Upgraded, overtaken: impl Future<Output = ()> + Send + 'static) -> Self {
        let (reading, writing) = tokio::io::split(stream);
        Self {
            reader: frames::reader(reading).with_limit(limits::STEP_FRAME_BYTES),
            writer: frames::writer(writing),
            overtaken: Box::pin(async {
                sleep(UNWATCHED).await;
                overtaken.await;
            }),
        }
    }

    /// The next frame. Nothing, once and for all, if none comes by the `deadline` or none will. Safe to cancel.
    async fn next(&mut self, deadline: Instant) -> Option<FromStep> {
        tokio::select! {
            biased;
            frame = self.reader.next() => frame.ok(),
            () = &mut self.overtaken => None,
            () = sleep_until(deadline) => None,
        }
    }
}
