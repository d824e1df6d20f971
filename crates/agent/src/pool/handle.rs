//! The agent's hold on one runner.

use std::{
    io,
    os::{
        fd::{BorrowedFd, OwnedFd},
        unix::process::CommandExt,
    },
    process::{Child, Command, Stdio},
    time::Duration,
};

use muster_link::agent::AgentLink;
use muster_model::{
    AttemptState, Ending, Extent, LaneId, Ticket,
    wire::{Finished, Uptime},
};
use rustix::net::sockopt::{self, Timeout};

use super::{epoch::Epoch, quarters::Quarters, queue::Queue, remains::Remains};
use crate::{
    RUNNER_COMMAND,
    os::{clock, process::Mark},
    protocol::{
        journal::{self, Claim, Note},
        orders::{self, Bell, Order, Setup},
    },
};

#[derive(Debug)]
pub struct Handle {
    pub quarters: Quarters,
    journal: journal::Reader,
    /// `None` once the runner has died or been dismissed.
    pub socket: Option<OwnedFd>,
    /// `None` if an earlier agent started it.
    child: Option<Child>,
    /// `None` unless it is alive, as far as is known.
    pub pid: Option<i32>,
    /// Whether it has ever answered.
    pub came_up: bool,
    /// `None` while it has the agent's own.
    pub account: Option<String>,
    /// The lane in which it takes up an allocation.
    pub lane: Option<LaneId>,
    pub task: Option<HeldTask>,
    /// When it last joined a lane or ended a task, which is also about when its task started.
    pub last_active: Uptime,
}

#[derive(Debug)]
pub struct HeldTask {
    pub claim: Claim,
    /// Where its standard output and standard error begin.
    pub output: [Option<Extent>; 2],
}

/// What the pool must know of a stretch of journal.
#[derive(Debug, Default)]
pub struct News {
    /// How many waiting tickets the runner took.
    pub taken: u32,
    /// Whether a task ended through the node's fault.
    pub saw_fault: bool,
}

impl Handle {
    /// Starts a runner. Orders can be sent at once, and wait for it in its socket.
    pub fn start(quarters: Quarters, setup: &Setup, gateway: BorrowedFd) -> io::Result<Self> {
        let journal = journal::Reader::create(&quarters.journal())?;
        let listener = quarters.listen()?;
        let socket = quarters.connect()?;
        orders::send(&socket, setup, &[gateway])?;
        // This name still leads to the running binary after its file has been replaced.
        let child = Command::new("/proc/self/exe")
            .arg0("muster")
            .arg(RUNNER_COMMAND)
            .env_clear()
            .current_dir("/")
            .stdin(listener)
            .stdout(Stdio::null())
            .stderr(quarters.create_stderr()?)
            .spawn()?;
        Ok(Self {
            pid: Some(child.id() as i32),
            child: Some(child),
            ..Self::new(quarters, journal, Some(socket))
        })
    }

    /// Calls a runner that an earlier agent started, and which may be dead.
    pub fn adopt(quarters: Quarters) -> io::Result<Self> {
        let journal = journal::Reader::open(&quarters.journal())?;
        let socket = match quarters.connect() {
            Err(error)
                if matches!(error.kind(), io::ErrorKind::ConnectionRefused | io::ErrorKind::NotFound) =>
            {
                None
            }
            connected => Some(connected?),
        };
        Ok(Self { account: quarters.account(), came_up: true, ..Self::new(quarters, journal, socket) })
    }

    fn new(quarters: Quarters, journal: journal::Reader, socket: Option<OwnedFd>) -> Self {
        let (child, pid, account, lane, task) = (None, None, None, None, None);
        let last_active = clock::now();
        Self { quarters, journal, socket, child, pid, came_up: false, account, lane, task, last_active }
    }

    /// Blocks until an adopted runner answers, and returns the gateway that it kept.
    pub fn await_greeting(&mut self, patience: Duration) -> io::Result<Option<OwnedFd>> {
        let Some(socket) = &self.socket else { return Ok(None) };
        sockopt::set_socket_timeout(socket, Timeout::Recv, Some(patience))?;
        let (Bell, mut fds) = orders::receive(socket)?;
        self.pid = Some(sockopt::socket_peercred(socket)?.pid.as_raw_pid());
        Ok(fds.pop())
    }

    /// Takes one bell from a readable socket. Returns false if the runner has died.
    pub fn hear(&mut self) -> bool {
        let rang = self.socket.as_ref().is_some_and(|socket| orders::receive::<Bell>(socket).is_ok());
        self.came_up |= rang;
        self.pid.take_if(|_| !rang);
        rang
    }

    pub fn order(&self, order: &Order, fds: &[BorrowedFd]) -> io::Result<()> {
        self.socket.as_ref().map_or(Ok(()), |socket| orders::send(socket, order, fds))
    }

    /// Has an idle runner join `lane`.
    pub fn serve(&mut self, lane: LaneId, queue: &Queue, lease: Uptime) -> io::Result<()> {
        if let (None, Some(account)) = (&self.account, &queue.account) {
            self.quarters.save_account(account)?;
            self.account = Some(account.clone());
        }
        self.order(&Order::Serve { account: self.account.clone(), lease }, &queue.descriptors())?;
        (self.lane, self.last_active) = (Some(lane), clock::now());
        Ok(())
    }

    /// Whether it will take another lane after this one.
    pub fn is_reusable(&self) -> bool {
        self.child.is_some() && !self.journal.is_full()
    }

    pub fn ticket(&self) -> Option<Ticket> {
        self.task.as_ref().map(|task| task.claim.ticket)
    }

    /// Tells `link` what is new in the journal. An error means that the runner is not to be believed.
    pub fn catch_up(&mut self, link: &mut AgentLink, epoch: &Epoch, news: &mut News) -> io::Result<()> {
        for note in self.journal.read_new()? {
            match (note, &mut self.task) {
                (Note::Started(claim), None) if claim.seal == epoch.seal(&claim, self.account.as_deref()) => {
                    news.taken += u32::from(link.started(claim.lane, claim.ticket, claim.job));
                    self.lane = Some(claim.lane);
                    self.task = Some(HeldTask { claim, output: [None, None] });
                }
                (Note::Writing(stream, extent), Some(task)) => {
                    task.output[stream as usize] = Some(extent);
                    link.keep_output(task.claim.job);
                }
                (Note::Ended(result), Some(task)) if result.ticket == task.claim.ticket => {
                    news.saw_fault |= result.ending.state == AttemptState::Lost;
                    self.last_active = clock::after(result.started, result.ending.ran);
                    self.task = None;
                    link.finished(result);
                }
                (Note::Left, None) => self.lane = None,
                _ => return Err(io::Error::other("it speaks of a task that is not its own")),
            }
        }
        Ok(())
    }

    /// Lets go of the runner, and returns what has to be cleared away.
    pub fn release(&mut self, mark: Mark) -> Remains {
        // A dead runner's journal has been read to its end, but a live one's may be growing.
        let may_be_working = self.pid.is_some() && (self.lane.is_some() || self.child.is_none());
        let may_have_task = self.task.is_some() || may_be_working;
        (self.socket, self.pid) = (None, None);
        Remains {
            child: self.child.take(),
            cgroup: self.quarters.cgroup(),
            mark: may_have_task.then_some(mark),
        }
    }

    /// The result of a task that went down with this runner.
    pub fn loss(&self, message: String) -> Option<Finished> {
        let ending = Ending { ran: clock::since(self.last_active), ..Ending::bare(AttemptState::Lost) };
        Some(Finished { ticket: self.ticket()?, started: self.last_active, ending: ending.because(message) })
    }
}
