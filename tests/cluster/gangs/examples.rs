//! The examples really train.

use std::{
    env,
    path::{Path, PathBuf},
};

use super::*;

/// Copies an example into the working folder.
fn fetch(example: &str, cluster: &Cluster) {
    for file in files_under(&Path::new(env!("CARGO_MANIFEST_DIR")).join("examples").join(example)) {
        cluster.write(file.file_name().unwrap().to_str().unwrap(), fs::read(&file).unwrap());
    }
}

#[track_caller]
fn assert_has_learnt(logs: &str) {
    let accuracy = logs.lines().find_map(|line| line.strip_prefix("accuracy ")?.parse::<f64>().ok());
    assert!(accuracy.is_some_and(|accuracy| accuracy > 0.85), "{logs}");
}

/// A `PATH` whose `python3` has PyTorch. Says that the test is skipped if none was named.
fn path_with_torch() -> Option<String> {
    let Some(python) = env::var_os("MUSTER_TORCH_PYTHON").map(PathBuf::from) else {
        skip("MUSTER_TORCH_PYTHON, the path of a python3 with PyTorch");
        return None;
    };
    Some(format!("{}:{}", python.parent()?.display(), env::var("PATH").unwrap()))
}

#[test]
fn the_parameter_server_trains_and_its_servers_are_stopped() {
    let mut cluster = Cluster::without_nodes("");
    ["a", "b"].iter().for_each(|name| cluster.add_node(name, "--cpus 0.6"));
    fetch("parameter-server", &cluster);
    let job = cluster.job_from(cluster.muster("submit job.toml"));
    assert_has_learnt(&job.succeeds().logs());
}

#[test]
fn pytorch_resumes_from_its_checkpoint_after_a_node_is_killed() {
    let Some(path) = path_with_torch() else { return };
    let mut cluster = cluster_of("--node-timeout 5s", &["a", "b", "c"], 1);
    fetch("pytorch", &cluster);
    let job = cluster.job_from(cluster.muster("submit job.toml").env("PATH", path));
    until("there is a checkpoint", || cluster.path(&format!("checkpoint-{job}.pt")).exists());
    let first = gang_of(&job).members.remove(0).node;
    kill_node(&mut cluster, &first);

    // Each stage gets the whole of a wait's patience.
    until("it has resumed", || gang_of(&job).attempt == 2 && job.logs().contains("starting"));
    (1..=10)
        .for_each(|tens| until("it trains", || job.state().is_final() || job.logs().lines().count() > tens));
    let logs = job.succeeds().logs();
    assert_contains(&logs, "with 2 members");
    assert!(!logs.contains("starting after epoch 0,"), "{logs}");
    assert_has_learnt(&logs);
    assert_eq!(gang_of(&job).cause.unwrap().failure.attempt.node, first);
}

#[test]
fn torchrun_needs_no_flags() {
    let Some(path) = path_with_torch() else { return };
    let cluster = cluster_of("", &["a", "b"], 1);
    let script = "import torch, torch.distributed as dist
dist.init_process_group('gloo')
total = torch.tensor(dist.get_rank() + 1)
dist.all_reduce(total)
print(total.item())";
    cluster.write("sum.py", script);
    let job =
        cluster.job_from(cluster.muster("submit --gang --count 2 -- torchrun sum.py").env("PATH", path));
    assert_eq!(job.succeeds().logs(), "3\n3\n");
}
