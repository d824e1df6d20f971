//! Rare paths. A check proves nothing about a path that no run took.

macro_rules! probes {
    ($(#[doc = $doc:literal] $name:ident,)*) => {
        /// Something rare that a run has done.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Probe {
            $(#[doc = $doc] $name,)*
        }

        impl Probe {
            /// Every probe.
            pub const ALL: &[Self] = &[$(Self::$name),*];
        }
    };
}

probes! {
    /// An entry in flight when its leader was deposed was committed.
    EntryOutlivedLeader,
    /// An entry in flight when its leader was deposed was dropped.
    EntryDropped,
    /// A leader that had been deposed spoke to an agent.
    DeposedLeaderSpoke,
    /// A server started from a snapshot, and had entries to replay.
    SnapshotRestored,
    /// A job was submitted again under its key.
    SubmissionRepeated,
    /// A command was outdated by the time that it was applied.
    CommandOutdated,
    /// A job was retried.
    JobRetried,
    /// A job was purged.
    JobPurged,
    /// Successors were asked for back.
    Recalled,
    /// Tickets came back unstarted.
    TicketsReturned,
    /// An agent sent a result again, on a new connection.
    ResultRepeated,
    /// A node was lost while it held tickets.
    NodeLost,
    /// A node came back from a reboot before it was lost.
    JournalLost,
    /// A node came back smaller than what it holds.
    NodeOverfull,
    /// An agent was turned away or dismissed.
    AgentRefused,
    /// A restarted agent found a task still running.
    TaskAdopted,
    /// A task was stopped on request.
    TaskStopped,
    /// A fenced task was killed when its lease ran out.
    TaskFenced,
    /// A task ended after its node was lost.
    LateResult,
    /// A task started while an earlier run of it went on.
    RanTwiceAtOnce,
    /// A task that may not be rerun was lost with its node.
    OnlyRunLost,
    /// A group ran as many tasks at once as its cap allows.
    CapReached,
    /// A task was evicted.
    TaskEvicted,
    /// A gang started again.
    GangRestarted,
    /// A node was quarantined.
    NodeQuarantined,
}
