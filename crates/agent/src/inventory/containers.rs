//! The node's container runtimes.

use std::{env, path::PathBuf, str::FromStr};

use minicbor::{Decode, Encode};
use muster_model::{APPTAINER_LABEL, CONTAINERS_LABEL, Environment, Image, OsText, ParseError};
use rustix::fs::{Access, access};

use crate::settings::Settings;

/// The agent's variables that a runtime gets, by the starts of their names: how it finds its helpers, its
/// settings and its registries.
const OF_THE_NODE: [&str; 8] =
    ["PATH", "CONTAINERS_", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "no_proxy"];
/// The same, of those that make sense only for the agent's own account.
const OF_THE_ACCOUNT: [&str; 5] = ["HOME", "TMPDIR", "XDG_", "APPTAINER_", "REGISTRY_AUTH_FILE"];

/// Which runtimes a node is to use.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode)]
#[cbor(index_only)]
pub enum Containers {
    /// Those on the agent's `PATH`.
    #[default]
    #[n(0)]
    Auto,
    /// Only Podman.
    #[n(1)]
    Podman,
    /// Only Apptainer.
    #[n(2)]
    Apptainer,
    /// None.
    #[n(3)]
    None,
}

impl FromStr for Containers {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        match text {
            "auto" => Ok(Self::Auto),
            "podman" => Ok(Self::Podman),
            "apptainer" => Ok(Self::Apptainer),
            "none" => Ok(Self::None),
            _ => Err(ParseError("write auto, podman, apptainer or none".into())),
        }
    }
}

/// The runtimes that were found, and the variables to run them with.
#[derive(Clone, Debug, Default, Encode, Decode)]
pub struct Runtimes {
    #[n(0)]
    pub podman: Option<OsText>,
    #[n(1)]
    pub apptainer: Option<OsText>,
    #[n(2)]
    pub variables: Environment,
}

impl Runtimes {
    /// Fails if a runtime that was asked for by name is missing.
    pub fn find(settings: &Settings, switches_accounts: bool) -> Result<Self, ParseError> {
        // No runtime works inside a volunteer's sandbox.
        let choice = if settings.wishes.volunteer {
            Containers::None
        } else {
            settings.containers.unwrap_or_default()
        };
        let look_for = |name: &str, own| match on_path(name) {
            None if choice == own => {
                Err(ParseError(format!("--containers {name}: there is no {name} on the PATH")))
            }
            found => Ok(found.filter(|_| [own, Containers::Auto].contains(&choice))),
        };
        let own_account = if switches_accounts { &[][..] } else { &OF_THE_ACCOUNT };
        let is_passed =
            |name: &OsText| OF_THE_NODE.iter().chain(own_account).any(|it| name.0.starts_with(it.as_bytes()));
        let variables = env::vars_os().map(|(name, value)| (OsText::from(name), OsText::from(value)));
        Ok(Self {
            podman: look_for("podman", Containers::Podman)?,
            apptainer: look_for("apptainer", Containers::Apptainer)?,
            variables: Environment(variables.filter(|(name, _)| is_passed(name)).collect()),
        })
    }

    /// The labels by which the fit test knows of them.
    pub fn labels(&self) -> impl Iterator<Item = (String, String)> + use<> {
        let any = self.podman.as_ref().or(self.apptainer.as_ref()).map(|_| CONTAINERS_LABEL);
        let keys = any.into_iter().chain(self.apptainer.as_ref().map(|_| APPTAINER_LABEL));
        keys.map(|key| (key.into(), Image::PRESENT.into()))
    }
}

fn on_path(name: &str) -> Option<OsText> {
    let is_program =
        |path: &PathBuf| path.is_absolute() && path.is_file() && access(path, Access::EXEC_OK).is_ok();
    let found = env::split_paths(&env::var_os("PATH")?).map(|folder| folder.join(name)).find(is_program);
    found.map(|path| path.into_os_string().into())
}
