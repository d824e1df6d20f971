//! What tells nodes and their parts apart: labels, devices and cores.

use std::collections::BTreeMap;

use minicbor::{Decode, Encode};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Amount, ParseError, check_name, limits, textual::refuse};

/// What a node is, or must be.
pub type Labels = BTreeMap<String, String>;

/// The label that every node has, with its name as the value.
pub const NODE_LABEL: &str = "node";
/// The label whose value is a node's rack.
pub const RACK_LABEL: &str = "rack";

/// Checks the keys and values, and how many there are.
pub fn check_labels(labels: &Labels) -> Result<(), ParseError> {
    check_within(labels, limits::LABEL_BYTES)
}

/// Whether a node whose label has the value `own` meets a requirement: one value, any of `a|b`, or
/// none of `!a|b`.
pub fn satisfies(own: Option<&String>, wanted: &str) -> bool {
    let is_among =
        |values: &str| own.is_some_and(|own| own == values || values.split('|').any(|it| it == own));
    wanted.strip_prefix('!').map_or_else(|| is_among(wanted), |unwanted| !is_among(unwanted))
}

/// Whether a requirement is met by one value alone.
pub fn is_one_value(wanted: &str) -> bool {
    !wanted.starts_with('!') && !wanted.contains('|')
}

pub(crate) fn check_within(labels: &Labels, value_bytes: usize) -> Result<(), ParseError> {
    if labels.len() > limits::LABELS {
        refuse!("there may be {} labels at most", limits::LABELS);
    }
    labels.iter().try_for_each(|(key, value)| {
        check_name("label", key)?;
        if value.is_empty() || value.len() > value_bytes || value.contains(char::is_control) {
            refuse!("the value of the label {key} must be 1 to {value_bytes} bytes of plain text");
        }
        Ok(())
    })
}

/// One unit of a resource that has an identity, such as a GPU.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode, Serialize, Deserialize, ToSchema)]
pub struct Device {
    /// The resource that it is one of.
    #[n(0)]
    pub resource: String,
    /// What tasks are told: a card's UUID, or what the node declared.
    #[n(1)]
    pub id: String,
    /// Whether something outside Muster is using it.
    #[n(2)]
    pub foreign: bool,
}

/// The devices and cores that one allocation has to itself.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct Binding {
    /// Its devices, each whole or in part.
    #[n(0)]
    pub devices: Vec<DeviceShare>,
    /// The cores that it is pinned to, as the kernel numbers them.
    #[n(1)]
    pub cores: Vec<u32>,
}

/// All or part of one [`Device`].
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct DeviceShare {
    /// The device's resource.
    #[n(0)]
    pub resource: String,
    /// The device's id.
    #[n(1)]
    pub id: String,
    /// How much of it, up to one.
    #[n(2)]
    pub amount: Amount,
}

impl Binding {
    /// Adds what another task of the same process is bound to.
    pub fn merge(&mut self, other: Self) {
        self.cores.extend(other.cores);
        for share in other.devices {
            match self.devices.iter_mut().find(|own| own.resource == share.resource && own.id == share.id) {
                Some(own) => own.amount.0 += share.amount.0,
                None => self.devices.push(share),
            }
        }
    }

    /// Whether it names nothing, so that any allocation of the same size would do as well.
    pub fn is_empty(&self) -> bool {
        self.devices.is_empty() && self.cores.is_empty()
    }
}
