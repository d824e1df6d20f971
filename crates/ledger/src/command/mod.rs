//! The entries of the log. A variant's or field's number is for ever.

mod proposals;
mod reply;
mod requests;

use std::collections::BTreeMap;

use minicbor::{Decode, Encode};
use muster_model::{
    CredentialId, Device, Digest, Fingerprint, JobId, LaneId, NodeId, ReservationId, ReservationSpec,
    Resources, Span, Tenure, Tickets, UserId,
    api::{JobChange, QueueChange, TaskChoice},
    files::Bundle,
    gang::{Deed, GangAttempt},
    service::Sign,
    wire::{Finished, Hello},
};

pub use self::{
    proposals::{Dispatch, Eviction, Pick, Placement},
    reply::{Registration, Reply},
    requests::{Guest, Retention, Seat, Submission, Upload},
};
use crate::{Deployment, Hold, Job, Move, Note, Proposal, Quarantine, SlotChange, Victims};

/// A change to the ledger. Whether its sender may make it is checked before it is logged.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub enum Command {
    /// Makes the cluster and its first admin.
    #[n(0)]
    Found {
        /// The admin's name.
        #[n(0)]
        admin: String,
        /// The Unix account that made the cluster.
        #[n(1)]
        account: String,
        /// The digest of the admin's secret.
        #[n(2)]
        token: Digest,
        /// What the cluster's ids will start with.
        #[n(3)]
        lineage: String,
    },
    /// A leader's first command. No agent is connected to it yet.
    #[n(1)]
    Lead,
    /// The servers are now these. It is not logged: each replica derives it from Raft's own entries.
    #[n(2)]
    SetServers(#[n(0)] BTreeMap<u64, Seat>),
    /// The holder of this server's token means to be the server of this id, voting or not.
    #[n(3)]
    Enlist(#[n(0)] Digest, #[n(1)] u64, #[n(2)] bool),
    /// Every voting server holds the key of this authority, so it is the one to trust from now on.
    #[n(4)]
    Trust(#[n(0)] Fingerprint),
    /// This ledger was taken from a backup, and knows nothing of what happened after. Ids skip
    /// ahead, what nodes held is lost, and unfinished jobs are held.
    #[n(5)]
    Restore {
        /// The digest of a new token for the first admin.
        #[n(0)]
        token: Digest,
        /// How old the backup is.
        #[n(1)]
        age: Span,
    },
    /// Gives the server that made or restored the cluster a token, as joining would have.
    #[n(6)]
    AdmitFounder(#[n(0)] Digest, #[n(1)] u64),

    /// A command that this user asked for, which its events then say.
    #[n(200)]
    By(#[n(0)] UserId, #[n(1)] Box<Command>),
    /// Records something that was done outside the ledger.
    #[n(201)]
    Note(#[n(0)] Box<Note>),

    /// Accepts a job.
    #[n(10)]
    Submit(#[n(0)] Box<Submission>),
    /// Cancels a job.
    #[n(11)]
    Cancel(#[n(0)] JobId),
    /// Runs a job's failed and cancelled tasks again.
    #[n(12)]
    Retry {
        /// The job.
        #[n(0)]
        job: JobId,
        /// Makes a repeat change nothing.
        #[n(1)]
        key: Option<Digest>,
        /// The job as history has it, if it has finished.
        #[n(2)]
        archived: Option<Box<Job>>,
    },
    /// Forgets finished jobs past their retention.
    #[n(13)]
    Purge(#[n(0)] Retention),
    /// Lets these held jobs go on, or all that a restore held, on the word of their owner or an admin.
    #[n(14)]
    Release(#[n(0)] Option<Vec<JobId>>, #[n(1)] Hold),
    /// Starts no more of a job's tasks until it is released.
    #[n(15)]
    Hold(#[n(0)] JobId, #[n(1)] Hold),
    /// Changes an unfinished job.
    #[n(16)]
    ChangeJob(#[n(0)] JobId, #[n(1)] Box<JobChange>),

    /// Stops these tasks of a job, to run them again. The key makes a repeat change nothing.
    #[n(160)]
    Requeue(#[n(0)] JobId, #[n(1)] Box<TaskChoice>, #[n(2)] Option<Digest>),
    /// Cancels these tasks of a job.
    #[n(161)]
    CancelTasks(#[n(0)] JobId, #[n(1)] Box<TaskChoice>),

    /// Starts as many of these tasks as still fit.
    #[n(20)]
    Place(#[n(0)] Placement),
    /// Asks a node for the successors of a lane back.
    #[n(21)]
    Recall(#[n(0)] NodeId, #[n(1)] LaneId),
    /// Records what became of a node's tickets.
    #[n(22)]
    Report {
        /// The node.
        #[n(0)]
        node: NodeId,
        /// Added to a reading of the node's clock, gives the ledger's time.
        #[n(1)]
        clock_offset: i64,
        /// Attempts that ended.
        #[n(2)]
        finished: Vec<Finished>,
        /// Tickets that never started.
        #[n(3)]
        returned: Vec<Tickets>,
    },

    /// Starts all of these tasks of one job, or none.
    #[n(23)]
    PlaceAll(#[n(0)] Vec<Placement>),
    /// Makes these tasks successors in a lane.
    #[n(24)]
    Enqueue(#[n(0)] LaneId, #[n(1)] Placement),
    /// Stops attempts to make room for others.
    #[n(25)]
    Evict(#[n(0)] Eviction),
    /// The last placement was of a job that went out of turn, for having waited too long.
    #[n(29)]
    NoteOverdueStart,
    /// Records what a node's members of a gang have done.
    #[n(26)]
    Gang(#[n(0)] NodeId, #[n(1)] GangAttempt, #[n(2)] Vec<Deed>),

    /// The holder of this agent's token has connected.
    #[n(30)]
    Register(#[n(0)] Digest, #[n(1)] Box<Hello>),
    /// A node's connection has ended. Its tasks are presumed to run on.
    #[n(31)]
    Disconnect(#[n(0)] NodeId),
    /// A node has been silent past its time-out.
    #[n(32)]
    Lose(#[n(0)] NodeId),
    /// Starts a node's draining, or ends that and any quarantine.
    #[n(33)]
    Drain(#[n(0)] NodeId, #[n(1)] bool),
    /// Removes a node and its token.
    #[n(34)]
    RemoveNode {
        /// The node.
        #[n(0)]
        node: NodeId,
        /// Even if it is connected and busy.
        #[n(1)]
        force: bool,
    },

    /// A node's devices are now these.
    #[n(35)]
    Devices(#[n(0)] NodeId, #[n(1)] Vec<Device>),
    /// Starts or ends a node's quarantine.
    #[n(36)]
    Quarantine(#[n(0)] NodeId, #[n(1)] Option<Quarantine>),

    /// Opens an invite.
    #[n(40)]
    Invite {
        /// The admin who asks.
        #[n(0)]
        issuer: UserId,
        /// The digest of its secret.
        #[n(1)]
        pass: Digest,
        /// Whom it admits.
        #[n(2)]
        guest: Guest,
        /// How long it is good for.
        #[n(3)]
        lifetime: Span,
    },
    /// Exchanges an invite for a token.
    #[n(41)]
    Redeem {
        /// The digest of the invite's secret.
        #[n(0)]
        pass: Digest,
        /// The digest of the token's secret.
        #[n(1)]
        token: Digest,
    },
    /// Revokes a token or an invite.
    #[n(42)]
    Revoke(#[n(0)] CredentialId),
    /// Changes a user. What is absent stays.
    #[n(43)]
    ChangeUser {
        /// The user.
        #[n(0)]
        user: UserId,
        /// Whether they are an admin.
        #[n(1)]
        admin: Option<bool>,
        /// Their Unix account.
        #[n(2)]
        account: Option<String>,
        /// Their guarantee.
        #[n(3)]
        guarantee: Option<Resources>,
    },
    /// Revokes all that a user holds, and cancels their jobs.
    #[n(44)]
    RemoveUser(#[n(0)] UserId),

    /// Makes or changes the queue of that name.
    #[n(50)]
    SetQueue(#[n(0)] String, #[n(1)] Box<QueueChange>),
    /// Removes a queue that has no unfinished job.
    #[n(51)]
    RemoveQueue(#[n(0)] String),

    /// Starts processes of a service: all of them or none.
    #[n(60)]
    Deploy(#[n(0)] Deployment),
    /// Assigns or frees a task, a slot or all on a node.
    #[n(61)]
    Slots(#[n(0)] NodeId, #[n(1)] SlotChange),
    /// Records how a node's processes are doing.
    #[n(62)]
    Signs(#[n(0)] NodeId, #[n(1)] Vec<Sign>),
    /// Gives these groups of a service so many tasks.
    #[n(63)]
    Scale(#[n(0)] JobId, #[n(1)] BTreeMap<String, u32>),
    /// Rolls a new version of a service out. The submission's owner and key play no part.
    #[n(64)]
    Update(#[n(0)] JobId, #[n(1)] Box<Submission>),

    /// Gives a node those of these replicas that are still wanted and still fit.
    #[n(120)]
    Dispatch(#[n(0)] Dispatch),
    /// Replaces the replicas that are overdue, and asks less for the retries that have waited.
    #[n(121)]
    Expire,
    /// Adds a version to the app of that name. Its files are this user's.
    #[n(122)]
    Publish(#[n(0)] String, #[n(1)] UserId, #[n(2)] Box<muster_model::api::Publication>),
    /// Removes one version of the app of that name, or all.
    #[n(123)]
    Withdraw(#[n(0)] String, #[n(1)] Option<u32>),

    /// Accepts a reservation, or swaps one for its update, if it still fits.
    #[n(80)]
    Book(#[n(0)] Box<Proposal>),
    /// Gives a booking the name and the users of a spec that asks for the same capacity.
    #[n(81)]
    Relabel(#[n(0)] ReservationId, #[n(1)] Box<ReservationSpec>),
    /// Deletes a booking. Its jobs carry on as ordinary ones.
    #[n(82)]
    Unbook(#[n(0)] ReservationId),
    /// Lets the jobs start whose time has come.
    #[n(180)]
    Wake,
    /// Opens, closes, ends and forgets the bookings that are due.
    #[n(83)]
    Tick,
    /// Gives bookings other nodes or another standing: all of them, or none.
    #[n(84)]
    Rearrange {
        /// How many bookings had been accepted when this was planned. Any more make it void.
        #[n(0)]
        accepted: u64,
        /// The changes.
        #[n(1)]
        moves: Vec<Move>,
    },
    /// Stops attempts that hold what is booked for a job.
    #[n(85)]
    Reclaim {
        /// The job.
        #[n(0)]
        job: JobId,
        /// The attempts. One member of a gang stands for all.
        #[n(1)]
        victims: Victims,
        /// Whether they have run past a booking of their own, so that there is no time for their grace.
        #[n(2)]
        overstayed: bool,
    },

    /// A node that leaves by itself has this much longer.
    #[n(150)]
    Tenure(#[n(0)] NodeId, #[n(1)] Tenure),
    /// Removes a node and its token at its own wish, unless it holds anything.
    #[n(151)]
    Leave(#[n(0)] NodeId),
    /// Makes the token of this digest that of a scraper with this name.
    #[n(152)]
    AdmitScraper(#[n(0)] Digest, #[n(1)] String),
    /// Records a bundle that is durable.
    #[n(100)]
    Store(#[n(0)] Box<Upload>),
    /// This holder has synced all of these bundles too.
    #[n(101)]
    Copied(#[n(0)] u64, #[n(1)] Vec<Bundle>),
    /// Forgets the users' bundles that nothing keeps, and that were uploaded longer ago than this.
    #[n(102)]
    CollectFiles(#[n(0)] Span),
}
