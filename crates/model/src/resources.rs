//! What a task asks for and a node has.

use std::{collections::BTreeMap, fmt, ops, str::FromStr};

use minicbor::{Decode, Encode};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Amount, Cpus, ParseError, Size, limits, textual::refuse};

/// The name of the resource whose devices are handed over in `CUDA_VISIBLE_DEVICES`.
pub const GPU: &str = "gpu";

/// An amount of each resource. Arithmetic saturates: a node that came back smaller than what it
/// holds has nothing free, never less.
#[derive(
    Clone,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Encode,
    Decode,
    Serialize,
    Deserialize,
    ToSchema,
)]
pub struct Resources {
    /// Processor share.
    #[n(0)]
    #[serde(default)]
    pub cpus: Cpus,
    /// Memory. Zero in a request means neither counted nor limited.
    #[n(1)]
    #[serde(default)]
    pub memory: Size,
    /// Every other resource, by name.
    #[n(2)]
    #[serde(flatten)]
    pub named: BTreeMap<String, Amount>,
    /// Scratch space.
    #[n(3)]
    #[serde(default, skip_serializing_if = "is_nothing")]
    pub disk: Size,
}

fn is_nothing(size: &Size) -> bool {
    size.0 == 0
}

/// One kind of resource.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Resource<'a> {
    /// Counted in thousandths.
    Cpus,
    /// Counted in bytes.
    Memory,
    /// Counted in bytes.
    Disk,
    /// Counted in thousandths.
    Named(&'a str),
}

impl<'a> Resource<'a> {
    /// The name that users know it by.
    pub fn name(self) -> &'a str {
        match self {
            Self::Cpus => "cpus",
            Self::Memory => "memory",
            Self::Disk => "disk",
            Self::Named(name) => name,
        }
    }

    /// `amount` of it as JSON has it: memory and disk in bytes, and the rest in units.
    pub fn in_units(self, amount: u64) -> f64 {
        amount as f64 / if matches!(self, Self::Memory | Self::Disk) { 1.0 } else { Amount::ONE.0 as f64 }
    }

    /// `amount` of it in words, such as "2 cpus".
    pub fn describe(self, amount: u64) -> String {
        match self {
            Self::Cpus if Cpus(amount) == Cpus::ONE => "1 cpu".into(),
            Self::Memory | Self::Disk => format!("{} of {}", Size(amount), self.name()),
            _ => format!("{} {}", Amount(amount), self.name()),
        }
    }
}

/// Refuses what cannot name a resource. Names become parts of variables' names, so they are plain.
pub fn check_resource_name(name: &str) -> Result<(), ParseError> {
    let is_plain = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'_';
    match name.to_ascii_lowercase().as_str() {
        "cpu" | "cpus" | "mem" | "memory" => {
            refuse!("{name:?} cannot name a resource: cpus and memory are given as `cpus` and `memory`")
        }
        "disk" => refuse!("{name:?} cannot name a resource: scratch space is given as `disk`"),
        "gpus" => refuse!("the resource is called `{GPU}`, not {name:?}"),
        _ if name.is_empty() || name.len() > limits::NAME_BYTES || !name.bytes().all(is_plain) => {
            refuse!("{name:?} cannot name a resource: use lower-case letters, digits and `_`")
        }
        _ => Ok(()),
    }
}

impl Resources {
    /// So many cpus and so much memory, and nothing else.
    pub const fn new(cpus: Cpus, memory: Size) -> Self {
        Self { cpus, memory, named: BTreeMap::new(), disk: Size(0) }
    }

    /// How much there is of one resource.
    pub fn get(&self, resource: Resource<'_>) -> u64 {
        match resource {
            Resource::Cpus => self.cpus.0,
            Resource::Memory => self.memory.0,
            Resource::Disk => self.disk.0,
            Resource::Named(name) => self.named.get(name).map_or(0, |amount| amount.0),
        }
    }

    /// Each resource of which there is any, the scarcest kinds first.
    pub fn iter(&self) -> impl Iterator<Item = (Resource<'_>, u64)> {
        let named = self.named.iter().map(|(name, amount)| (Resource::Named(name), amount.0));
        let common =
            [(Resource::Cpus, self.cpus.0), (Resource::Memory, self.memory.0), (Resource::Disk, self.disk.0)];
        named.chain(common).filter(|&(_, amount)| amount > 0)
    }

    /// Whether there is nothing of anything.
    pub fn is_empty(&self) -> bool {
        self.iter().next().is_none()
    }

    /// Whether there is at least as much of everything as in `other`.
    pub fn covers(&self, other: &Self) -> bool {
        other.iter().all(|(resource, amount)| amount <= self.get(resource))
    }

    /// Taken as a limit or a guarantee, the bound that these put on one resource, if they name it.
    pub fn bound_on(&self, resource: Resource<'_>) -> Option<u64> {
        match resource {
            Resource::Named(name) => self.named.get(name).map(|amount| amount.0),
            _ => Some(self.get(resource)).filter(|&amount| amount > 0),
        }
    }

    /// The largest part that these are of `whole`, over the resources that it has.
    pub fn share_of(&self, whole: &Self) -> f64 {
        let shares = self.iter().map(|(resource, amount)| match whole.get(resource) {
            0 => 0.0,
            all => amount as f64 / all as f64,
        });
        shares.fold(0.0, f64::max)
    }

    /// Adds `other`, `count` times over.
    pub fn add(&mut self, other: &Self, count: u32) {
        let add = |own: &mut u64, each: u64| *own = own.saturating_add(each.saturating_mul(count.into()));
        add(&mut self.cpus.0, other.cpus.0);
        add(&mut self.memory.0, other.memory.0);
        add(&mut self.disk.0, other.disk.0);
        for (name, each) in other.named.iter().filter(|(_, each)| each.0 > 0 && count > 0) {
            match self.named.get_mut(name) {
                Some(own) => add(&mut own.0, each.0),
                None => add(&mut self.named.entry(name.clone()).or_default().0, each.0),
            }
        }
    }

    /// Takes `other` away, `count` times over.
    pub fn subtract(&mut self, other: &Self, count: u32) {
        let take = |own: &mut u64, each: u64| *own = own.saturating_sub(each.saturating_mul(count.into()));
        take(&mut self.cpus.0, other.cpus.0);
        take(&mut self.memory.0, other.memory.0);
        take(&mut self.disk.0, other.disk.0);
        if !other.named.is_empty() {
            self.named.retain(|name, own| {
                take(&mut own.0, other.get(Resource::Named(name)));
                own.0 > 0
            });
        }
    }

    /// Makes each amount at least what it is in `other`.
    pub fn raise_to(&mut self, other: &Self) {
        (self.cpus, self.memory) = (self.cpus.max(other.cpus), self.memory.max(other.memory));
        self.disk = self.disk.max(other.disk);
        for (name, &amount) in &other.named {
            if self.get(Resource::Named(name)) < amount.0 {
                self.named.insert(name.clone(), amount);
            }
        }
    }

    /// These, with `change` made to each amount.
    pub fn map(&self, change: impl Fn(Resource<'_>, u64) -> u64) -> Self {
        let named = self.named.iter().map(|(name, own)| (name, change(Resource::Named(name), own.0)));
        Self {
            cpus: Cpus(change(Resource::Cpus, self.cpus.0)),
            memory: Size(change(Resource::Memory, self.memory.0)),
            disk: Size(change(Resource::Disk, self.disk.0)),
            named: named.filter(|&(_, own)| own > 0).map(|(name, own)| (name.clone(), Amount(own))).collect(),
        }
    }

    /// Checks the names, and how many there are.
    pub fn check(&self) -> Result<(), ParseError> {
        if self.named.len() > limits::NAMED_RESOURCES {
            refuse!("at most {} resources may be named", limits::NAMED_RESOURCES);
        }
        self.named.keys().try_for_each(|name| check_resource_name(name))
    }
}

impl ops::Add<&Self> for Resources {
    type Output = Self;

    fn add(mut self, other: &Self) -> Self {
        Self::add(&mut self, other, 1);
        self
    }
}

impl ops::Sub<&Self> for Resources {
    type Output = Self;

    fn sub(mut self, other: &Self) -> Self {
        self.subtract(other, 1);
        self
    }
}

/// A list such as `cpus=8,memory=32G,gpu=2`, or `none`.
impl FromStr for Resources {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let mut resources = Self::default();
        if text.trim().eq_ignore_ascii_case("none") {
            return Ok(resources);
        }
        let mut seen = Vec::new();
        for part in text.split(',') {
            let Some((name, amount)) = part.split_once('=') else {
                refuse!("{text:?} is not a list of resources: write one such as cpus=8,memory=32G,gpu=2")
            };
            let name = name.trim().to_ascii_lowercase();
            match name.as_str() {
                _ if seen.contains(&name) => refuse!("{name} is given twice"),
                "cpus" => resources.cpus = amount.parse()?,
                "memory" => resources.memory = amount.parse()?,
                "disk" => resources.disk = amount.parse()?,
                _ => drop(resources.named.insert(name.clone(), amount.parse()?)),
            }
            match name.as_str() {
                "cpus" if resources.cpus.0 == 0 => refuse!("leave `cpus` out in place of 0, or write none"),
                "memory" if resources.memory < Size::MIB => refuse!("give memory a unit, as in 32G"),
                _ => seen.push(name),
            }
        }
        resources.check().map(|()| resources)
    }
}

impl fmt::Display for Resources {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut parts: Vec<_> = self.iter().collect();
        parts.sort();
        let words: Vec<_> = parts.into_iter().map(|(resource, amount)| resource.describe(amount)).collect();
        match words.split_last() {
            None => f.write_str("nothing"),
            Some((last, [])) => f.write_str(last),
            Some((last, others)) => write!(f, "{} and {last}", others.join(", ")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_is_read_as_people_type_it() {
        let resources: Resources = "CPUs=8, memory=32g,gpu=0.5".parse().unwrap();
        assert_eq!(resources.to_string(), "8 cpus, 32 GiB of memory and 0.5 gpu");
        let json = serde_json::to_string(&resources).unwrap();
        assert_eq!(json, r#"{"cpus":8,"memory":34359738368,"gpu":0.5}"#);
        assert_eq!(serde_json::from_str::<Resources>(&json).unwrap(), resources);
        for text in ["", "8", "cpu=8", "cpus=0", "memory=32", "gpus=1", "gpu=-1", "gpu=1,gpu=2", "a b=1"] {
            assert!(text.parse::<Resources>().is_err(), "{text}");
        }
    }

    #[test]
    fn what_is_added_and_taken_away_leaves_no_trace() {
        let (some, other): (Resources, Resources) =
            ("cpus=1".parse().unwrap(), "cpus=2,gpu=1".parse().unwrap());
        assert_eq!(some.clone() + &other - &other, some);
        assert_eq!(some - &other, Resources::default());
    }
}
