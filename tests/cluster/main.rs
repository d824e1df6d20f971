//! End-to-end tests, which drive the real `muster` binary. They are one program, to link only once.
//!
//! | Variable | Effect |
//! |---|---|
//! | `MUSTER_LONG_TESTS` | Looks for leaks after 100,000 tasks |
//! | `MUSTER_SOAK`, `MUSTER_SOAK_SEED` | How long the soak runs, and which faults it deals |
//! | `MUSTER_TORCH_PYTHON` | The path of a `python3` that has PyTorch, without which its tests are skipped |
//! | `MUSTER_UPDATE_OPENAPI` | Rewrites `docs/openapi.json` in place of comparing it |

mod harness;

mod accounts;
mod agent_faults;
mod api;
mod backfill;
mod backups;
mod bad_input;
mod borrowed_nodes;
mod capacity;
mod catching_up;
mod changes;
mod clocks;
mod cluster_file;
mod command_line;
mod containers;
mod credentials;
mod daemons;
mod dashboard;
mod dependencies;
mod discovery;
mod embedded;
mod events;
mod eviction;
mod failover;
mod floods;
mod gangs;
mod gpus;
mod inside_jobs;
mod jobs;
mod launching;
mod limits;
mod listings;
mod lost_nodes;
mod manual;
mod membership;
mod monitoring;
mod node_networks;
mod nodes;
mod non_voters;
mod output;
mod partitions;
mod permissions;
mod power_cuts;
mod process_trees;
mod quarantine;
mod queues;
mod reservations;
mod resources;
mod retention;
mod server_faults;
mod services;
mod signals;
mod slurm;
mod soak;
mod staging;
mod status;
mod steps;
mod storage_faults;
mod stored_data;
mod usage;
mod volunteer_sandbox;
mod volunteers;
mod why;
