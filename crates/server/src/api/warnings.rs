//! Tells a submitter that a job could never run on the cluster as it is.

use std::collections::BTreeSet;

use muster_ledger::Ledger;
use muster_model::{JobId, JobSpec, limits};
use muster_scheduler::{never_fits, overrun};

use crate::replica::SharedReplica;

/// The shapes of one job that are looked into,
const SHAPES: usize = 1_000;
/// and those times the nodes.
const FIT_TESTS: usize = 1_000_000;

/// How many of a job's shapes one request may try on every node.
pub(super) fn affordable_shapes(ledger: &Ledger) -> usize {
    SHAPES.min(FIT_TESTS.div_ceil(ledger.nodes().count().max(1)))
}

/// The groups that stand for all of a job's: the first of each shape, or for a gang or a service just the first.
pub(super) enum Samples {
    /// The usual job, for which the search ends at the first node that would do.
    OneGroup,
    Several(Vec<u32>),
}

impl Samples {
    pub fn of(spec: &JobSpec) -> Self {
        match &spec.groups.0[..] {
            _ if spec.is_gang() || spec.is_service() => Self::Several(vec![0]),
            [_] => Self::OneGroup,
            groups => {
                let mut shapes = BTreeSet::new();
                let firsts = (0..)
                    .zip(groups)
                    .filter(|(_, (_, group))| group.is_dispatched() || shapes.insert(group.shape()));
                Self::Several(firsts.map(|(number, _)| number).take(SHAPES).collect())
            }
        }
    }

    pub async fn warnings(self, replica: &SharedReplica, job: JobId) -> Vec<String> {
        let Self::Several(groups) = self else { return Vec::from_iter(warning(&replica.ledger(), job, 0)) };
        let replica = replica.clone();
        let search = move || {
            let affordable = affordable_shapes(&replica.ledger());
            // The lock is taken afresh for each group, so that the log is applied meanwhile.
            let warn = |group| warning(&replica.ledger(), job, group);
            groups.into_iter().take(affordable).filter_map(warn).take(limits::WARNINGS).collect()
        };
        tokio::task::spawn_blocking(search).await.unwrap_or_default()
    }
}

fn warning(ledger: &Ledger, id: JobId, group: u32) -> Option<String> {
    // A repeated key may have found another job, with fewer groups.
    let job = ledger.job(id).filter(|job| (group as usize) < job.groups.len())?;
    let reason = never_fits(ledger, job, group).or_else(|| overrun(ledger, job, group, ledger.time()))?;
    let is_about_all = job.groups.len() == 1 || job.is_one_piece();
    Some(if is_about_all { reason } else { format!("group {}: {reason}", job.group_name(group)) })
}
