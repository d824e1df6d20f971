//! Nodes coming and going.

use muster_model::{
    Device, Digest, NodeId, Order, StopReason, VolunteerId,
    api::{EventKind, Problem, ProblemCode, Subject},
    limits,
    wire::{Hello, Refusal},
};

use crate::{
    Credential, Effects, Holder, Lane, Ledger, Node, Note, Presence, Quarantine, Record, Registration,
    app::errand,
};

fn dismissal(why: &str, permanent: bool) -> Order {
    Order::Dismiss(Refusal { reason: format!("this node {why}"), permanent })
}

impl Ledger {
    pub(super) fn lead(&mut self, effects: &mut Effects) {
        let connected = self.all_nodes().filter(|(_, node)| node.presence == Presence::Connected);
        for id in connected.map(|(id, _)| id).collect::<Vec<_>>() {
            self.disconnect(id, effects);
        }
    }

    pub(super) fn register(
        &mut self,
        token: Digest,
        hello: Hello,
        effects: &mut Effects,
    ) -> Result<Registration, Problem> {
        let Some(Credential { holder: Holder::Agent(mandate), invitation: None, .. }) =
            self.access().credential(&token)
        else {
            return Err(ProblemCode::Unauthenticated.because("this agent's token was revoked"));
        };
        let (users, volunteer) = (mandate.users(hello.switches_accounts), mandate.volunteer());
        let known = self.node_with_token(&token);
        let namesake = self.node_named(&hello.name).ok().filter(|&id| Some(id) != known);
        self.check_room_for(&hello, known, namesake)?;
        self.check_host(&hello, volunteer, known, namesake)?;

        if let Some(namesake) = namesake {
            self.expel(namesake, "was replaced by a new node of the same name", effects);
        }
        let joined = || Note::new(Subject::Node(hello.name.clone()), EventKind::Joined);
        match known.and_then(|id| self.node(id)).map(|node| node.presence) {
            None => effects.notes.push(joined()),
            Some(Presence::Lost) => effects.notes.push(joined().with("after being lost")),
            Some(_) => {}
        }
        let id = known.unwrap_or_else(|| self.add_node(token, &hello, volunteer));
        if let Some(node) = self.state.nodes.get(&id) {
            self.indexes.remove_names(node);
            if known.is_none() || node.name() != hello.name {
                effects.records.push(Record::NodeName(id, hello.name.clone()));
            }
        }
        self.change_node(id, effects, |change| {
            if change.node.hello.journal != hello.journal {
                change.lose_tickets("was rebooted, or lost its journal");
            }
            change.node.lanes.values_mut().for_each(Lane::forget_recalls);
            (change.node.hello, change.node.users, change.node.presence) =
                (hello, users, Presence::Connected);
            change.node.measure();
        });
        self.indexes.add_names(id, &self.state.nodes[&id]);
        // The node gets no orders until it is welcomed, so what its return sets off belongs in the welcome.
        self.keep_promises(effects);
        Ok(self.registration(id, &self.state.nodes[&id]))
    }

    /// A name passes to a newcomer, such as the same machine reinstalled, only when its bearer is
    /// lost.
    fn check_room_for(
        &self,
        hello: &Hello,
        known: Option<NodeId>,
        namesake: Option<NodeId>,
    ) -> Result<(), Problem> {
        let name = &hello.name;
        let connected = |node: &Node| node.presence == Presence::Connected;
        let [known, namesake] = [known, namesake].map(|id| self.node(id?));
        if known.is_some_and(|node| connected(node) && node.hello.journal != hello.journal) {
            return Err(ProblemCode::Conflict.because(format!(
                "another agent is connected with the token of {name}; if this data folder is a copy, join with a new one"
            )));
        }
        if namesake.is_some_and(|node| node.presence != Presence::Lost) {
            return Err(ProblemCode::Conflict.because(format!(
                "another node is named {name}; give this one a --name, or remove the other"
            )));
        }
        Ok(())
    }

    /// A volunteer takes no name from anyone else, and its agent must know to confine its tasks.
    fn check_host(
        &self,
        hello: &Hello,
        volunteer: Option<VolunteerId>,
        known: Option<NodeId>,
        namesake: Option<NodeId>,
    ) -> Result<(), Problem> {
        if hello.wishes().volunteer != volunteer.is_some() {
            return Err(ProblemCode::Unauthenticated.because(
                "this agent's settings and its token disagree on whether it is a volunteer's; join anew",
            ));
        }
        let Some(owner) = volunteer else { return Ok(()) };
        if namesake.and_then(|id| self.node(id)).is_some_and(|other| other.volunteer != volunteer) {
            let name = &hello.name;
            return Err(ProblemCode::Conflict
                .because(format!("another node is named {name}; give this one a --name")));
        }
        let limit = limits::HOSTS_PER_VOLUNTEER;
        if known.or(namesake).is_none() && self.hosts_of(owner).len() as u64 >= limit {
            return Err(ProblemCode::TooLarge.because(format!("a volunteer may have {limit} hosts at most")));
        }
        Ok(())
    }

    fn add_node(&mut self, token: Digest, hello: &Hello, volunteer: Option<VolunteerId>) -> NodeId {
        self.state.nodes_made += 1;
        let id = NodeId(self.state.nodes_made | volunteer.map_or(0, |_| NodeId::FIRST_HOST.0));
        self.state.nodes.insert(id, Node::new(token, hello.clone(), volunteer).into());
        id
    }

    fn registration(&self, id: NodeId, node: &Node) -> Registration {
        let gangs = self.briefings(id, node);
        let mut registration =
            Registration { node: id, open: Vec::new(), stop: Vec::new(), gangs, peers: self.peers_for(node) };
        for (&lane_id, lane) in &node.lanes {
            for held in lane.open() {
                let job = &self.state.jobs[&held.group.job];
                let errand = errand(&self.state.apps, id, job, held);
                registration.open.push(job.assignment(held, lane_id, lane, errand, self.time()));
                registration
                    .stop
                    .extend(job.has_dismissed(held).then_some((held.tickets, StopReason::Cancelled)));
                let fate = || Some(job.process(held.tickets.first)?.fate?.reason());
                let reason =
                    job.stop_reason().or_else(fate).or(node.is_leaving().then_some(StopReason::Evicted));
                registration.stop.extend(reason.map(|reason| (held.tickets, reason)));
                registration.stop.extend(job.halted(held));
            }
            let evicted = lane.running().filter(|running| running.evicted_for.is_some());
            registration.stop.extend(evicted.map(|running| (running.held.tickets, StopReason::Evicted)));
        }
        registration
    }

    /// Unlike a change of leader, this counts against the node.
    pub(super) fn drop_out(&mut self, id: NodeId, effects: &mut Effects) {
        self.change_node(id, effects, |change| {
            if change.node.presence == Presence::Connected && !id.is_host() {
                change.node.health.note_absence(change.now);
            }
        });
        self.disconnect(id, effects);
    }

    fn disconnect(&mut self, id: NodeId, effects: &mut Effects) {
        self.change_node(id, effects, |change| {
            if change.node.presence == Presence::Connected {
                change.node.presence = Presence::Away;
            }
        });
    }

    pub(super) fn lose(&mut self, id: NodeId, effects: &mut Effects) {
        let why = "was silent past its time-out";
        if id.is_host() {
            // It may be working offline. Each of its tickets has a deadline of its own.
            self.change_node(id, effects, |change| change.node.presence = Presence::Lost);
            return effects.orders.push((id, dismissal(why, false)));
        }
        self.drop_out(id, effects);
        self.dismiss(id, why, false, effects);
        if self.node(id).is_some_and(|node| self.access().credential(&node.token).is_none()) {
            self.forget_node(id);
        }
    }

    pub(super) fn dismiss(&mut self, id: NodeId, why: &str, permanent: bool, effects: &mut Effects) {
        self.change_node(id, effects, |change| {
            change.lose_tickets(why);
            change.node.presence = Presence::Lost;
        });
        effects.orders.push((id, dismissal(why, permanent)));
    }

    pub(super) fn drain(&mut self, id: NodeId, draining: bool, effects: &mut Effects) {
        self.change_node(id, effects, |change| change.node.draining = draining);
        if draining {
            self.recall(id, |_, _| true, effects);
            self.free_node(id, effects);
        } else {
            self.quarantine(id, None, effects);
        }
    }

    pub(super) fn set_devices(&mut self, id: NodeId, devices: Vec<Device>, effects: &mut Effects) {
        if self.node(id).is_some_and(|node| node.hello.check_devices(&devices).is_ok()) {
            self.change_node(id, effects, |change| {
                change.node.hello.devices = devices;
                change.node.measure();
            });
        }
    }

    pub(super) fn quarantine(&mut self, id: NodeId, quarantine: Option<Quarantine>, effects: &mut Effects) {
        let is_closed = quarantine.is_some();
        self.change_node(id, effects, |change| {
            if !is_closed {
                change.node.health.pardon();
            }
            change.node.quarantine = quarantine;
        });
        self.recall(id, |_, _| is_closed, effects);
    }

    /// A job that keeps off this node has succeeded on another.
    pub(super) fn prove_faulty(&mut self, id: NodeId, effects: &mut Effects) {
        if self.node(id).is_some_and(|node| node.health.is_suspect() && !node.health.proven_faulty) {
            self.change_node(id, effects, |change| change.node.health.proven_faulty = true);
        }
    }

    pub(super) fn remove_node(
        &mut self,
        id: NodeId,
        force: bool,
        effects: &mut Effects,
    ) -> Result<(), Problem> {
        if let Some(node) =
            self.node(id).filter(|node| node.presence == Presence::Connected && !node.lanes.is_empty())
            && !force
        {
            let name = node.name();
            return Err(ProblemCode::Conflict.because(format!(
                "node {name} is connected and busy; drain it and wait, or remove it with --force"
            )));
        }
        self.expel(id, "was removed", effects);
        Ok(())
    }

    /// Removes a node and its token. One with fenced tasks is only shut out for now, and goes when it is
    /// lost: until then it may still be running them.
    pub(super) fn expel(&mut self, id: NodeId, why: &str, effects: &mut Effects) {
        let Some(node) = self.state.nodes.get(&id) else { return };
        if self.state.access.credentials.remove(&node.token).is_some() {
            let removed = Note::new(Subject::Node(node.name().into()), EventKind::Removed);
            effects.notes.push(removed.with(format_args!("it {why}")));
        }
        if node.open().any(|held| self.state.jobs[&held.group.job].group_spec(held.group.number).is_fenced())
        {
            self.disconnect(id, effects);
            effects.orders.push((id, dismissal(why, true)));
        } else {
            self.dismiss(id, why, true, effects);
            self.forget_node(id);
        }
    }

    fn forget_node(&mut self, id: NodeId) {
        if let Some(node) = self.state.nodes.remove(&id) {
            self.indexes.remove_names(&node);
            self.indexes.remove_standing(id, &node);
            self.state.trust.forget(id);
        }
    }
}
