//! A script that travels with its job.

use crate::{ParseError, limits, textual::refuse};

/// Refuses a script that no interpreter would read as its author meant it.
pub fn check_script(text: &[u8]) -> Result<(), ParseError> {
    let first_line = text.split(|&byte| byte == b'\n').next().unwrap_or_default();
    if text.starts_with(b"\xff\xfe") || text.starts_with(b"\xfe\xff") {
        refuse!("the script is UTF-16 text; save it as UTF-8, with no byte order mark");
    }
    if text.starts_with(b"\xef\xbb\xbf") {
        refuse!(
            "the script starts with a byte order mark (BOM), which hides its #! line; save it without one"
        );
    }
    // Only the first line tells how the file was saved. A later one may hold a CR on purpose.
    if first_line.contains(&b'\r') {
        refuse!(
            "the script has DOS line breaks (CRLF); save it with Unix line breaks (LF), as dos2unix does"
        );
    }
    if text.trim_ascii().is_empty() {
        refuse!("the script is empty");
    }
    if text.contains(&0) {
        refuse!("the script holds a NUL byte, so it is not text");
    }
    if text.len() > limits::SCRIPT_BYTES {
        refuse!("a script may have {} bytes at most", limits::SCRIPT_BYTES);
    }
    Ok(())
}
