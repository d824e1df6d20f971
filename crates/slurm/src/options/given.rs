//! The options that were typed, and the ways to read them.

use std::ffi::{OsStr, OsString};

use anyhow::{Context, Result, bail};

use super::{Fate, Known, Takes};
use crate::terminal;

/// What was typed.
#[derive(Debug, Default)]
pub struct Given {
    /// In order. One that was given no value has an empty one.
    options: Vec<(&'static str, OsString)>,
    ignored: Vec<&'static str>,
    pub operands: Vec<OsString>,
}

impl Given {
    pub(super) fn note(&mut self, known: Known, value: OsString) -> Result<()> {
        let name = known.name();
        match known.fate {
            Fate::Honoured => self.options.push((name, value)),
            // Programs pass an empty value for an option that their user left out.
            _ if known.takes == Takes::Value && value.is_empty() => {}
            Fate::Ignored => self.ignored.push(name),
            Fate::Refused => bail!("option --{name} is not supported by Muster"),
        }
        Ok(())
    }

    /// These, overridden by `later`.
    pub fn then(mut self, later: Self) -> Self {
        self.options.extend(later.options);
        self.ignored.extend(later.ignored);
        Self { operands: later.operands, ..self }
    }

    /// These, with those of `defaults` that are not among them.
    pub fn or(self, mut defaults: Self) -> Self {
        defaults.options.retain(|(name, _)| !self.has(name));
        defaults.then(self)
    }

    /// Says which options have no effect.
    pub fn mention_ignored(&self) {
        let names = Vec::from_iter(std::collections::BTreeSet::from_iter(self.ignored.iter().copied()));
        if !names.is_empty() {
            terminal::notice(format_args!("notice: no effect on Muster: --{}", names.join(", --")));
        }
    }

    /// Refuses words that are not options, for a command that takes none.
    pub fn without_operands(self) -> Result<Self> {
        match self.operands.first() {
            Some(word) => bail!("unexpected argument {word:?}"),
            None => Ok(self),
        }
    }

    pub fn has(&self, name: &str) -> bool {
        self.last_of(&[name]).is_some()
    }

    /// The one that was given last, of options that rule each other out.
    pub fn last_of(&self, names: &[&str]) -> Option<&'static str> {
        self.options.iter().rev().map(|&(name, _)| name).find(|name| names.contains(name))
    }

    /// The last value of an option, unless that is empty.
    pub fn bytes(&self, name: &str) -> Option<&OsStr> {
        let (_, value) = self.options.iter().rfind(|(given, _)| *given == name)?;
        Some(value.as_os_str()).filter(|value| !value.is_empty())
    }

    /// The same as text.
    pub fn text(&self, name: &str) -> Option<String> {
        self.bytes(name).map(|value| value.to_string_lossy().into_owned())
    }

    /// The same as `parse` reads it. An error names the option.
    pub fn value<T>(&self, name: &str, parse: impl FnOnce(&str) -> Result<T>) -> Result<Option<T>> {
        self.text(name).map(|text| parse(&text).with_context(|| format!("--{name}={text}"))).transpose()
    }

    /// The items of every list that an option was given, with commas between them.
    pub fn list(&self, name: &str) -> Vec<String> {
        let values = self.options.iter().filter(|(given, _)| *given == name);
        let items = |value: &OsString| Vec::from_iter(value.to_string_lossy().split(',').map(String::from));
        values.flat_map(|(_, value)| items(value)).filter(|item| !item.is_empty()).collect()
    }
}
