//! A shepherd's side of the conversation with its caller, over one connection after another.

use std::os::fd::OwnedFd;

use muster_client::frames;
use muster_model::{
    Span, limits,
    step::{
        Packet, Tape,
        talk::{Event, FromStep, HEARTBEAT, Instruction, SILENCE, ToStep},
    },
    wire::Uptime,
};
use rustix::{
    buffer::spare_capacity,
    event::{PollFd, PollFlags},
    io::Errno,
    net::{RecvFlags, SendFlags, recv, send},
};

use crate::{os::clock, runner::steps::absence::Absence};

/// How long a caller that was seen to hang up has to dial again, in case only its connection broke.
const REDIAL: Span = Span::seconds(2);
const BUFFER_BYTES: usize = 64 << 10;

pub struct Caller {
    presence: Presence,
    tape: Tape<Event>,
    /// The weight of what is on the tape.
    weight: usize,
}

enum Presence {
    Connected(Connection),
    /// The way to it is cut, which says nothing of the caller.
    Cut(Absence),
    /// It hung up, and is given up at this time.
    Left(Uptime),
    Gone,
}

struct Connection {
    socket: OwnedFd,
    unread: Vec<u8>,
    unsent: Vec<u8>,
    /// How many messages the caller has been told have come.
    acknowledged: u64,
    last_heard: Uptime,
    next_heartbeat: Uptime,
}

impl Caller {
    pub fn new(socket: OwnedFd) -> Self {
        let presence = Presence::Connected(Connection::new(socket, clock::now()));
        Self { presence, tape: Tape::default(), weight: 0 }
    }

    pub fn connect(&mut self, socket: OwnedFd, now: Uptime) {
        if !self.is_gone() {
            self.presence = Presence::Connected(Connection::new(socket, now));
            self.tape.rewind();
        }
    }

    pub fn say(&mut self, event: Event) {
        if !self.is_gone() {
            self.weight += event.weight();
            self.tape.say(event);
        }
    }

    /// Tells the caller why it is dismissed.
    pub fn refuse(&mut self, why: String) {
        if let Presence::Connected(connection) = &mut self.presence {
            frames::append(&FromStep::Refused(why), &mut connection.unsent);
            connection.flush();
        }
        self.dismiss();
    }

    /// From now on, what is said goes nowhere.
    pub fn dismiss(&mut self) {
        *self = Self { presence: Presence::Gone, tape: Tape::default(), weight: 0 };
    }

    pub fn count_absence(&mut self, lease: Uptime, now: Uptime) {
        if let Presence::Cut(absence) = &mut self.presence
            && absence.is_final(lease, now)
        {
            self.dismiss();
        }
    }

    pub fn is_gone(&self) -> bool {
        matches!(self.presence, Presence::Gone)
    }

    pub fn has_left(&self) -> bool {
        matches!(self.presence, Presence::Left(_))
    }

    pub fn has_heard_all(&self) -> bool {
        self.tape.is_settled()
    }

    /// Whether more output may be said.
    pub fn has_room(&self) -> bool {
        self.weight < limits::STEP_WINDOW_BYTES
    }

    /// The instructions that have come.
    pub fn receive(&mut self, now: Uptime) -> Vec<Instruction> {
        let mut instructions = Vec::new();
        match &mut self.presence {
            Presence::Connected(connection) => {
                let (frames, is_open) = connection.read(now);
                if !is_open {
                    self.presence = Presence::Cut(Absence::default());
                }
                for frame in frames {
                    match frame {
                        ToStep::Packet(packet) => {
                            instructions
                                .extend(self.tape.hear(packet, |event| self.weight -= event.weight()));
                        }
                        ToStep::CallerLeft => self.presence = Presence::Left(clock::after(now, REDIAL)),
                    }
                }
            }
            Presence::Left(deadline) if now >= *deadline => self.dismiss(),
            _ => {}
        }
        instructions
    }

    /// Sends as much as the connection takes.
    pub fn transmit(&mut self, now: Uptime) {
        let Presence::Connected(connection) = &mut self.presence else { return };
        if connection.acknowledged != self.tape.heard() || now >= connection.next_heartbeat {
            (connection.acknowledged, connection.next_heartbeat) =
                (self.tape.heard(), clock::after(now, HEARTBEAT));
            frames::append(&FromStep::Packet(Packet::Done(self.tape.heard())), &mut connection.unsent);
        }
        while let Some(packet) = self.tape.next_to_send() {
            frames::append(&FromStep::Packet(packet), &mut connection.unsent);
        }
        connection.flush();
    }

    pub fn source(&self) -> Option<PollFd<'_>> {
        let Presence::Connected(Connection { socket, unsent, .. }) = &self.presence else { return None };
        Some(PollFd::new(
            socket,
            if unsent.is_empty() { PollFlags::IN } else { PollFlags::IN | PollFlags::OUT },
        ))
    }

    /// When to come round again if nothing happens before.
    pub fn deadline(&self) -> Uptime {
        match &self.presence {
            Presence::Connected(connection) => connection.next_heartbeat,
            Presence::Left(deadline) => *deadline,
            Presence::Cut(_) | Presence::Gone => clock::after(clock::now(), SILENCE),
        }
    }
}

impl Connection {
    fn new(socket: OwnedFd, now: Uptime) -> Self {
        let (unread, unsent, next_heartbeat) = (Vec::new(), Vec::new(), clock::after(now, HEARTBEAT));
        Self { socket, unread, unsent, acknowledged: 0, last_heard: now, next_heartbeat }
    }

    /// The frames that have come, and whether more may.
    fn read(&mut self, now: Uptime) -> (Vec<ToStep>, bool) {
        self.unread.reserve(BUFFER_BYTES);
        match recv(&self.socket, spare_capacity(&mut self.unread), RecvFlags::DONTWAIT) {
            Ok((1.., _)) => self.last_heard = now,
            Err(Errno::AGAIN | Errno::INTR) => {
                return (Vec::new(), now < clock::after(self.last_heard, SILENCE));
            }
            _ => return (Vec::new(), false),
        }
        let (mut read, mut length) = (Vec::new(), 0);
        let is_sound = loop {
            match frames::first_in(&self.unread[length..], limits::STEP_FRAME_BYTES) {
                Ok(Some((frame, taken))) => {
                    read.push(frame);
                    length += taken;
                }
                other => break other.is_ok(),
            }
        };
        self.unread.drain(..length);
        (read, is_sound)
    }

    /// A failure is left for reading to find, so that the caller's last words are still heard.
    fn flush(&mut self) {
        if !self.unsent.is_empty() {
            match send(&self.socket, &self.unsent, SendFlags::DONTWAIT | SendFlags::NOSIGNAL) {
                Ok(sent) => drop(self.unsent.drain(..sent)),
                Err(Errno::AGAIN | Errno::INTR) => {}
                Err(_) => self.unsent.clear(),
            }
        }
    }
}
