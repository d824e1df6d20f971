//! What a node tells the leader of its members, and when.

use muster_model::{
    gang::{Barrier, Cohort, Deed, Ranks, Station, member::Operation},
    limits,
};

use super::*;

const GANG: GangAttempt = GangAttempt { job: JobId(1), number: 1 };
const MEMBERS: u32 = 64;
const START: Uptime = Uptime(1);

fn summons() -> Summons {
    Summons { gang: GANG, first_ticket: Ticket(0), ranks: Ranks::from(0..MEMBERS) }
}

fn roster() -> News {
    let cohorts = vec![Cohort { group: "main".into(), ranks: 0..2 * MEMBERS, roles: Vec::new() }];
    let station = |ranks| Station { node: "n".into(), host: "h".into(), ranks, ports: Vec::new() };
    let stations = [0..MEMBERS, MEMBERS..2 * MEMBERS].map(Ranks::from).map(station).into();
    News::Roster(Roster { first_ticket: Ticket(0), most_restarts: 0, cohorts, stations }.into())
}

/// The node that has the first half of a gang.
fn node() -> Gangs {
    let mut gangs = Gangs::default();
    gangs.welcome(&[summons()], START);
    gangs.hear(GANG, roster(), START);
    gangs
}

fn barrier() -> Barrier {
    Barrier { name: "default".into(), role: None }
}

fn arrive(gangs: &mut Gangs, rank: u32) {
    let request = Request { op: Operation::Barrier, ..Request::default() };
    gangs.ask(rank.into(), Ticket(rank.into()), request, START);
}

fn arrival(ranks: std::ops::Range<u32>) -> Option<ToLeader> {
    Some(ToLeader::Gang(GANG, vec![Deed::Arrive(barrier(), 1, ranks.into())]))
}

#[test]
fn a_nodes_arrivals_travel_in_one_message_and_one_message_releases_them() {
    let mut gangs = node();
    for rank in 0..MEMBERS {
        assert_eq!(gangs.poll(START), None);
        arrive(&mut gangs, rank);
    }
    assert_eq!((gangs.poll(START), gangs.poll(START)), (arrival(0..MEMBERS), None));
    assert!(gangs.answers(START).is_empty());
    gangs.hear(GANG, News::Passed(vec![(barrier(), 1)]), START);
    assert_eq!(gangs.answers(START).len(), MEMBERS as usize);
}

#[test]
fn early_arrivals_are_told_after_a_while_and_again_on_a_new_connection() {
    let mut gangs = node();
    arrive(&mut gangs, 0);
    let due = gangs.next_report().unwrap();
    assert_eq!((gangs.poll(due), gangs.next_report()), (arrival(0..1), None));
    gangs.welcome(&[summons()], due);
    assert_eq!(gangs.poll(due), arrival(0..1));
}

#[test]
fn a_new_agent_answers_nothing_until_it_knows_all() {
    let mut gangs = Gangs::default();
    gangs.ask(0, Ticket(0), Request { op: Operation::Round, ..Request::default() }, START);
    gangs.welcome(&[summons()], START);
    gangs.hear(GANG, News::Passed(vec![(barrier(), 4)]), START);
    assert!(gangs.answers(START).is_empty());
    gangs.hear(GANG, roster(), START);
    assert_eq!(gangs.answers(START), [(0, Ok(Answer::Round(5)))]);
}

#[test]
fn news_of_another_attempt_releases_nobody_and_waiters_of_one_that_is_over_are_refused() {
    let mut gangs = node();
    arrive(&mut gangs, 0);
    gangs.hear(GangAttempt { number: 2, ..GANG }, News::Passed(vec![(barrier(), 1)]), START);
    gangs.welcome(&[], START);
    assert!(matches!(gangs.answers(START)[..], [(0, Err(Fault { code: FaultCode::Stale, .. }))]));
}

#[test]
fn a_barrier_too_many_is_refused_by_its_limit() {
    let mut gangs = node();
    arrive(&mut gangs, 0);
    gangs.hear(GANG, News::NoRoom(barrier()), START);
    assert!(gangs.answers(START).remove(0).1.unwrap_err().message.contains(&limits::BARRIERS.to_string()));
}

#[test]
fn puts_that_are_repeated_while_the_leader_is_silent_do_not_pile_up() {
    let mut gangs = node();
    let put = |gangs: &mut Gangs, caller, value: u8| {
        let (key, value) = (Some("key".into()), Some(OsText(vec![value])));
        gangs.ask(caller, Ticket(0), Request { op: Operation::Put, key, value, ..Request::default() }, START);
    };
    let told = |value| Some(ToLeader::Gang(GANG, vec![Deed::Put("key".into(), OsText(vec![value]))]));
    for caller in 0..100 {
        put(&mut gangs, caller, 1);
        gangs.forget(caller);
    }
    put(&mut gangs, 100, 2);
    assert_eq!((gangs.poll(START), gangs.poll(START)), (told(1), None));
    // The first may have found no room, so the one that still waits has its turn.
    gangs.hear(GANG, News::Values(vec![("other".into(), OsText(Vec::new()))].into()), START);
    assert_eq!(gangs.poll(START), told(2));
}
