//! How many tasks a step has, which nodes of its job they may go to, and what they hold there.

use anyhow::{Context, Result, ensure};
use muster_client::step::{Admission, Share};
use muster_model::{Cpus, GPU, Size, limits};

use crate::{
    allocation::{Gres, fewest_nodes, read_hosts},
    options::{Given, keyword},
    values::{count, memory, number},
};

/// What a job has.
pub struct Room {
    /// Its nodes, in order of rank.
    pub hosts: Vec<Host>,
    /// How many of Slurm's tasks it was asked for, and with what for each.
    pub tasks: u32,
    pub cpus_per_task: Option<u32>,
    pub gpus_per_task: Option<u32>,
}

/// One node of a job: the Muster task that holds it, and what that holds.
pub struct Host {
    pub name: String,
    pub group: String,
    pub task: u32,
    pub cpus: Cpus,
    pub memory: Option<Size>,
    pub gpus: u32,
}

/// A step's tasks, spread evenly over its nodes.
pub struct Tasks {
    pub count: u32,
    nodes: u32,
    is_cyclic: bool,
    gpus_each: Option<u32>,
    to_a_gpu: Option<u32>,
}

/// A step's tasks on one node.
#[derive(Debug, PartialEq, Eq)]
pub struct Berth {
    /// The node's place in the job.
    pub rank: u32,
    /// Each task's number, and which of the node's GPUs it sees if not all.
    pub tasks: Vec<(u32, Option<Vec<u32>>)>,
}

/// A step that has yet to be given nodes.
pub struct Plan {
    pub tasks: Tasks,
    /// The sets of nodes that would do, with what it needs of each.
    choices: Vec<Vec<Share>>,
    has_own_gpus: bool,
    overlaps: bool,
}

fn gpus(given: &Given, option: &str) -> Result<Option<u32>> {
    let asked = Gres::asked(given, option)?.into_iter().filter(|gres| gres.name == GPU);
    let only_others =
        || given.text(option).is_some_and(|text| !text.contains(GPU) && !text.eq_ignore_ascii_case("none"));
    let is_said = given.text(option).is_some() && !(option == "gres" && only_others());
    Ok(is_said.then(|| asked.map(|gres| gres.count).max().unwrap_or(0)))
}

impl Tasks {
    pub fn of(given: &Given, tasks: u32, nodes: u32) -> Result<Self> {
        let way =
            |text: &str| keyword(text.split([':', ',']).next().unwrap_or(text), &["block", "cyclic", "*"]);
        let most = limits::STEP_PROCESSES as u32;
        ensure!(tasks.div_ceil(nodes) <= most, "a step may have {most} tasks on a node at most");
        Ok(Self {
            count: tasks,
            nodes,
            is_cyclic: given.value("distribution", way)? == Some("cyclic"),
            gpus_each: gpus(given, "gpus-per-task")?,
            to_a_gpu: given.value("ntasks-per-gpu", count)?,
        })
    }

    /// Whether tasks on one node see different GPUs.
    pub fn binds_gpus(&self) -> bool {
        self.gpus_each.or(self.to_a_gpu).is_some()
    }

    /// How many the node `at` that place in the step has.
    fn on(&self, at: u32) -> u32 {
        self.count / self.nodes + u32::from(at < self.count % self.nodes)
    }

    /// Those of the node `at` that place in the step, which share its `gpus` out.
    pub fn berth(&self, at: u32, rank: u32, gpus: Option<Vec<u32>>) -> Berth {
        let first = self.count / self.nodes * at + at.min(self.count % self.nodes);
        let task = |local: u32| {
            let (skipped, taken) = match (self.gpus_each, self.to_a_gpu) {
                (Some(each), _) => (local.saturating_mul(each), each),
                (None, Some(sharers)) => (local / sharers, 1),
                (None, None) => (0, u32::MAX),
            };
            let own = gpus
                .as_ref()
                .map(|all| all.iter().copied().skip(skipped as usize).take(taken as usize).collect());
            (if self.is_cyclic { at + local * self.nodes } else { first + local }, own)
        };
        Berth { rank, tasks: (0..self.on(at)).map(task).collect() }
    }
}

impl Plan {
    pub fn of(given: &Given, room: &Room, overlaps: bool) -> Result<Self> {
        let (ranks, named) = candidates(given, room)?;
        let (wanted, per_node) = (given.value("ntasks", count)?, given.value("ntasks-per-node", count)?);
        let implied = wanted.zip(per_node).map(|(all, each)| all.div_ceil(each));
        let nodes = given.value("nodes", fewest_nodes)?.or((named > 0).then_some(named)).or(implied);
        let nodes = nodes.unwrap_or(ranks.len() as u32).min(wanted.unwrap_or(u32::MAX));
        ensure!((1..=ranks.len() as u32).contains(&nodes), "Requested node configuration is not available");
        let size = room.hosts.len() as u32;
        let usual = || if nodes == size { room.tasks } else { room.tasks / size * nodes };
        let all = wanted.or(per_node.map(|each| each.saturating_mul(nodes))).unwrap_or_else(usual);
        ensure!(
            all.div_ceil(nodes) <= per_node.unwrap_or(u32::MAX),
            "{all} tasks need more than {nodes} nodes"
        );

        let mut tasks = Tasks::of(given, all, nodes)?;
        let need = Need::of(given, room, &mut tasks)?;
        let is_fixed = named > 0 || given.has("relative") || nodes == ranks.len() as u32;
        let starts = if is_fixed { 1 } else { ranks.len().min(limits::STEP_SHARES / nodes as usize).max(1) };
        let choice = |start: usize| {
            let mut chosen = Vec::from_iter(ranks.iter().copied().cycle().skip(start).take(nodes as usize));
            chosen.sort();
            (0..)
                .zip(chosen)
                .map(|(at, rank)| need.share(rank, &room.hosts[rank as usize], tasks.on(at)))
                .collect()
        };
        let (fitting, misfits): (Vec<Result<Vec<Share>>>, _) =
            (0..starts).map(choice).partition(Result::is_ok);
        let choices =
            if fitting.is_empty() { misfits } else { fitting }.into_iter().collect::<Result<_>>()?;
        let overlaps = overlaps || nodes as usize > limits::STEP_SHARES;
        Ok(Self { has_own_gpus: need.gpus.is_some() || tasks.binds_gpus(), tasks, choices, overlaps })
    }

    /// What to wait for.
    pub fn claim(&self) -> Vec<Vec<Share>> {
        if self.overlaps { Vec::new() } else { self.choices.clone() }
    }

    /// Where the tasks go, in order of rank.
    pub fn berths(&self, admission: &Admission) -> Option<Vec<Berth>> {
        let berth = |(at, share): (u32, &Share)| {
            let given =
                admission.gpus.get(at as usize).cloned().unwrap_or_else(|| (0..share.gpus.0).collect());
            self.tasks.berth(at, share.rank, self.has_own_gpus.then_some(given))
        };
        Some((0..).zip(self.choices.get(admission.choice as usize)?).map(berth).collect())
    }
}

/// The ranks that the step may use, and how many at their front it was asked to.
fn candidates(given: &Given, room: &Room) -> Result<(Vec<u32>, u32)> {
    let hosts =
        |option| given.value(option, |text| read_hosts(text, option == "nodefile" || text.contains('/')));
    let named = hosts(given.last_of(&["nodelist", "nodefile"]).unwrap_or("nodelist"))?.unwrap_or_default();
    let (excluded, from) = (hosts("exclude")?.unwrap_or_default(), given.value("relative", number::<u32>)?);
    ensure!(
        from.is_none() || (named.is_empty() && excluded.is_empty()),
        "--relative cannot be used with -w or -x"
    );
    for name in &named {
        ensure!(room.hosts.iter().any(|host| host.name == *name), "node {name} is not among the job's");
        ensure!(!excluded.contains(name), "node {name} is both asked for and excluded");
    }
    let name = |rank: &u32| &room.hosts[*rank as usize].name;
    let mut ranks = Vec::from_iter(
        (from.unwrap_or(0)..room.hosts.len() as u32).filter(|it| !excluded.contains(name(it))),
    );
    ranks.sort_by_key(|rank| !named.contains(name(rank)));
    Ok((ranks, named.len() as u32))
}

/// What a step asks of each of its nodes.
struct Need {
    cpus_per_task: Option<u32>,
    /// What the job was asked for. It gives way where it does not fit.
    usual_cpus: u32,
    cpus_per_gpu: Option<u32>,
    /// Whether there may be more tasks than cpus.
    overcommits: bool,
    gpus: Option<u32>,
    gpus_each: u32,
    to_a_gpu: Option<u32>,
    memory: Option<(Size, &'static str)>,
}

impl Need {
    fn of(given: &Given, room: &Room, tasks: &mut Tasks) -> Result<Self> {
        let spread = gpus(given, "gpus")?.map(|all| all.div_ceil(tasks.nodes));
        let on_node = spread.max(gpus(given, "gpus-per-node")?).max(gpus(given, "gres")?);
        let fits = |each: &u32| room.hosts.iter().all(|host| each.saturating_mul(tasks.on(0)) <= host.gpus);
        let usual_gpus =
            room.gpus_per_task.filter(|each| on_node.is_none() && !tasks.binds_gpus() && fits(each));
        tasks.gpus_each = tasks.gpus_each.or(usual_gpus);
        let memory = match given.last_of(&["mem", "mem-per-cpu", "mem-per-gpu"]) {
            Some(option) => given.value(option, memory::parse)?.map(|size| (size, option)),
            None => None,
        };
        Ok(Self {
            cpus_per_task: given.value("cpus-per-task", count)?,
            usual_cpus: room.cpus_per_task.unwrap_or(1),
            cpus_per_gpu: given.value("cpus-per-gpu", count)?,
            overcommits: given.has("overcommit")
                || (tasks.on(0) <= room.tasks.div_ceil(room.hosts.len() as u32)
                    && given.last_of(&["cpus-per-task", "cpus-per-gpu"]).is_none()),
            gpus: on_node,
            gpus_each: tasks.gpus_each.unwrap_or(0),
            to_a_gpu: tasks.to_a_gpu,
            memory,
        })
    }

    fn share(&self, rank: u32, host: &Host, tasks: u32) -> Result<Share> {
        let for_tasks =
            self.gpus_each.saturating_mul(tasks).max(self.to_a_gpu.map_or(0, |it| tasks.div_ceil(it)));
        let gpus = self.gpus.unwrap_or(0).max(for_tasks);
        ensure!(
            gpus <= host.gpus,
            "Invalid generic resource (gres) specification: the job has {} GPUs on {}",
            host.gpus,
            host.name
        );

        let whole = |count: u32| Cpus(u64::from(count) * Cpus::ONE.0);
        let least = self
            .cpus_per_task
            .unwrap_or(1)
            .saturating_mul(tasks)
            .max(self.cpus_per_gpu.unwrap_or(0).saturating_mul(gpus));
        let has = host.cpus.0.div_ceil(Cpus::ONE.0);
        ensure!(
            self.overcommits || u64::from(least) <= has,
            "More processors requested than permitted: the job has {} on {}",
            host.cpus,
            host.name
        );
        let cpus = least.max(self.cpus_per_task.unwrap_or(self.usual_cpus).saturating_mul(tasks));

        let memory = self.memory.map_or(0, |(size, option)| {
            size.0.saturating_mul(match option {
                "mem-per-cpu" => least.into(),
                "mem-per-gpu" => gpus.into(),
                _ => 1,
            })
        });
        let all_memory = host.memory.unwrap_or(Size(u64::MAX));
        (memory <= all_memory.0).then_some(()).context("Memory specification can not be satisfied")?;
        Ok(Share {
            rank,
            cpus: (whole(cpus).min(host.cpus), host.cpus),
            gpus: (gpus, host.gpus),
            memory: (Size(memory), all_memory),
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;
    use crate::options::{Operands, Syntax};

    /// In a job of `-N3 -n6 -c2 --gpus-per-node=2 --mem=100`.
    fn plan(line: &str) -> Result<Plan> {
        let syntax = Syntax::new("", &[&crate::allocation::OPTIONS, &super::super::OPTIONS]);
        let host = |(task, name): (u32, &str)| {
            let (cpus, memory) = (Cpus(4 * Cpus::ONE.0), Some(Size(100 << 20)));
            Host { name: name.into(), group: "main".into(), task, cpus, memory, gpus: 2 }
        };
        let hosts = (0..).zip(["a", "b", "c"]).map(host).collect();
        let room = Room { hosts, tasks: 6, cpus_per_task: Some(2), gpus_per_task: None };
        Plan::of(&syntax.parse(line.split_whitespace().map(Into::into), Operands::Anywhere)?, &room, false)
    }

    fn layout(line: &str) -> Vec<(u32, Vec<u32>)> {
        let berths = plan(line).unwrap().berths(&Admission::default()).unwrap();
        berths
            .into_iter()
            .map(|berth| (berth.rank, berth.tasks.iter().map(|task| task.0).collect()))
            .collect()
    }

    #[test]
    fn tasks_go_where_the_options_say() {
        assert_eq!(layout(""), [(0, vec![0, 1]), (1, vec![2, 3]), (2, vec![4, 5])]);
        assert_eq!(layout("-n4 -m cyclic"), [(0, vec![0, 3]), (1, vec![1]), (2, vec![2])]);
        assert_eq!(layout("-n1 -N3"), [(0, vec![0])]);
        assert_eq!(layout("-w c"), [(2, vec![0, 1])]);
        assert_eq!(layout("-N2 -w c --ntasks-per-node=1"), [(0, vec![0]), (2, vec![1])]);
        assert_eq!(layout("-n3 --ntasks-per-node=3 -x a"), [(1, vec![0, 1, 2])]);
        assert_eq!(layout("-r2 -n1"), [(2, vec![0])]);
        assert_eq!(layout("-N1 -n9 -O").len(), 1);
        for line in
            ["-N4", "-w d", "-N1 -n5", "-n1 -c5", "-n1 -G3", "-r3", "-r1 -w a", "--mem=1G", "-m plane=2"]
        {
            assert!(plan(line).is_err(), "{line}");
        }
    }

    #[test]
    fn a_small_step_takes_any_node_and_holds_what_the_job_has_for_a_task() {
        let claim = plan("-n1 --mem-per-cpu=10").unwrap().claim();
        let held = claim
            .iter()
            .map(|shares| (shares[0].rank, shares[0].cpus.0.0 / Cpus::ONE.0, shares[0].memory.0.0 >> 20));
        assert_eq!(Vec::from_iter(held), [(0, 2, 10), (1, 2, 10), (2, 2, 10)]);
    }

    #[test]
    fn tasks_see_the_gpus_that_they_asked_for() {
        let seen = |line, given: &[u32]| {
            let admission = Admission { gpus: vec![given.into()], ..Admission::default() };
            let berth = plan(line).unwrap().berths(&admission).unwrap().remove(0);
            Vec::from_iter(berth.tasks.into_iter().map(|task| task.1))
        };
        assert_eq!(seen("-N1 -n2", &[]), [None, None]);
        assert_eq!(seen("-N1 -n2 --gpus-per-task=1", &[0, 1]), [Some(vec![0]), Some(vec![1])]);
        assert_eq!(seen("-N1 -n2 --gres=gpu:1", &[1]), [Some(vec![1]), Some(vec![1])]);
        assert_eq!(seen("-n1 --gres=none", &[]), [Some(vec![])]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(9), ..ProptestConfig::default() })]

        #[test]
        fn every_task_has_one_place(nodes in 1u32..4, tasks in 1u32..40, way in "block|cyclic") {
            let mut numbers = Vec::from_iter(layout(&format!("-O -N{nodes} -n{tasks} -m{way}")).into_iter().flat_map(|it| it.1));
            numbers.sort();
            prop_assert_eq!(numbers, Vec::from_iter(0..tasks));
        }
    }
}
