//! Uploads, the copies made of them, and the results that attempts send back.

use muster_model::{
    AttemptState, Dependencies, Ending, Extent, JobSpec, Span, UserId,
    api::{Problem, ProblemCode},
    files::{Bundle, Findings, Space},
    limits,
};

use super::tickets::NodeChange;
use crate::{BUCKET, Ledger, Upload, lane::Held};

/// Bundles of which it is remembered that a node was given them.
const CACHED_KEPT: usize = 8;

impl Ledger {
    pub(super) fn store(
        &mut self,
        Upload { bundle, holders, sender, findings }: Upload,
    ) -> Result<(), Problem> {
        match bundle.space {
            Space::User(user) => {
                self.access().present_user(user)?;
                if self.files().count_beside(bundle.space) >= limits::UPLOADS_PER_USER {
                    let limit = limits::UPLOADS_PER_USER;
                    return Err(
                        ProblemCode::TooLarge.because(format!("a user may keep {limit} uploads at most"))
                    );
                }
            }
            Space::Attempt(.., ticket) => {
                let open = sender.and_then(|node| self.open_attempt(node, ticket));
                open.ok_or_else(|| ProblemCode::Conflict.because("the attempt has ended"))?;
            }
            Space::Node(job, _) => drop(self.owner_of(job)?),
        }
        self.state.files.enter(bundle, findings, self.state.time);
        self.note_copies(&holders, &[bundle]);
        Ok(())
    }

    /// A server that has left meanwhile holds nothing.
    pub(super) fn note_copies(&mut self, holders: &[u64], bundles: &[Bundle]) {
        let is_present = |holder: &u64| *holder == BUCKET || self.servers().contains_key(holder);
        let holders = Vec::from_iter(holders.iter().copied().filter(is_present));
        bundles.iter().for_each(|&bundle| self.state.files.add_holders(bundle, &holders));
    }

    pub(super) fn collect_files(&mut self, age: Span) {
        for bundle in Vec::from_iter(self.files().unused(self.time(), age)) {
            self.state.files.remove(bundle);
        }
    }

    /// Marks the staged groups of a job of `owner`'s, and returns the bundles that it must keep.
    pub(super) fn enter_staging(
        &self,
        owner: UserId,
        spec: &mut JobSpec,
        dependencies: &Dependencies,
    ) -> Result<Vec<Bundle>, Problem> {
        let mut bundles = Vec::new();
        for (number, (name, group)) in (0..).zip(&spec.groups.0) {
            let roots = group.staged.iter().flat_map(|staged| [staged.shared, staged.each]).flatten();
            let program = group.verify.as_ref().and_then(|verify| verify.staged);
            bundles.extend(program.map(|root| Bundle { space: Space::User(owner), root }));
            let before = bundles.len();
            bundles.extend(roots.map(|root| Bundle { space: Space::User(owner), root }));
            let lacks_inputs = bundles.len() == before && !group.inputs().is_empty() && group.tasks() > 0;
            if lacks_inputs && !spec.own_inputs(dependencies, number).is_empty() {
                return Err(ProblemCode::Invalid.because(format!(
                    "groups.{name}.inputs: they have not been uploaded; submit with the `muster` command, which does that"
                )));
            }
        }
        bundles.iter().try_for_each(|&bundle| self.files().require(bundle))?;
        spec.mark_staged(dependencies);
        Ok(bundles)
    }
}

impl NodeChange<'_> {
    /// Joins a reported attempt to what it sent back. Returns its ending, which is a success only if all
    /// of its result is stored, and what a server found in that.
    pub fn receive_result(&mut self, held: Held, mut ending: Ending) -> (Ending, Option<Findings>) {
        let job = &self.jobs[&held.group.job];
        let spec = job.group_spec(held.group.number);
        if spec.staged.is_none() || job.is_comparison(held.task(), held.attempt) {
            return (ending, None);
        }
        if let Some(bundle) = job.shared_inputs(held.group.number).filter(|_| !ending.is_unstarted()) {
            self.node.cached.retain(|&other| other != bundle);
            self.node.cached.truncate(CACHED_KEPT - 1);
            self.node.cached.insert(0, bundle);
        }
        let is_silent = spec.outputs().is_empty() && !(spec.sends_streams() && ending.stdout.is_some());
        let space = Space::Attempt(held.group, held.position, held.tickets.first);
        let findings = self.files.conclude(space, held.attempt).or(is_silent.then_some(Findings::NOTHING));
        if let Some(Findings { stdout_bytes: length, .. }) = findings.filter(|_| spec.sends_streams()) {
            // Or a host could send the right output, and have only the start of it shown, or more sought.
            let claimed = ending.stdout.unwrap_or(Extent { segment: 0, offset: 0, length });
            ending.stdout = (length > 0).then_some(Extent { length, ..claimed });
        }
        if ending.state == AttemptState::Succeeded && !findings.is_some_and(|it| it.is_complete) {
            let failed = Ending { state: AttemptState::Failed, ..ending };
            return (failed.because("its outputs did not reach the servers"), None);
        }
        (ending, findings)
    }
}
