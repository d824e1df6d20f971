//! Moments, which Slurm reads and shows in local time.

use std::{sync::LazyLock, time::SystemTime};

use anyhow::{Context, Result};
use jiff::{
    civil::{Date, Time},
    tz::TimeZone,
};
use muster_model::{Span, Timestamp};

use super::number;

static ZONE: LazyLock<TimeZone> = LazyLock::new(TimeZone::system);

/// Which day is meant by a time of day or a date that has passed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Lean {
    /// The next such, as for the start of a job.
    Ahead,
    /// That of today or this year, as for a report.
    Back,
}

pub fn now() -> Timestamp {
    SystemTime::now().into()
}

/// As in `2027-01-08T09:00:00`.
pub fn show(moment: Timestamp) -> String {
    format!("{:.0}", ZONE.to_datetime(moment.civil()))
}

/// The line that heads a long listing.
pub fn heading() -> String {
    format!("{}\n", ZONE.to_datetime(now().civil()).strftime("%a %b %d %H:%M:%S %Y"))
}

/// Reads `now+2hours`, `today`, `16:00`, `4pm`, `01/08/27`, `2027-01-08T09:00` and their like.
pub fn parse(text: &str, lean: Lean) -> Result<Timestamp> {
    parse_at(&text.trim().to_lowercase(), now(), &ZONE, lean)
        .context("write a time such as 2027-01-08T09:00, 16:00, tomorrow or now+2hours")
}

fn parse_at(text: &str, now: Timestamp, zone: &TimeZone, lean: Lean) -> Option<Timestamp> {
    if let Some(offset) = text.strip_prefix("now") {
        return match offset.trim_start().split_at_checked(1) {
            None => offset.is_empty().then_some(now),
            Some(("+", span)) => Some(now + length(span)?),
            Some(("-", span)) => Some(Timestamp(now.0.saturating_sub(length(span)?.0))),
            _ => None,
        };
    }
    let now = zone.to_datetime(now.civil());
    let alone = |time| {
        let has_passed = lean == Lean::Ahead && time <= now.time();
        Some(if has_passed { now.date().tomorrow().ok()? } else { now.date() }.to_datetime(time))
    };
    let with_day = || {
        let mut cuts = text.match_indices(['t', '-', ' ']).map(|(at, _)| (&text[..at], &text[at + 1..]));
        cuts.find_map(|(day, time)| Some(date(day, now.date(), lean)?.to_datetime(time_of_day(time)?)))
    };
    let day = || Some(date(text, now.date(), lean)?.to_datetime(Time::midnight()));
    let civil = time_of_day(text).and_then(alone).or_else(day).or_else(with_day)?;
    Some(Timestamp(zone.to_timestamp(civil).ok()?.as_microsecond().try_into().unwrap_or(0)))
}

fn length(text: &str) -> Option<Span> {
    const UNITS: [(&str, u64); 5] =
        [("seconds", 1), ("minutes", 60), ("hours", 3600), ("days", 86_400), ("weeks", 604_800)];
    let text = text.trim();
    let (count, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let (_, seconds) = UNITS.iter().find(|(name, _)| name.starts_with(unit.trim()))?;
    Some(Span(Span::seconds(*seconds).0.checked_mul(number(count).ok()?)?))
}

fn time_of_day(text: &str) -> Option<Time> {
    let named = [("midnight", 0), ("noon", 12), ("fika", 15), ("teatime", 16)];
    if let Some((_, hour)) = named.into_iter().find(|(name, _)| *name == text) {
        return Time::new(hour, 0, 0, 0).ok();
    }
    let half =
        [("am", 0), ("pm", 12)].into_iter().find_map(|(word, add)| Some((text.strip_suffix(word)?, add)));
    let clock = half.map_or(text, |(clock, _)| clock.trim_end());
    let parts: Vec<i8> = clock.split(':').map(number).collect::<Result<_>>().ok()?;
    let hour = match half {
        Some((_, add)) => (1..=12).contains(&parts[0]).then(|| parts[0] % 12 + add)?,
        None => (parts.len() > 1).then_some(parts[0])?,
    };
    let part = |at| parts.get(at).copied().unwrap_or(0);
    Time::new(hour, part(1), part(2), 0).ok().filter(|_| parts.len() <= 3)
}

fn date(text: &str, today: Date, lean: Lean) -> Option<Date> {
    let parts = match text {
        "today" => return Some(today),
        "tomorrow" => return today.tomorrow().ok(),
        _ if text.contains('-') => return Date::strptime("%Y-%m-%d", text).ok(),
        _ if text.contains(['/', '.']) => Vec::from_iter(text.split(['/', '.'])),
        _ => (0..text.len()).step_by(2).map(|at| text.get(at..at + 2)).collect::<Option<_>>()?,
    };
    let on = |year, month, day| Date::new(year, number(month).ok()?, number(day).ok()?).ok();
    match parts[..] {
        [month, day] => {
            let has_passed = lean == Lean::Ahead && on(today.year(), month, day)? < today;
            on(today.year() + i16::from(has_passed), month, day)
        }
        [month, day, year] => {
            on(number(year).ok().map(|it: i16| if it < 100 { it + 2000 } else { it })?, month, day)
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn read(text: &str, lean: Lean) -> Option<String> {
        let (now, zone) = ("2027-03-10T12:30:00Z".parse().unwrap(), TimeZone::fixed(jiff::tz::offset(2)));
        Some(zone.to_datetime(parse_at(text, now, &zone, lean)?.civil()).to_string())
    }

    #[test]
    fn the_forms_of_the_manual_are_read() {
        for (text, expected) in [
            ("now+60", "2027-03-10T14:31:00"),
            ("now+1hour", "2027-03-10T15:30:00"),
            ("now-2days", "2027-03-08T14:30:00"),
            ("16:00", "2027-03-10T16:00:00"),
            ("9am", "2027-03-11T09:00:00"),
            ("12:15 am", "2027-03-11T00:15:00"),
            ("teatime", "2027-03-10T16:00:00"),
            ("tomorrow", "2027-03-11T00:00:00"),
            ("2027-04-01", "2027-04-01T00:00:00"),
            ("2027-04-01t12:34", "2027-04-01T12:34:00"),
            ("040127", "2027-04-01T00:00:00"),
            ("01/02-10:00:05", "2028-01-02T10:00:05"),
        ] {
            assert_eq!(read(text, Lean::Ahead).as_deref(), Some(expected), "{text}");
        }
        assert_eq!(read("09:00", Lean::Back).unwrap(), "2027-03-10T09:00:00");
        for text in ["", "7", "25:00", "13pm", "now+1year", "nowx", "2027-02-30", "13/01"] {
            assert_eq!(read(text, Lean::Ahead), None, "{text}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(9), ..ProptestConfig::default() })]

        #[test]
        fn no_text_panics(text in "(now)?[0-9t:/.+é -]{0,14}(pm|weeks)?") {
            read(&text, Lean::Ahead);
        }
    }
}
