//! The one fit test. Whatever places work, or explains why it cannot be placed, asks here.

mod intake;
mod misfit;
mod room;

use muster_model::{Amount, Cpus, Labels, NODE_LABEL, Resource, Resources, Shape, satisfies};

pub(crate) use self::intake::expected;
pub use self::{
    intake::{Intake, Place},
    misfit::{Closure, Misfit, Shortfall},
    room::Room,
};
use crate::{Class, Node, Presence};

/// How often `request` goes into what is `available` of each resource, or what is short.
pub(crate) fn times<'a>(
    request: &'a Resources,
    available: impl Fn(Resource<'_>) -> u64,
) -> Result<u32, Shortfall<'a>> {
    request.iter().try_fold(u32::MAX, |most, (resource, needed)| match available(resource) {
        available if available < needed => Err(Shortfall { resource, needed, available }),
        available => Ok(most.min((available / needed).try_into().unwrap_or(u32::MAX))),
    })
}

impl Node {
    /// How many tasks of `class` it would take now, in `room`: at least one, or else why none.
    pub fn fit<'a>(&self, class: &'a Class, room: &Room) -> Result<u32, Misfit<'a>> {
        self.admits(class)?;
        self.closure().map_or(Ok(()), |closure| Err(Misfit::Closed(closure)))?;
        self.holds(&class.shape, room)
    }

    /// The same if it were open and held nothing.
    pub fn fit_ever<'a>(&self, class: &'a Class) -> Result<u32, Misfit<'a>> {
        self.admits(class)?;
        self.holds(&class.shape, &self.when_empty)
    }

    /// Why it takes no work, if it takes none.
    pub fn closure(&self) -> Option<Closure> {
        match self.presence {
            Presence::Lost => Some(Closure::Lost),
            _ if self.is_leaving() => Some(Closure::Leaving),
            _ if self.draining => Some(Closure::Draining),
            _ if self.quarantine.is_some() => Some(Closure::Quarantined),
            Presence::Away => Some(Closure::Disconnected),
            Presence::Connected => (self.promises > 0).then_some(Closure::Clearing),
        }
    }

    /// The part of the test that has nothing to do with amounts.
    pub fn admits<'a>(&self, class: &'a Class) -> Result<(), Misfit<'a>> {
        if self.users.as_ref().is_some_and(|users| !users.contains(&class.account.owner)) {
            return Err(Misfit::Owner);
        }
        if let Some(left) = self.time_left().filter(|&left| left < class.stay) {
            return Err(Misfit::Lifetime { needed: Some(class.stay).filter(|stay| stay.0 < u64::MAX), left });
        }
        let terms = class.terms.as_deref();
        if self.volunteer.is_some() && !terms.is_some_and(|terms| terms.volunteers) {
            return Err(Misfit::Volunteer);
        }
        if let Some(terms) = terms {
            let (wishes, app) = (self.hello.wishes(), terms.app.as_deref());
            if !wishes.prefers(app) && !wishes.fallback {
                return Err(Misfit::NotChosen(app));
            }
            if let Some(key) = terms.labels.iter().find(|key| self.label(key).is_none()) {
                return Err(Misfit::Unlabelled(key));
            }
        }
        self.has_labels(&class.shape.requires)
    }

    /// Its value for a label.
    pub fn label(&self, key: &str) -> Option<&String> {
        if key == NODE_LABEL { Some(&self.hello.name) } else { self.hello.labels.get(key) }
    }

    pub(crate) fn has_labels<'a>(&self, required: &'a Labels) -> Result<(), Misfit<'a>> {
        let missing = required.iter().find(|&(key, value)| !satisfies(self.label(key), value));
        missing.map_or(Ok(()), |(key, value)| Err(Misfit::Label(key, value)))
    }

    /// The part of the test that is about amounts.
    pub fn holds<'a>(&self, shape: &'a Shape, room: &Room) -> Result<u32, Misfit<'a>> {
        if shape.whole_node && room.allocations > 0 {
            return Err(Misfit::Busy);
        }
        let mut most = times(&shape.request, |resource| room.free.get(resource)).map_err(Misfit::Short)?;
        for (name, &amount) in &shape.request.named {
            most = most.min(self.on_devices(name, amount, room).map_err(Misfit::Short)?);
        }
        if shape.pinned {
            most = most.min(self.on_cores(shape.request.cpus, room).map_err(Misfit::Cores)?);
        }
        Ok(if shape.whole_node { 1 } else { most })
    }

    /// What one task of `shape` holds here.
    pub fn charge<'a>(&'a self, shape: &'a Shape) -> &'a Resources {
        if shape.whole_node { &self.when_empty.free } else { &shape.request }
    }

    /// Whether each task of `shape` gets devices or cores of its own here.
    pub fn binds(&self, shape: &Shape) -> bool {
        let mut devices = self.hello.devices.iter();
        shape.pinned || devices.any(|device| self.charge(shape).named.contains_key(&device.resource))
    }

    /// The devices of one resource, by their place in the node's list, with what is free of each.
    fn devices<'a>(&'a self, name: &'a str, room: &'a Room) -> impl Iterator<Item = (usize, u64)> + 'a {
        room.devices
            .iter()
            .copied()
            .enumerate()
            .filter(move |&(at, _)| self.hello.devices[at].resource == name)
    }

    /// A part never spans two devices, and whole ones are never made of parts.
    fn on_devices<'a>(
        &self,
        name: &'a str,
        Amount(needed): Amount,
        room: &Room,
    ) -> Result<u32, Shortfall<'a>> {
        let free = || self.devices(name, room).map(|(_, free)| free);
        let (count, available) = match free().max() {
            None => return Ok(u32::MAX),
            Some(most) if needed < Amount::ONE.0 => (free().map(|free| free / needed).sum(), most),
            Some(_) => {
                let whole: u64 = free().filter(|&free| free == Amount::ONE.0).sum();
                (whole / needed, whole)
            }
        };
        if count > 0 {
            Ok(count as u32)
        } else {
            Err(Shortfall { resource: Resource::Named(name), needed, available })
        }
    }

    fn unpinned<'a>(&'a self, room: &'a Room) -> impl Iterator<Item = Vec<u32>> + 'a {
        let free =
            |cores: &Vec<u32>| cores.iter().copied().filter(|core| !room.pinned.contains(core)).collect();
        self.hello.cores.iter().map(free)
    }

    fn on_cores(&self, Cpus(needed): Cpus, room: &Room) -> Result<u32, Shortfall<'static>> {
        let free = || self.unpinned(room).map(|cores| cores.len() as u64 * Cpus::ONE.0);
        match free().map(|free| free / needed.max(1)).sum::<u64>() {
            0 => Err(Shortfall { resource: Resource::Cpus, needed, available: free().max().unwrap_or(0) }),
            count => Ok(count as u32),
        }
    }
}
