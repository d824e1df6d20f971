//! What the node offers: what its admin declared, and for the rest what is found.

mod containers;
mod gpus;
mod machine;
mod offer;

use std::env::{self, consts};

use muster_model::{Cpus, Device, GPU, Labels, ParseError, Resources, VERSION, limits, wire::Hello};

pub use self::{
    containers::{Containers, Runtimes},
    gpus::{Gpus, Watch, announce},
    machine::host_name,
    offer::{Declaration, Offer},
};
use crate::{CUDA_VARIABLE, settings::Settings};

/// The slots of a small node, unless its admin says otherwise.
const FEWEST_SLOTS: u64 = 4;

/// Describes the node, but for what only its runners can tell. This blocks.
pub fn take(settings: &Settings) -> Result<(Hello, Gpus), ParseError> {
    let visible = env::var_os(CUDA_VARIABLE).map(|names| names.to_string_lossy().into_owned());
    let gpus = Gpus::find(settings.resources.get(GPU), visible.as_deref())?;
    let mut hello = Hello {
        name: settings.name.clone(),
        capacity: Resources::new(
            settings.cpus.unwrap_or_else(machine::cpus),
            settings.memory.unwrap_or_else(machine::memory),
        ),
        version: VERSION.into(),
        labels: Labels::from([("arch".into(), consts::ARCH.into()), ("os".into(), consts::OS.into())]),
        devices: gpus.devices(),
        cores: machine::cores(),
        ..Hello::default()
    };
    let one_for_each_cpu =
        (hello.capacity.cpus.0 / Cpus::ONE.0).clamp(FEWEST_SLOTS, limits::SLOTS_PER_NODE.into());
    hello.slots = settings.slots.unwrap_or(one_for_each_cpu as u32);
    hello.labels.extend(gpus.model().map(|model| ("gpu_model".into(), model)));
    hello.labels.extend(settings.labels.clone());
    for (name, offer) in settings.resources.iter().filter(|(name, _)| *name != GPU) {
        match offer {
            Offer::Amount(amount) => drop(hello.capacity.named.insert(name.clone(), *amount)),
            Offer::Devices(ids) => hello.devices.extend(ids.iter().map(|id| device(name, id))),
        }
    }
    hello.check().map(|()| (hello, gpus))
}

fn device(resource: &str, id: &str) -> Device {
    Device { resource: resource.into(), id: id.into(), foreign: false }
}
