//! The bytes of everything that is stored or sent, pinned in `formats.golden`. A line of that file
//! may be added, but one that changes means that old data no longer reads as it did.

mod files;
mod link;
mod log;
mod replicas;
mod samples;
mod services;
mod steps;

use std::fmt::Debug;

use minicbor::{Decode, Encode};
use muster_ledger::{Command, Effects, Ledger, Record};
use muster_model::{JobId, JobSpec, Span, Timestamp, codec};

use crate::{
    files::pages,
    link::{news, to_agent, to_leader},
    log::{commands, submit},
    replicas::replica_commands,
    samples::digest,
    services::service_commands,
    steps::step_frames,
};

#[derive(Default)]
struct Lines(Vec<String>);

impl Lines {
    fn add<T: Encode<()> + for<'b> Decode<'b, ()> + PartialEq + Debug>(&mut self, kind: &str, value: &T) {
        let bytes = codec::encode(value);
        assert_eq!(&codec::decode::<T>(&bytes).unwrap(), value);
        let name: String = format!("{value:?}").chars().take_while(char::is_ascii_alphabetic).collect();
        self.0.push(format!(
            "{kind}:{name} {}",
            bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>()
        ));
    }
}

#[test]
fn stored_and_sent_bytes_stay_as_they_are() {
    let (mut lines, mut ledger, mut effects) = (Lines::default(), Ledger::default(), Effects::default());
    for command in commands() {
        lines.add("log", &command);
        ledger.apply(Timestamp(1000 * lines.0.len() as u64), command, &mut effects).unwrap();
    }
    lines.add("log", &Command::Restore { token: digest(1), age: Span(2) });
    let choice = muster_model::api::TaskChoice { group: Some("a".into()), tasks: "1-3".parse().ok() };
    lines.add("log", &Command::Requeue(JobId(1), choice.clone().into(), Some(digest(1))));
    lines.add("log", &Command::CancelTasks(JobId(1), choice.into()));
    let last_job = ledger.jobs(..).map(|job| job.id).chain(ledger.finished_jobs(..).map(|(id, _)| id)).max();
    for command in service_commands(JobId(last_job.unwrap().0 + 1)) {
        lines.add("log", &command);
        // Some are refused. The rest leave a service in the checkpoint, in the middle of an update.
        let _ = ledger.apply(Timestamp(1000 * lines.0.len() as u64), command, &mut effects);
    }
    assert!(ledger.jobs(..).any(|job| job.processes().count() > 0));
    for command in replica_commands(JobId(last_job.unwrap().0 + 2), &ledger) {
        lines.add("log", &command);
        ledger.apply(Timestamp(1000 * lines.0.len() as u64), command, &mut effects).unwrap();
    }
    assert_eq!(ledger.hosts().map(|(_, host)| host.tickets()).sum::<u32>(), 1);
    lines.add("checkpoint", ledger.state());
    for record in effects.records {
        match record {
            Record::Attempt(_, attempt) => lines.add("history", &attempt),
            Record::Verdict(_, position, number, judgement) => {
                lines.add("history", &(position, number, judgement))
            }
            Record::Event(_, event) => lines.add("history", &*event),
            Record::Archive(job, summary) => {
                lines.add("history", &*job);
                lines.add("history", &*summary);
            }
            _ => {}
        }
    }
    to_leader().iter().for_each(|message| lines.add("agent", message));
    to_agent().iter().for_each(|message| lines.add("leader", message));
    pages().iter().for_each(|page| lines.add("files", page));
    news().iter().for_each(|news| lines.add("gang", news));

    step_frames(&mut lines);
    lines.add("log", &submit(None, JobSpec { singleton: Some(true), ..JobSpec::default() }));

    let golden: Vec<_> = include_str!("../formats.golden").lines().collect();
    assert!(lines.0 == golden, "the formats have changed; they are now:\n{}\n", lines.0.join("\n"));
}
