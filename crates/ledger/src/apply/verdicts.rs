//! What a verdict does: to history, to its host's record, and to all else that a caught host gave.

use muster_model::{Cpus, GroupId, JobId, NodeId, Span, Verdict};

use crate::{
    Effects, Judgement, Ledger, Party, Record, TaskAt, TaskId,
    trial::{Consequences, Run, Stage, Trial},
    trust::Deed,
};

impl Ledger {
    pub(super) fn note_verdict(
        &mut self,
        (group, position): TaskAt,
        result: &Run,
        it: &Consequences,
        effects: &mut Effects,
    ) {
        let (Stage::Gave(.., verdict), Some(job)) = (result.stage, self.state.jobs.get_mut(&group.job))
        else {
            return;
        };
        let judgement = Judgement { verdict, is_accepted: it.accepted == Some(result.number) };
        effects.records.push(Record::Verdict(group, position, result.number, judgement));
        let spec = job.group_spec(group.number);
        let credit = spec.estimate.unwrap_or(it.ran).0.saturating_mul(spec.request().cpus.0) / Cpus::ONE.0;
        let deed = match verdict {
            Verdict::Valid => Deed::Valid(Span(credit)),
            Verdict::Trusted => Deed::Trusted(Span(credit)),
            Verdict::Invalid => Deed::Invalid,
            _ => return,
        };
        if verdict == Verdict::Trusted && job.may_trust(group.number) {
            job.note_unchecked(result.node, TaskId { group: group.number, position }, result.number);
            self.indexes.stock.unchecked.insert((result.node, group.job));
        }
        if self.state.nodes.contains_key(&result.node) {
            self.state.trust.note(result.node, result.party, deed, self.state.time);
            effects.changed_nodes.extend(Some(result.node).filter(|node| node.is_host()));
        } else {
            self.state.trust.count_for(result.party, deed);
        }
        if deed == Deed::Invalid {
            self.recheck(result.node, result.party, effects);
        }
    }

    /// A node has been caught, so what it gave on trust is tried again by others.
    fn recheck(&mut self, node: NodeId, party: Party, effects: &mut Effects) {
        let jobs =
            self.indexes.stock.unchecked.extract_if((node, JobId(0))..=(node, JobId(u64::MAX)), |_| true);
        for id in Vec::from_iter(jobs.map(|(_, job)| job)) {
            let taken = self.state.jobs.get_mut(&id).map(|job| job.take_back(node)).unwrap_or_default();
            let has_taken = !taken.is_empty();
            for (task @ TaskId { group: number, position }, attempt) in taken {
                let group = GroupId { job: id, number };
                let judgement = Judgement { verdict: Verdict::Distrusted, is_accepted: false };
                effects.records.push(Record::Verdict(group, position, attempt, judgement));
                self.state.files.accept(group, position, None);
                let (retry, run) = (self.retry_for(group), distrusted(node, party, attempt));
                let job = self.state.jobs.get_mut(&id).expect("it was just seen");
                job.revise_trial(task, &mut self.indexes.stock, |trial, _| {
                    *trial = Trial { runs: vec![run], numbered: attempt, retry, ..Trial::default() };
                });
                job.trials.iter_mut().for_each(|trials| trials.is_closing = false);
            }
            // With tasks to try again it cannot finish, which the job that is being judged must not just yet.
            if has_taken {
                self.settle(id, effects);
            }
        }
    }
}

/// Stands for a result that has been taken back, so that its host is not simply asked again.
fn distrusted(node: NodeId, party: Party, number: u32) -> Run {
    let (ticket, sent, due, is_running, labels, version, compares) = Default::default();
    Run { number, node, party, ticket, stage: Stage::Lost, sent, due, is_running, labels, version, compares }
}
