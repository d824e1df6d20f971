//! `sshare`, which programs turn to when `sacctmgr` names no account.

use std::ffi::OsString;

use anyhow::Result;
use muster_client::Client;
use muster_model::api::UserView;

use crate::{
    DONE, Outcome,
    options::{Operands, Options, Syntax},
    report::accounting::{self, Column},
    terminal::print,
};

const OPTIONS: Options = Options {
    honoured: &[
        ("u|users=NAMES", "These users, in place of you"),
        ("a|all", "Every user"),
        ("U|Users", "There are no accounts to leave out"),
        ("o|format=FIELDS", "Columns: Account, User and NormUsage"),
        ("n|noheader", "Print no heading"),
        ("p|parsable", "End each column with |"),
        ("P|parsable2", "Put | between the columns"),
    ],
    ignored: "l|long v|verbose",
    refused: "A|accounts= M|clusters= m|partition",
};

const COLUMNS: &[Column] = &[("Account", -20), ("User", 10), ("NormUsage", 11)];

fn value(column: &str, user: &UserView) -> String {
    match column {
        "User" => user.name.clone(),
        "NormUsage" => format!("{:.6}", user.usage_share),
        _ => String::new(),
    }
}

pub async fn run(words: Vec<OsString>) -> Outcome {
    let given = Syntax::new("[OPTIONS]", &[&OPTIONS]).parse(words, Operands::Anywhere)?.without_operands()?;
    given.mention_ignored();
    let choose = |item: &String| Ok(accounting::choose(item, COLUMNS, |&it| it)?.1);
    let chosen: Vec<Column> = given.list("format").iter().map(choose).collect::<Result<_>>()?;
    let columns = if chosen.is_empty() { COLUMNS } else { &chosen };
    let (client, mut names) = (Client::find(None)?, given.list("users"));
    if names.is_empty() {
        names.extend(client.identity().await?.user);
    }
    let users = client.users().await?.into_iter().filter(|it| given.has("all") || names.contains(&it.name));
    let rows = users.map(|user| Vec::from_iter(columns.iter().map(|(name, _)| value(name, &user))));
    // A line of spaces would be read as an account with an empty name.
    let rows = rows.filter(|row| row.iter().any(|value| !value.is_empty()));
    print(accounting::render(&given, columns, rows))?;
    DONE
}
