//! The ledger's operations on a node's slots, on services that are held so that nothing else places them.

use std::collections::BTreeSet;

use muster_ledger::{
    Command,
    SlotChange::{self, Assign, AssignTask, Free, FreeAll, FreeTask},
    TaskId,
};
use muster_model::{JobId, NodeId};
use serde_json::json;

use super::cluster;
use crate::scene::Scene;

const NODE: NodeId = NodeId(1);

fn task(position: u32) -> TaskId {
    TaskId { group: 0, position }
}

fn two_services(slots: u32) -> (Scene, [JobId; 2]) {
    let mut scene = cluster(2, slots, "cpus=4");
    let keys = json!({"hold": true, "worker": {}, "groups": {"a": {"count": 6}}});
    let jobs = [(); 2].map(|()| scene.service("ada", keys.clone()));
    (scene, jobs)
}

impl Scene {
    /// The node's free slots, and how many services it runs, after a change.
    fn slots_after(&mut self, change: SlotChange) -> (u32, usize) {
        self.order(Command::Slots(NODE, change));
        (self.node(1).room.slots, BTreeSet::from_iter(self.node(1).processes().map(|(job, ..)| job)).len())
    }

    #[track_caller]
    fn refuses(&mut self, change: SlotChange, expected: &str) {
        let before = self.ledger.clone();
        let problem = self.apply(Command::Slots(NODE, change)).unwrap_err();
        assert!(problem.message.contains(expected), "{problem}");
        assert!(self.ledger == before, "a refusal changes nothing");
    }
}

#[test]
fn case_1_slots_are_assigned_and_freed() {
    let (mut scene, [one, two]) = two_services(4);
    let assigned = [(one, 0), (one, 1), (two, 0), (two, 1)]
        .map(|(job, at)| scene.slots_after(Assign(None, job, vec![task(at)])));
    assert_eq!(assigned, [(3, 1), (2, 1), (1, 2), (0, 2)]);
    assert_eq!(scene.slots_after(FreeAll), (4, 0));
}

#[test]
fn one_task_joins_and_leaves_a_worker_which_goes_with_its_last() {
    let (mut scene, [job, _]) = two_services(4);
    let changes = [
        AssignTask(2, job, task(0)),
        AssignTask(2, job, task(1)),
        FreeTask(job, task(0)),
        FreeTask(job, task(1)),
    ];
    let steps = changes
        .map(|change| (scene.slots_after(change), scene.node(1).used().cpus.0, scene.running([job])[0]));
    assert_eq!(steps, [((3, 1), 1_000, 1), ((3, 1), 2_000, 2), ((3, 1), 1_000, 1), ((4, 0), 0, 0)]);
}

#[test]
fn a_refusal_names_the_first_fault_and_changes_nothing() {
    let (mut scene, [job, other]) = two_services(2);
    let unknown = JobId(9);
    scene.slots_after(Assign(Some(0), job, vec![task(0), task(1)]));
    scene.refuses(Assign(Some(0), unknown, vec![task(2)]), "slot 0 is not free");
    scene.refuses(Assign(Some(2), unknown, vec![task(2)]), "there is no slot 2");
    scene.refuses(Assign(None, unknown, vec![task(2)]), "there is no job 9");
    scene.refuses(Assign(None, job, vec![task(2), task(0)]), "task a/0 is already placed");
    scene.refuses(Assign(None, job, vec![task(2), task(2)]), "given twice");
    scene.refuses(Assign(None, job, vec![task(6)]), "no such task");
    scene.refuses(Assign(None, job, vec![]), "a process needs one task");
    scene.refuses(Assign(None, job, vec![task(2), task(3), task(4)]), "task a/4 does not fit");
    scene.refuses(AssignTask(0, other, task(0)), "slot 0 is used by job 1");
    scene.refuses(AssignTask(0, job, task(1)), "task a/1 is already placed");
    scene.refuses(Free(2), "there is no slot 2");
    scene.refuses(Free(1), "slot 1 is already free");
    scene.refuses(FreeTask(other, task(0)), "job 2 has nothing here");
    scene.refuses(FreeTask(job, task(2)), "that task is not here");

    scene.slots_after(Assign(None, other, vec![task(0), task(1)]));
    scene.refuses(Assign(Some(0), unknown, vec![task(2)]), "no slot is free");
    scene.refuses(AssignTask(0, job, task(2)), "task a/2 does not fit");
    scene.order(Command::Disconnect(NODE));
    scene.refuses(Assign(None, unknown, vec![task(2)]), "node node1 is disconnected");
    scene.refuses(AssignTask(0, job, task(2)), "node node1 is disconnected");
    assert_eq!(scene.slots_after(FreeAll), (2, 0), "even a node that is away can be freed");
}
