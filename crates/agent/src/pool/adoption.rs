//! Opening the pool, with the runners and journals that an earlier agent left.

use std::{
    collections::{BTreeMap, BTreeSet},
    io,
    os::unix::net::UnixListener,
    time::{Duration, Instant},
};

use muster_link::agent::AgentLink;
use muster_model::wire::Uptime;
use rustix::{
    event::epoll,
    process::{Resource, getrlimit},
};
use tokio::task::JoinSet;

use super::{Pool, Site, Slot, epoch::Epoch, handle::Handle, quarters::Quarters, remains::Remains};
use crate::{
    gateway,
    os::{cgroup::Delegation, process::set_soft_limit, raw},
};

/// How long the runners have to answer a new agent.
const PATIENCE: Duration = Duration::from_secs(10);

impl Pool {
    /// Opens the pool, and tells `link` of every ticket that was started before. This blocks.
    pub fn open(site: Site, link: &mut AgentLink) -> anyhow::Result<Self> {
        // Each runner and lane takes a few descriptors, which on a large node is past the usual limit.
        let open_files = getrlimit(Resource::Nofile);
        let _ = set_soft_limit(Resource::Nofile, open_files.maximum);

        let epoch = Epoch::open(&site.folder)?;
        let mut found = call_runners(&site)?;
        let kept_gateway = await_greetings(&mut found, &epoch);
        let mut pool = Self {
            gateway: kept_gateway.map_or_else(gateway::bind, Ok)?,
            cgroups: Delegation::claim(epoch.cgroup_prefix()),
            open_files: open_files.current,
            runners: BTreeMap::new(),
            crews: BTreeMap::new(),
            idle: Vec::new(),
            bells: raw::watch(epoll::create(epoll::CreateFlags::CLOEXEC)?)?,
            burials: JoinSet::new(),
            dying: BTreeSet::new(),
            buried: BTreeMap::new(),
            resting: false,
            lease: Uptime(0),
            site,
            epoch,
        };
        for (slot, runner) in found {
            pool.adopt(slot, runner, link)?;
        }
        pool.tidy();
        Ok(pool)
    }

    fn adopt(&mut self, slot: Slot, runner: Handle, link: &mut AgentLink) -> anyhow::Result<()> {
        let is_dead = runner.socket.is_none();
        self.enrol(slot, runner)?;
        if !self.catch_up(slot, link) {
            self.epoch.rename_journal(&self.site.folder)?;
        }
        if is_dead {
            self.bury(slot);
        }
        Ok(())
    }
}

fn call_runners(site: &Site) -> io::Result<BTreeMap<Slot, Handle>> {
    let mut found = BTreeMap::new();
    for slot in Quarters::occupied(&site.folder)? {
        let quarters = Quarters::of(&site.folder, slot);
        if quarters.journal().try_exists()? {
            found.insert(slot, Handle::adopt(quarters)?);
        } else {
            quarters.remove();
        }
    }
    Ok(found)
}

/// A runner may go on taking tickets until it notices that its agent is gone, so its journal is
/// complete only once it has answered or died. Returns the gateway, if a runner kept it.
fn await_greetings(runners: &mut BTreeMap<Slot, Handle>, epoch: &Epoch) -> Option<UnixListener> {
    let deadline = Instant::now() + PATIENCE;
    let mut kept = None;
    for (&slot, runner) in runners {
        // A time-out of zero would mean none.
        let patience = deadline.saturating_duration_since(Instant::now()).max(Duration::from_millis(1));
        match runner.await_greeting(patience) {
            Ok(socket) => kept = kept.or(socket.and_then(gateway::resume)),
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                tracing::warn!(event = "runner_ended", slot, "ending runner {slot}, which does not answer");
                Remains { child: None, cgroup: runner.quarters.cgroup(), mark: Some(epoch.mark(slot)) }
                    .strike();
            }
            // It has exited, and its closed socket will have it buried.
            Err(_) => {}
        }
    }
    kept
}
