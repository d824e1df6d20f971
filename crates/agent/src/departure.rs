//! When an agent on borrowed hardware leaves, and the steps by which it does.
//!
//! It packs (its captured output goes to the servers), and then asks to be removed. The ledger grants
//! that only to a node that holds nothing, so a grant that crosses the request wins: its task runs,
//! and the agent starts over.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use muster_model::{Span, Tenure, wire::Uptime};

use crate::os::clock::after;

/// How often [`Departure::step`] is due.
const PACE: Span = Span::millis(100);
/// The last tenth of a lifetime is kept for leaving, up to this.
const LONGEST_FAREWELL: Span = Span::seconds(30);
/// The time for leaving after SIGTERM. By default, Slurm sends SIGKILL after 30 seconds.
const FAREWELL_ON_NOTICE: Span = Span::seconds(20);
/// How long an idle agent waits for a leader to take its leave of.
const PATIENCE: Span = Span::seconds(60);
/// The pause before a request to leave is made again.
const ASK_INTERVAL: Span = Span::seconds(1);
/// The time left is told again when a fiftieth of it has passed, within these bounds.
const COUNTDOWN: [Span; 2] = [Span::seconds(1), Span::seconds(300)];

/// When an agent leaves its cluster by itself. Neither is remembered across restarts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stay {
    /// Once it has had no task for this long.
    pub idle_exit: Option<Span>,
    /// This long after its start, at the latest.
    pub lifetime: Option<Span>,
}

/// What the agent is to do.
#[derive(Debug, PartialEq, Eq)]
pub enum Step {
    /// Tell the leader.
    Announce(Tenure),
    /// Tell the leader that the stay is over, and give no task more grace than this.
    Close(Span),
    /// Upload the captured output, and say when that is [`Departure::packed`].
    Pack,
    /// Ask the leader for leave.
    Ask,
    /// Go without a word, since the cluster has not answered in time.
    GiveUp,
}

#[derive(Debug)]
pub struct Departure {
    idle_exit: Option<Span>,
    /// When it stops taking work, and when it must be gone.
    end: Option<[Uptime; 2]>,
    is_closed: bool,
    notice: Arc<AtomicBool>,
    last_busy: Uptime,
    last_connected: Uptime,
    next_countdown: Uptime,
    next_step: Uptime,
    phase: Phase,
    has_asked: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Phase {
    Staying,
    Packing,
    /// With when to ask next.
    Packed(Uptime),
}

impl Departure {
    /// `None` for an agent that stays.
    pub fn plan(stay: Stay, now: Uptime) -> Option<Self> {
        let end = stay.lifetime.map(|lifetime| {
            let farewell = LONGEST_FAREWELL.min(Span(lifetime.0 / 10));
            [after(now, Span(lifetime.0 - farewell.0)), after(now, lifetime)]
        });
        (stay != Stay::default()).then(|| Self {
            idle_exit: stay.idle_exit,
            end,
            is_closed: false,
            notice: Arc::default(),
            last_busy: now,
            last_connected: now,
            next_countdown: now,
            next_step: now,
            phase: Phase::Staying,
            has_asked: false,
        })
    }

    /// A flag that, once raised, makes the agent leave as soon as it can.
    pub fn notice(&self) -> Arc<AtomicBool> {
        self.notice.clone()
    }

    /// What to tell the leader. It holds until the next [`Step::Announce`].
    pub fn tenure(&mut self, now: Uptime) -> Tenure {
        match self.end {
            _ if self.is_closed => Tenure::Over,
            None => Tenure::WhileBusy,
            Some([closes, _]) => {
                let left = closes.0.saturating_sub(now.0);
                let pause = Span(left / 50).clamp(COUNTDOWN[0], COUNTDOWN[1]);
                self.next_countdown = after(now, pause);
                Tenure::For(Span::seconds(left.saturating_sub(pause.0) / Span::seconds(1).0))
            }
        }
    }

    /// The node holds a ticket or a result. Whatever was packed may be incomplete.
    pub fn note_work(&mut self, now: Uptime) {
        (self.last_busy, self.phase) = (now, Phase::Staying);
    }

    /// The upload that the last [`Step::Pack`] began has ended.
    pub fn packed(&mut self, now: Uptime) {
        if self.phase == Phase::Packing {
            self.phase = Phase::Packed(now);
        }
    }

    /// Whether being shut out of the cluster is what the agent has asked for.
    pub fn has_asked(&self) -> bool {
        self.has_asked
    }

    /// When to call [`Self::step`] if nothing happens before.
    pub fn deadline(&self) -> Uptime {
        self.next_step
    }

    /// The next thing to do, if any is due.
    pub fn step(&mut self, now: Uptime, is_idle: bool, is_connected: bool) -> Option<Step> {
        if now >= self.next_step {
            self.next_step = after(now, PACE);
        }
        if !is_idle {
            self.note_work(now);
        }
        if is_connected {
            self.last_connected = now;
        }
        if self.notice.swap(false, Ordering::Relaxed) {
            let gone = after(now, FAREWELL_ON_NOTICE);
            self.end = Some([now, self.end.map_or(gone, |[_, planned]| planned.min(gone))]);
        }
        match self.end {
            Some([_, gone]) if now >= gone => Some(Step::GiveUp),
            Some([closes, gone]) if now >= closes && !self.is_closed => {
                self.is_closed = true;
                Some(Step::Close(Span((gone.0 - now.0) / 2)))
            }
            Some(_) if !self.is_closed && now >= self.next_countdown => {
                Some(Step::Announce(self.tenure(now)))
            }
            _ => is_idle.then(|| self.step_while_idle(now, is_connected))?,
        }
    }

    fn step_while_idle(&mut self, now: Uptime, is_connected: bool) -> Option<Step> {
        let due = if self.is_closed { now } else { after(self.last_busy, self.idle_exit?) };
        match self.phase {
            _ if now < due => None,
            _ if !is_connected => {
                (now >= after(due.max(self.last_connected), PATIENCE)).then_some(Step::GiveUp)
            }
            Phase::Staying => {
                self.phase = Phase::Packing;
                Some(Step::Pack)
            }
            Phase::Packed(ask) if now >= ask => {
                (self.phase, self.has_asked) = (Phase::Packed(after(now, ASK_INTERVAL)), true);
                Some(Step::Ask)
            }
            Phase::Packing | Phase::Packed(_) => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn second(second: u64) -> Uptime {
        Uptime(Span::seconds(second).0)
    }

    fn plan(idle_exit: Option<u64>, lifetime: Option<u64>) -> Departure {
        let [idle_exit, lifetime] = [idle_exit, lifetime].map(|time| time.map(Span::seconds));
        Departure::plan(Stay { idle_exit, lifetime }, second(0)).unwrap()
    }

    #[test]
    fn work_that_comes_during_the_packing_is_packed_too() {
        let mut departure = plan(Some(10), None);
        assert_eq!(departure.step(second(9), true, true), None);
        assert_eq!(departure.step(second(10), true, true), Some(Step::Pack));
        assert_eq!(departure.step(second(11), false, true), None);
        departure.packed(second(12));
        assert_eq!(departure.step(second(20), true, true), None);
        assert_eq!(departure.step(second(21), true, true), Some(Step::Pack));
        assert!(!departure.has_asked());
        departure.packed(second(22));
        assert_eq!(departure.step(second(22), true, true), Some(Step::Ask));
        assert_eq!(departure.step(second(22), true, true), None);
        assert_eq!(departure.step(second(23), true, true), Some(Step::Ask));
    }

    #[test]
    fn the_time_that_was_last_told_is_always_left() {
        let (mut departure, mut told, mut words) = (plan(None, Some(86_400)), Span(0), 0);
        for now in 0..86_370 {
            if let Some(Step::Announce(Tenure::For(left))) = departure.step(second(now), false, true) {
                (told, words) = (left, words + 1);
            }
            let left = Span::seconds(86_370 - now);
            assert!(told <= left && left.0 - told.0 <= Span::seconds(301).0, "{told} of {left}");
        }
        assert!(words < 700, "{words}");
        assert_eq!(departure.step(second(86_370), false, true), Some(Step::Close(Span::seconds(15))));
        assert_eq!(departure.tenure(second(86_371)), Tenure::Over);
        assert_eq!(departure.step(second(86_400), false, true), Some(Step::GiveUp));
    }

    #[test]
    fn an_idle_agent_does_not_wait_for_a_lost_cluster_for_ever() {
        let mut departure = plan(Some(10), None);
        assert_eq!(departure.step(second(69), true, false), None);
        assert_eq!(departure.step(second(70), true, false), Some(Step::GiveUp));
    }
}
