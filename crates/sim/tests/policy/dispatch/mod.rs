//! Volunteers, apps and quorums. Unless a scene says otherwise, a host has one cpu and an owner of its
//! own, and a task runs until the scene has its node report it.

mod apps;
mod cheats;
mod hosts;
mod order;
mod quorums;
mod records;

use muster_ledger::{Command, Record, TrackRecord};
use muster_model::{
    JobId, NodeId, Span, Verdict, Wishes,
    api::{NodeWhy, State},
    wire::Hello,
};
use muster_sim::{Conduct, Rig};
use serde_json::{Value, json};

use crate::scene::{FOR_EVER, Scene, hardware};

fn labelled(labels: &[(&str, &str)]) -> Hello {
    Hello {
        labels: labels.iter().map(|&(key, value)| (key.into(), value.into())).collect(),
        ..hardware("cpus=1")
    }
}

fn wishing(resources: &str, wishes: Wishes) -> Hello {
    Hello { wishes: Some(wishes.into()), ..hardware(resources) }
}

fn buffering(resources: &str, seconds: u64) -> Hello {
    wishing(resources, Wishes { buffer: Span::seconds(seconds), ..Wishes::default() })
}

impl Scene {
    fn host_with(&mut self, owner: &str, hello: Hello) -> NodeId {
        let joined = self.records.iter().filter(|it| matches!(it, Record::NodeName(id, _) if id.is_host()));
        let name = format!("host{}", joined.count() + 1);
        let id = self.add_host(owner, Hello { name, ..hello }).unwrap();
        self.settle();
        id
    }

    fn host(&mut self, owner: &str) -> NodeId {
        self.host_with(owner, hardware("cpus=1"))
    }

    /// Submits a job of one group for volunteers, whose word is taken unless it has `verify`.
    fn offer(&mut self, mut keys: Value) -> JobId {
        keys["volunteers"] = true.into();
        keys.as_object_mut().unwrap().entry("verify").or_insert(json!({"quorum": 1}));
        self.job("user", FOR_EVER, keys)
    }

    fn publish(&mut self, app: &str, mut build: Value) {
        let background = build.as_object_mut().unwrap().remove("non_cpu_intensive");
        build["command"] = json!(["./app"]);
        let publication = serde_json::from_value(json!({"build": build, "non_cpu_intensive": background}));
        self.order(Command::Publish(app.into(), Rig::ADMIN, publication.unwrap()));
    }

    /// Has a node end its oldest running attempt now.
    fn ends(&mut self, node: NodeId, conduct: Conduct) {
        self.conduct.insert(node, conduct);
        self.hurry(node);
        self.settle();
        self.conduct.remove(&node);
    }

    fn succeeds(&mut self, node: NodeId) {
        self.ends(node, Conduct::Honest);
    }

    /// Gives two hosts that hold nothing, and are the only open ones, so many more valid results each.
    fn earn(&mut self, pair: [NodeId; 2], results: u32) {
        let job = self.job("user", 0, json!({"volunteers": true, "count": results}));
        assert_eq!(self.state(job), State::Succeeded);
        assert!(pair.iter().all(|&host| self.record(host).streak >= results));
    }

    fn close(&mut self, node: NodeId, is_closed: bool) {
        self.order(Command::Drain(node, is_closed));
    }

    fn state(&self, job: JobId) -> State {
        self.find(job).state()
    }

    fn record(&self, node: NodeId) -> &TrackRecord {
        self.ledger.track_record(node)
    }

    /// The jobs of the tickets that a node holds: lane by lane, in the order that they start.
    fn held(&self, node: NodeId) -> Vec<JobId> {
        let lanes = self.ledger.node(node).unwrap().lanes.values();
        let groups =
            lanes.flat_map(|it| it.running().map(|it| it.group()).chain(it.successors().map(|it| it.0)));
        groups.map(|group| group.job).collect()
    }

    /// The verdicts on the finished attempts of a task, by their numbers, and which of them is accepted.
    fn verdicts(&self, job: JobId, task: u32) -> (Vec<Verdict>, Option<u32>) {
        let mut all = std::collections::BTreeMap::new();
        for record in &self.records {
            match record {
                Record::Attempt(group, attempt) if (group.job, attempt.position) == (job, task) => {
                    all.entry(attempt.number).or_insert(attempt.judgement.unwrap());
                }
                &Record::Verdict(group, position, number, judgement)
                    if (group.job, position) == (job, task) =>
                {
                    all.insert(number, judgement);
                }
                _ => {}
            }
        }
        let accepted = Vec::from_iter(all.iter().filter(|(_, it)| it.is_accepted).map(|(&number, _)| number));
        assert!(accepted.len() <= 1, "a task has one result");
        (all.values().map(|it| it.verdict).collect(), accepted.first().copied())
    }

    fn why_node(&self, id: NodeId) -> NodeWhy {
        muster_scheduler::why_node(&self.ledger, (id, self.ledger.node(id).unwrap()), self.now(), 100)
    }

    /// The word for why a node does not take the one kind of work that waits, with its figures.
    fn misfit(&self, id: NodeId) -> (String, Option<f64>, Option<f64>) {
        let [work] = self.why_node(id).work.try_into().unwrap();
        (work.answer.reason, work.answer.needed, work.answer.available)
    }
}
