//! The command line: every command with its help, and the module that carries it out.
//!
//! The `Args` structs have no doc comments, because clap would put those in place of the help here.

mod access;
mod apps;
mod changes;
mod cluster;
mod events;
mod fetch;
mod halts;
mod jobs;
mod limit;
mod listing;
mod logs;
mod member;
mod queues;
mod reservations;
mod run;
mod services;
mod simulate;
pub mod slurm;
mod steps;
mod submit;
mod target;
mod usage;
mod wait;

use clap::{CommandFactory, Parser, Subcommand};
use clap_complete::Shell;

pub use self::halts::recipients;
pub use self::target::Target;
use crate::{
    daemon, dashboard,
    exit::{DONE, Outcome},
    process::{Threads, as_client, as_logging_daemon},
    show::{self, Format},
};

/// The closing section of a command's help.
macro_rules! examples {
    ($($line:literal),+ $(,)?) => {
        concat!("Examples:", $("\n  ", $line),+)
    };
}
use examples;

/// Runs jobs on a group of machines, or just on this one
#[derive(Parser)]
#[command(name = "muster", version, max_term_width = 110, after_help = examples![
    "muster run --count 4 -- sh -c 'echo task $MUSTER_TASK'    # needs no set-up",
    "muster up                                                 # a lasting cluster on this machine",
    "muster submit pipeline.toml",
])]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    target: Target,
}

// Deferred, so that starting one command does not pay for building the flags of all.
#[derive(Subcommand)]
#[command(defer = true)]
enum Command {
    /// Run a job, show its output and wait for it; with no cluster file, run it on this machine
    #[command(
        override_usage = "muster run [OPTIONS] JOBFILE\n       muster run [OPTIONS] -- COMMAND...",
        after_help = examples![
            "muster run pipeline.toml",
            "muster run --cpus 4 --memory 8G --time 1h -- make test",
            "ls *.log | muster run --each-line - -- sh -c 'gzip \"$MUSTER_ENTRY\"'",
        ],
    )]
    Run(run::RunArgs),
    /// Submit a job and print its id
    #[command(
        override_usage = "muster submit [OPTIONS] JOBFILE\n       muster submit [OPTIONS] -- COMMAND...",
        after_help = examples![
            "muster submit pipeline.toml",
            "muster submit --array 1-100%4 --retries 2 -- sh -c './simulate --seed $MUSTER_TASK'",
            "muster submit --queue long --resource gpu=0.5 --time 8h -- python train.py",
            "muster submit --after 12 --wait -- ./report.sh",
            "muster submit --service --count 3 -- sh -c 'exec ./serve --port $MUSTER_PORT'",
            "muster submit --update 12 --wait web.toml",
        ],
    )]
    Submit(submit::SubmitArgs),
    /// Open a terminal in a new allocation, or in a job that runs
    #[command(after_help = examples![
        "muster shell --cpus 8 --resource gpu=1 --time 2h",
        "muster shell --job 12 --task 7",
        "muster shell --job 12 -- htop",
    ])]
    Shell(steps::ShellArgs),
    /// Run a command inside a job that runs, and exit with its status
    #[command(after_help = examples!["muster exec 12 -- nvidia-smi", "muster exec 12 --task 7 -- tar c results | tar x"])]
    Exec(steps::ExecArgs),
    /// List unfinished jobs, or all
    #[command(after_help = examples!["muster jobs", "muster jobs --all --limit 20", "muster jobs --state failed --user ada --queue long --json"])]
    Jobs(listing::JobsArgs),
    /// Show a job, its groups and its first failures
    #[command(after_help = examples!["muster job 12", "muster job 12 --json"])]
    Job(jobs::JobArgs),
    /// Say what holds a job back, and when it should start
    #[command(after_help = examples!["muster why 12", "muster why 12 --json", "muster why --node n1"])]
    Why(jobs::WhyArgs),
    /// List a job's tasks
    #[command(after_help = examples!["muster tasks 12", "muster tasks 12 --group train --state failed"])]
    Tasks(jobs::TasksArgs),
    /// Print what a job's tasks wrote, unchanged and in task order
    #[command(after_help = examples!["muster logs 12 -f", "muster logs 12 --group train --task 7 --stderr"])]
    Logs(logs::LogsArgs),
    /// Download a job's outputs, as GROUP/INDEX/NAME; a fetch that was cut short goes on where it stopped
    #[command(after_help = examples!["muster fetch 12", "muster fetch 12 --group train --task 7 --to results"])]
    Fetch(fetch::FetchArgs),
    /// Wait for jobs to finish; exit with 0 only if all succeeded
    #[command(after_help = examples!["muster wait 12 13", "muster wait 12 --timeout 10m"])]
    Wait(wait::WaitArgs),
    /// Cancel jobs, or some of their tasks
    #[command(after_help = examples!["muster cancel 12 13", "muster cancel 12 --task 7,20-29"])]
    Cancel(halts::ChosenTasks),
    /// Send a signal to a job's running tasks
    #[command(after_help = examples!["muster signal 12 USR1", "muster signal 12 --task 7 --to main HUP"])]
    Signal(halts::SignalArgs),
    /// Stop a job's running tasks, and run them again
    #[command(after_help = examples!["muster requeue 12", "muster requeue $MUSTER_JOB --task $MUSTER_TASK"])]
    Requeue(halts::ChosenTasks),
    /// Run a job's failed and cancelled tasks again
    #[command(after_help = examples!["muster retry 12 && muster wait 12"])]
    Retry(jobs::RetryArgs),
    /// Start no more of these jobs' tasks until they are released; running ones go on
    #[command(after_help = examples!["muster hold 12 13"])]
    Hold(jobs::ManyJobs),
    /// Let held jobs go on
    #[command(after_help = examples!["muster release 12 13", "muster release --all    # after a restore"])]
    Release(changes::ReleaseArgs),
    /// Change an unfinished job, or give a running one more time
    #[command(after_help = examples![
        "muster change 12 --time +1h",
        "muster change 12 --queue long --priority 5",
        "muster change 12 --group train --memory 16G --resource gpu=1",
    ])]
    Change(changes::ChangeArgs),
    /// Resize groups of a service
    #[command(after_help = examples!["muster scale 12 web=4", "muster scale 12 split=8 count=0"])]
    Scale(services::ScaleArgs),
    /// List where a service's tasks are reached
    #[command(after_help = examples!["muster peers 12", "muster peers --group count --json    # inside a service"])]
    Peers(services::PeersArgs),
    /// List the queues, with what each holds and is entitled to
    #[command(after_help = examples!["muster queues", "muster queues --json"])]
    Queues(Format),
    /// Make, change or remove a queue
    #[command(subcommand, after_help = examples!["muster queue set long --share 0.3", "muster queue remove long"])]
    Queue(queues::QueueCommand),
    /// Book capacity ahead of time, and change, delete or list what is booked
    #[command(subcommand, after_help = examples![
        "muster reservation create --count 8 --resource gpu=1 --duration 6h --deadline '2027-01-08 18:00'",
        "muster submit --reservation r-3f9c01d2a4b7 train.toml",
    ])]
    Reservation(reservations::ReservationCommand),
    /// Report what each user has held over a period
    #[command(after_help = examples![
        "muster usage",
        "muster usage --since 30d --user ada",
        "muster usage --since 2027-01-01 --until '2027-01-08 09:00' --queue long --json",
    ])]
    Usage(usage::UsageArgs),
    /// List what has happened and who did it, or follow it as it happens
    #[command(after_help = examples!["muster events -f", "muster events --job 12", "muster events --by ada --since 7d --json"])]
    Events(events::EventsArgs),
    /// Inside a gang: wait for all members, and print their roles, hosts and ports
    #[command(after_help = examples!["muster register | jq -r '.members[].host'"])]
    Register(member::RegisterArgs),
    /// Inside a gang: wait until all members have come this far
    #[command(after_help = examples!["muster barrier", "muster barrier loaded --role worker --timeout 5m"])]
    Barrier(member::BarrierArgs),
    /// Inside a gang: pass small values between the members
    #[command(subcommand, after_help = examples!["muster kv put seed 42", "muster kv get seed"])]
    Kv(member::KvCommand),
    /// Run a server and an agent on this machine
    #[command(after_help = examples!["muster up", "muster up --data /srv/muster --listen 10.0.0.1:7700 --cpus 8"])]
    Up(daemon::UpArgs),
    /// Run a server
    #[command(after_help = examples![
        "muster server --data /srv/muster --listen 10.0.0.1:7700",
        "muster server --data /srv/muster --listen 10.0.0.2:7700 --join - < invite.txt",
        "muster server --data /srv/muster    # a restart",
    ])]
    Server(daemon::ServerArgs),
    /// Run an agent, which makes this machine a node
    #[command(after_help = examples![
        "muster agent --data /var/lib/muster --join - < invite.txt",
        "muster agent --data /var/lib/muster    # a restart",
    ])]
    Agent(daemon::AgentArgs),
    /// Show the cluster at a glance
    #[command(after_help = examples!["muster status", "muster status --json"])]
    Status(Format),
    /// Serve the web dashboard on loopback, and print its address
    #[command(after_help = examples!["muster dashboard", "muster dashboard --listen 127.0.0.1:7780"])]
    Dashboard(dashboard::DashboardArgs),
    /// List the nodes
    #[command(after_help = examples!["muster nodes", "muster nodes --json"])]
    Nodes(Format),
    /// List the volunteers with the work that they have done, or show one's hosts
    #[command(after_help = examples!["muster volunteers", "muster volunteers ada --json"])]
    Volunteers(apps::VolunteersArgs),
    /// Publish, list, show or remove apps, of which each node runs the version that suits it best
    #[command(subcommand, after_help = examples![
        "muster app publish fold -- ./fold",
        "muster submit --app fold --volunteers --count 1000",
    ])]
    App(apps::AppCommand),
    /// Show, drain, resume or remove a node
    #[command(subcommand, after_help = examples!["muster node drain n1", "muster node resume n1"])]
    Node(cluster::NodeCommand),
    /// Check the cluster file, remove a server, take a backup or replace the certificate authority
    #[command(subcommand, after_help = examples!["muster cluster check"])]
    Cluster(cluster::ClusterCommand),
    /// Print an invite for a user, a volunteer, agents or servers
    #[command(subcommand, after_help = examples!["muster invite user ada", "muster invite agent"])]
    Invite(access::InviteCommand),
    /// Exchange an invite for a token, and save it with the cluster file
    #[command(after_help = examples!["muster login muster-invite-...", "muster login - < invite.txt"])]
    Login(access::LoginArgs),
    /// List the users, with what each holds and is guaranteed
    #[command(after_help = examples!["muster users"])]
    Users(Format),
    /// Change or remove a user
    #[command(subcommand, after_help = examples!["muster user set ada --admin true", "muster user remove ada"])]
    User(access::UserCommand),
    /// List your tokens, or as an admin all tokens and open invites
    #[command(after_help = examples!["muster tokens"])]
    Tokens(Format),
    /// Make a token for a scraper, or revoke a token or an invite
    #[command(subcommand, after_help = examples!["muster token revoke 4"])]
    Token(access::TokenCommand),
    /// Replay a workload log through the scheduler, in virtual time and with no cluster
    #[command(after_help = examples!["muster simulate site.swf", "muster simulate site.swf --policy easy --json"])]
    Simulate(simulate::SimulateArgs),
    /// Serve the API to the program that started this, on a private socket; the Python package runs it
    #[command(hide = true, after_help = examples!["muster proxy", "muster proxy --embedded --cpus 4"])]
    Proxy(crate::proxy::ProxyArgs),
    /// Stand in for Slurm's commands
    #[command(subcommand, after_help = examples!["muster slurm install ~/.local/bin"])]
    Slurm(slurm::SlurmCommand),
    /// Print a shell's completion script
    #[command(after_help = examples![
        "source <(muster completions bash)",
        "muster completions fish > ~/.config/fish/completions/muster.fish",
    ])]
    Completions {
        /// The shell
        shell: Shell,
    },
}

impl Cli {
    /// Carries out the command.
    pub fn execute(self) -> Outcome {
        let target = &self.target;
        match self.command {
            Command::Run(args) => args.run(target),
            Command::Submit(args) => as_client(|| args.run(target)),
            Command::Shell(args) => as_client(|| args.run(target)),
            Command::Exec(args) => as_client(|| args.run(target)),
            Command::Jobs(args) => as_client(|| args.run(target)),
            Command::Job(args) => as_client(|| args.run(target)),
            Command::Why(args) => as_client(|| args.run(target)),
            Command::Tasks(args) => as_client(|| args.run(target)),
            Command::Logs(args) => as_client(|| args.run(target)),
            Command::Fetch(args) => as_client(|| args.run(target)),
            Command::Wait(args) => as_client(|| args.run(target)),
            Command::Cancel(jobs) => as_client(|| jobs.cancel(target)),
            Command::Signal(args) => as_client(|| args.run(target)),
            Command::Requeue(tasks) => as_client(|| tasks.requeue(target)),
            Command::Retry(args) => as_client(|| args.run(target)),
            Command::Hold(jobs) => as_client(|| changes::hold(target, jobs)),
            Command::Release(args) => as_client(|| args.run(target)),
            Command::Change(args) => as_client(|| args.run(target)),
            Command::Scale(args) => as_client(|| args.run(target)),
            Command::Peers(args) => as_client(|| args.run(target)),
            Command::Queues(format) => as_client(|| queues::list(target, format)),
            Command::Queue(command) => as_client(|| command.run(target)),
            Command::Reservation(command) => as_client(|| command.run(target)),
            Command::Usage(args) => as_client(|| args.run(target)),
            Command::Events(args) => as_client(|| args.run(target)),
            Command::Register(args) => args.run(),
            Command::Barrier(args) => args.run(),
            Command::Kv(command) => command.run(),
            Command::Up(args) => as_logging_daemon(args.log, Threads::One, || args.run()),
            Command::Server(args) => as_logging_daemon(args.log, Threads::Two, || args.run()),
            Command::Agent(args) => as_logging_daemon(args.log, Threads::One, || args.run()),
            Command::Status(format) => as_client(|| cluster::status(target, format)),
            Command::Dashboard(args) => as_client(|| async { args.run(target.client()?).await }),
            Command::Nodes(format) => as_client(|| cluster::nodes(target, format)),
            Command::Volunteers(args) => as_client(|| args.run(target)),
            Command::App(command) => as_client(|| command.run(target)),
            Command::Node(command) => as_client(|| command.run(target)),
            Command::Cluster(command) => as_client(|| command.run(target)),
            Command::Invite(command) => as_client(|| command.run(target)),
            Command::Login(args) => as_client(|| args.run(target)),
            Command::Users(format) => as_client(|| access::users(target, format)),
            Command::User(command) => as_client(|| command.run(target)),
            Command::Tokens(format) => as_client(|| access::tokens(target, format)),
            Command::Token(command) => as_client(|| command.run(target)),
            Command::Simulate(args) => args.run(),
            Command::Proxy(args) => args.run(target),
            Command::Slurm(command) => command.run(),
            Command::Completions { shell } => completions(shell),
        }
    }
}

fn completions(shell: Shell) -> Outcome {
    // Through a buffer, since the generator panics on a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "muster", &mut script);
    show::print(script)?;
    DONE
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_command_is_well_formed_and_has_examples() {
        fn check(command: &clap::Command) {
            assert!(command.get_about().is_some() && command.get_after_help().is_some(), "{command}");
            command.get_subcommands().filter(|command| command.get_name() != "help").for_each(check);
        }
        let mut root = Cli::command();
        root.build();
        check(&root);
    }
}
