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
    Reader { stream, buffer: BytesMut::new(), limit: limits::FRAME_BYTES, message: PhantomData }
}

/// Writes messages to `stream`.
pub fn writer<S, T>(stream: S) -> Writer<S, T> {
    Writer { stream, buffer: Vec::new(), message: PhantomData }
}

impl<S: AsyncRead + Unpin, T: for<'b> Decode<'b, ()>> Reader<S, T> {
    /// The same reader, for frames of at most `limit` bytes.
    pub fn with_limit(self, limit: usize) -> Self {
        Self { limit, ..self }
    }

    /// The next message. The end of the stream is an error. Safe to cancel.
    pub async fn next(&mut self) -> io::Result<T> {
        loop {
            let mut missing = IDLE_BUFFER_BYTES;
            if let Some((length, rest)) = self.buffer.split_first_chunk() {
                let length = u32::from_be_bytes(*length) as usize;
                if length > self.limit {
                    let fault = format!("a frame of {length} bytes is past the limit of {}", self.limit);
                    return Err(io::Error::new(io::ErrorKind::InvalidData, fault));
                }
                if let Some(frame) = rest.get(..length) {
                    let message = codec::decode(frame)
                        .map_err(|fault| io::Error::new(io::ErrorKind::InvalidData, fault));
                    self.buffer.advance(4 + length);
                    if self.buffer.is_empty() && length > KEPT_BUFFER_BYTES {
                        self.buffer = BytesMut::new();
                    }
                    return message;
                }
                missing = missing.max(length - rest.len());
            }
            self.buffer.reserve(missing);
            // Frames carry their length, so an end without TLS's farewell is an end like any other.
            match self.stream.read_buf(&mut self.buffer).await {
                Ok(1..) => {}
                Err(error) if error.kind() != io::ErrorKind::UnexpectedEof => return Err(error),
                _ => return Err(io::Error::new(io::ErrorKind::UnexpectedEof, "the connection was closed")),
            }
        }
    }
}

impl<S: AsyncWrite + Unpin, T: Encode<()>> Writer<S, T> {
    /// Adds a message to what the next flush sends.
    pub fn queue(&mut self, message: &T) {
        let start = self.buffer.len();
        self.buffer.extend([0; 4]);
        codec::encode_into(message, &mut self.buffer);
        let length = (self.buffer.len() - start - 4) as u32;
        self.buffer[start..start + 4].copy_from_slice(&length.to_be_bytes());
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
