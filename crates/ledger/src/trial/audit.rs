//! The invariants of trials, and of the hosts that hold their tickets.

use std::collections::{BTreeMap, BTreeSet};

use muster_model::{GroupId, Resources, Rules};

use super::{Stage, Trial};
use crate::{AccountId, Lane, Ledger, Phase, job::Listing};

impl Ledger {
    pub(crate) fn audit_trials(&self) {
        let (mut tickets, mut donated) = (BTreeMap::new(), BTreeMap::<AccountId, Resources>::new());
        for (id, node) in self.all_nodes() {
            assert_eq!((id.is_host(), &node.room), (node.volunteer.is_some(), &node.room_with(Lane::width)));
            for lane in node.lanes.values().filter(|lane| id.is_host() || lane.class.terms.is_some()) {
                assert!(lane.width() > 0 && (id.is_host() || lane.queued() == 0), "only hosts have buffers");
                for (place, held) in (0..).zip(lane.open()) {
                    let job = &self.state.jobs[&held.group.job];
                    let is_allowed = job.group_spec(held.group.number).is_for_volunteers()
                        && !job.is_comparison(held.task(), held.attempt);
                    assert!(is_allowed || !id.is_host(), "volunteers have only what is marked for them");
                    donated.entry(job.account()).or_default().add(&lane.each, id.is_host().into());
                    let ticket = (id, held.tickets.first, place < lane.width());
                    assert!(tickets.insert((held.group, held.position, held.attempt), ticket).is_none());
                }
            }
        }
        for (id, account) in self.accounts() {
            assert_eq!(account.donated.held, donated.remove(&id).unwrap_or_default());
        }
        let reliable = self.hosts().filter(|&(id, _)| self.track_record(id).is_reliable());
        assert_eq!(reliable.count(), self.state.trust.reliable_hosts as usize);

        for (job, trials) in self.jobs(..).filter_map(|job| Some((job, job.trials.as_ref()?))) {
            let mut wanting = BTreeMap::from_iter(trials.wanting.keys().map(|&group| (group, [0; 2])));
            for (task, trial) in &trials.open {
                let (group, rules) =
                    (GroupId { job: job.id, number: task.group }, job.group_spec(task.group).rules());
                for run in trial.runs.iter().filter(|run| run.is_open()) {
                    let ticket = tickets.remove(&(group, task.position, run.number));
                    assert_eq!(
                        ticket,
                        Some((run.node, run.ticket, run.is_running)),
                        "an open run has its ticket"
                    );
                    assert!(
                        run.stage != Stage::Dismissed || !run.node.is_host(),
                        "no job waits on a volunteer"
                    );
                }
                let (_, state) =
                    job.groups[task.group as usize].runs(task.position..u32::MAX).next().expect("a task");
                assert_eq!(
                    state.phase,
                    if trial.accepted().is_some() { Phase::Succeeded } else { Phase::Granted }
                );
                let accepted = Vec::from_iter(self.files().accepted(group, task.position, task.position));
                assert!(accepted.len() <= trial.accepted().iter().len(), "a task has one result at most");
                let listing = Listing::of(trial, &rules);
                let counts = wanting.entry(task.group).or_default();
                *counts = [0, 1].map(|kind| counts[kind] + listing.counts()[kind]);
                trial.audit(&rules, listing.counts() != [0; 2]);
            }
            wanting.retain(|group, counts| trials.wanting.contains_key(group) || *counts != [0; 2]);
            assert_eq!(wanting, trials.wanting);
        }
        assert!(tickets.is_empty(), "every replica is in a trial: {tickets:?}");
    }
}

impl Trial {
    fn audit(&self, rules: &Rules<'_>, wants_more: bool) {
        assert!(
            wants_more || self.runs.iter().any(|run| run.is_open()),
            "a trial waits for something: {self:?}"
        );
        let voices = Vec::from_iter(self.replicas().filter(|it| it.counts() || it.stage == Stage::Overdue));
        let parties = BTreeSet::from_iter(voices.iter().map(|run| run.party));
        assert_eq!(parties.len(), voices.len(), "nobody has two voices");
        let kinds = BTreeSet::from_iter(voices.iter().map(|run| &run.labels[..rules.same.len()]));
        assert!(kinds.len() <= 1, "replicas share their `same` labels");
        if let Some(accepted) = self.accepted().and_then(|number| self.run(number)) {
            assert!(
                self.backers(accepted, rules).count() >= self.quorum(rules),
                "what is accepted has a quorum"
            );
            assert!(!self.is_alone || rules.is_adaptive, "only adaptive tasks are taken on trust");
        }
    }
}
