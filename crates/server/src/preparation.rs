//! Getting a data folder ready to run from: by founding, joining or restoring a cluster, or by
//! setting damaged files aside. Each step is noted in the settings first, so a crash at any point is
//! mended by the next start.

use std::{fs, io, path::Path};

use anyhow::{Context as _, Result, bail};
use muster_client::{CLUSTER_FILE, Client, ClusterFile, DEFAULT_CONNECT_TIMEOUT, Error, files, save_token};
use muster_model::{Invite, api::Role};

use crate::{
    Config,
    cluster::{
        backup,
        joining::{SERVER_TOKEN_FILE, client_of, fetch_keys},
    },
    history::HISTORY_FILE,
    keys::Keys,
    raft::{self, LOG_FOLDER, LogStore},
    replica::SharedReplica,
    settings::{Settings, Standing},
};

/// What a server runs from.
pub(crate) struct Storage {
    pub keys: Keys,
    pub replica: SharedReplica,
    pub log: LogStore,
}

fn refuse(why: String) -> anyhow::Error {
    Error::Setup(why).into()
}

/// Does what `config` asks of the folder, and what an earlier start left undone.
pub(crate) async fn prepare(folder: &Path, config: &Config, settings: &mut Settings) -> Result<Storage> {
    let shown = folder.display();
    match (settings.standing, &config.join, &config.restore) {
        (Standing::Blank, Some(invite), _) => accept(folder, invite, settings).await?,
        (Standing::Blank | Standing::Restoring, _, Some(source)) => {
            settings.advance(folder, Standing::Restoring)?;
            backup::restore(folder, source, settings)
                .await
                .map_err(|error| refuse(format!("cannot restore {}: {error:#}", source.display())))?;
            settings.advance(folder, Standing::Member)?;
        }
        (_, _, Some(_)) => {
            return Err(refuse(format!("{shown} holds a cluster already; restore into an empty folder")));
        }
        (Standing::Restoring, ..) => {
            return Err(refuse(format!("the restore into {shown} did not finish; give --restore again")));
        }
        (Standing::Blank, ..) if settings.no_vote => {
            return Err(refuse("a server that does not vote needs a cluster to --join".into()));
        }
        (Standing::Blank, ..) => settings.advance(folder, Standing::Founding)?,
        (_, Some(invite), _)
            if known_cluster(folder).is_none_or(|file| file.connection.is_foreign_to(&invite.connection)) =>
        {
            return Err(refuse(format!(
                "{shown} belongs to another cluster than this invite; join with an empty folder"
            )));
        }
        (Standing::Member, Some(invite), _) if is_left_out(folder, invite, settings) => {
            return Err(refuse(format!(
                "the server in {shown} is no longer in its cluster; join with an empty folder"
            )));
        }
        _ => settings.save(folder)?,
    }
    if settings.standing == Standing::Member {
        match open(folder, settings).await {
            Err(error) if is_damage(&error) && has_peers(folder, settings) => {
                tracing::error!(
                    event = "storage_damaged",
                    "{error:#}; setting the files aside, to join again and copy them from the other servers"
                );
                settings.advance(folder, Standing::Discarding)?;
            }
            opened => return opened,
        }
    }
    if settings.standing == Standing::Discarding {
        set_aside(folder, settings.id)
            .with_context(|| format!("cannot set the damaged files in {shown} aside"))?;
        // It has forgotten its votes and what it acknowledged, so it must not pass for its old self.
        settings.id = Settings::new_id();
        settings.advance(folder, Standing::Joining)?;
    }
    open(folder, settings).await
}

async fn accept(folder: &Path, invite: &Invite, settings: &mut Settings) -> Result<()> {
    let (token, identity) = Client::redeem(invite, Role::Server, DEFAULT_CONNECT_TIMEOUT).await?;
    let client = Client::new(identity.connection.clone(), token);
    fetch_keys(&client, &settings.application()?).await?.save(folder)?;
    save_token(&folder.join(SERVER_TOKEN_FILE), &token)?;
    ClusterFile::write(&folder.join(CLUSTER_FILE), &identity.connection)?;
    settings.advance(folder, Standing::Joining)
}

async fn open(folder: &Path, settings: &Settings) -> Result<Storage> {
    let keys = match (Keys::load(folder)?, known_cluster(folder)) {
        (Some(keys), _) => keys,
        (None, _) if settings.standing == Standing::Founding => Keys::generate()?,
        (None, Some(file)) if has_peers(folder, settings) => {
            fetch_keys(&client_of(folder, file.connection, None)?, &settings.application()?).await?
        }
        (None, _) => bail!("the keys are missing from {}; restore a backup", folder.display()),
    };
    let replica = SharedReplica::open(folder)?;
    let log = LogStore::open(&folder.join(LOG_FOLDER))?;
    let applied = replica.read().applied.last_log_id;
    if let Err(error) = raft::check_whole(&log, applied, settings.standing == Standing::Member) {
        log.close().await;
        return Err(error).with_context(|| format!("cannot start from {}", folder.display()));
    }
    Ok(Storage { keys, replica, log })
}

pub(crate) fn known_cluster(folder: &Path) -> Option<ClusterFile> {
    ClusterFile::read(&folder.join(CLUSTER_FILE)).ok()
}

/// Whether the newer of the folder's string and the invite's leaves this voter out.
fn is_left_out(folder: &Path, invite: &Invite, settings: &Settings) -> bool {
    let Some(ClusterFile { connection: own, .. }) = known_cluster(folder) else { return false };
    let newest = if invite.connection.supersedes(&own) { &invite.connection } else { &own };
    let is_absent = settings.address().is_ok_and(|address| !newest.addresses().contains(&address));
    newest.epoch() > own.epoch() || (is_absent && !settings.no_vote)
}

fn has_peers(folder: &Path, settings: &Settings) -> bool {
    let own = settings.address().ok();
    known_cluster(folder)
        .is_some_and(|file| file.connection.addresses().iter().any(|address| Some(address) != own.as_ref()))
}

fn is_damage(error: &anyhow::Error) -> bool {
    let is_invalid = |error: &io::Error| error.kind() == io::ErrorKind::InvalidData;
    error.chain().any(|cause| match (cause.downcast_ref(), cause.downcast_ref()) {
        (Some(error), _) => is_invalid(error),
        (_, Some(redb::DatabaseError::Storage(redb::StorageError::Io(error)))) => is_invalid(error),
        (_, Some(redb::DatabaseError::Storage(redb::StorageError::Corrupted(_)))) => true,
        _ => false,
    })
}

/// Nothing is deleted: if the other servers turn out to be gone too, these files are all there is.
fn set_aside(folder: &Path, id: u64) -> io::Result<()> {
    let aside = folder.join(format!("damaged-{id}"));
    fs::create_dir_all(&aside)?;
    for name in [LOG_FOLDER, HISTORY_FILE].into_iter().filter(|name| folder.join(name).exists()) {
        fs::rename(folder.join(name), aside.join(name))?;
    }
    files::sync_folder(&aside).and_then(|()| files::sync_folder(folder))
}
