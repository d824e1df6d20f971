//! What is free on a node, and which devices and cores a task takes of it.

use std::{borrow::Cow, collections::BTreeSet};

use minicbor::{Decode, Encode};
use muster_model::{Amount, Binding, Cpus, DeviceShare, Resources, Shape};

use crate::{Lane, Node};

/// What is free on a node: now, once it is empty, or after what is planned.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct Room {
    /// The amounts, devices included.
    #[n(0)]
    pub free: Resources,
    /// How many allocations the node has.
    #[n(1)]
    pub allocations: u32,
    /// What is free of each device, in the node's order.
    #[n(2)]
    pub(super) devices: Vec<u64>,
    #[n(3)]
    pub(super) pinned: BTreeSet<u32>,
    /// How many worker slots are free.
    #[n(4)]
    pub slots: u32,
}

impl Node {
    /// Takes `count` tasks of `shape`, which must fit, out of `room`. Returns their bindings, if it
    /// [`Self::binds`] them.
    pub fn take(&self, shape: &Shape, count: u32, room: &mut Room) -> Vec<Binding> {
        if !self.binds(shape) {
            self.occupy(self.charge(shape), &Binding::default(), count, room);
            return Vec::new();
        }
        let bind_one = |_| {
            let binding = self.choose(shape, room);
            self.occupy(self.charge(shape), &binding, 1, room);
            binding
        };
        (0..count).map(bind_one).collect()
    }

    /// The fullest device and NUMA node that will do, which leaves the others for larger tasks.
    fn choose(&self, shape: &Shape, room: &Room) -> Binding {
        let mut binding = Binding::default();
        for (name, &Amount(needed)) in &self.charge(shape).named {
            let each = needed.min(Amount::ONE.0);
            let mut able: Vec<_> = self.devices(name, room).filter(|&(_, free)| free >= each).collect();
            able.sort_by_key(|&(_, free)| free);
            binding.devices.extend(able.into_iter().take(needed.div_ceil(Amount::ONE.0) as usize).map(
                |(at, _)| DeviceShare {
                    resource: name.clone(),
                    id: self.hello.devices[at].id.clone(),
                    amount: Amount(each),
                },
            ));
        }
        if shape.pinned {
            let needed = (shape.request.cpus.0 / Cpus::ONE.0) as usize;
            let able = self.unpinned(room).filter(|cores| cores.len() >= needed);
            binding.cores = able.min_by_key(Vec::len).unwrap_or_default();
            binding.cores.truncate(needed);
        }
        binding
    }

    fn place_of(&self, share: &DeviceShare) -> Option<usize> {
        self.hello
            .devices
            .iter()
            .position(|device| device.id == share.id && device.resource == share.resource)
    }

    fn occupy(&self, each: &Resources, binding: &Binding, count: u32, room: &mut Room) {
        // Devices are charged one by one, so that one that has vanished costs the others nothing.
        let mut each = Cow::Borrowed(each);
        for share in &binding.devices {
            each.to_mut().named.remove(&share.resource);
            if let Some(at) = self.place_of(share) {
                room.use_device(at, &share.resource, share.amount);
            }
        }
        room.free.subtract(&each, count);
        room.pinned.extend(&binding.cores);
        room.allocations += count;
    }

    /// What would be free if it held nothing, and nothing else used its devices.
    pub fn room_when_empty(&self) -> &Room {
        &self.when_empty
    }

    /// What would be free if each lane had as many allocations as `width` says.
    pub fn room_with(&self, width: impl Fn(&Lane) -> u32) -> Room {
        let mut room = self.when_empty.clone();
        for (at, device) in self.hello.devices.iter().enumerate().filter(|(_, device)| device.foreign) {
            room.use_device(at, &device.resource, Amount::ONE);
        }
        for (lane, width) in
            self.lanes.values().map(|lane| (lane, width(lane))).filter(|&(_, width)| width > 0)
        {
            self.occupy(&lane.each, &lane.binding, width, &mut room);
            room.slots = room.slots.saturating_sub(lane.slot().is_some().into());
            if lane.class.shape.whole_node {
                room.free = Resources::default();
            }
        }
        room
    }

    /// Whether it no longer has all that it holds, as after coming back smaller or losing a device.
    pub fn is_overfull(&self) -> bool {
        let mut shares = self.lanes.values().flat_map(|lane| &lane.binding.devices);
        !self.capacity().covers(&self.used())
            || shares.any(|share| self.place_of(share).is_none_or(|at| self.hello.devices[at].foreign))
    }

    /// Follows a change to what its agent says of it.
    pub(crate) fn measure(&mut self) {
        let devices = vec![Amount::ONE.0; self.hello.devices.len()];
        self.when_empty =
            Room { free: self.hello.offered(), devices, slots: self.hello.slots, ..Room::default() };
    }
}

impl Room {
    /// Narrows it to what is left of `whole` beside `held`. Which devices and cores are held is not known.
    pub fn narrow(&mut self, whole: &Resources, held: &Resources) {
        self.free =
            self.free.map(|resource, free| free.min(whole.get(resource).saturating_sub(held.get(resource))));
        self.allocations = self.allocations.max((!held.is_empty()).into());
    }

    fn use_device(&mut self, at: usize, resource: &str, Amount(amount): Amount) {
        let taken = amount.min(self.devices[at]);
        self.devices[at] -= taken;
        if let Some(free) = self.free.named.get_mut(resource) {
            free.0 = free.0.saturating_sub(taken);
        }
    }
}
