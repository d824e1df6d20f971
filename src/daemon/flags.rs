//! The settings of a server and of a node, which `up` takes both of.

use std::path::PathBuf;

use clap::Args;
use muster_agent::Declaration;
use muster_model::{
    Address, Cpus, Invite, NODE_LABEL, ParseError, RACK_LABEL, Size, Span, check_name, gang::check_host,
};

#[derive(Args)]
#[command(next_help_heading = "Server (remembered across restarts)")]
pub struct ServerFlags {
    /// Where to listen; port 0 picks a free one [default: 127.0.0.1:7700]
    #[arg(long, value_name = "ADDR")]
    listen: Option<Address>,
    /// The address that others dial, if it is not the one listened on
    #[arg(long, value_name = "ADDR")]
    advertise: Option<Address>,
    /// How long a node may be silent before its tasks run elsewhere [default: 60s]
    #[arg(long, value_name = "DURATION")]
    node_timeout: Option<Span>,
    /// How long finished jobs are kept [default: 30d]
    #[arg(long, value_name = "DURATION")]
    keep_for: Option<Span>,
    /// How many finished jobs are kept [default: 200000]
    #[arg(long, value_name = "N")]
    keep_jobs: Option<u32>,
    /// Keep staged files in this bucket, and not on the servers' disks. The keys come from
    /// AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY at each start
    #[arg(long, value_name = "s3://BUCKET/PREFIX")]
    store: Option<String>,
    /// The server that has the bucket [default: Amazon's]
    #[arg(long, value_name = "URL", requires = "store")]
    store_endpoint: Option<String>,
    /// The bucket's region [default: us-east-1]
    #[arg(long, value_name = "NAME", requires = "store")]
    store_region: Option<String>,
    /// In place of keys, ask this machine's cloud for credentials
    #[arg(long, requires = "store")]
    store_instance_credentials: bool,
    /// How long an upload that no job uses is kept [default: 1d]
    #[arg(long, value_name = "DURATION")]
    keep_unused: Option<Span>,
    /// Quarantine a node that drops out this often within the window [default: 3]
    #[arg(long, value_name = "N")]
    quarantine_after: Option<usize>,
    /// The window in which a node's absences count [default: 5m]
    #[arg(long, value_name = "DURATION")]
    quarantine_window: Option<Span>,
    /// How long a quarantine lasts; 0 turns quarantine off [default: 30m]
    #[arg(long, value_name = "DURATION")]
    quarantine_time: Option<Span>,
}

#[derive(Args, Default)]
#[command(next_help_heading = "Node (remembered across restarts)")]
pub struct NodeFlags {
    /// The node's name [default: the host's]
    #[arg(long, value_parser = node_name)]
    name: Option<String>,
    /// The cpus to offer, which may exceed the hardware [default: detected]
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    cpus: Option<Cpus>,
    /// The memory to offer, which may exceed the hardware [default: detected]
    #[arg(long, value_name = "SIZE")]
    memory: Option<Size>,
    /// The scratch space to offer [default: what is free, less the cache]
    #[arg(long, value_name = "SIZE")]
    disk: Option<Size>,
    /// The most disk to keep inputs in for later tasks [default: a tenth of what is free, and 50G at most]
    #[arg(long, value_name = "SIZE")]
    cache: Option<Size>,
    /// Where scratch folders are made [default: the data folder; as root, TMPDIR or /var/tmp]
    #[arg(long, value_name = "DIR", value_hint = clap::ValueHint::DirPath)]
    scratch: Option<PathBuf>,
    /// A resource to offer: an amount (licence=4), devices (fpga=[a,b]) or cards (gpu=2); 0 offers none
    /// [default: gpu=auto, the cards that are found]
    #[arg(long = "resource", value_name = "NAME=AMOUNT")]
    resources: Vec<Declaration>,
    /// A label that jobs can require; an empty value removes it
    #[arg(long = "label", value_name = "KEY=VALUE", value_parser = label)]
    labels: Vec<(String, String)>,
    /// The node's rack, which is its label `rack`
    #[arg(long)]
    rack: Option<String>,
    /// How many workers of services it may run [default: one for each cpu, and at least 4]
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    slots: Option<u32>,
    /// The name or address by which gangs and services on other nodes reach this one; an empty value
    /// restores the default [default: its address on the way to the leader]
    #[arg(long, value_parser = host)]
    host: Option<String>,
    /// The most output kept of one attempt's stream; past it, the middle is dropped [default: 1G]
    #[arg(long, value_name = "SIZE")]
    output_limit: Option<Size>,
    /// Which container runtimes to use, of those on the PATH [default: auto]
    #[arg(long, value_name = "auto|podman|apptainer|none")]
    containers: Option<muster_agent::Containers>,
    /// As a volunteer, run tasks with no sandbox, so that they can reach your files and your network
    #[arg(long, value_name = "true|false", num_args = 0..=1, default_missing_value = "true", hide_possible_values = true)]
    no_sandbox: Option<bool>,
    /// As a volunteer, run only this app, and others given likewise; an empty value restores any work
    #[arg(long = "app", value_name = "NAME")]
    apps: Vec<String>,
    /// As a volunteer, run other work when the chosen apps have none
    #[arg(long, value_name = "true|false", num_args = 0..=1, default_missing_value = "true", hide_possible_values = true)]
    fallback: Option<bool>,
    /// Run beta apps and versions too
    #[arg(long, value_name = "true|false", num_args = 0..=1, default_missing_value = "true", hide_possible_values = true)]
    beta: Option<bool>,
    /// As a volunteer, hold this much work for each cpu, to go on with while offline [default: 0s]
    #[arg(long, value_name = "DURATION")]
    buffer: Option<Span>,
}

#[derive(Args)]
#[command(next_help_heading = "Borrowed machines (for this start only)")]
pub struct StayFlags {
    /// Leave the cluster and exit after this long without a task
    #[arg(long, value_name = "DURATION", value_parser = some_time)]
    idle_exit: Option<Span>,
    /// Leave the cluster and exit within this time, and take no task that would outlast it
    #[arg(long, value_name = "DURATION", value_parser = some_time)]
    lifetime: Option<Span>,
}

impl From<StayFlags> for muster_agent::Stay {
    fn from(StayFlags { idle_exit, lifetime }: StayFlags) -> Self {
        Self { idle_exit, lifetime }
    }
}

fn some_time(text: &str) -> Result<Span, ParseError> {
    Some(text.parse()?)
        .filter(|&time| time > Span(0))
        .ok_or_else(|| ParseError("it must be more than 0".into()))
}

fn node_name(name: &str) -> Result<String, ParseError> {
    check_name("node", name).map(|()| name.into())
}

fn host(host: &str) -> Result<String, ParseError> {
    if !host.is_empty() {
        check_host(host)?;
    }
    Ok(host.into())
}

fn label(text: &str) -> Result<(String, String), ParseError> {
    match text.split_once('=') {
        None => Err(ParseError("write KEY=VALUE, as in disk=ssd".into())),
        Some((NODE_LABEL, _)) => {
            Err(ParseError(format!("the label {NODE_LABEL} is the node's name: give --name")))
        }
        Some((key, value)) => check_name("label", key).map(|()| (key.into(), value.into())),
    }
}

impl ServerFlags {
    pub fn into_config(self, data: PathBuf) -> muster_server::Config {
        muster_server::Config {
            data,
            listen: self.listen,
            advertise: self.advertise,
            node_timeout: self.node_timeout,
            keep_for: self.keep_for,
            keep_jobs: self.keep_jobs,
            keep_unused: self.keep_unused,
            bucket: self.store.map(|url| muster_server::Bucket {
                url,
                endpoint: self.store_endpoint,
                region: self.store_region,
                instance_credentials: self.store_instance_credentials,
            }),
            quarantine_after: self.quarantine_after,
            quarantine_window: self.quarantine_window,
            quarantine_time: self.quarantine_time,
            ..Default::default()
        }
    }
}

impl NodeFlags {
    pub fn into_config(self, data: PathBuf, join: Option<Invite>) -> muster_agent::Config {
        let Self {
            name,
            cpus,
            memory,
            resources,
            labels,
            rack,
            slots,
            host,
            output_limit,
            containers,
            no_sandbox,
            apps,
            fallback,
            beta,
            buffer,
            disk,
            cache,
            scratch,
        } = self;
        let choices = muster_agent::Choices { apps, fallback, beta, buffer };
        let labels = labels.into_iter().chain(rack.map(|rack| (RACK_LABEL.into(), rack))).collect();
        muster_agent::Config {
            data,
            join,
            name,
            cpus,
            memory,
            output_limit,
            resources,
            labels,
            host,
            slots,
            choices,
            containers,
            no_sandbox,
            storage: muster_agent::Storage { scratch, disk, cache },
            ..Default::default()
        }
    }
}
