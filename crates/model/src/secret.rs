//! Invites and tokens. Each carries the authority's fingerprint, so its holder can tell the real
//! cluster from an impostor before giving the secret away.

use std::{fmt, str::FromStr};

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use minicbor::{Decode, Encode};

use crate::{
    ConnectionString, Digest, ParseError, codec,
    textual::{json_as_text, refuse},
};

const TOKEN_PREFIX: &str = "muster-token-";
const INVITE_PREFIX: &str = "muster-invite-";

/// Characters after the prefix, at least.
const SHORTEST_SECRET: usize = 64;

/// The SHA-256 hash of a certificate authority's certificate.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
#[cbor(transparent)]
pub struct Fingerprint(#[cbor(n(0), with = "minicbor::bytes")] [u8; 32]);

/// Random bytes that prove who their holder is. The ledger keeps only their digest.
#[derive(Clone, Copy, PartialEq, Eq, Encode, Decode)]
#[cbor(transparent)]
pub struct Secret(#[cbor(n(0), with = "minicbor::bytes")] pub [u8; 24]);

/// A lasting credential, which can be revoked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Token {
    /// The authority that the server must prove itself under.
    #[n(0)]
    pub authority: Fingerprint,
    /// The proof.
    #[n(1)]
    pub secret: Secret,
}

/// One line that lets its holder find a cluster and get a [`Token`], until it expires.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Invite {
    /// Where the cluster is.
    #[n(0)]
    pub connection: ConnectionString,
    /// The credential for the exchange, good for nothing else.
    #[n(1)]
    pub pass: Token,
}

json_as_text!(Fingerprint, "a SHA-256 fingerprint in hexadecimal");
json_as_text!(Token, "a token");
json_as_text!(Invite, "an invite");

impl Fingerprint {
    /// The fingerprint of a DER certificate.
    pub fn of(certificate: &[u8]) -> Self {
        let hash = ring::digest::digest(&ring::digest::SHA256, certificate);
        Self(*hash.as_ref().first_chunk().expect("SHA-256 has 32 bytes"))
    }
}

impl FromStr for Fingerprint {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let Ok(bytes) = hex::FromHex::from_hex(text) else {
            refuse!("{text:?} is not a SHA-256 fingerprint")
        };
        Ok(Self(bytes))
    }
}

impl fmt::Display for Fingerprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(self.0))
    }
}

impl Secret {
    /// What the ledger knows this secret by.
    pub fn digest(&self) -> Digest {
        Digest::of(&self.0)
    }
}

/// Keeps secrets out of logs.
impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret(..)")
    }
}

/// Whether a token or an invite appears in `bytes`. Variables that hold one stay out of jobs.
pub fn holds_secret(bytes: &[u8]) -> bool {
    if bytes.len() < SHORTEST_SECRET {
        return false;
    }
    let text = String::from_utf8_lossy(bytes);
    // The length tells a secret from a file that happens to be called `muster-token-old`.
    let is_secret = |rest: &str| {
        rest.bytes().take_while(|b| b.is_ascii_alphanumeric() || b"-_".contains(b)).count() >= SHORTEST_SECRET
    };
    [TOKEN_PREFIX, INVITE_PREFIX].iter().any(|prefix| text.split(prefix).skip(1).any(is_secret))
}

/// Spells a credential as one word that needs no quoting. Errors never repeat the text, which may
/// be most of a secret.
macro_rules! spelled_with_prefix {
    ($name:ty, $prefix:ident, $what:literal) => {
        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, "{}{}", $prefix, BASE64_URL_SAFE_NO_PAD.encode(codec::encode(self)))
            }
        }

        impl FromStr for $name {
            type Err = ParseError;

            fn from_str(text: &str) -> Result<Self, ParseError> {
                // Mail and chat programs wrap long lines.
                let mut word = text.trim_start_matches('\u{feff}').as_bytes().to_vec();
                word.retain(|byte| !byte.is_ascii_whitespace());
                let Some(body) = word.strip_prefix($prefix.as_bytes()) else {
                    refuse!("this is not {}, which starts with `{}`", $what, $prefix);
                };
                match BASE64_URL_SAFE_NO_PAD.decode(body).ok().and_then(|bytes| codec::decode(&bytes).ok()) {
                    Some(value) => Ok(value),
                    None => refuse!("this is {} that was cut short or altered", $what),
                }
            }
        }
    };
}

spelled_with_prefix!(Token, TOKEN_PREFIX, "a token");
spelled_with_prefix!(Invite, INVITE_PREFIX, "an invite");
