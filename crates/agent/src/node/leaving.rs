//! The agent's side of a [`Departure`].

use std::{future::pending, sync::atomic::Ordering};

use muster_model::{Tenure, wire::ToLeader};
use tokio::task::JoinSet;

use super::{Agent, Fatal};
use crate::{
    departure::{Departure, Step},
    os::clock,
};

impl Agent {
    /// Takes the steps of leaving that are due.
    pub(super) fn see_to_departure(&mut self) -> Result<(), Fatal> {
        while let Some(departure) = &mut self.departure {
            match departure.step(clock::now(), self.link.is_idle(), self.link.is_welcomed()) {
                None => break,
                Some(Step::Announce(tenure)) => self.link.tenure_changed(tenure),
                Some(Step::Close(grace)) => {
                    tracing::info!(
                        event = "leaving",
                        node = self.hello.name,
                        "the node takes no more work, and is leaving"
                    );
                    self.link.hurry(grace);
                    self.link.tenure_changed(Tenure::Over);
                }
                // A volunteer has sent each task's output with its result.
                Some(Step::Pack) if self.hello.wishes().volunteer => departure.packed(clock::now()),
                Some(Step::Pack) => self.packing = JoinSet::from_iter([self.porter.pack()]),
                Some(Step::Ask) => self.send(ToLeader::Leave),
                Some(Step::GiveUp) => return Err(Fatal::Overdue),
            }
        }
        Ok(())
    }

    /// When the agent is to stop where it stands. One that is only passing through never does: nothing
    /// would adopt its tasks, so `shutdown` makes it leave.
    pub(super) fn halt<F: Future<Output = ()>>(&self, shutdown: F) -> impl Future<Output = ()> + use<F> {
        let notice = self.departure.as_ref().map(Departure::notice);
        async move {
            shutdown.await;
            if let Some(notice) = notice {
                notice.store(true, Ordering::Relaxed);
                pending::<()>().await;
            }
        }
    }
}
