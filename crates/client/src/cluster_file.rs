//! The file that holds a cluster's connection string, and where it is looked for.

use std::{
    env,
    path::{Path, PathBuf},
};

use muster_model::{ConnectionString, limits};

use crate::{Error, files, saved_text};

/// The cluster file's usual name.
pub const CLUSTER_FILE: &str = "muster.cluster";
/// Names the cluster file.
pub const CLUSTER_FILE_VARIABLE: &str = "MUSTER_CLUSTER_FILE";
const SYSTEM_FOLDER: &str = "/etc/muster";

/// Where `muster login` saves the cluster file and the token.
pub fn configuration_folder() -> Option<PathBuf> {
    files::user_folder("XDG_CONFIG_HOME", ".config")
}

/// A cluster file as it was read.
#[derive(Clone, Debug)]
pub struct ClusterFile {
    /// Where it is.
    pub path: PathBuf,
    /// What it says.
    pub connection: ConnectionString,
    /// Whether it was merely found in the working folder, which may be a stranger's.
    pub(crate) stumbled_on: bool,
}

impl ClusterFile {
    /// The path given by `flag` or else by the variable, if either gives one.
    pub(crate) fn named(flag: Option<&Path>) -> Option<PathBuf> {
        flag.map(PathBuf::from).or_else(|| env::var_os(CLUSTER_FILE_VARIABLE).map(PathBuf::from))
    }

    /// Reads the first cluster file in the look-up order. One that is named is final, even if missing.
    pub fn find(flag: Option<&Path>) -> Result<Self, Error> {
        if let Some(path) = Self::named(flag) {
            if path.as_os_str().is_empty() {
                return Err(Error::Setup(format!("{CLUSTER_FILE_VARIABLE} is set, but to nothing")));
            }
            return Self::read(&path);
        }
        let folders = [Some(".".into()), configuration_folder(), Some(SYSTEM_FOLDER.into())];
        let places: Vec<PathBuf> =
            folders.into_iter().flatten().map(|folder| folder.join(CLUSTER_FILE)).collect();
        match places.iter().position(|place| place.symlink_metadata().is_ok()) {
            Some(found) => Ok(Self { stumbled_on: found == 0, ..Self::read(&places[found])? }),
            None => {
                let places: Vec<_> = places.iter().map(|place| place.display().to_string()).collect();
                Err(Error::NoClusterFile { searched: places.join(" or ") })
            }
        }
    }

    /// Reads the cluster file at `path`.
    pub fn read(path: &Path) -> Result<Self, Error> {
        let text = saved_text::file(path, limits::CLUSTER_FILE_BYTES)
            .map_err(Error::file("read the cluster file", path))?;
        match text.parse() {
            Ok(connection) => Ok(Self { path: path.into(), connection, stumbled_on: false }),
            Err(fault) => {
                Err(Error::Setup(format!("the cluster file {} is not valid: {fault}", path.display())))
            }
        }
    }

    /// Writes a cluster file.
    pub fn write(path: &Path, connection: &ConnectionString) -> Result<(), Error> {
        let text =
            format!("# Muster writes this file, and rewrites it when the servers change.\n{connection}\n");
        files::write_atomically(path, text.as_bytes(), files::PUBLIC)
    }
}
