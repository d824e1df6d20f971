//! The keys and certificates that a server holds, and how new ones are made.

use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, bail, ensure};
use minicbor::{Decode, Encode, bytes::ByteVec};
use muster_client::tls;
use muster_model::{Address, Fingerprint, Timestamp};
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose,
};

use super::{PEER_NAME, VOTER_NAME};

pub(super) const DAY: Duration = Duration::from_secs(86_400);
/// A server's certificate is valid this many days either side of its making, and is renewed after
/// one. So a machine whose clock is weeks off can still connect.
const VALID_DAYS: u32 = 45;
/// How many earlier authorities still vouch for the newest.
const ROTATIONS_REMEMBERED: usize = 3;

/// All that a server needs to prove itself and to know its peers.
#[derive(Clone, PartialEq, Eq, Encode, Decode)]
pub(crate) struct Keys {
    #[n(0)]
    secret: KeyHeld,
    /// The newest authority's certificate; then, for each earlier one, its endorsement of its
    /// successor and its own certificate. Whoever pinned any of them can verify the chain.
    #[n(1)]
    pub(super) chain: Vec<ByteVec>,
    /// The authority that peers must prove themselves under. It trails the newest while a rotation
    /// has yet to reach every voter.
    #[n(2)]
    pub trusted: Fingerprint,
}

#[derive(Clone, PartialEq, Eq, Encode, Decode)]
enum KeyHeld {
    /// The newest authority's key, in PKCS #8. Only voters hold it.
    #[n(0)]
    Authority(#[n(0)] ByteVec),
    /// What a voter has issued to this server.
    #[n(1)]
    Issued(#[n(0)] Issued),
}

/// One server's key and certificate.
#[derive(Clone, PartialEq, Eq, Encode, Decode)]
pub(super) struct Issued {
    #[n(0)]
    pub key: ByteVec,
    #[n(1)]
    pub certificate: ByteVec,
    #[n(2)]
    pub made: Timestamp,
}

/// P-256, which every client knows and which is quick to verify.
fn new_key() -> Result<KeyPair> {
    Ok(KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?)
}

fn new_authority() -> Result<(CertificateParams, KeyPair)> {
    let mut params = CertificateParams::default();
    let name = format!("Muster authority {:016x}", u64::from_be_bytes(muster_client::random()));
    params.distinguished_name.push(DnType::CommonName, name);
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    params.use_authority_key_identifier_extension = true;
    Ok((params, new_key()?))
}

impl Keys {
    /// The first authority of a new cluster.
    pub fn generate() -> Result<Self> {
        let (params, key) = new_authority()?;
        let root = params.self_signed(&key)?.der().to_vec();
        Ok(Self {
            secret: KeyHeld::Authority(key.serialize_der().into()),
            trusted: Fingerprint::of(&root),
            chain: vec![root.into()],
        })
    }

    /// The next authority, endorsed by this one and not yet trusted. A rotation that was begun and
    /// not finished is taken up again instead.
    pub fn rotated(&self) -> Result<Self> {
        if self.newest() != self.trusted {
            return Ok(self.clone());
        }
        let (params, key) = new_authority()?;
        let own = [params.self_signed(&key)?, params.signed_by(&key, &self.issuer()?)?];
        let earlier = self.chain.iter().take(2 * ROTATIONS_REMEMBERED - 1).cloned();
        let chain = own.iter().map(|certificate| certificate.der().to_vec().into()).chain(earlier).collect();
        Ok(Self { secret: KeyHeld::Authority(key.serialize_der().into()), chain, trusted: self.trusted })
    }

    /// The keys for a server at `address` that does not vote.
    pub fn for_non_voter(&self, address: &Address) -> Result<Self> {
        ensure!(address.host() != VOTER_NAME, "no server can be named {VOTER_NAME}");
        Ok(Self {
            secret: KeyHeld::Issued(self.issue(&[&address.host()], SystemTime::now())?),
            ..self.clone()
        })
    }

    pub fn holds_authority(&self) -> bool {
        matches!(self.secret, KeyHeld::Authority(_))
    }

    pub fn newest(&self) -> Fingerprint {
        Fingerprint::of(&self.chain[0])
    }

    /// Where an authority's own certificate is in the chain: the newer, the nearer the front.
    pub(super) fn place_of(&self, authority: Fingerprint) -> Option<usize> {
        self.chain.iter().position(|certificate| Fingerprint::of(certificate) == authority)
    }

    /// This server's key and certificate: new ones, if it can make them itself.
    pub(super) fn own(&self, address: &Address, now: SystemTime) -> Result<Issued> {
        match &self.secret {
            KeyHeld::Authority(_) => self.issue(&[&address.host(), VOTER_NAME], now),
            KeyHeld::Issued(issued) => Ok(issued.clone()),
        }
    }

    fn issue(&self, names: &[&str], now: SystemTime) -> Result<Issued> {
        let key = new_key()?;
        let names = [tls::SERVER_NAME, PEER_NAME].iter().chain(names).map(ToString::to_string);
        let mut params = CertificateParams::new(names.collect::<Vec<_>>())?;
        params.distinguished_name.push(DnType::CommonName, "Muster server");
        params.extended_key_usages =
            vec![ExtendedKeyUsagePurpose::ServerAuth, ExtendedKeyUsagePurpose::ClientAuth];
        params.use_authority_key_identifier_extension = true;
        params.not_before = (now - DAY * VALID_DAYS).into();
        params.not_after = (now + DAY * VALID_DAYS).into();
        let certificate = params.signed_by(&key, &self.issuer()?)?.der().to_vec().into();
        Ok(Issued { key: key.serialize_der().into(), certificate, made: now.into() })
    }

    fn issuer(&self) -> Result<Issuer<'static, KeyPair>> {
        let KeyHeld::Authority(key) = &self.secret else {
            bail!("only a voting server holds the authority's key")
        };
        let own = self.chain.first().context("the authority has no certificate")?;
        Ok(Issuer::from_ca_cert_der(&own[..].into(), KeyPair::try_from(&key[..])?)?)
    }
}
