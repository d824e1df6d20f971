//! What the daemons that are never killed hold, over time.

use std::{collections::BTreeMap, fmt};

use super::{AGENTS, Site};
use crate::harness::*;

const MIB: u64 = 1 << 20;

/// Each measure's samples, with the growth that counts as noise.
#[derive(Default)]
pub struct Levels(BTreeMap<&'static str, (u64, Vec<u64>)>);

impl Levels {
    pub fn measure(&mut self, site: &mut Site) {
        let server = site.cluster.server().process().pid();
        let agent = site.cluster.agent(AGENTS[0]);
        let (agent_data, agent) = (agent.data.clone(), agent.process().pid());
        for (measure, noise, level) in [
            ("server's memory", 8 * MIB, server.resident_bytes()),
            ("server's disk", 8 * MIB, bytes_under(&site.disks[0].contents())),
            ("server's descriptors", 32, server.descriptors() as u64),
            ("agent's memory", 4 * MIB, agent.resident_bytes()),
            ("agent's disk", 8 * MIB, bytes_under(&agent_data)),
            ("agent's files", 100, files_under(&agent_data).len() as u64),
            ("agent's descriptors", 32, agent.descriptors() as u64),
        ] {
            self.0.entry(measure).or_insert((noise, Vec::new())).1.push(level);
        }
    }

    /// Steady growth from the start would make the last third's median 5/3 of the middle third's.
    pub fn assert_levelled_off(&self) {
        for (measure, (noise, samples)) in &self.0 {
            let [_, middle, last] = medians_of_thirds(samples);
            assert!(last <= middle + middle / 5 + noise, "the {measure} grew from {middle} to {last}");
        }
    }
}

fn medians_of_thirds(samples: &[u64]) -> [u64; 3] {
    std::array::from_fn(|third| {
        let mut part = samples[samples.len() * third / 3..(samples.len() * (third + 1)).div_ceil(3)].to_vec();
        part.sort_unstable();
        part[part.len() / 2]
    })
}

impl fmt::Display for Levels {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|(measure, (_, samples))| {
            writeln!(f, "{measure}, by thirds of the run: {:?}", medians_of_thirds(samples))
        })
    }
}
