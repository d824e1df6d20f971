//! End-to-end tests, which drive the real `muster` binary. They are one program, to link only once.
//!
//! | Variable | Effect |
//! |---|---|
//! | `MUSTER_LONG_TESTS` | Runs the soak tests at their full size |
//! | `MUSTER_UPDATE_OPENAPI` | Rewrites `docs/openapi.json` in place of comparing it |

mod harness;

mod accounts;
mod agent_faults;
mod api;
mod bad_input;
mod capacity;
mod command_line;
mod credentials;
mod daemons;
mod dependencies;
mod embedded;
mod inside_jobs;
mod jobs;
mod launching;
mod limits;
mod lost_nodes;
mod nodes;
mod output;
mod permissions;
mod power_cuts;
mod process_trees;
mod retention;
mod server_faults;
mod storage_faults;
