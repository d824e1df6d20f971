//! The node's GPUs. Which are offered is settled at the start; a [`Watch`] then follows them.

mod choice;
mod driver;
mod outsiders;
mod watch;

use std::{collections::BTreeSet, io};

use muster_model::{Device, GPU, ParseError, limits};

use self::driver::{Card, Driver};
pub use self::watch::{Watch, announce};
use super::{Offer, device};

#[derive(Debug)]
pub struct Gpus {
    driver: Option<Driver>,
    ids: Vec<String>,
    /// Those of them that the driver knows. The others are merely declared.
    cards: Vec<Card>,
}

impl Gpus {
    /// `visible` is the agent's own `CUDA_VISIBLE_DEVICES`.
    pub fn find(declared: Option<&Offer>, visible: Option<&str>) -> Result<Self, ParseError> {
        // With `gpu=0` an admin can keep the agent away from a driver that hangs.
        let driver = (declared != Some(&Offer::Amount(Default::default()))).then(Driver::load).flatten();
        let found = driver.as_ref().map(Driver::survey).unwrap_or_default();
        let ids = choice::choose(declared, visible, &found)?;
        let cards = found.into_iter().flatten().filter(|card| ids.contains(&card.uuid)).collect();
        Ok(Self { driver, ids, cards })
    }

    pub fn devices(&self) -> Vec<Device> {
        self.ids.iter().map(|id| device(GPU, id)).collect()
    }

    /// The cards' model, or all of their models, as a label's value.
    pub fn model(&self) -> Option<String> {
        let models = self.cards.iter().map(|card| card.model.as_str()).filter(|model| !model.is_empty());
        let mut joined = Vec::from_iter(BTreeSet::from_iter(models)).join(" + ");
        joined.truncate(joined.floor_char_boundary(limits::LABEL_BYTES));
        Some(joined).filter(|joined| !joined.is_empty())
    }

    /// A watch on the real cards among the node's `devices`, if there are any. This blocks.
    pub fn watch(self, devices: &[Device]) -> io::Result<Option<Watch>> {
        let uuids = Vec::from_iter(self.cards.into_iter().map(|card| card.uuid));
        let driver = self.driver.filter(|_| !uuids.is_empty());
        driver.map(|driver| Watch::start(driver, uuids, devices.into())).transpose()
    }
}
