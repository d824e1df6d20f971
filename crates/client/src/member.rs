//! A gang member's connection to its agent.

use std::{
    env,
    ffi::OsString,
    io::{self, BufRead, BufReader, Write},
    os::unix::{ffi::OsStrExt, net::UnixStream},
    thread,
    time::{Duration, Instant},
};

use muster_model::gang::member::{Fault, FaultCode, Operation, Request, Response};

use crate::{SOCKET_VARIABLE, connection::agent_address};

const PAUSE: Duration = Duration::from_millis(20);
/// How long past a request's time-out the agent has to say who was missing.
const LEEWAY: Duration = Duration::from_secs(4);

/// A member of a gang. It blocks, and needs no runtime, so that a command that uses it starts quickly.
#[derive(Debug)]
pub struct Member {
    socket: OsString,
    attempt: Option<u32>,
    connection: Option<BufReader<UnixStream>>,
}

impl Member {
    /// The member that this process is part of, if it is in a job at all.
    pub fn find() -> Option<Self> {
        let socket = env::var_os(SOCKET_VARIABLE).filter(|socket| !socket.is_empty())?;
        let attempt = env::var("MUSTER_ATTEMPT").ok().and_then(|attempt| attempt.parse().ok());
        Some(Self { socket, attempt, connection: None })
    }

    /// Asks the agent, and after its restart the next. A barrier must therefore name its round.
    pub fn ask(&mut self, mut request: Request) -> Result<Response, Fault> {
        let deadline = request.timeout.and_then(|timeout| Instant::now().checked_add(timeout.into()));
        request.attempt = request.attempt.or(self.attempt);
        loop {
            let left = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
            request.timeout = left.map(Into::into);
            match self.exchange(&request, left.map(|left| left + LEEWAY)) {
                Ok(Response::Failed { error }) => return Err(error),
                Ok(response) => return Ok(response),
                // The runners keep the socket open for as long as any task runs.
                Err(error)
                    if matches!(error.kind(), io::ErrorKind::ConnectionRefused | io::ErrorKind::NotFound) =>
                {
                    let message =
                        format!("no agent is at {SOCKET_VARIABLE}, so this process is in no running gang");
                    return Err(FaultCode::NotInGang.because(message));
                }
                Err(error) if error.kind() == io::ErrorKind::InvalidData => {
                    return Err(
                        FaultCode::Invalid.because(format!("the agent's answer makes no sense: {error}"))
                    );
                }
                Err(_) if deadline.is_some_and(|deadline| deadline <= Instant::now()) => {
                    return Err(
                        FaultCode::TimedOut.because("timed out, with no answer from the node's agent")
                    );
                }
                Err(_) => thread::sleep(PAUSE),
            }
        }
    }

    /// Arrives at a barrier, in its next round unless the request names one.
    pub fn arrive(&mut self, mut request: Request) -> Result<Response, Fault> {
        // With its round named, the request can be repeated to a restarted agent.
        if request.round.is_none() {
            let start = Instant::now();
            let Response::Round { round } = self.ask(Request { op: Operation::Round, ..request.clone() })?
            else {
                return Err(FaultCode::Invalid.because("the agent did not tell the barrier's round"));
            };
            request.round = Some(round);
            request.timeout =
                request.timeout.map(|all| Duration::from(all).saturating_sub(start.elapsed()).into());
        }
        self.ask(request)
    }

    fn exchange(&mut self, request: &Request, patience: Option<Duration>) -> io::Result<Response> {
        let mut connection = match self.connection.take() {
            Some(connection) => connection,
            None => BufReader::new(UnixStream::connect_addr(&agent_address(self.socket.as_bytes())?)?),
        };
        let mut line = serde_json::to_vec(request)?;
        line.push(b'\n');
        connection.get_ref().set_read_timeout(patience)?;
        connection.get_mut().write_all(&line)?;
        line.clear();
        connection.read_until(b'\n', &mut line)?;
        if !line.ends_with(b"\n") {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        self.connection = Some(connection);
        Ok(serde_json::from_slice(&line)?)
    }
}
