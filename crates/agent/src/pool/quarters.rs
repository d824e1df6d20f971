//! One runner's folder, which holds all that a later agent needs in order to adopt it.

use std::{
    env,
    fs::{self, File, Permissions},
    io::{self, Read},
    os::{
        fd::{AsRawFd, OwnedFd},
        unix::fs::{OpenOptionsExt, PermissionsExt, symlink},
    },
    path::{Path, PathBuf},
};

use muster_client::random;
use muster_model::{OsText, limits, printable};
use rustix::net::{self, AddressFamily, SocketAddrUnix, SocketFlags, SocketType};

use super::Slot;
use crate::os::{cgroup::Cgroup, is_open_to_all};

const ACCOUNT: &str = "account";
const CGROUP: &str = "cgroup";
const JOURNAL: &str = "journal";
/// The reason file, or a link to it.
const REASON: &str = "reason";
const SOCKET: &str = "socket";
const STDERR: &str = "stderr";

#[derive(Debug)]
pub struct Quarters(PathBuf);

impl Quarters {
    pub fn of(runners: &Path, slot: Slot) -> Self {
        Self(runners.join(slot.to_string()))
    }

    /// The slots that have quarters in `runners`.
    pub fn occupied(runners: &Path) -> io::Result<Vec<Slot>> {
        let names = fs::read_dir(runners)?.map(|entry| Ok(entry?.file_name()));
        Ok(names
            .collect::<io::Result<Vec<_>>>()?
            .iter()
            .filter_map(|name| name.to_str()?.parse().ok())
            .collect())
    }

    /// Makes the folder, in place of whatever a failed start left there.
    pub fn create(&self, cgroup: Option<&Cgroup>) -> io::Result<()> {
        self.remove();
        fs::create_dir(&self.0)?;
        cgroup.map_or(Ok(()), |cgroup| fs::write(self.0.join(CGROUP), OsText::from(cgroup).0))
    }

    /// What cannot be removed now is found again by the next agent.
    pub fn remove(&self) {
        self.remove_reason_file();
        let _ = fs::remove_dir_all(&self.0);
    }

    /// Makes the file in which the runner's tasks read why they were signalled. No other account has
    /// a path into the data folder, so `for_any_account` it lies outside where that is possible.
    pub fn create_reason_file(&self, for_any_account: bool) -> io::Result<PathBuf> {
        let inside = self.0.join(REASON);
        let outside = || [env::temp_dir(), "/dev/shm".into()].into_iter().find_map(create_public_file);
        match for_any_account.then(outside).flatten() {
            Some(path) => symlink(&path, inside).inspect_err(|_| drop(fs::remove_file(&path))).map(|()| path),
            None => File::create(&inside).map(|_| inside),
        }
    }

    pub fn remove_reason_file(&self) {
        let link = self.0.join(REASON);
        let _ = fs::read_link(&link).and_then(fs::remove_file);
        let _ = fs::remove_file(link);
    }

    pub fn journal(&self) -> PathBuf {
        self.0.join(JOURNAL)
    }

    pub fn cgroup(&self) -> Option<Cgroup> {
        let path = fs::read(self.0.join(CGROUP)).ok().filter(|path| !path.is_empty())?;
        Some(Cgroup::from(&OsText(path)))
    }

    pub fn account(&self) -> Option<String> {
        fs::read_to_string(self.0.join(ACCOUNT)).ok()
    }

    pub fn save_account(&self, account: &str) -> io::Result<()> {
        fs::write(self.0.join(ACCOUNT), account)
    }

    pub fn create_stderr(&self) -> io::Result<File> {
        File::create(self.0.join(STDERR))
    }

    /// What the runner said as it gave up, if it did.
    pub fn last_words(&self) -> Option<String> {
        let mut bytes = Vec::new();
        File::open(self.0.join(STDERR))
            .ok()?
            .take(limits::MESSAGE_BYTES as u64)
            .read_to_end(&mut bytes)
            .ok()?;
        (!bytes.is_empty()).then(|| printable(String::from_utf8_lossy(&bytes).trim()).into_owned())
    }

    /// The socket on which the runner is to wait for agents.
    pub fn listen(&self) -> io::Result<OwnedFd> {
        self.socket(|socket, address| net::bind(socket, address).and_then(|()| net::listen(socket, 8)))
    }

    pub fn connect(&self) -> io::Result<OwnedFd> {
        self.socket(|socket, address| net::connect(socket, address))
    }

    fn socket(&self, join: fn(&OwnedFd, &SocketAddrUnix) -> rustix::io::Result<()>) -> io::Result<OwnedFd> {
        // A socket's address has room for about 100 bytes, and the data folder's path may be longer.
        let folder = File::open(&self.0)?;
        let address = SocketAddrUnix::new(format!("/proc/self/fd/{}/{SOCKET}", folder.as_raw_fd()))?;
        let socket =
            net::socket_with(AddressFamily::UNIX, SocketType::SEQPACKET, SocketFlags::CLOEXEC, None)?;
        join(&socket, &address)?;
        Ok(socket)
    }
}

/// Makes an empty file in `folder` that every account can reach and read, and no other can write.
fn create_public_file(folder: PathBuf) -> Option<PathBuf> {
    let folder = folder.canonicalize().ok().filter(|folder| is_open_to_all(folder))?;
    let path = folder.join(format!("muster-reason-{:032x}", u128::from_be_bytes(random())));
    let file = File::options().write(true).create_new(true).mode(0o600).open(&path).ok()?;
    file.set_permissions(Permissions::from_mode(0o644)).ok().map(|()| path)
}
