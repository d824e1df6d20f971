//! The two routes by which an agent leaves HTTP: its link, and tunnels for the processes in its jobs.

use std::time::Duration;

use axum::{
    extract::Request,
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};
use hyper_util::rt::TokioIo;
use muster_client::{Upgraded, frames, random};
use muster_ledger::Ledger;
use muster_model::{
    Digest, Ticket, api,
    gang::Deed,
    limits,
    wire::{Hello, Refusal, ToAgent, ToLeader},
};

use super::{
    Answer, Api, Origin, Sequel, Shared,
    caller::{Agent, Caller, Tunnel},
    extract::{Path, invalid},
};
use crate::{leader::LeaderHandle, turns::Party};

const TUNNEL_CHECKS: Duration = Duration::from_secs(5);
const HELLO_TIMEOUT: Duration = Duration::from_secs(30);
/// Links that are ended on purpose end about this far apart, so that their agents do not all dial at once.
const REDIAL_SPACING: Duration = Duration::from_millis(2);

pub(super) async fn link(context: Shared, Agent(token): Agent, request: Request) -> Answer<Response> {
    let leader = context.leader()?;
    let timeout = context.settings.node_timeout.into();
    // An agent learns of a new authority only from the leader, which it calls only to open a link.
    let distrust = context.keyring.distrust();
    let must_redial = async move {
        distrust.await;
        let turn = u32::from_be_bytes(random()) % context.census.count().max(1) as u32;
        tokio::time::sleep(REDIAL_SPACING * turn).await;
    };
    upgrade(request, async move |stream, _| {
        converse(stream, token, &leader, timeout, must_redial).await;
    })
}

pub(super) async fn tunnel(
    context: Shared,
    Agent(agent): Agent,
    Path(ticket): Path<Ticket>,
    request: Request,
) -> Answer<Response> {
    let tunnel = Tunnel { agent, ticket };
    tunnel.owner(&context.replica.read().ledger)?;
    let leader = context.leader()?;
    upgrade(request, async move |stream, api| {
        let serve = async {
            if let Some(sequel) = api.serve_http(stream, Origin::Tunnel(tunnel)).await {
                sequel.await;
            }
        };
        // Each request is checked anew, but one that has left HTTP makes no more.
        let attempt_ends = async {
            while tunnel.owner(&context.replica.ledger()).is_ok() {
                tokio::time::sleep(TUNNEL_CHECKS).await;
            }
        };
        tokio::select! {
            () = serve => {}
            () = attempt_ends => {}
            () = leader.deposed() => {}
        }
    })
}

/// Whose connection a request is on. A tunnel is the task's owner's, or a user would have a share
/// of the connections for each node that they run on.
pub(super) fn party_behind(ledger: &Ledger, caller: Caller, path: &str) -> Party {
    let owner = || {
        let Caller::Agent(Agent(agent)) = caller else { return None };
        let ticket = path.strip_prefix(api::path::AGENT_TUNNEL)?.strip_prefix('/')?.parse().ok()?;
        Tunnel { agent, ticket }.owner(ledger).ok()
    };
    owner().map_or(caller, Caller::Member).party(ledger)
}

/// Agrees to leave HTTP, and has the connection go on with `then`.
pub(super) fn upgrade<F: Future<Output = ()> + Send>(
    mut request: Request,
    then: impl FnOnce(Upgraded, Api) -> F + Send + 'static,
) -> Answer<Response> {
    let (sequel, api): (Sequel, Api) =
        request.extensions_mut().remove().ok_or_else(|| invalid("this route needs an upgrade"))?;
    let upgraded = hyper::upgrade::on(request);
    *sequel.0.lock() = Some(Box::pin(async move {
        if let Ok(stream) = upgraded.await {
            then(TokioIo::new(stream), api).await;
        }
    }));
    let headers = [(header::CONNECTION, "upgrade"), (header::UPGRADE, api::header::UPGRADE_TO)];
    Ok((StatusCode::SWITCHING_PROTOCOLS, headers).into_response())
}

/// Carries frames between an agent and the leader's task, until either has had enough.
async fn converse(
    stream: Upgraded,
    token: Digest,
    leader: &LeaderHandle,
    timeout: Duration,
    must_redial: impl Future<Output = ()>,
) -> Option<()> {
    let (from_agent, to_agent) = tokio::io::split(stream);
    let (mut reader, mut writer) = (frames::reader(from_agent), frames::writer(to_agent));
    let Ok(Ok(ToLeader::Hello(hello))) = tokio::time::timeout(HELLO_TIMEOUT, reader.next()).await else {
        return None;
    };
    let welcomed = match check_hello(&hello) {
        Ok(()) => leader.hello(token, hello).await?,
        Err(reason) => Err(Refusal { reason, permanent: true }),
    };
    let (link, mut outbox) = match welcomed {
        Ok(welcomed) => welcomed,
        Err(refusal) => return writer.send(&ToAgent::Refused(refusal)).await.ok(),
    };
    let listen = async {
        while let Ok(message) = reader.next().await
            && is_within_limits(&message)
        {
            leader.deliver(link, message).await;
        }
    };
    let speak = async {
        while let Some(first) = outbox.recv().await {
            let waiting = std::iter::from_fn(|| outbox.try_recv().ok());
            std::iter::once(first).chain(waiting).flatten().for_each(|message| writer.queue(&message));
            tokio::time::timeout(timeout, writer.flush()).await.ok()?.ok()?;
        }
        Some(())
    };
    tokio::select! {
        () = listen => {}
        _ = speak => {}
        () = must_redial => {}
    }
    leader.hung_up(link).await;
    Some(())
}

fn check_hello(hello: &Hello) -> Result<(), String> {
    hello.check().map_err(|fault| fault.0)?;
    if hello.version.len() > limits::NAME_BYTES {
        return Err(format!("a version may have {} bytes at most", limits::NAME_BYTES));
    }
    Ok(())
}

fn is_within_limits(message: &ToLeader) -> bool {
    match message {
        ToLeader::Report(report) => {
            report.finished.len().max(report.returned.len()) <= limits::RESULTS_PER_REPORT
        }
        ToLeader::Keeping(jobs) => jobs.len() <= limits::JOBS_PER_SWEEP,
        ToLeader::Devices(devices) => devices.len() <= limits::DEVICES_PER_NODE,
        ToLeader::Signs(signs) => signs.len() <= limits::SIGNS_PER_MESSAGE,
        ToLeader::Gang(_, deeds) => {
            deeds.len() <= limits::DEEDS_PER_MESSAGE && deeds.iter().all(Deed::is_within_limits)
        }
        ToLeader::Hello(_) | ToLeader::Ping(_) | ToLeader::Output(..) => true,
        ToLeader::Tenure(_) | ToLeader::Leave => true,
    }
}
