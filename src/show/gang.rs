//! What the page of a job says of its gang.

use muster_model::{
    api::{GangView, MemberView},
    gang::Ranks,
};

use super::{escaped_lines, words::plural};

/// Lines of members that are shown before the rest is left to `--json`.
const LINES_SHOWN: usize = 32;

/// As in `2, with 4 members; 1 of 3 restarts used`.
pub fn attempt(gang: &GangView) -> String {
    let attempt = match gang.members.len() as u64 {
        0 => format!("{}, not yet started", gang.attempt + 1),
        members => format!("{}, with {}", gang.attempt, plural(members, "member")),
    };
    match gang.max_restarts {
        0 => attempt,
        most => format!("{attempt}; {} of {} used", gang.restarts, plural(most.into(), "restart")),
    }
}

/// A line for each run of members that share a group and a node.
pub fn members(gang: &GangView) -> String {
    let runs = Vec::from_iter(
        gang.members.chunk_by(|one, next| (&one.group, &one.node) == (&next.group, &next.node)),
    );
    let line = |run: &&[MemberView]| {
        let MemberView { rank, group, node, host, .. } = &run[0];
        let host = host.as_ref().map(|host| format!(" ({host})")).unwrap_or_default();
        format!("{}: {group} on {node}{host}", Ranks::from(*rank..rank + run.len() as u32))
    };
    let unshown: usize = runs.iter().skip(LINES_SHOWN).map(|run| run.len()).sum();
    let rest = (unshown > 0).then(|| format!("and {unshown} more, which --json lists"));
    runs.iter().take(LINES_SHOWN).map(line).chain(rest).map(escaped_lines).collect()
}
