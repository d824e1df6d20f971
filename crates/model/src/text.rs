//! Users' text: bytes that reach a program untouched, and names that are safe to show.

use std::{
    borrow::Cow,
    ffi::{OsStr, OsString},
    fmt,
    os::unix::ffi::{OsStrExt, OsStringExt},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use minicbor::{Decode, Encode};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use utoipa::openapi::{
    RefOr, Schema,
    schema::{Object, OneOf, Type},
};

use crate::{ParseError, limits, textual::refuse};

/// An argument, variable or path, which on Unix is any bytes. In JSON it is a string, or
/// `{"base64": "..."}` when it is not UTF-8.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Encode, Decode)]
#[cbor(transparent)]
pub struct OsText(#[cbor(n(0), with = "minicbor::bytes")] pub Vec<u8>);

impl OsText {
    /// The same bytes, for the operating system.
    pub fn as_os_str(&self) -> &OsStr {
        OsStr::from_bytes(&self.0)
    }
}

impl From<&str> for OsText {
    fn from(text: &str) -> Self {
        Self(text.into())
    }
}

impl From<OsString> for OsText {
    fn from(text: OsString) -> Self {
        Self(text.into_vec())
    }
}

/// For people: lossy, and with control characters escaped.
impl fmt::Display for OsText {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&printable(&String::from_utf8_lossy(&self.0)))
    }
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Encoded {
    base64: String,
}

impl Serialize for OsText {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        match str::from_utf8(&self.0) {
            Ok(text) => to.serialize_str(text),
            Err(_) => Encoded { base64: BASE64_STANDARD.encode(&self.0) }.serialize(to),
        }
    }
}

pub(crate) struct OsTextVisitor;

impl<'de> de::Visitor<'de> for OsTextVisitor {
    type Value = OsText;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string in quotes")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<OsText, E> {
        Ok(text.into())
    }

    fn visit_map<A: de::MapAccess<'de>>(self, map: A) -> Result<OsText, A::Error> {
        let Encoded { base64 } = Encoded::deserialize(de::value::MapAccessDeserializer::new(map))?;
        BASE64_STANDARD.decode(base64).map(OsText).map_err(de::Error::custom)
    }
}

impl<'de> Deserialize<'de> for OsText {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_any(OsTextVisitor)
    }
}

impl utoipa::PartialSchema for OsText {
    fn schema() -> RefOr<Schema> {
        let string = || Object::with_type(Type::String);
        let encoded = Object::builder().property("base64", string()).required("base64");
        OneOf::builder().item(string()).item(encoded).description(Some("Text, or any bytes in base64")).into()
    }
}

impl utoipa::ToSchema for OsText {}

/// `text` with everything escaped that could steer a terminal or reorder a line.
pub fn printable(text: &str) -> Cow<'_, str> {
    let steers = |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    // Most text is plain, which shows without decoding it.
    if text.bytes().all(|byte| matches!(byte, b' '..=b'~')) || !text.contains(steers) {
        return text.into();
    }
    text.chars().map(|c| if steers(c) { c.escape_default().to_string() } else { c.into() }).collect()
}

/// Checks the name of a group, node, user or account. Such names go into paths, URLs and
/// variables, so they are plain.
pub fn check_name(what: &str, name: &str) -> Result<(), ParseError> {
    if name.len() > limits::NAME_BYTES {
        refuse!("a {what} name may have {} bytes at most", limits::NAME_BYTES);
    }
    let starts_well = name.starts_with(|c: char| c.is_alphanumeric() || c == '_');
    if !starts_well || !name.chars().all(|c| c.is_alphanumeric() || "_-.@".contains(c)) {
        refuse!(
            "{name:?} cannot name a {what}: use letters, digits and `_`, and after the first also `-`, `.` and `@`"
        );
    }
    Ok(())
}
