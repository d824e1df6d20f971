//! The patterns that name output files, such as `logs/%x-%A_%3a.out`.

use muster_model::OsText;

use super::JobRef;

/// What Slurm prints for `%a` in a job that is no array.
pub const NO_INDEX: u32 = 4_294_967_294;
/// The most digits that Slurm pads to.
const WIDEST: usize = 10;

/// `pattern` with each `%` and letter replaced by what `value` gives for the letter and its width.
pub fn fill(pattern: &[u8], value: impl Fn(u8, usize) -> Option<String>) -> OsText {
    // A backslash anywhere turns the replacements off.
    if pattern.contains(&b'\\') {
        return OsText(pattern.iter().copied().filter(|&byte| byte != b'\\').collect());
    }
    let (mut filled, mut rest) = (Vec::new(), pattern);
    while let Some((&first, after)) = rest.split_first() {
        let digits = after.iter().take_while(|byte| byte.is_ascii_digit());
        let (length, width) = digits.fold((0, 0), |(length, width), digit| {
            (length + 1, WIDEST.min(width * 10 + usize::from(digit - b'0')))
        });
        let replacement = match after.get(length) {
            Some(b'%') if first == b'%' => Some("%".into()),
            Some(&letter) if first == b'%' => value(letter, width),
            _ => None,
        };
        rest = if replacement.is_some() { &after[length + 1..] } else { after };
        filled.extend(replacement.map_or(vec![first], String::into_bytes));
    }
    OsText(filled)
}

/// The pattern of a batch script's output, as Muster spells it.
pub fn translate(pattern: &[u8], job_name: &str, is_array: bool) -> OsText {
    let padded =
        |name: &str, width| if width == 0 { format!("{{{name}}}") } else { format!("{{{name}:{width}}}") };
    let translated = fill(pattern, |letter, width| {
        Some(match letter {
            b'j' | b'J' if is_array => JobRef::pattern(true).into(),
            b'j' | b'J' | b'A' => padded("job", width),
            b'a' if is_array => padded("task", width),
            b'a' => NO_INDEX.to_string(),
            b'n' | b't' => format!("{:0width$}", 0),
            b'N' => "{node}".into(),
            b's' => "batch".into(),
            b'u' => crate::terminal::account(),
            b'x' => job_name.into(),
            _ => return None,
        })
    });
    // To Muster, that word alone discards the output.
    if translated.0 == b"none" { "./none".into() } else { translated }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn symbols_become_placeholders() {
        let read = |pattern: &str, is_array| translate(pattern.as_bytes(), "fit", is_array).to_string();
        assert_eq!(read("%x/%j_%2t-%N%%j%q%", false), "fit/{job}_00-{node}%j%q%");
        assert_eq!(read("%A_%3a %j %99A", true), "{job}_{task:3} {job}{task:9} {job:10}");
        assert_eq!([read("a\\%j", false), read("none", false)], ["a%j", "./none"]);
    }
}
