//! Who can shake hands with whom, as certificates age and authorities change.

use std::time::Duration;

use rustls::{
    ClientConnection, Connection, ServerConnection, pki_types::UnixTime, time_provider::TimeProvider,
};

use super::*;

#[derive(Debug)]
struct Clock(SystemTime);

impl TimeProvider for Clock {
    fn current_time(&self) -> Option<UnixTime> {
        Some(UnixTime::since_unix_epoch(self.0.duration_since(SystemTime::UNIX_EPOCH).unwrap()))
    }
}

fn address() -> Address {
    "127.0.0.1:1".parse().unwrap()
}

fn tls(keys: &Keys) -> Tls {
    Tls::new(keys.clone(), &address(), SystemTime::now()).unwrap()
}

fn finish_rotation(keys: &Keys) -> Keys {
    let mut next = keys.rotated().unwrap();
    next.trusted = next.newest();
    next
}

/// Whether `caller`, whose clock says `now`, gets through a handshake with `server`.
fn connects(caller: &Tls, server: &Arc<ServerConfig>, now: SystemTime) -> bool {
    let mut config = ClientConfig::clone(&caller.to_peers);
    config.time_provider = Arc::new(Clock(now));
    let client = ClientConnection::new(config.into(), PEER_NAME.try_into().unwrap()).unwrap();
    let mut ends: [Connection; 2] = [client.into(), ServerConnection::new(server.clone()).unwrap().into()];
    while ends.iter().any(|end| end.is_handshaking()) {
        let mut bytes = Vec::new();
        ends[0].write_tls(&mut bytes).unwrap();
        let mut unread = &bytes[..];
        while !unread.is_empty() {
            ends[1].read_tls(&mut unread).unwrap();
            if ends[1].process_new_packets().is_err() {
                return false;
            }
        }
        ends.swap(0, 1);
    }
    true
}

#[test]
fn a_server_that_runs_for_a_year_has_renewed_its_certificate() {
    let folder = tempfile::tempdir().unwrap();
    let keyring = Keyring::new(folder.path(), address(), Keys::generate().unwrap()).unwrap();
    let (now, later) = (SystemTime::now(), SystemTime::now() + Duration::from_secs(365 * 86_400));
    let first = keyring.tls_at(now);
    assert!(connects(&first, &first.public, now - DAY * 30), "a clock that is a month slow does no harm");
    assert!(!connects(&first, &first.public, later));
    assert!(connects(&first, &keyring.tls_at(later).public, later));
}

#[test]
fn an_old_pin_outlasts_three_rotations() {
    let first = Keys::generate().unwrap();
    let mut keys = first.clone();
    for rotation in 1..=4 {
        keys = finish_rotation(&keys);
        assert_eq!(connects(&tls(&first), &tls(&keys).public, SystemTime::now()), rotation <= 3);
    }
}

#[test]
fn peers_talk_throughout_a_rotation_and_the_old_key_is_worthless_after_it() {
    let old = Keys::generate().unwrap();
    let (pending, strangers) = (old.rotated().unwrap(), Keys::generate().unwrap());
    let new = finish_rotation(&pending);
    let talk = |one: &Keys, other: &Keys| {
        [(one, other), (other, one)]
            .map(|(from, to)| connects(&tls(from), &tls(to).from_peers, SystemTime::now()))
    };
    assert_eq!(talk(&old, &pending), [true; 2]);
    assert_eq!(talk(&pending, &new), [true; 2]);
    assert_eq!(talk(&new.for_non_voter(&address()).unwrap(), &new), [true; 2]);
    assert_eq!(talk(&old, &new), [false; 2]);
    assert_eq!(talk(&strangers, &new), [false; 2]);
}

#[test]
fn only_a_voters_certificate_says_that_it_votes() {
    let voter = Keys::generate().unwrap();
    let says_so =
        |keys: &Keys| is_voters(&keys.own(&address(), SystemTime::now()).unwrap().certificate[..].into());
    assert!(says_so(&voter));
    assert!(!says_so(&voter.for_non_voter(&address()).unwrap()));
    assert!(voter.for_non_voter(&"Voter.Muster:1".parse().unwrap()).is_err());
}
