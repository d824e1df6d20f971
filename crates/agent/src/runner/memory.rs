//! Measuring a task's memory, and holding it to its limit.

use muster_model::{Size, Span, wire::Uptime};

use super::{container, tree};
use crate::os::{
    cgroup::MemoryController,
    clock,
    process::{self, Process},
};

/// How often a task with a limit is measured. A shorter task costs no look at `/proc`.
const LIMITED_INTERVAL: Span = Span::millis(50);
/// Without a limit the pause doubles up to this.
const LONGEST_INTERVAL: Span = Span::seconds(1);
/// However large the tree, the pause after measuring it is this many times as long as that took.
const REST_FACTOR: u64 = 20;
/// The runner shares its task's cgroup.
const RUNNER_ALLOWANCE: Size = Size(8 << 20);
/// So does a container's runtime, which may have to unpack an image.
const RUNTIME_ALLOWANCE: Size = Size(256 << 20);

/// The limit of the runner's cgroup, which catches what is too quick for the watch.
pub struct KernelLimit {
    controller: MemoryController,
    current: Option<Size>,
}

impl KernelLimit {
    pub fn new(controller: MemoryController) -> Self {
        Self { controller, current: None }
    }

    fn set(&mut self, limit: Option<Size>) {
        let with_runner = limit.map(|limit| Size(limit.0.saturating_add(RUNNER_ALLOWANCE.0)));
        if limit != self.current && self.controller.limit(with_runner).is_ok() {
            self.current = limit;
        }
    }
}

/// The watch on one task.
pub struct MemoryWatch<'a> {
    limit: Option<Size>,
    /// Whether the task is in a container, whose runtime is not counted.
    is_contained: bool,
    /// The controller, with its count of kills from before the task.
    kernel: Option<(&'a MemoryController, u64)>,
    peak: Size,
    interval: Span,
    next_look: Uptime,
}

impl<'a> MemoryWatch<'a> {
    /// Call this before the task starts. A `request` of zero is no limit.
    pub fn start(request: Size, is_contained: bool, kernel: Option<&'a mut KernelLimit>) -> Self {
        let limit = (request.0 > 0).then_some(request);
        let kernel = kernel.and_then(|kernel| {
            let runtime = if is_contained { RUNTIME_ALLOWANCE.0 } else { 0 };
            kernel.set(limit.map(|limit| Size(limit.0.saturating_add(runtime))));
            limit.map(|_| (&kernel.controller, kernel.controller.kills()))
        });
        let next_look = clock::after(clock::now(), LIMITED_INTERVAL);
        Self { limit, is_contained, kernel, peak: Size(0), interval: LIMITED_INTERVAL, next_look }
    }

    pub fn deadline(&self) -> Uptime {
        self.next_look
    }

    /// Measures the tree.
    pub fn look(&mut self, now: Uptime) {
        let mut held = self.measure();
        if self.is_over_limit(held) {
            // Between `vfork` and `exec` a child shows all its parent's memory as its own.
            held = held.min(self.measure());
        }
        self.peak = self.peak.max(held);
        if self.limit.is_none() {
            self.interval = LONGEST_INTERVAL.min(Span(self.interval.0 * 2));
        }
        self.next_look = clock::after(now, self.interval.max(Span(clock::since(now).0 * REST_FACTOR)));
    }

    /// Takes in the kernel's own figure for the task's largest process, which misses no spike.
    pub fn include(&mut self, largest_process: Size) {
        // That figure is never below the runner's, whose memory a task shares until its `exec`.
        let runners_peak = || Process::find(process::own_pid())?.peak_resident();
        let is_the_runners = || runners_peak().is_some_and(|peak| largest_process.0 <= peak.0 + Size::MIB.0);
        if !(self.is_contained || self.is_over_limit(largest_process) && is_the_runners()) {
            self.peak = self.peak.max(largest_process);
        }
    }

    pub fn peak(&self) -> Size {
        self.peak
    }

    /// What to tell the owner, if the task has overrun its limit.
    pub fn overrun(&self) -> Option<String> {
        let (peak, limit) = (self.peak, self.limit?);
        let was_killed = self.kernel.is_some_and(|(controller, before)| controller.kills() > before);
        (peak > limit || was_killed)
            .then(|| format!("out of memory: its peak was {peak}, and its limit is {limit}"))
    }

    fn is_over_limit(&self, held: Size) -> bool {
        self.limit.is_some_and(|limit| held > limit)
    }

    /// What the tree holds, or some figure no higher than the peak so far.
    fn measure(&self) -> Size {
        let processes = tree::members(self.is_contained);
        if self.is_contained && self.peak == Size(0) && container::is_being_set_up(&processes) {
            return Size(0);
        }
        let total = |size: fn(&Process) -> Size| Size(processes.iter().map(|process| size(process).0).sum());
        let at_most = total(Process::resident);
        if processes.len() == 1 || at_most <= self.peak { at_most } else { total(Process::proportional) }
    }
}
