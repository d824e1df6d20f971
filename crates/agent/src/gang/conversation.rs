//! One connection of a member: lines of JSON, answered one at a time and in order.

use std::{io, time::Duration};

use muster_model::{
    Ticket,
    gang::member::{Fault, FaultCode, Response},
    limits,
};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, Interest},
    net::UnixStream,
    sync::{mpsc, oneshot},
};

use super::Question;

/// How often to look whether a caller that has stopped writing is still there to read.
const CHECK_INTERVAL: Duration = Duration::from_millis(250);

/// Serves a process of the task of `ticket`, or of none, until it hangs up.
pub async fn converse(
    caller: UnixStream,
    ticket: Option<Ticket>,
    questions: mpsc::Sender<Question>,
) -> io::Result<()> {
    let mut caller = BufReader::new(caller);
    let mut line = Vec::new();
    while (&mut caller).take(limits::GANG_REQUEST_BYTES as u64).read_until(b'\n', &mut line).await? > 0 {
        let response = if line.len() == limits::GANG_REQUEST_BYTES && !line.ends_with(b"\n") {
            skip_line(&mut caller).await?;
            let (line, value) = (limits::GANG_REQUEST_BYTES, limits::GANG_VALUE_BYTES);
            Err(FaultCode::TooLarge
                .because(format!("a request may have {line} bytes at most, and a value {value}")))
        } else {
            tokio::select! {
                biased;
                response = respond(&line, ticket, &questions) => response,
                () = hung_up(caller.get_ref()) => return Ok(()),
            }
        };
        line.clear();
        serde_json::to_writer(&mut line, &response.unwrap_or_else(|error| Response::Failed { error }))?;
        line.push(b'\n');
        caller.write_all(&line).await?;
        line.clear();
    }
    Ok(())
}

async fn respond(
    line: &[u8],
    ticket: Option<Ticket>,
    questions: &mpsc::Sender<Question>,
) -> Result<Response, Fault> {
    let request = serde_json::from_slice(line)
        .map_err(|fault| FaultCode::Invalid.because(format!("the request makes no sense: {fault}")))?;
    let ticket = ticket.ok_or_else(|| {
        FaultCode::NotInGang.because("the agent's socket is only for the processes of a running task")
    })?;
    let (reply, answer) = oneshot::channel();
    let _ = questions.send(Question { ticket, request, reply }).await;
    match answer.await {
        Ok(answer) => answer.map(Response::from),
        // The agent is stopping. The connection ends with it, and the caller asks the next.
        Err(_) => std::future::pending().await,
    }
}

async fn skip_line(caller: &mut BufReader<UnixStream>) -> io::Result<()> {
    let mut piece = Vec::new();
    while (&mut *caller).take(64 << 10).read_until(b'\n', &mut piece).await? > 0 && !piece.ends_with(b"\n") {
        piece.clear();
    }
    Ok(())
}

/// Resolves once nobody could read an answer. A caller that has only closed its writing side still can.
async fn hung_up(caller: &UnixStream) {
    let peek = || Ok(rustix::net::recv(caller, &mut [0], rustix::net::RecvFlags::PEEK)?);
    let _ = caller.async_io(Interest::READABLE, peek).await;
    loop {
        let mut watched = [PollFd::new(caller, PollFlags::empty())];
        if poll(&mut watched, Some(&Timespec::default())).is_ok_and(|ready| ready > 0) {
            return;
        }
        tokio::time::sleep(CHECK_INTERVAL).await;
    }
}
