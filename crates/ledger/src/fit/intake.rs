//! The fit test for replicas: which version a node would run, whether now or from its buffer, and by when.

use muster_model::{Amount, Cpus, GroupId, NodeId, Resource, Resources, Shape, Span, Terms, Timestamp};

use super::{Misfit, Room, Shortfall};
use crate::{App, Class, Job, Ledger, Need, Node, Party, TrackRecord, Version, Want};

/// What a task counts for in a buffer, while nothing is known of its length.
const UNKNOWN_LENGTH: Span = Span::seconds(10);
/// A reliable host has this part of the usual time for a retry.
const RETRY_BOUND_DIVISOR: u64 = 4;

/// A node that is being given replicas, as it would be after those so far.
#[derive(Clone, Debug)]
pub struct Intake<'a> {
    /// The node's id.
    pub id: NodeId,
    /// The node.
    pub node: &'a Node,
    /// What is free on it.
    pub room: Room,
    ledger: &'a Ledger,
    record: &'a TrackRecord,
    now: Timestamp,
    tickets: u32,
    /// The time that all it holds should take, times the cpus of each.
    backlog: f64,
    /// A buffered task's folder is laid out ahead, so it needs its disk already.
    disk: u64,
    /// What it has been given beside its lanes.
    started: Vec<(Option<&'a str>, Resources)>,
}

/// How a node would take one replica.
#[derive(Clone, Debug)]
pub struct Place<'a> {
    /// The version of the app, if there is one.
    pub version: Option<&'a Version>,
    /// What it holds while it runs.
    pub shape: Shape,
    /// Whether it waits in the buffer.
    pub is_buffered: bool,
    /// How long the node has to return it, if there is a limit.
    pub within: Option<Span>,
    app: Option<&'a str>,
    length: Option<Span>,
}

impl Place<'_> {
    /// Whether it runs outside the node's cpu count.
    pub fn is_background(&self) -> bool {
        self.shape.request.cpus == Cpus(0)
    }
}

impl<'a> Intake<'a> {
    /// A node as it is at `now`.
    pub fn of(ledger: &'a Ledger, id: NodeId, node: &'a Node, now: Timestamp) -> Self {
        let (room, record, started) = (node.room.clone(), ledger.track_record(id), Vec::new());
        let mut intake =
            Self { id, node, room, ledger, record, now, tickets: 0, backlog: 0.0, disk: 0, started };
        for lane in node.lanes.values().filter(|_| id.is_host()) {
            // A buffer is mostly long runs of one group, whose tasks differ in length only by their app's version.
            let mut last = None;
            for held in lane.open() {
                if let Some((_, length)) = last.filter(|&(group, _)| group == held.group) {
                    intake.count(&lane.each, length);
                    continue;
                }
                let Some(job) = ledger.job(held.group.job) else { continue };
                let version = ledger.version_of(job, held);
                let length = intake.length(job, held.group.number, version);
                last = version.is_none().then_some((held.group, length));
                intake.count(&lane.each, length);
            }
        }
        intake
    }

    /// Whom the node speaks for.
    pub fn party(&self) -> Party {
        Party::of(self.id, self.node)
    }

    /// Why the node takes no replica of any kind just now, if it takes none.
    pub fn check_open(&self) -> Result<(), Misfit<'static>> {
        let quota = self.record.quota(self.node.capacity().cpus);
        match self.node.closure() {
            Some(closure) => Err(Misfit::Closed(closure)),
            None if !self.id.is_host() => Ok(()),
            None if self.now < self.record.resting_until => Err(Misfit::Resting(self.record.resting_until)),
            None if self.tickets >= quota => Err(Misfit::Quota(quota)),
            None => Ok(()),
        }
    }

    /// Whether it has neither a free cpu nor room in its buffer.
    pub fn is_sated(&self) -> bool {
        self.room.free.cpus == Cpus(0) && self.delay() >= self.node.hello.wishes().buffer
    }

    /// The part of the test that is about one task's other replicas.
    pub fn admits(&self, class: &'a Class, want: &'a Want) -> Result<(), Misfit<'a>> {
        let Some(terms) = &class.terms else { return Ok(()) };
        want.admits(terms, self.party(), self.node)?;
        let tied = want.version.map(|number| self.app(terms).and_then(|app| app.versions.get(&number)));
        if tied.is_some_and(|version| version.is_none_or(|it| it.suits(self.node).is_err())) {
            return Err(Misfit::OtherVersion);
        }
        let is_reliable = !self.id.is_host() || self.record.is_reliable();
        if want.need == Need::Reliable && !is_reliable { Err(Misfit::Unreliable) } else { Ok(()) }
    }

    /// The versions with which it could run tasks of `class` if it were open and held nothing, the best first.
    pub fn fit_ever(&self, class: &'a Class) -> Result<Vec<Option<&'a Version>>, Misfit<'a>> {
        self.node.admits(class)?;
        let terms = class.terms.as_deref().filter(|terms| terms.app.is_some());
        let app = terms.map(|terms| self.app(terms).ok_or(Misfit::NoVersion)).transpose()?;
        let versions = app.map(|app| app.versions_for(self.node)).transpose()?;
        self.holds(class, None, self.node.room_when_empty())?;
        Ok(versions.map_or(vec![None], |versions| versions.into_iter().map(Some).collect()))
    }

    /// How it would take a replica of `group`, which is of `class`, or why it would not.
    pub fn fit(&self, group: GroupId, class: &'a Class, want: &'a Want) -> Result<Place<'a>, Misfit<'a>> {
        let mut versions = self.fit_ever(class)?;
        self.admits(class, want)?;
        self.check_open()?;
        let (Some(terms), Some(job)) = (class.terms.as_deref(), self.ledger.job(group.job)) else {
            return Err(Misfit::NoVersion);
        };
        if let Some(number) = want.version {
            versions = vec![self.app(terms).and_then(|app| app.versions.get(&number))];
        }
        let place = |version, is_buffered| Place {
            version,
            shape: self.shape(class, version),
            is_buffered,
            within: terms.report_within,
            app: terms.app.as_deref(),
            length: self.length(job, group.number, version),
        };
        let place = match versions.iter().find(|&&it| self.holds(class, it, &self.room).is_ok()) {
            Some(&version) => place(version, false),
            None => {
                let mut behind = versions.iter().map(|&version| place(version, true));
                let short = self.holds(class, versions[0], &self.room).err().unwrap_or(Misfit::Busy);
                behind.find(|place| self.has_lane_for(place)).ok_or(short)?
            }
        };
        if place.is_background() && self.runs_in_background(place.app) {
            return Err(Misfit::OnePerNode);
        }
        if self.id.is_host() { self.fit_on_host(place, terms, want.need) } else { Ok(place) }
    }

    /// Counts a replica that it is given.
    pub fn take(&mut self, place: &Place<'a>) {
        self.count(&place.shape.request, place.length);
        if !place.is_buffered {
            self.node.take(&place.shape, 1, &mut self.room);
            if !self.started.iter().any(|(app, request)| (*app, request) == (place.app, &place.shape.request))
            {
                self.started.push((place.app, place.shape.request.clone()));
            }
        }
    }

    fn fit_on_host(&self, place: Place<'a>, terms: &Terms, need: Need) -> Result<Place<'a>, Misfit<'a>> {
        let buffer = self.node.hello.wishes().buffer;
        if place.is_buffered && (self.delay() >= buffer || self.node.is_overfull()) {
            return Err(Misfit::BufferFull);
        }
        let (needed, available) =
            (place.shape.request.disk.0, self.node.capacity().disk.0.saturating_sub(self.disk));
        if needed > available {
            return Err(Misfit::Short(Shortfall { resource: Resource::Disk, needed, available }));
        }
        let (bound, length) = (terms.bound(), place.length.unwrap_or_default());
        let needed = Span(length.0.saturating_add(if place.is_buffered { self.delay().0 } else { 0 }));
        // A host that holds nothing is always tried, or its speed would never be measured again.
        if needed > bound && self.tickets > 0 && !place.is_background() {
            return Err(Misfit::Deadline { needed, bound });
        }
        let (short, ample) = (bound.0 / RETRY_BOUND_DIVISOR, length.0.saturating_mul(2));
        let short = Span(if short < ample && ample < bound.0.min(2 * short) { ample } else { short });
        let is_hurried = need == Need::Reliable && place.length.is_some() && needed <= short;
        Ok(Place { within: Some(if is_hurried { short } else { bound }), ..place })
    }

    fn app(&self, terms: &Terms) -> Option<&'a App> {
        self.ledger.state.apps.get(terms.app.as_ref()?)
    }

    fn is_background(&self, class: &Class) -> bool {
        class.terms.as_ref().and_then(|terms| self.app(terms)).is_some_and(|app| app.is_background)
    }

    fn shape(&self, class: &Class, version: Option<&Version>) -> Shape {
        let mut request = class.shape.request.clone();
        version.into_iter().for_each(|version| request.raise_to(&version.needs.request));
        if self.is_background(class) {
            request.cpus = Cpus(0);
        }
        Shape { request, ..Shape::default() }
    }

    fn holds(&self, class: &'a Class, version: Option<&'a Version>, room: &Room) -> Result<(), Misfit<'a>> {
        let mut room = std::borrow::Cow::Borrowed(room);
        if self.is_background(class) {
            room.to_mut().free.cpus = class.shape.request.cpus;
        }
        self.node.holds(&class.shape, &room)?;
        version.map_or(Ok(()), |version| self.node.holds(&version.needs, &room).map(drop))
    }

    /// A host's lanes serve any tasks of one size, so its buffer is one queue for all owners and apps.
    fn has_lane_for(&self, place: &Place<'_>) -> bool {
        let lanes = self.node.lanes.values().map(|lane| &lane.each);
        let mut sizes = lanes.chain(self.started.iter().map(|(_, request)| request));
        self.id.is_host() && !place.is_background() && sizes.any(|size| *size == place.shape.request)
    }

    fn runs_in_background(&self, app: Option<&str>) -> bool {
        let mut lanes = self.node.lanes.values().filter_map(|lane| lane.class.terms.as_ref().zip(Some(lane)));
        lanes.any(|(terms, lane)| lane.each.cpus == Cpus(0) && terms.app.as_deref() == app)
            || self.started.iter().any(|(other, _)| *other == app)
    }

    /// How long a task should take here: its estimate at the measured speed, or what its siblings took.
    fn length(&self, job: &Job, group: u32, version: Option<&Version>) -> Option<Span> {
        let estimate = job.group_spec(group).estimate.map(|estimate| expected(estimate, version));
        let at_speed = estimate.map(|Span(estimate)| Span((estimate as f64 / self.record.speed()) as u64));
        at_speed.or(job.groups[group as usize].typical)
    }

    fn count(&mut self, request: &Resources, length: Option<Span>) {
        self.tickets += 1;
        self.backlog += length.unwrap_or(UNKNOWN_LENGTH).0 as f64 * request.cpus.0 as f64;
        self.disk = self.disk.saturating_add(request.disk.0);
    }

    /// How long a task at the back of the buffer would wait.
    fn delay(&self) -> Span {
        Span((self.backlog / self.node.capacity().cpus.0.max(1) as f64) as u64)
    }
}

/// How long a version should take on a typical core.
pub(crate) fn expected(Span(estimate): Span, version: Option<&Version>) -> Span {
    let speed = version.map_or(Amount::ONE, |version| version.build.speed());
    Span((estimate as f64 * Amount::ONE.0 as f64 / speed.0 as f64) as u64)
}
