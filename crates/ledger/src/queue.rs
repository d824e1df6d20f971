//! Queues: each is a share of the cluster, with limits of its own.

use minicbor::{Decode, Encode};
use muster_model::{
    Amount, QueueId, Resources, Span,
    api::{DEFAULT_QUEUE, Problem, ProblemCode, ReservationRules},
};

use crate::{Holding, Ledger};

/// A queue.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct Queue {
    /// Its name.
    #[n(0)]
    pub name: String,
    /// The part of the cluster that its jobs are entitled to. The queues' shares add up to one.
    #[n(1)]
    pub share: Amount,
    /// The longest time limit, which jobs that give none get.
    #[n(2)]
    pub max_time: Option<Span>,
    /// The most that its jobs may hold together, of the resources named.
    #[n(3)]
    pub limit: Resources,
    /// The same for each user.
    #[n(4)]
    pub user_limit: Resources,
    /// Whether its jobs evict those in it of lower priority.
    #[n(5)]
    pub evict: bool,
    /// What its jobs hold.
    #[n(6)]
    pub holding: Holding,
    /// Whether it was removed. It stays for its record of usage.
    #[n(7)]
    pub removed: bool,
    /// What it allows of reservations.
    #[n(8)]
    pub reservations: ReservationRules,
}

impl Queue {
    /// The id of the queue named [`DEFAULT_QUEUE`].
    pub const DEFAULT: QueueId = QueueId(0);

    pub(crate) fn first() -> Self {
        let reservations = ReservationRules { reservable: true, ..ReservationRules::default() };
        Self { name: DEFAULT_QUEUE.into(), share: Amount::ONE, reservations, ..Self::default() }
    }

    /// The time limit that a group gets if it asks for `time`.
    pub(crate) fn time_for(&self, time: Option<Span>) -> Result<Option<Span>, Problem> {
        match (time, self.max_time) {
            (Some(time), Some(most)) if time > most => Err(ProblemCode::Invalid.because(format!(
                "time: {time} is past the longest time limit of queue {}, which is {most}",
                self.name
            ))),
            _ => Ok(time.or(self.max_time)),
        }
    }
}

impl Ledger {
    /// The queue of an id that this ledger gave out, removed or not.
    pub fn queue(&self, id: QueueId) -> &Queue {
        &self.state.queues[id.0 as usize]
    }

    /// The queues that are not removed.
    pub fn queues(&self) -> impl Iterator<Item = (QueueId, &Queue)> {
        (0..).map(QueueId).zip(&self.state.queues).filter(|(_, queue)| !queue.removed)
    }

    /// The id of the queue of that name.
    pub(crate) fn queue_named(&self, name: &str) -> Result<QueueId, Problem> {
        self.queues().find(|(_, queue)| queue.name == name).map(|(id, _)| id).ok_or_else(|| {
            let names: Vec<_> = self.queues().take(20).map(|(_, queue)| queue.name.as_str()).collect();
            ProblemCode::NotFound
                .because(format!("there is no queue {name:?}; the queues are {}", names.join(", ")))
        })
    }

    /// The same, or that of a removed queue, whose jobs and usage are still on record.
    pub fn queue_ever_named(&self, name: &str) -> Result<QueueId, Problem> {
        let at = self.state.queues.iter().position(|queue| queue.name == name);
        at.map_or_else(|| self.queue_named(name), |at| Ok(QueueId(at as u32)))
    }

    /// What a queue's share comes to on today's nodes.
    pub fn entitlement(&self, id: QueueId) -> Resources {
        let share = u128::from(self.queue(id).share.0);
        self.capacity().map(|_, all| (u128::from(all) * share / u128::from(Amount::ONE.0)) as u64)
    }
}
