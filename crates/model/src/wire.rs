//! The messages between the leader and an agent.
//!
//! An agent upgrades an HTTP request to [`crate::api::path::AGENT_LINK`] and then exchanges
//! frames: a four-byte big-endian length and one CBOR message. It says [`Hello`] and, apart from
//! pings, nothing more until it is welcomed.

use minicbor::{Decode, Encode};

use crate::{
    Bare, Binding, Device, Digest, Ending, Environment, Extent, GroupId, JobId, Labels, LaneId, OsText,
    ParseError, Recipients, Resources, Signal, Span, StopReason, Stream, Tenure, Ticket, Tickets, Timestamp,
    check_labels, check_name, check_resource_name,
    codec::Shared,
    files::Staging,
    gang::{Deed, GangAttempt, News, Summons},
    limits,
    service::{Brief, PeerNews, Sign},
    textual::refuse,
};

/// The version of this protocol and of the API. Peers that differ refuse each other by name.
pub const PROTOCOL: u32 = 1;

/// A reading of a machine's monotonic clock, in microseconds. It means nothing on another machine.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
#[cbor(transparent)]
pub struct Uptime(#[n(0)] pub u64);

/// What an agent says.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub enum ToLeader {
    /// The first message on a connection.
    #[n(0)]
    Hello(#[n(0)] Hello),
    /// What became of tickets. Answered by [`ToAgent::Recorded`].
    #[n(1)]
    Report(#[n(0)] Report),
    /// A sign of life, with the time of sending. Answered by [`ToAgent::Pong`].
    #[n(2)]
    Ping(#[n(0)] Uptime),
    /// The answer to the [`OutputRead`] of that number: the bytes, or why they cannot be read.
    #[n(3)]
    Output(#[n(0)] u64, #[n(1)] Result<OsText, String>),
    /// Jobs whose output the node keeps. Answered by [`ToAgent::Purged`].
    #[n(4)]
    Keeping(#[n(0)] Vec<JobId>),
    /// The node's devices are now these, in place of those in its [`Hello`].
    #[n(5)]
    Devices(#[n(0)] Vec<Device>),
    /// What the node's members of a gang have done. It has no answer but what [`ToAgent::Gang`] brings.
    #[n(6)]
    Gang(#[n(0)] GangAttempt, #[n(1)] Vec<Deed>),
    /// How the node's processes of services are doing.
    #[n(30)]
    Signs(#[n(0)] Vec<Sign>),
    /// The node's tenure is now this, in place of that in its [`Hello`].
    #[n(44)]
    Tenure(#[n(0)] Tenure),
    /// Remove the node, if it holds nothing. That is answered by a permanent [`ToAgent::Refused`].
    #[n(45)]
    Leave,
}

/// What the leader says.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub enum ToAgent {
    /// The answer to [`Hello`]. A [`Grant`] for every open ticket follows.
    #[n(0)]
    Welcome(#[n(0)] Welcome),
    /// The last message on a connection.
    #[n(1)]
    Refused(#[n(0)] Refusal),
    /// An environment that a later [`Launch`] names.
    #[n(2)]
    Environment(#[n(0)] Digest, #[n(1)] Environment),
    /// How to start the tasks of a group that a later [`Grant`] names.
    #[n(3)]
    Launch(#[n(0)] Box<Launch>),
    /// Tickets to run.
    #[n(4)]
    Grant(#[n(0)] Grant),
    /// Return those of these tickets that have not started.
    #[n(5)]
    Recall(#[n(0)] Vec<Tickets>),
    /// Return those of these tickets that have not started, and stop the others.
    #[n(6)]
    Stop(#[n(0)] Vec<Tickets>, #[n(1)] StopReason),
    /// This connection's reports up to that number are in the ledger and may be forgotten.
    #[n(7)]
    Recorded(#[n(0)] u64),
    /// The node will not be declared lost until a time-out after it sent the ping of that time.
    #[n(8)]
    Pong(#[n(0)] Uptime),
    /// A request for captured output.
    #[n(9)]
    Read(#[n(0)] OutputRead),
    /// Those of the jobs asked about that the cluster has forgotten, whose output is to be deleted.
    #[n(10)]
    Purged(#[n(0)] Vec<JobId>),
    /// This is the time limit of the group's tasks from now on, also of those that run. A [`Launch`]
    /// says the same of tasks that started before it came.
    #[n(11)]
    Limit(#[n(0)] GroupId, #[n(1)] Span),
    /// Members of a gang, whose grants follow and are to be held until its roster comes.
    #[n(12)]
    Summon(#[n(0)] Summons),
    /// Something has happened in a gang that has members on the node.
    #[n(13)]
    Gang(#[n(0)] GangAttempt, #[n(1)] News),
    /// Why a volunteer's host has no work, in words.
    #[n(36)]
    Idle(#[n(0)] String),
    /// One process of a service. It shares its [`Launch`] with no other.
    #[n(30)]
    Process(#[n(0)] Grant, #[n(1)] Box<Launch>, #[n(2)] Box<Brief>),
    /// The peers of a service that has processes on the node, or is about to.
    #[n(31)]
    Peers(#[n(0)] Shared<PeerNews>),
    /// Send this signal to those of these tickets' tasks that run.
    #[n(47)]
    Signal(#[n(0)] Vec<Tickets>, #[n(1)] Signal, #[n(2)] Recipients),
    /// A caller waits for a step.
    #[n(48)]
    Call(#[n(0)] StepCall),
}

/// A node as its agent describes it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct Hello {
    /// Its name, unique in the cluster.
    #[n(0)]
    pub name: String,
    /// What it offers, apart from devices.
    #[n(1)]
    pub capacity: Resources,
    /// Names the agent's journal. It changes when the journal can no longer tell what was started,
    /// as after a reboot, and then every open ticket counts as lost.
    #[n(2)]
    pub journal: u64,
    /// Whether the agent is root, and so can run each task as its owner.
    #[n(3)]
    pub switches_accounts: bool,
    /// Whether cgroups back up the watch on memory limits.
    #[n(4)]
    pub memory_cgroups: bool,
    /// The agent's release.
    #[n(5)]
    pub version: String,
    /// What it is, its rack included.
    #[n(6)]
    pub labels: Labels,
    /// Its devices.
    #[n(7)]
    pub devices: Vec<Device>,
    /// The cores that tasks may be pinned to, by NUMA node.
    #[n(8)]
    pub cores: Vec<Vec<u32>>,
    /// How many workers of services it may run.
    #[n(9)]
    pub slots: u32,
    /// What its owner has chosen, if anything.
    #[n(11)]
    pub wishes: Option<Box<crate::Wishes>>,
    /// Present if its agent leaves by itself.
    #[n(44)]
    pub tenure: Option<Tenure>,
}

impl Hello {
    /// All that it offers, devices included.
    pub fn offered(&self) -> Resources {
        let mut offered = self.capacity.map(|_, amount| amount);
        for device in &self.devices {
            offered.named.entry(device.resource.clone()).or_default().0 += crate::Amount::ONE.0;
        }
        offered
    }

    /// What its owner has chosen.
    pub fn wishes(&self) -> &crate::Wishes {
        self.wishes.as_deref().unwrap_or(crate::Wishes::NONE)
    }

    /// Checks the names and the limits. The agent does so to tell its admin, and the leader again.
    pub fn check(&self) -> Result<(), ParseError> {
        check_name("node", &self.name)?;
        let cores: usize = self.cores.iter().map(|cores| cores.len().max(1)).sum();
        if self.capacity.cpus.max(crate::Cpus(cores as u64 * crate::Cpus::ONE.0)) > limits::CPUS_PER_NODE {
            refuse!("a node may offer {} cpus at most", limits::CPUS_PER_NODE);
        }
        if self.capacity.memory > limits::MEMORY_PER_NODE {
            refuse!("a node may offer {} of memory at most", limits::MEMORY_PER_NODE);
        }
        if self.capacity.disk > limits::DISK_PER_NODE {
            refuse!("a node may offer {} of disk at most", limits::DISK_PER_NODE);
        }
        if self.slots > limits::SLOTS_PER_NODE {
            refuse!("a node may have {} slots at most", limits::SLOTS_PER_NODE);
        }
        let mut seen = std::collections::BTreeSet::new();
        if !self.cores.iter().flatten().all(|core| seen.insert(core)) {
            refuse!("a core is listed twice");
        }
        self.wishes().check()?;
        self.capacity.check()?;
        check_labels(&self.labels)?;
        self.check_devices(&self.devices)
    }

    /// Checks devices that are to stand beside the rest of this.
    pub fn check_devices(&self, devices: &[Device]) -> Result<(), ParseError> {
        if devices.len() > limits::DEVICES_PER_NODE {
            refuse!("a node may have {} devices at most", limits::DEVICES_PER_NODE);
        }
        for (at, Device { resource, id, .. }) in devices.iter().enumerate() {
            check_resource_name(resource)?;
            if id.is_empty()
                || id.len() > limits::NAME_BYTES
                || id.contains(|c: char| c.is_control() || c == ',')
            {
                refuse!("{id:?} cannot be the id of a device");
            }
            let is_twin = |other: &Device| other.resource == *resource && other.id == *id;
            if self.capacity.named.contains_key(resource) || devices[..at].iter().any(is_twin) {
                refuse!("the {resource} {id:?} is given twice");
            }
        }
        Ok(())
    }
}

/// The ledger's view of a node at the moment that it connected.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Welcome {
    /// The tickets that the node holds. It must stop and forget any other.
    #[n(0)]
    pub open: Vec<Tickets>,
    /// Those of them that are to be stopped, as by [`ToAgent::Stop`].
    #[n(1)]
    pub stop: Vec<(Tickets, StopReason)>,
    /// How long the node may be silent before it is lost. It also answers the [`Hello`] as a
    /// [`ToAgent::Pong`] would.
    #[n(2)]
    pub timeout: Span,
    /// The cluster's time, so that the agent can warn of a wrong clock.
    #[n(3)]
    pub time: Timestamp,
    /// The gangs that it has members of. All that is known of each follows, before the grants.
    #[n(4)]
    pub gangs: Vec<Summons>,
}

/// Why the leader will not go on with an agent.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Refusal {
    /// The cause, for the agent's log.
    #[n(0)]
    pub reason: String,
    /// Whether the node is out for good, so that the agent should stop its tasks and exit.
    #[n(1)]
    pub permanent: bool,
}

/// Everything that the tasks of one group have in common.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Launch {
    /// The group.
    #[n(0)]
    pub group: GroupId,
    /// Its name.
    #[n(1)]
    pub group_name: String,
    /// The owner's Unix account.
    #[n(2)]
    pub account: String,
    /// The program and its arguments.
    #[n(3)]
    pub argv: Vec<OsText>,
    /// The job's environment.
    #[n(4)]
    pub environment: Digest,
    /// The group's variables, which override the job's.
    #[n(5)]
    pub variables: Environment,
    /// The folder to start in. Absent or relative, it is taken from the account's home.
    #[n(6)]
    pub cwd: Option<OsText>,
    /// What each task holds. Memory, unless zero, is also its limit.
    #[n(7)]
    pub request: Resources,
    /// The time limit.
    #[n(8)]
    pub time: Option<Span>,
    /// The time between the signal and SIGKILL.
    #[n(9)]
    pub grace: Span,
    /// Whether a task must be dead before the leader can declare the node lost.
    #[n(10)]
    pub fence: bool,
    /// The pattern of [`crate::GroupSpec::stdout`].
    #[n(11)]
    pub stdout: Option<OsText>,
    /// The pattern of [`crate::GroupSpec::stderr`].
    #[n(12)]
    pub stderr: Option<OsText>,
    /// The signal that asks a task to stop.
    #[n(13)]
    pub signal: Signal,
    /// How long before its time limit a task gets the signal as a warning.
    #[n(14)]
    pub warn: Option<Span>,
    /// Whether each task holds all that the node has, in place of its request.
    #[n(15)]
    pub whole_node: bool,
    /// The container image to run in.
    #[n(44)]
    pub image: Option<String>,
    /// Present if the tasks have no command.
    #[n(47)]
    pub bare: Option<Bare>,
    /// The warning's own signal and who gets it, if it has one.
    #[n(48)]
    pub warning: Option<(Signal, Recipients)>,
    /// Present if each task runs in a scratch folder, in place of `cwd`.
    #[n(32)]
    pub staging: Option<Box<Staging>>,
    /// As [`crate::GroupSpec::script`].
    #[n(51)]
    pub script: Option<OsText>,
    /// As [`crate::GroupSpec::append`].
    #[n(52)]
    pub append: Option<bool>,
    /// As [`crate::GroupSpec::task_env`].
    #[n(53)]
    pub task_env: Option<Environment>,
    /// As [`crate::GroupSpec::first_only`].
    #[n(54)]
    pub first_only: Option<bool>,
}

/// Consecutive tickets for evenly spaced tasks of one group, to join the back of a lane.
///
/// A lane's tickets start strictly in order, at most `width` at a time. The ledger relies on that
/// to know which are running without being told. All tickets of a lane have one owner and one request.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Grant {
    /// The lane.
    #[n(0)]
    pub lane: LaneId,
    /// How many allocations the lane has from now on.
    #[n(1)]
    pub width: u32,
    /// The tickets.
    #[n(2)]
    pub tickets: Tickets,
    /// The tasks' group.
    #[n(3)]
    pub group: GroupId,
    /// The index of the first ticket's task.
    #[n(4)]
    pub first_index: u32,
    /// How much the index rises with each ticket.
    #[n(5)]
    pub index_step: u32,
    /// The attempt's number, from 1, for each of them.
    #[n(6)]
    pub attempt: u32,
    /// Each ticket's `MUSTER_ENTRY`, or nothing.
    #[n(7)]
    pub entries: Vec<OsText>,
    /// The devices and cores of the lane, which then has one allocation. They never change.
    #[n(8)]
    pub binding: Binding,
}

/// What became of some tickets. Repeating any of it is harmless.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Report {
    /// Counts this connection's reports from 1.
    #[n(0)]
    pub number: u64,
    /// When it was sent, by which the leader translates the node's times into its own.
    #[n(1)]
    pub sent: Uptime,
    /// Attempts that ended.
    #[n(2)]
    pub finished: Vec<Finished>,
    /// Tickets that did not start and never will.
    #[n(3)]
    pub returned: Vec<Tickets>,
}

/// The result of one ticket.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Finished {
    /// The ticket.
    #[n(0)]
    pub ticket: Ticket,
    /// When its process was started.
    #[n(1)]
    pub started: Uptime,
    /// How it ended.
    #[n(2)]
    pub ending: Ending,
}

/// A request to dial [`crate::api::path::AGENT_ANSWER`], and to join that connection to a step.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub struct StepCall {
    /// Names the answer.
    #[n(0)]
    pub number: u64,
    /// The attempt that the step is in.
    #[n(1)]
    pub ticket: Ticket,
    /// Names the step, which begins if it is new.
    #[n(2)]
    pub key: u64,
}

/// A request for at most [`crate::limits::OUTPUT_READ_BYTES`] of one job's captured output.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct OutputRead {
    /// Names the answer.
    #[n(0)]
    pub number: u64,
    /// The job.
    #[n(1)]
    pub job: JobId,
    /// Its owner's Unix account.
    #[n(2)]
    pub account: String,
    /// The stream.
    #[n(3)]
    pub stream: Stream,
    /// Which bytes.
    #[n(4)]
    pub source: OutputSource,
}

/// Which of a job's captured bytes to read.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub enum OutputSource {
    /// Exactly these, joined in order.
    #[n(0)]
    Stored(#[n(0)] Vec<Extent>),
    /// What the ticket's attempt has written so far, from that offset into its own output: a part
    /// of what its extent will be. Nothing, if the agent knows of no such attempt.
    #[n(1)]
    Live(#[n(0)] Ticket, #[n(1)] u64),
    /// None: the node is to upload all that it has captured of any job, and answers once that is durable.
    #[n(32)]
    HandOver,
}
