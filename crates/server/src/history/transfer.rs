//! A checkpoint as a stream of pieces, for a follower or a backup. The last piece is empty.

use std::{io, time::Duration};

use anyhow::{Result, anyhow};
use minicbor::bytes::{ByteSlice, ByteVec};
use muster_model::codec;
use tokio::{sync::mpsc, task::JoinHandle};

use super::{HistoryFile, Stored, key::Key};

/// How long the next piece may take to come.
pub(crate) const PIECE_TIMEOUT: Duration = Duration::from_secs(30);
const PIECE_BYTES: usize = 1 << 20;
const PIECES_IN_FLIGHT: usize = 2;

/// Reads `stored` on a thread of its own, no faster than the pieces are taken.
pub(crate) fn pieces(stored: Stored) -> mpsc::Receiver<io::Result<Vec<u8>>> {
    let (sender, receiver) = mpsc::channel(PIECES_IN_FLIGHT);
    tokio::task::spawn_blocking(move || {
        let send = |piece| sender.blocking_send(Ok(piece)).map_err(|_| anyhow!("nobody takes the pieces"));
        let send_all = || -> Result<()> {
            let mut piece = Vec::new();
            for record in stored.records()? {
                let ((kind, which), bytes) = record?;
                codec::encode_into(
                    &(kind, (which >> 64) as u64, which as u64, <&ByteSlice>::from(&bytes[..])),
                    &mut piece,
                );
                if piece.len() >= PIECE_BYTES {
                    send(std::mem::take(&mut piece))?;
                }
            }
            if !piece.is_empty() {
                send(piece)?;
            }
            send(Vec::new())
        };
        if let Err(error) = send_all() {
            let _ = sender.blocking_send(Err(io::Error::other(error)));
        }
    });
    receiver
}

/// The records in `pieces`. It is an error if they end before the empty one.
pub(crate) fn records(
    pieces: impl Iterator<Item = Result<Vec<u8>>>,
) -> impl Iterator<Item = Result<(Key, Vec<u8>)>> {
    let whole = pieces
        .chain([Err(anyhow!("it was cut short"))])
        .take_while(|piece| !piece.as_ref().is_ok_and(Vec::is_empty));
    whole.flat_map(|piece| {
        match piece.and_then(|piece| Ok(codec::decode_all::<(u8, u64, u64, ByteVec)>(&piece)?)) {
            Ok(records) => records
                .into_iter()
                .map(|(kind, high, low, bytes)| {
                    Ok(((kind, u128::from(high) << 64 | u128::from(low)), bytes.into()))
                })
                .collect(),
            Err(error) => vec![Err(error)],
        }
    })
}

/// A file and the checkpoint in it, which can be read for as long as the file is kept.
type Gathered = Result<(HistoryFile, Stored)>;

/// Fills `file`, on a thread of its own, with the pieces that are sent.
pub(crate) fn gather(mut file: HistoryFile) -> (mpsc::Sender<Vec<u8>>, JoinHandle<Gathered>) {
    let (sender, mut receiver) = mpsc::channel(PIECES_IN_FLIGHT);
    let gathered = tokio::task::spawn_blocking(move || {
        file.replace(records(std::iter::from_fn(|| receiver.blocking_recv()).map(Ok)))?;
        file.stored().map(|stored| (file, stored))
    });
    (sender, gathered)
}
