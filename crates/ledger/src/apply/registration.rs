//! An agent has connected: whether it may, and all that its node then holds.

use muster_model::{
    Digest, NodeId, StopReason, VolunteerId,
    api::{EventKind, Problem, ProblemCode, Subject},
    limits,
    wire::Hello,
};

use crate::{
    Credential, Effects, Holder, Lane, Ledger, Node, Note, Presence, Record, Registration, app::errand,
};

impl Ledger {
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
}
