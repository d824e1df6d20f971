//! `--limit`, for the tables that can be far longer than anyone reads.

use std::num::NonZeroUsize;

use clap::Args;
use muster_model::limits;

use crate::show::Format;

#[derive(Args, Clone, Copy)]
pub struct Limit {
    /// The most rows to show, or `all` [default: 500, or with --json all]
    #[arg(long, value_name = "N", value_parser = parse)]
    limit: Option<Rows>,
}

#[derive(Clone, Copy)]
enum Rows {
    AtMost(NonZeroUsize),
    All,
}

fn parse(text: &str) -> Result<Rows, &'static str> {
    match text {
        "all" => Ok(Rows::All),
        _ => text.parse().map(Rows::AtMost).map_err(|_| "give a number from 1, or `all`"),
    }
}

impl Limit {
    /// How many rows to show, unless that is all. JSON is cut short only on request.
    pub fn rows(self, format: Format) -> Option<usize> {
        match self.limit {
            Some(Rows::AtMost(rows)) => Some(rows.get()),
            Some(Rows::All) => None,
            None => (!format.json).then_some(limits::TABLE_ROWS),
        }
    }
}
