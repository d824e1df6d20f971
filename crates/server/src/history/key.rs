//! The keys of the history file's one table. The numbers are stored, so they are for ever.

use std::ops::RangeInclusive;

use muster_model::{Digest, GroupId, JobId, NodeId};

/// A kind of record, and which one.
pub(crate) type Key = (u8, u128);

/// Attempts are stored together for this many neighbouring tasks: few writes for a large array, and
/// one read for any one task.
pub(crate) const TASKS_PER_BUCKET: u32 = 1_024;

/// Where in the log the file stands.
pub(super) const META: Key = (0, 0);
/// The ledger at that point, in pieces.
pub(super) const LEDGER: RangeInclusive<Key> = ledger(0)..=ledger(u128::MAX);

pub(super) const fn ledger(piece: u128) -> Key {
    (1, piece)
}

pub(super) fn summary(job: JobId) -> Key {
    (2, job.0.into())
}

pub(super) fn job(job: JobId) -> Key {
    (3, job.0.into())
}

/// The bucket that holds the attempts of the task at `position`.
pub(super) fn attempts(group: GroupId, position: u32) -> Key {
    (
        4,
        u128::from(group.job.0) << 64
            | u128::from(group.number) << 32
            | u128::from(position / TASKS_PER_BUCKET),
    )
}

/// Whose attempts a record holds, if it holds any, or verdicts on them.
pub(super) fn job_of_attempts((kind, bucket): Key) -> Option<JobId> {
    (kind == 4).then_some(JobId((bucket >> 64) as u64))
}

/// The later verdicts on those attempts. They lie among the job's attempts, and so are purged with them.
pub(super) fn verdicts(group: GroupId, position: u32) -> Key {
    let (kind, bucket) = attempts(group, position);
    (kind, bucket | 1 << 30)
}

pub(super) fn all_attempts(job: JobId) -> RangeInclusive<Key> {
    attempts(GroupId { job, number: 0 }, 0)..=verdicts(GroupId { job, number: u32::MAX }, u32::MAX)
}

pub(super) fn environment(digest: Digest) -> Key {
    (5, u128::from_be_bytes(digest.0))
}

pub(super) fn node_name(node: NodeId) -> Key {
    (6, node.0.into())
}

pub(super) fn events(bucket: u64) -> Key {
    (20, bucket.into())
}
