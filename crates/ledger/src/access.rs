//! Users, and the tokens and invites that prove who is calling.

use std::collections::{BTreeMap, BTreeSet};

use minicbor::{Decode, Encode};
use muster_model::{
    CredentialId, Digest, Resources, Timestamp, UserId, VolunteerId,
    api::{Problem, ProblemCode},
};

/// Everyone who may call the cluster.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct Access {
    /// By id, from 0. Removed users stay, so that no id is used twice.
    #[n(0)]
    pub(crate) users: Vec<User>,
    /// By the digest of their secret.
    #[n(1)]
    pub(crate) credentials: BTreeMap<Digest, Credential>,
    #[n(2)]
    credentials_made: u64,
}

/// A user.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct User {
    /// Unique among users who are not removed.
    #[n(0)]
    pub name: String,
    /// The Unix account that their tasks run as.
    #[n(1)]
    pub account: String,
    /// Whether they may manage the cluster.
    #[n(2)]
    pub admin: bool,
    /// Whether they were removed.
    #[n(3)]
    pub removed: bool,
    /// What their jobs may evict others' to hold.
    #[n(4)]
    pub guarantee: Resources,
}

/// A token or an invite.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Credential {
    /// What admins know it by.
    #[n(0)]
    pub id: CredentialId,
    /// When it was made.
    #[n(1)]
    pub created: Timestamp,
    /// Whom it makes its holder, or for an invite, the holder of the token that it is exchanged for.
    #[n(2)]
    pub holder: Holder,
    /// Present if it is an invite.
    #[n(3)]
    pub invitation: Option<Invitation>,
}

/// Who holds a token.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub enum Holder {
    /// A user.
    #[n(0)]
    User(#[n(0)] UserId),
    /// A node.
    #[n(1)]
    Agent(#[n(0)] Mandate),
    /// A server.
    #[n(2)]
    Server {
        /// Its id in Raft, once it has said.
        #[n(0)]
        id: Option<u64>,
        /// Whether it may vote, and so hold the authority's key.
        #[n(1)]
        votes: bool,
    },
    /// A reader of metrics, by its name.
    #[n(3)]
    Scraper(#[n(0)] String),
}

/// Whose jobs an agent may take.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub enum Mandate {
    /// Everyone's; but an agent that cannot switch accounts takes only its inviter's.
    #[n(0)]
    Everyone {
        /// The admin who invited it.
        #[n(0)]
        inviter: UserId,
    },
    /// These users', whatever the agent says of itself.
    #[n(1)]
    Only(#[n(0)] BTreeSet<UserId>),
    /// Those that are marked for volunteers, since it is this volunteer's.
    #[n(2)]
    Volunteer(#[n(0)] VolunteerId),
}

/// The terms of an invite.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Invitation {
    /// The admin who made it. It is good only while they are one.
    #[n(0)]
    pub issuer: UserId,
    /// When it stops working.
    #[n(1)]
    pub expires: Timestamp,
    /// Whether it was for one login, which has happened.
    #[n(2)]
    pub spent: bool,
    /// How many hosts it has admitted, if it is a volunteer's and has admitted any.
    #[n(3)]
    pub hosts: Option<u64>,
}

impl Mandate {
    /// The only users whose jobs an agent takes, unless it takes everyone's.
    pub(crate) fn users(&self, switches_accounts: bool) -> Option<BTreeSet<UserId>> {
        match self {
            Self::Everyone { .. } if switches_accounts => None,
            Self::Everyone { inviter } => Some([*inviter].into()),
            Self::Only(users) => Some(users.clone()),
            Self::Volunteer(_) => None,
        }
    }

    /// Whose host the agent is, unless it is the cluster's own.
    pub fn volunteer(&self) -> Option<VolunteerId> {
        if let Self::Volunteer(id) = self { Some(*id) } else { None }
    }
}

impl Access {
    /// The user with that id, removed or not.
    pub fn user(&self, id: UserId) -> Option<&User> {
        self.users.get(id.0 as usize)
    }

    /// The users who are not removed.
    pub fn users(&self) -> impl Iterator<Item = (UserId, &User)> {
        (0..).map(UserId).zip(&self.users).filter(|(_, user)| !user.removed)
    }

    /// The id of the user of that name.
    pub fn user_named(&self, name: &str) -> Result<UserId, Problem> {
        let found = self.users().find(|(_, user)| user.name == name);
        found
            .map(|(id, _)| id)
            .ok_or_else(|| ProblemCode::NotFound.because(format!("there is no user {name:?}")))
    }

    /// The token or invite whose secret has that digest.
    pub fn credential(&self, secret: &Digest) -> Option<&Credential> {
        self.credentials.get(secret)
    }

    /// Every token and invite, with the digest of its secret.
    pub fn credentials(&self) -> impl Iterator<Item = (&Digest, &Credential)> {
        self.credentials.iter()
    }

    pub(crate) fn present_user(&self, id: UserId) -> Result<&User, Problem> {
        self.user(id)
            .filter(|user| !user.removed)
            .ok_or_else(|| ProblemCode::NotFound.because("the user was removed"))
    }

    pub(crate) fn add_user(&mut self, name: String, account: String, admin: bool) -> UserId {
        self.users.push(User { name, account, admin, removed: false, guarantee: Resources::default() });
        UserId(self.users.len() as u32 - 1)
    }

    pub(crate) fn next_credential(&self) -> CredentialId {
        CredentialId(self.credentials_made + 1)
    }

    pub(crate) fn add_credential(
        &mut self,
        secret: Digest,
        created: Timestamp,
        holder: Holder,
        invitation: Option<Invitation>,
    ) -> CredentialId {
        let id = self.next_credential();
        self.credentials_made = id.0;
        self.credentials.insert(secret, Credential { id, created, holder, invitation });
        id
    }

    /// Refuses a change after which nobody could manage the cluster. `goes` picks the tokens that
    /// would no longer be an admin's.
    pub(crate) fn keep_an_admin(&self, goes: impl Fn(UserId, CredentialId) -> bool) -> Result<(), Problem> {
        let stays = |credential: &Credential| match credential.holder {
            Holder::User(id) if credential.invitation.is_none() => {
                self.user(id).is_some_and(|user| user.admin) && !goes(id, credential.id)
            }
            _ => false,
        };
        if self.credentials.values().any(stays) {
            return Ok(());
        }
        Err(ProblemCode::Conflict
            .because("that would leave no admin with a token; log another admin in first"))
    }
}
