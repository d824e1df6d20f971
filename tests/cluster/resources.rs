//! Named resources, labels, whole nodes and pinning.

use crate::harness::*;

/// A job of one group with these `keys`.
pub fn submit_with(terminal: &Terminal, keys: &str, script: &str) -> Job {
    terminal.submit_file(&format!("[groups.main]\ncommand = '''{script}'''\n{keys}"))
}

/// Runs tasks that each note `words`, and returns what the first `at_once` noted, in order. It
/// asserts that the rest wait for those.
#[track_caller]
pub fn noted_together(cluster: &Cluster, keys: &str, words: &str, at_once: usize) -> Vec<String> {
    let gate = cluster.gate();
    cluster.write("noted", "");
    let keys = format!("count = {}\n{keys}", at_once + 2);
    let job = submit_with(cluster, &keys, &format!("echo {words} >> noted; {gate}"));
    let mut noted = cluster.until_lines("noted", at_once);
    assert_eq!(job.task_states().iter().filter(|&&state| state == State::Running).count(), at_once);
    gate.open();
    job.succeeds();
    noted.sort();
    noted
}

#[test]
fn a_countable_resource_bounds_its_tasks_and_devices_are_handed_out_by_id() {
    let cluster = Cluster::with_node("--cpus 8 --resource licence=7 --resource fpga=[left,right]");
    let words = "$MUSTER_RESOURCE_LICENCE $MUSTER_CPUS";
    assert_eq!(noted_together(&cluster, "resources.licence = 2\ncpus = 0.5", words, 3), ["2 0.5"; 3]);
    assert_eq!(noted_together(&cluster, "resources.fpga = 1", "$MUSTER_RESOURCE_FPGA", 2), ["left", "right"]);
    assert_eq!(noted_together(&cluster, "resources.fpga = 2", "$MUSTER_RESOURCE_FPGA", 1), ["left,right"]);
}

#[test]
fn what_an_enclosing_job_held_is_not_passed_on() {
    let cluster = Cluster::with_node("");
    let stale = ["MUSTER_RESOURCE_GPU", "MUSTER_CPUS", "CUDA_VISIBLE_DEVICES"];
    let submit = stale.iter().fold(cluster.muster("submit"), |submit, name| submit.env(name, "7"));
    let script = "echo ${MUSTER_RESOURCE_GPU-unset} $MUSTER_CPUS [${CUDA_VISIBLE_DEVICES-unset}]";
    assert_eq!(cluster.job_from(submit.script(script)).succeeds().logs(), "unset 1 []\n");
}

#[test]
fn a_task_goes_only_where_the_labels_match() {
    let mut cluster = Cluster::with_node("--rack r1 --label disk=ssd");
    cluster.add_node("b", "--rack r2 --label disk=ssd");
    let automatic = format!("rack = 'r1', os = 'linux', arch = '{}'", std::env::consts::ARCH);
    for (requires, node) in [("disk = 'ssd', rack = 'r2'", "b\n"), ("node = 'b'", "b\n"), (&automatic, "a\n")]
    {
        let job =
            submit_with(&cluster, &format!("count = 4\nrequires = {{ {requires} }}"), "echo $MUSTER_NODE");
        assert_eq!(job.succeeds().logs(), node.repeat(4));
    }
}

#[test]
fn resources_and_labels_are_remembered_each_until_it_is_given_again() {
    let mut cluster = Cluster::with_node("--rack r1 --label disk=ssd --resource licence=1");
    let job =
        submit_with(&cluster, "requires = { rack = 'r1', disk = 'nvme' }\nresources.licence = 1", "true");
    assert_contains(job.detail().groups[0].unfit.as_ref().unwrap(), "nvme");
    cluster.agent("a").stop();
    cluster.agent("a").start_with(|agent| agent.words("--label disk=nvme"));
    job.succeeds();
}

#[test]
fn bad_resources_and_labels_are_refused_and_not_remembered() {
    let mut cluster = Cluster::with_node("");
    cluster.agent("a").stop();
    for (flags, cause) in [
        ("--resource gpu", "NAME=AMOUNT"),
        ("--resource gpu=0.5", "whole cards"),
        ("--resource cpus=2", "cannot name a resource"),
        ("--resource fpga=[a,a]", "given twice"),
        ("--label disk", "KEY=VALUE"),
        ("--label node=b", "--name"),
    ] {
        cluster.agent("a").command().words(flags).fails(2, cause);
    }
    cluster.agent("a").start();
    cluster.submit("", "true").succeeds();
}

#[test]
fn a_whole_node_task_waits_to_be_alone_and_holds_everything() {
    let cluster = Cluster::with_node("--cpus 4 --resource gpu=2 --resource licence=3");
    let gate = cluster.gate();
    cluster.submit("", &format!("echo started >> order; {gate}; echo ended >> order"));
    cluster.until_lines("order", 1);
    let whole = submit_with(&cluster, "whole_node = true", "echo whole >> order");
    assert_eq!(whole.state(), State::Pending);
    gate.open();
    whole.succeeds();
    assert_eq!(cluster.lines("order"), ["started", "ended", "whole"]);
    let words = "$MUSTER_CPUS $CUDA_VISIBLE_DEVICES $MUSTER_RESOURCE_LICENCE";
    assert_eq!(noted_together(&cluster, "whole_node = true", words, 1), ["4 0,1 3"]);
}

#[test]
fn pinned_tasks_have_cores_of_their_own_and_their_runners_are_free_again() {
    let allowed = rustix::thread::sched_getaffinity(None).unwrap();
    let cores = (0..rustix::thread::CpuSet::MAX_CPU).filter(|&core| allowed.is_set(core));
    let mut cores = Vec::from_iter(cores.take(2).map(|core| core.to_string()));
    if cores.len() < 2 {
        return skip("two cores");
    }
    cores.sort();
    let mut cluster = Cluster::without_nodes("");
    let launcher = cluster.sandbox.launcher().under(["taskset", "--cpu-list", &cores.join(",")]);
    cluster.add_node_by(launcher, &cluster.invite("agent"), "a", "--cpus 4");
    let own_cores = "$(grep Cpus_allowed_list /proc/self/status | cut -f 2)";
    assert_eq!(noted_together(&cluster, "pin = true", own_cores, 2), cores);
    assert_eq!(noted_together(&cluster, "", "$(nproc)", 4), ["2"; 4]);
}
