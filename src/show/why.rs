//! What holds a job back.

use std::time::SystemTime;

use muster_model::{
    Span, Timestamp,
    api::{Fits, NodeCount, NodeWhy, WaitingWork, Why, WhyGroup},
};

use super::{
    escaped_lines,
    listing::{Row, fields, table},
    words::{local_time, or_dash, plural},
};

impl Row for NodeCount {
    const HEADINGS: &[&str] = &["NODES", "FITS", "BECAUSE"];

    fn cells(&self) -> Vec<String> {
        let fits = match self.fits {
            Fits::Now => "now",
            Fits::NotNow => "not now",
            Fits::Never => "never",
        };
        vec![self.count.to_string(), fits.into(), self.detail.clone()]
    }
}

impl Row for WaitingWork {
    const HEADINGS: &[&str] = &["JOB", "GROUP", "APP", "FITS", "BECAUSE"];

    fn cells(&self) -> Vec<String> {
        let work = [self.job.to_string(), self.group.clone(), or_dash(self.app.as_ref())];
        work.into_iter().chain(self.answer.cells().into_iter().skip(1)).collect()
    }
}

/// The page that `muster why --node` prints.
pub fn node_page(why: &NodeWhy) -> String {
    let head = fields(&[("Node", why.node.clone()), ("Reason", why.reason.clone())]);
    if why.work.is_empty() { head } else { head + "\n" + &table(&why.work) }
}

/// The page that `muster why` prints.
pub fn page(why: &Why) -> String {
    let head = fields(&[
        ("Job", why.job.to_string()),
        ("State", why.state.as_str().into()),
        ("Reason", why.reason.clone()),
        ("In line", why.place.map(|place| format!("{place} of {}", why.line_length)).unwrap_or_default()),
        ("Should start", why.expected_start.map(start).unwrap_or_default()),
    ]);
    why.groups.iter().fold(head, |page, it| page + "\n" + &group(it, why))
}

fn start(time: Timestamp) -> String {
    match time - SystemTime::now().into() {
        wait if wait < Span::seconds(1) => "now".into(),
        wait => format!("in about {wait}, at {}", local_time(time)),
    }
}

fn group(group: &WhyGroup, why: &Why) -> String {
    let reason =
        if why.reason.ends_with(&group.reason) { String::new() } else { format!(": {}", group.reason) };
    let heading = format!("group {} has {} to start{reason}", group.name, plural(group.pending, "task"));
    escaped_lines(heading) + &table(&group.nodes)
}
