//! Replays, against figures worked out by hand and published ones.

use muster_sim::{Policy, Settings, Trace, replay};

fn under(policy: Policy) -> Settings {
    Settings { policy, ..Settings::default() }
}

#[test]
fn a_small_log_gives_the_figures_worked_out_by_hand() {
    let row = |submitted, ran, size, asked| {
        format!("0 {submitted} 0 {ran} {size} 0 0 {size} {asked} 0 1 1 0 0 0 0 0 0\n")
    };
    // The second waits for the first; the third backfills; the fourth would delay the second.
    let rows =
        [row(0, 100, 2, 100), row(0, 20, 4, 20), row(10, 50, 2, 90), row(70, 40, 1, 40), row(70, 1, 5, 1)];
    let trace: Trace = format!("; MaxProcs: 4\n{}", rows.concat()).parse().unwrap();
    let easy = replay(&trace, under(Policy::Easy)).unwrap();
    assert_eq!((easy.jobs, easy.skipped, easy.mean_wait, easy.max_wait), (4, 1, 37.5, 100.0));
    assert_eq!(
        (easy.mean_bounded_slowdown, easy.utilization),
        ((1.0 + 6.0 + 1.0 + 2.25) / 4.0, 420.0 / 640.0)
    );
}

#[test]
fn the_default_policy_beats_easy_on_a_real_log() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../../shared/traces/HPC2N-2002-first3170.swf");
    let Ok(text) = std::fs::read_to_string(path) else {
        return eprintln!("skipped: there is no {path}");
    };
    let [easy, fair] =
        [Policy::Easy, Policy::Fair].map(|policy| replay(&text.parse().unwrap(), under(policy)).unwrap());
    assert_eq!((easy.jobs, easy.skipped), (3_145, 25));
    assert!(fair.mean_bounded_slowdown <= 0.7 * easy.mean_bounded_slowdown, "{fair:?} {easy:?}");
    assert!(fair.max_wait <= 1.5 * easy.max_wait, "{fair:?} {easy:?}");
}
