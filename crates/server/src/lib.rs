//! A Muster server: Raft, storage, agent connections and the HTTP API.
//!
//! A request comes in through `listener` and `api`, and a change goes to the `leader`, which logs
//! it through `raft`. Once it is committed, every server applies it to its `replica`: the ledger in
//! memory, and the `history` on disk. Servers reach each other through `peer`, and `cluster` has
//! how they come and go. Staged files lie beside all that, in the `store`. No caller gets more
//! than a share of the server: `seats` share out connections, and `turns` all else that is scarce.

mod api;
mod census;
mod cluster;
mod context;
mod history;
mod keys;
mod leader;
mod listener;
mod metrics;
mod peer;
mod preparation;
mod raft;
mod replica;
mod seats;
mod server;
mod settings;
mod store;
mod trend;
mod turns;

pub use server::Server;
pub use settings::Config;
pub use store::Bucket;
