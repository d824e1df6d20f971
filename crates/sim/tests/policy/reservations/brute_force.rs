//! The planner against a plan that is kept second by second and searched exhaustively.

use fastrand::Rng;
use muster_scheduler::{Planner, Request};
use serde_json::json;

use super::{second, spec};
use crate::scene::Scene;

/// Past every window, and then a whole cycle of the periods.
const SECONDS: usize = 600;
const PERIODS: [usize; 3] = [20, 30, 60];

/// Cpus and GiB.
type Amounts = [u64; 2];

struct Plan {
    nodes: Vec<Amounts>,
    queue: Amounts,
    /// By second, and then by node.
    held: Vec<Vec<Amounts>>,
}

#[derive(Clone, Copy, Debug)]
struct Wish {
    each: Amounts,
    together: u64,
    length: usize,
    period: Option<usize>,
}

impl Wish {
    fn seconds_from(self, start: usize) -> impl Iterator<Item = usize> {
        let starts = (start..SECONDS).step_by(self.period.unwrap_or(SECONDS));
        starts.flat_map(move |start| start..SECONDS.min(start + self.length))
    }

    fn times_in(self, all: Amounts, held: Amounts) -> u64 {
        (0..2).map(|at| (all[at] - held[at]) / self.each[at]).min().unwrap()
    }
}

impl Plan {
    fn in_queue(&self, second: usize) -> Amounts {
        [0, 1].map(|at| self.held[second].iter().map(|held| held[at]).sum())
    }

    fn has_room(&self, wish: Wish, start: usize) -> bool {
        let least = |room: &dyn Fn(usize) -> u64| wish.seconds_from(start).map(room).min().unwrap();
        let on = |node: usize| least(&|second| wish.times_in(self.nodes[node], self.held[second][node]));
        let in_queue = least(&|second| wish.times_in(self.queue, self.in_queue(second)));
        in_queue.min((0..self.nodes.len()).map(on).sum()) >= wish.together
    }

    fn enter(&mut self, wish: Wish, start: usize, node: usize, tasks: u64) {
        for (second, at) in wish.seconds_from(start).flat_map(|second| [(second, 0), (second, 1)]) {
            self.held[second][node][at] += wish.each[at] * tasks;
            assert!(self.held[second][node][at] <= self.nodes[node][at], "a node is overbooked");
            assert!(self.in_queue(second)[at] <= self.queue[at], "the queue is overbooked");
        }
    }
}

fn cluster(random: &mut Rng) -> (Scene, Plan) {
    let nodes: Vec<Amounts> =
        (0..random.usize(1..=4)).map(|_| [random.u64(3..8), random.u64(3..8)]).collect();
    let hardware: Vec<_> =
        nodes.iter().map(|[cpus, memory]| format!("cpus={cpus},memory={memory}G")).collect();
    let mut scene = Scene::new(&hardware.iter().map(String::as_str).collect::<Vec<_>>());
    let share = random.u64(8..=10);
    scene.queue("q", json!({"share": share as f64 / 10.0, "reservations": {"reservable": true}}));
    let queue = [0, 1].map(|at| nodes.iter().map(|node| node[at]).sum::<u64>() * share / 10);
    (scene, Plan { held: vec![vec![[0; 2]; nodes.len()]; SECONDS], nodes, queue })
}

#[test]
fn the_planner_agrees_with_brute_force() {
    let (mut accepted, mut advised) = (0, 0);
    for seed in 0..40 {
        let mut random = Rng::with_seed(seed);
        let (mut scene, mut plan) = cluster(&mut random);
        for number in 0..40 {
            let (each, period) = (
                [random.u64(1..4), random.u64(1..4)],
                random.choice(PERIODS).filter(|_| random.u8(..12) == 0),
            );
            let wish = Wish { each, together: random.u64(1..4), length: random.usize(1..10), period };
            let (gangs, is_late, arrival) =
                (random.u64(1..=3).min(random.u64(1..=3)), random.bool(), random.usize(..40));
            let deadline = arrival + wish.length + random.usize(..10);
            let keys = json!({
                "queue": "q", "prefer": if is_late { "late" } else { "early" }, "repeat": period, "duration": wish.length,
                "count": gangs * wish.together, "gang": wish.together, "cpus": each[0], "memory": format!("{}G", each[1]),
            });
            let (name, planner) =
                (format!("r{number}"), random.choice([Planner::Greedy, Planner::Flattening]).unwrap());
            let request = Request {
                planner,
                ..scene.request("admin", &name, spec([arrival as u64, deadline as u64], keys))
            };
            let starts: Vec<_> =
                (arrival..=deadline - wish.length).filter(|&start| plan.has_room(wish, start)).collect();
            let case = format!("seed {seed}, {name}: {wish:?}");

            if let Err(refusal) = scene.ask(&request) {
                assert!(gangs > 1 || starts.is_empty(), "{case} was refused: {refusal}");
                let earliest = (arrival..SECONDS / 2).find(|&start| plan.has_room(wish, start));
                if let Some(start) = earliest.filter(|_| gangs == 1 && period.is_none()) {
                    let advice = format!("from {:.0}", second(start as u64).civil());
                    assert!(refusal.message.contains(&advice), "{case} fits {advice}: {refusal}");
                    advised += 1;
                }
                continue;
            }
            let slots = &scene.booking(&name).slots;
            let start_of = |at: usize| (slots[at].during.start.0 / 1_000_000) as usize;
            if planner == Planner::Greedy {
                let (own, best) = if is_late {
                    (start_of(slots.len() - 1), starts.last())
                } else {
                    (start_of(0), starts.first())
                };
                assert_eq!(Some(&own), best, "{case}");
            }
            for (at, slot) in slots.iter().enumerate() {
                let together: u32 =
                    slots.iter().filter(|it| it.during == slot.during).map(|it| it.tasks).sum();
                assert!(starts.contains(&start_of(at)) && u64::from(together) % wish.together == 0, "{case}");
                plan.enter(wish, start_of(at), slot.node.unwrap().0 as usize - 1, slot.tasks.into());
            }
            accepted += 1;
        }
    }
    assert!(accepted > 300 && advised > 100, "only {accepted} were accepted, and {advised} advised");
}
