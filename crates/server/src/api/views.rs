//! Jobs and attempts as the API shows them.

use std::collections::{BTreeMap, HashMap, hash_map::Entry};

use muster_ledger::{Attempt, Job, Live, Phase};
use muster_model::{
    AttemptState, NodeId, Verdict,
    api::{AttemptView, FailureView, GroupView, JobDetail, Problem},
    limits,
};

use muster_scheduler::never_fits;

use super::{caller::Member, gangs, tasks::Task, warnings::affordable_shapes};
use crate::replica::{Replica, internal};

/// Shows the attempts of one job to one caller.
pub(super) struct AttemptViewer<'a> {
    replica: &'a Replica,
    /// Messages name paths and programs, which are the owner's business.
    shows_messages: bool,
    node_names: HashMap<NodeId, String>,
}

impl<'a> AttemptViewer<'a> {
    pub fn new(replica: &'a Replica, job: &Job, caller: Member) -> Self {
        Self { replica, shows_messages: caller.speaks_for(job.owner), node_names: HashMap::new() }
    }

    pub fn finished(&mut self, attempt: &Attempt) -> Result<AttemptView, Problem> {
        let Attempt { number, started, ref ending, .. } = *attempt;
        let message = ending.detail.as_ref().map(|detail| &detail.message);
        Ok(AttemptView {
            number,
            node: self.node_name(attempt.node)?,
            state: ending.state,
            exit_code: ending.exit_code,
            started,
            finished: Some(started + ending.ran),
            cpu_time: Some(ending.cpu_time),
            peak_memory: Some(ending.peak_memory),
            message: message.filter(|message| self.shows_messages && !message.is_empty()).cloned(),
            slot: attempt.packed.map(|packed| packed.slot),
            steps: ending.steps.as_ref().map(|steps| steps.0.clone()).unwrap_or_default(),
            verdict: attempt.judgement.map(|judgement| judgement.verdict),
            accepted: attempt.judgement.map(|judgement| judgement.is_accepted),
        })
    }

    pub fn running(&mut self, live: Live) -> Result<AttemptView, Problem> {
        Ok(AttemptView {
            number: live.number,
            node: self.node_name(live.node)?,
            state: AttemptState::Running,
            exit_code: None,
            started: live.since,
            finished: None,
            cpu_time: None,
            peak_memory: None,
            message: None,
            slot: live.packed.map(|packed| packed.slot),
            steps: Vec::new(),
            verdict: None,
            accepted: None,
        })
    }

    /// A task's attempts by number, and apart from them the runs of its `compare` program.
    pub fn all_of(
        &mut self,
        job: &Job,
        task: &Task<'_>,
    ) -> Result<(Vec<AttemptView>, Vec<AttemptView>), Problem> {
        let mut views = task.finished.iter().map(|it| self.finished(it)).collect::<Result<Vec<_>, _>>()?;
        for &live in task.running {
            let compares = job.is_comparison(live.task, live.number);
            let verdict = Some(if compares { Verdict::Comparison } else { Verdict::Pending });
            let accepted = job.dispatches(live.task.group).then_some(false);
            views.push(AttemptView { verdict, accepted, ..self.running(live)? });
        }
        views.sort_by_key(|view| view.number);
        if job
            .recipe
            .spec
            .groups
            .0
            .get(task.place.group as usize)
            .is_none_or(|(_, it)| !it.rules().doubts_hosts)
        {
            views.iter_mut().for_each(|view| view.verdict = None);
        }
        Ok(views.into_iter().partition(|view| view.verdict != Some(Verdict::Comparison)))
    }

    pub fn failure(&mut self, job: &Job, group: u32, attempt: &Attempt) -> Result<FailureView, Problem> {
        let detail = attempt.ending.detail.as_ref().filter(|_| self.shows_messages);
        Ok(FailureView {
            group: job.group_name(group).into(),
            index: job.group_spec(group).index_at(attempt.position),
            attempt: self.finished(attempt)?,
            stderr_tail: detail
                .map(|detail| String::from_utf8_lossy(&detail.stderr_tail).into())
                .unwrap_or_default(),
        })
    }

    pub fn node_name(&mut self, node: NodeId) -> Result<String, Problem> {
        Ok(match self.node_names.entry(node) {
            Entry::Occupied(known) => known.get().clone(),
            Entry::Vacant(unknown) => {
                unknown.insert(self.replica.history.node_name(node).map_err(internal)?).clone()
            }
        })
    }
}

pub(super) fn job_detail(
    replica: &Replica,
    job: &Job,
    caller: Member,
    most_groups: Option<usize>,
) -> Result<JobDetail, Problem> {
    let is_owner = caller.speaks_for(job.owner);
    let (mut fits, affordable) = (BTreeMap::new(), affordable_shapes(&replica.ledger));
    let mut unfit = |group: u32| {
        // A gang or a service fits whole or not at all.
        let spec = job.group_spec(if job.is_one_piece() { 0 } else { group });
        let shape = (spec.shape(), spec.is_dispatched().then_some(group));
        if fits.len() >= affordable && !fits.contains_key(&shape) {
            return None;
        }
        fits.entry(shape).or_insert_with(|| never_fits(&replica.ledger, job, group)).clone()
    };
    let groups = (0..).zip(&job.groups).map(|(number, group)| {
        let spec = job.group_spec(number);
        let waits =
            group.count(Phase::Ready) + group.count(Phase::Blocked) > 0 || job.wanting(number) != [0; 2];
        GroupView {
            name: job.group_name(number).into(),
            app: spec.app.clone(),
            volunteers: spec.is_for_volunteers(),
            quorum: Some(spec.rules()).filter(|rules| rules.doubts_hosts).map(|rules| rules.quorum),
            command: (is_owner && spec.app.is_none()).then(|| job.recipe.spec.command_of(spec).clone()),
            cpus: spec.request().cpus,
            memory: spec.memory,
            disk: spec.disk,
            inputs: if is_owner { spec.inputs().into() } else { Vec::new() },
            outputs: if is_owner { spec.outputs().into() } else { Vec::new() },
            resources: spec.request().named,
            requires: spec.requires.clone(),
            whole_node: spec.takes_whole_node(),
            pin: spec.pin.unwrap_or(false),
            time: spec.time,
            signal: spec.signal.unwrap_or_default(),
            warn: spec.warn,
            warn_signal: spec.warn_signal,
            bare: spec.bare,
            grace: spec.grace_period(),
            rerun: spec.may_rerun(),
            min_count: spec.min_count,
            per_node: spec.per_node,
            after: spec.after.clone(),
            after_each: spec.after_each.clone(),
            reads: spec.reads.clone().unwrap_or_default(),
            tasks: group.counts(),
            unfit: waits.then(|| unfit(number)).flatten(),
        }
    });
    let mut viewer = AttemptViewer::new(replica, job, caller);
    let gang = job.gang.as_ref().map(|gang| gangs::view(job, gang, &mut viewer, is_owner)).transpose()?;
    let failures =
        job.failures.iter().filter(|_| is_owner).map(|(group, attempt)| viewer.failure(job, *group, attempt));
    Ok(JobDetail {
        summary: replica.ledger.summary(job),
        followers: replica.ledger.followers(job.id).take(limits::FOLLOWERS_SHOWN).collect(),
        after: job.recipe.spec.followed().collect(),
        notes: job.recipe.spec.notes.clone().unwrap_or_default(),
        cpu_time: job.cpu_time,
        peak_memory: job.peak_memory,
        groups: groups.take(most_groups.unwrap_or(usize::MAX)).collect(),
        failures: failures.collect::<Result<_, Problem>>()?,
        gang,
        service: job.service_view(),
    })
}
