//! Jobs that share no disk with their submitter: inputs, outputs, and the store behind them.

mod access;
mod bucket;
mod faults;
mod jobs;
mod nodes;
mod servers;

use std::{
    fs,
    path::{Path, PathBuf},
};

use muster_model::{files::Checksum, limits::BLOCK_BYTES};

use crate::harness::*;

/// Two whole blocks and a part of a third.
const LARGE: usize = 2 * BLOCK_BYTES as usize + 1_000;
/// Too large to be kept in a list of files.
const MEDIUM: usize = 100_000;

/// Bytes in which no block is like another.
fn noise(seed: u64, length: usize) -> Vec<u8> {
    let mut stretch = vec![0; 65_537];
    fastrand::Rng::with_seed(seed).fill(&mut stretch);
    let mut bytes = stretch.repeat(length.div_ceil(stretch.len()));
    bytes.truncate(length);
    bytes
}

/// Writes a file in the working folder, with the folders that it lies in.
fn put(terminal: &Terminal, name: &str, contents: impl AsRef<[u8]>) {
    fs::create_dir_all(terminal.path(name).parent().unwrap()).unwrap();
    terminal.write(name, contents);
}

/// Submits a job that copies the file `in`, which is made of that seed, to its output `out`.
fn copy(terminal: &Terminal, flags: &str, seed: u64, length: usize) -> Job {
    terminal.write("in", noise(seed, length));
    terminal.submit(&format!("--input in --output out {flags}"), "cp in out")
}

/// Fetches a job's outputs into a new folder, and returns each file's path there with its bytes.
#[track_caller]
fn fetched(job: &Job) -> Vec<(String, Vec<u8>)> {
    let folder = tempfile::tempdir().unwrap();
    job.muster("fetch").arg("--to").arg(folder.path()).succeeds();
    let named = |file: PathBuf| {
        (file.strip_prefix(folder.path()).unwrap().to_string_lossy().into(), fs::read(&file).unwrap())
    };
    files_under(folder.path()).into_iter().map(named).collect()
}

/// Asserts that a job of [`copy`] has its input for its output.
#[track_caller]
fn assert_copied(job: &Job, seed: u64, length: usize) {
    assert!(
        fetched(job.succeeds()) == [("main/0/out".to_owned(), noise(seed, length))],
        "the output differs"
    );
}

/// The blocks on a server's disk.
fn blocks(data: &Path) -> Vec<PathBuf> {
    files_under(&data.join("files"))
        .into_iter()
        .filter(|file| file.file_name().unwrap().len() == 64)
        .collect()
}

/// The scratch folders that the sandbox's node `a` has, whether it is root or not.
fn scratch_folders(cluster: &Cluster) -> Vec<PathBuf> {
    let places = [cluster.sandbox.folder("tmp"), cluster.sandbox.folder("agents").join("a/scratch")];
    let entries = places.into_iter().flat_map(fs::read_dir).flatten().flatten();
    entries.map(|entry| entry.path().join("scratch")).filter(|folder| folder.exists()).collect()
}
