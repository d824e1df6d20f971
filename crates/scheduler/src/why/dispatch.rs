//! What holds back a group whose tasks are given out as replicas.

use std::collections::{BTreeMap, BTreeSet};

use muster_ledger::{Class, Intake, Job, Ledger, Misfit, Party, Want};
use muster_model::{
    GroupId, Timestamp,
    api::{Fits, WhyGroup},
};

use super::tally::{Answer, Tally};

/// Tasks in flight that are looked at for one that nobody could take.
const TRIALS: usize = 16;

/// The nodes that a class could go to, as they are at `now`.
fn intakes<'a>(
    ledger: &'a Ledger,
    class: &Class,
    now: Timestamp,
) -> impl Iterator<Item = Intake<'a>> + use<'a> {
    let is_for_hosts = class.terms.as_ref().is_some_and(|terms| terms.volunteers);
    let nodes = ledger.nodes().chain(ledger.hosts().take_while(move |_| is_for_hosts));
    nodes.map(move |(id, node)| Intake::of(ledger, id, node, now))
}

/// What a node answers to a replica of `group`.
fn answer<'a>(intake: &Intake<'a>, group: GroupId, class: &'a Class, want: &'a Want) -> Answer<'a> {
    match (intake.fit_ever(class), intake.fit(group, class, want)) {
        (Err(misfit), _) => Answer::Never(misfit),
        (
            _,
            Err(misfit @ (Misfit::Sibling | Misfit::Tied(..) | Misfit::Alike(..) | Misfit::OtherVersion)),
        ) => Answer::Never(misfit),
        (_, Err(misfit)) => Answer::NotNow(misfit),
        (_, Ok(_)) => Answer::Fits,
    }
}

/// Why the group's tasks could not be decided even if every node were open and held nothing.
pub(super) fn never_fits(ledger: &Ledger, job: &Job, group: u32) -> Option<String> {
    let (class, rules) = (job.class(group), job.group_spec(group).rules());
    let queue = ledger.queue(job.queue);
    if let Err(misfit) = queue.allowance(&class.shape.request, |_| (0, 0))
        && !job.group_spec(group).is_for_volunteers()
    {
        return Some(super::never::limit_in_words(&queue.name, misfit, "is"));
    }
    let (comparison, quorum) = (job.comparison_class(group), usize::from(rules.quorum));
    if rules.compares
        && !intakes(ledger, &comparison, ledger.time()).any(|it| it.fit_ever(&comparison).is_ok())
    {
        return Some("`compare` runs only on the cluster's own nodes, and none of those could run it".into());
    }
    // For each set of values of the `same` labels: who has them, and their values of the `differ` labels.
    let (mut tally, mut kinds) = (Tally::default(), BTreeMap::<_, (BTreeSet<Party>, BTreeSet<_>)>::new());
    let lacks_variety = |values: &BTreeSet<(&String, _)>| {
        rules.differ.iter().find(|&key| values.iter().filter(|(its, _)| *its == key).count() < 2)
    };
    for intake in intakes(ledger, &class, ledger.time()) {
        if let Err(misfit) = intake.fit_ever(&class) {
            tally.add(Answer::Never(misfit));
            continue;
        }
        let same = Vec::from_iter(rules.same.iter().map(|key| intake.node.label(key)));
        let (parties, values) = kinds.entry(same).or_default();
        parties.insert(intake.party());
        values.extend(rules.differ.iter().map(|key| (key, intake.node.label(key))));
        if parties.len() >= quorum && lacks_variety(values).is_none() {
            return None;
        }
    }
    let Some((parties, values)) = kinds.values().max_by_key(|(parties, _)| parties.len()) else {
        let nobody = || "no node that could take it has joined the cluster".into();
        return Some(tally.in_words().map_or_else(nobody, |it| format!("no node could ever run it: {it}")));
    };
    let alike =
        if rules.same.is_empty() { String::new() } else { format!(" with one {}", rules.same.join(", ")) };
    Some(match lacks_variety(values) {
        Some(key) if parties.len() >= quorum => {
            format!(
                "a quorum needs two values of {key}, and all nodes{alike} that could run it have the same"
            )
        }
        _ => format!(
            "a quorum needs results from {quorum} different owners{alike}, and only {} could run it \
             (a volunteer is one owner, and so is each of the cluster's own nodes)",
            parties.len()
        ),
    })
}

/// Explains a group by its fresh tasks, or else by the task in flight that is worst off.
pub(super) fn explain(ledger: &Ledger, job: &Job, number: u32, now: Timestamp) -> WhyGroup {
    let group = GroupId { job: job.id, number };
    let (class, spec) = (job.class_in_line(number), job.group_spec(number));
    let compares = job.wanting(number)[1] > 0;
    let fresh = (compares || job.fresh(number) > 0).then(|| (None, Want::ANY.clone()));
    let in_flight = job.wants(number).map(|(position, want)| (Some(spec.index_at(position)), want));
    let samples = Vec::from_iter(in_flight.take(if fresh.is_some() { 0 } else { TRIALS }).chain(fresh));
    let tally = |want| {
        let mut tally = Tally::default();
        intakes(ledger, &class, now).for_each(|intake| tally.add(answer(&intake, group, &class, want)));
        tally
    };
    let tallies = samples.iter().map(|(index, want)| (*index, tally(want)));
    let worst = tallies.rev().max_by_key(|(_, tally)| tally.best() as u8);
    let is_in_line = worst.is_some() && job.held.is_none();
    let (index, tally) = worst.unwrap_or_default();

    let nodes = tally.in_words().unwrap_or_default();
    let what = match index {
        _ if compares => "a comparison".into(),
        Some(index) => format!("another replica of task {index}"),
        None => "it".into(),
    };
    let (fits, reason) = match (super::never_fits(ledger, job, number), tally.best()) {
        (Some(reason), _) => (Fits::Never, reason),
        _ if !is_in_line => (Fits::NotNow, super::group::out_of_line(job, number).unwrap_or_default()),
        (_, Fits::Never) => (Fits::Never, format!("too few owners: no node could ever take {what}: {nodes}")),
        (_, Fits::NotNow) => (Fits::NotNow, format!("no node can take {what} now: {nodes}")),
        (_, Fits::Now) => {
            (Fits::Now, format!("there is room for {what}, once the work ahead of it has its own"))
        }
    };
    let pending = job.groups[number as usize].counts().pending;
    WhyGroup { name: job.group_name(number).into(), pending, fits, reason, nodes: tally.into_counts() }
}
