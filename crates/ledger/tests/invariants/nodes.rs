//! Nodes that connect.

use muster_ledger::Command;
use muster_model::{Cpus, Device, Resources, Size, wire::Hello};

use super::{AGENTS, Stream, secret};

impl Stream {
    pub fn some_devices(&mut self) -> Vec<Device> {
        let device =
            |id: u8| Device { resource: "gpu".into(), id: id.to_string(), foreign: self.random.u8(..8) == 0 };
        let mut devices: Vec<_> = (0..3).map(device).collect();
        devices.retain(|_| self.random.u8(..5) > 0);
        devices
    }

    pub fn registration(&mut self) -> Command {
        let agent = self.random.u8(..AGENTS);
        let hello = Hello {
            name: format!("node{}", self.sometimes(20, |random| random.u8(..AGENTS)).unwrap_or(agent)),
            capacity: Resources::new(Cpus(1000 * self.random.u64(1..7)), Size(4 << 30)),
            devices: self.some_devices(),
            cores: vec![vec![0, 1], vec![2, 3]],
            journal: self.random.u64(..9) / 8,
            switches_accounts: self.random.u8(..8) > 0,
            slots: self.random.u32(2..4),
            ..Hello::default()
        };
        Command::Register(secret(agent), hello.into())
    }
}
