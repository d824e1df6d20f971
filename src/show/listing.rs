//! Lists, as a table or a JSON array, written a page at a time so that none is ever held whole.

use std::{borrow::Cow, iter};

use console::{Style, measure_text_width};
use muster_model::{limits, printable};
use serde::Serialize;

use super::{Format, Pipe, json, note, print, words};

/// Something that has a line in a table.
pub trait Row: Serialize {
    /// The columns' titles. The cells under `STATE` are coloured.
    const HEADINGS: &[&str];

    /// One cell for each column. The table escapes them.
    fn cells(&self) -> Vec<String>;
}

impl Format {
    /// Prints `rows`. A table without any is replaced by the message `if_empty`.
    pub fn list<R: Row>(self, rows: &[R], if_empty: &str) -> anyhow::Result<()> {
        let mut listing = Listing::new(self);
        print(listing.page(rows))?;
        listing.finish(if_empty)
    }

    /// The same for a long list. `fetch` is given the last row of the page before.
    pub async fn list_pages<R: Row>(
        self,
        mut fetch: impl AsyncFnMut(Option<R>) -> Result<Vec<R>, muster_client::Error>,
        if_empty: &str,
    ) -> anyhow::Result<()> {
        let mut listing = Listing::new(self);
        let mut rows = fetch(None).await?;
        while print(listing.page(&rows))? == Pipe::Open && rows.len() == limits::PAGE_ROWS {
            rows = fetch(rows.pop()).await?;
        }
        listing.finish(if_empty)
    }
}

/// A whole table, for use inside a longer text.
pub fn table<R: Row>(rows: &[R]) -> String {
    Listing::new(Format { json: false }).page(rows)
}

/// The same, where the columns depend on the data.
pub fn grid(headings: Vec<String>, rows: impl Iterator<Item = Vec<String>>) -> String {
    Listing::new(Format { json: false }).table_page(headings, rows)
}

/// Labelled values, one to a line. Those that are empty are left out.
pub fn fields(fields: &[(&str, String)]) -> String {
    let width = fields.iter().map(|(label, _)| label.len()).max().unwrap_or(0);
    let line = |(label, value): &(&str, String)| {
        let style = if *label == "State" { words::colour(value) } else { Style::new() };
        format!("{:width$}  {}\n", console::style(label).bold(), style.apply_to(printable(value)))
    };
    fields.iter().filter(|(_, value)| !value.is_empty()).map(line).collect()
}

/// A list that is being written.
pub struct Listing {
    format: Format,
    /// A later page may widen a column, and never narrows one.
    widths: Vec<usize>,
    is_empty: bool,
}

/// Escaped text, and the columns that it takes on a terminal.
struct Cell {
    text: String,
    width: usize,
}

impl Cell {
    fn of(mut text: String) -> Self {
        if let Cow::Owned(escaped) = printable(&text) {
            text = escaped;
        }
        Self { width: if text.is_ascii() { text.len() } else { measure_text_width(&text) }, text }
    }
}

impl Listing {
    pub fn new(format: Format) -> Self {
        Self { format, widths: Vec::new(), is_empty: true }
    }

    /// The text of the next rows.
    pub fn page<R: Row>(&mut self, rows: &[R]) -> String {
        if rows.is_empty() {
            return String::new();
        }
        let text = match self.format.json {
            true => self.json_page(rows),
            false => {
                self.table_page(R::HEADINGS.iter().map(|&it| it.into()).collect(), rows.iter().map(R::cells))
            }
        };
        self.is_empty = false;
        text
    }

    fn json_page(&self, rows: &[impl Serialize]) -> String {
        let rows: Vec<_> = rows.iter().map(json).collect();
        format!("{}\n{}", if self.is_empty { '[' } else { ',' }, rows.join(",\n"))
    }

    fn table_page(&mut self, headings: Vec<String>, rows: impl Iterator<Item = Vec<String>>) -> String {
        let cells = |texts: Vec<String>| Vec::from_iter(texts.into_iter().map(Cell::of));
        let (headings, rows) = (cells(headings), Vec::from_iter(rows.map(cells)));
        self.widths.resize(headings.len(), 0);
        for cells in rows.iter().chain([&headings]) {
            for (width, cell) in self.widths.iter_mut().zip(cells) {
                *width = cell.width.max(*width);
            }
        }
        let state = headings.iter().position(|heading| heading.text == "STATE");
        let style = |column, cell: &str| (Some(column) == state).then(|| words::colour(cell));
        let mut page = String::new();
        if self.is_empty {
            self.add_line(&mut page, &headings, |_, _| Some(Style::new().bold()));
        }
        rows.iter().for_each(|cells| self.add_line(&mut page, cells, style));
        page
    }

    fn add_line(&self, page: &mut String, cells: &[Cell], style: impl Fn(usize, &str) -> Option<Style>) {
        for (column, Cell { text, width }) in cells.iter().enumerate() {
            match style(column, text) {
                Some(style) => *page += &style.apply_to(text).to_string(),
                None => *page += text,
            }
            page.extend(iter::repeat_n(' ', self.widths[column] - width + 2));
        }
        page.truncate(page.trim_end_matches(' ').len());
        page.push('\n');
    }

    /// Ends the list. A table without any rows is replaced by the message `if_empty`.
    pub fn finish(self, if_empty: &str) -> anyhow::Result<()> {
        if self.format.json {
            print(if self.is_empty { "[]\n" } else { "\n]\n" })?;
        } else if self.is_empty {
            note(if_empty);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    impl Row for (&'static str, u32) {
        const HEADINGS: &[&str] = &["NAME", "N"];

        fn cells(&self) -> Vec<String> {
            vec![self.0.into(), self.1.to_string()]
        }
    }

    #[test]
    fn columns_line_up_across_pages_whatever_the_text() {
        console::set_colors_enabled(false);
        let mut listing = Listing::new(Format { json: false });
        let text = listing.page(&[("日本語", 1), ("a\nb", 22)]) + &listing.page(&[("c", 3)]);
        assert_eq!(text, "NAME    N\n日本語  1\na\\nb    22\nc       3\n");
    }

    #[test]
    fn pages_join_into_one_json_array() {
        let mut listing = Listing::new(Format { json: true });
        let pages: [&[(&str, u32)]; 3] = [&[("a", 1), ("b", 2)], &[("c", 3)], &[]];
        assert_eq!(pages.map(|page| listing.page(page)).concat(), "[\n[\"a\",1],\n[\"b\",2],\n[\"c\",3]");
    }
}
