//! The invariants of services.

use std::collections::{BTreeMap, BTreeSet};

use muster_model::{LaneId, NodeId, Region, Scope, Ticket};

use super::Process;
use crate::{Job, Ledger, Node, Phase, TaskId};

impl Ledger {
    pub(crate) fn audit_processes(&self, id: NodeId, node: &Node) {
        let mut slots = BTreeSet::new();
        assert_eq!(
            node.processes().count(),
            node.lanes.values().filter(|lane| lane.tenancy.is_some()).count()
        );
        for (job, ticket, lane) in node.processes() {
            let process = self.job(job).and_then(|job| job.process(ticket)).expect("a tenancy is a process");
            assert_eq!((process.node, process.slot), (id, lane.slot()));
            assert!(process.slot.is_none_or(|slot| slots.insert(slot)), "no slot has two workers");
        }
    }

    pub(crate) fn audit_service(&self, job: &Job) {
        let service = job.service.as_ref().expect("it is a service");
        assert_eq!(service.loose_ends, Default::default(), "no command leaves loose ends");
        let (mut placed, mut running) = (BTreeSet::new(), 0);
        let mut regions = BTreeMap::<NodeId, (Vec<&Region>, Vec<&Region>)>::new();
        for (ticket, process) in job.processes() {
            self.audit_charge(job, ticket, process);
            let groups = &job.recipe_of(process.version).spec.groups.0;
            let (used, paid) = regions.entry(process.node).or_default();
            paid.extend(&process.pays_for);
            for member in &process.members {
                assert!(placed.insert(member.task), "a task is in one process at most");
                assert!(job.has(member.task) || process.fate.is_some(), "a surplus task is being stopped");
                used.extend(groups[member.task.group as usize].1.regions(Scope::Node));
                running += u64::from(!process.is_resting());
            }
        }
        for (used, paid) in regions.values() {
            let times_paid = |region| paid.iter().filter(|&paid| paid == region).count();
            assert!(used.iter().all(|region| times_paid(region) == 1), "a region is paid for once on a node");
        }
        assert_eq!(job.counts().running, running);
        for (group, progress) in (0..).zip(&job.groups) {
            for (run, state) in progress.runs(0..u32::MAX) {
                for task in run.map(|position| TaskId { group, position }) {
                    assert_eq!(
                        state.phase == Phase::Granted,
                        placed.contains(&task),
                        "granted tasks are placed"
                    );
                    assert!(
                        state.phase != Phase::Ready || (job.has(task) && !job.cancelled),
                        "a ready task may run"
                    );
                }
            }
        }
    }

    /// Works out from scratch what a process must hold.
    fn audit_charge(&self, job: &Job, ticket: Ticket, process: &Process) {
        let lane = &self.node(process.node).expect("a process is on a node").lanes[&LaneId(ticket.0)];
        let spec = &job.recipe_of(process.version).spec;
        let groups = || process.members.iter().map(|member| &spec.groups.0[member.task.group as usize].1);
        assert_eq!(process.slot.is_some(), spec.worker.is_some(), "workers have slots");
        if groups().any(|group| group.takes_whole_node()) {
            return;
        }
        let regions: BTreeMap<_, _> =
            groups().flat_map(|it| it.regions(Scope::Worker)).map(|it| (&it.name, it.memory.0)).collect();
        let own = groups().map(|group| group.request().memory.0).chain(regions.into_values()).sum::<u64>();
        let worker = spec.worker.clone().unwrap_or_default();
        assert!(worker.max_memory.is_none_or(|most| own <= most.0), "a worker keeps to its size");
        assert_eq!(lane.each.memory.0, own + process.pays_for.iter().map(|it| it.memory.0).sum::<u64>());
        let cpus: u64 = groups().map(|group| group.request().cpus.0).sum();
        assert_eq!(lane.each.cpus.0, cpus.max(worker.min_cpus.unwrap_or_default().0));
    }
}
