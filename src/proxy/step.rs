//! A step's standard input and output, as a plain stream of bytes on the caller's connection.

use axum::{
    Extension,
    extract::State,
    http::{
        StatusCode,
        header::{CONNECTION, UPGRADE},
    },
    response::IntoResponse,
};
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use muster_client::{
    Client,
    step::{Event, Remote, Step, StepSpec},
};
use muster_model::{
    JobId, OsText, Stream,
    api::{StepQuery, header::UPGRADE_TO},
};
use serde::Deserialize;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use super::{Failure, local::Order};
use crate::show;

const READ_BYTES: usize = 64 << 10;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Entry {
    job: JobId,
    task: u32,
    attempt: u32,
    argv: Vec<OsText>,
}

/// Starts a program in a running attempt. The step and the connection then end together.
pub async fn open(
    State(client): State<Client>,
    Extension(upgrade): Extension<OnUpgrade>,
    Order(Entry { job, task, attempt, argv }): Order<Entry>,
) -> Result<impl IntoResponse, Failure> {
    let query = StepQuery { task: Some(task), attempt: Some(attempt), ..StepQuery::default() };
    let mut step = client.attach(job, query).await?;
    tokio::spawn(async move {
        if let Ok(caller) = upgrade.await {
            let (input, output) = tokio::io::split(TokioIo::new(caller));
            let remote = step.remote().clone();
            remote.start(StepSpec::of(argv));
            tokio::select! {
                () = pass_input(input, &remote) => {}
                _ = pass_output(&mut step, output) => {}
            }
        }
        step.close().await;
    });
    Ok((StatusCode::SWITCHING_PROTOCOLS, [(CONNECTION, "upgrade"), (UPGRADE, UPGRADE_TO)]))
}

async fn pass_input(mut input: impl AsyncRead + Unpin, remote: &Remote) {
    let mut buffer = vec![0; READ_BYTES];
    while let Ok(length @ 1..) = input.read(&mut buffer).await {
        remote.write(&buffer[..length]).await;
    }
}

/// Until the program exits, and not until its streams end: it may have handed those to another process.
async fn pass_output(step: &mut Step, mut output: impl AsyncWrite + Unpin) -> anyhow::Result<()> {
    loop {
        match step.next().await? {
            Event::Output(_, Stream::Stdout, bytes) => output.write_all(&bytes.0).await?,
            Event::Output(_, Stream::Stderr, bytes) => show::note(String::from_utf8_lossy(&bytes.0)),
            Event::Exited { failure, .. } => {
                failure.inspect(|failure| show::error(failure));
                return Ok(());
            }
            _ => {}
        }
    }
}
