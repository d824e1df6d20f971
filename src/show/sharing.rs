//! Use against entitlement: queues, users, and usage over a period.

use muster_model::{
    Usage,
    api::{QueueView, ReservationRules, UsageReport, UserView},
};

use super::{
    listing::{Row, fields, grid},
    words::{local_time, or_dash, percent, resources},
};

const HOUR_SECONDS: f64 = 3_600.0;
const GIB_BYTES: f64 = (1u64 << 30) as f64;

impl Row for QueueView {
    const HEADINGS: &[&str] = &["NAME", "SHARE", "ENTITLED", "HELD", "USAGE", "RUNNING", "WAITING", "RULES"];

    fn cells(&self) -> Vec<String> {
        vec![
            self.name.clone(),
            self.share.to_string(),
            or_dash(resources(&self.entitlement)),
            or_dash(resources(&self.held)),
            percent(self.usage_share),
            self.jobs.tasks_running.to_string(),
            self.jobs.tasks_pending.to_string(),
            or_dash(rules(self)),
        ]
    }
}

impl Row for UserView {
    const HEADINGS: &[&str] = &["NAME", "ROLE", "ACCOUNT", "TOKENS", "JOBS", "GUARANTEE", "HELD", "USAGE"];

    fn cells(&self) -> Vec<String> {
        vec![
            self.name.clone(),
            self.role.as_str().into(),
            or_dash(self.account.as_ref()),
            or_dash(self.tokens),
            self.jobs.to_string(),
            or_dash(resources(&self.guarantee)),
            or_dash(resources(&self.held)),
            percent(self.usage_share),
        ]
    }
}

/// A queue's settings, as one sentence.
pub fn terms(queue: &QueueView) -> String {
    let rules = rules(queue).unwrap_or("no limits".into());
    format!("queue {} has a share of {}; {rules}", queue.name, queue.share)
}

fn rules(queue: &QueueView) -> Option<String> {
    let rules = [
        queue.max_time.map(|time| format!("max time {time}")),
        resources(&queue.limit).map(|limit| format!("limit {limit}")),
        resources(&queue.user_limit).map(|limit| format!("user limit {limit}")),
        queue.evict.then(|| "evicts by priority".into()),
        queue.reservations.reservable.then(|| {
            let ReservationRules { user_peak, user_average, average_window, .. } = queue.reservations;
            format!("reservable, {user_peak} for each user and {user_average} over {average_window}")
        }),
    ];
    rules.into_iter().flatten().reduce(|list, next| format!("{list}; {next}"))
}

/// The page that `muster usage` prints.
pub fn usage(report: &UsageReport) -> String {
    let period = fields(&[("From", local_time(report.since)), ("Until", local_time(report.until))]);
    if report.usage.is_empty() {
        return format!("{period}\nnothing ran in this period\n");
    }
    let names = || report.total.named.keys();
    let row = |user: &str, queue: &str, seconds: &Usage| {
        let named = names().map(|name| seconds.named.get(name).copied().unwrap_or(0.0));
        let figures = [seconds.cpus, seconds.memory / GIB_BYTES].into_iter().chain(named);
        [user.into(), queue.into()].into_iter().chain(figures.map(hours)).collect()
    };
    let headings = ["USER", "QUEUE", "CPU-HOURS", "MEMORY-GIB-HOURS"].map(String::from).into_iter();
    let headings = headings.chain(names().map(|name| format!("{}-HOURS", name.to_uppercase())));
    let rows = report.usage.iter().map(|it| row(&it.user, &it.queue, &it.seconds));
    let total = (report.usage.len() > 1).then(|| row("(total)", "-", &report.total));
    format!("{period}\n{}", grid(headings.collect(), rows.chain(total)))
}

fn hours(seconds: f64) -> String {
    match seconds / HOUR_SECONDS {
        0.0 => "0".into(),
        ..0.005 => "<0.01".into(),
        hours => format!("{hours:.2}"),
    }
}
