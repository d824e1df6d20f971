//! Steps: more processes inside a running attempt. A [`Step`] is one node's part of one, and
//! [`Foreground`] makes any number of those behave like a local command.

mod allocation;
mod carrier;
mod console;
mod foreground;
mod interrupts;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

pub use muster_model::step::{
    talk::{Event, Instruction, Place},
    *,
};
use muster_model::{JobId, OsText, api::StepQuery, limits};
use parking_lot::Mutex;
use tokio::{
    sync::{Semaphore, mpsc},
    task::JoinHandle,
};

use self::carrier::Carrier;
pub use self::{
    allocation::Allocation,
    console::{Console, window},
    foreground::Foreground,
    interrupts::{Interrupts, is_ignored},
};
use crate::{Client, Error, random};

/// Input in one frame.
const INPUT_BYTES: usize = 64 << 10;
/// Events that count as taken before they are.
const EVENTS_AHEAD: usize = 8;
/// How long the last word to a step may take to leave.
const FAREWELL: Duration = Duration::from_secs(1);
/// A failover takes less than this.
const BRIEF_CUT: Duration = Duration::from_secs(2);

/// A step on one node. It carries on through new leaders and restarted agents with no byte lost or
/// repeated, and ends when this is dropped.
#[derive(Debug)]
pub struct Step {
    /// The attempt that it is in.
    pub place: Place,
    remote: Remote,
    events: mpsc::Receiver<Result<Event, Error>>,
    carrier: JoinHandle<()>,
}

/// Sends a step instructions, also while its events are being awaited.
#[derive(Clone, Debug)]
pub struct Remote {
    instructions: mpsc::UnboundedSender<Instruction>,
    state: Arc<State>,
}

/// What a step's carrier and its remotes share.
#[derive(Debug)]
struct State {
    /// The bytes of input that may yet be sent.
    credit: Semaphore,
    cut_since: Mutex<Option<Instant>>,
}

impl Client {
    /// Opens a new step in a job, with a key of its own, once the attempt has a node. Nothing runs until
    /// [`Remote::start`].
    pub async fn attach(&self, job: JobId, query: StepQuery) -> Result<Step, Error> {
        let state =
            Arc::new(State { credit: Semaphore::new(limits::STEP_WINDOW_BYTES), cut_since: None.into() });
        let (instructions, to_send) = mpsc::unbounded_channel();
        let (delivered, events) = mpsc::channel(EVENTS_AHEAD);
        let query = StepQuery { key: u64::from_be_bytes(random()), ..query };
        let mut carrier = Carrier::new(self.clone(), job, query, state.clone(), to_send, delivered);
        let (line, place) = carrier.dial(false).await?;
        let carrier = tokio::spawn(carrier.carry(line));
        Ok(Step { place, remote: Remote { instructions, state }, events, carrier })
    }
}

impl Step {
    /// What steers it. A clone does so too.
    pub fn remote(&self) -> &Remote {
        &self.remote
    }

    /// The next event, of which [`Event::Ended`] is the last. Its processes wait while none are taken.
    /// Safe to cancel.
    pub async fn next(&mut self) -> Result<Event, Error> {
        self.events.recv().await.unwrap_or_else(|| Err(carrier::refusal("the step is over".into())))
    }

    /// Ends the step, and waits until word of that has left this process.
    pub async fn close(self) {
        drop(self.events);
        let _ = tokio::time::timeout(FAREWELL, self.carrier).await;
    }
}

impl Remote {
    /// Sends any instruction but input, which has to wait its turn in [`Self::write`].
    pub fn send(&self, instruction: Instruction) {
        // If the step is over, its events say so.
        let _ = self.instructions.send(instruction);
    }

    /// Starts the step's processes.
    pub fn start(&self, spec: StepSpec) {
        self.send(Instruction::Start(spec.into()));
    }

    /// Adds to their standard input, and waits while they are far behind. Once the step is over, it is dropped.
    pub async fn write(&self, bytes: &[u8]) {
        for piece in bytes.chunks(INPUT_BYTES) {
            let Ok(credit) = self.state.credit.acquire_many(piece.len() as u32).await else { return };
            credit.forget();
            self.send(Instruction::Input(OsText(piece.into())));
        }
    }

    /// Whether there has been no way to the step for longer than a failover takes.
    pub fn is_out_of_reach(&self) -> bool {
        self.state.cut_since.lock().is_some_and(|since| since.elapsed() > BRIEF_CUT)
    }
}
