//! All that volunteers may take, and the order in which a host is given it.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use muster_ledger::{Class, Intake, Ledger, Misfit, Need, Pick};
use muster_model::{GroupId, Resource, UserId};

use super::tray::{Offer, Tray};
use crate::{rank::Donated, round::Round};

#[derive(Debug)]
pub(super) struct Menu<'a> {
    dishes: Vec<Dish<'a>>,
    owners: BTreeMap<UserId, Donated>,
}

#[derive(Debug)]
struct Dish<'a> {
    tray: Tray<'a>,
    is_background: bool,
    is_overlooked: bool,
}

/// What is known of a class's place in the order before it is tried on a host: the least goes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Standing {
    /// Work that needs no cpu is in nobody's way.
    takes_cpus: bool,
    /// The host's owner did not choose it. That goes before the ranking, or it would displace their choice.
    is_fallback: bool,
    owner: i64,
    priority: Reverse<i32>,
}

/// The order of dispatch, within one owner's work of one priority.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Course {
    Retry,
    Beta,
    Hard,
    Local,
    Rest,
}

impl<'a> Menu<'a> {
    pub fn of(round: &mut Round<'a>, overlooked: &BTreeSet<Class>) -> Self {
        let (ledger, mut owners) = (round.ledger, BTreeMap::new());
        let dish = |shelf @ (class, _): (&'a Class, _)| {
            let owner = class.account.owner;
            owners.entry(owner).or_insert_with(|| Donated::to(ledger, owner, round.now));
            let app = class.terms.as_ref().and_then(|terms| ledger.app(terms.app.as_ref()?).ok());
            Dish {
                tray: round.trays.remove(class).unwrap_or_else(|| Tray::of(shelf)),
                is_background: app.is_some_and(|app| app.is_background),
                is_overlooked: overlooked.contains(class),
            }
        };
        Self { dishes: ledger.shelves_for_volunteers().map(dish).collect(), owners }
    }

    pub fn len(&self) -> usize {
        self.dishes.len()
    }

    pub fn is_empty(&self) -> bool {
        self.dishes.iter().all(|dish| dish.tray.is_empty())
    }

    /// Gives a host the best replica that it would take.
    pub fn take_best(&mut self, ledger: &'a Ledger, intake: &mut Intake<'a>) -> Option<(GroupId, Pick)> {
        let (wishes, is_sated) = (intake.node.hello.wishes(), intake.is_sated());
        let mut best: Option<((Standing, Course, GroupId), usize, Offer<'a>)> = None;
        let mut awaited: Option<((Standing, Course), Resource<'a>)> = None;
        for (at, dish) in self.dishes.iter_mut().enumerate().filter(|(_, it)| it.is_background || !is_sated) {
            let class = dish.tray.class;
            let standing = Standing {
                takes_cpus: !dish.is_background,
                is_fallback: !wishes.prefers(class.terms.as_ref().and_then(|terms| terms.app.as_deref())),
                owner: self.owners[&class.account.owner].score,
                priority: Reverse(class.priority),
            };
            if best.as_ref().is_some_and(|((best, ..), ..)| *best < standing) {
                continue;
            }
            match dish.tray.offer(ledger, intake) {
                Ok(offer) => {
                    let place = (standing, dish.course(ledger, intake, &offer), offer.group);
                    if best.as_ref().is_none_or(|(best, ..)| place < *best) {
                        best = Some((place, at, offer));
                    }
                }
                // It fits once tasks of another size have ended, which they never would if more followed.
                Err(Some(Misfit::Short(short))) if intake.fit_ever(class).is_ok() => {
                    let place = (standing, if dish.is_overlooked { Course::Hard } else { Course::Rest });
                    dish.is_overlooked = true;
                    awaited = awaited.filter(|(other, _)| *other < place).or(Some((place, short.resource)));
                }
                Err(Some(Misfit::Short(_) | Misfit::Label(..) | Misfit::Deadline { .. })) => {
                    dish.is_overlooked = true
                }
                Err(_) => {}
            }
        }
        let ((standing, course, group), at, offer) = best?;
        let request = &offer.place.shape.request;
        if awaited.is_some_and(|(place, resource)| place < (standing, course) && request.get(resource) > 0) {
            return None;
        }
        intake.take(&offer.place);
        let tray = &mut self.dishes[at].tray;
        self.owners.get_mut(&tray.class.account.owner)?.gain(ledger, request);
        Some((group, tray.take(&offer)))
    }

    /// Leaves in `overlooked` those of its classes that some host could not take.
    pub fn remember_overlooked(&self, overlooked: &mut BTreeSet<Class>) {
        let classes = || self.dishes.iter().filter(|dish| dish.is_overlooked).map(|dish| dish.tray.class);
        if !classes().eq(overlooked.iter()) {
            *overlooked = classes().cloned().collect();
        }
    }
}

impl Dish<'_> {
    fn course(&self, ledger: &Ledger, intake: &Intake<'_>, offer: &Offer<'_>) -> Course {
        match offer.need {
            Need::Reliable => Course::Retry,
            _ if offer.place.version.is_some_and(|version| version.build.beta) => Course::Beta,
            Need::Hard => Course::Hard,
            _ if self.is_overlooked => Course::Hard,
            _ if ledger.holds_inputs(intake.node, offer.group) => Course::Local,
            _ => Course::Rest,
        }
    }
}
