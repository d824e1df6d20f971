//! What the bookings' waiting jobs will take back, so that long work can keep out of its way.

use std::{collections::BTreeMap, ops::Range};

use muster_ledger::{Booking, Ledger, Phase};
use muster_model::{NodeId, Resources, Timestamp};

/// The bookings that one round looks ahead to, the soonest first, and the jobs that it counts in each.
const BOOKINGS: usize = 256;
const JOBS: usize = 64;

/// Room on a node that waiting work will use.
#[derive(Debug)]
pub(crate) struct Recall {
    pub during: Range<Timestamp>,
    pub amount: Resources,
}

/// The slots that have yet to begin, as far as jobs wait for them. The rest may well stay idle.
pub(super) fn recalls(ledger: &Ledger, now: Timestamp) -> BTreeMap<NodeId, Vec<Recall>> {
    // A loan that is cut short may still be of use, and with no rival it takes nobody's place.
    if ledger.waiting().accounts().nth(1).is_none() {
        return BTreeMap::new();
    }
    let mut bookings: Vec<_> = ledger.bookings_with_jobs().filter(|it| !it.is_suspended()).collect();
    if bookings.len() > BOOKINGS {
        bookings.select_nth_unstable_by_key(BOOKINGS, |it| (it.due, it.accepted));
    }
    let mut recalls = BTreeMap::<_, Vec<_>>::new();
    for booking in bookings.into_iter().take(BOOKINGS) {
        let mut cpus = waiting_cpus(ledger, booking);
        for (during, slot) in booking.current_slots().filter(|(during, _)| during.start > now) {
            let each = slot.each.cpus.0.max(1);
            let tasks = cpus.div_ceil(each).min(slot.tasks.into());
            let Some(node) = slot.node.filter(|_| tasks > 0) else { continue };
            cpus = cpus.saturating_sub(tasks * each);
            let mut amount = Resources::default();
            amount.add(&slot.each, tasks as u32);
            recalls.entry(node).or_default().push(Recall { during, amount });
        }
    }
    recalls
}

fn waiting_cpus(ledger: &Ledger, booking: &Booking) -> u64 {
    let jobs = ledger.jobs_in(&booking.id).take(JOBS).filter_map(|id| ledger.job(id));
    let groups = jobs.filter(|job| job.held.is_none()).flat_map(|job| {
        (0..).zip(&job.groups).map(|(number, group)| {
            let tasks = group.count(Phase::Ready) + group.count(Phase::Blocked);
            job.group_spec(number).request().cpus.0.saturating_mul(tasks.into())
        })
    });
    groups.fold(0, u64::saturating_add)
}
