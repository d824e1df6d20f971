//! Taking turns at an allocation. A step over several members claims all its shares at the first
//! member's desk, so two steps can never each hold a part of what the other needs.

use std::collections::{BTreeMap, BTreeSet};

use muster_model::{
    limits,
    step::{Admission, Share},
};

#[derive(Debug, Default)]
pub struct Desk {
    /// Each waiting step's choices, and whether it has been told that it waits.
    waiting: BTreeMap<u32, (Vec<Vec<Share>>, bool)>,
    /// Each admitted step's shares, with their GPUs.
    admitted: BTreeMap<u32, Vec<(Share, Vec<u32>)>>,
    /// What they hold of each member.
    used: BTreeMap<u32, Used>,
}

#[derive(Debug, Default)]
struct Used {
    cpus: u64,
    memory: u64,
    gpus: BTreeSet<u32>,
}

impl Desk {
    pub fn enqueue(&mut self, step: u32, choices: Vec<Vec<Share>>) {
        self.release(step);
        self.waiting.insert(step, (choices, false));
    }

    pub fn release(&mut self, step: u32) {
        self.waiting.remove(&step);
        for (share, gpus) in self.admitted.remove(&step).unwrap_or_default() {
            let used = self.used.entry(share.rank).or_default();
            used.cpus = used.cpus.saturating_sub(share.cpus.0.0);
            used.memory = used.memory.saturating_sub(share.memory.0.0);
            used.gpus.retain(|gpu| !gpus.contains(gpu));
        }
    }

    /// Admits the steps that fit, oldest first. Returns those, and with no admission any that newly wait.
    pub fn admit(&mut self) -> Vec<(u32, Option<Admission>)> {
        let mut news = Vec::new();
        for (step, (choices, is_told)) in std::mem::take(&mut self.waiting) {
            let fitting = |(choice, shares): (u32, &Vec<Share>)| {
                let gpus = shares.iter().map(|share| self.fit(share)).collect::<Option<_>>()?;
                Some(Admission { number: step, choice, gpus })
            };
            match (0..).zip(&choices).find_map(fitting) {
                Some(admission) => {
                    self.hold(step, &choices[admission.choice as usize], &admission.gpus);
                    news.push((step, Some(admission)));
                }
                None if choices.is_empty() => {
                    news.push((step, Some(Admission { number: step, ..Admission::default() })))
                }
                None => {
                    news.extend((!is_told).then_some((step, None)));
                    self.waiting.insert(step, (choices, true));
                }
            }
        }
        news
    }

    /// The GPUs that `share` would get, if there is room for it.
    fn fit(&self, &Share { rank, cpus, memory, gpus: (gpus, all_gpus) }: &Share) -> Option<Vec<u32>> {
        let used = self.used.get(&rank);
        let (used_cpus, used_memory) = used.map_or((0, 0), |used| (used.cpus, used.memory));
        if used_cpus.saturating_add(cpus.0.0) > cpus.1.0
            || used_memory.saturating_add(memory.0.0) > memory.1.0
        {
            return None;
        }
        let is_free = |gpu: &u32| used.is_none_or(|used| !used.gpus.contains(gpu));
        let free = (0..all_gpus.min(limits::DEVICES_PER_NODE as u32)).filter(is_free);
        Some(Vec::from_iter(free.take(gpus as usize))).filter(|free| free.len() == gpus as usize)
    }

    fn hold(&mut self, step: u32, shares: &[Share], gpus: &[Vec<u32>]) {
        for (share, gpus) in shares.iter().zip(gpus) {
            let used = self.used.entry(share.rank).or_default();
            used.cpus = used.cpus.saturating_add(share.cpus.0.0);
            used.memory = used.memory.saturating_add(share.memory.0.0);
            used.gpus.extend(gpus);
        }
        self.admitted.insert(step, shares.iter().copied().zip(gpus.iter().cloned()).collect());
    }
}

#[cfg(test)]
mod tests {
    use muster_model::{Cpus, Size};

    use super::*;

    fn share(rank: u32, cpus: u64, gpus: u32) -> Share {
        Share { rank, cpus: (Cpus(cpus), Cpus(4)), gpus: (gpus, 2), memory: (Size(1), Size(9)) }
    }

    fn admitted(number: u32, choice: u32, gpus: &[&[u32]]) -> (u32, Option<Admission>) {
        (number, Some(Admission { number, choice, gpus: gpus.iter().map(|it| it.to_vec()).collect() }))
    }

    #[test]
    fn steps_take_the_first_choice_that_fits_and_never_share_a_gpu() {
        let mut desk = Desk::default();
        (0..5).for_each(|step| desk.enqueue(step, vec![vec![share(0, 1, 1)], vec![share(1, 1, 1)]]));
        let expected = [
            admitted(0, 0, &[&[0]]),
            admitted(1, 0, &[&[1]]),
            admitted(2, 1, &[&[0]]),
            admitted(3, 1, &[&[1]]),
            (4, None),
        ];
        assert_eq!(desk.admit(), expected);
        assert_eq!(desk.admit(), []);
        desk.release(3);
        assert_eq!(desk.admit(), [admitted(4, 1, &[&[1]])]);
    }

    #[test]
    fn a_step_gets_all_its_shares_or_none() {
        let mut desk = Desk::default();
        desk.enqueue(0, vec![vec![share(1, 3, 0)]]);
        desk.enqueue(1, vec![vec![share(0, 4, 0), share(1, 4, 0)]]);
        desk.enqueue(2, vec![vec![share(0, 4, 0)]]);
        desk.enqueue(3, Vec::new());
        assert_eq!(
            desk.admit(),
            [admitted(0, 0, &[&[]]), (1, None), admitted(2, 0, &[&[]]), admitted(3, 0, &[])]
        );
        desk.release(0);
        assert_eq!(desk.admit(), []);
        desk.release(2);
        assert_eq!(desk.admit(), [admitted(1, 0, &[&[], &[]])]);
    }
}
