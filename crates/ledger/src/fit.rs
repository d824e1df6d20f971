//! The one fit test. Whatever places work, or explains why it cannot be placed, asks here.

use std::{borrow::Cow, collections::BTreeSet};

use minicbor::{Decode, Encode};
use muster_model::{Amount, Binding, Cpus, DeviceShare, NODE_LABEL, Resource, Resources, Shape};

use crate::{Class, Lane, Node, Presence};

/// Why a task does not fit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Misfit<'a> {
    /// The node's token does not cover the owner.
    Owner,
    /// The node lacks this label, or has another value for it.
    Label(&'a str, &'a str),
    /// The node takes no work just now.
    Closed(Closure),
    /// The node has too little of a resource. For a part of a device, `available` is the most on any one.
    Short(Shortfall<'a>),
    /// No NUMA node has enough cores that are not pinned.
    Cores(Shortfall<'a>),
    /// The task needs the whole node, and something runs on it.
    Busy,
    /// The queue's limit leaves too little.
    QueueLimit(Shortfall<'a>),
    /// The queue's limit for each user leaves too little.
    UserLimit(Shortfall<'a>),
    /// A service's task needs a new worker, and no slot is free.
    Slots,
    /// A worker's `max_memory` leaves too little.
    WorkerFull(Shortfall<'a>),
    /// A worker holds a task that this one may not be with.
    Apart,
    /// The node has this many of the group's tasks, which is the most allowed.
    PerNode(u32),
}

/// Why a node takes no work.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Closure {
    /// It is silent past its time-out.
    Lost,
    /// Its agent is not connected.
    Disconnected,
    /// An admin has closed it.
    Draining,
    /// It keeps dropping out or failing tasks.
    Quarantined,
    /// Tasks are being evicted from it, for a job that then has the room.
    Clearing,
}

/// The figures of one resource that there is too little of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shortfall<'a> {
    /// The resource.
    pub resource: Resource<'a>,
    /// What a task asks for.
    pub needed: u64,
    /// What there is.
    pub available: u64,
}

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
    devices: Vec<u64>,
    #[n(3)]
    pinned: BTreeSet<u32>,
    /// How many worker slots are free.
    #[n(4)]
    pub slots: u32,
}

impl Closure {
    /// The word used in JSON.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Lost => "lost",
            Self::Disconnected => "disconnected",
            Self::Draining => "draining",
            Self::Quarantined => "quarantined",
            Self::Clearing => "clearing",
        }
    }
}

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
        let own = |key: &String| {
            if key == NODE_LABEL { Some(&self.hello.name) } else { self.hello.labels.get(key) }
        };
        let missing = class.shape.requires.iter().find(|&(key, value)| own(key) != Some(value));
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
        let mut free = self.hello.capacity.map(|_, amount| amount);
        for device in &self.hello.devices {
            free.named.entry(device.resource.clone()).or_default().0 += Amount::ONE.0;
        }
        let devices = vec![Amount::ONE.0; self.hello.devices.len()];
        self.when_empty = Room { free, devices, slots: self.hello.slots, ..Room::default() };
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
