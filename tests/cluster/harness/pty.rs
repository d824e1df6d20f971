//! A command at a real terminal, and the person who sits at it.

use std::{
    fs::File,
    io::{Read, Write},
    process::Child,
};

use rustix::{
    fs::{OFlags, fcntl_setfl},
    pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt},
    termios::{LocalModes, Winsize, tcgetattr, tcsetwinsize},
};

use super::{Invocation, Pid, eventually, until};

pub struct Pty {
    child: Child,
    keyboard: File,
    /// What has been shown since the last text that was waited for.
    screen: String,
}

impl Pty {
    /// Starts `command` on a new terminal of 24 rows and 80 columns.
    pub fn run(command: Invocation) -> Self {
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let keyboard = File::from(openpt(flags).unwrap());
        unlockpt(&keyboard).unwrap();
        fcntl_setfl(&keyboard, OFlags::NONBLOCK).unwrap();
        resize(&keyboard, 24, 80);
        let end = || ioctl_tiocgptpeer(&keyboard, flags).unwrap();
        let mut command = command.env("TERM", "dumb").under(["setsid", "--ctty"]).command();
        let child = command.stdin(end()).stdout(end()).stderr(end()).spawn().unwrap();
        Self { child, keyboard, screen: String::new() }
    }

    pub fn pid(&self) -> Pid {
        Pid(self.child.id().try_into().unwrap())
    }

    pub fn press(&mut self, keys: &str) -> &mut Self {
        self.keyboard.write_all(keys.as_bytes()).unwrap();
        self
    }

    pub fn resize(&self, rows: u16, columns: u16) {
        resize(&self.keyboard, rows, columns);
    }

    /// Whether the terminal itself edits lines and turns Ctrl-C into a signal.
    pub fn is_cooked(&self) -> bool {
        tcgetattr(&self.keyboard).unwrap().local_modes.contains(LocalModes::ICANON | LocalModes::ISIG)
    }

    /// Waits for `text` to appear after the last that was waited for.
    #[track_caller]
    pub fn until_it_shows(&mut self, text: &str) -> &mut Self {
        until(&format!("the terminal shows {text:?}"), || self.look().contains(text));
        self.screen = self.screen.split_once(text).unwrap().1.into();
        self
    }

    /// Waits for the command to end, and asserts how.
    #[track_caller]
    pub fn exits(&mut self, status: i32) {
        let ended = eventually("the command at the terminal exits", || {
            self.look();
            self.child.try_wait().unwrap()
        });
        assert_eq!(ended.code(), Some(status));
    }

    fn look(&mut self) -> &str {
        let mut shown = Vec::new();
        // It ends in an error either way: nothing more just now, or nobody at the other end.
        let _ = self.keyboard.read_to_end(&mut shown);
        self.screen += &String::from_utf8_lossy(&shown);
        &self.screen
    }
}

fn resize(terminal: &File, rows: u16, columns: u16) {
    tcsetwinsize(terminal, Winsize { ws_row: rows, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 }).unwrap();
}

/// Kills the command, and in a failing test shows the screen.
impl Drop for Pty {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() {
            eprintln!("--- the terminal\n{}", self.look());
        }
    }
}
