//! Who is calling. A route says whom it admits by which of these it takes.

use axum::{
    extract::FromRequestParts,
    http::{HeaderMap, header::AUTHORIZATION, request::Parts},
};
use muster_ledger::{Holder, Ledger, Mandate};
use muster_model::{
    Digest, JobId, Ticket, Token, UserId,
    api::{Problem, ProblemCode, Role},
};

use super::extract::Failure;
use crate::turns::Party;

/// Anyone with a valid token or invite.
#[derive(Clone, Copy, Debug)]
pub(super) enum Caller {
    Member(Member),
    Agent(Agent),
    Server(Server),
    Guest(Guest),
    /// A reader of metrics, which the gate lets no further.
    Scraper,
}

/// A user, admin or not.
#[derive(Clone, Copy, Debug)]
pub(super) struct Member {
    pub id: UserId,
    pub admin: bool,
    /// The digest of the token used, unless the call comes from inside a job.
    pub token: Option<Digest>,
}

/// An admin.
pub(super) struct Admin(pub UserId);

/// An agent, by the digest of its token.
#[derive(Clone, Copy, Debug)]
pub(super) struct Agent(pub Digest);

/// Another server.
#[derive(Clone, Copy, Debug)]
pub(super) struct Server {
    pub token: Digest,
    pub may_vote: bool,
}

/// The holder of an invite, by the digest of its pass.
#[derive(Clone, Copy, Debug)]
pub(super) struct Guest {
    pub pass: Digest,
    /// A user, an agent or a server.
    pub role: Role,
}

/// A connection that an agent has opened for a process of one of its attempts.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Tunnel {
    pub(super) agent: Digest,
    pub(super) ticket: Ticket,
}

/// Whether a credential is a user's, an agent's or a server's.
pub(super) fn kind_of(holder: &Holder) -> Role {
    match holder {
        Holder::User(_) => Role::User,
        Holder::Agent(Mandate::Volunteer(_)) => Role::Volunteer,
        Holder::Agent(_) => Role::Agent,
        Holder::Server { .. } => Role::Server,
        Holder::Scraper(_) => Role::Scraper,
    }
}

impl Caller {
    pub fn identify(ledger: &Ledger, headers: &HeaderMap, tunnel: Option<Tunnel>) -> Result<Self, Problem> {
        if let Some(tunnel) = tunnel {
            return tunnel.owner(ledger).map(Self::Member);
        }
        let refuse = |why: &str| ProblemCode::Unauthenticated.because(why);
        let bearer = headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
        let (_, text) = bearer
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
            .ok_or_else(|| refuse("send a token, as `Authorization: Bearer TOKEN`"))?;
        let secret = text.parse::<Token>().map_err(|fault| refuse(&fault.0))?.secret.digest();
        let credential = ledger.access().credential(&secret);
        let credential = credential
            .ok_or_else(|| refuse("this token or invite was revoked, has expired, or was never valid"))?;
        Ok(match (&credential.invitation, &credential.holder) {
            (Some(_), holder) => Self::Guest(Guest { pass: secret, role: kind_of(holder) }),
            (None, &Holder::Server { votes, .. }) => Self::Server(Server { token: secret, may_vote: votes }),
            (None, Holder::Agent(_)) => Self::Agent(Agent(secret)),
            (None, Holder::Scraper(_)) => Self::Scraper,
            (None, &Holder::User(id)) => {
                let admin = ledger.access().user(id).is_some_and(|user| user.admin);
                Self::Member(Member { id, admin, token: Some(secret) })
            }
        })
    }

    /// Whose share of the server the caller's requests come out of.
    pub fn party(self, ledger: &Ledger) -> Party {
        match self {
            Self::Member(user) => Party::User(user.id),
            Self::Scraper => Party::Scrapers,
            Self::Server(server) => Party::Holder(server.token),
            Self::Agent(Agent(secret)) | Self::Guest(Guest { pass: secret, .. }) => {
                match ledger.access().credential(&secret).map(|credential| &credential.holder) {
                    Some(&Holder::Agent(Mandate::Volunteer(owner))) => Party::Volunteer(owner),
                    _ => Party::Holder(secret),
                }
            }
        }
    }
}

impl Tunnel {
    /// The owner of the attempt, while it lasts. Never as an admin, or any node that ran an admin's
    /// job could take the cluster over.
    pub(super) fn owner(self, ledger: &Ledger) -> Result<Member, Problem> {
        let node = ledger.node_with_token(&self.agent);
        if node.is_some_and(|node| node.is_host()) {
            return Err(
                ProblemCode::Forbidden.because("a task on a volunteer's host cannot call the cluster")
            );
        }
        let job = node.and_then(|node| ledger.node(node)?.job_of(self.ticket));
        let owner = job.and_then(|job| ledger.owner_of(job).ok());
        let id = owner.filter(|&id| ledger.access().user(id).is_some_and(|user| !user.removed));
        let id = id.ok_or_else(|| {
            ProblemCode::Unauthenticated.because("the task that this call comes from has ended")
        })?;
        Ok(Member { id, admin: false, token: None })
    }
}

impl Member {
    /// Whether the caller may change a job of `owner`'s, and see what it runs and wrote.
    pub fn speaks_for(self, owner: UserId) -> bool {
        self.admin || self.id == owner
    }

    /// The same caller with the rights that they have now, for an answer that has been held for long.
    pub fn as_of_now(self, ledger: &Ledger) -> Result<Self, Problem> {
        let has_token = self.token.is_none_or(|token| ledger.access().credential(&token).is_some());
        let user = ledger.access().user(self.id).filter(|user| has_token && !user.removed);
        let user = user.ok_or_else(|| ProblemCode::Unauthenticated.because("this token was revoked"))?;
        Ok(Self { admin: self.admin && user.admin, ..self })
    }

    pub fn must_own(self, ledger: &Ledger, job: JobId) -> Result<(), Problem> {
        match self.speaks_for(ledger.owner_of(job)?) {
            true => Ok(()),
            false => Err(ProblemCode::Forbidden.because(format!("job {job} is another user's"))),
        }
    }
}

/// Lets a route take `$name`, which admits the callers that match `$pattern`.
macro_rules! admits {
    ($name:ty, $pattern:pat => $value:expr, $refusal:literal) => {
        impl<S: Send + Sync> FromRequestParts<S> for $name {
            type Rejection = Failure;

            async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Failure> {
                match parts.extensions.get::<Caller>().copied() {
                    Some($pattern) => Ok($value),
                    _ => Err(ProblemCode::Forbidden.because($refusal).into()),
                }
            }
        }
    };
}

admits!(Member, Caller::Member(member) => member, "only a user may do this");
admits!(Admin, Caller::Member(Member { id, admin: true, .. }) => Admin(id), "only an admin may do this, and not from inside a job");
admits!(Agent, Caller::Agent(agent) => agent, "only an agent may do this");
admits!(Server, Caller::Server(server) => server, "only a server may do this");
admits!(Guest, Caller::Guest(guest) => guest, "this takes an invite, not a token");
