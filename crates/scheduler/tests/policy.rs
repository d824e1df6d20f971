//! What the scheduler decides, scene by scene, on a real ledger.

use std::collections::BTreeSet;

use muster_ledger::{Command, Effects, Guest, Ledger, Node, Submission};
use muster_model::{
    AttemptState, Cpus, Digest, Ending, JobId, NodeId, Order, OsText, Resources, Size, Span, Timestamp,
    UserId,
    wire::{Finished, Hello, Uptime},
};
use serde_json::{Value, json};

const SHORT: Span = Span::millis(20);

/// A cluster whose nodes obey every recall at once.
struct Scene(Ledger);

impl Scene {
    fn with_nodes(cpus: &[u64]) -> Self {
        let mut scene = Self(Ledger::default());
        let invite = |pass: &[u8], guest| Command::Invite {
            issuer: UserId(0),
            pass: Digest::of(pass),
            guest,
            lifetime: Span::seconds(60),
        };
        scene.apply(Command::Found {
            admin: "first".into(),
            account: "first".into(),
            token: Digest::default(),
            lineage: "a".into(),
        });
        scene.apply(invite(b"user", Guest::User { name: "second".into(), account: None, admin: false }));
        scene.apply(invite(b"agent", Guest::Agent(Vec::new())));
        cpus.iter().for_each(|&cpus| scene.add_node(cpus));
        scene
    }

    fn add_node(&mut self, cpus: u64) {
        let name = format!("node{}", self.0.nodes().count() + 1);
        let token = Digest::of(name.as_bytes());
        let capacity = Resources { cpus: Cpus(cpus * 1000), memory: Size(8 << 30) };
        let hello = Hello {
            name,
            capacity,
            journal: 1,
            switches_accounts: true,
            memory_cgroups: false,
            version: String::new(),
        };
        self.apply(Command::Redeem { pass: Digest::of(b"agent"), token });
        self.apply(Command::Register(token, hello.into()));
    }

    /// Applies a command, and all that follows from it until the scheduler has nothing to say.
    fn apply(&mut self, command: Command) {
        let mut commands = vec![command];
        for _ in 0..20 {
            let mut effects = Effects::default();
            for command in commands.drain(..) {
                self.0.apply(self.0.time(), command, &mut effects).unwrap();
                self.0.audit();
            }
            commands = muster_scheduler::schedule(&self.0, &BTreeSet::from_iter(effects.changed_nodes));
            for (node, order) in effects.orders {
                if let Order::Recall(returned) = order {
                    commands
                        .insert(0, Command::Report { node, clock_offset: 0, finished: Vec::new(), returned });
                }
            }
            if commands.is_empty() {
                return;
            }
        }
        panic!("the scheduler does not come to rest: {commands:?}");
    }

    fn submit(&mut self, owner: u32, priority: i32, mut group: Value) {
        group["command"] = "true".into();
        let spec = serde_json::from_value(json!({"priority": priority, "groups": {"main": group}})).unwrap();
        let (environment, environment_bytes) = (Digest::default(), Some(OsText::default()));
        self.apply(Command::Submit(
            Submission { owner: UserId(owner), key: None, spec, environment, environment_bytes }.into(),
        ));
    }

    fn node(&self, node: u32) -> &Node {
        self.0.node(NodeId(node)).unwrap()
    }

    /// Ends the oldest attempt on a node.
    fn finish(&mut self, node: u32, ran: Span) {
        let ticket = self
            .node(node)
            .lanes
            .values()
            .flat_map(|lane| lane.running())
            .map(|running| running.ticket())
            .min()
            .unwrap();
        let finished = vec![Finished {
            ticket,
            started: Uptime(0),
            ending: Ending { ran, ..Ending::bare(AttemptState::Succeeded) },
        }];
        self.apply(Command::Report { node: NodeId(node), clock_offset: 0, finished, returned: Vec::new() });
    }

    fn running<const JOBS: usize>(&self) -> [u64; JOBS] {
        std::array::from_fn(|job| self.0.job(JobId(job as u64 + 1)).map_or(0, |job| job.counts().running))
    }

    fn successors(&self, node: u32) -> u32 {
        self.node(node).lanes.values().flat_map(|lane| lane.successors()).map(|(_, count)| count).sum()
    }
}

#[test]
fn the_fullest_node_that_fits_is_filled_first_and_memory_counts() {
    let mut scene = Scene::with_nodes(&[8, 2]);
    scene.submit(0, 0, json!({"count": 2}));
    assert_eq!(scene.node(2).free().cpus, Cpus(0));
    scene.submit(0, 0, json!({"count": 5, "memory": "3GiB"}));
    assert_eq!(scene.running(), [2, 2]);
}

#[test]
fn a_task_that_fits_no_node_holds_nothing_back() {
    let mut scene = Scene::with_nodes(&[2]);
    scene.submit(0, 9, json!({"cpus": 3}));
    scene.submit(0, 0, json!({"count": 2}));
    assert_eq!(scene.running(), [0, 2]);
}

#[test]
fn short_tasks_get_successors_and_long_or_at_most_once_ones_do_not() {
    for (group, ran, expected) in [
        (json!({"count": 100}), SHORT, 20),
        (json!({"count": 100, "max_running": 3}), SHORT, 1),
        (json!({"count": 100}), Span::seconds(60), 0),
        (json!({"count": 100, "rerun": false}), SHORT, 0),
    ] {
        let mut scene = Scene::with_nodes(&[2]);
        scene.submit(0, 0, group.clone());
        assert_eq!(scene.successors(1), 0, "nothing is known of them yet");
        scene.finish(1, ran);
        assert_eq!((scene.running(), scene.successors(1)), ([2], expected), "{group}");
    }
}

#[test]
fn successors_move_to_a_node_that_would_start_them_now() {
    let mut scene = Scene::with_nodes(&[1]);
    scene.submit(0, 0, json!({"count": 5}));
    scene.finish(1, SHORT);
    assert_eq!(scene.successors(1), 3);
    scene.add_node(4);
    assert_eq!((scene.running(), scene.successors(1)), ([4], 0));
}

#[test]
fn successors_do_not_stay_behind_a_task_that_turns_out_to_be_long() {
    let mut scene = Scene::with_nodes(&[1]);
    scene.submit(0, 1, json!({"count": 5}));
    scene.finish(1, SHORT);
    scene.submit(0, 0, json!({"count": 100}));
    scene.0.apply(Timestamp(5_000_000), Command::Release(None), &mut Effects::default()).unwrap();
    scene.add_node(1);
    scene.finish(2, SHORT);
    assert_eq!((scene.running(), scene.successors(1)), ([2, 0], 0));
}

#[test]
fn higher_priority_overtakes_successors() {
    let mut scene = Scene::with_nodes(&[1]);
    scene.submit(0, 0, json!({"count": 100}));
    scene.finish(1, SHORT);
    scene.submit(0, 1, json!({}));
    scene.finish(1, SHORT);
    assert_eq!(scene.running(), [0, 1]);
}

#[test]
fn a_node_is_cleared_for_a_wide_task_of_higher_priority() {
    let mut scene = Scene::with_nodes(&[2]);
    scene.submit(0, 0, json!({"count": 100}));
    scene.finish(1, SHORT);
    scene.submit(0, 1, json!({"cpus": 2}));
    scene.finish(1, SHORT);
    scene.finish(1, SHORT);
    assert_eq!(scene.running(), [0, 1]);
}

#[test]
fn users_get_equal_shares_whatever_priority_each_claims() {
    let mut scene = Scene::with_nodes(&[]);
    scene.submit(0, 1000, json!({"count": 100}));
    scene.submit(1, 0, json!({"count": 100}));
    scene.add_node(6);
    assert_eq!(scene.running(), [3, 3]);
}

#[test]
fn one_users_successors_do_not_keep_another_out() {
    let mut scene = Scene::with_nodes(&[2]);
    scene.submit(0, 0, json!({"count": 1000}));
    scene.finish(1, SHORT);
    scene.submit(1, 0, json!({"count": 1000}));
    scene.finish(1, SHORT);
    assert_eq!(scene.running(), [1, 1]);
}

#[test]
fn a_draining_node_gives_its_successors_back_and_gets_no_more() {
    let mut scene = Scene::with_nodes(&[1]);
    scene.submit(0, 0, json!({"count": 100}));
    scene.finish(1, SHORT);
    scene.apply(Command::Drain(NodeId(1), true));
    scene.finish(1, SHORT);
    assert_eq!(scene.running(), [0]);
    scene.apply(Command::Drain(NodeId(1), false));
    assert_eq!(scene.running(), [1]);
}
