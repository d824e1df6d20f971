//! The signals that a step's caller takes on the step's behalf.

use std::{future::poll_fn, io, task::Poll};

use muster_model::Signal;
use tokio::signal::unix::{self, SignalKind};

/// From the moment that this is made, these signals no longer kill the process.
#[derive(Debug)]
pub struct Interrupts(Vec<(Signal, unix::Signal)>);

impl Interrupts {
    /// Catches INT, TERM, QUIT, USR1, USR2, WINCH and, unless the process runs under `nohup`, HUP.
    pub fn catch() -> io::Result<Self> {
        let kinds = [
            (Signal::Int, SignalKind::interrupt()),
            (Signal::Term, SignalKind::terminate()),
            (Signal::Quit, SignalKind::quit()),
            (Signal::Usr1, SignalKind::user_defined1()),
            (Signal::Usr2, SignalKind::user_defined2()),
            (Signal::Winch, SignalKind::window_change()),
            (Signal::Hup, SignalKind::hangup()),
        ];
        let caught = kinds.into_iter().filter(|&(name, kind)| name != Signal::Hup || !is_ignored(kind));
        caught.map(|(name, kind)| Ok((name, unix::signal(kind)?))).collect::<io::Result<_>>().map(Self)
    }

    /// Waits for the next one. Safe to cancel.
    pub async fn next(&mut self) -> Signal {
        poll_fn(|context| {
            let came = self
                .0
                .iter_mut()
                .find_map(|(name, stream)| stream.poll_recv(context).is_ready().then_some(*name));
            came.map_or(Poll::Pending, Poll::Ready)
        })
        .await
    }

    /// Waits for one that asks to stop, and returns the status of a process that it has killed.
    pub async fn stop(&mut self) -> u8 {
        loop {
            if let Some(status) = fatal_status(self.next().await) {
                return status;
            }
        }
    }
}

/// The status that a shell shows after `signal`, if it is one that asks to stop.
pub(super) fn fatal_status(signal: Signal) -> Option<u8> {
    let kind = match signal {
        Signal::Hup => SignalKind::hangup(),
        Signal::Int => SignalKind::interrupt(),
        Signal::Quit => SignalKind::quit(),
        Signal::Term => SignalKind::terminate(),
        _ => return None,
    };
    Some(128 + kind.as_raw_value() as u8)
}

/// Whether this process ignores a signal.
pub fn is_ignored(kind: SignalKind) -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask =
        status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
    mask.is_some_and(|mask| mask & (1 << (kind.as_raw_value() - 1)) != 0)
}
