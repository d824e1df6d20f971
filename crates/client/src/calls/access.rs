//! The API's routes for users, invites and tokens.

use http::Method;
use muster_model::{
    CredentialId,
    api::{
        CredentialView, Identity, InviteRequest, Invited, IssuedToken, ScraperRequest, UserChange, UserView,
    },
};

use crate::{
    Client, Error,
    call::{Call, escape},
};

impl Client {
    /// Who the caller is.
    pub async fn identity(&self) -> Result<Identity, Error> {
        self.fetch(Call::new(Method::GET, "/v1/identity")).await
    }

    /// Makes an invite.
    pub async fn invite(&self, request: &InviteRequest) -> Result<Invited, Error> {
        self.fetch(Call::new(Method::POST, "/v1/invites").json(request)).await
    }

    /// Every user.
    pub async fn users(&self) -> Result<Vec<UserView>, Error> {
        self.fetch(Call::new(Method::GET, "/v1/users")).await
    }

    /// Changes a user.
    pub async fn change_user(&self, name: &str, change: &UserChange) -> Result<UserView, Error> {
        self.fetch(Call::new(Method::PATCH, format!("/v1/users/{}", escape(name))).json(change)).await
    }

    /// Removes a user: revokes their tokens and invites, and cancels their jobs.
    pub async fn remove_user(&self, name: &str) -> Result<(), Error> {
        self.send(&Call::new(Method::DELETE, format!("/v1/users/{}", escape(name)))).await.map(drop)
    }

    /// The caller's tokens, or for an admin every token and open invite.
    pub async fn credentials(&self) -> Result<Vec<CredentialView>, Error> {
        self.fetch(Call::new(Method::GET, "/v1/tokens")).await
    }

    /// Revokes a token or an invite.
    pub async fn revoke(&self, id: CredentialId) -> Result<(), Error> {
        self.send(&Call::new(Method::DELETE, format!("/v1/tokens/{id}"))).await.map(drop)
    }

    /// Makes a token that can only read `/metrics`.
    pub async fn admit_scraper(&self, name: String) -> Result<IssuedToken, Error> {
        self.fetch(Call::new(Method::POST, "/v1/scrapers").json(&ScraperRequest { name })).await
    }
}
