//! Published apps.

use minicbor::{Decode, Encode};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::{Build, Timestamp};

/// A new version of an app, which is made if new. What is absent of the app's settings stays.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Publication {
    /// The version. Publishing the newest for its kind of node again changes nothing.
    #[n(0)]
    pub build: Build,
    /// Whether each node runs one task of the app outside its cpu count, and no more.
    #[n(1)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub non_cpu_intensive: Option<bool>,
}

/// An app.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct AppView {
    /// Its name.
    pub name: String,
    /// Whether all of its versions are beta.
    pub beta: bool,
    /// Whether each node runs one task of it outside its cpu count, and no more.
    pub non_cpu_intensive: bool,
    /// Its versions, oldest first.
    pub versions: Vec<VersionView>,
}

/// A version of an app.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct VersionView {
    /// Its number, from 1.
    pub version: u32,
    /// When it was published.
    pub published: Timestamp,
    /// Whether a later one has taken its place on every node.
    pub superseded: bool,
    /// What it runs, and where.
    pub build: Build,
}

/// What to remove of an app.
#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(default, deny_unknown_fields)]
pub struct RemoveAppQuery {
    /// Only this version.
    pub version: Option<u32>,
}
