//! The certificate authority, and the TLS settings that this server derives from it and renews.

mod material;
#[cfg(test)]
mod tests;

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::SystemTime,
};

use anyhow::{Context, Result};
use base64::{Engine, prelude::BASE64_STANDARD};
use muster_client::{files, tls};
use muster_model::{Address, Fingerprint, Timestamp, codec};
use rustls::{
    ClientConfig, RootCertStore, ServerConfig,
    client::Resumption,
    pki_types::{CertificateDer, PrivatePkcs8KeyDer},
    server::WebPkiClientVerifier,
    sign::{CertifiedKey, SingleCertAndKey},
    version::TLS13,
};
use tokio::sync::watch;

use self::material::DAY;
pub(crate) use self::material::Keys;

/// The name that one server asks another for. It must then show a certificate of its own.
pub(crate) const PEER_NAME: &str = "peer.muster";
/// A name that only a voter's certificate has.
const VOTER_NAME: &str = "voter.muster";
const KEYS_FILE: &str = "tls.keys";
/// The trusted authority's certificate, for programs such as curl.
const CERTIFICATE_FILE: &str = "muster.ca.pem";

/// Holds this server's keys, and hands out TLS settings that are never more than a day old.
pub(crate) struct Keyring {
    folder: PathBuf,
    address: Address,
    current: watch::Sender<Arc<Tls>>,
}

pub(crate) struct Tls {
    pub keys: Keys,
    /// For clients and agents, which prove themselves by token.
    pub public: Arc<ServerConfig>,
    pub from_peers: Arc<ServerConfig>,
    pub to_peers: Arc<ClientConfig>,
    made: Timestamp,
}

impl Tls {
    fn new(keys: Keys, address: &Address, now: SystemTime) -> Result<Self> {
        let own = keys.own(address, now)?;
        let chain = [&own.certificate]
            .into_iter()
            .chain(&keys.chain)
            .map(|der| CertificateDer::from(der.to_vec()))
            .collect();
        let certified = CertifiedKey::from_der(
            chain,
            PrivatePkcs8KeyDer::from(own.key.to_vec()).into(),
            tls::provider(),
        )?;
        let certified = Arc::new(SingleCertAndKey::from(certified));
        let mut roots = RootCertStore::empty();
        roots.add(trusted_certificate(&keys)?.to_vec().into())?;
        let roots = Arc::new(roots);

        let server =
            || ServerConfig::builder_with_provider(tls::provider().clone()).with_protocol_versions(&[&TLS13]);
        let peers_only =
            WebPkiClientVerifier::builder_with_provider(roots.clone(), tls::provider().clone()).build()?;
        let [public, from_peers] =
            [server()?.with_no_client_auth(), server()?.with_client_cert_verifier(peers_only)].map(
                |builder| {
                    let mut config = builder.with_cert_resolver(certified.clone());
                    // Most clients are a command that connects once.
                    config.send_tls13_tickets = 0;
                    Arc::new(config)
                },
            );
        let mut to_peers = ClientConfig::builder_with_provider(tls::provider().clone())
            .with_protocol_versions(&[&TLS13])?
            .with_root_certificates(roots)
            .with_client_cert_resolver(certified);
        to_peers.resumption = Resumption::disabled();
        Ok(Self { keys, public, from_peers, to_peers: to_peers.into(), made: own.made })
    }

    /// Whether it is time for a new certificate, as it also is after the clock has stepped.
    pub fn has_aged(&self, now: SystemTime) -> bool {
        Timestamp::from(now).0.abs_diff(self.made.0) > DAY.as_micros() as u64
    }
}

/// Whether a verified certificate is a voter's.
pub(crate) fn is_voters(certificate: &CertificateDer<'_>) -> bool {
    let name = VOTER_NAME.try_into().expect("a valid name");
    certificate.try_into().is_ok_and(|parsed| rustls::client::verify_server_name(&parsed, &name).is_ok())
}

fn trusted_certificate(keys: &Keys) -> Result<&[u8]> {
    Ok(&keys.chain[keys.place_of(keys.trusted).context("the trusted authority is not in the chain")?])
}

impl Keys {
    /// The keys in a server's data folder, if it has any.
    pub fn load(folder: &Path) -> Result<Option<Self>> {
        let path = folder.join(KEYS_FILE);
        let keys = match std::fs::read(&path) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(None),
            read => read.map_err(anyhow::Error::from).and_then(|bytes| Ok(codec::decode(&bytes)?)),
        };
        keys.with_context(|| format!("cannot read {}", path.display()))
    }

    /// The trusted authority's certificate, as PEM.
    pub fn certificate(&self) -> Result<String> {
        let lines: Vec<_> =
            trusted_certificate(self)?.chunks(48).map(|line| BASE64_STANDARD.encode(line)).collect();
        Ok(format!("-----BEGIN CERTIFICATE-----\n{}\n-----END CERTIFICATE-----\n", lines.join("\n")))
    }

    pub fn save(&self, folder: &Path) -> Result<()> {
        let pem = self.certificate()?;
        files::write_atomically(&folder.join(KEYS_FILE), &codec::encode(self), files::PRIVATE)?;
        Ok(files::write_atomically(&folder.join(CERTIFICATE_FILE), pem.as_bytes(), files::PUBLIC)?)
    }
}

impl Keyring {
    pub fn new(folder: &Path, address: Address, keys: Keys) -> Result<Self> {
        keys.save(folder)?;
        let current = watch::Sender::new(Tls::new(keys, &address, SystemTime::now())?.into());
        Ok(Self { folder: folder.into(), address, current })
    }

    pub fn trusted(&self) -> Fingerprint {
        self.current.borrow().keys.trusted
    }

    pub fn tls(&self) -> Arc<Tls> {
        self.tls_at(SystemTime::now())
    }

    fn tls_at(&self, now: SystemTime) -> Arc<Tls> {
        let is_due = |tls: &Tls| tls.has_aged(now) && tls.keys.holds_authority();
        if is_due(&self.current.borrow())
            && let Err(error) = self.change(now, |tls| is_due(tls).then(|| tls.keys.clone()))
        {
            tracing::error!(
                event = "certificate_not_renewed",
                "cannot renew this server's certificate: {error:#}"
            );
        }
        self.current.borrow().clone()
    }

    /// Takes the keys that the leader has sent.
    pub fn replace(&self, keys: Keys) -> Result<()> {
        self.change(SystemTime::now(), |tls| (tls.keys != keys).then_some(keys))
    }

    /// Trusts only `authority` from now on, if it is newer than the one trusted. Says whether this
    /// server knows of it at all.
    pub fn trust(&self, authority: Fingerprint) -> Result<bool> {
        if authority == self.trusted() {
            return Ok(true);
        }
        let Some(place) = self.current.borrow().keys.place_of(authority) else { return Ok(false) };
        self.change(SystemTime::now(), |tls| {
            let mut keys = tls.keys.clone();
            keys.trusted = authority;
            (Some(place) < tls.keys.place_of(tls.keys.trusted)).then_some(keys)
        })?;
        Ok(true)
    }

    /// Resolves when another authority than now is trusted, and connections must be made anew.
    pub fn distrust(&self) -> impl Future<Output = ()> + use<> {
        let (trusted, mut current) = (self.trusted(), self.current.subscribe());
        async move {
            let _ = current.wait_for(|tls| tls.keys.trusted != trusted).await;
        }
    }

    fn change(&self, now: SystemTime, new_keys: impl FnOnce(&Tls) -> Option<Keys>) -> Result<()> {
        let mut result = Ok(());
        self.current.send_if_modified(|tls| {
            let Some(keys) = new_keys(tls) else { return false };
            result = Tls::new(keys, &self.address, now)
                .and_then(|new| new.keys.save(&self.folder).map(|()| *tls = new.into()));
            result.is_ok()
        });
        result
    }
}
