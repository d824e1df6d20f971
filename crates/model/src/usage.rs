//! Resources summed or averaged over time.

use std::collections::BTreeMap;

use minicbor::{Decode, Encode};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Resource, Resources};

/// A figure for each resource, with memory in bytes and the rest in units. Only the four basic
/// operations are used on it, which give the same bits on every replica.
#[derive(Clone, Debug, Default, PartialEq, Encode, Decode, Serialize, Deserialize, ToSchema)]
pub struct Usage {
    /// Of cpus.
    #[n(0)]
    pub cpus: f64,
    /// Of memory.
    #[n(1)]
    pub memory: f64,
    /// Of every other resource, by name.
    #[n(2)]
    #[serde(flatten)]
    pub named: BTreeMap<String, f64>,
}

/// No figure is ever NaN: each is a sum of products of finite numbers.
impl Eq for Usage {}

impl Usage {
    /// The figure for one resource.
    pub fn get(&self, resource: Resource<'_>) -> f64 {
        match resource {
            Resource::Cpus => self.cpus,
            Resource::Memory => self.memory,
            Resource::Disk => 0.0,
            Resource::Named(name) => self.named.get(name).copied().unwrap_or(0.0),
        }
    }

    /// Adds `held`, multiplied by `factor`.
    pub fn accrue(&mut self, held: &Resources, factor: f64) {
        held.iter().for_each(|(resource, amount)| self.raise(resource, resource.in_units(amount) * factor));
    }

    /// Adds `other`.
    pub fn merge(&mut self, other: &Self) {
        (self.cpus, self.memory) = (self.cpus + other.cpus, self.memory + other.memory);
        other.named.iter().for_each(|(name, &figure)| self.raise(Resource::Named(name), figure));
    }

    /// Multiplies every figure by `factor`.
    pub fn scale(&mut self, factor: f64) {
        let figures = [&mut self.cpus, &mut self.memory].into_iter().chain(self.named.values_mut());
        figures.for_each(|figure| *figure *= factor);
    }

    /// The largest part that this is of `whole`, over the resources that it has.
    pub fn share_of(&self, whole: &Resources) -> f64 {
        whole.iter().map(|(resource, all)| self.get(resource) / resource.in_units(all)).fold(0.0, f64::max)
    }

    fn raise(&mut self, resource: Resource<'_>, by: f64) {
        match resource {
            Resource::Cpus => self.cpus += by,
            Resource::Memory => self.memory += by,
            // Scratch space is set aside, and not accounted for.
            Resource::Disk => {}
            Resource::Named(name) => match self.named.get_mut(name) {
                Some(figure) => *figure += by,
                None => drop(self.named.insert(name.into(), by)),
            },
        }
    }
}
