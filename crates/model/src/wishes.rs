//! What a node's owner has chosen about the work that it takes.

use std::collections::BTreeSet;

use minicbor::{Decode, Encode};

use crate::{ParseError, Span, check_name, limits, textual::refuse};

/// What a node's owner has chosen. All but `beta` are for volunteers.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct Wishes {
    /// Whether the agent knows itself to be a volunteer's. The ledger refuses one that is mistaken.
    #[n(0)]
    pub volunteer: bool,
    /// The apps that it runs. With none, it runs any work.
    #[n(1)]
    pub apps: BTreeSet<String>,
    /// Whether it runs other work when those have none for it.
    #[n(2)]
    pub fallback: bool,
    /// Whether it runs beta apps and versions.
    #[n(3)]
    pub beta: bool,
    /// How much work it holds for each cpu, counting what runs.
    #[n(4)]
    pub buffer: Span,
}

impl Wishes {
    /// Those of an owner who has chosen nothing.
    pub const NONE: &Self =
        &Self { volunteer: false, apps: BTreeSet::new(), fallback: false, beta: false, buffer: Span(0) };

    /// Whether work of `app`, or a plain command, is what the owner prefers.
    pub fn prefers(&self, app: Option<&str>) -> bool {
        self.apps.is_empty() || app.is_some_and(|app| self.apps.contains(app))
    }

    /// Checks the names and the limits.
    pub fn check(&self) -> Result<(), ParseError> {
        if !self.volunteer && *self != (Self { beta: self.beta, ..Self::default() }) {
            refuse!(
                "only a volunteer's host can choose apps or hold a buffer; join by `muster invite volunteer`"
            );
        }
        if self.apps.len() > limits::APPS {
            refuse!("a host may choose {} apps at most", limits::APPS);
        }
        if self.buffer > limits::BUFFER {
            refuse!("a buffer may be {} at most", limits::BUFFER);
        }
        self.apps.iter().try_for_each(|app| check_name("app", app))
    }
}
