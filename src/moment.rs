//! Times as people type them.

use std::time::SystemTime;

use jiff::{civil::DateTime, tz::TimeZone};
use muster_model::{Span, Timestamp};

/// Reads RFC 3339, a local date with or without a time, `now`, `+2h`, or for the past `-7d` or `7d`.
pub fn parse(text: &str) -> Result<Timestamp, &'static str> {
    parse_in(text, &TimeZone::system())
}

/// The same, where local times are those of `zone`.
pub fn parse_in(text: &str, zone: &TimeZone) -> Result<Timestamp, &'static str> {
    parse_at(text.trim(), SystemTime::now().into(), zone).ok_or(
        "write a time such as 2027-01-08, '2027-01-08 09:00', 2027-01-08T09:00:00Z, now, +2h or 7d (ago)",
    )
}

fn parse_at(text: &str, now: Timestamp, zone: &TimeZone) -> Option<Timestamp> {
    if text.eq_ignore_ascii_case("now") {
        return Some(now);
    }
    if let Some(ahead) = text.strip_prefix('+') {
        return Some(now + ahead.parse().ok()?);
    }
    // Without a unit, `2027` or `09:00:00` is more likely meant as a year or a time of day.
    let ago = text.strip_prefix('-').or(text.contains(char::is_alphabetic).then_some(text));
    if let Some(ago) = ago.and_then(|ago| ago.parse::<Span>().ok()) {
        return Some(Timestamp(now.0.saturating_sub(ago.0)));
    }
    let local = || zone.to_timestamp(text.parse::<DateTime>().ok()?).ok();
    let time = text.parse::<jiff::Timestamp>().ok().or_else(local)?;
    time.as_microsecond().try_into().ok().map(Timestamp)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_are_absolute_local_or_relative() {
        let (now, zone) = ("2027-01-08T12:00:00Z".parse().unwrap(), TimeZone::fixed(jiff::tz::offset(2)));
        for (text, expected) in [
            ("now", "2027-01-08T12:00:00Z"),
            ("+2h", "2027-01-08T14:00:00Z"),
            ("-7d", "2027-01-01T12:00:00Z"),
            ("7d", "2027-01-01T12:00:00Z"),
            ("2027-01-08 09:00", "2027-01-08T07:00:00Z"),
            ("2027-01-08", "2027-01-07T22:00:00Z"),
            ("2027-01-08T09:00:00-01:00", "2027-01-08T10:00:00Z"),
        ] {
            assert_eq!(parse_at(text, now, &zone), expected.parse().ok(), "{text}");
        }
        for text in ["", "2027", "09:00:00", "yesterday", "+-1h", "2027-02-30", "1969-01-01"] {
            assert_eq!(parse_at(text, now, &zone), None, "{text}");
        }
    }
}
