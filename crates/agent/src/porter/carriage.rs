//! One ticket's two trips: its inputs in, and its result out. Both wait out a cluster that is away.

use std::{io, os::unix::fs::MetadataExt, sync::Arc, time::Duration};

use muster_client::{
    Backoff, Error,
    staging::{Folder, Item, Owner, Progress, Source, Transfers, on_disk},
};
use muster_link::agent::Recipe;
use muster_model::{
    AttemptState, Ending, Extent, Size, Stream,
    api::ProblemCode,
    files::{OUTPUTS_FOLDER, UploadQuery, stream_file},
    limits, printable,
};

use super::{Arrival, owner_of, waybill::Waybill};
use crate::{output::OutputStore, protocol::shelf::Obstacle};

const PAUSES: (Duration, Duration) = (Duration::from_millis(100), Duration::from_secs(10));

#[derive(Clone, Debug)]
pub struct Carriage {
    pub transfers: Transfers,
    pub output: OutputStore,
    pub node: Arc<str>,
    pub switches_accounts: bool,
    /// What the node's owner allows all tasks, if it is a volunteer's.
    pub disk_cap: Option<Size>,
}

/// Whether another node, or this one later, might fare better.
fn is_nodes_fault(error: &Error) -> bool {
    use io::ErrorKind::{
        InvalidFilename, InvalidInput, IsADirectory, NotADirectory, NotFound, PermissionDenied,
    };
    match error {
        Error::File { cause, .. } => !matches!(
            cause.kind(),
            InvalidFilename | InvalidInput | IsADirectory | NotADirectory | NotFound | PermissionDenied
        ),
        Error::Refused(_) => false,
        _ => true,
    }
}

/// Whether it is for the cluster's admin to mend, and worth waiting for.
fn is_outage(error: &Error) -> bool {
    match error {
        Error::Refused(problem) => matches!(problem.code, ProblemCode::DiskFull | ProblemCode::Internal),
        other => matches!(other, Error::Unreachable { .. } | Error::Untrusted(_)),
    }
}

/// Repeats a trip for as long as the cluster cannot serve it. Each try goes on where the last stopped.
async fn persist<T, F: Future<Output = Result<T, Error>>>(mut trip: impl FnMut() -> F) -> Result<T, Error> {
    let (mut backoff, mut has_complained) = (Backoff::new(PAUSES.0, PAUSES.1), false);
    loop {
        match trip().await {
            Err(error) if is_outage(&error) => {
                if !std::mem::replace(&mut has_complained, true) {
                    tracing::warn!(
                        event = "files_wait",
                        "a task's files have to wait: {}",
                        printable(&error.to_string())
                    );
                }
            }
            done => return done,
        }
        backoff.pause().await;
    }
}

impl Carriage {
    /// Lays a scratch folder out, unless that would take more than the `room` that it is given.
    pub async fn bring_in(mut self, waybill: Waybill, recipe: Arc<Recipe>, room: Option<u64>) -> Arrival {
        let cap = self.disk_cap.unwrap_or(Size(u64::MAX));
        self.transfers = self.transfers.up_to(room.unwrap_or(u64::MAX).min(cap.0));
        match (self.lay_out(&waybill, recipe).await, room) {
            (Ok(bytes), _) => Arrival::In(Ok(bytes)),
            (Err(Error::Refused(problem)), Some(room)) if problem.code == ProblemCode::TooLarge => {
                Arrival::LargerThan(room)
            }
            (Err(Error::Refused(problem)), None) if problem.code == ProblemCode::TooLarge => {
                let cause = format!("they hold more than the {cap} of disk that the node's owner allows");
                Arrival::In(Err(Obstacle { cause, is_nodes_fault: false }))
            }
            (Err(error), _) => Arrival::In(Err(Obstacle {
                cause: error.to_string(),
                is_nodes_fault: is_nodes_fault(&error),
            })),
        }
    }

    /// Returns how many bytes the folder holds.
    async fn lay_out(&self, waybill: &Waybill, recipe: Arc<Recipe>) -> Result<u64, Error> {
        let switches_accounts = self.switches_accounts;
        let owner = on_disk(move || switches_accounts.then(|| owner_of(&recipe.launch)).transpose()).await?;
        let scratch = waybill.scratch();
        let folder = Folder::open(&scratch, owner)?.unnamed();
        let bytes = persist(|| async {
            let progress = Progress::default();
            self.transfers.reporting_to(&progress).receive_inputs(waybill.ticket, &folder).await?;
            Ok(progress.tally().bytes)
        })
        .await?;
        let outputs = waybill.staging.outputs_of(waybill.index);
        on_disk(move || {
            for output in outputs {
                if let Some(slash) = output.iter().rposition(|&byte| byte == b'/') {
                    folder.create_folder(&output[..slash])?;
                }
            }
            // Last, so that nobody can swap anything while root is writing.
            let given =
                owner.map_or(Ok(()), |it| std::os::unix::fs::chown(&scratch, Some(it.uid), Some(it.gid)));
            given.map(|()| bytes).map_err(Error::file("hand over", scratch))
        })
        .await
    }

    /// Uploads an attempt's result. Its ending is no success unless all of that went well.
    pub async fn send_back(self, waybill: Waybill, mut ending: Ending) -> Arrival {
        let mut items = self.streams(&waybill, &ending);
        if ending.state == AttemptState::Succeeded {
            let (own, switches_accounts) = (waybill.clone(), self.switches_accounts);
            match on_disk(move || outputs(&own, switches_accounts)).await {
                Ok(outputs) => items.extend(outputs),
                Err(error) => ending = self.spoil(ending, &error),
            }
        }
        if items.is_empty() {
            return Arrival::Out { ending, is_stored: false };
        }
        let to = UploadQuery { ticket: Some(waybill.ticket), job: None };
        let sent = persist(|| self.transfers.send(to, items.clone())).await;
        let ending = match &sent {
            Err(error) if ending.state == AttemptState::Succeeded => self.spoil(ending, error),
            _ => ending,
        };
        Arrival::Out { ending, is_stored: sent.is_ok() }
    }

    /// Deletes the node's copy of the captured output that went with a result. This blocks.
    pub fn free_streams(&self, waybill: &Waybill, ending: &Ending) {
        let account = self.switches_accounts.then_some(waybill.account.as_str());
        for (_, extent) in sent_streams(waybill, ending) {
            if let Err(error) = self.output.free(account, waybill.group.job, extent) {
                tracing::debug!("cannot delete captured output: {error}");
            }
        }
    }

    fn streams(&self, waybill: &Waybill, ending: &Ending) -> Vec<Item> {
        let account = self.switches_accounts.then_some(waybill.account.as_str());
        let item = |(stream, extent): (Stream, Extent)| {
            let whole = self.output.source(account, waybill.group.job, extent.segment);
            let source = Some(Source { offset: extent.offset, size: extent.length, ..whole });
            Item { path: stream_file(stream).into(), source }
        };
        sent_streams(waybill, ending).into_iter().map(item).collect()
    }

    fn spoil(&self, ending: Ending, error: &Error) -> Ending {
        let state = if is_nodes_fault(error) { AttemptState::Lost } else { AttemptState::Failed };
        Ending { state, ..ending }.because(match error {
            Error::File { path, cause, .. } if cause.kind() == io::ErrorKind::NotFound => {
                format!("it did not write its output `{}`", path.display())
            }
            _ => format!("its outputs cannot be sent back from node {}: {error}", self.node),
        })
    }
}

/// The captured output that goes with an attempt's result.
fn sent_streams(waybill: &Waybill, ending: &Ending) -> Vec<(Stream, Extent)> {
    let streams = [Stream::Stdout, Stream::Stderr].into_iter().filter(|_| waybill.staging.sends_streams);
    streams.filter_map(|stream| Some((stream, ending.output(stream)?))).collect()
}

fn outputs(waybill: &Waybill, switches_accounts: bool) -> Result<Vec<Item>, Error> {
    // The task cannot give its folder away or replace it, so this is still the account that it ran as.
    let scratch = waybill.scratch();
    let found = std::fs::symlink_metadata(&scratch).map_err(Error::file("read", &scratch))?;
    let owner = switches_accounts.then(|| Owner { uid: found.uid(), gid: found.gid() });
    let folder = Folder::open(&scratch, owner)?.unnamed();
    let mut items = Vec::new();
    for output in waybill.staging.outputs_of(waybill.index) {
        items.extend(folder.gather(&output)?);
        if items.len() > limits::FILES_PER_BUNDLE {
            return Err(ProblemCode::TooLarge.because("there are too many files").into());
        }
    }
    items.sort_by(|one, other| one.path.cmp(&other.path));
    items.dedup_by(|next, one| one.path == next.path);
    let sizes = items.iter().filter_map(|item| Some(item.source.as_ref()?.size));
    waybill.staging.admit(sizes.fold(0, u64::saturating_add))?;
    let within = |item: Item| Item { path: [OUTPUTS_FOLDER.as_bytes(), &item.path].concat(), ..item };
    Ok(items.into_iter().map(within).collect())
}
