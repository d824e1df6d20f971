//! Users, invites and tokens coming and going.

use muster_model::{
    CredentialId, Digest, Resources, Span, UserId,
    api::{Problem, ProblemCode},
    limits,
};

use crate::{Credential, Effects, Guest, Holder, Invitation, Ledger, Mandate};

impl Ledger {
    pub(super) fn invite(
        &mut self,
        issuer: UserId,
        pass: Digest,
        guest: Guest,
        lifetime: Span,
    ) -> Result<CredentialId, Problem> {
        let holder = match guest {
            Guest::User { name, account, admin } => Holder::User(match self.access().user_named(&name) {
                Ok(user) => self.change_standing(user, admin.then_some(true), account).map(|()| user)?,
                Err(_) => {
                    let account = account.unwrap_or_else(|| name.clone());
                    self.state.access.add_user(name, account, admin)
                }
            }),
            Guest::Volunteer(name) => Holder::Agent(Mandate::Volunteer(self.enrol(name)?)),
            Guest::Server(votes) => Holder::Server { id: None, votes },
            Guest::Agent(names) if names.is_empty() => Holder::Agent(Mandate::Everyone { inviter: issuer }),
            Guest::Agent(names) => {
                let users = names.iter().map(|name| self.access().user_named(name));
                Holder::Agent(Mandate::Only(users.collect::<Result<_, _>>()?))
            }
        };
        let now = self.time();
        // Clearing here bounds the expired invites by those that were once open together.
        self.withdraw_invites(|invitation| invitation.expires <= now);
        let invitation = Invitation { issuer, expires: now + lifetime, spent: false, hosts: None };
        Ok(self.state.access.add_credential(pass, now, holder, Some(invitation)))
    }

    fn withdraw_invites(&mut self, goes: impl Fn(&Invitation) -> bool) {
        self.state
            .access
            .credentials
            .retain(|_, credential| !credential.invitation.as_ref().is_some_and(&goes));
    }

    pub(super) fn redeem(&mut self, pass: Digest, token: Digest) -> Result<(), Problem> {
        let now = self.time();
        let refuse = |why: &str| {
            Err(ProblemCode::Unauthenticated.because(format!("this invite {why}; ask an admin for another")))
        };
        let Some(Credential { holder, invitation: Some(invitation), .. }) = self.access().credential(&pass)
        else {
            return refuse("has expired or was revoked");
        };
        match self.access().credential(&token) {
            Some(made) if made.holder == *holder && made.invitation.is_none() => return Ok(()),
            Some(_) => return Err(ProblemCode::Conflict.because("the token asked for is in use")),
            None if invitation.expires <= now => return refuse("has expired"),
            None if invitation.spent => return refuse("has been used, and is good for one login"),
            None if invitation.hosts >= Some(limits::HOSTS_PER_VOLUNTEER) => {
                return refuse(&format!(
                    "has admitted {} hosts, which is the limit",
                    limits::HOSTS_PER_VOLUNTEER
                ));
            }
            None => {}
        }
        let holder = holder.clone();
        let access = &mut *self.state.access;
        if let Some(Credential { invitation: Some(invitation), .. }) = access.credentials.get_mut(&pass) {
            invitation.spent = matches!(holder, Holder::User(_));
            // Such an invite may be public, and each token stays in the ledger whether a host uses it or not.
            if matches!(holder, Holder::Agent(Mandate::Volunteer(_))) {
                *invitation.hosts.get_or_insert(0) += 1;
            }
        }
        access.add_credential(token, now, holder, None);
        Ok(())
    }

    pub(super) fn admit_scraper(&mut self, token: Digest, name: String) -> Result<(), Problem> {
        if self.access().credential(&token).is_some() {
            return Err(ProblemCode::Conflict.because("the token asked for is in use"));
        }
        self.state.access.add_credential(token, self.state.time, Holder::Scraper(name), None);
        Ok(())
    }

    pub(super) fn revoke(&mut self, id: CredentialId, effects: &mut Effects) -> Result<(), Problem> {
        let Some((&secret, credential)) =
            self.access().credentials().find(|(_, credential)| credential.id == id)
        else {
            return Err(ProblemCode::NotFound.because(format!("there is no token or invite {id}")));
        };
        if let Holder::Server { id: Some(server), .. } = credential.holder
            && let Some(seat) = self.servers().get(&server)
        {
            let advice =
                format!("this is the token of a server; use `muster cluster remove {}`", seat.address);
            return Err(ProblemCode::Conflict.because(advice));
        }
        self.access().keep_an_admin(|_, token| token == id)?;
        if let Some(node) = self.node_with_token(&secret) {
            self.expel(node, "had its token revoked", effects);
        }
        self.state.access.credentials.remove(&secret);
        Ok(())
    }

    pub(super) fn change_user(
        &mut self,
        id: UserId,
        admin: Option<bool>,
        account: Option<String>,
        guarantee: Option<Resources>,
    ) -> Result<(), Problem> {
        guarantee
            .iter()
            .try_for_each(Resources::check)
            .map_err(|fault| ProblemCode::Invalid.because(fault))?;
        self.change_standing(id, admin, account)?;
        if let Some(guarantee) = guarantee {
            self.state.access.users[id.0 as usize].guarantee = guarantee;
        }
        Ok(())
    }

    fn change_standing(
        &mut self,
        id: UserId,
        admin: Option<bool>,
        account: Option<String>,
    ) -> Result<(), Problem> {
        let user = self.access().present_user(id)?;
        if account.as_ref().is_some_and(|account| *account != user.account) && self.live_jobs_of(id) > 0 {
            let name = &user.name;
            return Err(ProblemCode::Conflict
                .because(format!("{name} has unfinished jobs, so their account cannot change")));
        }
        if admin == Some(false) {
            self.access().keep_an_admin(|holder, _| holder == id)?;
            self.withdraw_invites(|invitation| invitation.issuer == id);
        }
        let user = &mut self.state.access.users[id.0 as usize];
        user.admin = admin.unwrap_or(user.admin);
        if let Some(account) = account {
            user.account = account;
        }
        Ok(())
    }

    pub(super) fn remove_user(&mut self, id: UserId, effects: &mut Effects) -> Result<(), Problem> {
        self.change_standing(id, Some(false), None)?;
        self.state.access.users[id.0 as usize].removed = true;
        self.state.access.credentials.retain(|_, credential| credential.holder != Holder::User(id));
        self.unbook_all_of(id, effects)?;
        let jobs: Vec<_> = self.jobs(..).filter(|job| job.owner == id).map(|job| job.id).collect();
        jobs.into_iter().try_for_each(|job| self.cancel(job, effects))
    }
}
