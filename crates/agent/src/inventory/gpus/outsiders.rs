//! Telling Muster's own processes on a card from those of others.
//!
//! A pid alone cannot tell: in a container the driver may give the host's pids, and a task may
//! have a daemon start a container for it. So a process on a card that a task holds is taken for
//! the task's, unless it is plainly not.

use std::collections::BTreeSet;

use crate::os::process::{self, Process};

/// The start of the name of NVIDIA's Multi-Process Service, which stays on a card between its clients.
const SHARING_SERVICE: &str = "nvidia-cuda-mps";

/// A process that computes on a card.
#[derive(Clone, Debug)]
pub struct Sighting {
    pid: u32,
    ancestors: Vec<i32>,
    /// Whether its ancestors are sure to include a runner if it works for a task.
    is_traceable: bool,
}

impl Sighting {
    /// `None` for a process that is nobody's work.
    pub fn of(pid: u32) -> Option<Self> {
        let Some(process) = Process::find(pid as i32) else {
            return Some(Self { pid, ancestors: Vec::new(), is_traceable: false });
        };
        let ancestors = process.ancestors().map(|ancestor| ancestor.pid).collect();
        let is_traceable = process::is_in_first_namespace() && !process.is_in_inner_namespace();
        let is_service = process.name().is_some_and(|name| name.starts_with(SHARING_SERVICE));
        (!is_service).then_some(Self { pid, ancestors, is_traceable })
    }
}

/// The processes on one card that seemed not to be Muster's at the last look, if there was one.
#[derive(Debug, Default)]
pub struct Suspects(Option<BTreeSet<u32>>);

impl Suspects {
    /// Returns whether an outsider uses the card. After the first look a process must be seen
    /// twice, since a task may end between a sighting and its judgement.
    pub fn judge(&mut self, seen: &[Sighting], is_held: bool, has_runner: impl Fn(&[i32]) -> bool) -> bool {
        let earlier = self.0.take();
        let is_known = |pid: &u32| earlier.as_ref().is_some_and(|pids| pids.contains(pid));
        let strangers = seen.iter().filter(|it| !has_runner(&it.ancestors));
        let suspects = strangers.filter(|it| !is_held || it.is_traceable || is_known(&it.pid));
        self.0
            .insert(suspects.map(|it| it.pid).collect())
            .iter()
            .any(|pid| earlier.is_none() || is_known(pid))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const RUNNER: i32 = 7;

    /// The verdicts on one process at consecutive looks, at which the card is `held` or not.
    fn verdicts<const N: usize>(ancestors: &[i32], is_traceable: bool, held: [bool; N]) -> [bool; N] {
        let seen = [Sighting { pid: 9, ancestors: ancestors.into(), is_traceable }];
        let mut suspects = Suspects(Some(BTreeSet::new()));
        held.map(|is_held| suspects.judge(&seen, is_held, |pids| pids.contains(&RUNNER)))
    }

    #[test]
    fn a_task_is_never_an_outsider() {
        assert_eq!(verdicts(&[RUNNER, 1], true, [false, false, true]), [false; 3]);
        assert_eq!(verdicts(&[], false, [true, true, false]), [false; 3]);
    }

    #[test]
    fn an_outsider_is_known_at_the_second_sighting_even_beside_a_task() {
        assert_eq!(verdicts(&[1], true, [true, true]), [false, true]);
        assert_eq!(verdicts(&[], false, [false, true, true]), [false, true, true]);
    }
}
