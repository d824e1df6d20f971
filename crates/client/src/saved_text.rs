//! Text files as people save them. Every file that a user hands in is read through here.

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
};

use muster_model::Size;

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// The bytes of a text of at most `limit` bytes, without a byte order mark. They need not be UTF-8.
pub fn bytes(source: impl Read, limit: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if source.take(limit as u64 + 1).read_to_end(&mut bytes)? > limit {
        return Err(io::Error::other(format!("it is past the limit of {}", Size(limit as u64))));
    }
    if bytes.contains(&0) {
        return Err(io::Error::other(
            "it holds NUL bytes, as UTF-16, compressed and binary files do; save it as UTF-8 text",
        ));
    }
    if bytes.starts_with(BYTE_ORDER_MARK) {
        bytes.drain(..BYTE_ORDER_MARK.len());
    }
    Ok(bytes)
}

/// The same for a text that must be UTF-8.
pub fn string(source: impl Read, limit: usize) -> io::Result<String> {
    String::from_utf8(bytes(source, limit)?)
        .map_err(|_| io::Error::other("it is not UTF-8; save it as UTF-8 text"))
}

/// The same for the file at `path`.
pub fn file(path: &Path, limit: usize) -> io::Result<String> {
    string(File::open(path)?, limit)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_byte_order_mark_is_dropped() {
        assert_eq!(string("\u{feff}a\u{feff}".as_bytes(), 100).unwrap(), "a\u{feff}");
    }

    #[test]
    fn other_encodings_and_endless_input_are_named() {
        let refusal = |source: &mut dyn Read| string(source, 1 << 20).unwrap_err().to_string();
        assert!(refusal(&mut &b"\xff\xfea\0\n\0"[..]).contains("UTF-16"));
        assert!(refusal(&mut &b"caf\xe9"[..]).contains("not UTF-8"));
        assert!(refusal(&mut io::repeat(b'y')).contains("limit of 1 MiB"));
    }
}
