//! Answering the leader's requests for output, on threads that may wait for the disk.

use std::io;

use muster_link::agent::AgentLink;
use muster_model::{
    Extent, OsText, Stream, Ticket, limits,
    wire::{OutputRead, OutputSource, ToLeader},
};
use tokio::task::JoinSet;

use crate::{output::OutputStore, pool::Pool, porter::Porter};

/// The reads under way for one connection.
#[derive(Debug)]
pub struct Reads {
    store: OutputStore,
    switches_accounts: bool,
    under_way: JoinSet<Done>,
}

/// A read whose bytes have come from the disk.
#[derive(Debug)]
pub struct Done {
    read: OutputRead,
    bytes: io::Result<Vec<u8>>,
}

impl Reads {
    pub fn new(store: OutputStore, switches_accounts: bool) -> Self {
        Self { store, switches_accounts, under_way: JoinSet::new() }
    }

    pub fn begin(&mut self, read: OutputRead, pool: &mut Pool, porter: &Porter, link: &mut AgentLink) {
        let live = match read.source {
            OutputSource::Live(ticket, offset) => unread(ticket, read.stream, offset, pool, link),
            OutputSource::Stored(_) => None,
            OutputSource::HandOver => {
                let handed_over = porter.hand_over();
                let bytes = async { handed_over.await.map(|()| Vec::new()).map_err(io::Error::other) };
                return drop(self.under_way.spawn(async { Done { read, bytes: bytes.await } }));
            }
        };
        let (store, switches_accounts) = (self.store.clone(), self.switches_accounts);
        self.under_way.spawn_blocking(move || {
            let account = switches_accounts.then_some(read.account.as_str());
            let bytes = match (&read.source, live) {
                (OutputSource::Stored(extents), _) => store.read(account, read.job, extents),
                (OutputSource::Live(..), Some(extent)) => store.read_available(account, read.job, &[extent]),
                (OutputSource::Live(..), None) | (OutputSource::HandOver, _) => Ok(Vec::new()),
            };
            Done { read, bytes }
        });
    }

    /// The next read to finish, or `None` if none is under way. Safe to cancel.
    pub async fn next_done(&mut self) -> Option<Done> {
        self.under_way.join_next().await?.ok()
    }

    /// Drops the reads under way, whose numbers mean nothing on another connection.
    pub fn forget(&mut self) {
        self.under_way.detach_all();
    }
}

impl Done {
    pub fn answer(self, pool: &mut Pool, link: &mut AgentLink) -> ToLeader {
        let Self { read, mut bytes } = self;
        if let (OutputSource::Live(ticket, offset), Ok(bytes)) = (read.source, &mut bytes) {
            // If the task ended meanwhile, the read may have run on into the next task's output.
            let its_own = unread(ticket, read.stream, offset, pool, link).map_or(0, |extent| extent.length);
            bytes.truncate(its_own as usize);
        }
        ToLeader::Output(read.number, bytes.map(OsText).map_err(|error| error.to_string()))
    }
}

/// One reply's worth of a ticket's output from `offset`. While it runs, that may not all be written.
fn unread(
    ticket: Ticket,
    stream: Stream,
    offset: u64,
    pool: &mut Pool,
    link: &mut AgentLink,
) -> Option<Extent> {
    let whole = match pool.output_start(ticket, stream, link) {
        Some(start) => Extent { length: u64::MAX, ..start },
        None => link.ending(ticket)?.output(stream)?,
    };
    let length = whole.length.checked_sub(offset)?.min(limits::OUTPUT_READ_BYTES);
    Some(Extent { offset: whole.offset.checked_add(offset)?, length, ..whole })
}
