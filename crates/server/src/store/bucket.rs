//! An S3 bucket that the servers share, in place of their disks.

use std::{env, time::Duration};

use muster_client::{Error, tls};
use object_store::{
    RetryConfig,
    aws::{AmazonS3, AmazonS3Builder},
};
use serde::{Deserialize, Serialize};

const KEY_ID: &str = "AWS_ACCESS_KEY_ID";
const SECRET_KEY: &str = "AWS_SECRET_ACCESS_KEY";
const SESSION_TOKEN: &str = "AWS_SESSION_TOKEN";

/// Where a bucket is. Its keys are read from the environment at each start, and never saved.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bucket {
    /// `s3://BUCKET`, or `s3://BUCKET/PREFIX`.
    pub url: String,
    /// The server that has it, if that is not Amazon's.
    pub endpoint: Option<String>,
    /// Its region.
    pub region: Option<String>,
    /// Whether to do without keys, by asking this machine's cloud for credentials.
    pub instance_credentials: bool,
}

impl Bucket {
    /// A client of the bucket, and the prefix in it. Nothing is sent yet.
    pub(crate) fn open(&self) -> Result<(AmazonS3, String), Error> {
        let refuse = |why: String| Error::Setup(format!("--store {}: {why}", self.url));
        let place = self.url.strip_prefix("s3://").map(|rest| rest.split_once('/').unwrap_or((rest, "")));
        let (name, prefix) = place
            .filter(|(name, _)| !name.is_empty())
            .ok_or_else(|| refuse("write it as s3://BUCKET or s3://BUCKET/PREFIX".into()))?;
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-._".contains(&byte);
        if !name.bytes().chain(self.region.iter().flat_map(|region| region.bytes())).all(is_plain) {
            return Err(refuse(
                "a bucket or a region is named with letters, digits, `-`, `.` and `_`".into(),
            ));
        }
        let mut builder = self.credentials().map_err(refuse)?.with_bucket_name(name);
        if let Some(endpoint) = &self.endpoint {
            let url = endpoint.parse::<axum::http::Uri>().ok().filter(|url| url.host().is_some());
            let Some(scheme @ ("http" | "https")) = url.as_ref().and_then(|url| url.scheme_str()) else {
                return Err(refuse("write --store-endpoint as https://HOST or http://HOST:PORT".into()));
            };
            builder = builder.with_endpoint(endpoint).with_allow_http(scheme == "http");
        }
        if let Some(region) = &self.region {
            builder = builder.with_region(region);
        }
        // Whoever has asked for the block repeats the request, and can say why it takes so long.
        let retry =
            RetryConfig { max_retries: 2, retry_timeout: Duration::from_secs(10), ..Default::default() };
        // The HTTP client takes its cryptography from the process. An error means that it has some.
        let _ = rustls::crypto::CryptoProvider::clone(tls::provider()).install_default();
        let client = builder.with_retry(retry).build().map_err(|error| refuse(error.to_string()))?;
        Ok((client, prefix.into()))
    }

    /// Without keys the library would call the address of a cloud's metadata, which only an admin may ask for.
    fn credentials(&self) -> Result<AmazonS3Builder, String> {
        if self.instance_credentials {
            return Ok(AmazonS3Builder::from_env());
        }
        let variable = |name| env::var(name).ok().filter(|value| !value.is_empty());
        let (id, secret) = variable(KEY_ID)
            .zip(variable(SECRET_KEY))
            .ok_or_else(|| format!("set {KEY_ID} and {SECRET_KEY}, or give --store-instance-credentials"))?;
        let builder = AmazonS3Builder::new().with_access_key_id(id).with_secret_access_key(secret);
        Ok(variable(SESSION_TOKEN).into_iter().fold(builder, AmazonS3Builder::with_token))
    }
}
