//! Applying commands. Each checks all that could reject it before it changes anything.

mod access;
mod apps;
mod booked_jobs;
mod bookings;
mod changes;
mod cluster;
mod deeds;
mod deferred;
mod dispatch;
mod evictions;
mod expiry;
mod files;
mod gangs;
mod halts;
mod jobs;
mod nodes;
mod placing;
mod queues;
mod registration;
mod service;
mod tenure;
mod tickets;
mod trials;
mod verdicts;

use muster_model::{
    Timestamp,
    api::{Problem, ProblemCode},
};

use crate::{Command, Effects, Ledger, Reply};

impl Ledger {
    /// Applies a command that was logged at `time`, and adds its consequences to `effects`.
    pub fn apply(
        &mut self,
        time: Timestamp,
        command: Command,
        effects: &mut Effects,
    ) -> Result<Reply, Problem> {
        self.state.time = self.state.time.max(time);
        let (by, command) = match command {
            Command::By(user, command) => (Some(user), *command),
            command => (None, command),
        };
        let (is_upheaval, deed) = (command.is_upheaval(), self.deed(&command));
        let reply = self.carry_out(command, effects)?;
        if let Some(deed) = deed.filter(|_| reply != Reply::Outdated) {
            effects.notes.insert(0, deed);
        }
        self.state.bookings.upheavals += u64::from(is_upheaval);
        self.keep_promises(effects);
        self.record_events(by, effects);
        Ok(reply)
    }

    /// One arm for each command, so that the compiler sees to it that none is missing.
    fn carry_out(&mut self, command: Command, effects: &mut Effects) -> Result<Reply, Problem> {
        match command {
            Command::Found { admin, account, token, lineage } => {
                self.found(admin, account, token, lineage)?
            }
            Command::Lead => self.lead(effects),
            Command::SetServers(servers) => self.set_servers(servers, effects),
            Command::Enlist(token, id, votes) => self.enlist(token, id, votes)?,
            Command::Trust(authority) => self.state.cluster.authority = Some(authority),
            Command::Restore { token, age } => self.restore(token, age, effects),
            Command::AdmitFounder(token, id) => self.admit_founder(token, id),

            Command::By(..) => return Err(ProblemCode::Invalid.because("a command has one author")),
            Command::Note(_) => {}

            Command::Submit(submission) => return self.submit(*submission, effects),
            Command::Cancel(job) => self.cancel(job, effects)?,
            Command::Retry { job, key, archived } => return self.retry(job, key, archived, effects),
            Command::Wake => self.wake(effects),
            Command::Purge(retention) => self.purge(&retention, effects),
            Command::Release(jobs, by) => self.release(jobs, by, effects)?,
            Command::Hold(job, by) => self.hold(job, by, effects)?,
            Command::ChangeJob(job, change) => self.change_job(job, &change, effects)?,
            Command::Requeue(job, choice, key) => self.requeue(job, &choice, key, effects)?,
            Command::CancelTasks(job, choice) => self.cancel_tasks(job, &choice, effects)?,

            Command::Place(placement) => self.place(placement, effects),
            Command::PlaceAll(placements) => self.place_all(placements, false, effects),
            Command::Enqueue(lane, placement) => self.enqueue(lane, placement, effects),
            Command::NoteOverdueStart => self.state.overdue_start = self.state.time,
            Command::Evict(eviction) => self.evict(eviction, effects),
            Command::Gang(node, gang, deeds) => self.hear_members(node, gang, deeds, effects),
            Command::Recall(node, lane) => self.recall(node, |id, _| id == lane, effects),
            Command::Report { node, clock_offset, finished, returned } => {
                self.report(node, clock_offset, finished, &returned, effects);
            }

            Command::Register(token, hello) => {
                return self.register(token, *hello, effects).map(Reply::Registered);
            }
            Command::Disconnect(node) => self.drop_out(node, effects),
            Command::Lose(node) => self.lose(node, effects),
            Command::Drain(node, draining) => self.drain(node, draining, effects),
            Command::RemoveNode { node, force } => self.remove_node(node, force, effects)?,
            Command::Tenure(node, tenure) => self.set_tenure(node, tenure, effects),
            Command::Leave(node) => self.let_leave(node, effects),
            Command::Devices(node, devices) => self.set_devices(node, devices, effects),
            Command::Quarantine(node, quarantine) => self.quarantine(node, quarantine, effects),

            Command::Invite { issuer, pass, guest, lifetime } => {
                return Ok(Reply::Invited(
                    self.invite(issuer, pass, guest, lifetime)?,
                    self.time() + lifetime,
                ));
            }
            Command::Redeem { pass, token } => self.redeem(pass, token)?,
            Command::AdmitScraper(token, name) => self.admit_scraper(token, name)?,
            Command::Revoke(id) => self.revoke(id, effects)?,
            Command::ChangeUser { user, admin, account, guarantee } => {
                self.change_user(user, admin, account, guarantee)?
            }
            Command::RemoveUser(user) => self.remove_user(user, effects)?,

            Command::SetQueue(name, change) => self.set_queue(name, *change)?,
            Command::RemoveQueue(name) => self.remove_queue(&name)?,

            Command::Deploy(deployment) => self.deploy(deployment, effects),
            Command::Slots(node, change) => self.change_slots(node, change, effects)?,
            Command::Signs(node, signs) => self.hear_processes(node, signs, effects),
            Command::Scale(job, counts) => self.scale(job, &counts, effects)?,
            Command::Update(job, submission) => return self.update(job, *submission, effects),

            Command::Dispatch(proposal) => self.give_out(proposal, effects),
            Command::Expire => self.expire(effects),
            Command::Publish(name, publisher, publication) => {
                self.publish(name, publisher, *publication, effects)?
            }
            Command::Withdraw(name, version) => self.remove_app(name, version)?,

            Command::Book(proposal) => return self.book(*proposal, effects),
            Command::Relabel(id, spec) => return self.relabel(&id, *spec, effects),
            Command::Unbook(id) => self.unbook(&id, effects)?,
            Command::Tick => self.tick(effects),
            Command::Rearrange { accepted, moves } => self.rearrange(accepted, moves, effects),
            Command::Reclaim { job, victims, overstayed } => self.reclaim(job, &victims, overstayed, effects),

            Command::Store(upload) => self.store(*upload)?,
            Command::Copied(holder, bundles) => self.note_copies(&[holder], &bundles),
            Command::CollectFiles(age) => self.collect_files(age),
        }
        Ok(Reply::Done)
    }
}
