//! The one binary encoding, CBOR with numbered fields, for everything stored or sent between daemons.

use minicbor::{Decode, Encode};

pub use minicbor::decode::Error;

/// Appends the encoding of `value` to `buffer`.
pub fn encode_into<T: Encode<()>>(value: &T, buffer: &mut Vec<u8>) {
    minicbor::encode(value, buffer).expect("writing to memory cannot fail");
}

/// Encodes `value`.
pub fn encode<T: Encode<()>>(value: &T) -> Vec<u8> {
    let mut buffer = Vec::with_capacity(128);
    encode_into(value, &mut buffer);
    buffer
}

/// Decodes one value. An unknown enum variant is an error, never skipped.
pub fn decode<'b, T: Decode<'b, ()>>(bytes: &'b [u8]) -> Result<T, Error> {
    minicbor::decode(bytes)
}

/// Decodes values that were appended one after another.
pub fn decode_all<'b, T: Decode<'b, ()>>(bytes: &'b [u8]) -> Result<Vec<T>, Error> {
    let mut decoder = minicbor::Decoder::new(bytes);
    let mut values = Vec::new();
    while decoder.position() < bytes.len() {
        values.push(decoder.decode()?);
    }
    Ok(values)
}

/// A value that is cheap to clone, encoded as the value itself. Writing to it copies it first if
/// a clone still exists, which is what lets a snapshot be taken without stopping the ledger.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Shared<T>(std::sync::Arc<T>);

impl<T> From<T> for Shared<T> {
    fn from(value: T) -> Self {
        Self(value.into())
    }
}

impl<T> std::ops::Deref for Shared<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T: Clone> std::ops::DerefMut for Shared<T> {
    fn deref_mut(&mut self) -> &mut T {
        std::sync::Arc::make_mut(&mut self.0)
    }
}

impl<C, T: Encode<C>> Encode<C> for Shared<T> {
    fn encode<W: minicbor::encode::Write>(
        &self,
        encoder: &mut minicbor::Encoder<W>,
        context: &mut C,
    ) -> Result<(), minicbor::encode::Error<W::Error>> {
        T::encode(self, encoder, context)
    }
}

impl<'b, C, T: Decode<'b, C>> Decode<'b, C> for Shared<T> {
    fn decode(decoder: &mut minicbor::Decoder<'b>, context: &mut C) -> Result<Self, Error> {
        T::decode(decoder, context).map(Self::from)
    }
}
