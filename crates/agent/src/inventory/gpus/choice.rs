//! Which GPUs the node offers, given what was declared, what the agent may see and what was found.

use muster_model::{Amount, ParseError};

use super::driver::Survey;
use crate::{CUDA_VARIABLE, inventory::Offer};

/// The ids to offer. A card that was found goes by its UUID, however it was named.
pub fn choose(
    declared: Option<&Offer>,
    visible: Option<&str>,
    found: &Survey,
) -> Result<Vec<String>, ParseError> {
    let all = found.iter().flatten().map(|card| card.uuid.clone());
    let or_as_named = |name: &str| resolve(name, found).unwrap_or_else(|| vec![name.into()]);
    Ok(match (declared, visible) {
        (None, None) => all.collect(),
        (None, Some(list)) => distinct(names(list).map_while(|name| resolve(name, found)).flatten()),
        (Some(Offer::Devices(ids)), _) => ids.iter().flat_map(|id| or_as_named(id)).collect(),
        // The indices beyond the hardware cannot be taken for one of its cards.
        (Some(Offer::Amount(amount)), None) => {
            all.chain((found.len()..).map(|index| index.to_string())).take(count(*amount)).collect()
        }
        (Some(Offer::Amount(amount)), Some(list)) => {
            let mut ids = distinct(names(list).flat_map(or_as_named));
            if ids.len() < count(*amount) {
                return Err(ParseError(format!(
                    "the node is to offer gpu={amount}, but {CUDA_VARIABLE}={list:?} leaves it {}: \
                     give --resource a lower number, or name more cards",
                    ids.len()
                )));
            }
            ids.truncate(count(*amount));
            ids
        }
    })
}

fn count(amount: Amount) -> usize {
    (amount.0 / Amount::ONE.0) as usize
}

/// As for CUDA, the list ends at the first entry that cannot name a card, such as `-1`.
fn names(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').map(str::trim).take_while(|name| name.parse::<u32>().is_ok() || is_uuid(name))
}

fn is_uuid(name: &str) -> bool {
    name.starts_with("GPU-") || name.starts_with("MIG-")
}

/// The UUIDs under an index, or the one UUID that starts with `name`.
fn resolve(name: &str, found: &Survey) -> Option<Vec<String>> {
    if let Ok(index) = name.parse::<usize>() {
        return Some(found.get(index)?.iter().map(|card| card.uuid.clone()).collect());
    }
    let matches = found.iter().flatten().filter(|card| is_uuid(name) && card.uuid.starts_with(name));
    Some(Vec::from_iter(matches.map(|card| card.uuid.clone()))).filter(|uuids| uuids.len() == 1)
}

fn distinct(ids: impl Iterator<Item = String>) -> Vec<String> {
    let mut kept = Vec::new();
    for id in ids {
        if !kept.contains(&id) {
            kept.push(id);
        }
    }
    kept
}

#[cfg(test)]
mod tests {
    use super::{super::driver::Card, *};
    use crate::inventory::Declaration;

    /// Two whole cards, one that does not answer, and one in two MIG instances.
    const MACHINE: &[&[&str]] = &[&["GPU-aa"], &["GPU-ab"], &[], &["MIG-x", "MIG-y"]];

    fn chosen(declared: &str, visible: Option<&str>, machine: &[&[&str]]) -> Option<String> {
        let card = |uuid: &&str| Card { uuid: (*uuid).into(), model: String::new(), pids: Vec::new() };
        let found = machine.iter().map(|uuids| uuids.iter().map(card).collect()).collect();
        let declared: Declaration = format!("gpu={declared}").parse().unwrap();
        choose(declared.offer.as_ref(), visible, &found).ok().map(|ids| ids.join(","))
    }

    #[test]
    fn cards_that_are_found_are_offered_as_far_as_they_are_visible() {
        for (visible, expected) in [
            (None, "GPU-aa,GPU-ab,MIG-x,MIG-y"),
            (Some(""), ""),
            (Some("1, 0,1"), "GPU-ab,GPU-aa"),
            (Some("2,3"), "MIG-x,MIG-y"),
            (Some("0,-1,1"), "GPU-aa"),
            (Some("0,9,1"), "GPU-aa"),
            (Some("MIG-y,GPU-ab,GPU-a,0"), "MIG-y,GPU-ab"),
        ] {
            assert_eq!(chosen("auto", visible, MACHINE).unwrap(), expected, "{visible:?}");
        }
        assert_eq!(chosen("auto", Some("0"), &[]).unwrap(), "");
    }

    #[test]
    fn declared_cards_are_real_ones_first_and_never_hidden_ones() {
        for (declared, visible, machine, expected) in [
            ("2", None, &[][..], Some("0,1")),
            ("2", Some("4,5,6"), &[], Some("4,5")),
            ("2", Some("4,4"), &[], None),
            ("1", Some(""), MACHINE, None),
            ("0", Some(""), MACHINE, Some("")),
            ("1", None, MACHINE, Some("GPU-aa")),
            ("5", None, MACHINE, Some("GPU-aa,GPU-ab,MIG-x,MIG-y,4")),
            ("2", Some("1,7"), MACHINE, Some("GPU-ab,7")),
            ("[1,GPU-aa,G]", None, MACHINE, Some("GPU-ab,GPU-aa,G")),
        ] {
            assert_eq!(chosen(declared, visible, machine).as_deref(), expected, "{declared} {visible:?}");
        }
    }
}
