//! How far a transfer has come.

use std::{fmt, sync::Arc};

use parking_lot::Mutex;
use serde::Serialize;

use super::Item;

/// The figures of a transfer. The totals of a download grow as its files are listed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Tally {
    /// How many files there are.
    pub files: u64,
    /// How many bytes they hold.
    pub bytes: u64,
    /// How many of those have been dealt with.
    #[serde(skip)]
    pub done: u64,
    /// How many of those were not sent, as they were there already.
    pub skipped: u64,
}

/// Keeps a [`Tally`], and tells a callback of each change. Clones share both.
#[derive(Clone)]
pub struct Progress(Arc<(Mutex<Tally>, Callback)>);

type Callback = Box<dyn Fn(Tally) + Send + Sync>;

impl Progress {
    /// Progress that is told to `callback`, which must be quick.
    pub fn new(callback: impl Fn(Tally) + Send + Sync + 'static) -> Self {
        Self(Arc::new((Mutex::default(), Box::new(callback))))
    }

    /// The figures so far.
    pub fn tally(&self) -> Tally {
        *self.0.0.lock()
    }

    pub(super) fn expect(&self, items: &[Item]) {
        self.expect_sizes(items.iter().filter_map(|item| Some(item.source.as_ref()?.size)));
    }

    pub(super) fn expect_sizes(&self, sizes: impl Iterator<Item = u64>) {
        self.change(|tally| {
            sizes.for_each(|size| (tally.files, tally.bytes) = (tally.files + 1, tally.bytes + size))
        });
    }

    pub(super) fn advance(&self, bytes: u64, was_there: bool) {
        self.change(|tally| {
            tally.done += bytes;
            tally.skipped += if was_there { bytes } else { 0 };
        });
    }

    fn change(&self, change: impl FnOnce(&mut Tally)) {
        let mut tally = self.0.0.lock();
        change(&mut tally);
        (self.0.1)(*tally);
    }
}

impl Default for Progress {
    fn default() -> Self {
        Self::new(|_| {})
    }
}

impl fmt::Debug for Progress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.tally().fmt(f)
    }
}
