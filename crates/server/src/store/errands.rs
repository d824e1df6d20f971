//! What servers ask of each other about blocks. It goes over HTTP, so Raft's thread never carries any.

use std::{io, time::Duration};

use axum::http::{Request, header};
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use minicbor::{Decode, Encode, bytes::ByteSlice};
use muster_client::{Connection, read_token, tls};
use muster_model::{
    Address,
    api::{Problem, ProblemCode, path::SERVER_FILES},
    codec,
    files::{Bundle, Checksum, Space},
};
use parking_lot::Mutex;
use tokio::time::timeout;

use crate::{cluster::joining::SERVER_TOKEN_FILE, context::Context, replica::internal};

/// Connections to other servers that are kept between errands.
const IDLE_CONNECTIONS: usize = 32;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, Debug, Encode, Decode)]
pub(crate) enum Errand<'a> {
    /// Send this block.
    #[n(0)]
    Read(#[n(0)] Space, #[n(1)] Checksum),
    /// Sync this block, which the sender has checked.
    #[n(1)]
    Keep(#[n(0)] Space, #[n(1)] Checksum, #[b(2)] &'a ByteSlice),
    /// Sync all of this bundle, fetching what is missing. Its root may come along.
    #[n(2)]
    Secure(#[n(0)] Bundle, #[b(1)] Option<&'a ByteSlice>),
}

#[derive(Default)]
pub(super) struct Lines(Mutex<Vec<(Address, Connection)>>);

impl Errand<'_> {
    pub(super) fn encode(self) -> Bytes {
        codec::encode(&self).into()
    }
}

impl Context {
    /// Does the errand that `bytes` hold, for a server that may have a vote or not.
    pub async fn run_errand(&self, bytes: Bytes, is_for_voter: bool) -> Result<Bytes, Problem> {
        match codec::decode(&bytes).map_err(|fault| ProblemCode::Invalid.because(fault))? {
            Errand::Read(space, checksum) => {
                let missing = || ProblemCode::NotFound.because("this server lacks the block");
                return self.own_block(space, checksum).await?.ok_or_else(missing);
            }
            _ if !is_for_voter => {
                return Err(ProblemCode::Forbidden.because("only a voting server may ask that"));
            }
            Errand::Keep(space, checksum, block) => {
                self.keep_block(space, checksum, bytes.slice_ref(block)).await?
            }
            Errand::Secure(bundle, root) => {
                self.secure(bundle, root.map(|root| bytes.slice_ref(root))).await?
            }
        }
        Ok(Bytes::new())
    }

    /// Has another server do an encoded errand.
    pub(super) async fn send_errand(
        &self,
        id: u64,
        errand: Bytes,
        patience: Duration,
    ) -> Result<Bytes, Problem> {
        let seat = self.consensus.members().remove(&id);
        let address = seat.ok_or_else(|| ProblemCode::Unavailable.because("a server has left"))?.address;
        let token =
            read_token(&self.folder.join(SERVER_TOKEN_FILE)).map_err(|error| internal(error.into()))?;
        let request = Request::post(format!("{SERVER_FILES}/{id}"))
            .header(header::HOST, tls::SERVER_NAME)
            .header(header::AUTHORIZATION, format!("Bearer {token}"))
            .body(Full::new(errand))
            .expect("a token is plain text");
        let answer = timeout(patience, self.exchange(&address, request)).await;
        let unreached = |why: &dyn std::fmt::Display| {
            ProblemCode::Unavailable.because(format!("the server at {address} cannot help with files: {why}"))
        };
        match answer
            .unwrap_or_else(|_| Err(io::ErrorKind::TimedOut.into()))
            .map_err(|error| unreached(&error))?
        {
            Ok(bytes) => Ok(bytes),
            // It has yet to hear of this server, which is nothing to do with whoever is being served.
            Err(Problem { code: ProblemCode::Unauthenticated, message }) => Err(unreached(&message)),
            Err(problem) => Err(problem),
        }
    }

    async fn exchange(
        &self,
        address: &Address,
        request: Request<Full<Bytes>>,
    ) -> io::Result<Result<Bytes, Problem>> {
        let lines = &self.store.lines.0;
        let idle = {
            let mut lines = lines.lock();
            lines.retain(|(_, connection)| connection.is_open());
            lines.iter().position(|(other, _)| other == address).map(|at| lines.swap_remove(at).1)
        };
        let mut connection = match idle {
            Some(connection) => connection,
            None => {
                timeout(CONNECT_TIMEOUT, Connection::to_server(address, self.keyring.trusted())).await??
            }
        };
        let (head, body) = connection.send(request).await?.into_parts();
        let body = body.collect().await.map_err(io::Error::other)?.to_bytes();
        let mut lines = lines.lock();
        if lines.len() < IDLE_CONNECTIONS {
            lines.push((address.clone(), connection));
        }
        Ok(if head.status.is_success() { Ok(body) } else { Err(serde_json::from_slice(&body)?) })
    }
}
