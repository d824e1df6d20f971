//! One runner's folder, which holds all that a later agent needs in order to adopt it.

use std::{
    fs::{self, File},
    io::{self, Read},
    os::fd::{AsRawFd, OwnedFd},
    path::{Path, PathBuf},
};

use muster_model::{OsText, limits, printable};
use rustix::net::{self, AddressFamily, SocketAddrUnix, SocketFlags, SocketType};

use super::Slot;
use crate::os::cgroup::Cgroup;

const ACCOUNT: &str = "account";
const CGROUP: &str = "cgroup";
const JOURNAL: &str = "journal";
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
        let _ = fs::remove_dir_all(&self.0);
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
