//! As much of the Protocol Buffers encoding as etcd's put and status need.

const VARINT: u64 = 0;
const DELIMITED: u64 = 2;

/// Appends a field of bytes to a message.
pub fn put_bytes(message: &mut Vec<u8>, field: u64, bytes: &[u8]) {
    put_varint(message, field << 3 | DELIMITED);
    put_varint(message, bytes.len() as u64);
    message.extend(bytes);
}

/// The number at a `path` of fields through nested messages. Zero is never sent, so reads as absent.
pub fn number_at(mut message: &[u8], path: &[u64]) -> Option<u64> {
    let (&field, deeper) = path.split_first()?;
    loop {
        let (tag, value) = (take_varint(&mut message)?, take_varint(&mut message)?);
        let is_wanted = tag >> 3 == field;
        match tag & 7 {
            VARINT if is_wanted => return Some(value),
            VARINT => {}
            DELIMITED if is_wanted => return number_at(message.get(..value as usize)?, deeper),
            DELIMITED => message = message.get(value as usize..)?,
            _ => return None,
        }
    }
}

fn put_varint(message: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        message.push(value as u8 | 0x80);
        value >>= 7;
    }
    message.push(value as u8);
}

fn take_varint(message: &mut &[u8]) -> Option<u64> {
    let last = message.iter().position(|&byte| byte < 0x80)?;
    let bytes = message.split_off(..=last)?;
    Some(bytes.iter().rev().fold(0, |value, &byte| value << 7 | u64::from(byte & 0x7f)))
}
