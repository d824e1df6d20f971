//! Which nodes a job may have: host lists, features and models of GPU, as labels that it requires.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail, ensure};
use muster_model::{Labels, NODE_LABEL, api::NodeView, satisfies};

use super::{Nodes, layout::Gres};
use crate::{options::Given, values::hostlist};

/// The label in which a node tells the model of its GPUs.
pub const GPU_MODEL: &str = "gpu_model";

pub struct Placement {
    pub requires: Labels,
    /// How many nodes were asked for by name.
    pub listed: Option<u32>,
}

/// A node's features, each with its label's key: the value of each label, or its key if that is `true`.
pub fn features(node: &NodeView) -> impl Iterator<Item = (&str, &String)> {
    node.labels.iter().map(|(key, value)| (if value == "true" { key } else { value }.as_str(), key))
}

impl Placement {
    pub(super) async fn of(given: &Given, nodes: &Nodes<'_>) -> Result<Self> {
        let mut placement = Self { requires: Labels::new(), listed: None };
        placement.name_nodes(given, nodes).await?;
        if let Some(constraint) = given.text("constraint") {
            for term in constraint.split(['&', ',']) {
                let label = label_for(term, nodes).await;
                placement.require(label.with_context(|| format!("--constraint={constraint}"))?)?;
            }
        }
        for option in ["gres", "gpus", "gpus-per-node", "gpus-per-task"] {
            for model in Gres::asked(given, option)?.into_iter().filter_map(|gres| gres.model) {
                let models =
                    models_like(&model, nodes.all().await?).with_context(|| format!("--{option}"))?;
                placement.require((GPU_MODEL.into(), models))?;
            }
        }
        Ok(placement)
    }

    pub fn allows(&self, node: &NodeView) -> bool {
        let own = |key: &String| if key == NODE_LABEL { Some(&node.name) } else { node.labels.get(key) };
        self.requires.iter().all(|(key, wanted)| satisfies(own(key), wanted))
    }

    fn require(&mut self, (key, value): (String, String)) -> Result<()> {
        let earlier = self.requires.insert(key.clone(), value.clone());
        ensure!(earlier.is_none_or(|it| it == value), "two different values are asked of the label {key}");
        Ok(())
    }

    async fn name_nodes(&mut self, given: &Given, nodes: &Nodes<'_>) -> Result<()> {
        let hosts =
            |option| given.value(option, |text| read_hosts(text, option == "nodefile" || text.contains('/')));
        let excluded = hosts("exclude")?.unwrap_or_default();
        let Some(listed) = hosts(given.last_of(&["nodelist", "nodefile"]).unwrap_or("nodelist"))? else {
            let names = Vec::from_iter(excluded).join("|");
            return if names.is_empty() {
                Ok(())
            } else {
                self.require((NODE_LABEL.into(), format!("!{names}")))
            };
        };
        let known = BTreeSet::from_iter(nodes.all().await?.iter().map(|node| &node.name));
        for name in &listed {
            ensure!(known.contains(name), "Invalid node name specified: {name}");
            ensure!(!excluded.contains(name), "node {name} is both asked for and excluded");
        }
        self.listed = Some(listed.len() as u32);
        self.require((NODE_LABEL.into(), Vec::from_iter(listed).join("|")))
    }
}

/// The hosts in a list, or in the file that it names.
pub fn read_hosts(text: &str, is_file: bool) -> Result<BTreeSet<String>> {
    let hosts = if is_file { hostlist::read(text)? } else { hostlist::expand(text)? };
    ensure!(!hosts.is_empty(), "it names no node");
    Ok(hosts.into_iter().collect())
}

/// The label that `a`, `a|b` or `key=a|b` asks for.
async fn label_for(term: &str, nodes: &Nodes<'_>) -> Result<(String, String)> {
    let term = term.strip_prefix('(').and_then(|term| term.strip_suffix(')')).unwrap_or(term);
    ensure!(
        !term.contains(['[', '*', '(', ')']),
        "counts, brackets and nested terms are not supported by Muster"
    );
    if let Some((key, value)) = term.split_once('=') {
        return Ok((key.into(), value.into()));
    }
    let wanted = Vec::from_iter(term.split('|'));
    let labels = nodes.all().await?.iter().flat_map(|node| {
        features(node)
            .filter(|(feature, _)| wanted.contains(feature))
            .map(|(_, key)| (key, &node.labels[key]))
    });
    let labels = BTreeSet::from_iter(labels);
    let Some(&(key, _)) = labels.first() else {
        bail!("Invalid feature specification: no node has {term}; `sinfo -o %f` lists their features");
    };
    ensure!(
        labels.iter().all(|(other, _)| *other == key),
        "{term} spans several labels; write KEY=VALUE|VALUE"
    );
    Ok((key.clone(), Vec::from_iter(labels.iter().map(|(_, value)| value.as_str())).join("|")))
}

/// The models that have `model` among their words, so that `a10` finds `NVIDIA A10` and no `NVIDIA A100`.
fn models_like(model: &str, nodes: &[NodeView]) -> Result<String> {
    let words =
        |text: &str| format!(" {} ", text.to_lowercase().replace(|c: char| !c.is_alphanumeric(), " "));
    let models = nodes.iter().filter_map(|node| node.labels.get(GPU_MODEL)).map(String::as_str);
    let models = BTreeSet::from_iter(models.filter(|it| words(it).contains(&words(model))));
    ensure!(!models.is_empty(), "no node has a GPU of the model {model}");
    Ok(Vec::from_iter(models).join("|"))
}
