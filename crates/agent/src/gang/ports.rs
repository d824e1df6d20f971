//! Ports that stay free for a gang's members, or a service's process, until they listen on them.
//!
//! The agent cannot hold a port itself, or the member could not bind it. So the ports lie below
//! those that the kernel hands out unasked, and agents that share a machine keep off each other's by
//! binding an abstract socket named after each, which like a port belongs to a network namespace.

use std::{
    collections::BTreeMap,
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
    ops::Range,
    os::{
        linux::net::SocketAddrExt,
        unix::net::{self, UnixDatagram},
    },
};

use muster_client::random;
use muster_link::agent::Gangs;
use muster_model::{gang::GangAttempt, limits};
use rustix::{
    io::Errno,
    net::{AddressFamily, SocketFlags, SocketType, bind, socket_with, sockopt},
};

const PORTS: Range<u16> = limits::GANG_PORTS;

#[derive(Debug)]
pub struct Ports {
    held: BTreeMap<GangAttempt, Held>,
    /// Ports are taken in turn, so that an attempt does not get those of the one before.
    next: u16,
}

#[derive(Debug, Default)]
struct Held {
    claims: BTreeMap<u16, UnixDatagram>,
    /// Whether these are the ports of the gang's roster.
    is_settled: bool,
}

impl Ports {
    pub fn new() -> Self {
        Self { held: BTreeMap::new(), next: PORTS.start + u16::from_be_bytes(random()) % PORTS.len() as u16 }
    }

    /// Finds `count` free ports, and keeps them for as long as `gang` is here.
    pub fn reserve(&mut self, gang: GangAttempt, count: usize) -> Result<Vec<u16>, String> {
        let found = self.find(count)?;
        let ports = found.iter().map(|(port, _)| *port).collect();
        self.held.insert(gang, Held { claims: found.into_iter().collect(), is_settled: false });
        Ok(ports)
    }

    /// A port for a service's process, with the claim that keeps it. That is the `wanted` one if it is free,
    /// or if the process `has_started` on it.
    pub fn lend(
        &mut self,
        wanted: Option<u16>,
        has_started: bool,
    ) -> Result<(u16, Option<UnixDatagram>), String> {
        match wanted.map(|port| (port, claim(port))) {
            Some((port, claim)) if has_started || (claim.is_some() && is_free(port)) => Ok((port, claim)),
            _ => Ok(self.find(1)?.swap_remove(0)).map(|(port, claim)| (port, Some(claim))),
        }
    }

    fn find(&mut self, count: usize) -> Result<Vec<(u16, UnixDatagram)>, String> {
        let in_turn = (self.next..PORTS.end).chain(PORTS.start..self.next);
        let free = in_turn.filter_map(|port| Some((port, claim(port).filter(|_| is_free(port))?)));
        let found: Vec<_> = free.take(count).collect();
        if found.len() < count {
            return Err(format!(
                "fewer than {count} of the ports {}-{} are free",
                PORTS.start,
                PORTS.end - 1
            ));
        }
        self.next = found.last().map_or(self.next, |(last, _)| last + 1);
        Ok(found)
    }

    /// Lets go of the ports of gangs that are over, and takes over those that an earlier agent found.
    pub fn follow(&mut self, gangs: &Gangs) {
        self.held.retain(|gang, _| gangs.attempts().any(|present| present == *gang));
        for gang in gangs.attempts() {
            let held = self.held.entry(gang).or_default();
            if !held.is_settled
                && let Some(ports) = gangs.ports(gang)
            {
                let mut earlier = std::mem::take(&mut held.claims);
                let keep = |&port: &u16| Some((port, earlier.remove(&port).or_else(|| claim(port))?));
                *held = Held { claims: ports.iter().filter_map(keep).collect(), is_settled: true };
            }
        }
    }
}

fn claim(port: u16) -> Option<UnixDatagram> {
    UnixDatagram::bind_addr(&net::SocketAddr::from_abstract_name(format!("muster-port-{port}")).ok()?).ok()
}

/// Whether a program could listen on every address, even one that does not ask to reuse them.
fn is_free(port: u16) -> bool {
    let socket = |family| socket_with(family, SocketType::STREAM, SocketFlags::CLOEXEC, None);
    let on_both = socket(AddressFamily::INET6).and_then(|socket| {
        sockopt::set_ipv6_v6only(&socket, false)?;
        bind(&socket, &SocketAddr::from((Ipv6Addr::UNSPECIFIED, port)))
    });
    match on_both {
        Ok(()) => true,
        Err(Errno::ADDRINUSE) => false,
        // The machine has no IPv6.
        Err(_) => socket(AddressFamily::INET)
            .and_then(|socket| bind(&socket, &SocketAddr::from((Ipv4Addr::UNSPECIFIED, port))))
            .is_ok(),
    }
}

#[cfg(test)]
mod tests {
    use std::net::TcpListener;

    use muster_model::JobId;

    use super::*;

    #[test]
    fn ports_in_use_or_kept_by_another_agent_are_passed_over() {
        let gang = GangAttempt { job: JobId(1), number: 1 };
        let mut first = Ports::new();
        let start = first.next;
        let kept = first.reserve(gang, 3).unwrap();
        let _listener = TcpListener::bind((Ipv4Addr::LOCALHOST, kept[0])).unwrap();
        first.held.get_mut(&gang).unwrap().claims.remove(&kept[0]);

        let mut second = Ports { next: start, ..Ports::new() };
        assert!(second.reserve(gang, 3).unwrap().iter().all(|port| !kept.contains(port)));
    }
}
