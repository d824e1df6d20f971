//! Putting an agent together, from its settings, its machine and what an earlier agent left.

use anyhow::Context;
use muster_client::{Client, DataFolder, Error};
use muster_link::agent::AgentLink;
use muster_model::wire::Hello;
use tokio::task::{JoinSet, spawn_blocking};

use super::{Agent, TIDY_INTERVAL};
use crate::{
    calls::Calls,
    confinement::Confinement,
    departure::Departure,
    gang::{Host, Members},
    inventory::{self, Gpus, Runtimes},
    os::{clock, create_private_folder},
    output::OutputStore,
    pool::{Pool, Site},
    porter::{Porter, Space},
    reads::Reads,
    service::{Assignments, Keeper},
    settings::{self, Config, Settings},
};

impl Agent {
    /// Locks the data folder, joins the cluster if need be, and adopts the runners of an earlier
    /// agent. It does not wait for a leader.
    pub async fn start(config: Config) -> anyhow::Result<Self> {
        let departure = Departure::plan(config.stay, clock::now());
        let folder = DataFolder::open(&config.data, "agent")?;
        let settings = Settings::resolve(&config, folder.path())?;
        let (taken, mut settings) = spawn_blocking(move || (inventory::take(&settings), settings)).await?;
        let (hello, gpus) = taken.map_err(|fault| Error::Setup(fault.0))?;
        let client = settings::join(config.join.as_ref(), folder.path(), &mut settings).await?;
        settings.remember(folder.path())?;
        let shown = folder.path().display().to_string();
        let assembled = spawn_blocking(move || Self::assemble(folder, settings, hello, gpus, client)).await?;
        Ok(Self { departure, ..assembled.with_context(|| format!("cannot set up the agent in {shown}"))? })
    }

    fn assemble(
        folder: DataFolder,
        settings: Settings,
        mut hello: Hello,
        gpus: Gpus,
        client: Client,
    ) -> anyhow::Result<Self> {
        let switches_accounts = rustix::process::geteuid().is_root();
        let output = OutputStore(folder.path().join("output"));
        create_private_folder(&output.0)?;
        let mut link = AgentLink::default();
        output.jobs().into_iter().for_each(|job| link.keep_output(job));
        let space = Space::find(folder.path(), &settings, switches_accounts)?;
        hello.capacity.disk = space.disk;
        let confinement = Confinement::of(&settings, &mut hello, folder.path())?;
        let runtimes = Runtimes::find(&settings, switches_accounts)?;
        hello.labels.extend(runtimes.labels());
        let site = Site {
            node: settings.name.clone(),
            folder: folder.path().join("runners"),
            output: output.clone(),
            output_limit: confinement
                .iter()
                .map(Confinement::output_limit)
                .fold(settings.output_limit(), Ord::min),
            switches_accounts,
            runtimes,
            confinement,
        };
        let porter = Porter::open(folder.path(), space, client.clone(), &site, &mut link)?;
        let pool = Pool::open(site, &mut link)?;
        let gpus = gpus.watch(&hello.devices)?;
        let memory_cgroups = pool.has_memory_cgroups();
        let wishes = Some(settings.wishes.clone().into());
        let hello = Hello { journal: pool.journal(), switches_accounts, memory_cgroups, wishes, ..hello };
        let keeper = Keeper::new(Assignments::open(folder.path(), switches_accounts)?);
        let mut agent = Self {
            hello,
            client,
            link,
            pool,
            members: Members::new(Host::new(settings.host)),
            keeper,
            porter,
            gpus,
            reads: Reads::new(output.clone(), switches_accounts),
            output,
            calls: Calls::default(),
            connection: None,
            last_refusal: None,
            next_tidy: clock::after(clock::now(), TIDY_INTERVAL),
            departure: None,
            packing: JoinSet::new(),
            folder,
        };
        agent.look_at_gpus();
        Ok(agent)
    }
}
