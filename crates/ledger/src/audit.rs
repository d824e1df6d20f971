//! The ledger's invariants, written out for tests and simulations to check after every command.

use std::collections::{BTreeMap, BTreeSet};

use muster_model::{Amount, Dependencies, GroupId, Resources, api::ReservationState};

use crate::{AccountId, Booking, Job, Lane, Ledger, Node, Phase, Presence, index::Indexes};

/// The tasks that nodes hold tickets for, by group and position: whether each is running.
type Granted = BTreeMap<(GroupId, u32), bool>;

impl Ledger {
    /// Checks every invariant, visiting every task.
    ///
    /// # Panics
    /// If one does not hold, which is a bug in this crate.
    pub fn audit(&self) {
        assert_eq!(self.indexes, Indexes::of(&self.state), "the indexes follow from the state");
        let mut granted = self.audit_nodes();
        for job in self.jobs(..) {
            assert!(!job.state().is_final(), "finished jobs leave");
            assert!(!self.state.finished.contains_key(&job.id), "a job is live or finished, not both");
            assert!(
                job.awaited.iter().all(|&other| self.job(other).is_some()),
                "a job awaits only live ones"
            );
            match job.service {
                Some(_) => self.audit_service(job),
                None => audit_job(job, &mut granted),
            }
        }
        self.audit_accounts();
        self.audit_bookings();
        self.audit_trials();
        self.files().audit();
        assert!(granted.is_empty(), "every ticket is for a granted task: {granted:?}");
    }

    fn audit_bookings(&self) {
        let mut places = BTreeSet::new();
        for booking in self.bookings() {
            assert!(booking.accepted <= self.bookings_accepted() && places.insert(booking.accepted));
            assert!(
                booking.has_ended() || !self.queue(booking.account.queue).removed,
                "a booking has a queue"
            );
            assert!(booking.slots.iter().all(|slot| slot.tasks > 0 && !slot.during.is_empty()));
        }
        for job in self.jobs(..) {
            let booking = job.booking.as_ref().map(|id| self.booking(id).expect("a job's booking exists"));
            let is_its_own =
                |it: &Booking| it.admits(job.owner) && it.account.queue == job.queue && !it.has_ended();
            assert!(booking.is_none_or(is_its_own), "a job is only in a booking that it may use");
            let is_shut = booking.is_some_and(|booking| booking.state != ReservationState::Active);
            assert_eq!(job.awaits_booking, is_shut, "a job waits while its booking holds nothing");
        }
    }

    fn audit_accounts(&self) {
        let mut held = BTreeMap::<AccountId, (Resources, u64)>::new();
        for lane in self.nodes().flat_map(|(_, node)| node.lanes.values()) {
            let (amount, tasks) = held.entry(lane.class.account).or_default();
            amount.add(&lane.each, lane.width());
            *tasks += u64::from(lane.width());
        }
        for (id, queue) in self.queues() {
            let own = held.iter().filter(|(account, _)| account.queue == id);
            assert_eq!(queue.holding.held, own.fold(Resources::default(), |sum, (_, (more, _))| sum + more));
        }
        for (id, account) in self.accounts() {
            let booked = (account.holding.held.clone(), account.holding.tasks);
            assert_eq!(booked, held.remove(&id).unwrap_or_default(), "an account holds what its lanes do");
            assert_eq!(
                booked.0,
                account.by_priority.values().fold(Resources::default(), |sum, more| sum + more)
            );
        }
        assert!(held.is_empty(), "every lane has an account");
        let shares: u64 = self.queues().map(|(_, queue)| queue.share.0).sum();
        assert!(self.queues().count() == 0 || shares == Amount::ONE.0, "the shares add up to one");
    }

    fn audit_nodes(&self) -> Granted {
        let mut granted = Granted::new();
        let mut tickets = BTreeSet::new();
        for (id, node) in self.nodes() {
            assert!(node.presence != Presence::Lost || node.lanes.is_empty(), "a lost node holds nothing");
            assert_eq!(node.room, node.room_with(Lane::width));
            let promised = self.state.promises.values().flatten().filter(|placement| placement.node == id);
            assert_eq!(node.promises as usize, promised.count());
            audit_bindings(node);
            self.audit_processes(id, node);
            for lane in
                node.lanes.values().filter(|lane| lane.tenancy.is_none() && lane.class.terms.is_none())
            {
                assert!(lane.width() > 0, "successors follow a running attempt");
                assert!(
                    lane.class.queueable || lane.successors().next().is_none(),
                    "at-most-once tasks never queue"
                );
                assert!(
                    lane.open().is_sorted_by_key(|held| held.tickets.first),
                    "a lane is in order of ticket"
                );
                for (place, held) in (0..).zip(lane.open()) {
                    let class = self.state.jobs[&held.group.job].class(held.group.number);
                    assert_eq!((class.account, &class.shape), (lane.class.account, &lane.class.shape));
                    assert!(
                        held.tickets.iter().all(|ticket| tickets.insert(ticket)),
                        "no ticket is held twice"
                    );
                    for position in held.positions() {
                        let other = granted.insert((held.group, position), place < lane.width());
                        assert!(other.is_none(), "a task has one ticket at most");
                    }
                }
            }
        }
        granted
    }
}

fn audit_bindings(node: &Node) {
    let (mut devices, mut cores) = (BTreeMap::<_, u64>::new(), BTreeSet::new());
    for lane in node.lanes.values().filter(|lane| !lane.binding.is_empty()) {
        assert_eq!(lane.width(), 1, "a bound lane has one allocation");
        assert!(lane.binding.cores.iter().all(|core| cores.insert(core)), "no core is pinned twice");
        for share in &lane.binding.devices {
            *devices.entry((&share.resource, &share.id)).or_default() += share.amount.0;
        }
    }
    assert!(devices.values().all(|&used| used <= Amount::ONE.0), "no device is oversold");
}

fn audit_job(job: &Job, granted: &mut Granted) {
    let dependencies = Dependencies::of(&job.recipe.spec.groups).expect("checked at submission");
    let phases =
        |group: u32, positions| job.groups[group as usize].runs(positions).map(|(_, task)| task.phase);
    let mut running_in_job = 0;
    for (number, group) in (0..).zip(&job.groups) {
        let spec = job.group_spec(number);
        // Results that are taken back are in flight again, whatever the cap.
        let cap = spec.max_running.filter(|_| !spec.rules().is_adaptive);
        assert!(group.count(Phase::Granted) <= cap.unwrap_or(u32::MAX), "caps hold");
        let mut running = 0;
        for position in 0..spec.tasks() {
            let whole = dependencies[number].after.iter().flat_map(|&before| phases(before, 0..u32::MAX));
            let each = dependencies[number].after_each.iter().flat_map(|&before| {
                let paired = job
                    .group_spec(before)
                    .position_of(spec.index_at(position))
                    .expect("checked at submission");
                phases(before, paired..paired + 1)
            });
            let needs: Vec<_> = whole.chain(each).collect();
            let free = job.is_free() && needs.iter().all(|&need| need == Phase::Succeeded);
            let doomed = needs.iter().any(|need| matches!(need, Phase::Failed | Phase::Cancelled(_)));
            match phases(number, position..position + 1).next().expect("runs cover the group") {
                Phase::Blocked => {
                    assert!(!free && !doomed && !job.cancelled, "a blocked task has something to wait for")
                }
                Phase::Cancelled(crate::Cause::Request) => {}
                Phase::Cancelled(_) => {
                    assert!(doomed || job.cancelled || job.gang.is_some(), "a cancelled task has a cause")
                }
                Phase::Ready => assert!(free && !job.cancelled, "a ready task may run"),
                Phase::Succeeded | Phase::Failed => assert!(free, "no task ran before its time"),
                Phase::Granted => {
                    assert!(free, "no task runs before its time");
                    let of_trial =
                        job.trial(crate::TaskId { group: number, position }).map(|it| it.is_running());
                    let is_running =
                        of_trial.or(granted.remove(&(GroupId { job: job.id, number }, position)));
                    running += u64::from(is_running.expect("a granted task has a ticket"));
                }
            }
        }
        assert_eq!(group.counts().running, running);
        running_in_job += running;
    }
    assert_eq!(job.counts().running, running_in_job);
    assert_eq!(
        job.counts().finished(),
        job.groups.iter().map(|group| group.counts().finished()).sum::<u64>()
    );
}
