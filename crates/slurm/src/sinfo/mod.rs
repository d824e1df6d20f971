//! `sinfo`. A partition is a queue, and every queue has every node.

mod fields;

use std::{collections::HashMap, env, ffi::OsString, rc::Rc};

use anyhow::{Result, ensure};
use muster_client::Client;
use muster_model::api::{NodeView, QueueView};

use self::fields::{FIELDS, SUMS};
use crate::{
    DONE, Outcome,
    allocation::only_this_cluster,
    options::{Given, Operands, Options, Syntax},
    report::{
        node,
        table::{self, Table},
    },
    terminal::print,
    values::{hostlist, moment},
};

const OPTIONS: Options = Options {
    honoured: &[
        ("p|partition=QUEUES", "Only these queues"),
        ("n|nodes=HOSTS", "Only these nodes"),
        ("t|states=STATES", "Only nodes in these states"),
        ("d|dead", "Only nodes that are not connected"),
        ("r|responding", "Only nodes that are"),
        ("R|list-reasons", "Only nodes that take no work, and why"),
        ("M|clusters|cluster=NAME", "Only `muster` or `all`"),
        ("a|all", "No partition is hidden"),
        ("e|exact", "Nodes share a line only if they agree, as is the default"),
        ("N|Node", "One line for each node"),
        ("s|summarize", "One line for each queue"),
        ("l|long", "Show more"),
        ("o|format=FORMAT", "Columns by letter, such as '%P %.6D'"),
        ("O|Format=FIELDS", "Columns by name, such as partition,nodes:6"),
        ("h|noheader", "Print no heading"),
        ("S|sort=LETTERS", "Sort by these columns"),
    ],
    ignored: "federation hide local noconvert v|verbose",
    refused: "i|iterate= json T|reservation yaml",
};

const VARIABLES: &str = "SINFO_PARTITION=partition SINFO_SORT=sort";

/// Some nodes in one queue.
struct Line {
    queue: Rc<QueueView>,
    nodes: Vec<Rc<NodeView>>,
}

fn columns(given: &Given) -> Result<Table<Line>> {
    let view = given.last_of(&["format", "Format"]).or(given.last_of(&["summarize", "Node", "list-reasons"]));
    let typed = view.and_then(|option| given.text(option)).unwrap_or_default();
    let preferred = env::var("SINFO_FORMAT").ok();
    let format = match (view, given.has("long")) {
        (Some("Format"), _) => return Table::of_names(&typed, FIELDS),
        (Some("format"), _) => &typed,
        (Some("summarize"), _) => "%#P %.5a %.10l %.16F %N",
        (Some("Node"), false) => "%#N  %.6D %.#P %6t",
        (Some("Node"), true) => "%#N  %.6D %.#P %.11T %4c %.8z %.6m %.8d %.6w %.8f %20E",
        (Some(_), false) => "%20E %9u %19H %N",
        (Some(_), true) => "%20E %12u %19H %6t %N",
        (None, false) => preferred.as_deref().unwrap_or("%#P %.5a %.10l %.6D %.6t %N"),
        (None, true) => "%#P %.5a %.10l %.10s %.4r %.8h %.10g %.6D %.11T %N",
    };
    Table::of_letters(format, FIELDS)
}

/// Whether a node is in the state that `word` names, as Slurm takes it.
fn is_in(word: &str, node: &NodeView) -> bool {
    let (short, long) = node::state(node);
    match word {
        "all" => true,
        "drain" => [node::DRAINING, node::DRAINED].contains(&(short, long)),
        "alloc" | "allocated" => node::load(node) != node::IDLE,
        "no_respond" => !node.connected,
        _ => word == short || word == long,
    }
}

async fn chosen_nodes(given: &Given, client: &Client) -> Result<Vec<Rc<NodeView>>> {
    let names = given.value("nodes", hostlist::expand)?;
    let states = Vec::from_iter(given.list("states").iter().map(|word| word.to_lowercase()));
    for word in &states {
        let is_known = node::STATES.iter().any(|&(short, long)| word == short || word == long);
        ensure!(
            is_known || word == "all" || word == "no_respond",
            "the node state {word} is not supported by Muster"
        );
    }
    let mut nodes = client.nodes().await?;
    nodes.retain(|node| {
        names.as_ref().is_none_or(|names| names.contains(&node.name))
            && (states.is_empty() || states.iter().any(|word| is_in(word, node)))
            && !given.has(if node.connected { "dead" } else { "responding" })
            && (!given.has("list-reasons") || node::reason(node).is_some())
    });
    nodes.sort_by(|one, other| hostlist::order(&one.name).cmp(&hostlist::order(&other.name)));
    Ok(nodes.into_iter().map(Rc::new).collect())
}

/// Joins the lines that agree in all that the table shows of each.
fn merged(lines: impl Iterator<Item = Line>, table: &Table<Line>) -> Vec<Line> {
    let (mut merged, mut places) = (Vec::<Line>::new(), HashMap::new());
    for line in lines {
        let facts = table.fields().filter(|field| !field.is_one_of(SUMS)).map(|field| (field.value)(&line));
        let place = *places.entry(Vec::from_iter(facts)).or_insert(merged.len());
        match merged.get_mut(place) {
            // Without a column for the queue, a node is counted once.
            Some(like) if Rc::ptr_eq(&like.queue, &line.queue) => like.nodes.extend(line.nodes),
            Some(_) => {}
            None => merged.push(line),
        }
    }
    merged
}

pub async fn run(words: Vec<OsString>) -> Outcome {
    let syntax = Syntax::new("[OPTIONS]", &[&OPTIONS]);
    let given =
        syntax.parse(words, Operands::Anywhere)?.without_operands()?.or(syntax.environment(VARIABLES)?);
    only_this_cluster(&given)?;
    given.mention_ignored();
    let (table, client) = (columns(&given)?, Client::find(None)?);
    let nodes = chosen_nodes(&given, &client).await?;
    let wanted = given.list("partition");
    let queues =
        client.queues().await?.into_iter().filter(|it| wanted.is_empty() || wanted.contains(&it.name));
    let queues = Vec::from_iter(queues.map(Rc::new));
    let line = |queue: &Rc<QueueView>, node: Option<&Rc<NodeView>>| Line {
        queue: queue.clone(),
        nodes: node.cloned().into_iter().collect(),
    };
    let lines = if given.has("Node") {
        nodes.iter().flat_map(|node| queues.iter().map(move |queue| line(queue, Some(node)))).collect()
    } else if nodes.is_empty() && !given.has("list-reasons") {
        queues.iter().map(|queue| line(queue, None)).collect()
    } else {
        merged(queues.iter().flat_map(|queue| nodes.iter().map(move |node| line(queue, Some(node)))), &table)
    };
    let mut rows = Vec::from_iter(&lines);
    given.value("sort", |order| table::sort(&mut rows, order, FIELDS))?;
    let has_heading = !given.has("noheader");
    if has_heading && given.has("long") {
        print(moment::heading())?;
    }
    print(table.render(rows.into_iter(), has_heading))?;
    DONE
}
