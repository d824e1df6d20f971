//! Single values, as people read them.

use std::{collections::BTreeMap, fmt::Display, path::Path, time::SystemTime};

use console::Style;
use jiff::tz::TimeZone;
use muster_model::{Amount, Command, OsText, Resources, Span, Timestamp, api::TaskCounts, printable};

/// One line of someone's text, escaped, with its tabs as spaces.
pub fn line(text: &str) -> String {
    printable(&text.replace('\t', "    ")).into_owned()
}

/// A path, escaped.
pub fn path(path: &Path) -> String {
    printable(&path.to_string_lossy()).into_owned()
}

/// A command on one line, quoted as it would be typed.
pub fn command(command: &Command) -> String {
    match command {
        Command::Shell(script) => OsText(script.0.trim_ascii().into()).to_string(),
        Command::Program(argv) => argv.iter().map(quoted).collect::<Vec<_>>().join(" "),
    }
}

/// One word, quoted as it would be typed.
pub fn quoted(word: &OsText) -> String {
    let word = word.to_string();
    let plain = !word.is_empty() && word.chars().all(|c| c.is_alphanumeric() || "_-+=./,:@%".contains(c));
    if plain { word } else { format!("'{}'", word.replace('\'', r"'\''")) }
}

/// `1 task` or `2 tasks`.
pub fn plural(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// The value, or a dash that keeps a table's columns countable.
pub fn or_dash(value: Option<impl Display>) -> String {
    value.map_or("-".into(), |value| value.to_string())
}

/// The items with commas between them.
pub fn commas(items: impl IntoIterator<Item = impl Display>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

/// The same, with a dash in place of nothing.
pub fn commas_or_dash(items: impl IntoIterator<Item = impl Display>) -> String {
    or_dash(Some(commas(items)).filter(|text| !text.is_empty()))
}

/// Each entry as `key=value`.
pub fn pairs(table: &BTreeMap<String, impl Display>) -> impl Iterator<Item = String> {
    table.iter().map(|(key, value)| format!("{key}={value}"))
}

/// Resources as they are typed, such as `cpus=8,memory=32GiB,gpu=0`, unless they name nothing.
pub fn resources(resources: &Resources) -> Option<String> {
    let Resources { cpus, memory, named, disk } = resources;
    let cpus = (cpus.0 > 0).then(|| format!("cpus={cpus}"));
    let memory = (memory.0 > 0).then(|| format!("memory={memory}").replace(' ', ""));
    let disk = (disk.0 > 0).then(|| format!("disk={disk}").replace(' ', ""));
    cpus.into_iter()
        .chain(memory)
        .chain(disk)
        .chain(pairs(named))
        .reduce(|list, next| format!("{list},{next}"))
}

/// Each named resource as `1 of 4 gpu`.
pub fn in_use(
    used: &BTreeMap<String, Amount>,
    offered: &BTreeMap<String, Amount>,
) -> impl Iterator<Item = String> {
    offered
        .iter()
        .map(|(name, all)| format!("{} of {all} {name}", used.get(name).copied().unwrap_or_default()))
}

/// A part of the whole, as `12.5%`.
pub fn percent(share: f64) -> String {
    format!("{:.1}%", share * 100.0)
}

/// `yes` or `no`.
pub fn yes_or_no(answer: bool) -> String {
    if answer { "yes" } else { "no" }.into()
}

/// A moment in this machine's time zone.
pub fn local_time(time: Timestamp) -> String {
    TimeZone::system().to_datetime(time.civil()).strftime("%Y-%m-%d %H:%M:%S").to_string()
}

/// How long something ran, or has run so far.
pub fn elapsed(started: Timestamp, finished: Option<Timestamp>) -> Span {
    finished.unwrap_or_else(|| SystemTime::now().into()) - started
}

/// `3 running, 1 failed`: the counts that are not zero.
pub fn tally(counts: &[(u64, &str)]) -> String {
    commas(counts.iter().filter(|(count, _)| *count > 0).map(|(count, word)| format!("{count} {word}")))
}

/// Tasks by state.
pub fn tasks(counts: &TaskCounts) -> String {
    tally(&[
        (counts.succeeded, "succeeded"),
        (counts.failed, "failed"),
        (counts.cancelled, "cancelled"),
        (counts.running, "running"),
        (counts.pending, "pending"),
    ])
}

/// The colour of the state of a job, task, attempt or node.
pub fn colour(state: &str) -> Style {
    match state {
        "succeeded" | "ready" => Style::new().green(),
        "running" | "active" => Style::new().cyan(),
        "cancelled" | "draining" | "held" | "evicted" => Style::new().yellow(),
        "failed" | "timed_out" | "out_of_memory" | "lost" | "quarantined" | "suspended" => Style::new().red(),
        _ => Style::new(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn commands_are_quoted_and_stay_on_one_line() {
        let argv = ["echo", "", "a b", "it's", "\u{1b}"].map(OsText::from);
        assert_eq!(command(&Command::Program(argv.into())), r"echo '' 'a b' 'it'\''s' '\u{1b}'");
        assert_eq!(command(&Command::Shell("a\nb\n".into())), r"a\nb");
    }

    #[test]
    fn empty_states_are_left_out() {
        let counts = TaskCounts { succeeded: 7, pending: 2, ..TaskCounts::default() };
        assert_eq!(tasks(&counts), "7 succeeded, 2 pending");
    }
}
