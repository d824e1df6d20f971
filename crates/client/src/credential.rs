//! The caller's token, and where it is looked for.

use std::{
    env, io,
    path::{Path, PathBuf},
};

use muster_model::{Fingerprint, Token};

use crate::{ClusterFile, Error, configuration_folder, files, saved_text};

/// The name of the token's file, beside the cluster file.
pub const TOKEN_FILE: &str = "muster.token";
/// Holds a token.
pub const TOKEN_VARIABLE: &str = "MUSTER_TOKEN";

/// A token and the file that it came from.
#[derive(Clone, Debug)]
pub(crate) struct Credential {
    pub token: Token,
    pub file: Option<PathBuf>,
}

/// Reads the token in the file at `path`.
pub fn read_token(path: &Path) -> Result<Token, Error> {
    let text = saved_text::file(path, 4096).map_err(Error::file("read the token", path))?;
    text.parse().map_err(|fault| Error::Setup(format!("{}: {fault}", path.display())))
}

/// Saves a token where only this account can read it.
pub fn save_token(path: &Path, token: &Token) -> Result<(), Error> {
    files::write_atomically(path, format!("{token}\n").as_bytes(), files::PRIVATE)
}

impl Credential {
    /// The first credential in the look-up order.
    pub fn find(cluster_file: &ClusterFile) -> Result<Self, Error> {
        if let Some(text) = env::var_os(TOKEN_VARIABLE).filter(|text| !text.is_empty()) {
            return match text.to_string_lossy().parse() {
                Ok(token) => Ok(Self { token, file: None }),
                Err(fault) => Err(Error::Setup(format!("{TOKEN_VARIABLE}: {fault}"))),
            };
        }
        // With its own token, a stranger's folder could draw this user's jobs to the stranger's cluster.
        let beside = (!cluster_file.stumbled_on).then(|| cluster_file.path.with_file_name(TOKEN_FILE));
        let saved = configuration_folder().map(|folder| folder.join(TOKEN_FILE));
        for file in [beside, saved].into_iter().flatten() {
            match Self::read(file) {
                // A shared cluster file may lie beside an admin's token that is not for this account.
                Err(Error::File { cause, .. })
                    if matches!(cause.kind(), io::ErrorKind::NotFound | io::ErrorKind::PermissionDenied) => {}
                found => return found,
            }
        }
        let hint = if cluster_file.stumbled_on {
            " A token in the working folder is used only if the cluster file is named, as by --cluster-file."
        } else {
            ""
        };
        Err(Error::Setup(format!(
            "there is no token for the cluster in {}: ask an admin for an invite and run `muster login`, or set \
             {TOKEN_VARIABLE}.{hint}",
            cluster_file.path.display()
        )))
    }

    pub fn read(file: PathBuf) -> Result<Self, Error> {
        Ok(Self { token: read_token(&file)?, file: Some(file) })
    }

    /// Pins the authority that a server has announced under the one pinned until now.
    pub fn pin(&mut self, authority: Fingerprint) {
        let old = self.token;
        if authority == old.authority {
            return;
        }
        self.token.authority = authority;
        if let Some(file) = &self.file
            && read_token(file).is_ok_and(|saved| saved == old)
            && let Err(error) = save_token(file, &self.token)
        {
            tracing::warn!(event = "authority_not_saved", %error, "the cluster has a new certificate authority, which could not be saved: {error}");
        }
    }
}
