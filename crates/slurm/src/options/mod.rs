//! Command lines as GNU `getopt_long` reads them.

mod given;

use std::{
    ffi::{OsStr, OsString},
    fmt::Write,
    os::unix::ffi::OsStrExt,
};

use anyhow::{Context, Result, anyhow, bail};
use muster_model::VERSION;

pub use self::given::Given;
use crate::terminal::{self, Answered};

/// Some of a command's options. Each is spelled like `hold`, `J|job-name=NAME` or `exclusive[=WHO]`,
/// and known by its first long name.
pub struct Options {
    /// Those that take effect, each with its help.
    pub honoured: &'static [(&'static str, &'static str)],
    /// Those that have no effect on what runs, with spaces between them. They pass with a notice.
    pub ignored: &'static str,
    /// Those that Slurm has and that cannot be honoured, likewise. Abbreviations must avoid them too.
    pub refused: &'static str,
}

const COMMON: Options = Options {
    honoured: &[("help", "Print this help"), ("usage", "The same"), ("V|version", "Print the version")],
    ignored: "",
    refused: "",
};

/// The release of Slurm whose commands these follow. Programs parse it.
pub const FOLLOWS: &str = "22.05.8";

/// What `--version` prints.
pub fn version() -> String {
    format!("slurm {FOLLOWS} (Muster {VERSION})\n")
}

/// Where options end.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Operands {
    /// At the first other word, which starts a command of its own.
    EndOptions,
    /// Only at `--`.
    Anywhere,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Fate {
    Honoured,
    Ignored,
    Refused,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Takes {
    Nothing,
    Value,
    /// A value only if it is attached, as in `--nice=5`.
    Attached,
}

#[derive(Clone, Copy)]
struct Known {
    names: &'static str,
    takes: Takes,
    fate: Fate,
}

impl Known {
    fn spelled(spelling: &'static str, fate: Fate) -> Self {
        let (names, value) = spelling.split_at(spelling.find(['[', '=']).unwrap_or(spelling.len()));
        let takes = match value.bytes().next() {
            None => Takes::Nothing,
            Some(b'=') => Takes::Value,
            Some(_) => Takes::Attached,
        };
        Self { names, takes, fate }
    }

    fn long_names(self) -> impl Iterator<Item = &'static str> {
        self.names.split('|').filter(|name| name.len() > 1)
    }

    fn name(self) -> &'static str {
        self.long_names().next().unwrap_or(self.names)
    }
}

/// All that a command takes.
pub struct Syntax {
    usage: &'static str,
    sets: &'static [&'static Options],
    known: Vec<Known>,
}

/// The one of `names` that `word` is, or is the start of.
fn unabbreviated<'a, T: Copy>(
    word: &str,
    names: impl Iterator<Item = (&'a str, T)>,
    is_same: impl Fn(T, T) -> bool,
) -> Result<T, Vec<&'a str>> {
    let matches = Vec::from_iter(names.filter(|(name, _)| !word.is_empty() && name.starts_with(word)));
    let only = || matches.first().filter(|first| matches.iter().all(|other| is_same(first.1, other.1)));
    let found = matches.iter().find(|(name, _)| *name == word).or_else(only);
    found.map(|&(_, meaning)| meaning).ok_or_else(|| matches.iter().map(|&(name, _)| name).collect())
}

/// The keyword that `word` abbreviates, in any letter case. `keywords` are in lower case.
pub fn keyword(word: &str, keywords: &[&'static str]) -> Result<&'static str> {
    let names = keywords.iter().map(|&name| (name, name));
    // A word that fits only a singular and its plural means either.
    let is_same = |one: &str, other: &str| one.trim_end_matches('s') == other.trim_end_matches('s');
    unabbreviated(&word.to_lowercase(), names, is_same).map_err(|matches| match &matches[..] {
        [] => anyhow!("{word:?} is not supported here; write one of {}", keywords.join(", ")),
        _ => anyhow!("{word:?} is ambiguous: it could be {}", matches.join(", ")),
    })
}

impl Syntax {
    /// `usage` is what follows the command's name in its help.
    pub fn new(usage: &'static str, sets: &'static [&'static Options]) -> Self {
        let mut known = Vec::new();
        for set in sets.iter().copied().chain([&COMMON]) {
            known.extend(set.honoured.iter().map(|(spelling, _)| Known::spelled(spelling, Fate::Honoured)));
            for (spellings, fate) in [(set.ignored, Fate::Ignored), (set.refused, Fate::Refused)] {
                known.extend(spellings.split_ascii_whitespace().map(|it| Known::spelled(it, fate)));
            }
        }
        Self { usage, sets, known }
    }

    /// Reads `words`. `--help` and `--version` end the command, as an [`Answered`].
    pub fn parse(&self, words: impl IntoIterator<Item = OsString>, operands: Operands) -> Result<Given> {
        let (mut given, mut words) = (Given::default(), words.into_iter());
        while let Some(word) = words.next() {
            match word.as_bytes() {
                b"--" => break,
                [b'-', b'-', long @ ..] => self.read_long(long, &mut words, &mut given)?,
                [b'-', letters @ ..] if !letters.is_empty() => {
                    self.read_letters(letters, &mut words, &mut given)?
                }
                _ => {
                    given.operands.push(word);
                    if operands == Operands::EndOptions {
                        break;
                    }
                }
            }
        }
        given.operands.extend(words);
        if given.has("help") || given.has("usage") {
            bail!(Answered(self.help()));
        }
        if given.has("version") {
            bail!(Answered(version()));
        }
        Ok(given)
    }

    /// The options that variables set. `variables` has words such as `SBATCH_TIMELIMIT=time`.
    pub fn environment(&self, variables: &str) -> Result<Given> {
        let mut given = Given::default();
        for (variable, name) in variables.split_ascii_whitespace().filter_map(|pair| pair.split_once('=')) {
            let Some(value) = std::env::var_os(variable) else { continue };
            let known = self.long(name)?;
            let is_on = value.is_empty()
                || value.eq_ignore_ascii_case("yes")
                || value.to_string_lossy().parse().is_ok_and(|number: i64| number != 0);
            if known.takes != Takes::Nothing || is_on {
                given.note(known, value).with_context(|| variable.to_owned())?;
            }
        }
        Ok(given)
    }

    fn long(&self, name: &str) -> Result<Known> {
        let names = self.known.iter().flat_map(|&known| known.long_names().map(move |name| (name, known)));
        unabbreviated(name, names, |one, other| one.names == other.names).map_err(|matches| {
            match &matches[..] {
                [] => anyhow!("unrecognized option '--{name}'; try {} --help", terminal::command()),
                _ => anyhow!("option '--{name}' is ambiguous; possibilities: --{}", matches.join(" --")),
            }
        })
    }

    fn read_long(
        &self,
        text: &[u8],
        rest: &mut impl Iterator<Item = OsString>,
        given: &mut Given,
    ) -> Result<()> {
        let mut parts = text.splitn(2, |&byte| byte == b'=');
        let known = self.long(&String::from_utf8_lossy(parts.next().unwrap_or_default()))?;
        let attached = parts.next();
        if known.takes == Takes::Nothing && attached.is_some() {
            bail!("option '--{}' doesn't allow an argument", known.name());
        }
        given.note(known, value_of(known, attached, rest)?)
    }

    fn read_letters(
        &self,
        mut letters: &[u8],
        rest: &mut impl Iterator<Item = OsString>,
        given: &mut Given,
    ) -> Result<()> {
        while let Some((letter, after)) = letters.split_first() {
            let has_it = |known: &&Known| known.names.split('|').any(|name| name.as_bytes() == [*letter]);
            let help = || self.long("help").ok().filter(|_| *letter == b'h');
            let Some(known) = self.known.iter().find(has_it).copied().or_else(help) else {
                bail!("invalid option -- '{}'; try {} --help", letter.escape_ascii(), terminal::command());
            };
            if known.takes != Takes::Nothing {
                return given.note(known, value_of(known, Some(after).filter(|it| !it.is_empty()), rest)?);
            }
            given.note(known, OsString::new())?;
            letters = after;
        }
        Ok(())
    }

    fn help(&self) -> String {
        let mut help = format!("Usage: {} {}\n\n", terminal::command(), self.usage);
        for (spelling, meaning) in self.sets.iter().copied().chain([&COMMON]).flat_map(|set| set.honoured) {
            let flags = match spelling.split_once('|').filter(|(letter, _)| letter.len() == 1) {
                Some((letter, long)) => format!("-{letter}, --{long}"),
                None => format!("    --{spelling}"),
            };
            let _ = writeln!(help, "  {:34} {meaning}", flags.replace('|', ", --"));
        }
        for (fate, heading) in [(Fate::Ignored, "Without effect"), (Fate::Refused, "Refused")] {
            let names = Vec::from_iter(self.known.iter().filter(|it| it.fate == fate).map(|it| it.name()));
            if !names.is_empty() {
                let lines = Vec::from_iter(names.chunks(5).map(|line| line.join(" --")));
                let _ = writeln!(help, "\n{heading}:\n  --{}", lines.join("\n  --"));
            }
        }
        help
    }
}

fn value_of(
    known: Known,
    attached: Option<&[u8]>,
    rest: &mut impl Iterator<Item = OsString>,
) -> Result<OsString> {
    match (attached, known.takes) {
        (Some(value), _) => Ok(OsStr::from_bytes(value).into()),
        (None, Takes::Value) => {
            rest.next().with_context(|| format!("option '--{}' requires an argument", known.name()))
        }
        (None, _) => Ok(OsString::new()),
    }
}

#[cfg(test)]
mod tests;
