//! How many nodes the options of size come to, and what the job holds on each.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use muster_model::{Amount, Cpus, GPU, Size, api::NodeView, limits};

use super::{Nodes, placement::Placement};
use crate::{
    options::Given,
    values::{count, memory, number},
};

/// A job's size. All its nodes hold the same, which is what the one with the most tasks needs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Layout {
    pub nodes: u32,
    /// Slurm's tasks, over all nodes. The first nodes have one more than the others, if need be.
    pub tasks: u32,
    pub cpus: u32,
    pub memory: Option<Size>,
    /// Whole units of each named resource.
    pub resources: BTreeMap<String, u64>,
    pub is_exclusive: bool,
}

/// One item of `--gres`, or the value of `--gpus`.
#[derive(Debug, PartialEq, Eq)]
pub struct Gres {
    pub name: String,
    pub model: Option<String>,
    pub count: u32,
}

impl Gres {
    /// Reads `NAME[:MODEL][:COUNT]`.
    fn parse(text: &str) -> Result<Self> {
        let mut parts =
            Vec::from_iter(text.trim_start_matches("gres:").trim_start_matches("gres/").split(':'));
        let count = parts[1..].last().and_then(|last| memory::scaled(last, 1));
        parts.truncate(parts.len() - usize::from(count.is_some()));
        let count = count.unwrap_or(1).try_into().ok().context("the count is too large")?;
        match parts[..] {
            [name] => Ok(Self { name: name.into(), model: None, count }),
            [GPU, model] => Ok(Self { name: GPU.into(), model: Some(model.into()), count }),
            _ => bail!("write NAME[:COUNT], or gpu:MODEL[:COUNT]"),
        }
    }

    /// What one of the options for GPUs, or `--gres`, asks for.
    pub fn asked(given: &Given, option: &str) -> Result<Vec<Self>> {
        let asked = given.value(option, |text| match option {
            "gres" if text.eq_ignore_ascii_case("none") => Ok(Vec::new()),
            "gres" => text.split(',').map(Self::parse).collect(),
            _ => {
                number::<u32>(text.rsplit(':').next().unwrap_or(text))?;
                Ok(vec![Self::parse(&format!("{GPU}:{text}"))?])
            }
        })?;
        Ok(asked.into_iter().flatten().filter(|gres| gres.count > 0).collect())
    }
}

/// The options of size, read.
struct Wish {
    nodes: Option<u32>,
    tasks: Option<u32>,
    tasks_per_node: Option<u32>,
    tasks_per_gpu: Option<u32>,
    cpus_per_task: Option<u32>,
    cpus_per_gpu: Option<u32>,
    least_cpus: u32,
    overcommits: bool,
    gpus: Option<u32>,
    gpus_per_node: Option<u32>,
    gpus_per_task: Option<u32>,
    others: BTreeMap<String, u64>,
    /// The amount, and the option that says what it is for.
    memory: Option<(Size, &'static str)>,
    is_exclusive: bool,
}

/// Reads `MIN[-MAX]`.
pub fn fewest_nodes(text: &str) -> Result<u32> {
    let (least, most) = text.split_once('-').unwrap_or((text, text));
    ensure!(count(least)? <= count(most)?, "the range runs backwards");
    count(least)
}

impl Wish {
    fn of(given: &Given) -> Result<Self> {
        let gpus = |option| anyhow::Ok(Gres::asked(given, option)?.first().map(|gres| gres.count));
        let mut others = BTreeMap::new();
        for gres in Gres::asked(given, "gres")? {
            ensure!(
                others.insert(gres.name, u64::from(gres.count)).is_none(),
                "--gres names a resource twice"
            );
        }
        let memory = match given.last_of(&["mem", "mem-per-cpu", "mem-per-gpu"]) {
            Some(option) => given.value(option, memory::parse)?.map(|size| (size, option)),
            None => None,
        };
        given.value("exclusive", |who| crate::options::keyword(who, &["exclusive", "user", "mcs"]))?;
        Ok(Self {
            nodes: given.value("nodes", fewest_nodes)?,
            tasks: given.value("ntasks", count)?,
            tasks_per_node: given.value("ntasks-per-node", count)?,
            tasks_per_gpu: given.value("ntasks-per-gpu", count)?,
            cpus_per_task: given.value("cpus-per-task", count)?,
            cpus_per_gpu: given.value("cpus-per-gpu", count)?,
            least_cpus: given.value("mincpus", count)?.unwrap_or(1),
            overcommits: given.has("overcommit"),
            gpus: gpus("gpus")?,
            gpus_per_node: gpus("gpus-per-node")?.max(others.remove(GPU).map(|count| count as u32)),
            gpus_per_task: gpus("gpus-per-task")?,
            others,
            // Slurm reads 0 as all of a node's memory, which leaves no room for others.
            is_exclusive: given.has("exclusive") || memory.is_some_and(|(size, _)| size.0 == 0),
            memory: memory.filter(|(size, _)| size.0 > 0),
        })
    }

    /// The number of nodes, if the options settle it.
    fn settled_nodes(&self) -> Option<u32> {
        let needed = |all: Option<u32>, each: Option<u32>| Some(all?.div_ceil(each?));
        let implied = needed(self.tasks, self.tasks_per_node).max(needed(self.gpus, self.gpus_per_node));
        self.nodes.or(implied).or((self.most_nodes() == 1).then_some(1))
    }

    /// The most nodes that the job could be spread over.
    fn most_nodes(&self) -> u32 {
        self.tasks.or(self.gpus).unwrap_or(1)
    }

    fn on(&self, nodes: u32) -> Result<Layout> {
        let all_gpus = self.gpus.or(self.gpus_per_node.map(|each| each.saturating_mul(nodes)));
        let tasks = (self.tasks)
            .or(self.tasks_per_node.map(|each| each.saturating_mul(nodes)))
            .or(self.tasks_per_gpu.zip(all_gpus).map(|(each, gpus)| each.saturating_mul(gpus)))
            .or(self.gpus_per_task.zip(all_gpus).map(|(each, gpus)| gpus / each))
            .unwrap_or(nodes);
        ensure!(tasks >= nodes, "{tasks} tasks cannot be spread over {nodes} nodes");
        let here = tasks.div_ceil(nodes);
        ensure!(here <= self.tasks_per_node.unwrap_or(here), "{tasks} tasks need more than {nodes} nodes");
        let gpus = [
            self.gpus.map(|all| all.div_ceil(nodes)),
            self.gpus_per_node,
            self.gpus_per_task.map(|each| each.saturating_mul(here)),
            self.tasks_per_gpu.map(|each| here.div_ceil(each)),
        ];
        let gpus = gpus.into_iter().flatten().max().unwrap_or(0);
        ensure!(gpus > 0 || self.cpus_per_gpu.is_none(), "--cpus-per-gpu needs GPUs");
        let for_tasks =
            self.cpus_per_task.unwrap_or(1).saturating_mul(if self.overcommits { 1 } else { here });
        let cpus = for_tasks.max(self.cpus_per_gpu.unwrap_or(0).saturating_mul(gpus)).max(self.least_cpus);
        let memory = match self.memory {
            None => None,
            Some((_, "mem-per-gpu")) if gpus == 0 => bail!("--mem-per-gpu needs GPUs"),
            Some((each, "mem-per-gpu")) => Some(Size(each.0.saturating_mul(gpus.into()))),
            Some((each, "mem-per-cpu")) => Some(Size(each.0.saturating_mul(cpus.into()))),
            Some((all, _)) => Some(all),
        };
        let mut resources = self.others.clone();
        resources.extend((gpus > 0).then(|| (GPU.into(), gpus.into())));
        Ok(Layout { nodes, tasks, cpus, memory, resources, is_exclusive: self.is_exclusive })
    }
}

impl Layout {
    /// Where the options leave the number of nodes open, it is the fewest of the cluster's that are large enough.
    pub(super) async fn of(given: &Given, placement: &Placement, nodes: &Nodes<'_>) -> Result<Self> {
        let mut wish = Wish::of(given)?;
        if let Some(listed) = placement.listed {
            ensure!(wish.nodes <= Some(listed), "--nodelist must name every node of the job on Muster");
            wish.nodes = wish.nodes.or(Some(listed.min(wish.tasks.unwrap_or(listed))));
        }
        if let Some(count) = wish.settled_nodes() {
            ensure!(count <= limits::GANG_MEMBERS, "a job may have {} nodes at most", limits::GANG_MEMBERS);
            return wish.on(count.min(wish.tasks.unwrap_or(count)));
        }
        let allowed = Vec::from_iter(nodes.all().await?.iter().filter(|node| placement.allows(node)));
        let spreads =
            (1..=wish.most_nodes().min(allowed.len() as u32)).filter_map(|count| wish.on(count).ok());
        let has_room =
            |it: &Self| allowed.iter().filter(|node| it.fits(node)).nth(it.nodes as usize - 1).is_some();
        spreads.into_iter().find(has_room).map_or_else(|| wish.on(1), Ok)
    }

    fn fits(&self, node: &NodeView) -> bool {
        let has = |(name, &count): (&String, &u64)| {
            node.resources.get(name) >= Some(&Amount(count * Amount::ONE.0))
        };
        u64::from(self.cpus) * Cpus::ONE.0 <= node.cpus.0
            && self.memory <= Some(node.memory)
            && self.resources.iter().all(has)
    }
}

/// How many of so many `tasks` each node has, as in `3(x2),2`.
pub fn tasks_by_node(tasks: u32, nodes: u32) -> String {
    let (each, more) = (tasks / nodes, tasks % nodes);
    let runs =
        [(each.saturating_add(1), more), (each, nodes - more)].into_iter().filter(|&(_, nodes)| nodes > 0);
    Vec::from_iter(runs.map(|(tasks, nodes)| repeated(tasks, nodes))).join(",")
}

/// As in `4(x2)`.
pub fn repeated(value: impl std::fmt::Display, times: u32) -> String {
    if times == 1 { value.to_string() } else { format!("{value}(x{times})") }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;
    use crate::options::{Operands, Syntax};

    fn layout(line: &str) -> Result<Layout> {
        let syntax = Syntax::new("", &[&super::super::OPTIONS]);
        let wish = Wish::of(&syntax.parse(line.split(' ').map(Into::into), Operands::Anywhere)?)?;
        wish.on(wish.settled_nodes().unwrap_or(1))
    }

    #[test]
    fn sizes_come_to_what_each_node_holds() {
        for (line, expected) in [
            ("-c4 --mem-per-cpu=1G", (1, "1", 4, 4096, 0)),
            ("-N2 -n5 -c2 --mem=100", (2, "3,2", 6, 100, 0)),
            ("-n8 --ntasks-per-node=4 --gpus-per-task=1", (2, "4(x2)", 4, 0, 4)),
            ("-N2-4 --gres=gpu:a100:2 --cpus-per-gpu=3 --mem-per-gpu=10", (2, "1(x2)", 6, 20, 2)),
            ("--gpus=2 --ntasks-per-gpu=2", (1, "4", 4, 0, 2)),
            ("-N1 -n8 -O --mem-per-cpu=1 --mem=7", (1, "8", 1, 7, 0)),
        ] {
            let it = layout(line).unwrap();
            let (memory, gpus) =
                (it.memory.map_or(0, |it| it.0 >> 20), it.resources.get(GPU).map_or(0, |it| *it));
            assert_eq!(
                (it.nodes, tasks_by_node(it.tasks, it.nodes).as_str(), it.cpus, memory, gpus),
                expected,
                "{line}"
            );
        }
        assert!(layout("--mem=0").unwrap().is_exclusive);
        for line in
            ["-N0", "-N3-2", "-N1 -n4 --ntasks-per-node=2", "--mem-per-gpu=1", "--gpus=a100", "--gres=a:b:1"]
        {
            assert!(layout(line).is_err(), "{line}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(9), ..ProptestConfig::default() })]

        #[test]
        fn a_job_holds_all_that_it_asked_for(nodes in 1u32..9, more in 0u32..40, cpus in 1u32..9, gpus in 1u64..30) {
            let tasks = nodes + more;
            let it = layout(&format!("-N{nodes} -n{tasks} -c{cpus} -G{gpus} --mem-per-cpu=3")).unwrap();
            prop_assert!((tasks..tasks + nodes).contains(&(it.cpus / cpus * nodes)));
            prop_assert!(it.resources[GPU] * u64::from(nodes) >= gpus);
            prop_assert_eq!(it.memory, Some(Size(u64::from(it.cpus) * (3 << 20))));
        }
    }
}
