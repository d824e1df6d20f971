//! `scontrol`.

mod change;
mod show;

use std::ffi::OsString;

use anyhow::Context;
use muster_client::Client;

use crate::{
    DONE, Outcome,
    allocation::only_this_cluster,
    options::{Operands, Options, Syntax, keyword, version},
    terminal::print,
};

const OPTIONS: Options = Options {
    honoured: &[
        ("o|oneliner", "One line for each record"),
        ("M|clusters|cluster=NAME", "Only `muster` or `all`"),
        ("a|all", "No partition is hidden"),
    ],
    ignored: "d|details federation F|future hide local Q|quiet sibling v|verbose",
    refused: "json u|uid= yaml",
};

const USAGE: &str = "[OPTIONS] COMMAND

  show job|node|partition [NAME]
  show config
  show hostnames|hostlist|hostlistsorted [HOSTS]
  hold|uhold|release|requeue|requeuehold JOBS
  update JobId=ID [TimeLimit=[+|-]LIMIT] [JobName=] [Partition=] [Priority=] [Nice=]
         [MinMemoryNode=] [ArrayTaskThrottle=]
  update NodeName=HOSTS State=DRAIN|RESUME
  ping";

const COMMANDS: &[&str] =
    &["hold", "ping", "release", "requeue", "requeuehold", "show", "uhold", "update", "version"];

pub async fn run(words: Vec<OsString>) -> Outcome {
    let given = Syntax::new(USAGE, &[&OPTIONS]).parse(words, Operands::Anywhere)?;
    only_this_cluster(&given)?;
    given.mention_ignored();
    let words = Vec::from_iter(given.operands.iter().map(|word| word.to_string_lossy().into_owned()));
    let (command, rest) = words.split_first().context("give a command; scontrol --help lists them")?;
    // Slurm takes any start of `requeue` for that, and not for `requeuehold`.
    let is_requeue = command.len() >= "req".len() && "requeue".starts_with(&command.to_lowercase());
    match if is_requeue { "requeue" } else { keyword(command, COMMANDS)? } {
        "show" => print(show::show(rest, given.has("oneliner")).await?)?,
        "version" => print(version())?,
        "ping" => {
            print(format!("Slurmctld(primary) at {} is UP\n", Client::find(None)?.status().await?.leader))?
        }
        "update" => change::update(rest, &Client::find(None)?).await?,
        verb => return change::each_job(verb, rest, &Client::find(None)?).await,
    }
    DONE
}
