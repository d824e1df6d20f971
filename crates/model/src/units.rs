//! Quantities. Each is an integer inside, so sums are exact and equal on every replica.

use std::{fmt, ops, str::FromStr, time::Duration};

use minicbor::{Decode, Encode};
use serde::{Serialize, Serializer};

use crate::{
    ParseError,
    textual::{deserialize_parsed, digits, json_as_text, refuse},
};

/// Processor share, in thousandths of a cpu.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Encode, Decode)]
#[cbor(transparent)]
pub struct Cpus(#[n(0)] pub u64);

/// An amount of a named resource, in thousandths.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Encode, Decode)]
#[cbor(transparent)]
pub struct Amount(#[n(0)] pub u64);

/// An amount of memory or disk, in bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Encode, Decode, Serialize)]
#[cbor(transparent)]
pub struct Size(#[n(0)] pub u64);

/// A length of time, in microseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Encode, Decode)]
#[cbor(transparent)]
pub struct Span(#[n(0)] pub u64);

/// A moment, in microseconds since 1970.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Encode, Decode)]
#[cbor(transparent)]
pub struct Timestamp(#[n(0)] pub u64);

deserialize_parsed!(Cpus, "a number of cpus, such as 2 or 0.5", Number);
deserialize_parsed!(Amount, "a number, such as 2 or 0.5", Number);
deserialize_parsed!(Size, "a number of bytes, or a size such as \"4GiB\"", Integer | String);
deserialize_parsed!(Span, "a number of seconds, or a duration such as \"1h30m\"", Number | String);
json_as_text!(Timestamp, "an RFC 3339 time");

/// Splits `1.5h30m` into 1.5, `h` and `30m`.
fn leading_quantity(text: &str) -> Option<(f64, &str, &str)> {
    let (number, rest) =
        text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
    let rest = rest.trim_start();
    let (unit, rest) = rest.split_at(rest.find(|c: char| !c.is_ascii_alphabetic()).unwrap_or(rest.len()));
    Some((number.parse().ok()?, unit, rest.trim_start()))
}

/// Writes `value / unit` as an integer where it is one.
fn serialize_ratio<S: Serializer>(value: u64, unit: u64, to: S) -> Result<S::Ok, S::Error> {
    if value.is_multiple_of(unit) {
        to.serialize_u64(value / unit)
    } else {
        to.serialize_f64(value as f64 / unit as f64)
    }
}

/// Gives a number of thousandths the text and JSON of a decimal fraction.
macro_rules! thousandths {
    ($name:ty, $what:literal) => {
        impl $name {
            /// A whole one.
            pub const ONE: Self = Self(1000);
        }

        impl FromStr for $name {
            type Err = ParseError;

            fn from_str(text: &str) -> Result<Self, ParseError> {
                match leading_quantity(text.trim()) {
                    Some((number, "", "")) if number == 0.0 || (0.001..=1e9).contains(&number) => {
                        Ok(Self((number * 1e3).round() as u64))
                    }
                    _ => refuse!("{text:?} is not {}: write one such as 2 or 0.5, from 0.001 up", $what),
                }
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                (self.0 as f64 / 1e3).fmt(f)
            }
        }

        impl Serialize for $name {
            fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
                serialize_ratio(self.0, Self::ONE.0, to)
            }
        }
    };
}

thousandths!(Cpus, "a number of cpus");
thousandths!(Amount, "an amount");

impl Size {
    /// One mebibyte.
    pub const MIB: Self = Self(1 << 20);
    const PREFIXES: &str = "KMGTP";
}

impl FromStr for Size {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let bytes = || {
            let (number, unit, "") = leading_quantity(text.trim())? else { return None };
            let unit = unit.to_ascii_uppercase();
            if matches!(unit.as_str(), "" | "B") {
                return Some(number);
            }
            let (prefix, suffix) = unit.split_at(1);
            let base: f64 = match suffix {
                "" | "I" | "IB" => 1024.0,
                "B" => 1000.0,
                _ => return None,
            };
            Some(number * base.powi(Self::PREFIXES.find(prefix)? as i32 + 1))
        };
        match bytes() {
            Some(bytes) if bytes <= (1u64 << 60) as f64 => Ok(Self(bytes.round() as u64)),
            Some(_) => refuse!("{text:?} is past the largest size, 1024PiB"),
            None => refuse!("{text:?} is not a size: write one such as 512M, 4GiB or 4GB"),
        }
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let power = (self.0.max(1).ilog2() as usize / 10).min(Self::PREFIXES.len());
        if power == 0 {
            return write!(f, "{} B", self.0);
        }
        let tenths = (self.0 as f64 * 10.0 / (1u64 << (10 * power)) as f64).round();
        write!(f, "{} {}iB", tenths / 10.0, &Self::PREFIXES[power - 1..power])
    }
}

impl Span {
    const UNITS: [(&[&str], Self); 6] = [
        (&["w", "week", "weeks"], Self::seconds(7 * 86_400)),
        (&["d", "day", "days"], Self::seconds(86_400)),
        (&["h", "hr", "hrs", "hour", "hours"], Self::seconds(3_600)),
        (&["m", "min", "mins", "minute", "minutes"], Self::seconds(60)),
        (&["s", "sec", "secs", "second", "seconds"], Self::seconds(1)),
        (&["ms"], Self::millis(1)),
    ];
    const LONGEST: Self = Self::seconds(100 * 366 * 86_400);

    /// That many seconds.
    pub const fn seconds(seconds: u64) -> Self {
        Self(seconds * 1_000_000)
    }

    /// That many milliseconds.
    pub const fn millis(millis: u64) -> Self {
        Self(millis * 1_000)
    }

    /// That many seconds, to the microsecond below.
    pub fn from_seconds(seconds: f64) -> Self {
        Self((seconds * 1e6) as u64)
    }

    /// Its seconds, with their fraction.
    pub fn as_seconds(self) -> f64 {
        self.0 as f64 / 1e6
    }

    /// Its whole seconds.
    pub const fn whole_seconds(self) -> u64 {
        self.0 / 1_000_000
    }

    fn micros_of_clock(text: &str) -> Option<f64> {
        let parts = text.split(':').map(digits::<u32>).collect::<Option<Vec<_>>>()?;
        let [hours, minutes @ ..60, seconds @ ..60] = parts[..] else { return None };
        Some((f64::from(hours) * 3600.0 + f64::from(minutes * 60 + seconds)) * 1e6)
    }

    fn micros_of_units(mut text: &str) -> Option<f64> {
        if let (seconds, "", "") = leading_quantity(text)? {
            return Some(seconds * 1e6);
        }
        let mut micros = 0.0;
        while !text.is_empty() {
            let (number, unit, rest) = leading_quantity(text)?;
            let (_, span) = Self::UNITS.iter().find(|(names, _)| names.contains(&unit))?;
            micros += number * span.0 as f64;
            text = rest;
        }
        Some(micros)
    }
}

impl FromStr for Span {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let tidy = text.trim().to_ascii_lowercase();
        match Self::micros_of_clock(&tidy).or_else(|| Self::micros_of_units(&tidy)) {
            Some(micros) if micros <= Self::LONGEST.0 as f64 => Ok(Self(micros.round() as u64)),
            Some(_) => refuse!("{text:?} is past the longest duration, 100 years"),
            None => refuse!("{text:?} is not a duration: write one such as 90s, 1h30m, 2d or HH:MM:SS"),
        }
    }
}

/// Rounded for people: the two largest units at most.
impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let seconds = self.whole_seconds();
        let (large, small) = match seconds {
            0 if self.0 > 0 => return write!(f, "{}ms", self.0.div_ceil(1_000)),
            0..60 => return write!(f, "{}s", (self.0 / 100_000) as f64 / 10.0),
            60..3_600 => ((seconds / 60, 'm'), (seconds % 60, 's')),
            3_600..86_400 => ((seconds / 3_600, 'h'), (seconds / 60 % 60, 'm')),
            _ => ((seconds / 86_400, 'd'), (seconds / 3_600 % 24, 'h')),
        };
        write!(f, "{}{}", large.0, large.1)?;
        if small.0 > 0 { write!(f, "{}{}", small.0, small.1) } else { Ok(()) }
    }
}

impl Serialize for Span {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        serialize_ratio(self.0, 1_000_000, to)
    }
}

impl From<Duration> for Span {
    fn from(duration: Duration) -> Self {
        Self(duration.as_micros().try_into().unwrap_or(u64::MAX))
    }
}

impl From<Span> for Duration {
    fn from(span: Span) -> Self {
        Self::from_micros(span.0)
    }
}

impl Timestamp {
    /// The same moment for calendar work. One past the year 9999 reads as its end.
    pub fn civil(self) -> jiff::Timestamp {
        let micros = i64::try_from(self.0).unwrap_or(i64::MAX);
        jiff::Timestamp::from_microsecond(micros).unwrap_or(jiff::Timestamp::MAX)
    }
}

impl From<std::time::SystemTime> for Timestamp {
    fn from(time: std::time::SystemTime) -> Self {
        Self(Span::from(time.duration_since(std::time::UNIX_EPOCH).unwrap_or_default()).0)
    }
}

impl FromStr for Timestamp {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        match text.parse::<jiff::Timestamp>().map(|time| u64::try_from(time.as_microsecond())) {
            Ok(Ok(micros)) => Ok(Self(micros)),
            _ => refuse!("{text:?} is not an RFC 3339 time after 1970"),
        }
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.6}", self.civil())
    }
}

impl ops::Add<Span> for Timestamp {
    type Output = Self;

    fn add(self, span: Span) -> Self {
        Self(self.0.saturating_add(span.0))
    }
}

/// Zero if `earlier` is in fact later.
impl ops::Sub for Timestamp {
    type Output = Span;

    fn sub(self, earlier: Self) -> Span {
        Span(self.0.saturating_sub(earlier.0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_tell_powers_of_1024_from_powers_of_1000() {
        for (text, bytes) in [
            ("512M", 512 << 20),
            ("4g", 4 << 30),
            ("4 GiB", 4 << 30),
            ("4gb", 4_000_000_000),
            ("1.5K", 1536),
            ("7", 7),
        ] {
            assert_eq!(text.parse(), Ok(Size(bytes)), "{text}");
        }
        for text in ["", "-1G", "4X", "G", "1,5G", "4G2", "1e3", "99999P"] {
            assert!(text.parse::<Size>().is_err(), "{text}");
        }
        assert_eq!(Size(3 << 29).to_string(), "1.5 GiB");
    }

    #[test]
    fn durations_take_units_and_clock_form() {
        for (text, seconds) in
            [("90s", 90), ("1H 30M", 5400), ("2d", 172_800), ("36:00:05", 129_605), ("15", 15)]
        {
            assert_eq!(text.parse(), Ok(Span::seconds(seconds)), "{text}");
        }
        // Two-part clock times are hours to some people and minutes to others.
        for text in ["", "1:30", "-5s", "1h30", "00:61:00", "5 parsecs", "99999999d"] {
            assert!(text.parse::<Span>().is_err(), "{text}");
        }
        assert_eq!(Span::seconds(5400).to_string(), "1h30m");
    }

    #[test]
    fn cpus_are_exact_thousandths() {
        assert_eq!("0.1".parse(), Ok(Cpus(100)));
        assert_eq!(serde_json::to_string(&[Cpus(2000), Cpus(500)]).unwrap(), "[2,0.5]");
        for text in ["-1", "nan", "inf", "0.0001", "two"] {
            assert!(text.parse::<Cpus>().is_err(), "{text}");
        }
    }
}
