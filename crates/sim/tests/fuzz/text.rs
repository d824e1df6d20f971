//! The values that people type, and workload logs.

use std::{fmt::Debug, str::FromStr};

use muster_fuzz::cases;
use muster_model::{
    Address, Amount, ConnectionString, Cpus, Fingerprint, Invite, ReservationId, Resources, Secret, Signal,
    Size, Span, TaskArray, Timestamp, Token,
};
use muster_sim::{Policy, Settings, Trace, replay};

/// Whatever is accepted must pass `check`, and some of it must be.
fn fuzz<T: FromStr>(samples: &[&str], check: impl Fn(T)) {
    assert!(samples.iter().all(|sample| sample.parse::<T>().is_ok()), "{samples:?}");
    let mut accepted = 0;
    cases(1_000, |fuzzer| fuzzer.text(samples), |text| accepted += text.parse().map(&check).iter().count());
    assert!(accepted > 0);
}

fn reads_back<T: FromStr<Err: Debug> + ToString + PartialEq + Debug>(value: T) {
    assert_eq!(value.to_string().parse::<T>().unwrap(), value);
}

#[test]
fn addresses_and_credentials_read_back_as_they_were() {
    fuzz::<Address>(&["10.0.0.1:7700", "[::1]:1", "head.example.org:65535"], reads_back);
    let connection = "lab:a1b2g3@10.0.0.1:7700,[::1]:7700,head:1";
    fuzz::<ConnectionString>(&[connection, "muster:x@127.0.0.1:1"], reads_back);
    let pass = Token { authority: Fingerprint::of(b""), secret: Secret([7; _]) };
    fuzz::<Token>(&[&pass.to_string()], reads_back);
    fuzz::<Invite>(&[&Invite { connection: connection.parse().unwrap(), pass }.to_string()], reads_back);
}

#[test]
fn an_arrays_indices_rise_and_read_back_as_they_were() {
    fuzz(&["1-100:2,200", "0-9,5-14:3", "7", "4294967290-4294967295:4"], |array: TaskArray| {
        let positions = [0, array.count() / 2, array.count() - 1];
        let indices = positions.map(|position| array.index_at(position));
        assert!(indices.is_sorted());
        let again: TaskArray = array.to_string().parse().unwrap();
        assert_eq!(
            (again.count(), indices.map(|it| again.position_of(it))),
            (array.count(), positions.map(Some))
        );
    });
}

#[test]
fn units_and_names_are_read_and_shown() {
    fuzz::<Cpus>(&["1", "0.5", "128.125"], reads_back);
    fuzz::<Amount>(&["1", "0.001"], reads_back);
    fuzz::<Signal>(&["TERM", "sigusr1"], reads_back);
    fuzz::<ReservationId>(&["r-3f9c01d2a4b7", "paper"], reads_back);
    fuzz::<Timestamp>(&["2027-01-08T09:00:00Z", "9999-01-08T09:00:00.5+02:00"], reads_back);
    // These are rounded for showing.
    fuzz(&["512M", "4GiB", "1.5 gb", "1024"], |size: Size| assert!(!size.to_string().is_empty()));
    fuzz(&["90s", "1h30m", "2d", "01:02:03", "1.5h"], |span: Span| assert!(!span.to_string().is_empty()));
    fuzz(&["cpus=8,memory=32G,gpu=0.5"], |resources: Resources| assert!(!resources.to_string().is_empty()));
}

#[test]
fn a_damaged_trace_is_refused_or_replayed() {
    let trace = "; MaxProcs: 4\n\
        1 0 5 100 2 -1 -1 2 200 -1 1 7 1 -1 -1 -1 -1 -1\n\
        2 10 5 50 4 -1 -1 4 60 -1 1 8 1 -1 -1 -1 -1 -1\n\
        3 20 5 30 1 -1 -1 1 -1 -1 1 7 1 -1 -1 -1 -1 -1\n";
    let mut replayed = 0;
    cases(
        300,
        |fuzzer| fuzzer.text(&[trace]),
        |text| {
            let Ok(trace) = text.parse::<Trace>() else { return };
            let settings = Settings { policy: Policy::Fair, processors: Some(4), no_time_limits: false };
            if let Ok(outcome) = replay(&trace, settings) {
                assert!(outcome.mean_bounded_slowdown >= 1.0 && (0.0..=1.0).contains(&outcome.utilization));
                replayed += 1;
            }
        },
    );
    assert!(replayed > 50, "only {replayed} were replayed");
}
