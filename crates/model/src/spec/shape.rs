//! All that a task asks of a node.

use minicbor::{Decode, Encode};

use super::GroupSpec;
use crate::{Cpus, Labels, Resources};

/// All that a task asks of a node.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Encode, Decode)]
pub struct Shape {
    /// What it holds while it runs; or, if it takes a whole node, the least that the node must have.
    #[n(0)]
    pub request: Resources,
    /// The labels that the node must have.
    #[n(1)]
    pub requires: Labels,
    /// Whether it holds all that the node has.
    #[n(2)]
    pub whole_node: bool,
    /// Whether it needs cores of its own, all in one NUMA node.
    #[n(3)]
    pub pinned: bool,
}

impl GroupSpec {
    /// What each task asks for.
    pub fn request(&self) -> Resources {
        let named = self.resources.iter().filter(|(_, amount)| amount.0 > 0);
        Resources {
            cpus: self.cpus.unwrap_or(Cpus::ONE),
            memory: self.memory.unwrap_or_default(),
            disk: self.disk.unwrap_or_default(),
            named: named.map(|(name, &amount)| (name.clone(), amount)).collect(),
        }
    }

    /// Whether each task holds all that its node has.
    pub fn takes_whole_node(&self) -> bool {
        self.whole_node.unwrap_or(false)
    }

    /// All that each task asks of a node.
    pub fn shape(&self) -> Shape {
        Shape {
            request: self.request(),
            requires: self.required_labels(),
            whole_node: self.takes_whole_node(),
            pinned: self.pin.unwrap_or(false),
        }
    }
}
