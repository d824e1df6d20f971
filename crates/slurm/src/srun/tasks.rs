//! What each node of a step is to start, with the variables in which Slurm describes a task.

use muster_client::step::{ProcessSpec, StepSpec};
use muster_model::{Environment, OsText};

use super::{
    Ready,
    streams::{Seat, Streams},
};
use crate::{allocation::tasks_by_node, options::Given, values::hostlist};

fn pairs<const N: usize>(
    variables: [(&str, &dyn ToString); N],
) -> impl Iterator<Item = (OsText, OsText)> + use<N> {
    variables.map(|(name, value)| (name.into(), OsText(value.to_string().into()))).into_iter()
}

impl Ready {
    /// How many tasks it has in all.
    pub fn tasks(&self) -> u32 {
        self.parts.iter().map(|(_, berth)| berth.tasks.len() as u32).sum()
    }

    /// One for each of its parts.
    pub fn specs(&self, given: &Given, streams: &Streams) -> Vec<StepSpec> {
        let shared = self.variables(given);
        let spec = |(at, (step, berth)): (usize, &(muster_client::step::Step, super::Berth))| {
            let node = step.place.node.as_str();
            let numbers = Vec::from_iter(berth.tasks.iter().map(|(task, _)| task.to_string())).join(",");
            let mut env = shared.clone();
            env.0.extend(pairs([
                ("SLURM_NODEID", &at),
                ("SLURMD_NODENAME", &node),
                ("SLURM_GTIDS", &numbers),
            ]));
            let process = |(local, (task, gpus)): (usize, &(u32, Option<Vec<u32>>))| {
                let (without_input, [stdout, stderr]) =
                    streams.of_task(self, Seat { task: *task, rank: berth.rank, node });
                let mut env =
                    Environment(pairs([("SLURM_PROCID", task), ("SLURM_LOCALID", &local)]).collect());
                gpus.iter().for_each(|gpus| env.0.extend(pairs([("SLURM_GPUS_ON_NODE", &gpus.len())])));
                ProcessSpec { id: *task, env, without_input, stdout, stderr, gpus: gpus.clone() }
            };
            StepSpec {
                argv: given.operands.iter().cloned().map(OsText::from).collect(),
                cwd: self.cwd.clone(),
                env,
                replaces_env: self.env.1,
                processes: berth.tasks.iter().enumerate().map(process).collect(),
                terminal: streams.terminal.filter(|_| at == 0),
                name: given.text("job-name"),
                number: Some(self.number),
            }
        };
        self.parts.iter().enumerate().map(spec).collect()
    }

    fn variables(&self, given: &Given) -> Environment {
        let (tasks, nodes) = (self.tasks(), self.parts.len() as u32);
        let names = hostlist::fold(&Vec::from_iter(self.parts.iter().map(|(step, _)| &step.place.node)));
        let by_node = tasks_by_node(tasks, nodes);
        let Environment(mut variables) = self.env.0.clone();
        variables.extend(pairs([
            ("SLURM_STEP_ID", &self.number),
            ("SLURM_STEPID", &self.number),
            ("SLURM_STEP_NODELIST", &names),
            ("SLURM_STEP_NUM_NODES", &nodes),
            ("SLURM_STEP_NUM_TASKS", &tasks),
            ("SLURM_STEP_TASKS_PER_NODE", &by_node),
        ]));
        if !given.has("preserve-env") {
            variables.extend(pairs([
                ("SLURM_NNODES", &nodes),
                ("SLURM_NTASKS", &tasks),
                ("SLURM_NPROCS", &tasks),
                ("SLURM_TASKS_PER_NODE", &by_node),
            ]));
        }
        given.text("cpus-per-task").inspect(|cpus| variables.extend(pairs([("SLURM_CPUS_PER_TASK", cpus)])));
        Environment(variables)
    }
}
