//! The calls that signal, requeue or cancel some of a job's tasks.

use http::Method;
use muster_model::{
    JobId,
    api::{JobSummary, SignalRequest, Signalled, TaskChoice},
};

use crate::{Client, Error, call::Call};

impl Client {
    /// Sends a signal to a job's running tasks. A job that has finished has none.
    pub async fn signal(&self, id: JobId, request: &SignalRequest) -> Result<Signalled, Error> {
        self.fetch(Call::new(Method::POST, format!("/v1/jobs/{id}/signal")).json(request)).await
    }

    /// Stops running tasks, to run them again whatever their status. A gang starts again as a whole.
    pub async fn requeue(&self, id: JobId, choice: &TaskChoice) -> Result<JobSummary, Error> {
        self.fetch(Call::new(Method::POST, format!("/v1/jobs/{id}/requeue")).json(choice).once(None)).await
    }

    /// Cancels some of a job's tasks, and what depends on them.
    pub async fn cancel_tasks(&self, id: JobId, choice: &TaskChoice) -> Result<JobSummary, Error> {
        self.fetch(Call::new(Method::POST, format!("/v1/jobs/{id}/cancel-tasks")).json(choice)).await
    }
}
