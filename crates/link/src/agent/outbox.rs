//! What became of tickets, kept until the ledger has it.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use muster_model::{
    AttemptState, Detail, Ending, Ticket, Tickets, limits,
    wire::{Finished, Report, Uptime},
};

use super::lanes::Round;
use super::ticket_set::TicketSet;
use crate::recent::Recent;

/// Jobs whose failures are counted. A job that drops out merely sends a few more stderr tails.
const FAILING_JOBS: usize = 1024;

/// A place in the order in which results came.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Bookmark(u64);

#[derive(Debug)]
enum Outcome {
    Finished(Finished),
    Returned(Tickets),
}

#[derive(Debug, Default)]
pub(super) struct Outbox {
    /// In the order of reporting. The first `sent` of them have been reported on this connection.
    unrecorded: VecDeque<(Bookmark, Outcome)>,
    sent: usize,
    next: Bookmark,
    /// The number and size of each report that awaits its answer.
    in_flight: VecDeque<(u64, usize)>,
    last_report: u64,
    tails_sent: Recent<Round, usize, FAILING_JOBS>,
    /// Tickets whose results are not to be reported until they are let go.
    to_withhold: BTreeSet<Ticket>,
    /// Those of them that have ended.
    withheld: BTreeMap<Ticket, (Bookmark, Round, Finished)>,
}

impl Outbox {
    pub(super) fn finished(&mut self, round: Round, result: Finished) {
        let bookmark = self.next_bookmark();
        match self.to_withhold.remove(&result.ticket) {
            true => drop(self.withheld.insert(result.ticket, (bookmark, round, result))),
            false => self.queue(bookmark, round, result),
        }
    }

    pub(super) fn withhold(&mut self, ticket: Ticket) {
        self.to_withhold.insert(ticket);
    }

    pub(super) fn withheld(&self) -> impl Iterator<Item = Ticket> {
        self.withheld.keys().copied()
    }

    pub(super) fn is_withheld(&self, ticket: Ticket) -> bool {
        self.withheld.contains_key(&ticket)
    }

    pub(super) fn let_go(&mut self, ticket: Ticket, ending: Option<Ending>) {
        self.to_withhold.remove(&ticket);
        if let Some((bookmark, round, result)) = self.withheld.remove(&ticket) {
            self.queue(bookmark, round, Finished { ending: ending.unwrap_or(result.ending), ..result });
        }
    }

    /// Nobody waits for the outputs of these any more.
    pub(super) fn cancel_withheld(&mut self, tickets: &TicketSet) {
        for ticket in Vec::from_iter(self.withheld().filter(|&ticket| tickets.contains(ticket))) {
            let success =
                self.ending(ticket).filter(|ending| ending.state == AttemptState::Succeeded).cloned();
            self.let_go(ticket, success.map(|ending| Ending { state: AttemptState::Cancelled, ..ending }));
        }
    }

    fn queue(&mut self, bookmark: Bookmark, round: Round, mut result: Finished) {
        if let Some(detail) = &mut result.ending.detail {
            self.trim(round, detail);
        }
        result.ending.detail.take_if(|detail| **detail == Detail::default());
        self.unrecorded.push_back((bookmark, Outcome::Finished(result)));
    }

    pub(super) fn returned(&mut self, tickets: Tickets) {
        let bookmark = self.next_bookmark();
        self.unrecorded.push_back((bookmark, Outcome::Returned(tickets)));
    }

    pub(super) fn report(&mut self, now: Uptime) -> Option<Report> {
        let size = (self.unrecorded.len() - self.sent).min(limits::RESULTS_PER_REPORT);
        if size == 0 {
            return None;
        }
        self.last_report += 1;
        let finished = Vec::with_capacity(size);
        let mut report = Report { number: self.last_report, sent: now, finished, returned: Vec::new() };
        for (_, outcome) in self.unrecorded.range(self.sent..self.sent + size) {
            match outcome {
                Outcome::Finished(result) => report.finished.push(result.clone()),
                Outcome::Returned(tickets) => report.returned.push(*tickets),
            }
        }
        self.sent += size;
        self.in_flight.push_back((report.number, size));
        Some(report)
    }

    pub(super) fn recorded(&mut self, up_to: u64) {
        while let Some((_, size)) = self.in_flight.pop_front_if(|(number, _)| *number <= up_to) {
            self.unrecorded.drain(..size);
            self.sent -= size;
        }
    }

    /// On a new connection, whatever concerns an `open` ticket is reported again, and the rest forgotten.
    pub(super) fn start_over(&mut self, open: &TicketSet) {
        self.unrecorded.retain(|(_, outcome)| open.inside(outcome.tickets()).next().is_some());
        self.withheld.retain(|&ticket, _| open.contains(ticket));
        self.in_flight.clear();
        self.sent = 0;
        self.last_report = 0;
    }

    pub(super) fn tickets(&self) -> impl Iterator<Item = Tickets> {
        self.unrecorded.iter().map(|(_, outcome)| outcome.tickets()).chain(self.withheld().map(Tickets::one))
    }

    pub(super) fn ending(&self, ticket: Ticket) -> Option<&Ending> {
        if let Some((.., result)) = self.withheld.get(&ticket) {
            return Some(&result.ending);
        }
        self.unrecorded.iter().rev().find_map(|(_, outcome)| match outcome {
            Outcome::Finished(result) if result.ticket == ticket => Some(&result.ending),
            _ => None,
        })
    }

    pub(super) fn bookmark(&self) -> Bookmark {
        self.next
    }

    pub(super) fn is_recorded(&self, bookmark: Bookmark) -> bool {
        let mut open = self.unrecorded.iter().map(|it| it.0).chain(self.withheld.values().map(|it| it.0));
        open.all(|other| other >= bookmark)
    }

    fn next_bookmark(&mut self) -> Bookmark {
        self.next.0 += 1;
        Bookmark(self.next.0 - 1)
    }

    /// Holds a failure's details to the limits, so that a full report always fits a frame.
    fn trim(&mut self, round: Round, detail: &mut Detail) {
        detail.message.truncate(detail.message.floor_char_boundary(limits::MESSAGE_BYTES));
        if detail.stderr_tail.is_empty() {
            return;
        }
        let earlier = self.tails_sent.get(&round).copied().unwrap_or(0);
        self.tails_sent.insert(round, earlier + 1);
        let kept = if earlier < limits::FAILURES_KEPT { limits::STDERR_TAIL_BYTES } else { 0 };
        detail.stderr_tail = detail.stderr_tail[detail.stderr_tail.len().saturating_sub(kept)..].to_vec();
    }
}

impl Outcome {
    fn tickets(&self) -> Tickets {
        match self {
            Self::Finished(result) => Tickets::one(result.ticket),
            Self::Returned(tickets) => *tickets,
        }
    }
}
