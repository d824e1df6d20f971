//! Damaged scripts and values get a message, never a panic.

use muster_fuzz::cases;

use super::{read_array, script, syntax};
use crate::values::{JobRef, hostlist, memory, moment, pattern, span};

#[test]
fn damaged_directives_are_read_or_refused() {
    let samples = [
        "#!/bin/sh\n#SBATCH -N2 --time=1-2:30 -J 'a b' # why\n\n#SBATCH --mem 4G --array=0-9%2\nrun\n",
        "#!/bin/sh\n#SBATCH -Ho \"%A_%a.log\" --gres=gpu:a:2 --excl -c 4 --sig=B:USR1@60\n",
    ];
    let (syntax, mut accepted) = (syntax(), 0);
    cases(
        2_000,
        |fuzzer| fuzzer.text(&samples),
        |text| match script::directives(text.as_bytes(), &syntax, true) {
            Ok(_) => accepted += 1,
            Err(fault) => assert!(fault.to_string().starts_with("line "), "{fault:#}"),
        },
    );
    assert!(accepted > 200, "only {accepted} were accepted");
}

#[test]
fn a_damaged_host_list_is_refused_or_folds_to_the_same_hosts() {
    let samples = ["a,b", "n[1-3,5]", "n[008-012]", "r[1-2]n[1-4],gpu07"];
    cases(
        1_000,
        |fuzzer| fuzzer.text(&samples),
        |text| {
            if let Ok(hosts) = hostlist::expand(text) {
                assert_eq!(hostlist::expand(&hostlist::fold(&hosts)).unwrap(), hosts);
            }
        },
    );
}

#[test]
fn damaged_values_are_read_or_refused() {
    let samples = [
        "1-02:03:04",
        "90",
        "14G",
        "0-15:4%2,20",
        "123_[5-9]",
        "123_4.0",
        "now+2hours",
        "01/08/27-09:00",
        "%4a-%j%%",
    ];
    cases(
        5_000,
        |fuzzer| fuzzer.text(&samples),
        |text| {
            if let Ok(Some(limit)) = span::limit(text) {
                assert_eq!(span::limit(&span::full(limit)).unwrap(), Some(limit));
            }
            let _ = memory::parse(text).map(memory::show);
            let _ = moment::parse(text, moment::Lean::Ahead).map(moment::show);
            let _ = (read_array(text), JobRef::list(text), pattern::translate(text.as_bytes(), "name", true));
        },
    );
}
