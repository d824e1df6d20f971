//! One Muster node: its inventory, its processes and their output.
//!
//! Two kinds of process share this crate. The *agent* talks to the leader and may be restarted at
//! any time. *Runners* start and watch the tasks, and outlive it.
//!
//! | Module | Runs in | Job |
//! |---|---|---|
//! | `node` | agent | The loop that joins the link's state machine to everything else |
//! | `settings`, `inventory` | agent | What the node is called and what it offers |
//! | `uplink`, `reads`, `gateway` | agent | The connection to the leader, and what travels beside tickets |
//! | `departure` | agent | When and how a borrowed node leaves |
//! | `calls` | agent | The connections between steps and their callers |
//! | `gang` | agent | Members' requests, ports and variables |
//! | `service` | agent | The ports, assignment files and health of services' processes |
//! | `porter` | agent | Scratch folders, and the files that go into and come out of them |
//! | `pool` | agent | Starting, feeding, adopting and burying runners |
//! | `runner` | runner | Starting one task and its steps, and holding them to its limits |
//! | `confinement` | both | The terms on which a volunteer runs tasks |
//! | `protocol` | both | Orders, queues and journals |
//! | `output` | both | Captured output on disk |
//! | `os` | both | Processes, cgroups and the clock |

mod calls;
mod confinement;
mod departure;
mod gang;
mod gateway;
mod inventory;
mod node;
mod os;
mod output;
mod pool;
mod porter;
mod protocol;
mod reads;
mod runner;
mod service;
mod settings;
mod uplink;

pub use departure::Stay;
pub use inventory::{Containers, Declaration, Offer};
pub use node::Agent;
pub use os::raw::return_large_buffers;
pub use runner::{LAUNCHER_COMMAND, launcher_main, runner_main};
pub use settings::{Choices, Config, Storage, has_joined};

/// Names the cards that a process may use: the agent's own, and each task's.
const CUDA_VARIABLE: &str = "CUDA_VISIBLE_DEVICES";

/// The first argument with which an agent starts its own binary again, to run [`runner_main`].
pub const RUNNER_COMMAND: &str = "runner";
