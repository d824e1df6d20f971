//! What a command does, in the words of an event.
//!
//! This is read off the ledger before the command is applied, while what it removes is still there.
//! What only applying can tell, such as a new job's id, is noted where it happens. So is what several
//! commands can bring about, such as a job being cancelled.

use std::fmt::Display;

use muster_model::{
    CredentialId, JobId, NodeId, UserId,
    api::{EventKind, JobChange, QueueChange, Subject, TaskChoice},
};

use crate::{Command, Guest, Holder, Ledger, Node, Note, Presence};

impl Command {
    /// Records that a signal was sent, which changes nothing in the ledger.
    pub fn about_signal(job: JobId, signal: impl Display, TaskChoice { group, tasks }: &TaskChoice) -> Self {
        let detail = list([Some(signal.to_string()), set("group", group), set("tasks", tasks)]);
        Self::Note(Note::new(Subject::Job(job), EventKind::Signalled).with(detail).into())
    }
}

impl Ledger {
    /// The event that `command` makes if it is accepted. A repeat that changes nothing mostly makes none.
    pub(super) fn deed(&self, command: &Command) -> Option<Note> {
        use EventKind::*;
        let job = |id: &JobId, kind| self.job(*id).map(|_| Note::new(Subject::Job(*id), kind));
        let node = |id: &NodeId, kind| Some(Note::new(Subject::Node(self.node(*id)?.name().into()), kind));
        let user = |id: &UserId, kind| Some(Note::new(Subject::User(self.user_name(*id).into()), kind));
        let booking = |id: &dyn ToString, kind| Note::new(Subject::Reservation(id.to_string()), kind);
        let token = |id: CredentialId, kind| Note::new(Subject::Token(id), kind);
        let is_closed = |node: &Node| node.draining || node.quarantine.is_some();
        Some(match command {
            Command::Note(note) => Note::clone(note),

            Command::CancelTasks(id, choice) => job(id, Cancelled)?.with(choice_in_words(choice)),
            Command::Requeue(id, choice, key) if key.is_none() || *key != self.job(*id)?.retry_key => {
                job(id, Requeued)?.with(choice_in_words(choice))
            }
            Command::ChangeJob(id, change) => job(id, Changed)?.with(job_settings(change)),
            Command::Scale(id, counts) => {
                job(id, Changed)?.with(list(counts.iter().map(|(group, count)| set(group, &Some(count)))))
            }

            Command::Lose(id) if self.node(*id)?.presence != Presence::Lost => node(id, Lost)?,
            Command::Drain(id, true) if !self.node(*id)?.draining => node(id, Drained)?,
            Command::Drain(id, false) if is_closed(self.node(*id)?) => node(id, Resumed)?,
            Command::Quarantine(id, None) => node(id, Resumed)?,
            Command::Quarantine(id, Some(quarantine)) => node(id, Quarantined)?.with(&quarantine.reason),

            Command::Invite { guest, .. } => {
                let invite = token(self.access().next_credential(), Created);
                invite.with(format_args!("an invite for {}", guest_in_words(guest)))
            }
            Command::Redeem { pass, token: secret } if self.access().credential(secret).is_none() => {
                let invite = self.access().credential(pass)?;
                let (made, holder) = (self.access().next_credential(), self.holder_in_words(&invite.holder));
                token(invite.id, Redeemed).with(format_args!("for token {made}, of {holder}"))
            }
            Command::AdmitScraper(_, name) => {
                token(self.access().next_credential(), Created).with(format_args!("for the scraper {name}"))
            }
            Command::Revoke(id) => token(*id, Revoked),
            Command::ChangeUser { user: id, admin, account, guarantee } => user(id, Changed)?.with(list([
                set("admin", admin),
                set("account", account),
                set("guarantee", guarantee),
            ])),
            Command::RemoveUser(id) => user(id, Removed)?,

            Command::SetQueue(name, change) => {
                let kind = if self.queue_named(name).is_ok() { Changed } else { Created };
                Note::new(Subject::Queue(name.clone()), kind).with(queue_settings(change))
            }
            Command::RemoveQueue(name) => Note::new(Subject::Queue(name.clone()), Removed),

            Command::Withdraw(name, None) => Note::new(Subject::App(name.clone()), Removed),
            Command::Withdraw(name, Some(version)) => Note::new(Subject::App(name.clone()), Changed)
                .with(format_args!("version {version} is removed")),

            Command::Book(proposal) => {
                booking(&proposal.id, if proposal.replaces.is_some() { Changed } else { Created })
            }
            Command::Relabel(id, _) => booking(id, Changed),
            _ => return None,
        })
    }

    fn user_name(&self, id: UserId) -> &str {
        self.access().user(id).map_or("", |user| &user.name)
    }

    fn holder_in_words(&self, holder: &Holder) -> String {
        match holder {
            Holder::User(id) => format!("the user {}", self.user_name(*id)),
            Holder::Scraper(name) => format!("the scraper {name}"),
            Holder::Agent(crate::Mandate::Volunteer(_)) => "a volunteer's host".into(),
            Holder::Agent(_) => "an agent".into(),
            Holder::Server { .. } => "a server".into(),
        }
    }
}

fn guest_in_words(guest: &Guest) -> String {
    match guest {
        Guest::User { name, admin, account } => {
            let account = account.as_ref().map(|account| format!(", with the account {account}"));
            format!("the {} {name}{}", if *admin { "admin" } else { "user" }, account.unwrap_or_default())
        }
        Guest::Agent(_) => "agents".into(),
        Guest::Server(_) => "servers".into(),
        Guest::Volunteer(name) => format!("hosts of the volunteer {name}"),
    }
}

fn choice_in_words(TaskChoice { group, tasks }: &TaskChoice) -> String {
    list([set("group", group), set("tasks", tasks)])
}

fn job_settings(change: &JobChange) -> String {
    let JobChange { name, priority, queue, group, time, cpus, memory, resources, max_running } = change;
    let of_job = [set("name", name), set("priority", priority), set("queue", queue), set("group", group)];
    let of_tasks =
        [set("time", time), set("cpus", cpus), set("memory", memory), set("max_running", max_running)];
    let named = resources.iter().map(|(name, amount)| set(name, &Some(amount)));
    list(of_job.into_iter().chain(of_tasks).chain(named))
}

fn queue_settings(change: &QueueChange) -> String {
    let QueueChange { share, max_time, limit, user_limit, evict, reservations: rules } = change;
    list([
        set("share", share),
        set("max_time", max_time),
        set("limit", limit),
        set("user_limit", user_limit),
        set("evict", evict),
        set("reservable", &rules.reservable),
        set("user_peak", &rules.user_peak),
        set("user_average", &rules.user_average),
        set("average_window", &rules.average_window),
        set("notice", &rules.notice),
        set("shrink_grace", &rules.shrink_grace),
        set("enforcement_window", &rules.enforcement_window),
    ])
}

fn set(name: &str, value: &Option<impl Display>) -> Option<String> {
    value.as_ref().map(|value| format!("{name}={value}"))
}

fn list(settings: impl IntoIterator<Item = Option<String>>) -> String {
    settings.into_iter().flatten().collect::<Vec<_>>().join("; ")
}
