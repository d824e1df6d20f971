//! Users, invites and tokens.

use std::collections::HashMap;

use axum::{Extension, http::StatusCode};
use muster_client::random;
use muster_ledger::{Command, Credential, Holder, Ledger, Mandate, Reply};
use muster_model::{
    CredentialId, Digest, Invite, Resources, Secret, Span, Timestamp, Token, UserId,
    api::{
        self, CredentialView, Identity, InviteRequest, Invited, LoginRequest, Problem, ProblemCode, Role,
        UserChange, UserView,
    },
    check_name,
};

use super::{
    Answer, Shared,
    caller::{Admin, Caller, Guest, Member, kind_of},
    extract::{Json, Path, invalid},
};
use crate::context::Context;

const INVITE_LIFETIME: Span = Span::seconds(86_400);

fn role_of(admin: bool) -> Role {
    if admin { Role::Admin } else { Role::User }
}

/// The role and the user's name that a credential stands for.
fn describe(ledger: &Ledger, holder: &Holder) -> (Role, Option<String>) {
    match holder {
        Holder::User(id) => ledger
            .access()
            .user(*id)
            .map_or((Role::User, None), |user| (role_of(user.admin), Some(user.name.clone()))),
        Holder::Agent(Mandate::Volunteer(id)) => {
            (Role::Volunteer, ledger.volunteer(*id).map(|volunteer| volunteer.name.clone()))
        }
        Holder::Scraper(name) => (Role::Scraper, Some(name.clone())),
        other => (kind_of(other), None),
    }
}

/// Show who the caller is
#[utoipa::path(get, path = "/v1/identity", tag = "access", responses((status = OK, description = "The caller", body = Identity)))]
pub(super) async fn identity(
    context: Shared,
    Extension(caller): Extension<Caller>,
) -> Answer<Json<Identity>> {
    let (role, user) = match caller {
        Caller::Member(member) => {
            (role_of(member.admin), describe(&context.replica.read().ledger, &Holder::User(member.id)).1)
        }
        Caller::Agent(agent) => {
            let ledger = &context.replica.read().ledger;
            ledger
                .access()
                .credential(&agent.0)
                .map_or((Role::Agent, None), |it| describe(ledger, &it.holder))
        }
        Caller::Server(_) => (Role::Server, None),
        Caller::Scraper => (Role::Scraper, None),
        Caller::Guest(_) => {
            return Err(ProblemCode::Forbidden.because("an invite is good only for logging in").into());
        }
    };
    Ok(Json(Identity { role, user, connection: context.connection() }))
}

/// Make an invite
#[utoipa::path(
    post, path = "/v1/invites", tag = "access", request_body = InviteRequest,
    responses((status = OK, description = "The invite", body = Invited))
)]
pub(super) async fn invite(
    context: Shared,
    Admin(issuer): Admin,
    Json(request): Json<InviteRequest>,
) -> Answer<Json<Invited>> {
    let guest = match request.guest {
        api::Guest::User { name, account, admin } => {
            check_name("user", &name).map_err(invalid)?;
            check_account(account.as_deref())?;
            muster_ledger::Guest::User { name, account, admin }
        }
        api::Guest::Agent { users } => muster_ledger::Guest::Agent(users),
        api::Guest::Volunteer { name } => {
            check_name("volunteer", &name).map_err(invalid)?;
            muster_ledger::Guest::Volunteer(name)
        }
        api::Guest::Server { no_vote } => muster_ledger::Guest::Server(!no_vote),
    };
    match request.expires_in.unwrap_or(INVITE_LIFETIME) {
        Span(0) => Err(invalid("an invite must be good for more than 0s").into()),
        lifetime => Ok(Json(make_invite(&context, issuer, guest, lifetime).await?)),
    }
}

fn check_account(account: Option<&str>) -> Result<(), Problem> {
    account.map_or(Ok(()), |account| check_name("Unix account", account).map_err(invalid))
}

pub(crate) async fn make_invite(
    context: &Context,
    issuer: UserId,
    guest: muster_ledger::Guest,
    lifetime: Span,
) -> Result<Invited, Problem> {
    let pass = Token { authority: context.keyring.trusted(), secret: Secret(random()) };
    match context
        .commit_for(issuer, Command::Invite { issuer, pass: pass.secret.digest(), guest, lifetime })
        .await?
    {
        Reply::Invited(id, expires) => {
            Ok(Invited { id, invite: Invite { connection: context.connection(), pass }, expires })
        }
        other => unreachable!("an invite was answered with {other:?}"),
    }
}

/// Exchange an invite for a token
#[utoipa::path(
    post, path = "/v1/login", tag = "access", request_body = LoginRequest,
    responses((status = OK, description = "Who the token's holder is", body = Identity))
)]
pub(super) async fn login(
    context: Shared,
    guest: Guest,
    Json(request): Json<LoginRequest>,
) -> Answer<Json<Identity>> {
    if guest.role != request.role && (guest.role, request.role) != (Role::Volunteer, Role::Agent) {
        let usage = match guest.role {
            Role::Agent | Role::Volunteer => "an agent: use it with `muster agent --join`",
            Role::Scraper => "a scraper",
            Role::Server => "a server: use it with `muster server --join`",
            Role::User | Role::Admin => "a user: use it with `muster login`",
        };
        return Err(invalid(format!("this invite is for {usage}")).into());
    }
    let token = request.token.secret.digest();
    context.commit(Command::Redeem { pass: guest.pass, token }).await?;
    let connection = context.connection();
    let ledger = &context.replica.read().ledger;
    let credential = ledger
        .access()
        .credential(&token)
        .ok_or_else(|| ProblemCode::Unauthenticated.because("the token was revoked"))?;
    let (role, user) = describe(ledger, &credential.holder);
    Ok(Json(Identity { role, user, connection }))
}

/// `sees_all_of` says whose accounts and tokens the caller may know.
fn user_views(
    ledger: &Ledger,
    now: Timestamp,
    sees_all_of: impl Fn(UserId) -> bool,
) -> impl Iterator<Item = UserView> {
    let mut tokens = HashMap::<UserId, u32>::new();
    for (_, credential) in ledger.access().credentials() {
        if let Credential { holder: Holder::User(id), invitation: None, .. } = credential {
            *tokens.entry(*id).or_default() += 1;
        }
    }
    ledger.access().users().map(move |(id, user)| UserView {
        name: user.name.clone(),
        role: role_of(user.admin),
        account: sees_all_of(id).then(|| user.account.clone()),
        tokens: sees_all_of(id).then(|| tokens.get(&id).copied().unwrap_or(0)),
        jobs: ledger.live_jobs_of(id),
        guarantee: user.guarantee.clone(),
        held: ledger.accounts_of(id).fold(Resources::default(), |sum, (_, it)| sum + &it.holding.held),
        usage_share: muster_scheduler::usage_share(ledger, id, now),
    })
}

/// List users
#[utoipa::path(get, path = "/v1/users", tag = "access", responses((status = OK, description = "Oldest first", body = Vec<UserView>)))]
pub(super) async fn users(context: Shared, caller: Member) -> Json<Vec<UserView>> {
    let now = context.now();
    Json(user_views(&context.replica.read().ledger, now, |user| caller.speaks_for(user)).collect())
}

/// Change a user
#[utoipa::path(
    patch, path = "/v1/users/{name}", tag = "access", params(("name" = String, Path)), request_body = UserChange,
    responses((status = OK, description = "The user", body = UserView))
)]
pub(super) async fn change_user(
    context: Shared,
    Admin(by): Admin,
    Path(name): Path<String>,
    Json(UserChange { admin, account, guarantee }): Json<UserChange>,
) -> Answer<Json<UserView>> {
    check_account(account.as_deref())?;
    let user = context.replica.read().ledger.access().user_named(&name)?;
    context.commit_for(by, Command::ChangeUser { user, admin, account, guarantee }).await?;
    let now = context.now();
    let changed = user_views(&context.replica.read().ledger, now, |_| true).find(|user| user.name == name);
    Ok(Json(changed.ok_or_else(|| ProblemCode::NotFound.because("the user was removed"))?))
}

/// Remove a user
///
/// Their tokens and invites are revoked, and their jobs cancelled.
#[utoipa::path(
    delete, path = "/v1/users/{name}", tag = "access", params(("name" = String, Path)),
    responses((status = NO_CONTENT, description = "Removed"))
)]
pub(super) async fn remove_user(
    context: Shared,
    Admin(by): Admin,
    Path(name): Path<String>,
) -> Answer<StatusCode> {
    let user = context.replica.read().ledger.access().user_named(&name)?;
    context.commit_for(by, Command::RemoveUser(user)).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// What the caller may see and revoke: their own tokens, or for an admin all tokens and open invites.
fn credentials_of(ledger: &Ledger, caller: Member) -> impl Iterator<Item = (&Digest, &Credential)> {
    let now = ledger.time().max(std::time::SystemTime::now().into());
    ledger.access().credentials().filter(move |(_, credential)| match &credential.invitation {
        Some(invitation) => caller.admin && !invitation.spent && invitation.expires > now,
        // A job has no business with its owner's tokens.
        None => caller.admin || (caller.token.is_some() && credential.holder == Holder::User(caller.id)),
    })
}

/// List the caller's tokens, or for an admin all tokens and open invites
#[utoipa::path(get, path = "/v1/tokens", tag = "access", responses((status = OK, description = "Oldest first", body = Vec<CredentialView>)))]
pub(super) async fn tokens(context: Shared, caller: Member) -> Json<Vec<CredentialView>> {
    let ledger = &context.replica.read().ledger;
    let views = credentials_of(ledger, caller).map(|(secret, credential)| {
        let (role, user) = describe(ledger, &credential.holder);
        CredentialView {
            id: credential.id,
            role,
            holder: user.or_else(|| match credential.holder {
                Holder::Server { id, .. } => Some(ledger.servers().get(&id?)?.address.to_string()),
                _ => Some(ledger.node(ledger.node_with_token(secret)?)?.name().into()),
            }),
            created: credential.created,
            expires: credential.invitation.as_ref().map(|invitation| invitation.expires),
            current: caller.token == Some(*secret),
        }
    });
    let mut views: Vec<_> = views.collect();
    views.sort_by_key(|view| view.id);
    Json(views)
}

/// Revoke a token or an invite
///
/// Revoking an agent's token removes its node.
#[utoipa::path(
    delete, path = "/v1/tokens/{id}", tag = "access", params(("id" = CredentialId, Path)),
    responses((status = NO_CONTENT, description = "Revoked"))
)]
pub(super) async fn revoke(
    context: Shared,
    caller: Member,
    Path(id): Path<CredentialId>,
) -> Answer<StatusCode> {
    if !credentials_of(&context.replica.read().ledger, caller).any(|(_, credential)| credential.id == id) {
        return Err(ProblemCode::NotFound
            .because(format!("there is no token or invite {id} that you may revoke"))
            .into());
    }
    context.commit_for(caller.id, Command::Revoke(id)).await?;
    Ok(StatusCode::NO_CONTENT)
}
