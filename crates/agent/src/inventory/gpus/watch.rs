//! Following the cards as they vanish, return and are used by others.

use std::{
    collections::BTreeMap,
    io,
    sync::mpsc::{self, Receiver},
    thread,
    time::Duration,
};

use muster_link::agent::AgentLink;
use muster_model::{Device, GPU, Span, wire::Uptime};

use super::{
    driver::Driver,
    outsiders::{Sighting, Suspects},
};
use crate::{os::clock, pool::Pool};

const PAUSE: Duration = Duration::from_millis(1500);
/// A driver that has not answered for this long would not serve a task either.
const LONGEST_SILENCE: Span = Span::seconds(60);

/// Who computes on each card that answers, by UUID.
type Usage = BTreeMap<String, Vec<Sighting>>;

#[derive(Debug)]
pub struct Watch {
    /// All of the node's devices, as if none had vanished or were in use.
    devices: Vec<Device>,
    /// An entry for each of them that is a real card.
    suspects: BTreeMap<String, Suspects>,
    news: Receiver<Usage>,
    last_heard: Uptime,
}

impl Watch {
    /// Begins to watch the `cards` among `devices`. It blocks until there is news for a first look.
    pub(super) fn start(driver: Driver, cards: Vec<String>, devices: Vec<Device>) -> io::Result<Self> {
        let (sender, news) = mpsc::sync_channel(1);
        let _ = sender.send(usage(&driver));
        // The runtime would wait at its end for a thread of its own that hangs in the driver.
        thread::Builder::new().name("gpus".into()).spawn(move || {
            thread::sleep(PAUSE);
            while sender.send(usage(&driver)).is_ok() {
                thread::sleep(PAUSE);
            }
        })?;
        let suspects = cards.into_iter().map(|uuid| (uuid, Suspects::default())).collect();
        Ok(Self { devices, suspects, news, last_heard: clock::now() })
    }

    /// The node's devices, if there is news of them. Call this about once a second.
    pub fn look(&mut self, link: &AgentLink, pool: &Pool) -> Option<Vec<Device>> {
        let usage = match self.news.try_recv() {
            Ok(usage) => usage,
            Err(_) if clock::since(self.last_heard) > LONGEST_SILENCE => Usage::new(),
            Err(_) => return None,
        };
        self.last_heard = clock::now();
        let now = |device: &Device| {
            let Some(suspects) = self.suspects.get_mut(&device.id).filter(|_| device.resource == GPU) else {
                return Some(device.clone());
            };
            let seen = usage.get(&device.id)?;
            let foreign = suspects.judge(seen, link.may_hold(device), |pids| pool.has_runner_among(pids));
            Some(Device { foreign, ..device.clone() })
        };
        Some(self.devices.iter().filter_map(now).collect())
    }
}

fn usage(driver: &Driver) -> Usage {
    let cards = driver.survey().into_iter().flatten();
    cards.map(|card| (card.uuid, card.pids.into_iter().filter_map(Sighting::of).collect())).collect()
}

/// Logs what has become of each device.
pub fn announce(before: &[Device], after: &[Device]) {
    let is_gone =
        |old: &&Device| !after.iter().any(|new| (&new.resource, &new.id) == (&old.resource, &old.id));
    for Device { resource, id, .. } in before.iter().filter(is_gone) {
        tracing::warn!(
            event = "device_vanished",
            resource,
            device = id,
            "the {resource} {id} has vanished, and takes no more work"
        );
    }
    for Device { resource, id, foreign } in after.iter().filter(|new| !before.contains(new)) {
        let state = if *foreign { "is in use outside Muster" } else { "is available again" };
        tracing::info!(event = "device_changed", resource, device = id, state, "the {resource} {id} {state}");
    }
}
