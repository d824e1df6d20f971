//! Lists of hosts such as `a,n[01-03,7],r[1-2]n[1-4]`.

use anyhow::{Context, Result, ensure};
use muster_client::saved_text;
use muster_model::limits::{HOST_FILE_BYTES, LISTED_HOSTS, NAME_BYTES};

use super::number;

/// The parts of `text` between the commas and spaces that are outside brackets.
pub fn items(text: &str) -> impl Iterator<Item = &str> {
    let mut is_inside = false;
    let separates = move |c: char| {
        is_inside = c == '[' || (is_inside && c != ']');
        !is_inside && (c == ',' || c.is_whitespace())
    };
    text.split(separates).filter(|item| !item.is_empty())
}

/// Every host of a list, in its order.
pub fn expand(list: &str) -> Result<Vec<String>> {
    let mut hosts = Vec::new();
    for item in items(list) {
        let room = LISTED_HOSTS - hosts.len();
        hosts.extend(expand_item(item, room).with_context(|| format!("invalid host list {item}"))?);
    }
    Ok(hosts)
}

/// The same of the list in the file at `path`.
pub fn read(path: &str) -> Result<Vec<String>> {
    expand(&saved_text::file(path.as_ref(), HOST_FILE_BYTES).with_context(|| format!("cannot read {path}"))?)
}

fn expand_item(mut rest: &str, room: usize) -> Result<Vec<String>> {
    let too_many = || format!("a list may name {LISTED_HOSTS} hosts at most");
    let too_long = || format!("a host's name may have {NAME_BYTES} bytes at most");
    let (mut hosts, mut longest) = (vec![String::new()], 0);
    while let Some((fixed, after)) = rest.split_once('[') {
        let (ranges, after) = after.split_once(']').context("a bracket is not closed")?;
        longest += fixed.len() + ranges.split([',', '-']).map(str::len).max().unwrap_or(0);
        ensure!(longest <= NAME_BYTES, too_long());
        let mut numbers = Vec::new();
        for range in ranges.split(',') {
            let (low, high) = range.split_once('-').unwrap_or((range, range));
            let (first, last, width) = (number::<u64>(low)?, number::<u64>(high)?, low.len());
            ensure!(first <= last, "the range {range} runs backwards");
            ensure!(last - first < (room / hosts.len() - numbers.len()) as u64, too_many());
            numbers.extend((first..=last).map(|number| format!("{number:0width$}")));
        }
        let longer = |host| numbers.iter().map(move |number| format!("{host}{fixed}{number}"));
        hosts = hosts.iter().flat_map(longer).collect();
        rest = after;
    }
    ensure!(!rest.contains(']'), "a bracket is not opened");
    ensure!(longest + rest.len() <= NAME_BYTES, too_long());
    ensure!(hosts.len() <= room, too_many());
    Ok(hosts.into_iter().map(|host| host + rest).collect())
}

/// A name, and the digits that it ends with.
fn split(host: &str) -> (&str, &str) {
    host.split_at(host.trim_end_matches(|c: char| c.is_ascii_digit()).len())
}

/// The order in which `n2` comes before `n10`.
pub fn order(host: &str) -> (&str, usize, &str) {
    let (name, digits) = split(host);
    (name, digits.len(), digits)
}

/// A short list that expands to `hosts`, in their order.
pub fn fold(hosts: &[impl AsRef<str>]) -> String {
    let value = |digits: &str| digits.parse::<u64>().ok();
    let hosts = Vec::from_iter(hosts.iter().map(|host| split(host.as_ref())));
    let families = hosts.chunk_by(|one, next| one.0 == next.0 && value(one.1).and(value(next.1)).is_some());
    let follows = |&(_, one): &(&str, &str), &(_, next): &(&str, &str)| {
        let after = value(one).and_then(|one| one.checked_add(1));
        after.is_some_and(|after| format!("{after:0width$}", width = one.len()) == next)
    };
    let range = |run: &[(&str, &str)]| match run {
        [(_, first), .., (_, last)] => format!("{first}-{last}"),
        _ => run[0].1.into(),
    };
    let folded = families.map(|family| match family {
        [(name, digits)] => format!("{name}{digits}"),
        _ => format!("{}[{}]", family[0].0, Vec::from_iter(family.chunk_by(follows).map(range)).join(",")),
    });
    Vec::from_iter(folded).join(",")
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn ranges_keep_their_padding_and_multiply() {
        assert_eq!(
            expand("a n[08-10,3],r[1-2]n[1-2]x").unwrap().join(" "),
            "a n08 n09 n10 n3 r1n1x r1n2x r2n1x r2n2x"
        );
        assert_eq!(fold(&["n1", "n2", "n3", "n05", "n", "m9", "m10"]), "n[1-3,05],n,m[9-10]");
        for list in ["n[", "n]", "n[]", "n[2-1]", "n[a]", "n[0-18446744073709551615]", "n[1-9999][1-9999]"] {
            assert!(expand(list).is_err(), "{list}");
        }
    }

    #[test]
    fn a_long_name_is_refused_before_it_is_multiplied() {
        let long = "0".repeat(100_000);
        for list in [format!("{long}[1-999999]"), format!("n[{long}-999999]"), format!("n[1-9]{long}")] {
            assert!(expand(&list).unwrap_err().root_cause().to_string().contains("128 bytes"));
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(9), ..ProptestConfig::default() })]

        #[test]
        fn a_folded_list_expands_to_what_it_was(hosts in prop::collection::vec("(n|r1n)[0129]{0,3}", 0..40), sorts: bool) {
            let mut hosts = hosts;
            if sorts {
                hosts.sort_by(|one, other| order(one).cmp(&order(other)));
            }
            prop_assert_eq!(expand(&fold(&hosts)).unwrap(), hosts);
        }

        #[test]
        fn no_text_panics(list in "[n0-9,\\[\\] -]{0,10}") {
            prop_assert!(expand(&list).map_or(true, |hosts| hosts.len() <= LISTED_HOSTS));
        }
    }
}
