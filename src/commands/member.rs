//! What the members of a gang call: `muster register`, `muster barrier` and `muster kv`.

use std::{
    ffi::OsString,
    io::{self, Read},
};

use anyhow::Context;
use clap::{Args, Subcommand};
use muster_client::Member;
use muster_model::{
    OsText, Span,
    gang::member::{DEFAULT_BARRIER, Operation, Request, Response},
    limits,
};

use super::examples;
use crate::{
    exit::{BadInput, DONE, Outcome},
    show,
};

#[derive(Args)]
pub struct Patience {
    /// Fail after this long [default: wait while the gang lasts]
    #[arg(long, value_name = "DURATION")]
    timeout: Option<Span>,
}

#[derive(Args)]
pub struct RegisterArgs {
    #[command(flatten)]
    patience: Patience,
    /// Print JSON, as is done anyway
    #[arg(long)]
    json: bool,
}

#[derive(Args)]
pub struct BarrierArgs {
    /// The barrier, which can be used again and again
    #[arg(default_value = DEFAULT_BARRIER)]
    name: String,
    /// Wait only for the members that hold this role
    #[arg(long)]
    role: Option<String>,
    /// Which use of the barrier this is, from 1; a repeat counts once [default: the next]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    round: Option<u64>,
    #[command(flatten)]
    patience: Patience,
}

#[derive(Subcommand)]
pub enum KvCommand {
    /// Set a key, once, for the whole gang
    #[command(after_help = examples!["muster kv put seed 42", "muster kv put nccl-id < id.bin"])]
    Put {
        /// The key
        key: String,
        /// The value [default: standard input]
        #[arg(allow_negative_numbers = true)]
        value: Option<OsString>,
        #[command(flatten)]
        patience: Patience,
    },
    /// Wait for a key to be set, and print its value unchanged
    #[command(after_help = examples!["seed=$(muster kv get seed --timeout 1m)"])]
    Get {
        /// The key
        key: String,
        #[command(flatten)]
        patience: Patience,
        /// Print JSON, with bytes that are not UTF-8 in base64
        #[arg(long)]
        json: bool,
    },
}

impl RegisterArgs {
    pub fn run(self) -> Outcome {
        let table = member("register")?.ask(self.patience.request(Operation::Register))?;
        show::print(serde_json::to_string(&table)? + "\n")?;
        DONE
    }
}

impl BarrierArgs {
    pub fn run(self) -> Outcome {
        let Self { name, role, round, patience } = self;
        member("barrier")?.arrive(Request {
            name: Some(name),
            role,
            round,
            ..patience.request(Operation::Barrier)
        })?;
        DONE
    }
}

impl KvCommand {
    pub fn run(self) -> Outcome {
        let mut member = member("kv")?;
        let is_json = matches!(self, Self::Get { json: true, .. });
        let request = match self {
            Self::Put { key, value, patience } => {
                let value = value.map_or_else(read_value, |value| Ok(value.into()))?;
                Request { key: Some(key), value: Some(value), ..patience.request(Operation::Put) }
            }
            Self::Get { key, patience, .. } => Request { key: Some(key), ..patience.request(Operation::Get) },
        };
        match member.ask(request)? {
            response if is_json => show::print(serde_json::to_string(&response)? + "\n")?,
            Response::Value { value } => show::print(value.0)?,
            _ => return DONE,
        };
        DONE
    }
}

impl Patience {
    fn request(&self, op: Operation) -> Request {
        Request { op, timeout: self.timeout, ..Request::default() }
    }
}

fn member(command: &str) -> Result<Member, BadInput> {
    Member::find().ok_or_else(|| {
        BadInput(format!(
            "`muster {command}` is for the members of a gang, and this process is in no job: \
             call it from a job that is submitted with --gang"
        ))
    })
}

/// One byte past the limit is enough for the agent to refuse.
fn read_value() -> anyhow::Result<OsText> {
    let mut value = Vec::new();
    let mut input = io::stdin().take(limits::GANG_VALUE_BYTES as u64 + 1);
    input.read_to_end(&mut value).context("cannot read the value from standard input")?;
    Ok(OsText(value))
}
