//! The variables that tell a member of its gang, under the names that its framework reads.

use minicbor::{Decode, Encode};
use muster_link::agent::Task;
use muster_model::{
    Cpus, GPU,
    gang::{VARIABLES_VARIABLE, ranks_of},
};

type Pairs = Vec<(String, String)>;

/// A member's variables.
#[derive(Debug, Encode, Decode)]
pub struct Variables {
    /// These replace any that the job has.
    #[n(0)]
    imposed: Pairs,
    /// These give way to the job's.
    #[n(1)]
    defaults: Pairs,
    /// The gang's nodes with commas between them, if the member has variables that may name them.
    #[n(2)]
    pub nodes: Option<String>,
}

impl Variables {
    /// The variables of `task`, if it is a member.
    pub fn of(task: &Task) -> Option<Self> {
        let (roster, launch) = (task.recipe().roster.as_ref()?, &task.recipe().launch);
        let (rank, size) = (task.rank()?, roster.size());
        let (node_rank, station) = roster.station_of(rank)?;
        let (local_rank, local_size) = (station.ranks.place_of(rank)?, station.ranks.len());
        let (host, port) = roster.coordinator()?;
        let address = if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") };

        let cohort = roster.cohort_of(rank)?;
        let (role, peers) = match cohort.roles.first() {
            Some(role) => (role, ranks_of(&roster.cohorts, Some(role))),
            None => (&cohort.group, cohort.ranks.clone().into()),
        };
        // Scripts take the card numbered LOCAL_RANK, and a member sees only its own. So to PyTorch, one
        // that has cards is alone on its machine.
        let cards = task.binding().devices.iter().filter(|share| share.resource == GPU).count();
        let [torch_rank, torch_size, machine, machines] = match cards {
            0 => [local_rank, local_size, node_rank as u32, roster.stations.len() as u32],
            _ => [0, 1, rank, size],
        };

        let mut imposed = pairs([
            ("MUSTER_RANK", &rank),
            ("MUSTER_SIZE", &size),
            ("MUSTER_LOCAL_RANK", &local_rank),
            ("MUSTER_LOCAL_SIZE", &local_size),
            ("MUSTER_HOST", &station.host),
            ("MUSTER_PORT", station.ports.get(local_rank as usize)?),
            ("MASTER_ADDR", &host),
            ("MASTER_PORT", &port),
            ("RANK", &rank),
            ("WORLD_SIZE", &size),
            ("LOCAL_RANK", &torch_rank),
            ("LOCAL_WORLD_SIZE", &torch_size),
            ("GROUP_RANK", &machine),
            ("GROUP_WORLD_SIZE", &machines),
            ("ROLE_NAME", role),
            ("ROLE_RANK", &peers.place_of(rank)?),
            ("ROLE_WORLD_SIZE", &peers.len()),
            ("TORCHELASTIC_RUN_ID", &task.job()),
            ("TORCHELASTIC_RESTART_COUNT", &task.attempt().saturating_sub(1)),
            ("TORCHELASTIC_MAX_RESTARTS", &roster.most_restarts),
            // Were it inherited as true, every rank would wait for a store that nobody serves.
            ("TORCHELASTIC_USE_AGENT_STORE", &"False"),
            ("PET_NNODES", &size),
            ("PET_NODE_RANK", &rank),
            ("PET_MASTER_ADDR", &host),
            ("PET_MASTER_PORT", &port),
            ("JAX_COORDINATOR_ADDRESS", &address),
            ("JAX_NUM_PROCESSES", &size),
            ("JAX_PROCESS_ID", &rank),
        ]);
        let processes = cards.max(1) as u64;
        let mut defaults = pairs([
            ("PET_NPROC_PER_NODE", &processes),
            ("TORCH_NCCL_ASYNC_ERROR_HANDLING", &1),
            ("OMP_NUM_THREADS", &(launch.request.cpus.0 / Cpus::ONE.0 / processes).max(1)),
        ]);
        // Where steps do the work, one member is many processes, and a framework must not take it for one.
        if launch.bare.is_some() || launch.first_only == Some(true) {
            imposed.retain(|(name, _)| name.starts_with("MUSTER_"));
            defaults.clear();
        }
        let names = || Vec::from_iter(roster.stations.iter().map(|station| station.node.as_str())).join(",");
        Some(Self { imposed, defaults, nodes: launch.task_env.is_some().then(names) })
    }

    /// What to set in a job that `has` some variables of its own.
    pub fn beside(&self, has: impl Fn(&str) -> bool) -> Pairs {
        let wanted = self.imposed.iter().chain(self.defaults.iter().filter(|(name, _)| !has(name)));
        let mut set: Pairs = wanted.cloned().collect();
        let names = Vec::from_iter(set.iter().map(|(name, _)| name.as_str())).join(",");
        set.push((VARIABLES_VARIABLE.into(), names));
        set
    }
}

fn pairs<const N: usize>(variables: [(&str, &dyn ToString); N]) -> Pairs {
    variables.map(|(name, value)| (name.into(), value.to_string())).into()
}
