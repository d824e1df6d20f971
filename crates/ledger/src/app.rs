//! Published apps, and which of their versions suit a node.

use std::{cmp::Reverse, collections::BTreeMap};

use minicbor::{Decode, Encode};
use muster_model::{
    Build, Errand, NodeId, Shape, Timestamp, UserId,
    api::{Problem, ProblemCode},
    codec::Shared,
    files::{Bundle, Space},
};

use crate::{Job, Ledger, Misfit, Node, lane::Held};

/// A published program.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct App {
    /// By number. One that is withdrawn stays while replicas may be running it.
    #[n(0)]
    pub(crate) versions: BTreeMap<u32, Version>,
    /// Whether each node runs one task of it outside its cpu count, and no more.
    #[n(1)]
    pub is_background: bool,
    #[n(2)]
    pub(crate) versions_made: u32,
}

/// One version of an app.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Version {
    /// Its number, from 1.
    #[n(0)]
    pub number: u32,
    /// What it runs.
    #[n(1)]
    pub build: Shared<Build>,
    /// What that asks of a node.
    #[n(2)]
    pub(crate) needs: Shape,
    #[n(3)]
    pub(crate) publisher: UserId,
    /// When it was published.
    #[n(4)]
    pub published: Timestamp,
    #[n(5)]
    pub(crate) is_withdrawn: bool,
}

impl Version {
    pub(crate) fn files(&self) -> Option<Bundle> {
        Some(Bundle { space: Space::User(self.publisher), root: self.build.files? })
    }

    /// Whether a node could run it, and its owner allows that.
    pub(crate) fn suits<'a>(&'a self, node: &Node) -> Result<(), Misfit<'a>> {
        node.has_labels(&self.needs.requires)?;
        node.holds(&self.needs, node.room_when_empty())?;
        if self.build.beta && !node.hello.wishes().beta { Err(Misfit::Beta) } else { Ok(()) }
    }
}

impl App {
    /// The versions that are not withdrawn, oldest first.
    pub fn versions(&self) -> impl DoubleEndedIterator<Item = &Version> {
        self.versions.values().filter(|version| !version.is_withdrawn)
    }

    /// Whether a later version is for the same nodes, and is not only for those that run beta.
    pub fn is_superseded(&self, old: &Version) -> bool {
        let replaces = |new: &Version| new.needs == old.needs && (old.build.beta || !new.build.beta);
        self.versions().any(|new| new.number > old.number && replaces(new))
    }

    /// The newest version of each kind that suits a node, the best first: the fastest, and among equals
    /// the one that makes use of most.
    pub(crate) fn versions_for<'a>(&'a self, node: &Node) -> Result<Vec<&'a Version>, Misfit<'a>> {
        let (mut suited, mut misfit) = (Vec::<&Version>::new(), Misfit::NoVersion);
        for version in self.versions().rev() {
            match version.suits(node) {
                Ok(()) if suited.iter().all(|newer| newer.needs != version.needs) => suited.push(version),
                Err(Misfit::Beta) => misfit = Misfit::Beta,
                _ => {}
            }
        }
        suited
            .sort_by_key(|it| Reverse((it.build.speed(), it.build.resources.len(), it.build.requires.len())));
        if suited.is_empty() { Err(misfit) } else { Ok(suited) }
    }
}

fn version_of<'a>(apps: &'a BTreeMap<String, App>, job: &Job, held: Held) -> Option<&'a Version> {
    let app = apps.get(job.group_spec(held.group.number).app.as_ref()?)?;
    app.versions.get(&job.run(held.task(), held.attempt)?.version?)
}

/// How an open ticket on `node` is launched, if it is a trial's.
pub(crate) fn errand(
    apps: &BTreeMap<String, App>,
    node: NodeId,
    job: &Job,
    held: Held,
) -> Option<Box<Errand>> {
    let compares = job.run(held.task(), held.attempt)?.compares.is_some();
    let build = version_of(apps, job, held).map(|version| (version.number, version.build.clone()));
    Some(Errand { is_abroad: node.is_host(), build, compares }.into())
}

impl Ledger {
    /// The version of its app that an open ticket runs.
    pub(crate) fn version_of(&self, job: &Job, held: Held) -> Option<&Version> {
        version_of(&self.state.apps, job, held)
    }

    /// Every app, by name.
    pub fn apps(&self) -> impl Iterator<Item = (&String, &App)> {
        self.state.apps.iter()
    }

    /// The app of that name.
    pub fn app(&self, name: &str) -> Result<&App, Problem> {
        let missing =
            || format!("there is no app {name:?}; `muster app list` shows those that are published");
        self.state.apps.get(name).ok_or_else(|| ProblemCode::NotFound.because(missing()))
    }
}
