//! Values as Slurm spells them, both ways.

pub mod hostlist;
pub mod memory;
pub mod moment;
pub mod pattern;
pub mod span;

mod job;

use anyhow::{Context, Result};

pub use self::job::JobRef;

/// A number of digits alone.
pub fn number<T: std::str::FromStr>(text: &str) -> Result<T> {
    let digits = Some(text).filter(|text| text.bytes().all(|byte| byte.is_ascii_digit()));
    digits
        .and_then(|digits| digits.parse().ok())
        .with_context(|| format!("{text:?} is not a number in range"))
}

/// A number from 1 up.
pub fn count(text: &str) -> Result<u32> {
    Some(number(text)?).filter(|&count| count > 0).context("it must be at least 1")
}

/// A signal, by its name or its number.
pub fn signal(text: &str) -> Result<muster_model::Signal> {
    let numbered =
        number::<i32>(text).ok().and_then(|number| nix::sys::signal::Signal::try_from(number).ok());
    Ok(numbered.map_or(text, |signal| signal.as_str()).parse()?)
}
