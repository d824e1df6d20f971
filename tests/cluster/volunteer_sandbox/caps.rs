//! The owner's caps, against tasks that ignore them.

use muster_model::api::AttemptView;

use super::{folder_with, python, with_volunteer};
use crate::harness::*;

/// The first attempt to have ended. The job is then cancelled, as it may be tried again.
fn first_ending(job: &Job) -> AttemptView {
    let attempt =
        eventually("an attempt has ended", || job.attempts().into_iter().find(|it| it.finished.is_some()));
    job.cancel();
    attempt
}

#[test]
fn tasks_together_stay_within_the_cpus() {
    let Some((cluster, _agent)) = with_volunteer("--cpus 0.25") else { return };
    let spin = "\
import os, time
try: os.sched_setaffinity(0, range(1024))
except OSError: pass
start, before = time.monotonic(), time.process_time()
while time.monotonic() < start + 2: pass
print(len(os.sched_getaffinity(0)), os.nice(0), (time.process_time() - before) / (time.monotonic() - start) < 0.4)";
    assert_eq!(python(&cluster, "--cpus 0.25", spin, "").succeeds().logs(), "1 19 True\n");
}

#[test]
fn the_task_that_takes_the_node_past_its_memory_is_the_one_to_go() {
    let Some((cluster, _agent)) = with_volunteer("--cpus 2 --memory 150M") else { return };
    let hold = "import sys, time; held = b'x' * (int(sys.argv[1]) << 20); open('held', 'w'); time.sleep(600)";
    let honest = python(&cluster, "--memory 120M", hold, "90");
    folder_with(&cluster, "held");
    let attempt = first_ending(&python(&cluster, "", hold, "70"));
    assert_eq!(attempt.state, AttemptState::OutOfMemory);
    assert_contains(&attempt.message.unwrap(), "the node's owner allows 150 MiB");
    assert_eq!(honest.attempt_states(), [AttemptState::Running]);
}

#[test]
fn no_task_fills_more_than_the_disk_that_it_was_given() {
    for script in [
        "head -c 100M /dev/zero > one; true",
        "for name in 1 2 3 4; do head -c 4M /dev/zero > $name; done; sleep 600",
        "exec 3> a 4> b; rm a b; head -c 6M /dev/zero >&3; head -c 6M /dev/zero >&4; sleep 600",
    ] {
        let Some((cluster, _agent)) = with_volunteer("--disk 10M") else { return };
        let attempt = first_ending(&cluster.submit("--volunteers --quorum 1", script));
        assert_eq!(attempt.state, AttemptState::Failed, "{script}");
        assert_contains(&attempt.message.unwrap(), "out of disk");
    }
}

#[test]
fn no_task_reserves_disk_without_writing_it() {
    let Some((cluster, _agent)) = with_volunteer("--disk 10M") else { return };
    let reserve = "\
import fcntl, os, struct
FS_IOC_RESVSP64 = 0x4030582A
try: fcntl.ioctl(open('file', 'w'), FS_IOC_RESVSP64, struct.pack('hhqqiI4i', 0, 0, 0, 5 << 20, *[0] * 6))
except OSError: pass
print(os.stat('file').st_blocks)";
    assert_eq!(python(&cluster, "", reserve, "").succeeds().logs(), "0\n");
}

#[test]
fn inputs_and_their_cache_keep_to_the_disk_that_was_lent() {
    let Some((cluster, agent)) = with_volunteer("--disk 1M") else { return };
    for byte in 0..4 {
        cluster.write("in", vec![byte; 400_000]);
        cluster.submit("--volunteers --quorum 1 --input in", "true").succeeds();
    }
    assert!((400_000..1 << 20).contains(&bytes_under(&agent.data.join("cache"))));

    cluster.write("in", vec![0; 2 << 20]);
    let attempt = first_ending(&cluster.submit("--volunteers --quorum 1 --input in", "true"));
    assert_contains(&attempt.message.unwrap(), "they hold more than the 1 MiB of disk");
}
