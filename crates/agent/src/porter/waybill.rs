//! The note of one scratch folder, from which a later agent can send its outputs back or clear it away.
//!
//! Like a runner's journal it is never synced: after a reboot every open ticket is lost anyway.

use std::{
    fs::{self, DirBuilder, Permissions},
    io,
    os::unix::fs::{DirBuilderExt, PermissionsExt},
    path::{Path, PathBuf},
};

use minicbor::{Decode, Encode};
use muster_client::random;
use muster_link::agent::Task;
use muster_model::{GroupId, LaneId, OsText, Ticket, codec, files::Staging};

use super::scratch::{self, Space};
use crate::os::create_private_folder;

/// How far the folder has come is in the note's name, since renaming works on a full disk.
const READY: &str = "ready";
const SPENT: &str = "spent";

#[derive(Clone, Debug, Encode, Decode)]
pub struct Waybill {
    #[n(0)]
    pub ticket: Ticket,
    #[n(1)]
    pub lane: LaneId,
    #[n(2)]
    pub group: GroupId,
    #[n(3)]
    pub index: u32,
    #[n(4)]
    pub account: String,
    #[n(5)]
    pub staging: Staging,
    /// The agent's own folder around the task's, which keeps the task from replacing that.
    #[n(6)]
    wrapper: OsText,
    /// Where the note is.
    #[cbor(skip)]
    file: PathBuf,
}

impl Waybill {
    /// Makes an empty scratch folder for `task`, after its note, so that none is ever forgotten.
    pub fn issue(task: &Task, space: &Space) -> io::Result<Self> {
        let (launch, name) = (&task.recipe().launch, format!("muster-{:016x}", u64::from_be_bytes(random())));
        let wrapper = space.parent.join(&name);
        let waybill = Self {
            ticket: task.ticket,
            lane: task.lane(),
            group: launch.group,
            index: task.index(),
            account: launch.account.clone(),
            staging: launch.staging.as_deref().cloned().unwrap_or_default(),
            wrapper: wrapper.clone().into_os_string().into(),
            file: space.waybills.join(name),
        };
        let make = || {
            fs::write(&waybill.file, codec::encode(&waybill))?;
            DirBuilder::new().mode(0o700).create(&wrapper)?;
            fs::set_permissions(&wrapper, Permissions::from_mode(0o711))?;
            create_private_folder(&waybill.scratch())
        };
        let named =
            |error: io::Error| io::Error::new(error.kind(), format!("{}: {error}", wrapper.display()));
        make().inspect_err(|_| waybill.clone().clear()).map_err(named).map(|()| waybill)
    }

    pub fn all_in(folder: &Path) -> io::Result<Vec<Self>> {
        create_private_folder(folder)?;
        let mut all = Vec::new();
        for entry in fs::read_dir(folder)? {
            let file = entry?.path();
            match codec::decode::<Self>(&fs::read(&file)?) {
                Ok(waybill) => all.push(Self { file, ..waybill }),
                Err(_) => fs::remove_file(file)?,
            }
        }
        Ok(all)
    }

    /// The folder that the task runs in.
    pub fn scratch(&self) -> PathBuf {
        Path::new(self.wrapper.as_os_str()).join("scratch")
    }

    /// Whether the folder is laid out, and has not been sent back.
    pub fn is_ready(&self) -> bool {
        self.file.extension().is_some_and(|stage| stage == READY)
    }

    pub fn mark_ready(&mut self) -> io::Result<()> {
        self.mark(READY)
    }

    /// From here on no agent takes the folder for whole.
    pub fn mark_spent(&mut self) {
        if self.mark(SPENT).is_err() {
            let _ = fs::remove_file(&self.file);
        }
    }

    /// Removes the folder, and then the note. What is left is found again by the next agent. This blocks.
    pub fn clear(self) {
        match scratch::remove(self.wrapper.as_os_str().as_ref()) {
            Ok(()) => drop(fs::remove_file(&self.file)),
            Err(error) => {
                tracing::warn!(event = "scratch_not_removed", "cannot remove {}: {error}", self.wrapper)
            }
        }
    }

    fn mark(&mut self, stage: &str) -> io::Result<()> {
        let file = self.file.with_extension(stage);
        fs::rename(&self.file, &file).map(|()| self.file = file)
    }
}
