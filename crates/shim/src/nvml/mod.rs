//! A stand-in for NVIDIA's management library, whose cards are the lines of a file.
//!
//! | Line | The card of that index |
//! |---|---|
//! | `GPU-a 12 34` | Has that UUID, and those processes compute on it |
//! | `GPU-a lost` | Has fallen off the bus |
//! | `GPU-a / MIG-x 12 / MIG-y` | Is in MIG mode, with those instances |

mod exports;

use std::{env, ffi::OsString, fs, io, os::unix::fs::symlink, path::PathBuf};

const VARIABLE: &str = "MUSTER_SHIM_CARDS";

/// A folder with the library and its cards.
pub struct MockDriver(PathBuf);

impl MockDriver {
    /// What every card is called.
    pub const MODEL: &str = "Mock GPU";

    /// Puts the library into `folder`.
    pub fn install(folder: PathBuf) -> io::Result<Self> {
        symlink(crate::library()?, folder.join("libnvidia-ml.so.1")).map(|()| Self(folder))
    }

    /// The variables that make a process load it.
    pub fn variables(&self) -> [(&'static str, OsString); 2] {
        [("LD_LIBRARY_PATH", self.0.clone().into()), (VARIABLE, self.0.join("cards").into())]
    }

    /// Replaces the cards, all at once.
    pub fn show(&self, cards: &[&str]) -> io::Result<()> {
        fs::write(self.0.join("next"), cards.join("\n"))?;
        fs::rename(self.0.join("next"), self.0.join("cards"))
    }
}

fn lines() -> Vec<String> {
    let text = env::var_os(VARIABLE).and_then(|file| fs::read_to_string(file).ok());
    text.unwrap_or_default().lines().map(String::from).collect()
}

/// A line's number and the part of that line, packed into what callers take for a pointer.
#[derive(Clone, Copy)]
#[repr(transparent)]
struct Handle(usize);

struct Device {
    uuid: String,
    pids: Vec<u32>,
    instances: usize,
}

impl Handle {
    /// A card, and as many instances as the largest can have.
    const PARTS: usize = 8;

    fn of_card(index: usize) -> Self {
        Self((index + 1) * Self::PARTS)
    }

    fn of_instance(self, index: usize) -> Self {
        Self(self.0 + 1 + index)
    }

    /// `None` if it is lost.
    fn device(self) -> Option<Device> {
        let lines = lines();
        let parts = Vec::from_iter(lines.get(self.0 / Self::PARTS - 1)?.split('/'));
        let mut words = parts.get(self.0 % Self::PARTS)?.split_whitespace();
        let uuid = words.next()?.into();
        let pids = words.map(|pid| pid.parse().ok()).collect::<Option<_>>()?;
        Some(Device { uuid, pids, instances: parts.len() - 1 })
    }
}
