//! What the ledger makes of what nodes say, true or not.

use muster_model::{JobId, Ticket, gang::Cohort};

use super::*;

const GANG: GangAttempt = GangAttempt { job: JobId(1), number: 2 };

/// Node 0 has rank 0, and node 1 rank 1.
fn rendezvous() -> Rendezvous {
    let cohorts = vec![Cohort { group: "main".into(), ranks: 0..2, roles: Vec::new() }];
    let roster = Roster { first_ticket: Ticket(1), most_restarts: 0, cohorts, stations: Vec::new() };
    Rendezvous::new(GANG, [0, 1].map(|node| (NodeId(node), Ranks::from_iter([node]))).into(), roster)
}

fn say(rendezvous: &mut Rendezvous, node: u32, gang: GangAttempt, deed: Deed) -> Orders {
    let mut orders = Orders::new();
    rendezvous.hear((NodeId(node), "n"), gang, vec![deed], &mut orders);
    orders
}

fn arrival(name: impl ToString, round: u64) -> Deed {
    Deed::Arrive(Barrier { name: name.to_string(), role: None }, round, Ranks::from(0..99))
}

#[test]
fn a_node_speaks_only_for_its_own_members_in_this_attempt_and_round() {
    let mut rendezvous = rendezvous();
    let earlier = GangAttempt { number: 1, ..GANG };
    for (node, gang, round) in [(0, GANG, 1), (0, GANG, 1), (7, GANG, 1), (1, earlier, 1), (1, GANG, 2)] {
        assert_eq!(say(&mut rendezvous, node, gang, arrival("b", round)), []);
    }
    assert_eq!(say(&mut rendezvous, 1, GANG, arrival("b", 1)).len(), 2);
    assert_eq!(say(&mut rendezvous, 0, GANG, arrival("b", 1)), []);
    assert_eq!(say(&mut rendezvous, 1, GANG, arrival("b", 2)), []);
}

#[test]
fn barriers_are_bounded() {
    let mut rendezvous = rendezvous();
    (0..limits::BARRIERS).for_each(|name| assert_eq!(say(&mut rendezvous, 0, GANG, arrival(name, 1)), []));
    let refusal = say(&mut rendezvous, 0, GANG, arrival("more", 1));
    assert!(matches!(refusal[..], [(NodeId(0), Order::Gang(_, News::NoRoom(_)))]));
}

#[test]
fn a_loopback_address_is_used_only_if_all_have_one() {
    let hosts = |other: &str, other_from_afar: Option<&str>| {
        let mut rendezvous = rendezvous();
        for (node, host, afar, ports) in [(0, "::1", Some("head"), 2), (1, other, other_from_afar, 1)] {
            let endpoints =
                Endpoints { host: host.into(), host_from_afar: afar.map(Into::into), ports: vec![1; ports] };
            say(&mut rendezvous, node, GANG, Deed::Ready(endpoints));
        }
        Vec::from_iter(rendezvous.roster().unwrap().stations.iter().map(|station| station.host.clone()))
    };
    assert_eq!(hosts("::1", Some("head")), ["::1", "::1"]);
    assert_eq!(hosts("10.0.0.2", None), ["head", "10.0.0.2"]);
}
