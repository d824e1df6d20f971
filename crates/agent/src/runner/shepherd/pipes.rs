//! The shepherd's ends of its processes' standard streams: pipes, or a terminal.

use std::{io, os::fd::OwnedFd};

use muster_model::{
    OsText, Stream,
    step::{Window, talk::Event},
};
use rustix::{
    buffer::spare_capacity,
    event::{PollFd, PollFlags},
    fs::{OFlags, fcntl_setfl},
    io::Errno,
    pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt},
    termios::{InputModes, OptionalActions, Winsize, tcgetattr, tcsetattr, tcsetwinsize},
};

use super::caller::Caller;

const PIPE_BYTES: usize = 64 << 10;

#[derive(Default)]
pub struct Pipes {
    outlets: Vec<Outlet>,
    /// Each process that reads, and how much of `input` it has been given.
    inlets: Vec<(OwnedFd, usize)>,
    /// What not all of them have been given.
    input: Vec<u8>,
    input_has_ended: bool,
    /// Whether all inlets are there, so that input which none wants may be dropped.
    pub are_complete: bool,
    terminal: Option<OwnedFd>,
    buffer: Vec<u8>,
}

struct Outlet {
    id: u32,
    stream: Stream,
    end: OwnedFd,
}

impl Pipes {
    /// Returns the end for the process of that `id` to write `stream` to.
    pub fn outlet(&mut self, id: u32, stream: Stream) -> io::Result<OwnedFd> {
        let (reader, writer) = io::pipe()?;
        fcntl_setfl(&reader, OFlags::NONBLOCK)?;
        self.outlets.push(Outlet { id, stream, end: reader.into() });
        Ok(writer.into())
    }

    /// Returns the end for a process to read the caller's input from.
    pub fn inlet(&mut self) -> io::Result<OwnedFd> {
        let (reader, writer) = io::pipe()?;
        fcntl_setfl(&writer, OFlags::NONBLOCK)?;
        self.inlets.push((writer.into(), 0));
        Ok(reader.into())
    }

    /// Returns a new terminal, for the process of that `id`.
    pub fn terminal(&mut self, id: u32, window: Window) -> io::Result<OwnedFd> {
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let ours = openpt(flags)?;
        unlockpt(&ours)?;
        let theirs = ioctl_tiocgptpeer(&ours, flags)?;
        // Otherwise a backspace erases one byte of a character.
        let mut modes = tcgetattr(&theirs)?;
        modes.input_modes |= InputModes::IUTF8;
        tcsetattr(&theirs, OptionalActions::Now, &modes)?;
        fcntl_setfl(&ours, OFlags::NONBLOCK)?;
        self.outlets.push(Outlet { id, stream: Stream::Stdout, end: ours.try_clone()? });
        self.inlets.push((ours.try_clone()?, 0));
        self.terminal = Some(ours);
        self.resize(window);
        Ok(theirs)
    }

    pub fn resize(&self, Window { rows, columns }: Window) {
        let size = Winsize { ws_row: rows, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 };
        // It fails only once nobody is left to care.
        let _ = self.terminal.as_ref().map(|terminal| tcsetwinsize(terminal, size));
    }

    pub fn add_input(&mut self, bytes: &[u8]) {
        self.input.extend_from_slice(bytes);
    }

    pub fn end_input(&mut self) {
        self.input_has_ended = true;
    }

    /// Gives each reader as much input as it takes.
    pub fn feed(&mut self, caller: &mut Caller) {
        let Self { inlets, input, input_has_ended, are_complete: true, .. } = self else { return };
        *input_has_ended |= caller.is_gone();
        inlets.retain_mut(|(end, given)| {
            let written = if *given < input.len() { rustix::io::write(end, &input[*given..]) } else { Ok(0) };
            *given += written.unwrap_or(0);
            matches!(written, Ok(_) | Err(Errno::AGAIN | Errno::INTR))
                && !(*input_has_ended && *given == input.len())
        });
        let consumed = inlets.iter().map(|&(_, given)| given).min().unwrap_or(input.len());
        if consumed > 0 {
            input.drain(..consumed);
            inlets.iter_mut().for_each(|(_, given)| *given -= consumed);
            caller.say(Event::Consumed(consumed as u32));
        }
    }

    /// Passes output on while the caller has room. Returns whether there was no more just now.
    pub fn drain(&mut self, caller: &mut Caller) -> bool {
        let mut is_drained = true;
        self.buffer.reserve(PIPE_BYTES);
        self.outlets.retain(|Outlet { id, stream, end }| {
            // The second read is the one that finds the end.
            for _ in 0..2 {
                if !caller.has_room() {
                    break;
                }
                self.buffer.clear();
                match rustix::io::read(end, spare_capacity(&mut self.buffer)) {
                    Ok(1..) => caller.say(Event::Output(*id, *stream, OsText(self.buffer.clone()))),
                    Err(Errno::AGAIN) => return true,
                    _ => return false,
                }
            }
            is_drained = false;
            true
        });
        // The first in line may have taken all the room.
        if !is_drained {
            self.outlets.rotate_left(1);
        }
        is_drained
    }

    /// What to wait for, with or without `room` for output.
    pub fn sources(&self, room: bool) -> impl Iterator<Item = PollFd<'_>> {
        let hungry = self.inlets.iter().filter(|(_, given)| *given < self.input.len());
        let outlets = self.outlets.iter().filter(move |_| room).map(|it| PollFd::new(&it.end, PollFlags::IN));
        outlets.chain(hungry.map(|(end, _)| PollFd::new(end, PollFlags::OUT)))
    }
}
