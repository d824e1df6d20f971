//! The socket between the agent and one runner, which keeps messages apart and carries descriptors.

use std::{
    io::{self, IoSlice, IoSliceMut},
    mem::MaybeUninit,
    os::fd::{AsFd, BorrowedFd, OwnedFd},
};

use minicbor::{Decode, Encode};
use muster_model::{
    GroupId, OsText, Recipients, Signal, Size, Span, StopReason, Ticket, codec, wire::Uptime,
};
use rustix::{
    io::retry_on_intr,
    net::{
        RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage,
        SendFlags, recvmsg, sendmsg,
    },
};

use crate::{confinement::Confinement, inventory::Runtimes, os::process::Mark};

/// Room for the paths and variables of a [`Setup`].
const MESSAGE_BYTES: usize = 20 << 10;
const CONTROL_BYTES: usize = rustix::cmsg_space!(ScmRights(2));

/// A runner's first message. The agent's gateway comes with it.
#[derive(Clone, Debug, Encode, Decode)]
pub struct Setup {
    /// The node's name.
    #[n(0)]
    pub node: String,
    /// Tells this runner from the node's others.
    #[n(1)]
    pub slot: u32,
    #[n(2)]
    pub journal: OsText,
    /// The folder of all captured output.
    #[n(3)]
    pub output: OsText,
    #[n(4)]
    pub output_limit: Size,
    /// Where tasks find the gateway.
    #[n(5)]
    pub gateway: String,
    #[n(6)]
    pub mark: Mark,
    #[n(7)]
    pub cgroup: Option<OsText>,
    /// The limit on open files that the agent was started with.
    #[n(8)]
    pub open_files: Option<u64>,
    /// The empty file in which tasks are to read why they were signalled.
    #[n(9)]
    pub reason_file: OsText,
    #[n(44)]
    pub runtimes: Runtimes,
    /// Present on a volunteer's machine, where a runner serves one task.
    #[n(45)]
    pub confinement: Option<Confinement>,
}

/// What the agent says after [`Setup`].
#[derive(Debug, Encode, Decode)]
pub enum Order {
    /// Run tickets until the lane's queue is empty. The queue and the shelf come with it.
    #[n(0)]
    Serve {
        /// The account to become, for good. `None` is the agent's own.
        #[n(0)]
        account: Option<String>,
        #[n(1)]
        lease: Uptime,
    },
    /// Start nothing after this time, and let no fenced task outlive it.
    #[n(1)]
    Lease(#[n(0)] Uptime),
    /// Stop this ticket's task, if it still runs, with at most that much grace. There is no reason if
    /// the cluster has given the attempt up.
    #[n(2)]
    Stop(#[n(0)] Ticket, #[n(1)] Span, #[n(2)] Option<StopReason>),
    /// This is the time limit of the ticket's task, if it still runs and is of that group.
    #[n(3)]
    Limit(#[n(0)] Ticket, #[n(1)] GroupId, #[n(2)] Option<Span>),
    /// Signal the ticket's task, if it still runs.
    #[n(47)]
    Signal(#[n(0)] Ticket, #[n(1)] Signal, #[n(2)] Recipients),
    /// A caller wants the step of this key in the ticket's task. Its connection comes with it.
    #[n(48)]
    Step(#[n(0)] Ticket, #[n(1)] u64),
}

/// All that a runner says: there is news in its journal. To a new agent it comes with the gateway,
/// and promises that the runner takes no more tickets from an earlier agent's queue.
#[derive(Debug, Encode, Decode)]
pub struct Bell;

/// Sends `message` with `fds`, without waiting for room.
pub fn send(socket: impl AsFd, message: &impl Encode<()>, fds: &[BorrowedFd]) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); CONTROL_BYTES];
    let mut control = SendAncillaryBuffer::new(&mut space);
    if !fds.is_empty() {
        control.push(SendAncillaryMessage::ScmRights(fds));
    }
    let bytes = codec::encode(message);
    sendmsg(socket, &[IoSlice::new(&bytes)], &mut control, SendFlags::DONTWAIT | SendFlags::NOSIGNAL)?;
    Ok(())
}

/// Receives one message with its descriptors. It is an error if the other end has closed, and
/// one of kind `InvalidData` if the message cannot be read.
pub fn receive<T: for<'b> Decode<'b, ()>>(socket: impl AsFd) -> io::Result<(T, Vec<OwnedFd>)> {
    let mut bytes = [0; MESSAGE_BYTES];
    let mut space = [MaybeUninit::uninit(); CONTROL_BYTES];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let received = retry_on_intr(|| {
        recvmsg(&socket, &mut [IoSliceMut::new(&mut bytes)], &mut control, RecvFlags::CMSG_CLOEXEC)
    })?;
    let mut fds = Vec::new();
    for message in control.drain() {
        if let RecvAncillaryMessage::ScmRights(rights) = message {
            fds.extend(rights);
        }
    }
    let kind = if received.bytes == 0 { io::ErrorKind::UnexpectedEof } else { io::ErrorKind::InvalidData };
    Ok((codec::decode(&bytes[..received.bytes]).map_err(|error| io::Error::new(kind, error))?, fds))
}
