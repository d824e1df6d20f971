//! One task in flight as replicas: who has it, what they gave, and what it still wants.
//!
//! A trial is opened with the task's first replica, and is gone once it is decided and no node holds a
//! ticket of it. So however large an array is, only the tasks in flight cost anything.

mod audit;
mod consequences;
mod ruling;
mod want;

use minicbor::{Decode, Encode};
use muster_model::{Digest, NodeId, Span, Ticket, Timestamp, Verdict, VolunteerId};

pub use self::want::{Need, Want};
pub(crate) use self::{
    consequences::{Consequences, weigh},
    ruling::Outcome,
};
use crate::Node;

/// Who has one voice in a quorum.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
pub enum Party {
    /// One of the cluster's own nodes.
    #[n(0)]
    Node(#[n(0)] NodeId),
    /// A volunteer, with all their hosts.
    #[n(1)]
    Volunteer(#[n(0)] VolunteerId),
}

impl Party {
    /// Whom a node speaks for.
    pub fn of(id: NodeId, node: &Node) -> Self {
        node.volunteer.map_or(Self::Node(id), Self::Volunteer)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub(crate) struct Trial {
    /// In order of number. One that came to nothing, through no fault of its host, is forgotten.
    #[n(0)]
    pub runs: Vec<Run>,
    /// The number of the task's last attempt.
    #[n(1)]
    pub numbered: u32,
    /// How many replicas disagreement has added to those of the rules.
    #[n(2)]
    pub added: u16,
    /// Whether its one replica is with a trusted host, and no other is wanted so far.
    #[n(3)]
    pub is_alone: bool,
    /// Present once a replica has let it down.
    #[n(4)]
    pub retry: Option<Retry>,
    #[n(5)]
    pub outcome: Option<Outcome>,
    /// Whether nobody is left to care for further verdicts.
    #[n(6)]
    pub is_dismissed: bool,
    /// Whether it is drawn to be checked. That shows only once its first result is in, or the host might tell.
    #[n(7)]
    pub is_drawn: bool,
}

/// Who may have the next replica of a task that has been let down.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub(crate) struct Retry {
    #[n(0)]
    pub needs_reliable: bool,
    /// When to ask less. Absent once even those who let it down may try again.
    #[n(1)]
    pub review: Option<Timestamp>,
}

/// One ticket of a trial: a replica, or a run of the `compare` program.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub(crate) struct Run {
    /// Its attempt's number.
    #[n(0)]
    pub number: u32,
    #[n(1)]
    pub node: NodeId,
    #[n(2)]
    pub party: Party,
    #[n(3)]
    pub ticket: Ticket,
    #[n(4)]
    pub stage: Stage,
    #[n(5)]
    pub sent: Timestamp,
    #[n(6)]
    pub due: Option<Timestamp>,
    /// Whether it holds an allocation.
    #[n(7)]
    pub is_running: bool,
    /// Its node's values for the labels of the group's terms.
    #[n(8)]
    pub labels: Vec<String>,
    #[n(9)]
    pub version: Option<u32>,
    /// The numbers of the two replicas that it compares, if it is no replica itself.
    #[n(10)]
    pub compares: Option<(u32, u32)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub(crate) enum Stage {
    /// Its node holds the ticket.
    #[n(0)]
    Out,
    /// Likewise, but too long. Another takes its place, and its result still counts.
    #[n(1)]
    Overdue,
    /// Likewise, but it is being stopped, and nothing that it gives counts.
    #[n(2)]
    Dismissed,
    /// It has given a result with this digest, after running so long, which has this verdict so far.
    #[n(3)]
    Gave(#[n(0)] Digest, #[n(1)] Span, #[n(2)] Verdict),
    /// It has found whether its two results agree.
    #[n(4)]
    Compared(#[n(0)] bool),
    #[n(5)]
    Failed,
    /// It has ended by its node's fault, which is no error of the task's.
    #[n(6)]
    Lost,
}

impl Run {
    /// Whether its node holds the ticket.
    pub fn is_open(&self) -> bool {
        matches!(self.stage, Stage::Out | Stage::Overdue | Stage::Dismissed)
    }

    pub fn digest(&self) -> Option<Digest> {
        if let Stage::Gave(digest, ..) = self.stage { Some(digest) } else { None }
    }

    /// Whether it is a result, or is expected to give one.
    fn counts(&self) -> bool {
        matches!(self.stage, Stage::Out | Stage::Gave(..))
    }
}

impl Trial {
    pub fn run(&self, number: u32) -> Option<&Run> {
        self.runs.iter().find(|run| run.number == number)
    }

    pub fn run_mut(&mut self, number: u32) -> Option<&mut Run> {
        self.runs.iter_mut().find(|run| run.number == number)
    }

    pub fn replicas(&self) -> impl Iterator<Item = &Run> + Clone {
        self.runs.iter().filter(|run| run.compares.is_none())
    }

    pub fn results(&self) -> impl Iterator<Item = &Run> + Clone {
        self.runs.iter().filter(|run| run.digest().is_some())
    }

    /// The number of the attempt whose result stands.
    pub fn accepted(&self) -> Option<u32> {
        if let Some(Outcome::Accepted(number)) = self.outcome { Some(number) } else { None }
    }

    /// Whether users see its task as running.
    pub fn is_running(&self) -> bool {
        self.accepted().is_none() && self.runs.iter().any(|run| run.is_running)
    }

    /// When time alone will next change it.
    pub fn alarm(&self, wants_more: bool) -> Option<Timestamp> {
        let due = self.runs.iter().filter(|run| run.stage == Stage::Out).filter_map(|run| run.due);
        due.chain(self.retry.and_then(|retry| retry.review).filter(|_| wants_more)).min()
    }

    /// Gives up those of its open runs that `goes` picks.
    pub fn dismiss(&mut self, goes: impl Fn(&Run) -> bool) {
        self.runs
            .iter_mut()
            .filter(|run| run.is_open() && goes(run))
            .for_each(|run| run.stage = Stage::Dismissed);
    }
}
