//! Who is connected to this server, for `status`.

use std::{
    collections::{BTreeMap, HashMap, hash_map::Entry},
    net::SocketAddr,
    sync::Arc,
};

use axum::http::HeaderMap;
use minicbor::{Decode, Encode};
use muster_model::{
    Address,
    api::{ClientGroup, ClientIssue, Clients, header},
    limits,
    wire::PROTOCOL,
};
use parking_lot::Mutex;

const EXAMPLES: usize = 20;
const UNKNOWN: &str = "unknown";

/// One client, however many connections it has.
#[derive(Clone, Debug, Encode, Decode)]
pub(crate) struct Visitor {
    #[n(0)]
    name: u64,
    #[n(1)]
    address: Address,
    #[n(2)]
    version: Option<String>,
    #[n(3)]
    protocol: Option<u32>,
    #[n(4)]
    has_stale_file: bool,
}

/// Each visitor, with how many connections it has.
#[derive(Clone, Default)]
pub(crate) struct Census(Arc<Mutex<HashMap<u64, (Visitor, usize)>>>);

/// One connection. It counts from its first request with a valid credential until it is dropped.
pub(crate) struct Visit {
    census: Census,
    from: SocketAddr,
    /// Whose it is, and whether their file was stale when they last said.
    known: Mutex<Option<(u64, bool)>>,
}

impl Census {
    pub fn visit(&self, from: SocketAddr) -> Visit {
        Visit { census: self.clone(), from, known: Mutex::default() }
    }

    pub fn count(&self) -> usize {
        self.0.lock().len()
    }

    pub fn visitors(&self) -> Vec<Visitor> {
        self.0.lock().values().map(|(visitor, _)| visitor.clone()).collect()
    }
}

impl Visit {
    /// Notes what a request says of its sender.
    pub fn note(&self, headers: &HeaderMap) {
        let text = |name| headers.get(name)?.to_str().ok().filter(|text| text.len() <= limits::NAME_BYTES);
        let has_stale_file = text(header::ISSUE) == Some(ClientIssue::StaleClusterFile.as_str());
        let mut known = self.known.lock();
        if headers.contains_key(header::RELAYED)
            || known.is_some_and(|(_, was_stale)| was_stale == has_stale_file)
        {
            return;
        }
        let named = || {
            text(header::CLIENT)
                .and_then(|name| name.parse().ok())
                .unwrap_or_else(|| u64::from_be_bytes(muster_client::random()))
        };
        let name = known.map_or_else(named, |(name, _)| name);
        let mut visitors = self.census.0.lock();
        let (visitor, connections) = visitors.entry(name).or_insert_with(|| {
            let (version, protocol) = (
                text(header::VERSION).map(Into::into),
                text(header::PROTOCOL).and_then(|text| text.parse().ok()),
            );
            (Visitor { name, address: Address::Ip(self.from), version, protocol, has_stale_file }, 0)
        });
        visitor.has_stale_file = has_stale_file;
        *connections += usize::from(known.replace((name, has_stale_file)).is_none());
    }
}

impl Drop for Visit {
    fn drop(&mut self) {
        if let Some((name, _)) = *self.known.get_mut()
            && let Entry::Occupied(mut visitor) = self.census.0.lock().entry(name)
        {
            visitor.get_mut().1 -= 1;
            if visitor.get().1 == 0 {
                visitor.remove();
            }
        }
    }
}

/// Sums up the visitors of all servers. One that is connected to several counts once.
pub(crate) fn sum_up(visitors: impl Iterator<Item = Visitor>) -> Clients {
    let mut distinct = BTreeMap::<u64, Visitor>::new();
    for visitor in visitors {
        let has_stale_file = visitor.has_stale_file;
        distinct.entry(visitor.name).or_insert(visitor).has_stale_file |= has_stale_file;
    }
    let group_by = |names_of: fn(&Visitor) -> Vec<String>| {
        let mut groups = BTreeMap::<String, Vec<&Address>>::new();
        for visitor in distinct.values() {
            names_of(visitor)
                .into_iter()
                .for_each(|name| groups.entry(name).or_default().push(&visitor.address));
        }
        let group = |(name, all): (String, Vec<&Address>)| ClientGroup {
            name,
            count: all.len(),
            examples: all.into_iter().take(EXAMPLES).cloned().collect(),
        };
        groups.into_iter().map(group).collect()
    };
    Clients {
        count: distinct.len(),
        by_version: group_by(|visitor| vec![visitor.version.clone().unwrap_or(UNKNOWN.into())]),
        by_protocol: group_by(|visitor| {
            vec![visitor.protocol.map_or(UNKNOWN.into(), |protocol| protocol.to_string())]
        }),
        by_issue: group_by(|visitor| {
            let is_incompatible = visitor.protocol.is_some_and(|protocol| protocol != PROTOCOL);
            let issues = [
                (visitor.has_stale_file, ClientIssue::StaleClusterFile),
                (is_incompatible, ClientIssue::IncompatibleProtocol),
            ];
            issues.into_iter().filter(|(has, _)| *has).map(|(_, issue)| issue.as_str().into()).collect()
        }),
    }
}
