//! Lengths of time.

use anyhow::{Context, Result};
use muster_model::Span;

use super::number;

const DAY: u64 = 86_400;

/// Reads a time limit: `M`, `M:S`, `H:M:S`, `D-H`, `D-H:M` or `D-H:M:S`. Zero and `UNLIMITED` are none.
pub fn limit(text: &str) -> Result<Option<Span>> {
    if ["-1", "infinite", "unlimited"].iter().any(|word| text.eq_ignore_ascii_case(word)) {
        return Ok(None);
    }
    let seconds = seconds(text).context("write minutes, or [DAYS-]HOURS:MINUTES:SECONDS")?;
    Ok((seconds > 0).then(|| Span::seconds(seconds)))
}

fn seconds(text: &str) -> Option<u64> {
    let (days, clock) = text.split_once('-').map_or((None, text), |(days, clock)| (Some(days), clock));
    let parts = Vec::from_iter(clock.split(':'));
    let units: &[u64] = if days.is_some() || parts.len() > 2 { &[3600, 60, 1] } else { &[60, 1] };
    let mut terms = days.into_iter().zip(&[DAY]).chain(parts.iter().copied().zip(units));
    let sum =
        terms.try_fold(0, |sum, (part, unit)| Some(sum + u64::from(number::<u32>(part).ok()?) * unit))?;
    (parts.len() <= units.len() && sum <= u32::MAX.into()).then_some(sum)
}

/// `[D-]HH:MM:SS`, as `sacct` and `scontrol` show it.
pub fn full(span: Span) -> String {
    let seconds = span.whole_seconds();
    let clock = format!("{:02}:{:02}:{:02}", seconds % DAY / 3600, seconds % 3600 / 60, seconds % 60);
    if seconds < DAY { clock } else { format!("{}-{clock}", seconds / DAY) }
}

/// The same without leading zeros, as `squeue` and `sinfo` show it.
pub fn brief(span: Span) -> String {
    match span.whole_seconds() {
        seconds @ ..3600 => format!("{}:{:02}", seconds / 60, seconds % 60),
        seconds @ ..DAY => format!("{}:{:02}:{:02}", seconds / 3600, seconds % 3600 / 60, seconds % 60),
        _ => full(span),
    }
}

/// Processor time, which under an hour is `MM:SS.fff`.
pub fn precise(span: Span) -> String {
    match span.whole_seconds() {
        seconds @ ..3600 if span.0 > 0 => {
            format!("{:02}:{:02}.{:03}", seconds / 60, seconds % 60, span.0 / 1000 % 1000)
        }
        _ => full(span),
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn each_form_has_its_own_units() {
        let read = ["90", "1:30", "48:00:01", "1-2", "1-2:3", "1-2:3:4"].map(|text| seconds(text).unwrap());
        assert_eq!(read, [5400, 90, 172_801, 93_600, 93_780, 93_784]);
        assert_eq!(["0", "UNLIMITED"].map(|text| limit(text).unwrap()), [None; 2]);
        assert!(["", "1h", "1:2:3:4", "1-", "1-2-3", "4294967295-0"].iter().all(|text| limit(text).is_err()));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(9), ..ProptestConfig::default() })]

        #[test]
        fn what_is_shown_reads_back(seconds in prop_oneof![1u64..4000, 1u64..1_000_000]) {
            let span = Span::seconds(seconds);
            prop_assert_eq!([limit(&full(span)).unwrap(), limit(&brief(span)).unwrap()], [Some(span); 2]);
        }
    }
}
