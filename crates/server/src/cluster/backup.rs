//! Backups, and starting a cluster again from one.
//!
//! A backup is a line that names the format, and then frames: the keys, the pieces of a checkpoint,
//! an empty piece, the blocks of its files, and another empty piece. So a whole backup ends in a zero byte.
//! One that lacks files has a last frame that says whose, after a zero byte of its own.
//! Each frame is its length and its CRC-32, little-endian, and then its bytes.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read},
    path::Path,
    sync::Arc,
    time::SystemTime,
};

use anyhow::{Context as _, Result, bail, ensure};
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use muster_client::{DataFolder, TOKEN_FILE, random, save_token, staging::on_disk};
use muster_ledger::{Command, Ledger};
use muster_model::{Secret, Timestamp, Token, codec, printable};
use tokio::sync::mpsc;

use crate::{
    context::Context,
    history::{HISTORY_FILE, HistoryFile, Stored, transfer},
    keys::Keys,
    raft::{self, Entry},
    replica::SharedReplica,
    settings::Settings,
    store::archive,
};

const FORMAT_LINE: &str = "muster backup 1\n";

fn frame(bytes: Vec<u8>) -> Vec<u8> {
    [&(bytes.len() as u32).to_le_bytes()[..], &crc32fast::hash(&bytes).to_le_bytes(), &bytes].concat()
}

/// The bytes of a backup.
pub(crate) async fn write(
    context: Arc<Context>,
    stored: Stored,
) -> Result<impl Stream<Item = io::Result<Vec<u8>>> + use<>> {
    let head = [FORMAT_LINE.into(), frame(codec::encode(&context.keyring.tls().keys))];
    let checkpoint = stored.clone();
    let bundles = on_disk(move || {
        checkpoint.ledger().map(|state| Ledger::from(state).files().all().map(|(bundle, _)| bundle).collect())
    });
    let blocks = archive::pieces(context, bundles.await?);
    let all_of = |mut pieces: mpsc::Receiver<_>| stream::poll_fn(move |waker| pieces.poll_recv(waker));
    Ok(stream::iter(head.map(Ok)).chain(all_of(transfer::pieces(stored)).chain(all_of(blocks)).map_ok(frame)))
}

fn read_frame(file: &mut impl Read) -> Result<Vec<u8>> {
    let mut words = [[0; 4]; 2];
    file.read_exact(words.as_flattened_mut()).context("it was cut short")?;
    let [length, checksum] = words.map(u32::from_le_bytes);
    let mut bytes = Vec::new();
    ensure!(file.take(length.into()).read_to_end(&mut bytes)? == length as usize, "it was cut short");
    ensure!(crc32fast::hash(&bytes) == checksum, "it is damaged");
    Ok(bytes)
}

/// Copies a backup's checkpoint into `history` and its files into `folder`, and returns its keys.
async fn unpack_file(source: &Path, folder: &Path, history: &mut HistoryFile) -> Result<Keys> {
    let mut file = BufReader::new(File::open(source)?);
    let mut line = Vec::new();
    file.by_ref().take(64).read_until(b'\n', &mut line)?;
    match &line[..] {
        line if line == FORMAT_LINE.as_bytes() => {}
        line if line.starts_with(b"muster backup ") => {
            bail!("it was written by a newer version than Muster {}", muster_model::VERSION)
        }
        _ => bail!("it is not a backup of Muster's"),
    }
    let keys = codec::decode(&read_frame(&mut file)?)?;
    history.replace(transfer::records(std::iter::repeat_with(|| read_frame(&mut file))))?;
    archive::restore(folder, || read_frame(&mut file)).await?;
    if let Ok([0, note @ ..]) = read_frame(&mut file).as_deref() {
        let note = String::from_utf8_lossy(note);
        tracing::warn!(event = "backup_incomplete", "the backup lacks some of {}", printable(&note));
    }
    Ok(keys)
}

/// Copies a stopped server's checkpoint into `history`, and returns its keys and all of its log.
/// Entries that may never have been committed count too: some of them may have been acknowledged.
async fn unpack_folder(
    source: &Path,
    folder: &Path,
    history: &mut HistoryFile,
) -> Result<(Keys, Vec<Entry>)> {
    let keys = Keys::load(source)?.context("it is not a server's data folder")?;
    let _held = DataFolder::open(source, "server")?;
    ensure!(keys.holds_authority(), "that server did not vote, so it lacks the authority's key");
    archive::copy_folder(source, folder).await?;
    let mut theirs = HistoryFile::at(&source.join(HISTORY_FILE));
    let stored = theirs.stored()?;
    // A young server has no checkpoint yet, and all of its state is in its log.
    if stored.meta().last_log_id.is_some() {
        history.replace(stored.records()?)?;
    }
    Ok((keys, raft::read_log(source, stored.meta().last_log_id).await?))
}

/// Fills the data `folder` from a backup, or from the data folder of a server that outlived its
/// cluster, as the only server of a new epoch.
pub(crate) async fn restore(folder: &Path, source: &Path, settings: &Settings) -> Result<()> {
    let mut history = HistoryFile::at(&folder.join(HISTORY_FILE));
    let (keys, log) = match source.is_dir() {
        true => unpack_folder(source, folder, &mut history).await?,
        false => (unpack_file(source, folder, &mut history).await?, Vec::new()),
    };
    drop(history);
    keys.save(folder)?;
    let token = Token { authority: keys.trusted, secret: Secret(random()) };
    save_token(&folder.join(TOKEN_FILE), &token)?;

    let replica = SharedReplica::open(folder)?;
    let applied = replica.read().applied.last_log_id.map(|id| id.index);
    log.into_iter()
        .filter(|entry| Some(entry.log_id.index) > applied)
        .try_for_each(|entry| replica.write().apply(entry).map(drop))?;
    ensure!(replica.read().ledger.connection().is_some(), "it holds no cluster");
    let now = Timestamp::from(SystemTime::now());
    let age = now - replica.read().ledger.time();
    raft::begin_epoch(
        folder,
        &replica,
        settings,
        now,
        &Command::Restore { token: token.secret.digest(), age },
    )
    .await?;
    replica.close();
    Ok(())
}
