//! Forgets a service's oldest attempts. A batch job's end with its retries, but a crash loop has no end.

use anyhow::Result;
use muster_ledger::{Attempt, State};
use muster_model::{codec, limits};

use super::key::{self, Key};

/// A smaller bucket is left as it is, which spares nearly every checkpoint the decoding.
const SLIGHT_BYTES: usize = 256 << 10;

/// What is to be stored of the `bytes` of any record.
pub(super) fn thin(key: Key, bytes: Vec<u8>, state: &State) -> Result<Vec<u8>> {
    if bytes.len() <= SLIGHT_BYTES || !key::job_of_attempts(key).is_some_and(|job| state.runs_service(job)) {
        return Ok(bytes);
    }
    let mut attempts: Vec<Attempt> = codec::decode_all(&bytes)?;
    attempts.sort_by_key(|attempt| (attempt.position, attempt.number));
    let mut kept = Vec::new();
    for of_task in attempts.chunk_by(|one, next| one.position == next.position) {
        let latest = &of_task[of_task.len().saturating_sub(limits::SERVICE_ATTEMPTS_KEPT)..];
        latest.iter().for_each(|attempt| codec::encode_into(attempt, &mut kept));
    }
    Ok(kept)
}

#[cfg(test)]
mod tests {
    use muster_ledger::{Command, Effects, Ledger, Record, Submission};
    use muster_model::{AttemptState, Digest, Ending, GroupId, JobId, NodeId, OsText, Timestamp, UserId};
    use serde_json::json;

    use super::*;
    use crate::history::{History, HistoryFile};

    /// Job 1 is a service, and job 2 a batch.
    fn ledger() -> Ledger {
        let submit = |kind| {
            let job = json!({ "kind": kind, "groups": { "a": { "command": "false", "count": 2 } } });
            let (spec, environment_bytes) = (serde_json::from_value(job).unwrap(), Some(OsText::default()));
            let (owner, environment) = (UserId(0), Digest([1; 16]));
            Command::Submit(Submission { owner, key: None, spec, environment, environment_bytes }.into())
        };
        let (admin, token) = (String::from("ada"), Digest([2; 16]));
        let found = Command::Found { account: admin.clone(), admin, token, lineage: "test".into() };
        let mut ledger = Ledger::default();
        for command in [found, submit("service"), submit("batch")] {
            ledger.apply(Timestamp::default(), command, &mut Effects::default()).unwrap();
        }
        ledger
    }

    #[test]
    fn a_crash_loop_keeps_its_latest_attempts_and_costs_no_other_task_any() {
        let folder = tempfile::tempdir().unwrap();
        let mut file = HistoryFile::at(&folder.path().join("history"));
        let mut history = History::new(Default::default());
        let groups = [1, 2].map(|job| GroupId { job: JobId(job), number: 0 });
        for (position, number) in [(1, 1)].into_iter().chain((1..=1_000).map(|number| (0, number))) {
            let ending = Ending::bare(AttemptState::Failed).because("x".repeat(500));
            let (node, started) = (NodeId(1), Timestamp::default());
            let attempt = Attempt { position, number, node, started, ending, packed: None, judgement: None };
            groups.iter().for_each(|&group| history.record(Record::Attempt(group, attempt.clone())));
        }
        file.write(&history.begin_checkpoint(Default::default(), ledger().state().clone())).unwrap();

        let history = History::new(file.stored().unwrap());
        let [of_service, of_batch] = groups.map(|group| history.attempts(group, 0).unwrap());
        let kept = of_service.iter().map(|attempt| (attempt.position, attempt.number));
        assert!(kept.eq((981..=1_000).map(|number| (0, number)).chain([(1, 1)])));
        assert_eq!(of_batch.len(), 1_001);
    }
}
