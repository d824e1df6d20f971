//! What the types that users type as text have in common.

use std::{fmt, marker::PhantomData, str::FromStr};

use serde::de;

/// Text that does not spell the value expected. The message says what would.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct ParseError(pub String);

/// Returns a [`ParseError`] with a formatted message.
macro_rules! refuse {
    ($($message:tt)*) => {
        return Err($crate::ParseError(format!($($message)*)))
    };
}
pub(crate) use refuse;

/// Reads a string or a number through `FromStr`, so files, flags and the API accept the same.
pub(crate) struct Parsed<T>(pub &'static str, pub PhantomData<T>);

impl<T: FromStr<Err = ParseError>> de::Visitor<'_> for Parsed<T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<T, E> {
        text.parse().map_err(E::custom)
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<T, E> {
        self.visit_str(&number.to_string())
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<T, E> {
        self.visit_str(&number.to_string())
    }

    fn visit_f64<E: de::Error>(self, number: f64) -> Result<T, E> {
        self.visit_str(&number.to_string())
    }
}

/// Deserializes a type through its `FromStr`, and describes it to OpenAPI as the given JSON types.
macro_rules! deserialize_parsed {
    ($name:ty, $expecting:literal, $($json:ident)|+) => {
        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
                from.deserialize_any($crate::textual::Parsed($expecting, std::marker::PhantomData))
            }
        }

        impl utoipa::PartialSchema for $name {
            fn schema() -> utoipa::openapi::RefOr<utoipa::openapi::Schema> {
                use utoipa::openapi::schema::{Object, SchemaType, Type};
                let types = SchemaType::from_iter([$(Type::$json),+]);
                Object::builder().schema_type(types).description(Some($expecting)).into()
            }
        }

        impl utoipa::ToSchema for $name {}
    };
}
pub(crate) use deserialize_parsed;

/// Gives a type the JSON form of its `Display` and `FromStr`.
macro_rules! json_as_text {
    ($name:ty, $expecting:literal) => {
        $crate::textual::deserialize_parsed!($name, $expecting, String);

        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
                to.collect_str(self)
            }
        }
    };
}
pub(crate) use json_as_text;

/// Gives a type the CBOR form of its `Display` and `FromStr`.
macro_rules! cbor_as_text {
    ($name:ty) => {
        impl<C> minicbor::Encode<C> for $name {
            fn encode<W: minicbor::encode::Write>(
                &self,
                encoder: &mut minicbor::Encoder<W>,
                _: &mut C,
            ) -> Result<(), minicbor::encode::Error<W::Error>> {
                encoder.str(&self.to_string())?.ok()
            }
        }

        impl<'b, C> minicbor::Decode<'b, C> for $name {
            fn decode(
                decoder: &mut minicbor::Decoder<'b>,
                _: &mut C,
            ) -> Result<Self, minicbor::decode::Error> {
                decoder.str()?.parse().map_err(minicbor::decode::Error::message)
            }
        }
    };
}
pub(crate) use cbor_as_text;

/// Parses digits alone, where `str::parse` would also take a sign.
pub(crate) fn digits<T: FromStr>(text: &str) -> Option<T> {
    text.bytes().all(|byte| byte.is_ascii_digit()).then(|| text.parse().ok())?
}
