//! Which tasks `after_each` pairs, and what that may cost.

use muster_model::JobSpec;
use serde_json::json;

fn check(before: &str, after: &str) -> Result<(), String> {
    let groups = json!({"a": {"command": "x", "array": before}, "b": {"command": "x", "array": after, "after_each": ["a"]}});
    serde_json::from_value::<JobSpec>(json!({"groups": groups}))
        .unwrap()
        .check()
        .map_err(|fault| fault.message)
}

#[test]
fn each_task_needs_one_of_equal_index_to_follow() {
    for (before, after) in [
        ("1-9", "1-9"),
        ("0-9", "3-4"),
        ("1-9", "1-9:4"),
        ("1-9:2", "3,7"),
        ("4294967290-4294967295", "4294967295"),
    ] {
        assert_eq!(check(before, after), Ok(()), "{after} after {before}");
    }
    for (before, after, index) in
        [("1-9", "0-9", 0), ("1-9", "5-12", 10), ("1-9:2", "3-5", 4), ("1-3", "7-8", 7)]
    {
        assert!(
            check(before, after).unwrap_err().starts_with(&format!("task {index} has no")),
            "{after} after {before}"
        );
    }
}

#[test]
fn huge_arrays_pair_as_ranges_or_are_refused() {
    assert_eq!(check("0-49999999", "5-40000000"), Ok(()));
    assert_eq!(check("0-49999999:2", "0-49999999:2"), Ok(()));
    assert!(check("0-49999999", "0-49999999:2").unwrap_err().contains("1000000 tasks at most"));
}
