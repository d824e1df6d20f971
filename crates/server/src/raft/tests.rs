//! The log and the state machine, on real files.

use std::{fs, os::unix::fs::FileExt, path::Path, sync::Arc};

use anyhow::Result;

use muster_ledger::Submission;
use muster_model::{Digest, JobId, OsText, UserId};
use openraft::{
    EntryPayload, RaftLogReader, RaftSnapshotBuilder, StorageError,
    storage::{RaftLogStorage, RaftLogStorageExt, RaftStateMachine},
    testing::log::{StoreBuilder, Suite},
};
use tempfile::TempDir;

use super::*;
use crate::replica::SharedReplica;

/// openraft's suite wants members out of nothing.
impl Default for Member {
    fn default() -> Self {
        Self { address: "127.0.0.1:1".parse().unwrap() }
    }
}

struct OnDisk;

impl StoreBuilder<Types, LogStore, Machine, TempDir> for OnDisk {
    async fn build(&self) -> Result<(TempDir, LogStore, Machine), StorageError<Types>> {
        let folder = tempfile::tempdir().unwrap();
        let log = open_log(&folder.path().join("log")).unwrap();
        let machine = Machine::new(SharedReplica::open(folder.path()).unwrap(), Arc::default());
        Ok((folder, log, machine))
    }
}

fn open_log(folder: &Path) -> Result<LogStore> {
    LogStore::open(folder)
}

fn log_id(term: u64, index: u64) -> LogId {
    LogId::new(alias::CommittedLeaderIdOf::<Types>::new(term), index)
}

fn entry(term: u64, index: u64, bytes: usize) -> Entry {
    Entry { log_id: log_id(term, index), payload: EntryPayload::Normal(Batch(vec![0xAB; bytes].into())) }
}

async fn entries(log: &mut LogStore) -> Vec<Entry> {
    log.try_get_log_entries(..).await.unwrap()
}

fn segments(folder: &Path) -> Vec<std::path::PathBuf> {
    let mut paths: Vec<_> = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    paths
}

fn written_length(segment: &Path) -> u64 {
    fs::read(segment).unwrap().iter().rposition(|&byte| byte != 0).unwrap() as u64 + 1
}

fn overwrite(segment: &Path, offset: u64, bytes: &[u8]) {
    fs::File::options().write(true).open(segment).unwrap().write_all_at(bytes, offset).unwrap();
}

/// A log of ten entries, each in a block of its own, and its only segment as a crash would leave it.
async fn crashed_log() -> (TempDir, std::path::PathBuf) {
    let folder = tempfile::tempdir().unwrap();
    let mut log = open_log(folder.path()).unwrap();
    for index in 0..10 {
        log.blocking_append([entry(1, index, 1000)]).await.unwrap();
    }
    let segment = segments(folder.path()).remove(0);
    let before_closing = fs::read(&segment).unwrap();
    log.close().await;
    fs::write(&segment, before_closing).unwrap();
    (folder, segment)
}

#[tokio::test]
async fn openraft_storage_suite() {
    Suite::test_all(OnDisk).await.unwrap();
}

#[tokio::test]
async fn any_history_of_changes_is_read_back_and_purged_segments_go() {
    let mut random = fastrand::Rng::with_seed(7);
    let folder = tempfile::tempdir().unwrap();
    let mut log = open_log(folder.path()).unwrap();
    let mut expected: Vec<Entry> = Vec::new();
    let (mut term, mut next) = (1, 0);
    for _ in 0..400 {
        match random.u8(..20) {
            0 if expected.len() > 1 => {
                expected.truncate(random.usize(1..expected.len()));
                let last = expected.last().unwrap().log_id;
                (term, next) = (term + 1, last.index + 1);
                log.truncate_after(Some(last)).await.unwrap();
                log.save_vote(&Vote::new(term, 5)).await.unwrap();
            }
            1 | 2 if expected.len() > 1 => {
                let last = expected.drain(..random.usize(1..expected.len())).next_back().unwrap();
                log.purge(last.log_id).await.unwrap();
            }
            3 => {
                let before = (log.read_vote().await.unwrap(), log.get_log_state().await.unwrap());
                log.close().await;
                log = open_log(folder.path()).unwrap();
                assert_eq!((log.read_vote().await.unwrap(), log.get_log_state().await.unwrap()), before);
                assert!(entries(&mut log).await == expected);
            }
            _ => {
                expected.push(entry(term, next, random.usize(..150_000)));
                next += 1;
                log.blocking_append(expected.last().cloned()).await.unwrap();
            }
        }
    }
    log.purge(expected.last().unwrap().log_id).await.unwrap();
    log.close().await;
    let left = segments(folder.path());
    assert_eq!(left.len(), 1);
    assert!(!left[0].ends_with("000000000001.log"));
}

#[tokio::test]
async fn a_torn_last_write_is_trimmed_whichever_part_of_it_landed() {
    for (from_end, zeroed) in [(1, 1), (500, 500), (700, 100), (1027, 100)] {
        let (folder, segment) = crashed_log().await;
        overwrite(&segment, written_length(&segment) - from_end, &vec![0; zeroed]);
        let mut log = open_log(folder.path()).unwrap();
        assert_eq!(entries(&mut log).await.len(), 9, "{zeroed} bytes at {from_end} from the end");

        log.blocking_append([entry(2, 9, 10)]).await.unwrap();
        log.close().await;
        assert_eq!(entries(&mut open_log(folder.path()).unwrap()).await.last(), Some(&entry(2, 9, 10)));
    }
}

#[tokio::test]
async fn damage_before_the_last_write_is_named_and_left_as_it_is() {
    for (offset, bytes) in [(5, &[0xFF][..]), (3000, &[1]), (4096, &[0; 4096])] {
        let (folder, segment) = crashed_log().await;
        overwrite(&segment, offset, bytes);
        let damaged = fs::read(&segment).unwrap();
        let error = format!("{:#}", open_log(folder.path()).err().unwrap());
        assert!(error.contains("000000000001.log is damaged at byte"), "{error}");
        assert!(fs::read(&segment).unwrap() == damaged);
    }
}

#[tokio::test]
async fn a_segment_that_is_missing_or_lacks_its_end_is_named() {
    let spoil: [fn(&Path); 2] = [
        |segment| fs::remove_file(segment).unwrap(),
        |segment| overwrite(segment, written_length(segment) - 10, &[0; 10]),
    ];
    for spoil in spoil {
        let folder = tempfile::tempdir().unwrap();
        let mut log = open_log(folder.path()).unwrap();
        for index in 0..5 {
            log.blocking_append([entry(1, index, 1 << 20)]).await.unwrap();
        }
        log.close().await;
        spoil(&segments(folder.path())[1]);
        assert!(format!("{:#}", open_log(folder.path()).err().unwrap()).contains("is damaged"));
    }
}

fn submit_and_cancel(job: u64) -> [Command; 2] {
    let spec = serde_json::from_str(r#"{"groups": {"main": {"command": "true"}}}"#).unwrap();
    let (environment, environment_bytes) = (Digest::of(b"none"), Some(OsText(vec![0xA0])));
    let submission = Submission { owner: UserId(0), key: None, spec, environment, environment_bytes };
    [Command::Submit(submission.into()), Command::Cancel(JobId(job))]
}

async fn apply(machine: &mut Machine, index: u64, batch: Batch) -> std::io::Result<()> {
    let entry = Entry { log_id: log_id(1, index), payload: EntryPayload::Normal(batch) };
    machine.apply(futures_util::stream::iter([Ok((entry, None))])).await
}

fn batch(commands: &[Command]) -> Batch {
    let mut batch = BatchBuilder::default();
    commands.iter().for_each(|command| batch.push(command));
    batch.finish(Timestamp(1))
}

#[tokio::test]
async fn a_checkpoint_holds_the_ledger_and_the_history_at_one_index() {
    let folder = tempfile::tempdir().unwrap();
    let replica = SharedReplica::open(folder.path()).unwrap();
    let mut machine = Machine::new(replica.clone(), Arc::default());
    let found = Command::Found {
        admin: "a".into(),
        account: "a".into(),
        token: Digest::default(),
        lineage: "a".into(),
    };
    apply(&mut machine, 1, batch(&[found])).await.unwrap();
    apply(&mut machine, 2, batch(&submit_and_cancel(1))).await.unwrap();
    let at_checkpoint = replica.read().ledger.clone();

    let mut writer = machine.get_snapshot_builder().await;
    apply(&mut machine, 3, batch(&submit_and_cancel(2))).await.unwrap();
    let has = |replica: &SharedReplica| [1, 2].map(|job| replica.read().history.summary(JobId(job)).is_ok());
    assert_eq!(has(&replica), [true, true], "while the checkpoint is being written");
    writer.build_snapshot().await.unwrap();
    assert_eq!(has(&replica), [true, true]);

    drop((writer, machine, replica));
    let reopened = SharedReplica::open(folder.path()).unwrap();
    assert_eq!(reopened.read().ledger, at_checkpoint);
    assert_eq!(has(&reopened), [true, false], "the second is the log's to replay");
}

#[tokio::test]
async fn a_command_from_a_newer_version_stops_the_replica() {
    let (_folder, _, mut machine) = OnDisk.build().await.unwrap();
    let unknown = [codec::encode(&Timestamp(1)), codec::encode(&(999, [0; 0]))].concat();
    let error = apply(&mut machine, 1, Batch(unknown.into())).await.unwrap_err();
    assert!(error.to_string().contains("needs a newer version"), "{error}");
}

#[tokio::test]
async fn the_bytes_of_a_segment_stay_as_they_are() {
    let folder = tempfile::tempdir().unwrap();
    let mut log = open_log(folder.path()).unwrap();
    log.save_vote(&Vote::new_committed(3, 9)).await.unwrap();
    log.blocking_append([entry(3, 0, 2)]).await.unwrap();
    log.close().await;
    let segment = &segments(folder.path())[0];
    let bytes = &fs::read(segment).unwrap()[..written_length(segment) as usize];
    let hex: String = bytes.iter().map(|byte| format!("{byte:02x}")).collect();
    assert_eq!(
        hex,
        concat!(
            "4d4c4f4704000000a6088c4413d3d27d82008100",
            "4d4c4f4707000000da0614a2d40a70ac820281830309f5",
            "4d4c4f470c0000008cd0d1cf0e4f53e382018182018282030042abab",
            "4d4c4f4700000000000000007fcbdf57",
        )
    );
}
