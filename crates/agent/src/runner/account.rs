//! The Unix account that a runner's tasks run as.

use std::{ffi::CString, io, path::PathBuf};

use nix::unistd::{Uid, User, initgroups, setgid, setuid};

use super::failure::Failure;
use crate::{
    output::{AccountOutput, OutputStore},
    protocol::orders::Setup,
};

pub struct Account {
    pub name: String,
    pub home: PathBuf,
    pub output: AccountOutput,
}

impl Account {
    /// Becomes the account of that `name` for good, or stays the agent's if there is none. After a
    /// failure the process is as privileged as before, and must start nothing.
    pub fn assume(name: Option<&str>, setup: &Setup) -> Result<Self, Failure> {
        let own = Uid::effective();
        let user = match name {
            Some(name) => Some(look_up(name)?),
            None => User::from_uid(own).ok().flatten(),
        };
        let uid = user.as_ref().map_or(own, |user| user.uid);
        let output = OutputStore(setup.output.as_os_str().into())
            .lend(name, uid.as_raw())
            .map_err(|error| Failure::of_node("make a folder for output", error))?;
        let Some(user) = user else {
            // Containers often run as a number that has no name.
            return Ok(Self { name: own.to_string(), home: "/".into(), output });
        };
        if uid != own {
            switch_to(&user).map_err(|error| Failure::of_node(running_as(&user.name), error))?;
        }
        Ok(Self { name: user.name, home: user.dir, output })
    }
}

fn look_up(name: &str) -> Result<User, Failure> {
    match User::from_name(name) {
        Ok(Some(user)) => Ok(user),
        Ok(None) => Err(Failure::impossible(running_as(name), "there is no such account")),
        Err(error) => Err(Failure::of_node(running_as(name), error)),
    }
}

fn switch_to(user: &User) -> io::Result<()> {
    initgroups(&CString::new(user.name.as_str())?, user.gid)?;
    setgid(user.gid)?;
    Ok(setuid(user.uid)?)
}

fn running_as(name: &str) -> String {
    format!("run as the account `{name}`")
}
