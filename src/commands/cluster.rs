//! The cluster and its nodes: `status`, `nodes`, `node` and `cluster`.

use std::path::PathBuf;

use anyhow::{Context, bail};
use clap::{Args, Subcommand, ValueHint};
use muster_client::files::{self, Draft};
use muster_model::Address;
use serde_json::json;

use super::{Target, examples};
use crate::{
    exit::{DONE, Outcome},
    show::{self, Format},
};

#[derive(Subcommand)]
#[command(defer = true)]
pub enum NodeCommand {
    /// Show a node, with its labels and each of its devices
    #[command(after_help = examples!["muster node show n1"])]
    Show(OneNode),
    /// Let a node finish what it runs, and give it no more
    #[command(after_help = examples!["muster node drain n1"])]
    Drain(OneNode),
    /// Give a drained or quarantined node work again
    #[command(after_help = examples!["muster node resume n1"])]
    Resume(OneNode),
    /// Remove a node and revoke its token
    #[command(after_help = examples!["muster node remove n1", "muster node remove n1 --force"])]
    Remove {
        /// The node
        name: String,
        /// Remove it even if it is connected and busy; its tasks count as lost
        #[arg(long)]
        force: bool,
    },
}

#[derive(Args)]
pub struct OneNode {
    /// The node
    name: String,
    #[command(flatten)]
    format: Format,
}

#[derive(Subcommand)]
#[command(defer = true)]
pub enum ClusterCommand {
    /// Print the cluster file's canonical connection string, without using the network
    #[command(after_help = examples!["muster cluster check --cluster-file ./muster.cluster"])]
    Check(Format),
    /// Remove a server, whether it is running or not
    #[command(after_help = examples!["muster cluster remove 10.0.0.3:7700"])]
    Remove {
        /// The server's address, as `muster status` shows it
        address: Address,
        /// Remove it even if some of its files cannot be copied to the other servers
        #[arg(long)]
        force: bool,
        #[command(flatten)]
        format: Format,
    },
    /// Save the whole cluster, with its files and its authority's key, to a file that only you can read
    #[command(after_help = examples!["muster cluster backup monday.backup"])]
    Backup {
        /// The file, which is replaced only once the backup is whole
        #[arg(value_hint = ValueHint::FilePath)]
        file: PathBuf,
    },
    /// Print the authority's certificate, for programs such as Prometheus and curl
    #[command(after_help = examples!["muster cluster certificate > muster.ca.pem"])]
    Certificate(Format),
    /// Replace the certificate authority; clients and agents follow by themselves
    #[command(after_help = examples!["muster cluster rotate-authority"])]
    RotateAuthority(Format),
}

pub async fn status(target: &Target, format: Format) -> Outcome {
    let status = target.client()?.status().await?;
    format.print(&status, || show::status::page(&status))?;
    DONE
}

pub async fn nodes(target: &Target, format: Format) -> Outcome {
    format.list(&target.client()?.nodes().await?, "no nodes; `muster invite agent` lets some join")?;
    DONE
}

impl NodeCommand {
    pub async fn run(self, target: &Target) -> Outcome {
        let client = target.client()?;
        let (node, format) = match self {
            Self::Show(OneNode { name, format }) => {
                let node = client.nodes().await?.into_iter().find(|node| node.name == name);
                let node = node.with_context(|| format!("there is no node {name:?}"))?;
                format.print(&node, || show::node::page(&node))?;
                return DONE;
            }
            Self::Drain(OneNode { name, format }) => (client.drain_node(&name).await?, format),
            Self::Resume(OneNode { name, format }) => (client.resume_node(&name).await?, format),
            Self::Remove { name, force } => {
                client.remove_node(&name, force).await?;
                show::note(format_args!("node {name} is removed"));
                return DONE;
            }
        };
        let tasks = show::plural(node.running.into(), "task");
        format.confirm(
            &node,
            format_args!("node {} is {}, and runs {tasks}", node.name, node.state.as_str()),
        )?;
        DONE
    }
}

impl ClusterCommand {
    pub async fn run(self, target: &Target) -> Outcome {
        match self {
            Self::Check(format) => {
                let file = target.cluster_file()?;
                let view = json!({ "connection": file.connection, "file": file.path.to_string_lossy() });
                format.print(&view, || format!("{}\n", file.connection))?;
            }
            Self::Remove { address, force, format } => {
                let directory = target.client()?.remove_server(&address, force).await?;
                format.confirm(
                    &directory,
                    format_args!("the server is removed; the cluster is now {}", directory.connection),
                )?;
            }
            Self::Backup { file } => {
                let (client, draft) = (target.client()?, Draft::of(&file, files::PRIVATE)?);
                if let Some(lacking) = client.back_up(draft.file()).await? {
                    // The backup that is there may have the only copies.
                    let kept = draft.publish_beside(".incomplete")?;
                    bail!(
                        "every server has lost some of {lacking}; all else is backed up in {}",
                        show::path(&kept)
                    );
                }
                draft.publish()?;
                show::note(format_args!("the cluster is backed up in {}", show::path(&file)));
            }
            Self::Certificate(format) => {
                let authority = target.client()?.authority().await?;
                format.print(&authority, || authority.certificate.clone())?;
            }
            Self::RotateAuthority(format) => {
                let authority = target.client()?.rotate_authority().await?;
                format.print(&authority, || format!("{}\n", authority.fingerprint))?;
            }
        }
        DONE
    }
}
