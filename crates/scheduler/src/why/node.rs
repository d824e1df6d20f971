//! Why a node is given nothing, by putting what waits to the same test that placement does.

use muster_ledger::{Class, Intake, Ledger, Node};
use muster_model::{
    GroupId, NodeId, Timestamp,
    api::{Fits, NodeWhy, WaitingWork},
};

use super::tally::Answer;
use crate::dispatch::Tray;

/// Reasons that one sentence gives.
const REASONS: usize = 4;

/// What a node answers to each of the first so many `kinds` of work that waits.
pub fn why_node(ledger: &Ledger, (id, node): (NodeId, &Node), now: Timestamp, kinds: usize) -> NodeWhy {
    let intake = Intake::of(ledger, id, node, now.max(ledger.time()));
    let mut work: Vec<WaitingWork> = Vec::new();
    for (group, class) in waiting(ledger, id).take(kinds) {
        let (Some(job), Some(answer)) = (ledger.job(group.job), answer(ledger, &intake, class)) else {
            continue;
        };
        let app = class.terms.as_ref().and_then(|terms| terms.app.clone());
        work.push(WaitingWork {
            job: job.id,
            group: job.group_name(group.number).into(),
            app,
            answer: answer.of(1),
        });
    }
    work.sort_by_key(|it| (it.answer.fits as u8, it.job));

    let mut details = Vec::from_iter(work.iter().map(|it| it.answer.detail.as_str()));
    details.sort_unstable();
    details.dedup();
    let reason = match (intake.check_open(), work.first()) {
        (Err(misfit), _) => format!("it takes no work now: {}", Answer::NotNow(misfit).detail()),
        (_, None) if id.is_host() => "no work for volunteers is waiting".into(),
        (_, None) => "no work is waiting".into(),
        (_, Some(best)) if best.answer.fits == Fits::Now => "it has room for work that waits".into(),
        _ => format!(
            "it can take none of the work that waits: {}",
            details[..details.len().min(REASONS)].join("; ")
        ),
    };
    NodeWhy { node: node.name().into(), reason, work }
}

/// The oldest group of each class that the node could be offered.
fn waiting(ledger: &Ledger, id: NodeId) -> Box<dyn Iterator<Item = (GroupId, &Class)> + '_> {
    if !id.is_host() {
        let lines = ledger.waiting().accounts().flat_map(|(_, lines)| lines.values());
        return Box::new(lines.flat_map(|line| line.heads()).map(|(&group, class)| (group, &**class)));
    }
    Box::new(ledger.shelves_for_volunteers().filter_map(|(class, shelf)| {
        let in_flight = shelf.wants.values().flatten().map(|(group, _)| group);
        Some((*shelf.fresh.iter().chain(in_flight).next()?, class))
    }))
}

fn answer<'a>(ledger: &'a Ledger, intake: &Intake<'a>, class: &'a Class) -> Option<Answer<'a>> {
    let (ever, now) = match ledger.shelf(class) {
        Some(shelf) => match Tray::of(shelf).offer(ledger, intake) {
            Ok(_) => return Some(Answer::Fits),
            Err(misfit) => (intake.fit_ever(class).err(), misfit?),
        },
        None => match intake.node.fit(class, &intake.room) {
            Ok(_) => return Some(Answer::Fits),
            Err(misfit) => (intake.node.fit_ever(class).err(), misfit),
        },
    };
    Some(ever.map_or(Answer::NotNow(now), Answer::Never))
}
