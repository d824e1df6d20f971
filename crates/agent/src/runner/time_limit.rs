//! When a task is warned of its time limit, and when it reaches it.

use muster_model::{
    Span,
    wire::{Launch, Uptime},
};

use crate::os::clock;

/// A warning that is due at once would kill a program before it has set its handler.
const TIME_TO_PREPARE: Span = Span::seconds(10);

pub struct TimeLimit {
    pub started: Uptime,
    pub limit: Option<Span>,
    notice: Option<Span>,
    /// Whether the warning leaves the task time to prepare, or half its limit if that is less.
    is_patient: bool,
    pub has_warned: bool,
}

impl TimeLimit {
    pub fn new(launch: &Launch, started: Uptime) -> Self {
        Self {
            started,
            limit: launch.time,
            notice: launch.warn,
            is_patient: launch.warning.is_some(),
            has_warned: false,
        }
    }

    pub fn end(&self) -> Option<Uptime> {
        self.limit.map(|limit| clock::after(self.started, limit))
    }

    /// When the warning is due, unless it has been given.
    pub fn warning(&self) -> Option<Uptime> {
        self.warning_time().filter(|_| !self.has_warned)
    }

    /// Moves the limit. A warning that was given is given again if its new time is still to come.
    pub fn change(&mut self, limit: Option<Span>, now: Uptime) {
        self.limit = limit;
        self.has_warned &= self.warning_time().is_some_and(|time| time <= now);
    }

    fn warning_time(&self) -> Option<Uptime> {
        let limit = self.limit?.0;
        let earliest = if self.is_patient { TIME_TO_PREPARE.0.min(limit / 2) } else { 0 };
        Some(clock::after(self.started, Span(limit.saturating_sub(self.notice?.0).max(earliest))))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_warning_moves_with_the_limit() {
        let mut time = TimeLimit {
            started: Uptime(100),
            limit: Some(Span(50)),
            notice: Some(Span(10)),
            is_patient: false,
            has_warned: false,
        };
        assert_eq!((time.warning(), time.end()), (Some(Uptime(140)), Some(Uptime(150))));
        time.has_warned = true;
        time.change(Some(Span(52)), Uptime(145));
        assert_eq!((time.warning(), time.end()), (None, Some(Uptime(152))));
        time.change(Some(Span(80)), Uptime(145));
        assert_eq!((time.warning(), time.end()), (Some(Uptime(170)), Some(Uptime(180))));
    }

    #[test]
    fn an_overdue_warning_is_held_back() {
        let warned_after = |limit| {
            let (limit, notice) = (Some(Span::seconds(limit)), Some(Span::seconds(90)));
            let time = TimeLimit { started: Uptime(0), limit, notice, is_patient: true, has_warned: false };
            time.warning().map(|time| time.0 / Span::seconds(1).0)
        };
        assert_eq!([4, 60, 91, 300].map(warned_after), [2, 10, 10, 210].map(Some));
    }
}
