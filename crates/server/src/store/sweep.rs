//! Deleting the blocks that nothing keeps.
//!
//! The ledger forgets a job's bundles with the job, and a user's once they are unused. Each server then
//! deletes from its own disk, and the leader from the bucket, what no bundle has and no upload may yet.

use std::{
    collections::{BTreeSet, HashSet},
    sync::Arc,
    time::{Duration, SystemTime},
};

use futures_util::{StreamExt, TryStreamExt, stream};
use muster_ledger::Command;
use muster_model::{
    JobId, Timestamp, UserId,
    api::Problem,
    files::{Bundle, Checksum, Space},
};
use object_store::{ObjectMeta, path::Path as Key};
use tokio::time::{sleep, timeout};

use super::{
    LONGEST_PIN,
    blocks::{Place, trouble},
};
use crate::{context::Context, leader::no_leader};

/// The least and the most time between two sweeps, which is otherwise a quarter of `--keep-unused`.
const INTERVALS: (Duration, Duration) = (Duration::from_millis(250), Duration::from_secs(3_600));
/// How long a sweep may keep uploads waiting for its turn.
const TURN_PATIENCE: Duration = Duration::from_secs(1);

pub(crate) async fn keep_sweeping(context: Arc<Context>) -> anyhow::Result<()> {
    let age = Duration::from(context.settings.keep_unused());
    loop {
        if let Err(problem) = context.recount().await {
            tracing::warn!(event = "sweep_failed", "cannot count the stored files: {problem}");
        }
        sleep((age / 4).clamp(INTERVALS.0, INTERVALS.1)).await;
        context.store.pins.lock().retain(|_, since| since.elapsed() < age.min(LONGEST_PIN));
        if let Err(problem) = context.sweep().await {
            tracing::warn!(event = "sweep_failed", "cannot delete unused files: {problem}");
        }
    }
}

/// The folders in a folder, each with its name.
async fn folders(place: &Place, parent: Key) -> Result<Vec<(String, Key)>, Problem> {
    let found = place.list_with_delimiter(Some(&parent)).await.map_err(trouble)?.common_prefixes;
    Ok(found.into_iter().filter_map(|key| Some((key.filename()?.to_owned(), key))).collect())
}

async fn objects(place: &Place, folder: &Key) -> Result<Vec<ObjectMeta>, Problem> {
    place.list(Some(folder)).try_collect().await.map_err(trouble)
}

async fn delete(place: &Place, objects: Vec<ObjectMeta>) -> Result<(), Problem> {
    let keys = stream::iter(objects).map(|object| Ok(object.location)).boxed();
    place.delete_stream(keys).map_ok(drop).try_collect().await.map_err(trouble)
}

impl Context {
    async fn sweep(&self) -> Result<(), Problem> {
        let (age, leads) = (self.settings.keep_unused(), self.leader().is_ok());
        if leads && self.replica.ledger().files().unused(self.now(), age).next().is_some() {
            self.commit(Command::CollectFiles(age)).await?;
        }
        let mut outcome = Ok(());
        for place in self.places().into_iter().skip(usize::from(self.store.blocks.has_bucket() && !leads)) {
            for (name, folder) in folders(&place, "jobs".into()).await? {
                if let Ok(job) = name.parse() {
                    outcome = self.sweep_job(&place, job, folder).await.and(outcome);
                }
            }
            for (name, folder) in folders(&place, "users".into()).await? {
                if let Ok(user) = name.parse() {
                    outcome = self.sweep_user(&place, user, folder).await.and(outcome);
                }
            }
        }
        outcome
    }

    fn is_old(&self, object: &ObjectMeta) -> bool {
        Timestamp::from(SystemTime::now()) - SystemTime::from(object.last_modified).into()
            > self.settings.keep_unused()
    }

    /// What a replica that lags does not know of would look unused.
    async fn be_current(&self) -> Result<(), Problem> {
        let leader = self.directory.borrow().leader.clone();
        self.catch_up(&leader.ok_or_else(no_leader)?).await
    }

    /// Deletes all of a purged job, and of another the uploads that were given up.
    async fn sweep_job(&self, place: &Place, job: JobId, folder: Key) -> Result<(), Problem> {
        if self.replica.ledger().is_purged(job) {
            return delete(place, objects(place, &folder).await?).await;
        }
        let kept = || -> HashSet<Key> {
            self.replica.ledger().files().of_job(job).map(|bundle| bundle.space.to_string().into()).collect()
        };
        let (mut spaces, known) = (folders(place, folder).await?, kept());
        spaces.retain(|(_, space)| !known.contains(space));
        let mut abandoned = Vec::new();
        for (_, space) in spaces {
            let blocks = objects(place, &space).await?;
            abandoned.extend(blocks.iter().all(|block| self.is_old(block)).then_some((space, blocks)));
        }
        if abandoned.is_empty() {
            return Ok(());
        }
        self.be_current().await?;
        // An attempt that is still open may yet finish its upload. Looked at first, since it is sealed before it closes.
        let open =
            HashSet::<Key>::from_iter(self.replica.ledger().open_spaces(job).map(|it| it.to_string().into()));
        let known = kept();
        abandoned.retain(|(space, _)| !open.contains(space) && !known.contains(space));
        delete(place, abandoned.into_iter().flat_map(|(_, blocks)| blocks).collect()).await
    }

    /// Marks at leisure, and then again with uploads held off, for the bundles that came meanwhile.
    async fn sweep_user(&self, place: &Place, user: UserId, folder: Key) -> Result<(), Problem> {
        let mut unused = objects(place, &folder).await?;
        unused.retain(|block| self.is_old(block));
        let mut marked = BTreeSet::new();
        self.spare(Space::User(user), &mut unused, &mut marked).await?;
        if unused.is_empty() {
            return Ok(());
        }
        let Ok(_alone) = timeout(TURN_PATIENCE, self.store.deleting.write()).await else { return Ok(()) };
        self.be_current().await?;
        self.spare(Space::User(user), &mut unused, &mut marked).await?;
        delete(place, unused).await
    }

    /// Takes the blocks of a space's bundles out of `unused`, passing over the bundles already `marked`.
    async fn spare(
        &self,
        space: Space,
        unused: &mut Vec<ObjectMeta>,
        marked: &mut BTreeSet<Bundle>,
    ) -> Result<(), Problem> {
        let mut bundles =
            Vec::from_iter(self.store.pins.lock().keys().copied().filter(|it| it.space == space));
        bundles.extend(self.replica.ledger().files().in_space(space).map(|(bundle, _)| bundle));
        let mut used = HashSet::<Checksum>::new();
        for bundle in bundles {
            if !unused.is_empty() && marked.insert(bundle) {
                used.extend(self.blocks_of(bundle).await?.into_keys());
            }
        }
        let checksum = |block: &ObjectMeta| block.location.filename()?.parse().ok();
        unused.retain(|block| checksum(block).is_some_and(|checksum| !used.contains(&checksum)));
        Ok(())
    }
}
