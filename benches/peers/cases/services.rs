//! How fast services are placed, and how much of their traffic crosses between nodes.

use anyhow::Result;

use super::ROUNDS;
use crate::{
    report::{Row, Target::AtMost},
    series::{
        Series,
        Unit::{Count, Seconds},
    },
    topologies::{Graph, Scene},
};

const NODES: usize = 12;
const TASKS_PER_NODE: usize = 16;

pub fn services() -> Result<Vec<Row>> {
    let mut rows = vec![large()?, fragmented()?];
    for tasks_each in [5, 16] {
        let graphs = [
            ("chain", Graph::chain(4, tasks_each)),
            ("diamond", Graph::diamond(tasks_each)),
            ("star", Graph::star(tasks_each)),
        ];
        for (name, graph) in graphs {
            rows.extend(traffic(name, &graph)?);
        }
    }
    Ok(rows)
}

fn large() -> Result<Row> {
    let mut time = Series::new("large", Seconds);
    for _ in 0..ROUNDS {
        let mut scene = Scene::new(1_000, 25, 66, "cpus=47,memory=226200M")?;
        time.record(scene.place(vec![Graph::chain(10, 471).spec(0.88, "800M")?; 11])?.1);
    }
    Ok(Row::absolute("Placing 11 services of 51,810 tasks on 1,000 nodes", &time, AtMost(0.5)))
}

fn fragmented() -> Result<Row> {
    let (mut first, mut last) =
        (Series::new("the first hundred", Seconds), Series::new("the last hundred", Seconds));
    for _ in 0..ROUNDS {
        let (mut scene, mut times) = (Scene::new(500, 1, 4, "cpus=1,memory=100M")?, Vec::new());
        for memory in ["70M", "20M"].into_iter().flat_map(|memory| [memory; 500]) {
            times.push(scene.place(vec![Graph::chain(1, 1).spec(0.1, memory)?])?.1);
        }
        first.record(times[..100].iter().sum());
        last.record(times[900..].iter().sum());
    }
    Ok(Row::relative(
        "The last hundred of 1,000 services on 500 fragmented nodes",
        &last,
        &first,
        AtMost(2.0),
    ))
}

fn traffic(name: &str, graph: &Graph) -> Result<[Row; 2]> {
    let mut scene = Scene::new(NODES, 2, 4, &format!("cpus={TASKS_PER_NODE},memory=64G"))?;
    let (jobs, _) = scene.place(vec![graph.spec(1.0, "1G")?])?;
    let [muster, round_robin, storm] = [
        ("Muster", scene.placement(jobs[0])),
        ("round-robin", graph.round_robin(NODES)),
        ("Storm's ordering", graph.storms_ordering(TASKS_PER_NODE)),
    ]
    .map(|(name, placement)| Series::given(name, Count, graph.traffic(&placement) as f64));
    let work =
        format!("Pairs on different nodes in a {name} of {} tasks", graph.reads.len() * graph.tasks_each);
    Ok([
        Row::relative(&work, &muster, &round_robin, AtMost(0.5)),
        Row::relative(&work, &muster, &storm, AtMost(1.0)),
    ])
}
