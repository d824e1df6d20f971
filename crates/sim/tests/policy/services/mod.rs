//! Services. Numbered cases are those of Storm's resource-aware scheduler, whose 100 points are a cpu.

mod constraints;
mod lifecycle;
mod packing;
mod sharing;
mod size;
mod slots;

use muster_ledger::{Command, Job, Process, Submission};
use muster_model::{
    Digest, JobId, JobSpec, NodeId, OsText, Span,
    service::{Endpoint, Sign, Stage},
    wire::Hello,
};
use serde_json::{Value, json};

use crate::scene::{FOR_EVER, Scene, hardware};

/// So many nodes, each with these slots and resources.
fn cluster(count: usize, slots: u32, resources: &str) -> Scene {
    let mut scene = Scene::new(&[]);
    for _ in 0..count {
        scene.join(Hello { slots, ..hardware(resources) });
    }
    scene
}

/// Fills in the kind, and a command for the worker or else for each group.
fn spec(mut keys: Value) -> JobSpec {
    keys["kind"] = "service".into();
    let runners = match keys.get("worker") {
        Some(_) => vec![&mut keys["worker"]],
        None => keys["groups"].as_object_mut().unwrap().values_mut().collect(),
    };
    runners.into_iter().filter(|it| it.get("command").is_none()).for_each(|it| it["command"] = "true".into());
    serde_json::from_value(keys).unwrap()
}

/// The groups `s`, `b1`, `b2` and `b3`, each of which reads the one before and asks for `each`.
fn chain(counts: [u32; 4], each: &Value) -> Value {
    let names = ["s", "b1", "b2", "b3"];
    let group = |at: usize| {
        let mut group = each.clone();
        (group["count"], group["reads"]) = (counts[at].into(), json!(names[at.saturating_sub(1)..at]));
        (names[at], group)
    };
    (0..4).map(group).collect()
}

fn groups_in<'a>(job: &'a Job, process: &Process) -> Vec<&'a str> {
    let mut groups = Vec::from_iter(process.members.iter().map(|member| job.group_name(member.task.group)));
    groups.sort_unstable();
    groups
}

impl Scene {
    fn service(&mut self, owner: &str, keys: Value) -> JobId {
        let (owner, spec) = (self.user(owner), spec(keys));
        spec.check().unwrap();
        let id = self.submit(owner, spec, Span::seconds(FOR_EVER)).unwrap();
        self.settle();
        id
    }

    fn update(&mut self, id: JobId, keys: Value) {
        self.order(self.update_to(id, keys));
    }

    fn update_to(&self, id: JobId, keys: Value) -> Command {
        let (owner, environment_bytes) = (self.find(id).owner, Some(OsText::default()));
        let submission = Submission {
            owner,
            key: None,
            spec: spec(keys),
            environment: Digest::default(),
            environment_bytes,
        };
        Command::Update(id, submission.into())
    }

    fn scale(&mut self, id: JobId, group: &str, count: u32) {
        self.order(Command::Scale(id, [(group.into(), count)].into()));
    }

    /// Each process, as the number of its node and the groups of its tasks.
    fn workers(&self, id: JobId) -> Vec<(u32, Vec<&str>)> {
        let job = self.find(id);
        job.processes().map(|(_, process)| (process.node.0, groups_in(job, process))).collect()
    }

    /// Has the nodes say that the `chosen` processes have reached `stage`.
    fn sign(&mut self, id: JobId, stage: &Stage, chosen: impl Fn(&Process) -> bool) {
        let endpoint = Endpoint { host: "here".into(), host_from_afar: None, port: 1 };
        let sign = |ticket| vec![Sign { ticket, endpoint: endpoint.clone(), stage: stage.clone() }];
        let processes = self.find(id).processes().filter(|(_, process)| chosen(process));
        let signs: Vec<(NodeId, _)> =
            processes.map(|(ticket, process)| (process.node, sign(ticket))).collect();
        signs.into_iter().for_each(|(node, signs)| self.order(Command::Signs(node, signs)));
    }
}
