//! `sacctmgr`, which only lists. Muster has users and no accounts, so that column is always empty, and
//! programs that check an account against it accept any.

use std::ffi::OsString;

use anyhow::{Result, bail, ensure};
use muster_client::Client;
use muster_model::api::{Role, UserView};

use crate::{
    CLUSTER_NAME, DONE, Outcome,
    options::{Operands, Options, Syntax, keyword},
    report::accounting::{self, Column},
    terminal::print,
};

const OPTIONS: Options = Options {
    honoured: &[
        ("n|noheader", "Print no heading"),
        ("p|parsable", "End each column with |"),
        ("P|parsable2", "Put | between the columns"),
        ("s|associations", "List users' associations"),
        ("r|readonly", "Nothing can be changed"),
        ("i|immediate", "Nothing is asked"),
    ],
    ignored: "Q|quiet v|verbose",
    refused: "",
};

const COLUMNS: &[Column] = &[
    ("Account", 10),
    ("Admin", 9),
    ("Cluster", 10),
    ("DefaultAccount", 10),
    ("Name", 10),
    ("Partition", 10),
    ("QOS", 20),
    ("User", 10),
];

fn value(column: &str, user: Option<&UserView>) -> String {
    match (column, user) {
        ("Cluster", _) => CLUSTER_NAME,
        ("User" | "Name", Some(user)) => &user.name,
        ("Admin", Some(user)) if user.role == Role::Admin => "Administrator",
        ("Admin", Some(_)) => "None",
        _ => "",
    }
    .into()
}

pub async fn run(words: Vec<OsString>) -> Outcome {
    let syntax = Syntax::new(
        "[OPTIONS] list user|association|account|cluster|qos [NAME] [format=FIELDS]",
        &[&OPTIONS],
    );
    let given = syntax.parse(words, Operands::Anywhere)?;
    given.mention_ignored();
    let words = Vec::from_iter(given.operands.iter().map(|word| word.to_string_lossy()));
    let [verb, entity, conditions @ ..] = &words[..] else {
        bail!("say what to list, as in `sacctmgr list user`")
    };
    ensure!(
        keyword(verb, &["list", "show"]).is_ok(),
        "{verb} is not supported by Muster; see `muster user --help`"
    );
    let entity = keyword(entity, &["accounts", "associations", "clusters", "qos", "users"])?;
    let mut format = match entity {
        "users" if !given.has("associations") => "User,DefaultAccount,Admin",
        "users" | "associations" => "Cluster,Account,User,Partition,QOS",
        "accounts" => "Account",
        "clusters" => "Cluster",
        _ => "Name",
    };
    let mut names = Vec::new();
    for condition in conditions.iter().filter(|word| keyword(word, &["where", "withassoc"]).is_err()) {
        let (key, value) = condition.split_once('=').unwrap_or(("users", condition));
        match keyword(key, &["format", "names", "users"])? {
            "format" => format = value,
            _ => names.extend(value.split(',')),
        }
    }
    let columns = format.split(',').map(|item| Ok(accounting::choose(item, COLUMNS, |&it| it)?.1));
    let columns: Vec<Column> = columns.collect::<Result<_>>()?;
    let users = Client::find(None)?.users().await?;
    let rows = match entity {
        "users" | "associations" => {
            users.iter().filter(|it| names.is_empty() || names.contains(&&*it.name)).map(Some).collect()
        }
        "clusters" => vec![None],
        _ => Vec::new(),
    };
    let rows = rows.into_iter().map(|user| Vec::from_iter(columns.iter().map(|(name, _)| value(name, user))));
    print(accounting::render(
        &given,
        &columns,
        rows.filter(|row| row.iter().any(|value| !value.is_empty())),
    ))?;
    DONE
}
