//! The socket through which a process inside a job reaches the cluster, with its owner's rights, or
//! the rest of its gang. The first byte tells which: HTTP, or a line of JSON.
//!
//! The socket is abstract, so any account can reach it however long or private the data folder's
//! path is, and the kernel says who calls. An abstract name belongs to whoever binds it first. So
//! the name is random, and every runner holds the socket open and hands it to the next agent: while
//! any task knows the name, it is never free.

mod places;

use std::{
    io,
    os::{
        fd::OwnedFd,
        linux::net::SocketAddrExt,
        unix::net::{SocketAddr, UnixListener},
    },
    time::Duration,
};

use muster_client::{Client, Error, Upgraded, random, splice};
use muster_model::{
    Ticket,
    api::{Problem, ProblemCode, path::AGENT_TUNNEL},
    limits,
};
use rustix::net::{RecvFlags, recv, sockopt};
use tokio::{
    io::{AsyncWriteExt, Interest},
    net::UnixStream,
    sync::{mpsc, oneshot},
    task::JoinSet,
};

use self::places::Places;
use crate::{
    gang::{self, Question},
    os::process::Process,
};

/// How long a refused caller has to finish its request, and so to see the refusal.
const LINGER: Duration = Duration::from_secs(1);
const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(100);

/// Asks which ticket a process belongs to.
#[derive(Debug)]
pub struct Inquiry {
    /// The pids of the process's ancestors.
    pub ancestors: Vec<i32>,
    pub answer: oneshot::Sender<Option<Ticket>>,
}

pub fn bind() -> io::Result<UnixListener> {
    let name = format!("muster-{:032x}", u128::from_be_bytes(random()));
    UnixListener::bind_addr(&SocketAddr::from_abstract_name(name)?)
}

/// Takes back a socket that a runner kept, if this account is the one that listened on it.
pub fn resume(socket: OwnedFd) -> Option<UnixListener> {
    let is_ours = sockopt::socket_acceptconn(&socket).ok()?
        && sockopt::socket_peercred(&socket).ok()?.uid == rustix::process::geteuid();
    Some(UnixListener::from(socket)).filter(|listener| is_ours && address(listener).is_ok())
}

/// The value of [`muster_client::SOCKET_VARIABLE`].
pub fn address(listener: &UnixListener) -> io::Result<String> {
    let address = listener.local_addr()?;
    let name =
        address.as_abstract_name().ok_or_else(|| io::Error::other("the gateway has no abstract name"))?;
    Ok(format!("@{}", String::from_utf8_lossy(name)))
}

/// Returns the work of serving callers, which never ends.
pub fn serve(
    listener: &UnixListener,
    client: Client,
    inquiries: mpsc::Sender<Inquiry>,
    questions: mpsc::Sender<Question>,
) -> io::Result<impl Future<Output = ()> + use<>> {
    listener.set_nonblocking(true)?;
    let listener = tokio::net::UnixListener::from_std(listener.try_clone()?)?;
    Ok(async move {
        let (mut callers, places) = (JoinSet::new(), Places::default());
        loop {
            tokio::select! {
                accepted = listener.accept(), if callers.len() < limits::TASK_CONNECTIONS => match accepted {
                    Ok((caller, _)) => {
                        let (inquiries, questions) = (inquiries.clone(), questions.clone());
                        callers.spawn(attend(caller, places.clone(), client.clone(), inquiries, questions));
                    }
                    Err(_) => tokio::time::sleep(PAUSE_AFTER_ERROR).await,
                },
                Some(_) = callers.join_next() => {}
            }
        }
    })
}

async fn attend(
    caller: UnixStream,
    places: Places,
    client: Client,
    inquiries: mpsc::Sender<Inquiry>,
    questions: mpsc::Sender<Question>,
) -> io::Result<()> {
    let ticket = identify(&caller, &inquiries).await;
    // A stopping agent knows nobody, which is no verdict. The connection ends, and the caller asks the next.
    if inquiries.is_closed() {
        return Ok(());
    }
    let uid = caller.peer_cred()?.uid();
    let _place = match ticket.map(|ticket| places.take(uid, ticket)) {
        Some(None) => return tokio::time::timeout(LINGER, turn_away(caller)).await?,
        place => place,
    };
    let serve = async {
        match speaks_http(&caller).await? {
            true => relay(caller, ticket, &client).await,
            false => gang::converse(caller, ticket, questions).await,
        }
    };
    match ticket {
        Some(_) => serve.await,
        None => tokio::time::timeout(LINGER, serve).await?,
    }
}

async fn speaks_http(caller: &UnixStream) -> io::Result<bool> {
    let mut first = [0];
    caller.async_io(Interest::READABLE, || Ok(recv(caller, &mut first, RecvFlags::PEEK)?)).await?;
    Ok(first[0].is_ascii_alphabetic())
}

/// A member is only hung up on, which it takes as a sign to ask again.
async fn turn_away(caller: UnixStream) -> io::Result<()> {
    let limit = limits::TASK_CONNECTIONS_PER_ACCOUNT;
    let fault = format!("one account's tasks may hold {limit} connections to their agent at most");
    if speaks_http(&caller).await? {
        refuse(caller, &ProblemCode::Unavailable.because(fault)).await
    } else {
        Ok(())
    }
}

async fn relay(caller: UnixStream, ticket: Option<Ticket>, client: &Client) -> io::Result<()> {
    match open_tunnel(ticket, client).await {
        Ok(tunnel) => {
            splice(caller, tunnel).await;
            Ok(())
        }
        Err(problem) => tokio::time::timeout(LINGER, refuse(caller, &problem)).await?,
    }
}

async fn open_tunnel(ticket: Option<Ticket>, client: &Client) -> Result<Upgraded, Problem> {
    let ticket = ticket.ok_or_else(|| {
        ProblemCode::Forbidden.because("the agent's socket is only for the processes of a running task")
    })?;
    client.upgrade(&format!("{AGENT_TUNNEL}/{ticket}")).await.map(|(stream, _)| stream).map_err(|error| {
        match error {
            Error::Refused(problem) => problem,
            other => ProblemCode::Unavailable.because(other),
        }
    })
}

async fn identify(caller: &UnixStream, inquiries: &mpsc::Sender<Inquiry>) -> Option<Ticket> {
    let credentials = caller.peer_cred().ok()?;
    // The caller may have exited since it connected, and left its pid to another account's task.
    let process = Process::find(credentials.pid()?).filter(|it| it.uid() == Some(credentials.uid()))?;
    let ancestors = process.ancestors().map(|ancestor| ancestor.pid).collect();
    let (answer, answered) = oneshot::channel();
    inquiries.send(Inquiry { ancestors, answer }).await.ok()?;
    answered.await.ok()?
}

async fn refuse(mut caller: UnixStream, problem: &Problem) -> io::Result<()> {
    let body = serde_json::to_string(problem)?;
    let (status, length) = (problem.code.status(), body.len());
    let answer = format!(
        "HTTP/1.1 {status} Refused\r\ncontent-type: application/json\r\ncontent-length: {length}\r\n\
         connection: close\r\n\r\n{body}"
    );
    caller.write_all(answer.as_bytes()).await?;
    tokio::io::copy(&mut caller, &mut tokio::io::sink()).await.map(drop)
}
