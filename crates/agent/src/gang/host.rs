//! The address by which the members of a gang on other nodes reach this one.

use std::net::IpAddr;

use muster_model::{Address, gang::check_host};

use crate::inventory;

#[derive(Debug)]
pub struct Host {
    /// What the admin gave.
    given: Option<String>,
    /// This end of the link to the leader, and what was dialled.
    route: Option<(IpAddr, Address)>,
}

impl Host {
    pub fn new(given: Option<String>) -> Self {
        Self { given, route: None }
    }

    pub fn set_route(&mut self, route: Option<(IpAddr, Address)>) {
        self.route = route;
    }

    /// The host and, if that is a loopback address, what other machines should use in its place.
    pub fn names(&self) -> (String, Option<String>) {
        let own_name = || Some(inventory::host_name()).filter(|name| check_host(name).is_ok());
        let (local, leader) = match (&self.given, &self.route) {
            (Some(given), _) => return (given.clone(), None),
            (None, Some((local, leader))) => (local.to_canonical(), leader),
            (None, None) => return (own_name().unwrap_or_else(|| "localhost".into()), None),
        };
        // A name that leads to loopback here is this machine's, and the other agents dial it too.
        let from_afar = match leader {
            _ if !local.is_loopback() => return (local.to_string(), None),
            Address::Name(name, _) if name != "localhost" && check_host(name).is_ok() => Some(name.clone()),
            _ => own_name(),
        };
        (local.to_string(), from_afar.or_else(|| Some(local.to_string())))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(given: Option<&str>, local: &str, leader: &str) -> (String, Option<String>) {
        let route = Some((local.parse().unwrap(), leader.parse().unwrap()));
        Host { given: given.map(Into::into), route }.names()
    }

    #[test]
    fn a_loopback_address_comes_with_a_name_for_other_machines() {
        assert_eq!(names(None, "10.0.0.2", "head:7700"), ("10.0.0.2".into(), None));
        assert_eq!(names(None, "127.0.0.1", "head:7700"), ("127.0.0.1".into(), Some("head".into())));
        assert!(names(None, "::1", "localhost:7700").1.is_some());
        assert_eq!(names(Some("n1-ib"), "127.0.0.1", "head:7700"), ("n1-ib".into(), None));
    }
}
