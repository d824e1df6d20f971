//! The files in a backup: a piece for each block that the checkpoint's ledger keeps.

use std::{
    collections::{BTreeSet, HashSet},
    path::Path,
    sync::Arc,
};

use anyhow::{Context as _, Result};
use futures_util::TryStreamExt;
use minicbor::bytes::ByteSlice;
use muster_ledger::Ledger;
use muster_model::{
    api::{Problem, ProblemCode},
    codec,
    files::{Bundle, Checksum, Space},
    limits,
};
use object_store::ObjectStoreExt;
use tokio::sync::mpsc;

use super::{
    FOLDER,
    blocks::{key, open_disk},
};
use crate::context::Context;

type Pieces = mpsc::Sender<std::io::Result<Vec<u8>>>;

/// The blocks of `bundles`, no faster than they are taken, and then an empty piece. If some are lost,
/// one more piece says whose: a zero byte, and then text.
pub(crate) fn pieces(
    context: Arc<Context>,
    bundles: Vec<Bundle>,
) -> mpsc::Receiver<std::io::Result<Vec<u8>>> {
    let (sender, receiver) = mpsc::channel(1);
    tokio::spawn(async move {
        let _spared = context.store.deleting.read().await;
        let (mut sent, mut lacking) = (HashSet::new(), BTreeSet::new());
        for bundle in bundles {
            match send_bundle(&context, bundle, &mut sent, &sender).await {
                Ok(()) => {}
                // It was purged or collected since the checkpoint, as it will be again after a restore.
                Err(Problem { code: ProblemCode::NotFound, .. })
                    if context.replica.ledger().files().get(bundle).is_none() => {}
                // Every server has said that it is gone, which must not keep the rest from being saved.
                Err(Problem { code: ProblemCode::NotFound, message }) => {
                    tracing::error!(
                        event = "backup_incomplete",
                        "a backup lacks some files of {}: {message}",
                        bundle.space
                    );
                    lacking.insert(describe(&context.replica.ledger(), bundle.space));
                }
                Err(problem) => {
                    tracing::error!(
                        event = "backup_failed",
                        "cannot back up the files of {}: {problem}",
                        bundle.space
                    );
                    return drop(sender.send(Err(std::io::Error::other(problem))).await);
                }
            }
        }
        let _ = sender.send(Ok(Vec::new())).await;
        if !lacking.is_empty() {
            let note = format!("\0{}", Vec::from_iter(lacking).join(", "));
            let note = note.as_bytes()[..note.floor_char_boundary(limits::BACKUP_NOTE_BYTES)].to_vec();
            let _ = sender.send(Ok(note)).await;
        }
    });
    receiver
}

fn describe(ledger: &Ledger, space: Space) -> String {
    match space {
        Space::User(user) => {
            format!("the uploads of {}", ledger.access().user(user).map_or("a user", |it| it.name.as_str()))
        }
        Space::Attempt(group, ..) => format!("the results of job {}", group.job),
        Space::Node(job, _) => format!("the captured output of job {job}"),
    }
}

async fn send_bundle(
    context: &Context,
    bundle: Bundle,
    sent: &mut HashSet<(Space, Checksum)>,
    pieces: &Pieces,
) -> Result<(), Problem> {
    let mut outcome = Ok(());
    for checksum in context.blocks_of(bundle).await?.into_keys() {
        // Only in a user's space do bundles share blocks.
        if matches!(bundle.space, Space::User(_)) && !sent.insert((bundle.space, checksum)) {
            continue;
        }
        match context.block(bundle.space, checksum).await {
            Ok(bytes) => {
                let piece = codec::encode(&(bundle.space, <&ByteSlice>::from(&bytes[..])));
                pieces
                    .send(Ok(piece))
                    .await
                    .map_err(|_| ProblemCode::Conflict.because("the caller has gone"))?;
            }
            Err(problem) if problem.code == ProblemCode::NotFound => outcome = Err(problem),
            Err(problem) => return Err(problem),
        }
    }
    outcome
}

/// Puts the blocks in a backup's `pieces` on the disk of the data `folder`.
pub(crate) async fn restore(folder: &Path, mut next_piece: impl FnMut() -> Result<Vec<u8>>) -> Result<()> {
    let disk = open_disk(&folder.join(FOLDER))?;
    loop {
        let piece = next_piece()?;
        if piece.is_empty() {
            return Ok(());
        }
        let (space, bytes): (Space, &ByteSlice) = codec::decode(&piece)?;
        disk.put(&key(space, Checksum::of(bytes)), bytes.to_vec().into()).await?;
    }
}

/// The same for the blocks in a stopped server's data folder.
pub(crate) async fn copy_folder(source: &Path, folder: &Path) -> Result<()> {
    let (theirs, ours) = (open_disk(&source.join(FOLDER))?, open_disk(&folder.join(FOLDER))?);
    let mut blocks = theirs.list(None);
    while let Some(block) = blocks.try_next().await? {
        let bytes = theirs.get(&block.location).await?.bytes().await?;
        ours.put(&block.location, bytes.into()).await.context("cannot copy its files")?;
    }
    Ok(())
}
