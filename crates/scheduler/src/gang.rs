//! Finds room for a whole set of tasks, on the fewest racks and nodes.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use muster_ledger::{Ledger, Node, Placement, Room};
use muster_model::{NodeId, Resources};

use crate::{claim::Part, vacancies::Vacancies};

/// How many sizes of an elastic gang are tried, so that one of many groups cannot stall a round.
const GROWTH_PACKINGS: u32 = 128;

/// A node, and the room on it that a set may use.
#[derive(Clone, Debug)]
pub(crate) struct Spot<'a> {
    pub id: NodeId,
    pub node: &'a Node,
    pub room: Room,
}

/// How many tasks of one part a spot can take, and where the spot is in the list.
type Offer = (u32, usize);

/// A quick test that rules most sets out.
pub(crate) fn has_room_in_sum(least: &Resources, spots: &[Spot<'_>]) -> bool {
    spots.iter().fold(Resources::default(), |sum, spot| sum + &spot.room.free).covers(least)
}

/// Whether the open nodes that are `chosen` could start `parts` if they held nothing but services.
pub(crate) fn could_ever_start(
    ledger: &Ledger,
    vacancies: &Vacancies,
    parts: &[Part],
    chosen: impl Fn(NodeId) -> bool,
) -> bool {
    let spots = enough_nodes(ledger, vacancies, parts, 1, chosen);
    let spots =
        spots.into_iter().map(|(id, node)| Spot { id, node, room: node.room_beside_services().into_owned() });
    pack(parts, &spots.collect::<Vec<_>>()).is_some()
}

/// The emptiest nodes that could ever take each part: from each pool, enough for the whole set and
/// at least `choices` of them.
pub(crate) fn enough_nodes<'a>(
    ledger: &'a Ledger,
    vacancies: &Vacancies,
    parts: &[Part],
    choices: usize,
    chosen: impl Fn(NodeId) -> bool,
) -> BTreeMap<NodeId, &'a Node> {
    // Parts that share a node get less of it than each would alone, so each may need nodes of its own.
    let members: u64 = parts.iter().map(|part| u64::from(part.fewest)).sum();
    let mut found = BTreeMap::new();
    for (part, pool) in
        parts.iter().flat_map(|part| vacancies.emptiest(ledger, &part.class).map(move |pool| (part, pool)))
    {
        let (mut nodes, mut tasks) = (0, 0);
        for (id, node) in pool.filter(|&id| chosen(id)).filter_map(|id| Some((id, ledger.node(id)?))) {
            let Some(count) = offer(part, node, &node.room_beside_services()) else { continue };
            found.insert(id, node);
            (nodes, tasks) = (nodes + 1, tasks + if parts.len() > 1 { 1 } else { u64::from(count) });
            if nodes >= choices && tasks >= members * if choices > 1 { 2 } else { 1 } {
                break;
            }
        }
    }
    found
}

/// As [`pack`], within limits that `allow` an amount so many times.
pub(crate) fn pack_within(
    ledger: &Ledger,
    allow: impl Fn(&Resources) -> Option<u32>,
    parts: &mut [Part],
    spots: &[Spot<'_>],
) -> Option<Vec<Placement>> {
    for part in parts.iter_mut() {
        part.most = part.most.min(allow(&part.class.shape.request)?).max(part.fewest);
    }
    // A whole node is charged in full, so some may be too large by themselves.
    let is_affordable =
        |spot: &&Spot<'_>| parts.iter().any(|part| allow(spot.node.charge(&part.class.shape)).is_some());
    let spots: Vec<_> = spots.iter().filter(is_affordable).cloned().collect();
    let is_allowed = |placements: &Vec<Placement>| allow(&Part::charge(ledger, parts, placements)).is_some();
    match pack_with(parts, &spots, |part| part.most) {
        Some(placements) if is_allowed(&placements) => Some(placements),
        None if parts.len() == 1 => None,
        _ if parts.iter().all(|part| part.most == part.fewest) => None,
        _ => grow(parts, &spots, is_allowed),
    }
}

/// For parts that cannot each take all that fits: starts with the fewest, and adds to each in turn, in
/// steps that halve.
fn grow(
    parts: &[Part],
    spots: &[Spot<'_>],
    is_allowed: impl Fn(&Vec<Placement>) -> bool,
) -> Option<Vec<Placement>> {
    let mut best = pack_with(parts, spots, |part| part.fewest).filter(&is_allowed)?;
    let mut sizes = BTreeMap::from_iter(parts.iter().map(|part| (part.group, part.fewest)));
    let slack = parts.iter().map(|part| part.most - part.fewest).max()?;
    let steps = (0..=slack.checked_ilog2().unwrap_or(0)).rev();
    let trials = steps.flat_map(|step| parts.iter().map(move |part| (part, step)));
    let mut packings = 0;
    for (part, step) in trials {
        let size = sizes[&part.group].saturating_add(part.per_node.unwrap_or(1).saturating_mul(1 << step));
        if size > part.most || packings == GROWTH_PACKINGS {
            continue;
        }
        packings += 1;
        let wanted = |other: &Part| if other.group == part.group { size } else { sizes[&other.group] };
        let is_whole = |placed: &Vec<Placement>| {
            placed.iter().map(|it| it.tasks).sum::<u32>() == parts.iter().map(wanted).sum::<u32>()
        };
        if let Some(larger) = pack_with(parts, spots, wanted).filter(is_whole).filter(&is_allowed) {
            best = larger;
            sizes.insert(part.group, size);
        }
    }
    Some(best)
}

/// Places every part, each with as many tasks as fit, or nothing.
pub(crate) fn pack(parts: &[Part], spots: &[Spot<'_>]) -> Option<Vec<Placement>> {
    let could_crowd_out = parts.len() > 1 && parts.iter().any(|part| part.most > part.fewest);
    pack_with(parts, spots, |part| part.most)
        .or_else(|| could_crowd_out.then(|| pack_with(parts, spots, |part| part.fewest)).flatten())
}

fn pack_with(parts: &[Part], spots: &[Spot<'_>], wanted: impl Fn(&Part) -> u32) -> Option<Vec<Placement>> {
    let mut spots = spots.to_vec();
    let mut order: Vec<_> = parts.iter().collect();
    // The part with the fewest nodes to choose from goes first, and one that can shrink goes last.
    order.sort_by_cached_key(|part| {
        let choices = || spots.iter().filter(|spot| offer(part, spot.node, &spot.room).is_some()).count();
        let choices = if parts.len() > 1 { choices() } else { 0 };
        (
            part.most > part.fewest,
            choices,
            Reverse((part.class.shape.whole_node, part.class.shape.request.cpus)),
        )
    });
    let (mut placements, mut used) = (Vec::new(), BTreeSet::new());
    for part in order {
        for (tasks, at) in choose(part, wanted(part), &spots, &used)? {
            let Spot { id, node, room } = &mut spots[at];
            node.take(&part.class.shape, tasks, room);
            placements.push(part.on(*id, tasks));
            used.insert(at);
        }
    }
    Some(placements)
}

fn offer(part: &Part, node: &Node, room: &Room) -> Option<u32> {
    let count = node.admits(&part.class).and_then(|()| node.holds(&part.class.shape, room)).ok()?;
    part.per_node.map_or(Some(count), |each| (count >= each).then_some(each))
}

/// Where one part goes, given the spots that are `used` by others of its set.
fn choose(part: &Part, wanted: u32, spots: &[Spot<'_>], used: &BTreeSet<usize>) -> Option<Vec<Offer>> {
    let offers =
        spots.iter().enumerate().filter_map(|(at, spot)| Some((offer(part, spot.node, &spot.room)?, at)));
    let mut offers: Vec<Offer> = offers.collect();
    let step = part.per_node.unwrap_or(1);
    let wanted = wanted.min(total(&offers)) / step * step;
    if wanted < part.fewest {
        return None;
    }
    let is_ordinary = |&(_, at): &Offer| {
        used.contains(&at)
            || spots[at]
                .node
                .capacity()
                .named
                .keys()
                .all(|name| part.class.shape.request.named.contains_key(name))
    };
    let ordinary: Vec<_> = offers.iter().copied().filter(is_ordinary).collect();
    if total(&ordinary) >= wanted {
        offers = ordinary;
    }

    let mut racks = BTreeMap::<_, Vec<Offer>>::new();
    offers.into_iter().for_each(|offer| racks.entry(spots[offer.1].node.rack()).or_default().push(offer));
    let near: BTreeSet<_> = used.iter().map(|&at| spots[at].node.rack()).collect();
    let whole_racks = racks.iter().filter(|(_, offers)| total(offers) >= wanted);
    let within = whole_racks.map(|(rack, offers)| {
        (!near.contains(rack), fewest_nodes(offers.clone(), wanted, used), total(offers))
    });
    let new_nodes = |chosen: &[Offer]| chosen.iter().filter(|(_, at)| !used.contains(at)).count();
    let free = |chosen: &[Offer]| chosen.iter().map(|&(_, at)| spots[at].room.free.cpus.0).sum::<u64>();
    if let Some((_, chosen, _)) =
        within.min_by_key(|(is_far, chosen, room)| (*is_far, new_nodes(chosen), free(chosen), *room))
    {
        return Some(chosen);
    }
    let mut racks: Vec<_> = racks.into_values().collect();
    racks.sort_by_cached_key(|offers| Reverse(total(offers)));
    let mut offers = Vec::new();
    for rack in racks {
        offers.extend(rack);
        if total(&offers) >= wanted {
            break;
        }
    }
    Some(fewest_nodes(offers, wanted, used))
}

fn total(offers: &[Offer]) -> u32 {
    offers.iter().fold(0, |sum, &(count, _)| sum.saturating_add(count))
}

/// Fills the nodes in use and then the largest, and gives the rest to the smallest that takes it all.
fn fewest_nodes(mut offers: Vec<Offer>, mut wanted: u32, used: &BTreeSet<usize>) -> Vec<Offer> {
    offers.sort_by_key(|&(count, at)| (!used.contains(&at), Reverse(count), at));
    let mut chosen = Vec::new();
    for (place, &(count, at)) in offers.iter().enumerate() {
        if count >= wanted {
            let able = offers[place..].iter().filter(|&&(count, _)| count >= wanted);
            let snug =
                able.min_by_key(|&&(count, at)| (!used.contains(&at), count)).map_or(at, |&(_, at)| at);
            chosen.push((wanted, snug));
            break;
        }
        chosen.push((count, at));
        wanted -= count;
    }
    chosen
}
