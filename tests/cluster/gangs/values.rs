//! The exchange of keys and values.

use super::*;

#[test]
fn a_get_waits_for_the_put_and_has_its_exact_bytes() {
    let cluster = two_nodes();
    cluster.write("value", Vec::from_iter((0..=255).cycle().take(64 << 10)));
    let script = "if [ $MUSTER_RANK = 0 ]; then muster kv get asking; muster kv put id < value
        else muster kv get id --timeout 0s; muster kv put asking ''; muster kv get id | cmp - value; fi";
    let job = cluster.submit("--gang --count 2 --per-node 1", script);
    assert_contains(&stderr_of(job.succeeds()), "timed out: no member has put key \"id\"");
}

#[test]
fn of_rival_puts_one_wins_and_may_be_repeated() {
    let cluster = two_nodes();
    let script =
        "muster kv put chief $MUSTER_RANK && muster kv put chief $MUSTER_RANK && echo $MUSTER_RANK >> chief
        muster kv get chief";
    let job = cluster.submit("--gang --count 4", script);
    let seen = job.succeeds().logs();
    assert_eq!(seen, cluster.lines("chief").concat().repeat(4));
    assert_eq!(stderr_of(&job).matches("has another value").count(), 3);
}

#[test]
fn values_are_refused_past_their_total() {
    let cluster = two_nodes();
    let script = "n=0; while head -c 65536 /dev/zero | tr '\\0' x | muster kv put $n; do n=$((n + 1)); done
        muster kv put small fits && echo $n";
    let job = cluster.submit("--gang", script);
    assert_eq!(job.succeeds().logs(), "63\n");
    assert_contains(&stderr_of(&job), "in all with their values");
}

#[test]
fn a_value_can_be_had_as_json() {
    let cluster = two_nodes();
    let job = cluster.submit("--gang", "printf '\\377' | muster kv put key; muster kv get key --json");
    assert_eq!(job.succeeds().logs(), "{\"value\":{\"base64\":\"/w==\"}}\n");
}
