//! How programs find, trust and call a Muster cluster, and the few files that each daemon keeps.

pub mod files;
pub mod frames;
pub mod saved_text;
pub mod staging;
pub mod step;
pub mod tls;

mod backoff;
mod call;
mod calls;
mod client;
mod cluster_file;
mod connection;
mod credential;
mod data_folder;
mod discovery;
mod error;
mod forward;
mod inheritance;
mod member;
mod route;
mod several;
mod splice;

pub use backoff::Backoff;
pub use calls::LogsPage;
pub use client::{Client, DEFAULT_CONNECT_TIMEOUT};
pub use cluster_file::{CLUSTER_FILE, CLUSTER_FILE_VARIABLE, ClusterFile, configuration_folder};
pub use connection::{Connection, Upgraded};
pub use credential::{TOKEN_FILE, TOKEN_VARIABLE, read_token, save_token};
pub use data_folder::DataFolder;
pub use error::Error;
pub use forward::Forwarded;
pub use inheritance::{inherit, inherit_umask, own_job};
pub use member::Member;
pub use several::several;
pub use splice::splice;

/// Names the agent's socket inside a job: a path, or `@NAME` for an abstract socket.
pub const SOCKET_VARIABLE: &str = "MUSTER_SOCKET";

/// Among a job's variables, the umask of its tasks, in octal.
pub const UMASK_VARIABLE: &str = "MUSTER_UMASK";

/// Random bytes from the operating system, fit for secrets.
pub fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    tls::provider().secure_random.fill(&mut bytes).expect("the kernel always has random bytes");
    bytes
}
