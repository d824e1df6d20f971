//! Staying in touch with the leader: pings, and the lease that their answers renew.

use muster_model::{
    Span,
    wire::{ToLeader, Uptime},
};

/// Paces the pings until a leader has told the real time-out.
const ASSUMED_TIMEOUT: Span = Span::seconds(12);
const PINGS_PER_TIMEOUT: u64 = 6;
/// Past any machine's life, with room left to add to it.
const ENDLESS: Uptime = Uptime(1 << 56);

#[derive(Debug, Default)]
pub(super) struct Contact {
    connection: Option<Connection>,
    timeout: Option<Span>,
    lease: Uptime,
    /// Whether the ledger leaves the node its tickets however long it is silent, as it does a volunteer's.
    pub(super) works_offline: bool,
}

#[derive(Debug)]
struct Connection {
    hello_sent: Uptime,
    last_ping: Uptime,
    last_answer: Uptime,
    welcomed: bool,
}

impl Contact {
    pub(super) fn connected(&mut self, now: Uptime) {
        self.connection =
            Some(Connection { hello_sent: now, last_ping: now, last_answer: now, welcomed: false });
    }

    pub(super) fn disconnected(&mut self) {
        self.connection = None;
    }

    pub(super) fn welcomed(&mut self, timeout: Span, now: Uptime) {
        let Some(connection) = &mut self.connection else { return };
        connection.welcomed = true;
        let sent = connection.hello_sent;
        self.timeout = Some(timeout);
        self.answered(sent, now);
    }

    /// The leader has answered what was `sent` then.
    pub(super) fn answered(&mut self, sent: Uptime, now: Uptime) {
        let timeout = self.timeout().0;
        let Some(connection) = &mut self.connection else { return };
        connection.last_answer = now;
        // Until the welcome, the tickets held here may be ones that the ledger has taken back.
        if connection.welcomed && self.works_offline {
            self.lease = ENDLESS;
        } else if connection.welcomed {
            // The last tenth is for killing fenced tasks, and for clocks that tick at different rates.
            self.lease = Uptime(sent.0.saturating_add(timeout - timeout / 10));
        }
    }

    pub(super) fn ping(&mut self, now: Uptime) -> Option<ToLeader> {
        if now < self.next_ping()? {
            return None;
        }
        self.connection.as_mut()?.last_ping = now;
        Some(ToLeader::Ping(now))
    }

    pub(super) fn next_ping(&self) -> Option<Uptime> {
        let interval = (self.timeout().0 / PINGS_PER_TIMEOUT).max(1);
        Some(Uptime(self.connection.as_ref()?.last_ping.0 + interval))
    }

    /// Half the time-out leaves the other half for finding a new leader.
    pub(super) fn is_unanswered(&self, now: Uptime) -> bool {
        self.connection.as_ref().is_some_and(|open| now.0 >= open.last_answer.0 + self.timeout().0 / 2)
    }

    pub(super) fn is_welcomed(&self) -> bool {
        self.connection.as_ref().is_some_and(|open| open.welcomed)
    }

    pub(super) fn timeout(&self) -> Span {
        self.timeout.unwrap_or(ASSUMED_TIMEOUT)
    }

    pub(super) fn lease(&self) -> Uptime {
        self.lease
    }
}
