//! The stamp that says whether the runners' journals still tell what was started.

use std::{fs, io, os::unix::fs::MetadataExt, path::Path};

use minicbor::{Decode, Encode};
use muster_client::{files, random};
use muster_model::{Digest, codec};

use super::Slot;
use crate::{
    os::{create_private_folder, process::Mark},
    protocol::journal::Claim,
};

const FILE: &str = "epoch";

/// One life of the runners' folder, which ends with a reboot or when the folder is wiped.
#[derive(Debug, Encode, Decode)]
pub struct Epoch {
    #[n(0)]
    boot: String,
    /// A copy of the folder must not take the original's runners for its own.
    #[n(1)]
    inode: u64,
    /// Names the journals to the leader.
    #[n(2)]
    pub journal: u64,
    #[cbor(n(3), with = "minicbor::bytes")]
    secret: [u8; 16],
}

impl Epoch {
    /// Resumes the epoch of `folder`, or empties it and begins another.
    pub fn open(folder: &Path) -> anyhow::Result<Self> {
        Self::open_in_boot(folder, fs::read_to_string("/proc/sys/kernel/random/boot_id")?)
    }

    fn open_in_boot(folder: &Path, boot: String) -> anyhow::Result<Self> {
        create_private_folder(folder)?;
        let stored = match fs::read(folder.join(FILE)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            bytes => codec::decode::<Self>(&bytes?).ok(),
        };
        let inode = || fs::metadata(folder).map(|found| found.ino());
        if let Some(epoch) =
            stored.filter(|it| it.boot == boot && inode().is_ok_and(|inode| inode == it.inode))
        {
            return Ok(epoch);
        }
        fs::remove_dir_all(folder)?;
        create_private_folder(folder)?;
        let mut epoch = Self { boot, inode: inode()?, journal: 0, secret: random() };
        epoch.rename_journal(folder)?;
        Ok(epoch)
    }

    /// Makes the leader count every open ticket as lost.
    pub fn rename_journal(&mut self, folder: &Path) -> anyhow::Result<()> {
        self.journal = u64::from_be_bytes(random());
        Ok(files::write_atomically(&folder.join(FILE), &codec::encode(self), files::PRIVATE)?)
    }

    /// What [`Claim::seal`] must be for a runner of `account`. A runner cannot work it out, so it
    /// cannot speak for another account's ticket.
    pub fn seal(&self, claim: &Claim, account: Option<&str>) -> u64 {
        self.derive(("seal", claim.ticket, claim.lane, claim.job, account))
    }

    pub fn mark(&self, slot: Slot) -> Mark {
        Mark::new(self.derive(("mark", slot)))
    }

    /// Keeps this agent's cgroups apart from those of others on the machine.
    pub fn cgroup_prefix(&self) -> String {
        format!("muster-{:016x}", self.derive("cgroup"))
    }

    fn derive(&self, purpose: impl Encode<()>) -> u64 {
        let Digest(hash) = Digest::of(&codec::encode(&(Digest(self.secret), purpose)));
        u128::from_be_bytes(hash) as u64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn journals_last_until_a_reboot_or_a_wipe() {
        let data = tempfile::tempdir().unwrap();
        let folder = data.path().join("runners");
        let journal = |boot: &str| Epoch::open_in_boot(&folder, boot.into()).unwrap().journal;

        let first = journal("a");
        fs::create_dir(folder.join("0")).unwrap();
        assert_eq!(journal("a"), first);
        assert!(folder.join("0").exists());

        let rebooted = journal("b");
        assert_ne!(rebooted, first);
        assert!(!folder.join("0").exists());

        fs::remove_dir_all(&folder).unwrap();
        assert_ne!(journal("b"), rebooted);
    }
}
