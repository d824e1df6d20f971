//! Who may use the cluster: `invite`, `login`, `users`, `user`, `tokens` and `token`.

use std::fs;

use clap::{ArgGroup, Args, Subcommand};
use muster_client::{Client, Error, configuration_folder};
use muster_model::{
    Address, CredentialId, Resources, Span,
    api::{Guest, InviteRequest, Role, UserChange},
};

use super::{Target, examples};
use crate::{
    exit::{BadInput, DONE, Outcome},
    invite,
    show::{self, Format},
};

#[derive(Subcommand)]
#[command(defer = true)]
pub enum InviteCommand {
    /// Invite any number of agents
    #[command(after_help = examples![
        "muster invite agent | ssh n1 muster agent --data muster-data --join -",
        "muster invite agent --user ada --user bob --expires 1h",
    ])]
    Agent {
        /// Take only this user's jobs [default: everyone's if the agent is root, and otherwise yours]
        #[arg(long = "user", value_name = "NAME")]
        users: Vec<String>,
        #[command(flatten)]
        terms: Terms,
    },
    /// Invite any number of one volunteer's machines, which get only work marked for volunteers
    #[command(after_help = examples!["muster invite volunteer ada", "muster invite volunteer ada --expires 30d"])]
    Volunteer {
        /// The volunteer; a quorum needs results from different ones
        name: String,
        #[command(flatten)]
        terms: Terms,
    },
    /// Invite any number of servers; guard this invite, since a server holds the cluster's keys
    #[command(after_help = examples![
        "muster invite server | ssh s2 muster server --data muster-data --listen s2:7700 --join -",
    ])]
    Server {
        /// Admit only servers that do not vote, and so never hold the authority's key
        #[arg(long)]
        no_vote: bool,
        #[command(flatten)]
        terms: Terms,
    },
    /// Invite one login of a user, who is created if new
    #[command(after_help = examples!["muster invite user ada", "muster invite user ci --account builder"])]
    User {
        /// The user
        name: String,
        /// The Unix account that the user's tasks run as [default: NAME]
        #[arg(long)]
        account: Option<String>,
        /// Make the user an admin
        #[arg(long)]
        admin: bool,
        #[command(flatten)]
        terms: Terms,
    },
}

#[derive(Args)]
pub struct Terms {
    /// How long the invite is good for [default: 1d]
    #[arg(long, value_name = "DURATION")]
    expires: Option<Span>,
    #[command(flatten)]
    format: Format,
}

#[derive(Args)]
pub struct LoginArgs {
    /// An invite from `muster invite user`, or - to read it from stdin
    invite: String,
    #[command(flatten)]
    format: Format,
}

#[derive(Subcommand)]
#[command(defer = true)]
pub enum UserCommand {
    /// Change a user's guarantee, role or account
    #[command(
        group = ArgGroup::new("change").required(true).multiple(true),
        after_help = examples![
            "muster user set ada --guarantee cpus=8,memory=32G,gpu=1",
            "muster user set ada --admin true",
            "muster user set ci --account builder",
        ],
    )]
    Set {
        /// The user
        name: String,
        /// What the user is promised, even if that takes evicting others, as in cpus=8,memory=32G,gpu=1
        #[arg(long, value_name = "RESOURCES|none", group = "change")]
        guarantee: Option<Resources>,
        /// Whether the user is an admin
        #[arg(long, value_name = "true|false", group = "change", hide_possible_values = true)]
        admin: Option<bool>,
        /// The Unix account that the user's tasks run as
        #[arg(long, group = "change")]
        account: Option<String>,
        #[command(flatten)]
        format: Format,
    },
    /// Remove a user, revoke their tokens and cancel their jobs
    #[command(after_help = examples!["muster user remove ada"])]
    Remove {
        /// The user
        name: String,
    },
}

#[derive(Subcommand)]
#[command(defer = true)]
pub enum TokenCommand {
    /// Print a new token that reads /metrics and can do nothing else
    #[command(after_help = examples!["muster token scraper prometheus > muster.token"])]
    Scraper {
        /// What `muster tokens` calls its holder
        name: String,
        #[command(flatten)]
        format: Format,
    },
    /// Revoke a token or an invite
    #[command(after_help = examples!["muster token revoke 4"])]
    Revoke {
        /// Its id, from `muster tokens`
        id: CredentialId,
    },
}

pub async fn users(target: &Target, format: Format) -> Outcome {
    format.list(&target.client()?.users().await?, "no users")?;
    DONE
}

pub async fn tokens(target: &Target, format: Format) -> Outcome {
    format.list(&target.client()?.credentials().await?, "no tokens")?;
    DONE
}

impl InviteCommand {
    pub async fn run(self, target: &Target) -> Outcome {
        let (guest, terms) = match self {
            Self::Agent { users, terms } => (Guest::Agent { users }, terms),
            Self::Volunteer { name, terms } => (Guest::Volunteer { name }, terms),
            Self::Server { no_vote, terms } => (Guest::Server { no_vote }, terms),
            Self::User { name, account, admin, terms } => (Guest::User { name, account, admin }, terms),
        };
        let invited = target.client()?.invite(&InviteRequest { guest, expires_in: terms.expires }).await?;
        terms.format.print(&invited, || format!("{}\n", invited.invite))?;
        let is_loopback = |address: &Address| matches!(address, Address::Ip(it) if it.ip().is_loopback());
        if invited.invite.connection.addresses().iter().all(is_loopback) {
            show::note(
                "this invite works only on this machine, since the cluster's address is loopback; \
                 for others, restart the server with --listen 0.0.0.0:7700 and invite again",
            );
        }
        DONE
    }
}

impl LoginArgs {
    pub async fn run(self, target: &Target) -> Outcome {
        let invite = invite::read(&self.invite)?;
        let folder = configuration_folder()
            .ok_or(BadInput("there is no home folder to save a login in, so set XDG_CONFIG_HOME".into()))?;
        // An invite works once, so it is not spent until the token has somewhere to go.
        fs::create_dir_all(&folder).map_err(Error::file("create", &folder))?;
        let (token, identity) = Client::redeem(&invite, Role::User, target.connect_timeout()).await?;
        Client::save(&folder, &identity.connection, &token)?;
        let user = identity.user.as_deref().unwrap_or_default();
        let message =
            format!("logged in to {} as {user}; saved in {}", identity.connection, show::path(&folder));
        self.format.confirm(&identity, message)?;
        DONE
    }
}

impl UserCommand {
    pub async fn run(self, target: &Target) -> Outcome {
        let client = target.client()?;
        match self {
            Self::Set { name, guarantee, admin, account, format } => {
                let user = client.change_user(&name, &UserChange { admin, account, guarantee }).await?;
                let (role, account) = (user.role.as_str(), user.account.as_deref().unwrap_or_default());
                let guarantee = &user.guarantee;
                format.confirm(
                    &user,
                    format_args!(
                        "{name} has the role {role} and the account {account}, and is guaranteed {guarantee}"
                    ),
                )?;
            }
            Self::Remove { name } => {
                client.remove_user(&name).await?;
                show::note(format_args!("user {name} is removed"));
            }
        }
        DONE
    }
}

impl TokenCommand {
    pub async fn run(self, target: &Target) -> Outcome {
        match self {
            Self::Scraper { name, format } => {
                let issued = target.client()?.admit_scraper(name).await?;
                format.print(&issued, || format!("{}\n", issued.token))?;
            }
            Self::Revoke { id } => {
                target.client()?.revoke(id).await?;
                show::note(format_args!("token {id} is revoked"));
            }
        }
        DONE
    }
}
