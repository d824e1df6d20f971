//! A step that behaves like a local command: its streams, its terminal, its signals and its status.

use std::{
    io,
    time::{Duration, Instant},
};

use futures_util::{
    StreamExt,
    future::join_all,
    stream::{self, SelectAll},
};
use muster_model::Signal;
use tokio::sync::mpsc;

use super::{
    Console, Event, Instruction, Interrupts, Place, Remote, Step,
    console::{self, Printer, RawMode},
    interrupts::fatal_status,
};
use crate::Error;

/// A second Ctrl-C within this time kills the step.
const INSISTENCE: Duration = Duration::from_secs(1);
const CTRL_C: u8 = 3;
/// The statuses of a process that SIGINT has killed, and SIGPIPE.
const INTERRUPTED: u8 = 130;
const UNREAD: u8 = 141;

/// The parts of one step, each on its node, that have been started.
#[derive(Debug)]
pub struct Foreground {
    /// The parts.
    pub steps: Vec<Step>,
    /// Their input and output.
    pub console: Console,
}

impl Foreground {
    /// Sees the step through, and returns the highest status of its processes. Each event but output goes
    /// to `notice`, which may have an instruction sent to every part.
    pub async fn attend(
        self,
        interrupts: &mut Interrupts,
        notice: impl FnMut(&Place, &Event) -> Option<Instruction>,
    ) -> Result<u8, Error> {
        let Self { mut steps, mut console } = self;
        let remotes = Remotes(steps.iter().map(|step| step.remote().clone()).collect());
        let is_terminal = console.is_terminal;
        let raw =
            is_terminal.then(RawMode::enter).transpose().map_err(Error::file("set up", "the terminal"))?;
        let input = console.input.take().map(console::read);
        let status = tokio::select! {
            status = show(&mut steps, Printer::new(console), &remotes, notice) => status,
            status = remotes.feed(input, is_terminal) => status,
            status = remotes.steer(interrupts, is_terminal) => Ok(status),
        };
        drop(raw);
        join_all(steps.into_iter().map(Step::close)).await;
        status
    }
}

async fn show(
    steps: &mut [Step],
    mut printer: Printer,
    remotes: &Remotes,
    mut notice: impl FnMut(&Place, &Event) -> Option<Instruction>,
) -> Result<u8, Error> {
    let places = Vec::from_iter(steps.iter().map(|step| step.place.clone()));
    let mut events = SelectAll::from_iter(steps.iter_mut().zip(&places).map(|(step, place)| {
        Box::pin(stream::unfold(step, move |step| async move {
            let event = step.next().await;
            (!matches!(event, Ok(Event::Ended))).then_some(((place, event), step))
        }))
    }));
    let mut outcome = Ok(0);
    let printed = async {
        while let Some((place, event)) = events.next().await {
            match event {
                Ok(Event::Output(id, stream, bytes)) => printer.print(id, stream, bytes.0).await?,
                Ok(event) => {
                    if let (Event::Exited { code, .. }, Ok(highest)) = (&event, &mut outcome) {
                        *highest = (*code).max(*highest);
                    }
                    notice(place, &event).inspect(|instruction| remotes.send(instruction));
                }
                Err(error) => {
                    outcome = Err(error);
                    break;
                }
            }
        }
        printer.finish().await
    };
    match printed.await {
        Ok(()) => outcome,
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(UNREAD),
        Err(error) => Err(Error::file("write", "the step's output")(error)),
    }
}

struct Remotes(Vec<Remote>);

impl Remotes {
    fn send(&self, instruction: &Instruction) {
        self.0.iter().for_each(|remote| remote.send(instruction.clone()));
    }

    fn are_out_of_reach(&self) -> bool {
        self.0.iter().any(Remote::is_out_of_reach)
    }

    /// Passes the input on. It returns only if the step is to be left.
    async fn feed(
        &self,
        input: Option<mpsc::Receiver<io::Result<Vec<u8>>>>,
        is_terminal: bool,
    ) -> Result<u8, Error> {
        if let Some(mut input) = input {
            while let Some(piece) = input.recv().await {
                let piece = match piece {
                    Ok(piece) => piece,
                    // `nohup` leaves an input that cannot be read, and a terminal that has hung up is none.
                    Err(error)
                        if is_terminal
                            || error.raw_os_error() == Some(rustix::io::Errno::BADF.raw_os_error()) =>
                    {
                        break;
                    }
                    Err(error) => return Err(Error::file("read", "the step's input")(error)),
                };
                if is_terminal && piece.contains(&CTRL_C) && self.are_out_of_reach() {
                    return Ok(INTERRUPTED);
                }
                join_all(self.0.iter().map(|remote| remote.write(&piece))).await;
            }
        }
        self.send(&Instruction::EndInput);
        std::future::pending().await
    }

    /// Passes signals on. It returns only if the step is to be left, with the status for that.
    async fn steer(&self, interrupts: &mut Interrupts, is_terminal: bool) -> u8 {
        let mut last_interrupt = None;
        loop {
            let signal = interrupts.next().await;
            if let Some(status) = fatal_status(signal).filter(|_| self.are_out_of_reach()) {
                return status;
            }
            match signal {
                Signal::Winch => console::window()
                    .filter(|_| is_terminal)
                    .into_iter()
                    .for_each(|size| self.send(&Instruction::Resize(size))),
                Signal::Term | Signal::Hup => self.send(&Instruction::Stop),
                Signal::Int
                    if last_interrupt.replace(Instant::now()).is_some_and(|it| it.elapsed() < INSISTENCE) =>
                {
                    self.send(&Instruction::Signal(Signal::Kill));
                    return INTERRUPTED;
                }
                signal => self.send(&Instruction::Signal(signal)),
            }
        }
    }
}
