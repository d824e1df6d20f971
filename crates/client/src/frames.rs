//! Messages on a stream that has left HTTP: a four-byte big-endian length, then CBOR.

use std::{io, marker::PhantomData};

use bytes::{Buf, BytesMut};
use minicbor::{Decode, Encode};
use muster_model::{codec, limits};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

/// What an idle connection keeps of a buffer. A leader has ten thousand of them.
const IDLE_BUFFER_BYTES: usize = 2 << 10;
const KEPT_BUFFER_BYTES: usize = 128 << 10;

/// Reads messages of type `T`.
#[derive(Debug)]
pub struct Reader<S, T> {
    stream: S,
    buffer: BytesMut,
    limit: usize,
    was_closed: bool,
    message: PhantomData<fn() -> T>,
}

/// Writes messages of type `T`, as many to a packet as were queued before each flush.
#[derive(Debug)]
pub struct Writer<S, T> {
    stream: S,
    buffer: Vec<u8>,
    message: PhantomData<fn(T)>,
}

/// Reads messages of at most [`limits::FRAME_BYTES`] from `stream`.
pub fn reader<S, T>(stream: S) -> Reader<S, T> {
    Reader {
        stream,
        buffer: BytesMut::new(),
        limit: limits::FRAME_BYTES,
        was_closed: false,
        message: PhantomData,
    }
}

/// Writes messages to `stream`.
pub fn writer<S, T>(stream: S) -> Writer<S, T> {
    Writer { stream, buffer: Vec::new(), message: PhantomData }
}

/// Adds a frame with `message` to `buffer`.
pub fn append(message: &impl Encode<()>, buffer: &mut Vec<u8>) {
    let start = buffer.len();
    buffer.extend([0; 4]);
    codec::encode_into(message, buffer);
    let length = (buffer.len() - start - 4) as u32;
    buffer[start..start + 4].copy_from_slice(&length.to_be_bytes());
}

/// The first message in `bytes` and the length of its frame, if all of that is there.
pub fn first_in<T: for<'b> Decode<'b, ()>>(bytes: &[u8], limit: usize) -> io::Result<Option<(T, usize)>> {
    let Some(length) = announced_length(bytes) else { return Ok(None) };
    if length > limit {
        let fault = format!("a frame of {length} bytes is past the limit of {limit}");
        return Err(io::Error::new(io::ErrorKind::InvalidData, fault));
    }
    let Some(frame) = bytes.get(4..4 + length) else { return Ok(None) };
    let message = codec::decode(frame).map_err(|fault| io::Error::new(io::ErrorKind::InvalidData, fault))?;
    Ok(Some((message, 4 + length)))
}

fn announced_length(bytes: &[u8]) -> Option<usize> {
    bytes.first_chunk().map(|&length| u32::from_be_bytes(length) as usize)
}

impl<S: AsyncRead + Unpin, T: for<'b> Decode<'b, ()>> Reader<S, T> {
    /// The same reader, for frames of at most `limit` bytes.
    pub fn with_limit(self, limit: usize) -> Self {
        Self { limit, ..self }
    }

    /// The next message. The end of the stream is an error. Safe to cancel.
    pub async fn next(&mut self) -> io::Result<T> {
        loop {
            if let Some((message, length)) = first_in(&self.buffer, self.limit)? {
                self.buffer.advance(length);
                if self.buffer.is_empty() && length > KEPT_BUFFER_BYTES {
                    self.buffer = BytesMut::new();
                }
                return Ok(message);
            }
            let missing = announced_length(&self.buffer).map_or(0, |length| 4 + length - self.buffer.len());
            self.buffer.reserve(missing.max(IDLE_BUFFER_BYTES));
            // Frames carry their length, so an end without TLS's farewell is an end like any other.
            match self.stream.read_buf(&mut self.buffer).await {
                Ok(1..) => {}
                Err(error) if error.kind() != io::ErrorKind::UnexpectedEof => return Err(error),
                end => {
                    self.was_closed = end.is_ok();
                    return Err(io::Error::new(io::ErrorKind::UnexpectedEof, "the connection was closed"));
                }
            }
        }
    }

    /// Whether the stream has ended with that farewell, so that the other side meant it to.
    pub fn was_closed(&self) -> bool {
        self.was_closed
    }
}

impl<S: AsyncWrite + Unpin, T: Encode<()>> Writer<S, T> {
    /// Adds a message to what the next flush sends.
    pub fn queue(&mut self, message: &T) {
        append(message, &mut self.buffer);
    }

    /// Sends what is queued. If this is cancelled, the stream is of no more use.
    pub async fn flush(&mut self) -> io::Result<()> {
        self.stream.write_all(&self.buffer).await?;
        self.buffer.clear();
        self.buffer.shrink_to(KEPT_BUFFER_BYTES);
        self.stream.flush().await
    }

    /// Sends one message.
    pub async fn send(&mut self, message: &T) -> io::Result<()> {
        self.queue(message);
        self.flush().await
    }
}
