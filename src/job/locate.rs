//! The two formats of a job file, and where in its text a fault lies.

use std::{fmt, path::Path};

use serde::{
    Deserializer,
    de::{self, DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor},
};

/// The syntax of a job file.
#[derive(Clone, Copy)]
pub enum Format {
    Toml,
    Json,
}

/// Something wrong with a job file.
pub struct Fault {
    /// The byte at fault, unless it is the file as a whole.
    pub offset: Option<usize>,
    pub message: String,
}

impl Format {
    /// The format that the extension of `path` names.
    pub fn named_by(path: &Path) -> Option<Self> {
        match path.extension()?.to_ascii_lowercase().to_str()? {
            "toml" => Some(Self::Toml),
            "json" => Some(Self::Json),
            _ => None,
        }
    }

    /// Reads the whole of `text` with `seed`.
    pub fn parse<'de, S: DeserializeSeed<'de>>(self, text: &'de str, seed: S) -> Result<S::Value, Fault> {
        match self {
            Self::Toml => {
                let value = toml::Deserializer::parse(text).and_then(|document| seed.deserialize(document));
                value.map_err(|error| Fault {
                    offset: error.span().map(|span| span.start),
                    message: error.message().into(),
                })
            }
            Self::Json => {
                let mut document = serde_json::Deserializer::from_str(text);
                let value = seed.deserialize(&mut document).and_then(|value| document.end().map(|()| value));
                value.map_err(|error| json_fault(text, &error))
            }
        }
    }

    /// Where the key at the end of `path` is written, or else the nearest key above it.
    ///
    /// Both parsers say where they are when a visitor fails, so failing at the key finds it, and
    /// a good file pays nothing for keeping positions.
    pub fn offset_of(self, text: &str, path: &[String]) -> Option<usize> {
        (1..=path.len()).rev().find_map(|depth| self.parse(text, FailAt(&path[..depth])).err()?.offset)
    }
}

fn json_fault(text: &str, error: &serde_json::Error) -> Fault {
    let (line, column) = (error.line(), error.column());
    let line_start: usize = text.split_inclusive('\n').take(line.saturating_sub(1)).map(str::len).sum();
    let message = error.to_string().replace(&format!(" at line {line} column {column}"), "");
    Fault { offset: Some((line_start + column).saturating_sub(1)), message }
}

/// Walks down tables along a path of keys, and lists by numbers from 1, and fails at the last key.
#[derive(Clone, Copy)]
struct FailAt<'a>(&'a [String]);

impl<'de> DeserializeSeed<'de> for FailAt<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, table: D) -> Result<(), D::Error> {
        table.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for FailAt<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a table")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<(), A::Error> {
        let Some((Ok(number), rest)) =
            self.0.split_first().map(|(first, rest)| (first.parse::<usize>(), rest))
        else {
            return Err(de::Error::custom("found"));
        };
        (1..number).try_for_each(|_| list.next_element::<IgnoredAny>().map(drop))?;
        list.next_element_seed(FailAt(rest))?;
        Err(de::Error::custom("found"))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut table: A) -> Result<(), A::Error> {
        while let Some(on_the_path) = table.next_key_seed(Key(self.0))? {
            if on_the_path {
                table.next_value_seed(FailAt(&self.0[1..]))?;
            } else {
                table.next_value::<IgnoredAny>()?;
            }
        }
        Ok(())
    }
}

/// Reads a key as whether the path starts with it, and fails if the path also ends with it.
struct Key<'a>(&'a [String]);

impl<'de> DeserializeSeed<'de> for Key<'_> {
    type Value = bool;

    fn deserialize<D: Deserializer<'de>>(self, key: D) -> Result<bool, D::Error> {
        let key: String = de::Deserialize::deserialize(key)?;
        match self.0 {
            [last] if *last == key => Err(de::Error::custom("found")),
            path => Ok(path.first() == Some(&key)),
        }
    }
}
