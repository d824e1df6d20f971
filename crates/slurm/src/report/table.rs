//! Tables whose columns are chosen as `squeue` and `sinfo` choose them: `-o '%.9i %j'` or `-O jobid:.9,name`.

use std::iter;

use anyhow::{Context, Result};
use muster_model::printable;

use crate::values::number;

/// The width of a column of `--Format` that gives none.
const LONG_WIDTH: &str = "20";
/// The widest that a column may be.
const WIDEST: usize = 10_000;

/// One fact of a row.
pub struct Field<Row> {
    /// Its letter and its names, in lower case apart from the letter, with spaces between them.
    pub names: &'static str,
    pub heading: &'static str,
    pub value: fn(&Row) -> String,
    /// Whether a value is cut to its column, and not left to push the rest aside.
    is_cut: bool,
}

pub const fn field<Row>(names: &'static str, heading: &'static str, value: fn(&Row) -> String) -> Field<Row> {
    Field { names, heading, value, is_cut: true }
}

impl<Row> Field<Row> {
    pub const fn uncut(self) -> Self {
        Self { is_cut: false, ..self }
    }

    pub fn is_one_of(&self, names: &str) -> bool {
        self.names.split(' ').any(|own| names.split(' ').any(|name| name == own))
    }

    pub fn named(fields: &'static [Self], name: &str) -> Result<&'static Self> {
        let found = fields.iter().find(|field| field.names.split(' ').any(|own| own == name));
        found.with_context(|| format!("the field {name:?} is not supported by Muster"))
    }
}

#[derive(Clone, Copy)]
enum Width {
    /// That of each value.
    Natural,
    Fixed(usize),
    /// That of the longest.
    Fitting,
}

struct Column<Row: 'static> {
    field: &'static Field<Row>,
    width: Width,
    is_right: bool,
    suffix: String,
}

pub struct Table<Row: 'static> {
    prefix: String,
    columns: Vec<Column<Row>>,
}

/// Reads a width of at most [`WIDEST`].
pub fn width(digits: &str) -> Result<usize> {
    Some(number(digits)?)
        .filter(|&width| width <= WIDEST)
        .with_context(|| format!("a column may be {WIDEST} wide at most"))
}

/// Reads `[.][WIDTH]`, and returns the side, any width, and what follows.
fn layout(text: &str) -> Result<(bool, Option<Width>, &str)> {
    let (is_right, text) = text.strip_prefix('.').map_or((false, text), |text| (true, text));
    if let Some(rest) = text.strip_prefix('#') {
        return Ok((is_right, Some(Width::Fitting), rest));
    }
    let text = text.strip_prefix('-').unwrap_or(text);
    let (digits, rest) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let width = (!digits.is_empty()).then(|| width(digits)).transpose()?;
    Ok((is_right, width.map(|width| if width == 0 { Width::Natural } else { Width::Fixed(width) }), rest))
}

/// Adds `text`, cut or padded to `width` characters.
pub fn fit(line: &mut String, text: &str, width: usize, is_right: bool) {
    let text = &text[..text.char_indices().nth(width).map_or(text.len(), |(at, _)| at)];
    let padding = iter::repeat_n(' ', width - text.chars().count());
    if is_right {
        line.extend(padding);
        line.push_str(text);
    } else {
        line.push_str(text);
        line.extend(padding);
    }
}

impl<Row> Table<Row> {
    /// From the value of `-o`.
    pub fn of_letters(format: &str, fields: &'static [Field<Row>]) -> Result<Self> {
        if format == "%all" {
            let letters =
                fields.iter().filter_map(|field| field.names.split(' ').find(|name| name.len() == 1));
            return Self::of_letters(&format!("%{}", Vec::from_iter(letters).join("|%")), fields);
        }
        let mut parts = format.split('%');
        let prefix = parts.next().unwrap_or_default().into();
        let columns = parts.filter(|part| !part.is_empty()).map(|part| {
            let (is_right, width, rest) = layout(part)?;
            let (letter, suffix) = rest.split_at(rest.chars().next().map_or(0, char::len_utf8));
            let (field, width) = (Field::named(fields, letter)?, width.unwrap_or(Width::Natural));
            Ok(Column { field, width, is_right, suffix: suffix.into() })
        });
        Ok(Self { prefix, columns: columns.collect::<Result<_>>()? })
    }

    /// From the value of `-O`.
    pub fn of_names(format: &str, fields: &'static [Field<Row>]) -> Result<Self> {
        let columns = format.split(',').filter(|part| !part.is_empty()).map(|part| {
            let (name, rest) = part.split_once(':').unwrap_or((part, LONG_WIDTH));
            let (is_right, width, suffix) = layout(rest)?;
            let field = Field::named(fields, &name.trim().to_lowercase())?;
            Ok(Column { field, width: width.unwrap_or(Width::Natural), is_right, suffix: suffix.into() })
        });
        Ok(Self { prefix: String::new(), columns: columns.collect::<Result<_>>()? })
    }

    pub fn fields(&self) -> impl Iterator<Item = &'static Field<Row>> {
        self.columns.iter().map(|column| column.field)
    }

    pub fn render<'a>(&self, rows: impl Iterator<Item = &'a Row> + Clone, has_heading: bool) -> String {
        let widths = self.columns.iter().map(|Column { field, width, .. }| match *width {
            Width::Natural => None,
            Width::Fixed(width) => Some(width),
            Width::Fitting => rows
                .clone()
                .map(|row| printable(&(field.value)(row)).chars().count())
                .chain([field.heading.len()])
                .max(),
        });
        let widths = Vec::from_iter(widths);
        let mut text = String::new();
        for row in has_heading.then_some(None).into_iter().chain(rows.map(Some)) {
            text.push_str(&self.prefix);
            for (column, width) in self.columns.iter().zip(&widths) {
                let value = row.map_or_else(|| column.field.heading.into(), column.field.value);
                match width.filter(|&width| column.field.is_cut || row.is_none() || value.len() < width) {
                    Some(width) => fit(&mut text, &printable(&value), width, column.is_right),
                    None => text.push_str(&printable(&value)),
                }
                text.push_str(&column.suffix);
            }
            text.push('\n');
        }
        text
    }
}

/// Sorts by the value of `-S`: letters with commas between them, each after `-` to descend.
pub fn sort<Row>(rows: &mut [&Row], order: &str, fields: &'static [Field<Row>]) -> Result<()> {
    // The sort is stable, so the last key goes first.
    for key in order.rsplit(',') {
        let field = Field::named(fields, key.trim_start_matches(['+', '-', '#']))?;
        let in_order = |row: &&Row| naturally(&(field.value)(row));
        match key.starts_with('-') {
            true => rows.sort_by_cached_key(|row| std::cmp::Reverse(in_order(row))),
            false => rows.sort_by_cached_key(in_order),
        }
    }
    Ok(())
}

/// A key by which numbers in text sort by value, as do sizes and lengths of time.
fn naturally(text: &str) -> (Option<u64>, Vec<(usize, Vec<u8>)>) {
    let seconds = || Some(crate::values::span::limit(text).ok()?.map_or(u64::MAX, |span| span.0));
    let size = || crate::values::memory::scaled(text, 1);
    let is_span = text.contains(':') && text != "0:00" || text == "UNLIMITED";
    let parts = text.as_bytes().chunk_by(|one, next| one.is_ascii_digit() == next.is_ascii_digit());
    let parts =
        parts.map(|part| (if part[0].is_ascii_digit() { part.len() } else { usize::MAX }, part.into()));
    // Ids such as `12` and `11_4` must sort together, so a bare number is no size.
    let quantity = if is_span { seconds() } else { size().filter(|_| text.ends_with(char::is_alphabetic)) };
    (quantity, parts.collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    const FIELDS: &[Field<&str>] = &[field("j name", "NAME", |row| row.to_string())];

    #[test]
    fn columns_are_cut_padded_and_escaped() {
        let render = |table: Result<Table<&str>>| table.unwrap().render(["é\nlong"].iter(), true);
        assert_eq!(
            render(Table::of_letters("x %.2j|%8j|%j %#j.", FIELDS)),
            "x NA|NAME    |NAME NAME   .\nx é\\|é\\nlong |é\\nlong é\\nlong.\n"
        );
        assert_eq!(
            render(Table::of_names("Name:|,name:.9", FIELDS)),
            "NAME|     NAME\né\\nlong|  é\\nlong\n"
        );
        assert!(
            ["%z", "%5", "%99999999j", "%é"].iter().all(|format| Table::of_letters(format, FIELDS).is_err())
        );
    }

    #[test]
    fn values_sort_by_what_they_mean() {
        for sorted in
            [["9", "11_4", "12"], ["0:00", "59:00", "1:00:00"], ["0", "512M", "2G"], ["n2", "n10", "o"]]
        {
            let mut rows = Vec::from_iter(sorted.iter().rev());
            sort(&mut rows, "j", FIELDS).unwrap();
            assert!(rows.into_iter().eq(&sorted), "{sorted:?}");
        }
    }
}
