//! Tables as `sacct` and `sacctmgr` print them.

use anyhow::{Context, Result};
use muster_model::printable;

use super::table::{fit, width};
use crate::options::Given;

/// A column's heading and its width, which is negative if it keeps to the left.
pub type Column = (&'static str, i32);

/// Reads `NAME[%[-]WIDTH]`, and returns the first of `fields` whose name starts so, with its column.
pub fn choose<'a, Field>(
    item: &str,
    fields: &'a [Field],
    column: impl Fn(&Field) -> Column,
) -> Result<(&'a Field, Column)> {
    let (word, wanted) =
        item.trim().split_once('%').map_or((item.trim(), None), |(word, it)| (word, Some(it)));
    let starts_so =
        |field: &&Field| column(field).0.get(..word.len()).is_some_and(|it| it.eq_ignore_ascii_case(word));
    let whole = fields.iter().find(|field| column(field).0.eq_ignore_ascii_case(word));
    let field = whole.or_else(|| fields.iter().find(starts_so)).filter(|_| !word.is_empty());
    let field = field.with_context(|| format!("Invalid field requested: {word:?}"))?;
    let (heading, usual) = column(field);
    let read = |text: &str| {
        Ok::<_, anyhow::Error>(
            text.strip_prefix('-').map_or(1, |_| -1) * width(text.trim_start_matches('-'))? as i32,
        )
    };
    Ok((field, (heading, wanted.map(read).transpose()?.filter(|&it| it != 0).unwrap_or(usual))))
}

/// The table, as the options `noheader`, `parsable`, `parsable2` and `delimiter` have it.
pub fn render(given: &Given, columns: &[Column], rows: impl Iterator<Item = Vec<String>>) -> String {
    let (style, delimiter) =
        (given.last_of(&["parsable", "parsable2"]), given.text("delimiter").unwrap_or("|".into()));
    let mut heading = Vec::new();
    if !given.has("noheader") {
        let named = |&(name, width): &Column| match style {
            Some(_) => name.into(),
            None => name.chars().take(width.unsigned_abs() as usize).collect(),
        };
        heading.push(columns.iter().map(named).collect());
        let rule = columns.iter().map(|(_, width)| "-".repeat(width.unsigned_abs() as usize));
        heading.extend(style.is_none().then(|| rule.collect()));
    }
    let mut text = String::new();
    for row in heading.into_iter().chain(rows) {
        for (at, (value, &(_, width))) in row.iter().zip(columns).enumerate() {
            let value = printable(value);
            match style {
                None => pad(&mut text, &value, width),
                Some("parsable2") if at + 1 == columns.len() => text.push_str(&value),
                Some(_) => text.extend([&*value, &delimiter]),
            }
        }
        text.push('\n');
    }
    text
}

/// A value that is cut short ends in `+`.
fn pad(text: &mut String, value: &str, width: i32) {
    let (room, is_right) = (width.unsigned_abs() as usize, width > 0);
    if value.chars().count() > room {
        fit(text, value, room - 1, is_right);
        text.push('+');
    } else {
        fit(text, value, room, is_right);
    }
    text.push(' ');
}
