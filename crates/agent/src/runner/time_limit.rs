//! When a task is warned of its time limit, and when it reaches it.

use muster_model::{
    Span,
    wire::{Launch, Uptime},
};

use crate::os::clock;

pub struct TimeLimit {
    pub started: Uptime,
    pub limit: Option<Span>,
    notice: Option<Span>,
    pub has_warned: bool,
}

impl TimeLimit {
    pub fn new(launch: &Launch, started: Uptime) -> Self {
        Self { started, limit: launch.time, notice: launch.warn, has_warned: false }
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
        Some(Uptime(self.end()?.0.saturating_sub(self.notice?.0)))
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
            has_warned: false,
        };
        assert_eq!((time.warning(), time.end()), (Some(Uptime(140)), Some(Uptime(150))));
        time.has_warned = true;
        time.change(Some(Span(52)), Uptime(145));
        assert_eq!((time.warning(), time.end()), (None, Some(Uptime(152))));
        time.change(Some(Span(80)), Uptime(145));
        assert_eq!((time.warning(), time.end()), (Some(Uptime(170)), Some(Uptime(180))));
    }
}
