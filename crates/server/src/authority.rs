//! The cluster's certificate authority, and the certificate that this server renews under it.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, SystemTime},
};

use anyhow::{Context, Result};
use base64::{Engine, prelude::BASE64_STANDARD};
use minicbor::{Decode, Encode, bytes::ByteVec};
use muster_client::{files, tls};
use muster_model::{Address, Fingerprint, codec};
use parking_lot::Mutex;
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose,
};
use rustls::{
    ServerConfig,
    pki_types::{CertificateDer, PrivatePkcs8KeyDer},
    server::{ClientHello, ResolvesServerCert},
    sign::CertifiedKey,
};

const KEY_FILE: &str = "authority.key";
/// The authority's certificate, for programs such as curl.
const CERTIFICATE_FILE: &str = "muster.ca.pem";
const DAY: Duration = Duration::from_secs(86_400);
/// A certificate is valid this many days either side of its making, and is renewed after one day.
/// So a machine whose clock is weeks off can still connect.
const VALID_DAYS: u32 = 45;
/// How many earlier authorities still vouch for the current one.
const ROTATIONS_REMEMBERED: usize = 3;

#[derive(Clone, Encode, Decode)]
pub(crate) struct Authority {
    /// PKCS #8.
    #[n(0)]
    key: ByteVec,
    /// Its own certificate; then, for each earlier authority, that one's endorsement of its
    /// successor and its own certificate. Whoever pinned any of them can verify the chain.
    #[n(1)]
    chain: Vec<ByteVec>,
}

/// Hands out this server's certificate, making a new one whenever the last has aged.
pub(crate) struct Certifier {
    folder: PathBuf,
    address: Address,
    state: Mutex<Certified>,
}

struct Certified {
    authority: Authority,
    fingerprint: Fingerprint,
    certificate: Arc<CertifiedKey>,
    made: SystemTime,
}

impl Authority {
    fn generate(predecessor: Option<&Self>) -> Result<Self> {
        let key = KeyPair::generate()?;
        let mut params = CertificateParams::default();
        let name = format!("Muster authority {:016x}", u64::from_be_bytes(muster_client::random()));
        params.distinguished_name.push(DnType::CommonName, name);
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        params.use_authority_key_identifier_extension = true;
        let mut chain = vec![params.self_signed(&key)?.der().to_vec().into()];
        if let Some(old) = predecessor {
            chain.push(params.signed_by(&key, &old.issuer()?)?.der().to_vec().into());
            chain.extend(old.chain.iter().take(2 * ROTATIONS_REMEMBERED - 1).cloned());
        }
        Ok(Self { key: key.serialize_der().into(), chain })
    }

    fn issuer(&self) -> Result<Issuer<'static, KeyPair>> {
        Ok(Issuer::from_ca_cert_der(&self.chain[0][..].into(), KeyPair::try_from(&self.key[..])?)?)
    }

    fn certify(self, address: &Address, now: SystemTime) -> Result<Certified> {
        let key = KeyPair::generate()?;
        let mut params = CertificateParams::new([tls::SERVER_NAME.into(), address.host()])?;
        params.distinguished_name.push(DnType::CommonName, "Muster server");
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        params.use_authority_key_identifier_extension = true;
        params.not_before = (now - DAY * VALID_DAYS).into();
        params.not_after = (now + DAY * VALID_DAYS).into();
        let own = params.signed_by(&key, &self.issuer()?)?.der().clone();
        let chain = [own]
            .into_iter()
            .chain(self.chain.iter().map(|der| CertificateDer::from(der.to_vec())))
            .collect();
        let certificate = CertifiedKey::from_der(
            chain,
            PrivatePkcs8KeyDer::from(key.serialize_der()).into(),
            tls::provider(),
        )?;
        Ok(Certified {
            fingerprint: Fingerprint::of(&self.chain[0]),
            authority: self,
            certificate: certificate.into(),
            made: now,
        })
    }

    fn save(&self, folder: &Path) -> Result<()> {
        files::write_atomically(&folder.join(KEY_FILE), &codec::encode(self), files::PRIVATE)?;
        let lines: Vec<_> = self.chain[0].chunks(48).map(|line| BASE64_STANDARD.encode(line)).collect();
        let pem = format!("-----BEGIN CERTIFICATE-----\n{}\n-----END CERTIFICATE-----\n", lines.join("\n"));
        Ok(files::write_atomically(&folder.join(CERTIFICATE_FILE), pem.as_bytes(), files::PUBLIC)?)
    }
}

impl Certifier {
    /// Loads the authority in `folder`, or makes one if the cluster `is_new`.
    pub fn open(folder: &Path, address: Address, is_new: bool) -> Result<Self> {
        let path = folder.join(KEY_FILE);
        let authority = match std::fs::read(&path) {
            Err(error) if is_new && error.kind() == std::io::ErrorKind::NotFound => Authority::generate(None),
            read => read.map_err(Into::into).and_then(|bytes| Ok(codec::decode(&bytes)?)),
        };
        let authority = authority.with_context(|| format!("cannot read {}", path.display()))?;
        authority.save(folder)?;
        Ok(Self {
            folder: folder.into(),
            state: authority.certify(&address, SystemTime::now())?.into(),
            address,
        })
    }

    pub fn fingerprint(&self) -> Fingerprint {
        self.state.lock().fingerprint
    }

    /// Replaces the authority, and forgets the old one's key.
    pub fn rotate(&self) -> Result<Fingerprint> {
        let mut state = self.state.lock();
        let authority = Authority::generate(Some(&state.authority))?;
        authority.save(&self.folder)?;
        *state = authority.certify(&self.address, SystemTime::now())?;
        Ok(state.fingerprint)
    }

    fn certificate(&self, now: SystemTime) -> Arc<CertifiedKey> {
        let mut state = self.state.lock();
        if now.duration_since(state.made).unwrap_or_else(|early| early.duration()) > DAY {
            match state.authority.clone().certify(&self.address, now) {
                Ok(renewed) => *state = renewed,
                Err(error) => tracing::error!("cannot renew this server's certificate: {error:#}"),
            }
        }
        state.certificate.clone()
    }

    pub fn tls_config(self: Arc<Self>) -> Result<Arc<ServerConfig>> {
        let mut config = ServerConfig::builder_with_provider(tls::provider().clone())
            .with_protocol_versions(&[&rustls::version::TLS13])?
            .with_no_client_auth()
            .with_cert_resolver(self);
        // Most clients are a command that connects once.
        config.send_tls13_tickets = 0;
        Ok(config.into())
    }
}

impl ResolvesServerCert for Certifier {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        Some(self.certificate(SystemTime::now()))
    }
}

impl std::fmt::Debug for Certifier {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Certifier").field("address", &self.address).finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use rustls::{RootCertStore, client::verify_server_cert_signed_by_trust_anchor, pki_types::UnixTime};

    use super::*;

    fn verifies(served: &CertifiedKey, root: &CertificateDer<'static>, now: SystemTime) -> bool {
        let mut roots = RootCertStore::empty();
        roots.add(root.clone()).unwrap();
        let now = UnixTime::since_unix_epoch(now.duration_since(SystemTime::UNIX_EPOCH).unwrap());
        let algorithms = tls::provider().signature_verification_algorithms.all;
        let own = (&served.cert[0]).try_into().unwrap();
        verify_server_cert_signed_by_trust_anchor(&own, &roots, &served.cert[1..], now, algorithms).is_ok()
    }

    fn certifier() -> (tempfile::TempDir, Certifier) {
        let folder = tempfile::tempdir().unwrap();
        let certifier = Certifier::open(folder.path(), "127.0.0.1:1".parse().unwrap(), true).unwrap();
        (folder, certifier)
    }

    #[test]
    fn a_server_that_runs_for_a_year_has_renewed_its_certificate() {
        let (_folder, certifier) = certifier();
        let (now, later) = (SystemTime::now(), SystemTime::now() + DAY * 365);
        let first = certifier.certificate(now);
        assert!(verifies(&first, &first.cert[1], now - DAY * 30));
        assert!(!verifies(&first, &first.cert[1], later));
        assert!(verifies(&certifier.certificate(later), &first.cert[1], later));
    }

    #[test]
    fn an_old_pin_outlasts_three_rotations() {
        let (_folder, certifier) = certifier();
        let now = SystemTime::now();
        let pinned = certifier.certificate(now).cert[1].clone();
        for rotation in 1..=4 {
            certifier.rotate().unwrap();
            assert_eq!(verifies(&certifier.certificate(now), &pinned, now), rotation <= 3);
        }
    }
}
