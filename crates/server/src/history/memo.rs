//! The large finished job that was read last. Its tasks, output and page are asked for again and again,
//! and decoding it holds up the ledger.

use muster_model::JobId;
use parking_lot::Mutex;

/// A job stored in fewer bytes is read anew each time, and so never pushes a large one out.
const LARGE_BYTES: usize = 16 << 10;

pub(super) struct Memo<T>(Mutex<Option<(JobId, T)>>);

impl<T: Clone> Memo<T> {
    pub fn new() -> Self {
        Self(Mutex::default())
    }

    /// What is kept of the job, or else what `decode` makes of the bytes that `read` gives.
    pub fn get<E>(
        &self,
        id: JobId,
        read: impl FnOnce() -> Result<Vec<u8>, E>,
        decode: impl FnOnce(&[u8]) -> Result<T, E>,
    ) -> Result<T, E> {
        // Held throughout, so that those who ask for one job together decode it once.
        let mut kept = self.0.lock();
        if let Some((_, job)) = kept.as_ref().filter(|(kept, _)| *kept == id) {
            return Ok(job.clone());
        }
        let bytes = read()?;
        if bytes.len() < LARGE_BYTES {
            return decode(&bytes);
        }
        *kept = None;
        Ok(kept.insert((id, decode(&bytes)?)).1.clone())
    }

    pub fn forget(&mut self, id: JobId) {
        self.0.get_mut().take_if(|(kept, _)| *kept == id);
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    #[test]
    fn a_large_job_is_decoded_once_however_many_small_ones_come_between() {
        let (mut memo, decoded) = (Memo::new(), Cell::new(0));
        let get = |memo: &Memo<u32>, id, bytes| {
            let count = |_: &[u8]| Ok::<_, ()>(decoded.replace(decoded.get() + 1));
            memo.get(JobId(id), || Ok(vec![0; bytes]), count).unwrap()
        };
        let (large, small) = (LARGE_BYTES, LARGE_BYTES - 1);
        let turns = [(1, large), (2, small), (2, small), (1, large), (3, large), (3, large), (1, large)];
        assert_eq!(turns.map(|(id, bytes)| get(&memo, id, bytes)), [0, 1, 2, 0, 3, 3, 4]);

        memo.forget(JobId(3));
        assert_eq!(get(&memo, 1, large), 4);
        memo.forget(JobId(1));
        assert_eq!(get(&memo, 1, large), 5);
    }
}
