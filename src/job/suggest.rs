//! Guessing what a mistyped key or group was meant to be.

use std::collections::HashSet;

use muster_model::{JobSpec, SpecError};

/// How alike two words must be, from 0 to 1, for one to be offered for the other.
const LIKENESS: f64 = 0.7;

fn nearest<'a>(word: &str, known: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let word = word.to_lowercase();
    let scored = known.map(|other| (strsim::jaro_winkler(&word, &other.to_lowercase()), other));
    let (likeness, best) = scored.max_by(|one, other| one.0.total_cmp(&other.0))?;
    (likeness >= LIKENESS).then_some(best)
}

/// Rewords serde's ``unknown field `x`, expected one of `a`, `b` `` to offer the nearest key.
/// Any other message is returned as it is.
pub fn key(message: String) -> String {
    let parts = message.strip_prefix("unknown field `").and_then(|rest| rest.rsplit_once("`, expected "));
    let Some((unknown, expected)) = parts else { return message };
    match nearest(unknown, expected.split('`').skip(1).step_by(2)) {
        // The nearest by spelling would be `cpus`.
        _ if matches!(unknown, "gpu" | "gpus") => {
            format!("unknown key `{unknown}`; a group asks for one with `resources = {{ gpu = 1 }}`")
        }
        Some(key) => format!("unknown key `{unknown}`; did you mean `{key}`?"),
        None => format!("unknown key `{unknown}`; expected {expected}"),
    }
}

/// The message of `error`, with the nearest group if it is about one that `spec` lacks.
pub fn group(error: &SpecError, spec: &JobSpec) -> String {
    match nearest_group(&error.path, spec) {
        Some(group) => format!("{}; did you mean {group:?}?", error.message),
        None => error.message.clone(),
    }
}

fn nearest_group<'a>(path: &[String], spec: &'a JobSpec) -> Option<&'a str> {
    let names = spec.groups.0.iter().map(|(name, _)| name.as_str());
    if path == ["ends_with"] && spec.is_gang() {
        return nearest(spec.ends_with.as_ref()?, names);
    }
    let [_, name, key] = path else { return None };
    let (_, group) = spec.groups.0.iter().find(|(other, _)| other == name)?;
    let followed = match key.as_str() {
        "after" => &group.after,
        "after_each" => &group.after_each,
        _ => return None,
    };
    let known: HashSet<&str> = names.clone().collect();
    let unknown = followed.iter().find(|other| !known.contains(other.as_str()))?;
    nearest(unknown, names.filter(|other| other != name))
}
