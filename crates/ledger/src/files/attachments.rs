//! Which files an attempt is given, and which a job has made. Nothing else can be read.

use muster_model::{
    GroupId, GroupSpec, JobId, NodeId, Ticket,
    files::{Attachment, Bundle, Space},
};

use crate::{Job, Ledger, Node, Phase, lane::Held};

/// Names one attachment among an attempt's or a job's, and orders them: the number of the group that
/// made it, or none for an upload, and then the task's position or the upload's place.
pub type SourceId = (Option<u32>, u32);

/// An attempt whose node may read its inputs and send its result.
#[derive(Clone, Copy, Debug)]
pub struct OpenAttempt<'a> {
    /// Its job.
    pub job: &'a Job,
    /// Its group's number.
    pub group: u32,
    /// Its task's position.
    pub position: u32,
    /// Its ticket.
    pub ticket: Ticket,
    held: Held,
}

impl<'a> OpenAttempt<'a> {
    /// The spec that it runs by.
    pub fn spec(&self) -> &'a GroupSpec {
        let (job, process) = (self.job, self.job.process(self.ticket));
        let recipe = process.map_or(&job.recipe, |process| job.recipe_of(process.version));
        &recipe.spec.groups.0[self.group as usize].1
    }

    /// Its task's index.
    pub fn index(&self) -> u32 {
        self.spec().index_at(self.position)
    }

    /// Where its result goes.
    pub fn space(&self) -> Space {
        Space::Attempt(GroupId { job: self.job.id, number: self.group }, self.position, self.ticket)
    }
}

impl Ledger {
    /// The attempt of a ticket that is open on `node`.
    pub fn open_attempt(&self, node: NodeId, ticket: Ticket) -> Option<OpenAttempt<'_>> {
        let held = self.node(node)?.open().find(|held| held.tickets.contains(ticket))?;
        let position = held.position + (ticket.0 - held.tickets.first.0) as u32;
        Some(OpenAttempt { job: self.job(held.group.job)?, group: held.group.number, position, ticket, held })
    }

    /// Where the results of a job's open tickets would go.
    pub fn open_spaces(&self, job: JobId) -> impl Iterator<Item = Space> {
        let open = self.holders(job).flat_map(|(_, node)| node.open()).filter(move |it| it.group.job == job);
        open.flat_map(|held| {
            let tasks = held.positions().zip(held.tickets.iter());
            tasks.map(move |(position, ticket)| Space::Attempt(held.group, position, ticket))
        })
    }

    /// What goes into an attempt's scratch folder, starting at `from`.
    pub fn inputs_of<'a>(
        &'a self,
        attempt: OpenAttempt<'a>,
        from: SourceId,
    ) -> impl Iterator<Item = (SourceId, Attachment)> + 'a {
        let uploads = (0..).map(|place| (None, place)).zip(self.uploads_for(attempt));
        let fed = attempt.job.feeds(attempt.group).into_iter().flat_map(move |feed| {
            let paired = attempt.job.group_spec(feed.group).position_of(attempt.index());
            let positions = if feed.is_paired { paired.map(|it| (it, it)) } else { Some((0, u32::MAX)) };
            let outputs = positions.map(|it| self.outputs_of(attempt.job, feed.group, it, from));
            let place = move |(id, it)| (id, Attachment { also_at_top: feed.is_direct, ..it });
            outputs.into_iter().flatten().map(place)
        });
        uploads.filter(move |(id, _)| *id >= from).chain(fed)
    }

    /// The accepted outputs of a group's tasks between two positions, starting at `from`.
    pub fn outputs_of<'a>(
        &'a self,
        job: &'a Job,
        group: u32,
        (first, last): (u32, u32),
        from: SourceId,
    ) -> impl Iterator<Item = (SourceId, Attachment)> + use<'a> {
        let first = if from.0 == Some(group) { first.max(from.1) } else { first };
        let is_wanted = Some(group) >= from.0 && !job.group_spec(group).outputs().is_empty();
        let accepted = self.files().accepted(GroupId { job: job.id, number: group }, first, last);
        // A gang that starts again leaves behind what its earlier attempts made.
        let is_current = move |&(position, bundle): &(u32, Bundle)| {
            let attempt = || self.files().get(bundle)?.attempt;
            job.gang.as_ref().is_none_or(|gang| attempt() == Some(gang.attempt))
                && job.groups[group as usize]
                    .runs(position..position + 1)
                    .all(|(_, task)| task.phase == Phase::Succeeded)
        };
        accepted.take_while(move |_| is_wanted).filter(is_current).map(move |(position, bundle)| {
            let at = format!("{}/{}/", job.group_name(group), job.group_spec(group).index_at(position));
            ((Some(group), position), Attachment::outputs(bundle, at))
        })
    }

    /// Whether a node has lately been given the inputs that all of a group's tasks share.
    pub fn holds_inputs(&self, node: &Node, group: GroupId) -> bool {
        let shared = || self.job(group.job)?.shared_inputs(group.number);
        !node.cached.is_empty() && shared().is_some_and(|bundle| node.cached.contains(&bundle))
    }

    /// What an attempt gets apart from the outputs of other groups. The list is the same at every call.
    fn uploads_for(&self, attempt: OpenAttempt<'_>) -> Vec<Attachment> {
        let Some(staged) = &attempt.spec().staged else { return Vec::new() };
        let whole = |root| Attachment::whole(Bundle { space: Space::User(attempt.job.owner), root });
        let own = |root| Attachment { within: format!("{}/", attempt.index()), ..whole(root) };
        let inputs = staged.shared.map(whole).into_iter().chain(staged.each.map(own));
        let of_app = self.version_of(attempt.job, attempt.held).and_then(|version| version.files());
        inputs.chain(of_app.map(Attachment::whole)).chain(self.compared_by(attempt)).collect()
    }

    /// The program and the two results, if the attempt is a comparison.
    fn compared_by(&self, attempt @ OpenAttempt { job, held, .. }: OpenAttempt<'_>) -> Vec<Attachment> {
        let Some((one, other)) = job.run(held.task(), held.attempt).and_then(|run| run.compares) else {
            return Vec::new();
        };
        let result = |(number, folder)| {
            let ((bundle, _), at) =
                (self.files().of_attempt(held.group, held.position, number)?, format!("{folder}/"));
            Some(match attempt.spec().outputs() {
                [] => Attachment { at, ..Attachment::whole(bundle) },
                _ => Attachment::outputs(bundle, at),
            })
        };
        let program = attempt.spec().verify.as_ref().and_then(|verify| verify.staged);
        let program = program.map(|root| Attachment::whole(Bundle { space: Space::User(job.owner), root }));
        [one, other]
            .into_iter()
            .zip(muster_model::COMPARED_FOLDERS)
            .filter_map(result)
            .chain(program)
            .collect()
    }
}

impl Job {
    pub(crate) fn shared_inputs(&self, group: u32) -> Option<Bundle> {
        Some(Bundle { space: Space::User(self.owner), root: self.group_spec(group).staged.as_ref()?.shared? })
    }
}
