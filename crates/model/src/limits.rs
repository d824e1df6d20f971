//! Every bound on what users send. `docs/limits.md` lists the same figures.

/// Tasks in one job, over all its groups.
pub const TASKS_PER_JOB: u32 = 100_000_000;
/// Groups in one job.
pub const GROUPS_PER_JOB: usize = 200_000;
/// Comma-separated parts of an array.
pub const ARRAY_PARTS: usize = 1_000_000;
/// Tasks in an array where a range with a step overlaps another part, which are gone through one by one.
pub const INTERLEAVED_TASKS: u64 = 10_000;
/// Separate ranges that any group's array may have.
pub const RANGES_PER_GROUP: usize = 10;
/// Further ones in all of a job's arrays, and likewise those that one request cuts its tasks into.
pub const RANGES_PER_JOB: usize = 100_000;
/// Tasks that a job's `after_each` edges may pair one by one, as they must where two groups have
/// different arrays and either has gaps.
pub const UNEVEN_PAIRS: u64 = 1_000_000;
/// Jobs that one job may wait for.
pub const JOB_DEPENDENCIES: usize = 10_000;
/// Retries of one task.
pub const RETRIES: u16 = 1_000;
/// Nodes that may be lost under one task before it fails.
pub const LOSSES_PER_TASK: u8 = 3;
/// Failed attempts per job whose message and stderr tail are kept in the ledger.
pub const FAILURES_KEPT: usize = 5;
/// The end of a failed attempt's stderr that is kept with its result.
pub const STDERR_TAIL_BYTES: usize = 2 << 10;
/// An attempt's failure message, and an event's detail.
pub const MESSAGE_BYTES: usize = 1 << 10;
/// A job's name or request key, or the value of a label.
pub const LABEL_BYTES: usize = 256;
/// The name of a group, node, user or account.
pub const NAME_BYTES: usize = 128;
/// One argument, variable or entry. Linux refuses 128 KiB, counting an entry's variable name.
pub const STRING_BYTES: usize = (128 << 10) - 32;
/// A group's command and variables together, and likewise a job's environment.
pub const LAUNCH_BYTES: usize = 1 << 20;
/// A script that a job carries.
pub const SCRIPT_BYTES: usize = 4 << 20;
/// A job's notes, with their names.
pub const NOTES_BYTES: usize = 4 << 10;
/// One value of `requires`, with all its alternatives.
pub const REQUIREMENT_BYTES: usize = 16 << 10;
/// Lines that `squeue --array` and `sacct --array` make.
pub const UNFOLDED_TASKS: u64 = 2_000_000;
/// Hosts in one of Slurm's host lists.
pub const LISTED_HOSTS: usize = 1_000_000;
/// A host list in a file.
pub const HOST_FILE_BYTES: usize = 64 << 20;
/// A job file, and the body of a request that submits one.
pub const JOB_BYTES: usize = 64 << 20;
/// Large bodies that a server reads and works on at a time. One caller has room for the largest job.
pub const BODIES_BYTES: u32 = 128 << 20;
/// Large answers that one caller has yet to read.
pub const UNREAD_BYTES_PER_CALLER: u32 = 256 << 20;
/// Answers that are worked out for one user at a time, unless the server has more cores.
pub const READS_PER_USER: u32 = 4;
/// The message with which a request is refused.
pub const REFUSAL_BYTES: usize = 4 << 10;
/// Connections of tasks to their agent.
pub const TASK_CONNECTIONS: usize = 4_096;
/// Those of one account, not counting the first of each task.
pub const TASK_CONNECTIONS_PER_ACCOUNT: usize = 2_048;
/// One frame on the agent link.
pub const FRAME_BYTES: usize = 16 << 20;
/// Results, and ranges of returned tickets, in one report.
pub const RESULTS_PER_REPORT: usize = 4_096;
/// Task output in one reply from an agent.
pub const OUTPUT_READ_BYTES: u64 = 1 << 20;
/// Jobs in one question from an agent about what was purged.
pub const JOBS_PER_SWEEP: usize = 4_096;
/// Jobs or tasks in one page of a listing.
pub const PAGE_ROWS: usize = 10_000;
/// Jobs, or groups of one, that a table shows unless more are asked for.
pub const TABLE_ROWS: usize = 500;
/// Jobs that a job's view names as waiting for it.
pub const FOLLOWERS_SHOWN: usize = 100;
/// Points in the record of use over time, at each length of step.
pub const TREND_POINTS: usize = 720;
/// How far back that record goes.
pub const TREND_PERIOD: crate::Span = crate::Span::seconds(7 * 86_400);
/// Unfinished jobs of one user.
pub const LIVE_JOBS_PER_USER: u32 = 1_000_000;
/// A cluster file.
pub const CLUSTER_FILE_BYTES: usize = 60_000;
/// What one node may offer.
pub const CPUS_PER_NODE: crate::Cpus = crate::Cpus(100_000 * crate::Cpus::ONE.0);
/// The same of memory, so that the sum over a cluster is exact.
pub const MEMORY_PER_NODE: crate::Size = crate::Size(1 << 48);
/// Named resources in one request, node, guarantee or limit.
pub const NAMED_RESOURCES: usize = 32;
/// Labels on one node, or in one `requires`.
pub const LABELS: usize = 64;
/// Devices on one node.
pub const DEVICES_PER_NODE: usize = 1_024;
/// Warnings in the answer to one submission.
pub const WARNINGS: usize = 8;
/// The name of a container image.
pub const IMAGE_BYTES: usize = 1 << 10;
/// Named resources that have series in `/metrics`: the first by name.
pub const RESOURCES_IN_METRICS: usize = 16;
/// Queues in a cluster.
pub const QUEUES: usize = 1_000;
/// The most grace that an evicted task gets, or its owner could keep others from their guarantee.
pub const EVICTION_GRACE: crate::Span = crate::Span::seconds(600);
/// Members of one gang.
pub const GANG_MEMBERS: u32 = 100_000;
/// Groups in one gang.
pub const GANG_GROUPS: usize = 256;
/// Roles of one member of a gang.
pub const ROLES: usize = 16;
/// Barriers of different names or roles in one attempt of a gang.
pub const BARRIERS: usize = 10_000;
/// Keys in one attempt of a gang.
pub const GANG_KEYS: usize = 100_000;
/// The value of one key.
pub const GANG_VALUE_BYTES: usize = 64 << 10;
/// All keys and values of one attempt together.
pub const GANG_VALUES_BYTES: usize = 4 << 20;
/// One request of a member, which has room for a value with every byte escaped.
pub const GANG_REQUEST_BYTES: usize = 512 << 10;
/// What an agent says of a gang in one message.
pub const DEEDS_PER_MESSAGE: usize = 128;
/// The ports that members are given: below the kernel's ephemeral ones, and below PyTorch's defaults.
pub const GANG_PORTS: std::ops::Range<u16> = 20_000..29_000;
/// Tasks of one service.
pub const SERVICE_TASKS: u32 = 20_000;
/// Groups in one service, counting those that updates have removed.
pub const SERVICE_GROUPS: usize = 256;
/// Finished attempts of one task of a service that history keeps at least.
pub const SERVICE_ATTEMPTS_KEPT: usize = 20;
/// Shared regions of one group.
pub const REGIONS: usize = 16;
/// Nodes that a service prefers, and likewise avoids.
pub const NAMED_NODES: usize = 256;
/// Placements of one task that a search under a service's constraints may try.
pub const SEARCH_BUDGET: u32 = 100_000;
/// Worker slots on one node.
pub const SLOTS_PER_NODE: u32 = 4_096;
/// What an agent says of its services' processes in one message.
pub const SIGNS_PER_MESSAGE: usize = 1_024;
/// Volunteers in a cluster.
pub const VOLUNTEERS: usize = 1_000_000;
/// Hosts of one volunteer, and those that one invite admits.
pub const HOSTS_PER_VOLUNTEER: u64 = 10_000;
/// Tasks that one volunteer's host holds, running or in its buffer.
pub const TASKS_PER_HOST: u32 = 10_000;
/// The work that a volunteer's host may ask to hold for each cpu.
pub const BUFFER: crate::Span = crate::Span::seconds(28 * 86_400);
/// Apps in a cluster, and those that one host chooses.
pub const APPS: usize = 256;
/// Versions of one app.
pub const VERSIONS_PER_APP: usize = 256;
/// The command of one version.
pub const APP_COMMAND_BYTES: usize = 4 << 10;
/// Results of one verified task.
pub const REPLICAS: u16 = 32;
/// Tasks of one kind that one owner may have had while they wait for others to confirm them.
pub const LEAD: usize = 4_096;
/// Runs of one host's unchecked results in one group that are checked again if it is caught.
pub const UNCHECKED_KEPT: usize = 1_000;
/// Stages of one reservation.
pub const STAGES: usize = 100;
/// Users that one reservation names.
pub const RESERVATION_USERS: usize = 100;
/// Pieces of one reservation, each on one node for one time.
pub const RESERVATION_SLOTS: usize = 10_000;
/// Reservations of one user in one queue that have not ended.
pub const RESERVATIONS_PER_USER: u64 = 100_000;
/// Those of them that repeat, unless an admin books them.
pub const REPEATING_RESERVATIONS_PER_USER: usize = 64;
/// How far ahead a reservation's deadline may be.
pub const RESERVATION_HORIZON: crate::Span = crate::Span::seconds(3_660 * 86_400);
/// The longest period at which a reservation repeats.
pub const RESERVATION_PERIOD: crate::Span = crate::Span::seconds(28 * 86_400);
/// How long a reservation is kept after its end, and so the longest time that an average is taken over.
pub const RESERVATION_KEPT: crate::Span = crate::Span::seconds(31 * 86_400);
/// The grace of a task that has run past its own reservation into the next.
pub const OVERSTAY_GRACE: crate::Span = crate::Span::millis(250);
/// Indices that one request to signal, requeue or cancel may name.
pub const TASKS_CHOSEN: u32 = 1_000_000;
/// Steps that one attempt may have in all.
pub const STEPS_PER_ATTEMPT: usize = 40_000;
/// Those of them that may run or wait at once.
pub const LIVE_STEPS: usize = 512;
/// Finished steps that are kept with their attempt.
pub const STEPS_KEPT: usize = 32;
/// What is kept of a step's name.
pub const STEP_NAME_BYTES: usize = 24;
/// Processes that one step starts on one node.
pub const STEP_PROCESSES: usize = 4_096;
/// Shares in all the choices of one step's claim.
pub const STEP_SHARES: usize = 384;
/// A step's output that its caller has yet to take, and likewise its input. Past that the writer waits.
pub const STEP_WINDOW_BYTES: usize = 1 << 20;
/// One frame between a step and its caller.
pub const STEP_FRAME_BYTES: usize = 4 << 20;
/// The scratch space that one node may offer.
pub const DISK_PER_NODE: crate::Size = crate::Size(1 << 48);
/// Inputs of one group, and likewise its outputs. A folder counts as one.
pub const STAGED_PATTERNS: usize = 10_000;
/// Outputs that a job's groups pass on, counted for each group that is given them.
pub const PASSED_OUTPUTS: usize = 1_000_000;
/// A longer path counts once for each such length.
pub const PASSED_OUTPUT_BYTES: usize = 64;
/// What one user may keep on a server's disk, as a multiple of the room that is left there.
pub const USER_QUOTA: u64 = 4;
/// The same for what one volunteer has sent.
pub const VOLUNTEER_QUOTA: u64 = 1;
/// A path inside a scratch folder.
pub const PATH_BYTES: usize = 2_048;
/// One block of a stored file, and so one request.
pub const BLOCK_BYTES: u64 = 4 << 20;
/// Blocks on their way into a server at a time, and likewise out of it. Volunteers have as many again.
pub const BLOCKS_IN_TRANSIT: u32 = 64;
/// Those of them that are one user's, one agent's or one volunteer's.
pub const BLOCKS_IN_TRANSIT_PER_CALLER: u32 = 16;
/// What a backup says, at its end, of the files that it lacks.
pub const BACKUP_NOTE_BYTES: usize = 2_048;
/// A file that is kept in the list that names it.
pub const INLINE_BYTES: u64 = 64 << 10;
/// One staged file.
pub const FILE_BYTES: u64 = 256 << 30;
/// Files in one group's inputs, or in one attempt's outputs.
pub const FILES_PER_BUNDLE: usize = 2_000_000;
/// What the names of one attempt's outputs may add to its upload.
pub const PAGES_BYTES: u64 = 256 << 20;
/// The outputs of one attempt, unless its group gives `disk`.
pub const OUTPUTS: crate::Size = crate::Size(1 << 40);
/// The same for a group whose nodes are not trusted.
pub const UNTRUSTED_OUTPUTS: crate::Size = crate::Size(1 << 30);
/// One captured stream that is sent back with a result. It has room for the default cap and its notice.
pub const SENT_STREAM_BYTES: u64 = (1 << 30) + (1 << 20);
/// Uploads that one user's jobs keep, or that wait to be used.
pub const UPLOADS_PER_USER: usize = 2_000_000;
/// Stored bundles, past which the oldest finished jobs are purged if they have any.
pub const BUNDLES_KEPT: u64 = 2_000_000;
