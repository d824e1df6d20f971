//! Volunteers with their hosts, and apps with their versions.

use muster_model::{
    Command,
    api::{AppView, HostView, VersionView, VolunteerView, WorkTally},
};

use super::{
    listing::{Row, fields, table},
    words::{command, commas_or_dash, local_time, pairs, percent, yes_or_no},
};

fn tally_cells(tally: &WorkTally) -> impl Iterator<Item = String> {
    let counts = [tally.valid, tally.trusted, tally.invalid, tally.errors, tally.timeouts];
    counts.map(|count| count.to_string()).into_iter().chain([tally.credit.to_string()])
}

impl Row for VolunteerView {
    const HEADINGS: &[&str] = &[
        "VOLUNTEER",
        "HOSTS",
        "CONNECTED",
        "TASKS",
        "VALID",
        "TRUSTED",
        "INVALID",
        "ERRORS",
        "OVERDUE",
        "CREDIT",
    ];

    fn cells(&self) -> Vec<String> {
        let connected = self.hosts.iter().filter(|host| host.connected).count();
        let tasks: usize = self.hosts.iter().map(|host| host.tasks as usize).sum();
        let counts = [self.hosts.len(), connected, tasks].map(|count| count.to_string());
        [self.name.clone()].into_iter().chain(counts).chain(tally_cells(&self.tally)).collect()
    }
}

impl Row for HostView {
    const HEADINGS: &[&str] = &[
        "HOST", "STATE", "TASKS", "STREAK", "RELIABLE", "CHECKED", "SPEED", "VALID", "TRUSTED", "INVALID",
        "ERRORS", "OVERDUE", "CREDIT",
    ];

    fn cells(&self) -> Vec<String> {
        let record = [
            self.name.clone(),
            self.resting_until.map_or(self.state.as_str(), |_| "resting").into(),
            format!("{}/{}", self.tasks, self.quota),
            self.streak.to_string(),
            yes_or_no(self.reliable),
            percent(self.checked),
            format!("{:.2}", self.speed),
        ];
        record.into_iter().chain(tally_cells(&self.tally)).collect()
    }
}

/// The page that `muster volunteers NAME` prints.
pub fn page(volunteer: &VolunteerView) -> String {
    table(std::slice::from_ref(volunteer)) + "\n" + &table(&volunteer.hosts)
}

impl Row for AppView {
    const HEADINGS: &[&str] = &["APP", "VERSIONS IN USE", "BETA", "NON-CPU-INTENSIVE"];

    fn cells(&self) -> Vec<String> {
        let current =
            self.versions.iter().filter(|version| !version.superseded).map(|version| version.version);
        vec![
            self.name.clone(),
            commas_or_dash(current),
            yes_or_no(self.beta),
            yes_or_no(self.non_cpu_intensive),
        ]
    }
}

impl Row for VersionView {
    const HEADINGS: &[&str] = &["VERSION", "USE", "PUBLISHED", "REQUIRES", "RESOURCES", "SPEED", "COMMAND"];

    fn cells(&self) -> Vec<String> {
        let build = &self.build;
        let usage = if build.beta { "beta" } else { "current" };
        vec![
            self.version.to_string(),
            if self.superseded { "superseded" } else { usage }.into(),
            local_time(self.published),
            commas_or_dash(pairs(&build.requires)),
            commas_or_dash(pairs(&build.resources)),
            build.speed().to_string(),
            command(&Command::Program(build.command.clone())),
        ]
    }
}

/// The page that `muster app show` prints.
pub fn app_page(app: &AppView) -> String {
    let head = fields(&[
        ("App", app.name.clone()),
        ("Beta", yes_or_no(app.beta)),
        ("Non-CPU-intensive", yes_or_no(app.non_cpu_intensive)),
    ]);
    head + "\n" + &table(&app.versions)
}
