//! Getting blocks and bundles onto a majority of the voters, and in the end onto all of them.

use std::{pin::pin, sync::Arc, time::Duration};

use bytes::Bytes;
use futures_util::{
    StreamExt, TryStreamExt,
    stream::{self, FuturesUnordered},
};
use muster_ledger::{BUCKET, Command};
use muster_model::{
    api::{Problem, ProblemCode},
    files::{Bundle, Checksum, Space},
};
use tokio::time::{Instant, sleep, timeout};

use super::Errand;
use crate::context::Context;

const KEEP_PATIENCE: Duration = Duration::from_secs(60);
/// A server that is cut short keeps what it has fetched, so the next try gets further.
const SECURE_PATIENCE: Duration = Duration::from_secs(500);
/// Once a majority is done, the rest get as long again and this. Later they are brought up to date.
const GRACE: Duration = Duration::from_millis(50);
/// Blocks that are looked for or fetched at a time, and likewise bundles.
const AT_A_TIME: usize = 4;
/// Bundles whose copies are recorded in one command.
const COPIES_PER_COMMAND: usize = 256;
/// How often a leader looks whether copies are lacking, and how long it rests after failing to make some.
const PAUSES: (Duration, Duration) = (Duration::from_millis(500), Duration::from_secs(5));
/// How long a request to remove a server waits for copies, before its caller is told to ask again.
const REMOVAL_HOLD: Duration = Duration::from_secs(20);

fn majority_of(voters: &[u64]) -> usize {
    voters.len() / 2 + 1
}

impl Context {
    /// Returns once a block is durable.
    pub async fn spread_block(&self, space: Space, checksum: Checksum, bytes: Bytes) -> Result<(), Problem> {
        if matches!(self.keepers()[..], [only] if self.is_local(only)) {
            return self.keep_block(space, checksum, bytes).await;
        }
        let errand = Errand::Keep(space, checksum, bytes[..].into()).encode();
        drop(bytes);
        self.on_majority(errand, KEEP_PATIENCE).await.map(drop)
    }

    /// Returns who holds a bundle, once all of it is durable.
    pub async fn spread_bundle(&self, bundle: Bundle, root: &[u8]) -> Result<Vec<u64>, Problem> {
        self.on_majority(Errand::Secure(bundle, Some(root.into())).encode(), SECURE_PATIENCE).await
    }

    /// Those that are to hold every bundle: the voters, or the bucket.
    fn keepers(&self) -> Vec<u64> {
        if self.store.blocks.has_bucket() {
            return vec![BUCKET];
        }
        self.consensus.members().into_iter().filter(|(_, seat)| seat.votes).map(|(id, _)| id).collect()
    }

    async fn ask_keeper(&self, keeper: u64, errand: Bytes, patience: Duration) -> Result<(), Problem> {
        match self.is_local(keeper) {
            true => self.run_errand(errand, true).await.map(drop),
            false => self.send_errand(keeper, errand, patience).await.map(drop),
        }
    }

    fn is_local(&self, keeper: u64) -> bool {
        keeper == BUCKET || keeper == self.settings.id
    }

    fn is_in_touch(&self, keeper: u64) -> bool {
        self.is_local(keeper) || self.consensus.is_answering(keeper)
    }

    /// Returns the keepers that have done an errand, if they are a majority.
    async fn on_majority(&self, errand: Bytes, patience: Duration) -> Result<Vec<u64>, Problem> {
        let (keepers, began) = (self.keepers(), Instant::now());
        let ask = |keeper: u64| {
            let asked = self.ask_keeper(keeper, errand.clone(), patience);
            async move { asked.await.map(|()| keeper) }
        };
        let mut answers = FuturesUnordered::from_iter(keepers.iter().copied().map(ask));
        let (mut done, mut problems) = (Vec::new(), Vec::new());
        while done.len() < majority_of(&keepers) {
            match answers.next().await {
                Some(Ok(keeper)) => done.push(keeper),
                Some(Err(problem)) if problems.len() < keepers.len() - majority_of(&keepers) => {
                    problems.push(problem)
                }
                last => {
                    // A server's own word says more than another's silence.
                    let all = problems.into_iter().chain(last.and_then(Result::err));
                    let telling = all.min_by_key(|problem| problem.code == ProblemCode::Unavailable);
                    return Err(telling.unwrap_or_else(crate::leader::no_leader));
                }
            }
        }
        let mut grace = pin!(sleep(began.elapsed() + GRACE));
        while keepers.iter().any(|keeper| !done.contains(keeper) && self.is_in_touch(*keeper)) {
            tokio::select! {
                answer = answers.next() => match answer {
                    Some(answer) => done.extend(answer),
                    None => break,
                },
                () = &mut grace => break,
            }
        }
        Ok(done)
    }

    /// Returns once this server has synced every block of a bundle.
    pub(super) async fn secure(&self, bundle: Bundle, root: Option<Bytes>) -> Result<(), Problem> {
        let is_users = matches!(bundle.space, Space::User(_));
        let _spared = if is_users { Some(self.store.deleting.read().await) } else { None };
        if let Some(root) = root.filter(|root| Checksum::of(root) == bundle.root) {
            self.keep_block(bundle.space, bundle.root, root).await?;
        }
        let blocks = stream::iter(self.blocks_of(bundle).await?);
        let secured = blocks.map(|(checksum, length)| self.secure_block(bundle.space, checksum, length));
        secured.buffer_unordered(AT_A_TIME).boxed().try_collect::<()>().await?;
        if is_users {
            self.store.pins.lock().insert(bundle, std::time::Instant::now());
        }
        Ok(())
    }

    async fn secure_block(
        &self,
        space: Space,
        checksum: Checksum,
        length: Option<u64>,
    ) -> Result<(), Problem> {
        let fits = |found: u64| length.is_none_or(|length| length == found);
        if self.own_length(space, checksum).await?.is_some_and(fits) {
            return Ok(());
        }
        let bytes = self.block(space, checksum).await?;
        if !fits(bytes.len() as u64) {
            return Err(
                ProblemCode::Invalid.because(format!("the block {checksum} is not as long as its file says"))
            );
        }
        match self.own_length(space, checksum).await? {
            Some(_) => Ok(()),
            None => self.keep_block(space, checksum, bytes).await,
        }
    }

    /// Gives each of `keepers` that is in touch the bundles that it lacks. Returns the last thing that failed.
    async fn mend(&self, keepers: &[u64]) -> Result<(), Problem> {
        let mut outcome = Ok(());
        for &keeper in keepers {
            let lacks = |holders: &[u64]| !holders.contains(&keeper) && !holders.contains(&BUCKET);
            let wanted = {
                let ledger = self.replica.ledger();
                if !ledger.files().holder_sets().any(lacks) || !self.is_in_touch(keeper) {
                    continue;
                }
                Vec::from_iter(ledger.files().all().filter(|(_, it)| lacks(&it.holders)).map(|(it, _)| it))
            };
            for bundles in wanted.chunks(COPIES_PER_COMMAND) {
                if self.is_in_touch(keeper) {
                    outcome = self.copy(keeper, bundles.into()).await.and(outcome);
                }
            }
        }
        outcome
    }

    async fn copy(&self, keeper: u64, bundles: Vec<Bundle>) -> Result<(), Problem> {
        let copy = |bundle| async move {
            self.ask_keeper(keeper, Errand::Secure(bundle, None).encode(), SECURE_PATIENCE)
                .await
                .map(|()| bundle)
        };
        let results: Vec<_> =
            stream::iter(bundles).map(copy).buffer_unordered(AT_A_TIME).boxed().collect().await;
        let copied = Vec::from_iter(results.iter().flatten().copied());
        if !copied.is_empty() {
            self.commit(Command::Copied(keeper, copied)).await?;
        }
        results.into_iter().try_for_each(|result| result.map(drop))
    }

    /// Returns once every bundle is on a majority of the voters that would be left without `leaving`.
    pub async fn make_copies_good(&self, leaving: u64) -> Result<(), Problem> {
        let mut staying = self.keepers();
        staying.retain(|&keeper| keeper != leaving);
        let is_safe = |holders: &[u64]| {
            holders.contains(&BUCKET)
                || holders.iter().filter(|holder| staying.contains(holder)).count() >= majority_of(&staying)
        };
        let all_are_safe = || self.replica.ledger().files().holder_sets().all(is_safe);
        let mend = async {
            while !all_are_safe() {
                self.mend(&staying).await?;
                sleep(GRACE).await;
            }
            Ok::<(), Problem>(())
        };
        match timeout(REMOVAL_HOLD, mend).await {
            _ if all_are_safe() => Ok(()),
            Ok(Err(Problem { message, .. })) => Err(ProblemCode::Conflict.because(format!(
                "some files cannot be copied to the other servers: {message}; mend that, or remove the server \
                 with --force and risk losing them"
            ))),
            _ => Err(ProblemCode::Unavailable.because("the server's files are still being copied to the others")),
        }
    }
}

/// The leader's care that every voter comes to hold every bundle.
pub(crate) async fn keep_copies(context: Arc<Context>) -> anyhow::Result<()> {
    let mut last_complaint = None;
    loop {
        sleep(PAUSES.0).await;
        context.store.spent.lock().retain(|space, &mut (node, _)| match *space {
            Space::Attempt(.., ticket) => context.replica.ledger().open_attempt(node, ticket).is_some(),
            _ => false,
        });
        let (Ok(leader), keepers) = (context.leader(), context.keepers()) else { continue };
        let complaint = tokio::select! {
            mended = context.mend(&keepers) => mended.err(),
            () = leader.deposed() => None,
        };
        if let Some(problem) = &complaint {
            if complaint != last_complaint {
                tracing::warn!(event = "copies_lacking", "cannot copy some files to every server: {problem}");
            }
            sleep(PAUSES.1).await;
        }
        last_complaint = complaint;
    }
}
