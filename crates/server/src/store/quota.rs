//! Keeps one user or volunteer from filling a server's disk.
//!
//! A quota is a multiple of the room that is still free. So it needs no setting, fits any disk, and
//! leaves some room to the next however many have reached theirs. The counts are no facts of the
//! ledger: each server keeps its own, and the leader's decide.

use std::collections::HashMap;

use futures_util::TryStreamExt;
use muster_model::{
    GroupId, JobId, Size, UserId, VolunteerId,
    api::{Problem, ProblemCode},
    files::Space,
    limits,
};
use object_store::path::Path as Key;

use super::blocks::trouble;
use crate::context::Context;

/// The least that a file takes of a disk.
const PAGE_BYTES: u64 = 4 << 10;

/// Bytes on this server's disk, by who answers for them.
#[derive(Default)]
pub(super) struct Holdings {
    /// Each user's uploads, and the results of their jobs.
    users: HashMap<UserId, u64>,
    /// What each volunteer has sent to this server while it led, for each job that is still kept.
    volunteers: HashMap<VolunteerId, HashMap<JobId, u64>>,
}

impl Holdings {
    /// Refuses more files of `owner`'s, or from `volunteer`, if they have too much beside the `room` left.
    fn admit(&self, owner: UserId, volunteer: Option<VolunteerId>, room: u64) -> Result<(), Problem> {
        let within = |whose: &str, held: u64, quota: u64| match held <= quota {
            true => Ok(()),
            false => Err(ProblemCode::DiskFull.because(format!(
                "{whose} files take {} on the servers, which is past their quota while only {} is free; \
                 they go when their jobs are purged",
                Size(held),
                Size(room)
            ))),
        };
        let sent = volunteer.and_then(|it| self.volunteers.get(&it)).map_or(0, |jobs| jobs.values().sum());
        within("this volunteer's", sent, room.saturating_mul(limits::VOLUNTEER_QUOTA))?;
        let held = self.users.get(&owner).copied().unwrap_or(0);
        within("this user's", held, room.saturating_mul(limits::USER_QUOTA))
    }

    fn add_sent(&mut self, volunteer: VolunteerId, job: JobId, length: u64) {
        *self.volunteers.entry(volunteer).or_default().entry(job).or_default() += length.max(PAGE_BYTES);
    }
}

impl Context {
    /// Refuses an upload to `space`, which a `volunteer` may be making, if either is past its quota.
    pub fn check_quota(&self, space: Space, volunteer: Option<VolunteerId>) -> Result<(), Problem> {
        // A node that is leaving must be able to hand its output over, and a full disk has its own message.
        let room = self.store.blocks.room().filter(|&room| room > 0 && !matches!(space, Space::Node(..)));
        let Some((room, owner)) = room.zip(self.owner_of_space(space)) else { return Ok(()) };
        self.store.holdings.lock().admit(owner, volunteer, room)
    }

    /// Counts a block that a volunteer has sent.
    pub fn count_sent(&self, space: Space, volunteer: VolunteerId, length: u64) {
        if let Space::Attempt(group, ..) = space {
            self.store.holdings.lock().add_sent(volunteer, group.job, length);
        }
    }

    /// Counts a block that this server has written.
    pub(super) fn count_kept(&self, space: Space, length: u64) {
        if let Some(owner) = self.owner_of_space(space) {
            *self.store.holdings.lock().users.entry(owner).or_default() += length.max(PAGE_BYTES);
        }
    }

    /// Takes the counts afresh from the disk, which is how they learn of what has been deleted.
    pub(super) async fn recount(&self) -> Result<(), Problem> {
        if self.store.blocks.has_bucket() {
            return Ok(());
        }
        let (mut users, mut blocks) = (HashMap::new(), self.places()[0].list(None));
        while let Some(block) = blocks.try_next().await.map_err(trouble)? {
            if let Some(owner) = self.owner_of_key(&block.location) {
                *users.entry(owner).or_default() += block.size.max(PAGE_BYTES);
            }
        }
        let ledger = self.replica.ledger();
        let mut holdings = self.store.holdings.lock();
        holdings.users = users;
        holdings.volunteers.retain(|_, jobs| {
            jobs.retain(|&job, _| !ledger.is_purged(job));
            !jobs.is_empty()
        });
        Ok(())
    }

    fn owner_of_space(&self, space: Space) -> Option<UserId> {
        match space {
            Space::User(user) => Some(user),
            Space::Attempt(GroupId { job, .. }, ..) | Space::Node(job, _) => {
                self.replica.ledger().owner_of(job).ok()
            }
        }
    }

    fn owner_of_key(&self, key: &Key) -> Option<UserId> {
        let mut names = key.as_ref().split('/');
        match (names.next()?, names.next()?) {
            ("users", user) => user.parse().ok(),
            (_, job) => self.replica.ledger().owner_of(job.parse().ok()?).ok(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_volunteer_is_stopped_while_the_jobs_owner_still_has_room_for_others_results() {
        let (mut holdings, owner, mut room) = (Holdings::default(), UserId(0), 1_000 << 20);
        let mut fill = |volunteer| {
            let before = room;
            while room > 0 && holdings.admit(owner, Some(volunteer), room).is_ok() {
                holdings.add_sent(volunteer, JobId(room % 3), 1 << 20);
                *holdings.users.entry(owner).or_default() += 1 << 20;
                room -= 1 << 20;
            }
            (before - room) >> 20
        };
        assert_eq!([0, 0, 1, 2, 3].map(|id| fill(VolunteerId(id))), [501, 0, 250, 50, 0]);
        assert!(holdings.admit(UserId(1), Some(VolunteerId(3)), room).is_ok());
    }
}
