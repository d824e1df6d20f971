//! Amounts of memory, whose units are all powers of 1024.

use anyhow::{Context, Result};
use muster_model::Size;

/// From KiB up.
pub const UNITS: &str = "KMGTP";

/// Reads `4G`, `4GB` or `4096`, which is MiB.
pub fn parse(text: &str) -> Result<Size> {
    scaled(text, Size::MIB.0).map(Size).context("write a whole number of megabytes, or one with K, M, G or T")
}

/// A whole number with a unit, or else times `bare`.
pub fn scaled(text: &str, bare: u64) -> Option<u64> {
    let (digits, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let unit = match unit.to_ascii_uppercase().as_bytes() {
        [] => bare,
        [letter] | [letter, b'B'] | [letter, b'I', b'B'] => 1024 << (10 * UNITS.find(char::from(*letter))?),
        _ => return None,
    };
    digits.parse::<u64>().ok()?.checked_mul(unit)
}

/// In the largest unit that it is a whole number of, from MiB up.
pub fn show(size: Size) -> String {
    let (mut number, mut unit) = (size.0.div_ceil(Size::MIB.0), 1);
    while number > 0 && number.is_multiple_of(1024) && unit + 1 < UNITS.len() {
        (number, unit) = (number / 1024, unit + 1);
    }
    if number == 0 { "0".into() } else { format!("{number}{}", &UNITS[unit..=unit]) }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn a_bare_number_is_megabytes_and_gb_is_binary() {
        assert_eq!(["2048", "2G", "2gb", "2097152K"].map(|text| parse(text).unwrap().0), [2 << 30; 4]);
        assert!(["", "G", "1.5G", "-1", "1X", "99999999999P"].iter().all(|text| parse(text).is_err()));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(9), ..ProptestConfig::default() })]

        #[test]
        fn what_is_shown_reads_back(number in 0u64..5000, shift in 20u32..45) {
            prop_assert_eq!(parse(&show(Size(number << shift))).unwrap(), Size(number << shift));
        }
    }
}
