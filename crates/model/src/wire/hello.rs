//! How a node describes itself, and what makes that valid.

use minicbor::{Decode, Encode};

use crate::{
    Device, Labels, ParseError, Resources, Tenure, check_labels, check_name, check_resource_name, limits,
    textual::refuse,
};

/// A node as its agent describes it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct Hello {
    /// Its name, unique in the cluster.
    #[n(0)]
    pub name: String,
    /// What it offers, apart from devices.
    #[n(1)]
    pub capacity: Resources,
    /// Names the agent's journal. It changes when the journal can no longer tell what was started,
    /// as after a reboot, and then every open ticket counts as lost.
    #[n(2)]
    pub journal: u64,
    /// Whether the agent is root, and so can run each task as its owner.
    #[n(3)]
    pub switches_accounts: bool,
    /// Whether cgroups back up the watch on memory limits.
    #[n(4)]
    pub memory_cgroups: bool,
    /// The agent's release.
    #[n(5)]
    pub version: String,
    /// What it is, its rack included.
    #[n(6)]
    pub labels: Labels,
    /// Its devices.
    #[n(7)]
    pub devices: Vec<Device>,
    /// The cores that tasks may be pinned to, by NUMA node.
    #[n(8)]
    pub cores: Vec<Vec<u32>>,
    /// How many workers of services it may run.
    #[n(9)]
    pub slots: u32,
    /// What its owner has chosen, if anything.
    #[n(11)]
    pub wishes: Option<Box<crate::Wishes>>,
    /// Present if its agent leaves by itself.
    #[n(44)]
    pub tenure: Option<Tenure>,
}

impl Hello {
    /// All that it offers, devices included.
    pub fn offered(&self) -> Resources {
        let mut offered = self.capacity.map(|_, amount| amount);
        for device in &self.devices {
            offered.named.entry(device.resource.clone()).or_default().0 += crate::Amount::ONE.0;
        }
        offered
    }

    /// What its owner has chosen.
    pub fn wishes(&self) -> &crate::Wishes {
        self.wishes.as_deref().unwrap_or(crate::Wishes::NONE)
    }

    /// Checks the names and the limits. The agent does so to tell its admin, and the leader again.
    pub fn check(&self) -> Result<(), ParseError> {
        check_name("node", &self.name)?;
        let cores: usize = self.cores.iter().map(|cores| cores.len().max(1)).sum();
        if self.capacity.cpus.max(crate::Cpus(cores as u64 * crate::Cpus::ONE.0)) > limits::CPUS_PER_NODE {
            refuse!("a node may offer {} cpus at most", limits::CPUS_PER_NODE);
        }
        if self.capacity.memory > limits::MEMORY_PER_NODE {
            refuse!("a node may offer {} of memory at most", limits::MEMORY_PER_NODE);
        }
        if self.capacity.disk > limits::DISK_PER_NODE {
            refuse!("a node may offer {} of disk at most", limits::DISK_PER_NODE);
        }
        if self.slots > limits::SLOTS_PER_NODE {
            refuse!("a node may have {} slots at most", limits::SLOTS_PER_NODE);
        }
        let mut seen = std::collections::BTreeSet::new();
        if !self.cores.iter().flatten().all(|core| seen.insert(core)) {
            refuse!("a core is listed twice");
        }
        self.wishes().check()?;
        self.capacity.check()?;
        check_labels(&self.labels)?;
        self.check_devices(&self.devices)
    }

    /// Checks devices that are to stand beside the rest of this.
    pub fn check_devices(&self, devices: &[Device]) -> Result<(), ParseError> {
        if devices.len() > limits::DEVICES_PER_NODE {
            refuse!("a node may have {} devices at most", limits::DEVICES_PER_NODE);
        }
        for (at, Device { resource, id, .. }) in devices.iter().enumerate() {
            check_resource_name(resource)?;
            if id.is_empty()
                || id.len() > limits::NAME_BYTES
                || id.contains(|c: char| c.is_control() || c == ',')
            {
                refuse!("{id:?} cannot be the id of a device");
            }
            let is_twin = |other: &Device| other.resource == *resource && other.id == *id;
            if self.capacity.named.contains_key(resource) || devices[..at].iter().any(is_twin) {
                refuse!("the {resource} {id:?} is given twice");
            }
        }
        Ok(())
    }
}
