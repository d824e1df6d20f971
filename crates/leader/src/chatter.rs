//! Bounds what volunteers' hosts may say that closes no ticket, since nearly all of it goes into the log.

use std::collections::{BTreeMap, BTreeSet};

use muster_ledger::Node;
use muster_model::{
    NodeId, Span, Tickets,
    wire::{Report, ToLeader, Uptime},
};

/// A host may say one such thing in this time,
const PAUSE_FOR_EACH: Span = Span::millis(50);
/// and be this far ahead.
const CREDIT: Span = Span::seconds(60);

/// When each host that has lately chattered will have made up for it. That outlasts its connection.
#[derive(Debug, Default)]
pub(crate) struct Chatter(BTreeMap<NodeId, Uptime>);

impl Chatter {
    /// Cuts a message down to what is the host's to say, and returns whether the host may go on.
    pub fn allows(&mut self, (id, node): (NodeId, &Node), message: &mut ToLeader, now: Uptime) -> bool {
        let weight = match message {
            ToLeader::Report(report) => usize::from(!keep_open(node, report)),
            ToLeader::Devices(devices) if node.hello.check_devices(devices).is_err() => return false,
            ToLeader::Devices(devices) => 1 + devices.len(),
            ToLeader::Output(..) => 0,
            _ => 1,
        };
        weight == 0 || self.spend(id, weight, now)
    }

    /// Charges a host for so many messages, if it has the credit.
    pub fn spend(&mut self, id: NodeId, messages: usize, now: Uptime) -> bool {
        let paid = self.0.entry(id).or_default();
        let until = now.max(*paid).0 + PAUSE_FOR_EACH.0 * messages as u64;
        let has_credit = until <= now.0 + CREDIT.0;
        if has_credit {
            *paid = Uptime(until);
        }
        has_credit
    }

    pub fn forget_paid(&mut self, now: Uptime) {
        self.0.retain(|_, paid| *paid > now);
    }
}

/// Leaves one word on each ticket that the node holds, and returns whether there is any. A node hears of a
/// ticket only once the ledger has it, so the rest would be passed over anyway.
fn keep_open(node: &Node, Report { finished, returned, .. }: &mut Report) -> bool {
    let mut seen = BTreeSet::new();
    finished.retain(|result| node.has_any(Tickets::one(result.ticket)) && seen.insert(result.ticket));
    returned.retain(|&tickets| node.has_any(tickets));
    !(finished.is_empty() && returned.is_empty())
}
