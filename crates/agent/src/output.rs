//! Captured output on disk, as `ACCOUNT/JOB/SEGMENT`.
//!
//! An account's folder is its own, so that its runners can write there without privilege. A root
//! agent must therefore expect anything in it: links, pipes, and other people's files.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::{self, Read, Seek, SeekFrom},
    os::{
        fd::{AsFd, OwnedFd},
        unix::fs::MetadataExt,
    },
    path::{Path, PathBuf},
    str::FromStr,
    sync::Arc,
};

use muster_client::staging::{Item, Source};
use muster_model::{Extent, JobId, Stream, check_name, files::segment_file, limits};
use rustix::{
    fs::{CWD, FallocateFlags, Mode, OFlags, fallocate, fstat, mkdirat, openat},
    io::Errno,
};

use crate::os::{create_private_folder, entries, open_folder};

/// The one folder of an agent that runs every task as itself. No account can have this name.
const OWN_FOLDER: &str = ".own";

/// All of a node's captured output. An `account` of `None` is the agent's own.
#[derive(Clone, Debug)]
pub struct OutputStore(pub PathBuf);

impl OutputStore {
    /// Opens the folder of `account` for a runner, and gives it to `uid`.
    pub fn lend(&self, account: Option<&str>, uid: u32) -> io::Result<AccountOutput> {
        let path = self.folder_of(account)?;
        create_private_folder(&path)?;
        let folder = open_folder(CWD, &path)?;
        if fstat(&folder)?.st_uid != uid {
            std::os::unix::fs::fchown(&folder, Some(uid), None)?;
        }
        Ok(AccountOutput(folder))
    }

    /// The jobs that have output here.
    pub fn jobs(&self) -> Vec<JobId> {
        let folders = entries(&self.0).flat_map(|account| entries(&account));
        folders.filter_map(|folder| folder.file_name()?.to_str()?.parse().ok()).collect()
    }

    /// Exactly the bytes of `extents`, joined.
    pub fn read(&self, account: Option<&str>, job: JobId, extents: &[Extent]) -> io::Result<Vec<u8>> {
        let wanted = extents.iter().fold(0u64, |sum, extent| sum.saturating_add(extent.length));
        if wanted > limits::OUTPUT_READ_BYTES {
            return Err(io::Error::other(format!(
                "one read is limited to {} bytes",
                limits::OUTPUT_READ_BYTES
            )));
        }
        let bytes = self.read_available(account, job, extents)?;
        if (bytes.len() as u64) < wanted {
            return Err(io::Error::other("a part of it is no longer on the disk"));
        }
        Ok(bytes)
    }

    /// As much of each of `extents` as has been written.
    pub fn read_available(
        &self,
        account: Option<&str>,
        job: JobId,
        extents: &[Extent],
    ) -> io::Result<Vec<u8>> {
        let account_folder = open_folder(CWD, &self.folder_of(account)?)?;
        let owner = fstat(&account_folder)?.st_uid;
        let job_folder = open_folder(&account_folder, job.to_string())?;
        let mut bytes = Vec::new();
        for neighbours in extents.chunk_by(|one, next| one.segment == next.segment) {
            let mut file = open_segment(&job_folder, neighbours[0].segment, owner, OFlags::RDONLY)?;
            for extent in neighbours {
                file.seek(SeekFrom::Start(extent.offset))?;
                (&file).take(extent.length).read_to_end(&mut bytes)?;
            }
        }
        Ok(bytes)
    }

    /// One segment, to upload a stretch of.
    pub fn source(&self, account: Option<&str>, job: JobId, segment: u64) -> Source {
        let (store, account) = (self.clone(), account.map(str::to_owned));
        let open = move || store.open(account.as_deref(), job, segment, OFlags::RDONLY);
        let name = format!("the captured output of job {job}").into();
        Source { name, open: Arc::new(open), offset: 0, size: 0, executable: false, modified: None }
    }

    /// Gives the disk under `extent` back. The rest of its segment stays where it is.
    pub fn free(&self, account: Option<&str>, job: JobId, extent: Extent) -> io::Result<()> {
        let file = self.open(account, job, extent.segment, OFlags::WRONLY)?;
        Ok(fallocate(
            file,
            FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE,
            extent.offset,
            extent.length,
        )?)
    }

    /// Every job's segments, as far as they are written, under the names that they are handed over by.
    pub fn segments(&self) -> BTreeMap<JobId, Vec<Item>> {
        fn name<T: FromStr>(path: &Path) -> Option<T> {
            path.file_name()?.to_str()?.parse().ok()
        }
        let segment = |path: PathBuf| {
            let (job, account) = (name(path.parent()?)?, name::<String>(path.parent()?.parent()?)?);
            let (number, account) = (name(&path)?, Some(account.as_str()).filter(|it| *it != OWN_FOLDER));
            let source = self.source(account, job, number);
            let size = (source.open)().ok()?.metadata().ok()?.len().min(limits::FILE_BYTES);
            Some((
                job,
                Item { path: segment_file(account, number).into(), source: Some(Source { size, ..source }) },
            ))
        };
        let mut jobs = BTreeMap::<_, Vec<_>>::new();
        let files = entries(&self.0).flat_map(|account| entries(&account)).flat_map(|job| entries(&job));
        files.filter_map(segment).for_each(|(job, item)| jobs.entry(job).or_default().push(item));
        jobs
    }

    /// Deletes the output of `jobs`. `remove_dir_all` follows no link, even one swapped in meanwhile.
    pub fn delete(&self, jobs: &[JobId]) {
        for account in entries(&self.0) {
            for folder in jobs.iter().map(|job| account.join(job.to_string())) {
                if let Err(error) = fs::remove_dir_all(&folder)
                    && error.kind() != io::ErrorKind::NotFound
                {
                    tracing::warn!(event = "output_not_deleted", folder = %folder.display(), %error, "cannot delete {}: {error}", folder.display());
                }
            }
        }
    }

    fn open(&self, account: Option<&str>, job: JobId, segment: u64, access: OFlags) -> io::Result<File> {
        let account_folder = open_folder(CWD, &self.folder_of(account)?)?;
        let job_folder = open_folder(&account_folder, job.to_string())?;
        open_segment(job_folder, segment, fstat(&account_folder)?.st_uid, access)
    }

    fn folder_of(&self, account: Option<&str>) -> io::Result<PathBuf> {
        account.map_or(Ok(()), |name| check_name("account", name)).map_err(io::Error::other)?;
        Ok(self.0.join(account.unwrap_or(OWN_FOLDER)))
    }
}

/// One account's folder, held open because the account may have no path to it.
#[derive(Debug)]
pub struct AccountOutput(OwnedFd);

impl AccountOutput {
    /// Opens the segment of `job` that only the runner in `slot` writes `stream` to, which is what
    /// keeps an attempt's output in one piece. Returns it with the empty extent at its end.
    pub fn append(&self, job: JobId, slot: u32, stream: Stream) -> io::Result<(File, Extent)> {
        match mkdirat(&self.0, job.to_string(), Mode::RWXU) {
            Ok(()) | Err(Errno::EXIST) => {}
            Err(error) => return Err(error.into()),
        }
        let segment = u64::from(slot) * 2 + stream as u64;
        let flags = OFlags::RDWR | OFlags::APPEND | OFlags::CREATE | OFlags::CLOEXEC;
        let file = File::from(openat(&self.0, format!("{job}/{segment}"), flags, Mode::RUSR | Mode::WUSR)?);
        let offset = file.metadata()?.len();
        Ok((file, Extent { segment, offset, length: 0 }))
    }
}

fn open_segment(folder: impl AsFd, segment: u64, owner: u32, access: OFlags) -> io::Result<File> {
    let flags = access | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    let file = File::from(openat(folder, segment.to_string(), flags, Mode::empty())?);
    let found = file.metadata()?;
    if !found.is_file() || found.uid() != owner || found.nlink() != 1 {
        return Err(io::Error::other("its file has been replaced by something else"));
    }
    Ok(file)
}

#[cfg(test)]
mod tests {
    use std::{io::Write, os::unix::fs::symlink};

    use super::*;

    const JOB: JobId = JobId(7);

    fn store_with(root: &Path, text: &[u8]) -> (OutputStore, Extent) {
        let store = OutputStore(root.join("output"));
        let folder = store.lend(Some("ada"), rustix::process::geteuid().as_raw()).unwrap();
        let (mut file, extent) = folder.append(JOB, 0, Stream::Stdout).unwrap();
        file.write_all(text).unwrap();
        (store, Extent { length: text.len() as u64, ..extent })
    }

    #[test]
    fn output_is_appended_read_and_deleted() {
        let root = tempfile::tempdir().unwrap();
        let (_, first) = store_with(root.path(), b"one");
        let (store, second) = store_with(root.path(), b"two");
        assert_eq!(store.read(Some("ada"), JOB, &[second, first]).unwrap(), b"twoone");
        assert!(store.read(Some("ada"), JOB, &[Extent { length: 9, ..second }]).is_err());
        assert!(store.read(Some("../output/ada"), JOB, &[first]).is_err());
        assert_eq!(store.jobs(), [JOB]);
        store.delete(&[JOB]);
        assert_eq!(store.jobs(), []);
    }

    #[test]
    fn links_and_pipes_are_not_followed() {
        let root = tempfile::tempdir().unwrap();
        let (store, extent) = store_with(root.path(), b"one");
        let (folder, segment, outside) =
            (store.0.join("ada/7"), store.0.join("ada/7/0"), root.path().join("0"));
        fs::write(&outside, "not output").unwrap();
        let swaps: [&dyn Fn(); 4] = [
            &|| symlink(&outside, &segment).unwrap(),
            &|| fs::hard_link(&outside, &segment).unwrap(),
            &|| rustix::fs::mkfifoat(CWD, &segment, Mode::RWXU).unwrap(),
            &|| fs::remove_dir(&folder).and_then(|()| symlink(root.path(), &folder)).unwrap(),
        ];
        for swap in swaps {
            fs::remove_file(&segment).unwrap();
            swap();
            assert!(store.read_available(Some("ada"), JOB, &[extent]).is_err());
        }
        store.delete(&[JOB]);
        assert!(outside.exists());
    }
}
