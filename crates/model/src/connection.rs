//! The connection string, `description:id@address,...`, which names a cluster and its voting servers.

use std::{
    fmt,
    net::{Ipv4Addr, SocketAddr},
    str::FromStr,
};

use crate::{
    ParseError,
    textual::{cbor_as_text, digits, json_as_text, refuse},
};

/// Where a server listens. The derived order is the canonical one: IPv4, IPv6, then names.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Address {
    /// An IP address and port.
    Ip(SocketAddr),
    /// A host name in lower case, resolved at each connection, and a port.
    Name(String, u16),
}

/// A cluster's name and one generation of its set of voting servers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ConnectionString {
    description: String,
    id: String,
    addresses: Vec<Address>,
}

json_as_text!(Address, "a host and port, such as \"10.0.0.1:7700\"");
cbor_as_text!(Address);
json_as_text!(ConnectionString, "a connection string: description:id@address,...");
cbor_as_text!(ConnectionString);

impl Address {
    /// The IP address or name, without brackets.
    pub fn host(&self) -> String {
        match self {
            Self::Ip(socket) => socket.ip().to_string(),
            Self::Name(name, _) => name.clone(),
        }
    }

    /// The port.
    pub fn port(&self) -> u16 {
        match self {
            Self::Ip(socket) => socket.port(),
            Self::Name(_, port) => *port,
        }
    }

    /// The same host with another port.
    pub fn with_port(&self, port: u16) -> Self {
        match self {
            Self::Ip(socket) => Self::Ip(SocketAddr::new(socket.ip(), port)),
            Self::Name(name, _) => Self::Name(name.clone(), port),
        }
    }
}

impl FromStr for Address {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        // Everything is TLS, so the suffix says nothing.
        let bare = text.strip_suffix(":tls").unwrap_or(text);
        let Some((host, Some(port))) = bare.rsplit_once(':').map(|(host, port)| (host, digits::<u16>(port)))
        else {
            refuse!("the address {text:?} needs a port up to 65535, as in 10.0.0.1:7700");
        };
        if let Some(inner) = host.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
            let Ok(ip) = inner.parse::<std::net::Ipv6Addr>() else {
                refuse!("{inner:?} is not an IPv6 address")
            };
            return Ok(Self::Ip((ip, port).into()));
        }
        if host.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.') {
            let Ok(ip) = host.parse::<Ipv4Addr>() else { refuse!("{host:?} is not an IPv4 address") };
            return Ok(Self::Ip((ip, port).into()));
        }
        if !host.split('.').all(|label| is_word(label, "_-")) {
            refuse!("{host:?} is not a host name or an IP address (an IPv6 address goes in brackets)");
        }
        Ok(Self::Name(host.to_ascii_lowercase(), port))
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Ip(socket) => socket.fmt(f),
            Self::Name(name, port) => write!(f, "{name}:{port}"),
        }
    }
}

fn is_word(text: &str, also: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || also.contains(c))
}

impl ConnectionString {
    /// A restore moves the generation on to a higher multiple of this.
    pub const GENERATIONS_PER_EPOCH: u64 = 100_000;

    /// Checks the parts and puts the addresses in canonical order.
    pub fn new(description: &str, id: &str, mut addresses: Vec<Address>) -> Result<Self, ParseError> {
        if !is_word(description, "_") {
            refuse!("the description {description:?} must be letters, digits and `_`");
        }
        if !is_word(id, "") {
            refuse!("the id {id:?} must be letters and digits");
        }
        if addresses.is_empty() {
            refuse!("a connection string needs at least one address");
        }
        if let Some(address) = addresses.iter().find(|address| address.port() == 0) {
            refuse!("no server can be reached at port 0, as in {address}");
        }
        addresses.sort();
        if let Some(pair) = addresses.windows(2).find(|pair| pair[0] == pair[1]) {
            refuse!("the address {} is listed twice", pair[0]);
        }
        Ok(Self { description: description.into(), id: id.into(), addresses })
    }

    /// The cluster's name, which outlives changes of its servers.
    pub fn description(&self) -> &str {
        &self.description
    }

    /// Names this generation of the set of servers. It is no secret.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The string of one generation of the cluster whose ids all start with `lineage`.
    pub fn of_generation(
        lineage: &str,
        generation: u64,
        addresses: Vec<Address>,
    ) -> Result<Self, ParseError> {
        Self::new("muster", &format!("{lineage}g{generation}"), addresses)
    }

    /// What all the ids of this cluster start with, and which generation this one is. Any server can
    /// so tell an old id from a new one without a table. An id that Muster did not make has neither.
    pub fn lineage(&self) -> Option<(&str, u64)> {
        let (lineage, generation) = self.id.rsplit_once('g')?;
        Some((lineage, digits(generation)?))
    }

    /// Rises with each restore, and with nothing else.
    pub fn epoch(&self) -> u64 {
        self.lineage().map_or(0, |(_, generation)| generation / Self::GENERATIONS_PER_EPOCH)
    }

    /// Whether whoever holds `other` should move on to this one.
    pub fn supersedes(&self, other: &Self) -> bool {
        match (self.lineage(), other.lineage()) {
            (Some((ours, newer)), Some((theirs, older))) if ours == theirs => newer > older,
            _ => self.id != other.id,
        }
    }

    /// Whether the two are known to name different clusters.
    pub fn is_foreign_to(&self, other: &Self) -> bool {
        self.lineage().zip(other.lineage()).is_some_and(|((ours, _), (theirs, _))| ours != theirs)
    }

    /// The voting servers, in canonical order.
    pub fn addresses(&self) -> &[Address] {
        &self.addresses
    }
}

/// Takes the whole text of a cluster file: `#` comments and all blanks are dropped first.
impl FromStr for ConnectionString {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let lines = text.trim_start_matches('\u{feff}').split(['\n', '\r']);
        let uncommented = lines.map(|line| line.split_once('#').map_or(line, |(before, _)| before));
        let clean: String = uncommented.flat_map(str::chars).filter(|c| !matches!(c, ' ' | '\t')).collect();
        let Some((Some((description, id)), list)) =
            clean.split_once('@').map(|(key, list)| (key.split_once(':'), list))
        else {
            refuse!("expected a connection string of the form description:id@address,...");
        };
        Self::new(description, id, list.split(',').map(str::parse).collect::<Result<_, _>>()?)
    }
}

impl fmt::Display for ConnectionString {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let addresses: Vec<_> = self.addresses.iter().map(Address::to_string).collect();
        write!(f, "{}:{}@{}", self.description, self.id, addresses.join(","))
    }
}
