//! Short ways to set a scene and look at it.

use std::ops::{Deref, DerefMut};

use muster_ledger::{Command, Job, Node, Record};
use muster_model::{
    AttemptState, Device, JobId, NodeId, Resources, Span, Timestamp, UserId, api::Why, wire::Hello,
};
use muster_scheduler::QuarantineRules;
use muster_sim::{Policy, Rig};
use serde_json::{Value, json};

pub const HOUR: u64 = 3_600;
pub const FOR_EVER: u64 = 1_000_000_000;

/// Every command is audited, and followed by all that the scheduler makes of it.
pub struct Scene(Rig);

impl Deref for Scene {
    type Target = Rig;

    fn deref(&self) -> &Rig {
        &self.0
    }
}

impl DerefMut for Scene {
    fn deref_mut(&mut self) -> &mut Rig {
        &mut self.0
    }
}

/// A node that has `resources`, of which `gpu` is a number of devices.
pub fn hardware(resources: &str) -> Hello {
    let mut capacity: Resources = resources.parse().unwrap();
    let gpus = capacity.named.remove("gpu").map_or(0, |gpus| gpus.0 / 1_000);
    let devices = (0..gpus).map(|id| Device { resource: "gpu".into(), id: id.to_string(), foreign: false });
    Hello { capacity, devices: devices.collect(), ..Hello::default() }
}

impl Scene {
    pub fn new(nodes: &[&str]) -> Self {
        Self::under(QuarantineRules::default(), nodes)
    }

    pub fn under(rules: QuarantineRules, nodes: &[&str]) -> Self {
        let mut scene = Self(Rig::new(Policy::Fair, rules, Timestamp(0)).unwrap());
        scene.audits = true;
        for resources in nodes {
            scene.join(hardware(resources));
        }
        scene
    }

    pub fn join(&mut self, hello: Hello) -> NodeId {
        let name = format!("node{}", self.ledger.nodes().count() + 1);
        let id = self.add_node(Hello { name, ..hello }).unwrap();
        self.settle();
        id
    }

    pub fn order(&mut self, command: Command) {
        self.apply(command).unwrap();
        self.settle();
    }

    pub fn user(&mut self, name: &str) -> UserId {
        self.ledger.access().user_named(name).or_else(|_| self.add_user(name)).unwrap()
    }

    pub fn guarantee(&mut self, name: &str, guarantee: &str) {
        let (user, guarantee) = (self.user(name), Some(guarantee.parse().unwrap()));
        self.order(Command::ChangeUser { user, admin: None, account: None, guarantee });
    }

    pub fn queue(&mut self, name: &str, change: Value) {
        self.order(Command::SetQueue(name.into(), serde_json::from_value(change).unwrap()));
    }

    /// Submits a job whose tasks take `seconds`. Unless `keys` has `groups`, it holds those of the
    /// job and of its only group together.
    pub fn job(&mut self, owner: &str, seconds: u64, keys: Value) -> JobId {
        self.job_taking(owner, Span::seconds(seconds), keys)
    }

    pub fn job_taking(&mut self, owner: &str, length: Span, mut keys: Value) -> JobId {
        if keys.get("groups").is_none() {
            let group = keys.as_object_mut().unwrap();
            let job =
                ["kind", "priority", "queue", "reservation", "restarts"].map(|key| group.remove_entry(key));
            keys = Value::from_iter(
                job.into_iter().flatten().chain([("groups".into(), json!({"main": group}))]),
            );
        }
        keys["groups"]
            .as_object_mut()
            .unwrap()
            .values_mut()
            .filter(|group| group.get("app").is_none())
            .for_each(|group| group["command"] = "true".into());
        let spec: muster_model::JobSpec = serde_json::from_value(keys).unwrap();
        spec.check().unwrap();
        let owner = self.user(owner);
        let id = self.submit(owner, spec, length).unwrap();
        self.settle();
        id
    }

    pub fn pass(&mut self, seconds: u64) {
        self.pass_time(Span::seconds(seconds));
    }

    pub fn pass_time(&mut self, span: Span) {
        let then = self.now() + span;
        self.run_until(then);
        self.settle();
    }

    pub fn node(&self, node: u32) -> &Node {
        self.ledger.node(NodeId(node)).unwrap()
    }

    /// A job, finished or not.
    pub fn find(&self, id: JobId) -> &Job {
        let archived = self.records.iter().find_map(|record| match record {
            Record::Archive(job, _) if job.id == id => Some(job),
            _ => None,
        });
        self.ledger.job(id).or(archived).unwrap()
    }

    pub fn running<const JOBS: usize>(&self, jobs: [JobId; JOBS]) -> [u64; JOBS] {
        jobs.map(|job| self.find(job).counts().running)
    }

    /// The second at which a job first started.
    pub fn start_of(&self, id: JobId) -> Option<u64> {
        self.find(id).started.map(|started| started.0 / 1_000_000)
    }

    /// The numbers of the nodes that a job's tasks run on, one for each.
    pub fn nodes_of(&self, id: JobId) -> Vec<u32> {
        self.ledger.running(id).map(|(node, _)| node.0).collect()
    }

    /// The jobs of the attempts that were evicted, one for each.
    pub fn evicted(&self) -> Vec<JobId> {
        let evicted = self.records.iter().filter_map(|record| match record {
            Record::Attempt(group, attempt) if attempt.ending.state == AttemptState::Evicted => {
                Some(group.job)
            }
            _ => None,
        });
        evicted.collect()
    }

    pub fn why(&self, id: JobId) -> Why {
        muster_scheduler::why(&self.ledger, self.find(id), self.now())
    }
}

/// The seeds to try: the first so many, unless `MUSTER_SIM_SEEDS` or `MUSTER_SIM_SEED` says otherwise.
pub fn seeds(by_default: u64) -> std::ops::Range<u64> {
    let setting = |name| std::env::var(name).ok().map(|text| text.parse().unwrap());
    setting("MUSTER_SIM_SEED")
        .map_or(0..setting("MUSTER_SIM_SEEDS").unwrap_or(by_default), |seed| seed..seed + 1)
}
