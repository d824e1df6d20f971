//! The cluster itself: its founding, its servers, and its return from a backup.

use std::collections::BTreeMap;

use muster_model::{
    ConnectionString, Digest, Span,
    api::{EventKind, Problem, ProblemCode, Subject},
};

use crate::{BUCKET, Credential, Effects, Hold, Holder, Ledger, Note, Queue, Seat};

/// A restore passes over at least this many job ids, which the lost cluster may have handed out.
const JOB_IDS_SKIPPED: u64 = 10_000_000;
/// And more the older the backup, so that a second restore of it passes the ids of the first.
const ONE_MORE_SKIPPED_EVERY: Span = Span::millis(10);

impl Ledger {
    pub(super) fn found(
        &mut self,
        name: String,
        account: String,
        token: Digest,
        lineage: String,
    ) -> Result<(), Problem> {
        if self.state.cluster.lineage.is_some() {
            return Err(ProblemCode::Conflict.because("the cluster has been founded already"));
        }
        self.state.cluster.lineage = Some(lineage);
        let admin = self.state.access.add_user(name, account, true);
        self.state.queues.push(Queue::first());
        self.state.access.add_credential(token, self.state.time, Holder::User(admin), None);
        Ok(())
    }

    pub(super) fn admit_founder(&mut self, token: Digest, id: u64) {
        if self.access().credential(&token).is_none() {
            self.state.access.add_credential(
                token,
                self.state.time,
                Holder::Server { id: Some(id), votes: true },
                None,
            );
        }
    }

    pub(super) fn enlist(&mut self, token: Digest, server: u64, wants_vote: bool) -> Result<(), Problem> {
        match self.state.access.credentials.get_mut(&token) {
            Some(Credential { holder: Holder::Server { votes: false, .. }, .. }) if wants_vote => {
                Err(ProblemCode::Forbidden.because(
                    "this server was invited only as one that does not vote; start it with --no-vote",
                ))
            }
            Some(Credential { holder: Holder::Server { id, votes }, invitation: None, .. }) => {
                (*id, *votes) = (Some(server), wants_vote);
                Ok(())
            }
            _ => Err(ProblemCode::Unauthenticated.because("this server's token was revoked")),
        }
    }

    /// A server that leaves takes its token with it.
    pub(super) fn set_servers(&mut self, servers: BTreeMap<u64, Seat>, effects: &mut Effects) {
        let cluster = &mut self.state.cluster;
        let old = std::mem::replace(&mut cluster.servers, servers);
        for (_, seat) in cluster.servers.iter().filter(|(id, _)| !old.contains_key(id)) {
            effects.notes.push(Note::new(Subject::Server(seat.address.to_string()), EventKind::Joined));
        }
        let votes = |(_, seat): &(&u64, &Seat)| seat.votes;
        if !old.iter().filter(votes).eq(cluster.servers.iter().filter(votes)) {
            cluster.generation += 1;
        }
        self.state.files.keep_holders(|id| id == BUCKET || cluster.servers.contains_key(&id));
        self.state.access.credentials.retain(|_, credential| match credential.holder {
            Holder::Server { id: Some(id), .. } => {
                !old.contains_key(&id) || cluster.servers.contains_key(&id)
            }
            _ => true,
        });
    }

    pub(super) fn restore(&mut self, token: Digest, age: Span, effects: &mut Effects) {
        // Counting from the clock keeps two restores of one backup apart, and both ahead of the lost cluster.
        let now = self.time();
        self.state.tickets_made = self.state.tickets_made.max(now.0);
        let epoch = (self.state.cluster.generation / ConnectionString::GENERATIONS_PER_EPOCH + 1)
            .max(now.0 / 1_000_000);
        self.state.cluster.generation = epoch * ConnectionString::GENERATIONS_PER_EPOCH;
        self.state.chronicle.last_id = self.state.chronicle.last_id.max(now.0);
        self.state.jobs_made += JOB_IDS_SKIPPED + age.0 / ONE_MORE_SKIPPED_EVERY.0;

        // The files are wherever the restore has put them, which the new leader finds out.
        self.state.files.keep_holders(|_| false);

        // What hosts lose here is no fault of theirs.
        let trust = self.state.trust.clone();
        for node in self.all_nodes().map(|(id, _)| id).collect::<Vec<_>>() {
            self.dismiss(
                node,
                "ran it when the backup was taken, from which the cluster was restored",
                false,
                effects,
            );
        }
        self.state.trust = trust;
        for job in self.jobs(..).map(|job| job.id).collect::<Vec<_>>() {
            self.set_held(job, Some(Hold::Restore), effects);
        }
        let admin = self.access().users().find(|(_, user)| user.admin).map(|(id, _)| id);
        if let Some(admin) = admin {
            self.state.access.add_credential(token, now, Holder::User(admin), None);
        }
    }
}
