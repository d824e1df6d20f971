//! The closed-loop load that Muster and etcd both get.

use std::{
    cell::Cell,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use futures_util::future::try_join_all;
use tokio::time::timeout;

use crate::machine::PATIENCE;

pub const IN_FLIGHT: usize = 64;
const DURATION: Duration = Duration::from_secs(3);

pub struct Served {
    pub requests: u64,
    pub per_second: f64,
}

/// Keeps requests in flight for a few seconds. Each is given a number of its own.
pub async fn apply(request: impl AsyncFn(u64) -> Result<()>) -> Result<Served> {
    let (sent, start) = (Cell::new(0), Instant::now());
    let caller = async || {
        while start.elapsed() < DURATION {
            request(sent.replace(sent.get() + 1)).await?;
        }
        anyhow::Ok(())
    };
    let callers = try_join_all((0..IN_FLIGHT).map(|_| caller()));
    timeout(PATIENCE, callers).await.context("a request was never answered")??;
    Ok(Served { requests: sent.get(), per_second: sent.get() as f64 / start.elapsed().as_secs_f64() })
}
