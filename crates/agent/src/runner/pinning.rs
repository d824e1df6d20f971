//! Starting a task on its own cores.

use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

use super::failure::Failure;

/// While this lives the runner is confined to some cores, which a task that it spawns inherits.
/// Pinning the task after its start would miss the threads and children that it has made by then.
pub struct Pinned {
    before: CpuSet,
}

impl Pinned {
    /// Does nothing if there are no `cores`.
    pub fn to(cores: &[u32]) -> Result<Option<Self>, Failure> {
        if cores.is_empty() {
            return Ok(None);
        }
        let mut set = CpuSet::new();
        cores
            .iter()
            .map(|&core| core as usize)
            .filter(|&core| core < CpuSet::MAX_CPU)
            .for_each(|core| set.set(core));
        let pin = |before| sched_setaffinity(None, &set).map(|()| Some(Self { before }));
        sched_getaffinity(None)
            .and_then(pin)
            .map_err(|error| Failure::of_node(format!("pin the task to the cores {cores:?}"), error))
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        // The set includes the cores that it is running on, so it cannot be refused.
        let _ = sched_setaffinity(None, &self.before);
    }
}
