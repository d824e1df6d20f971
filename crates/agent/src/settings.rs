//! What an agent is told at its start, and remembers for the next.

use std::{
    collections::BTreeMap,
    fs, io,
    path::{Path, PathBuf},
};

use anyhow::{Context, ensure};
use minicbor::{Decode, Encode};
use muster_client::{
    CLUSTER_FILE, Client, ClusterFile, DEFAULT_CONNECT_TIMEOUT, TOKEN_FILE, files, read_token,
};
use muster_model::{Cpus, Invite, Labels, OsText, Size, Span, Wishes, api::Role, codec};

use crate::inventory::{self, Containers, Declaration, Offer};

const FILE: &str = "settings";
const DEFAULT_OUTPUT_LIMIT: Size = Size(1 << 30);

/// How to start an agent. What is given is remembered, so a restart needs only `data`.
#[derive(Clone, Debug, Default)]
pub struct Config {
    /// The data folder.
    pub data: PathBuf,
    /// The invite to join by. It is ignored if the folder has already joined that cluster.
    pub join: Option<Invite>,
    /// The node's name. By default it is the host name at the first start.
    pub name: Option<String>,
    /// The cpus to offer. By default they are detected at each start.
    pub cpus: Option<Cpus>,
    /// The memory to offer. By default it is detected at each start.
    pub memory: Option<Size>,
    /// The most that is captured of one stream of one attempt. By default 1 GiB.
    pub output_limit: Option<Size>,
    /// Named resources to offer. Those of other names stay as they were.
    pub resources: Vec<Declaration>,
    /// Labels to set, or with an empty value to remove. Those of other keys stay as they were.
    pub labels: Labels,
    /// How gang members on other nodes reach this one. By default, or if empty, by its address on the
    /// way to the leader.
    pub host: Option<String>,
    /// How many workers of services it may run. By default one for each cpu, and at least four.
    pub slots: Option<u32>,
    /// The container runtimes that it uses. By default, those that it finds.
    pub containers: Option<Containers>,
    /// Whether, as a volunteer, it runs tasks with no sandbox. By default not.
    pub no_sandbox: Option<bool>,
    /// When it leaves by itself.
    pub stay: crate::Stay,
    /// Its room for staged tasks' files.
    pub storage: Storage,
    /// What its owner chooses about the work that it takes.
    pub choices: Choices,
}

/// Changes to a node's room for files. What is absent stays.
#[derive(Clone, Debug, Default)]
pub struct Storage {
    /// The folder that scratch folders are made in.
    pub scratch: Option<PathBuf>,
    /// The scratch space to offer. By default, what is free at each start.
    pub disk: Option<Size>,
    /// The budget of the cache of inputs. By default a tenth of the free disk, and 50 GiB at most.
    pub cache: Option<Size>,
}

/// Changes to a node's [`Wishes`]. What is absent stays.
#[derive(Clone, Debug, Default)]
pub struct Choices {
    /// The apps that it runs, in place of those chosen before. An empty name alone means any work.
    pub apps: Vec<String>,
    /// Whether it runs other work when those have none for it.
    pub fallback: Option<bool>,
    /// Whether it runs beta apps and versions.
    pub beta: Option<bool>,
    /// How much work it holds for each cpu.
    pub buffer: Option<Span>,
}

impl Choices {
    fn apply_to(&self, wishes: &mut Wishes) {
        if !self.apps.is_empty() {
            wishes.apps = self.apps.iter().filter(|app| !app.is_empty()).cloned().collect();
        }
        wishes.fallback = self.fallback.unwrap_or(wishes.fallback);
        wishes.beta = self.beta.unwrap_or(wishes.beta);
        wishes.buffer = self.buffer.unwrap_or(wishes.buffer);
    }
}

#[derive(Debug, Default, PartialEq, Eq, Encode, Decode)]
pub(crate) struct Settings {
    #[n(0)]
    pub name: String,
    #[n(1)]
    pub cpus: Option<Cpus>,
    #[n(2)]
    pub memory: Option<Size>,
    #[n(3)]
    output_limit: Option<Size>,
    #[cbor(n(4), default)]
    pub resources: BTreeMap<String, Offer>,
    #[cbor(n(5), default)]
    pub labels: Labels,
    #[n(6)]
    pub host: Option<String>,
    #[n(7)]
    pub slots: Option<u32>,
    #[n(32)]
    pub scratch: Option<OsText>,
    #[n(33)]
    pub disk: Option<Size>,
    #[n(34)]
    pub cache: Option<Size>,
    /// Whether it is a volunteer's is known from [`join`] on.
    #[cbor(n(36), default)]
    pub wishes: Wishes,
    #[n(44)]
    pub containers: Option<Containers>,
    #[n(45)]
    pub no_sandbox: Option<bool>,
}

impl Settings {
    /// What `config` gives, and for the rest what `folder` remembers.
    pub fn resolve(config: &Config, folder: &Path) -> anyhow::Result<Self> {
        let path = folder.join(FILE);
        let old = match fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                Self { name: inventory::host_name(), ..Self::default() }
            }
            bytes => codec::decode(&bytes.with_context(|| format!("cannot read {}", path.display()))?)
                .with_context(|| format!("{} is damaged", path.display()))?,
        };
        let scratch = config.storage.scratch.as_ref().map(std::path::absolute).transpose()?;
        let mut settings = Self {
            scratch: scratch.map(|folder| folder.into_os_string().into()).or(old.scratch),
            disk: config.storage.disk.or(old.disk),
            cache: config.storage.cache.or(old.cache),
            name: config.name.clone().unwrap_or(old.name),
            cpus: config.cpus.or(old.cpus),
            memory: config.memory.or(old.memory),
            slots: config.slots.or(old.slots),
            containers: config.containers.or(old.containers),
            no_sandbox: config.no_sandbox.or(old.no_sandbox),
            output_limit: config.output_limit.or(old.output_limit),
            host: config.host.clone().or(old.host).filter(|host| !host.is_empty()),
            ..old
        };
        for Declaration { name, offer } in config.resources.iter().cloned() {
            settings.resources.remove(&name);
            settings.resources.extend(offer.map(|offer| (name, offer)));
        }
        config.choices.apply_to(&mut settings.wishes);
        settings.labels.extend(config.labels.clone());
        settings.labels.retain(|_, value| !value.is_empty());
        Ok(settings)
    }

    pub fn remember(&self, folder: &Path) -> anyhow::Result<()> {
        Ok(files::write_atomically(&folder.join(FILE), &codec::encode(self), files::PUBLIC)?)
    }

    fn check_wishes(&self) -> Result<(), muster_client::Error> {
        self.wishes.check().map_err(|fault| muster_client::Error::Setup(fault.0))
    }

    pub fn output_limit(&self) -> Size {
        self.output_limit.unwrap_or(DEFAULT_OUTPUT_LIMIT)
    }
}

/// Whether the agent of the folder `data` has joined a cluster.
pub fn has_joined(data: &Path) -> bool {
    data.join(CLUSTER_FILE).exists()
}

/// Drops the token of a node that has left, so that its folder can join anew.
pub(crate) fn forget_cluster(folder: &Path) -> io::Result<()> {
    [CLUSTER_FILE, TOKEN_FILE].iter().try_for_each(|file| fs::remove_file(folder.join(file)))
}

/// A client for the cluster of `folder`, which joins by `invite` if it has none yet.
pub(crate) async fn join(
    invite: Option<&Invite>,
    folder: &Path,
    settings: &mut Settings,
) -> anyhow::Result<Client> {
    let shown = folder.display();
    if !has_joined(folder) {
        let invite = invite.with_context(|| {
            format!("the data folder {shown} has not joined a cluster: give --join an invite from `muster invite agent`")
        })?;
        let (token, identity) = Client::redeem(invite, Role::Agent, DEFAULT_CONNECT_TIMEOUT).await?;
        settings.wishes.volunteer = identity.role == Role::Volunteer;
        settings.check_wishes()?;
        // Before the token, so that no start finds a volunteer's token without knowing what it is.
        settings.remember(folder)?;
        Client::save(folder, &identity.connection, &token)?;
    } else if let Some(invite) = invite {
        let joined = ClusterFile::read(&folder.join(CLUSTER_FILE))?.connection;
        // The id changes with the servers and the authority when it is rotated, so either will do.
        let authority = read_token(&folder.join(TOKEN_FILE))?.authority;
        ensure!(
            joined.id() == invite.connection.id() || authority == invite.pass.authority,
            "the data folder {shown} belongs to the cluster {joined}, and the invite is for another, {}: \
             give each cluster's agent its own folder",
            invite.connection
        );
    }
    settings.check_wishes()?;
    Ok(Client::in_folder(folder)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_was_given_is_remembered_until_it_is_given_again() {
        let folder = tempfile::tempdir().unwrap();
        let start = |config: Config| {
            let settings = Settings::resolve(&config, folder.path()).unwrap();
            settings.remember(folder.path()).unwrap();
            (settings.name, settings.cpus, settings.memory)
        };
        start(Config { name: Some("a".into()), cpus: Some(Cpus(8000)), ..Config::default() });
        assert_eq!(start(Config::default()), ("a".into(), Some(Cpus(8000)), None));
        assert_eq!(
            start(Config { cpus: Some(Cpus::ONE), ..Config::default() }),
            ("a".into(), Some(Cpus::ONE), None)
        );
    }
}
