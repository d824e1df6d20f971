//! Weighing a trial's results against each other.

use minicbor::{Decode, Encode};
use muster_model::{Rules, Verdict};

use super::{Run, Stage, Trial};

/// Runs of the `compare` program that may come to nothing for one task.
const BROKEN_COMPARISONS: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub(crate) enum Outcome {
    /// The result of the attempt of this number stands.
    #[n(0)]
    Accepted(#[n(0)] u32),
    #[n(1)]
    Failed(#[n(0)] Defeat),
    #[n(2)]
    Cancelled,
}

/// The limit that a task has passed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
#[cbor(index_only)]
pub(crate) enum Defeat {
    #[n(0)]
    Errors,
    #[n(1)]
    Disagreement,
    #[n(2)]
    Total,
    #[n(3)]
    Comparison,
}

impl Defeat {
    /// Why the task has failed, where its last attempt does not tell.
    pub fn explain(self, rules: &Rules<'_>) -> Option<String> {
        Some(match self {
            Self::Errors if !rules.doubts_hosts => return None,
            Self::Errors => format!("more than {} of the task's replicas failed", rules.max_errors),
            Self::Disagreement => {
                format!(
                    "no quorum of {} agrees among more than {} results",
                    rules.quorum, rules.max_successes
                )
            }
            Self::Total => format!("the task has had all of its {} replicas", rules.max_total),
            Self::Comparison => "the `compare` program could not be run".into(),
        })
    }
}

impl Trial {
    /// Draws the conclusions from a change to its runs. Returns whether disagreement has added a replica.
    pub fn weigh(&mut self, rules: &Rules<'_>) -> bool {
        let added = self.added;
        if self.outcome.is_none() {
            self.outcome = self.decide(rules);
        }
        match self.outcome {
            None => {}
            // With no quorum to hold them against, further results would be of no use.
            Some(Outcome::Accepted(_)) if rules.quorum > 1 => self.dismiss(|run| run.stage == Stage::Overdue),
            Some(_) => self.is_dismissed = true,
        }
        if self.is_dismissed || (self.outcome.is_some() && self.cannot_compare()) {
            self.is_dismissed = true;
            self.dismiss(|_| true);
        }
        self.added > added
    }

    fn decide(&mut self, rules: &Rules<'_>) -> Option<Outcome> {
        let results = self.results().count();
        if results >= self.quorum(rules) {
            if let Some(result) = self.results().find(|result| self.has_quorum(result, rules)) {
                return Some(Outcome::Accepted(result.number));
            }
            if self.unknown_pair(rules).is_some() {
                return self.cannot_compare().then_some(Outcome::Failed(Defeat::Comparison));
            }
            if results > rules.max_successes.into() {
                return Some(Outcome::Failed(Defeat::Disagreement));
            }
            self.added = self.added.max((results as u16 + 1).saturating_sub(rules.replicas));
        }
        if self.replicas().filter(|run| run.stage == Stage::Failed).count() > rules.max_errors.into() {
            return Some(Outcome::Failed(Defeat::Errors));
        }
        let is_spent = self.room(rules) == 0 && self.replicas().all(|run| run.stage != Stage::Out);
        is_spent.then_some(Outcome::Failed(Defeat::Total))
    }

    pub(super) fn quorum(&self, rules: &Rules<'_>) -> usize {
        if self.is_alone { 1 } else { rules.quorum.into() }
    }

    /// How many more replicas it may ever have.
    pub(super) fn room(&self, rules: &Rules<'_>) -> usize {
        usize::from(rules.max_total)
            .saturating_sub(self.replicas().filter(|it| it.stage != Stage::Dismissed).count())
    }

    /// The results that agree with `result`, which is one of them. Agreement need not be transitive.
    pub(super) fn backers<'a>(
        &'a self,
        result: &'a Run,
        rules: &'a Rules<'_>,
    ) -> impl Iterator<Item = &'a Run> + Clone {
        self.results().filter(move |other| self.agree(result, other, rules) == Some(true))
    }

    fn has_quorum(&self, result: &Run, rules: &Rules<'_>) -> bool {
        let varies =
            |at| self.backers(result, rules).any(|other| other.labels.get(at) != result.labels.get(at));
        let mut differing = rules.same.len()..rules.same.len() + rules.differ.len();
        self.is_alone || (self.backers(result, rules).count() >= rules.quorum.into() && differing.all(varies))
    }

    /// Whether two results agree, if that is known.
    fn agree(&self, one: &Run, other: &Run, rules: &Rules<'_>) -> Option<bool> {
        if one.digest() == other.digest() || !rules.compares {
            return Some(one.digest() == other.digest());
        }
        let digests = |(a, b)| [a, b].map(|number| self.run(number).and_then(Run::digest));
        let wanted = [[one.digest(), other.digest()], [other.digest(), one.digest()]];
        self.runs.iter().find_map(|run| match run.stage {
            Stage::Compared(agree) if wanted.contains(&digests(run.compares?)) => Some(agree),
            _ => None,
        })
    }

    /// Two results whose agreement matters and is not known.
    fn unknown_pair(&self, rules: &Rules<'_>) -> Option<(u32, u32)> {
        if !rules.compares || self.is_dismissed || self.results().count() < self.quorum(rules) {
            return None;
        }
        let firsts = self.results().filter(|it| self.accepted().is_none_or(|number| number == it.number));
        let mut pairs = firsts.flat_map(|one| self.results().map(move |other| (one, other)));
        pairs.find(|(one, other)| self.agree(one, other, rules).is_none()).map(|(a, b)| (a.number, b.number))
    }

    /// The results that the `compare` program is to be started on now. It runs for one pair at a time.
    pub fn next_pair(&self, rules: &Rules<'_>) -> Option<(u32, u32)> {
        let is_comparing = || self.runs.iter().any(|run| run.compares.is_some() && run.stage == Stage::Out);
        self.unknown_pair(rules).filter(|_| !is_comparing())
    }

    fn cannot_compare(&self) -> bool {
        let is_broken =
            |run: &&Run| run.compares.is_some() && matches!(run.stage, Stage::Failed | Stage::Lost);
        self.runs.iter().filter(is_broken).count() >= BROKEN_COMPARISONS
    }

    /// Whether nothing more can happen to it.
    pub fn is_over(&self, rules: &Rules<'_>) -> bool {
        self.outcome.is_some() && !self.runs.iter().any(Run::is_open) && self.unknown_pair(rules).is_none()
    }

    /// Gives each result the verdict that it has now, and returns the numbers of those whose is new.
    pub fn pronounce(&mut self, rules: &Rules<'_>) -> Vec<u32> {
        let verdicts =
            Vec::from_iter(self.results().map(|result| (result.number, self.verdict(result, rules))));
        let is_new = |(number, new)| match &mut self.run_mut(number)?.stage {
            Stage::Gave(.., old)
                if *old != new && (new, *old) != (Verdict::Pending, Verdict::Inconclusive) =>
            {
                *old = new;
                Some(number)
            }
            _ => None,
        };
        verdicts.into_iter().filter_map(is_new).collect()
    }

    fn verdict(&self, result: &Run, rules: &Rules<'_>) -> Verdict {
        let Some(accepted) = self.accepted().and_then(|number| self.run(number)) else {
            return match self.added {
                _ if self.is_dismissed => Verdict::Unchecked,
                0 => Verdict::Pending,
                _ => Verdict::Inconclusive,
            };
        };
        match self.agree(accepted, result, rules) {
            _ if self.quorum(rules) == 1 => Verdict::Trusted,
            Some(true) => Verdict::Valid,
            Some(false) => Verdict::Invalid,
            None if self.is_dismissed => Verdict::Unchecked,
            None => Verdict::Pending,
        }
    }
}
