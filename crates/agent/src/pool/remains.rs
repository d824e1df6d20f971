//! Making sure that nothing is left of a runner: no process, and no cgroup.

use std::{process::Child, time::Duration};

use muster_client::Backoff;
use rustix::process::Signal;

use crate::os::{cgroup::Cgroup, process::Mark};

#[derive(Debug)]
pub struct Remains {
    /// The runner, if this agent started it.
    pub child: Option<Child>,
    pub cgroup: Option<Cgroup>,
    /// The mark to search all processes for, unless the runner is known to have had no task.
    pub mark: Option<Mark>,
}

impl Remains {
    /// Returns once all of it is gone.
    pub async fn clear(mut self) {
        let mut backoff = Backoff::new(Duration::from_millis(1), Duration::from_secs(1));
        while let Ok(Some(rest)) = tokio::task::spawn_blocking(|| (!self.strike()).then_some(self)).await {
            self = rest;
            backoff.pause().await;
        }
    }

    /// Kills whatever is there. Returns whether there was nothing.
    pub fn strike(&mut self) -> bool {
        // The search comes first, while parents still lead to children that have shed the mark.
        let bearers = self.mark.map(Mark::bearers).unwrap_or_default();
        bearers.iter().for_each(|process| process.signal(Signal::KILL));
        self.cgroup.iter().for_each(Cgroup::kill);
        self.child.take_if(|child| child.kill().is_err() || !matches!(child.try_wait(), Ok(None)));
        self.child.is_none()
            && bearers.iter().all(|process| process.is_dead)
            && self.cgroup.as_ref().is_none_or(Cgroup::remove)
    }
}
