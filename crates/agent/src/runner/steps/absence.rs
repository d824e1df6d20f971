//! How long a caller may be out of reach before it is given up.

use muster_model::{Span, wire::Uptime};

use crate::os::clock;

/// However short the node's time-out is.
const LEAST_PATIENCE: Span = Span::seconds(10);

/// A caller gets about as long as a node does, and only time in which this node is in touch with a
/// leader counts. So no failover and no outage of the servers ends a step.
#[derive(Debug, Default)]
pub struct Absence {
    lease: Uptime,
    deadline: Uptime,
}

impl Absence {
    /// The node has a new `lease`. Returns whether the caller has had its time.
    pub fn is_final(&mut self, lease: Uptime, now: Uptime) -> bool {
        if std::mem::replace(&mut self.lease, lease) < now {
            self.deadline = lease.max(clock::after(now, LEAST_PATIENCE));
        }
        now >= self.deadline
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn given_up_at(renewals: &[u64]) -> Option<u64> {
        let mut absence = Absence::default();
        let time = |seconds| Uptime(Span::seconds(seconds).0);
        renewals.iter().copied().find(|&now| absence.is_final(time(now + 54), time(now)))
    }

    #[test]
    fn time_without_a_leader_does_not_count() {
        assert_eq!(given_up_at(&[10, 20, 30, 40, 50, 60, 70, 80]), Some(70));
        assert_eq!(given_up_at(&[900, 910]), None);
        assert_eq!(given_up_at(&[10, 20, 900, 910, 950, 960]), Some(960));
    }
}
