//! A gang's output with each line marked by its member's rank. Since a line then tells whose it is,
//! members that are followed can be shown side by side.

use anyhow::bail;
use futures_util::{StreamExt, stream};
use muster_client::{Client, Error};
use muster_model::{
    JobId,
    api::{LogsQuery, TaskView, TasksQuery},
    limits,
};
use tokio::sync::mpsc;

use super::{PACE, Piece, output::Output};
use crate::exit::BadInput;

/// Members that are followed at once, each on a connection of its own. The rest come as these end.
const FOLLOWED: usize = 128;
/// A line that grows longer than this is broken, so that one without an end is seen.
const LONGEST_LINE: usize = 64 << 10;

/// Sends the output that `query` selects to `lines`, attempt by attempt, while anyone takes it.
pub async fn read(
    client: &Client,
    id: JobId,
    query: LogsQuery,
    lines: mpsc::Sender<Piece>,
) -> anyhow::Result<()> {
    let Some(gang) = client.job(id).await?.gang else {
        bail!(BadInput(format!("job {id} is not a gang, so its tasks have no ranks")));
    };
    // Fails on a group or a task that the job does not have.
    let chosen =
        TasksQuery { group: query.group.clone(), task: query.task, limit: Some(1), ..TasksQuery::default() };
    client.tasks(id, &chosen).await?;

    let latest = gang.attempt + u32::from(query.follow && gang.members.is_empty());
    let first = query.attempt.unwrap_or(if query.all_attempts { 1 } else { latest });
    let goes_on = query.attempt.is_none() && (query.follow || query.all_attempts);
    for attempt in first..=if goes_on { u32::MAX } else { first } {
        if !has_started(client, id, attempt, query.follow).await? {
            break;
        }
        let is_chosen = |(_, task): &(usize, TaskView)| {
            query.group.as_ref().is_none_or(|group| *group == task.group)
                && query.task.is_none_or(|index| index == task.index)
        };
        let members = members(client, id, attempt).await?.into_iter().enumerate().filter(is_chosen);
        let reads = stream::iter(members).map(|(rank, task)| {
            let (group, task) = (Some(task.group), Some(task.index));
            let own = LogsQuery { group, task, attempt: Some(attempt), ..query.clone() };
            mark(Output::new(client, id, own), format!("[{rank}] "), &lines)
        });
        let mut reads = reads.buffer_unordered(if query.follow { FOLLOWED } else { 1 });
        while reads.next().await.transpose()?.is_some() {}
    }
    Ok(())
}

/// Whether the gang has had that attempt, or, if it is to be `awaited`, ever has.
async fn has_started(client: &Client, id: JobId, attempt: u32, awaited: bool) -> Result<bool, Error> {
    loop {
        let job = client.job(id).await?;
        let has_started = job.gang.is_some_and(|gang| gang.attempt >= attempt);
        if has_started || !awaited || job.summary.state.is_final() {
            return Ok(has_started);
        }
        client.wait(id, 2 * PACE).await?;
    }
}

/// The members of an attempt in order of rank. An elastic gang's differ from one attempt to the next.
async fn members(client: &Client, id: JobId, attempt: u32) -> Result<Vec<TaskView>, Error> {
    let (mut members, mut query) = (Vec::new(), TasksQuery::default());
    loop {
        let page = client.tasks(id, &query).await?;
        query.after = page.get(limits::PAGE_ROWS - 1).map(|last| format!("{}/{}", last.group, last.index));
        members.extend(page.into_iter().filter(|task| task.attempts.iter().any(|it| it.number == attempt)));
        if query.after.is_none() {
            return Ok(members);
        }
    }
}

async fn mark(mut output: Output<'_>, prefix: String, lines: &mpsc::Sender<Piece>) -> Result<(), Error> {
    let mut unfinished = Vec::new();
    while let Some(page) = output.next().await? {
        unfinished.extend_from_slice(&page.bytes);
        let bytes = take_lines(&mut unfinished, &prefix, page.next.is_none());
        if lines.send(Piece { bytes: bytes.into(), gap: page.gap }).await.is_err() {
            break;
        }
    }
    Ok(())
}

/// Takes the whole lines out of `text`, or at its end all of it, and marks them.
fn take_lines(text: &mut Vec<u8>, prefix: &str, is_at_end: bool) -> Vec<u8> {
    let whole = text.iter().rposition(|&byte| byte == b'\n').map_or(0, |last| last + 1);
    let taken = if is_at_end || text.len() - whole > LONGEST_LINE { text.len() } else { whole };
    let mut marked = Vec::new();
    for line in text[..taken].split_inclusive(|&byte| byte == b'\n') {
        marked.extend([prefix.as_bytes(), line.strip_suffix(b"\n").unwrap_or(line), b"\n"].concat());
    }
    text.drain(..taken);
    marked
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_is_marked_once_however_it_is_cut() {
        let mut text = b"one\n\ntw".to_vec();
        assert_eq!(take_lines(&mut text, "[3] ", false), b"[3] one\n[3] \n");
        text.extend(b"o\nlast");
        assert_eq!(take_lines(&mut text, "[3] ", true), b"[3] two\n[3] last\n");
    }
}
