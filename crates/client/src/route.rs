//! The way to the leader.

use std::{ffi::OsString, sync::Mutex};

use muster_model::{ConnectionString, Fingerprint, Token};

use crate::{
    connection::{Connection, Miss},
    credential::Credential,
};

/// Where requests go.
#[derive(Debug)]
pub(crate) enum Route {
    /// Straight to the servers.
    Servers { connection: ConnectionString, credential: Mutex<Credential> },
    /// Through the socket of the agent that runs this process's job.
    Agent(OsString),
}

impl Route {
    pub fn token(&self) -> Option<Token> {
        match self {
            Self::Servers { credential, .. } => Some(credential.lock().expect("no panic").token),
            Self::Agent(_) => None,
        }
    }

    pub fn pin(&self, authority: Fingerprint) {
        if let Self::Servers { credential, .. } = self {
            credential.lock().expect("no panic").pin(authority);
        }
    }

    pub async fn connect(&self) -> Result<Connection, Miss> {
        match self {
            Self::Servers { connection, credential } => {
                let authority = credential.lock().expect("no panic").token.authority;
                Connection::to_server(&connection.addresses()[0], authority).await
            }
            Self::Agent(socket) => Connection::to_agent(socket).await,
        }
    }
}
