//! How a gang starts, and what its members are told.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::TcpListener,
};

use muster_model::gang::member::Table;

use super::*;

fn tables(job: &Job) -> Vec<Table> {
    job.logs().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn variables(text: &str) -> BTreeMap<&str, &str> {
    text.lines().filter_map(|line| line.split_once('=')).collect()
}

/// Members register last rank first, and one of them twice.
#[test]
fn all_get_one_table_with_ids_in_rank_order_however_they_arrive() {
    let cluster = two_nodes();
    let script = "command = '''[ $MUSTER_RANK = 3 ] || muster kv get in-$((MUSTER_RANK + 1))
        muster register --timeout 0s > /dev/null 2>&1; muster kv put in-$MUSTER_RANK ''; muster register '''";
    let job = cluster.submit_file(&format!(
        "kind = 'gang'
        [groups.both]\n{script}\nroles = ['worker', 'server']
        [groups.worker]\n{script}
        [groups.server]\n{script}
        [groups.watcher]\n{script}\nroles = []"
    ));
    let tables = tables(job.succeeds());
    assert_eq!(Vec::from_iter(tables.iter().map(|table| table.rank)), [0, 1, 2, 3]);
    assert!(
        tables.iter().all(|table| table.members == tables[0].members && table.totals == tables[0].totals)
    );
    let Table { totals, members, .. } = &tables[0];
    assert_eq!(*totals, [("server".into(), 2), ("worker".into(), 2)].into());
    let ids = |role| Vec::from_iter(members.iter().map(|member| member.roles.get(role).copied()));
    assert_eq!(ids("worker"), [Some(0), Some(1), None, None]);
    assert_eq!(ids("server"), [Some(0), None, Some(1), None]);
    let nodes = job.attempts().into_iter().map(|attempt| attempt.node);
    assert!(members.iter().map(|member| member.node.clone()).eq(nodes));
}

#[test]
fn registration_waits_for_every_member() {
    let cluster = two_nodes();
    let script = "if [ $MUSTER_RANK = 0 ]; then
        muster register --timeout 0s; muster register --timeout 0s; muster kv put tried ''
        else muster kv get tried; fi; muster register > /dev/null";
    let job = cluster.submit("--gang --count 3", script);
    assert_eq!(stderr_of(job.succeeds()).matches("registration timed out; missing: ranks 1, 2").count(), 2);
}

#[test]
fn ports_are_free_and_differ_between_members_jobs_and_attempts_on_one_machine() {
    let cluster = cluster_of("", &["a", "b"], 4);
    let gate = cluster.gate();
    let script = format!(
        "echo $MUSTER_HOST:$MUSTER_PORT >> ports; [ $RANK != 0 ] || echo $MASTER_ADDR:$MASTER_PORT >> ports
        muster barrier && {gate} && [ $MUSTER_ATTEMPT = 2 ]"
    );
    let jobs = [(); 2].map(|()| cluster.submit("--gang --count 4 --per-node 2 --restarts 1", &script));
    let listeners = Vec::from_iter(cluster.until_lines("ports", 10).iter().map(TcpListener::bind));
    assert!(listeners.iter().all(Result::is_ok), "{listeners:?}");
    let shown = gang_of(&jobs[0]).members.remove(3);
    assert!(cluster.lines("ports").contains(&format!("{}:{}", shown.host.unwrap(), shown.port.unwrap())));
    gate.open();
    jobs.iter().for_each(|job| _ = job.succeeds());
    assert_eq!(BTreeSet::from_iter(cluster.lines("ports")).len(), 20);
}

#[test]
fn members_get_the_variables_of_pytorch_torchrun_and_jax() {
    let mut cluster = Cluster::without_nodes("");
    cluster.add_node("a", "--cpus 2 --host first.example");
    cluster.add_node("b", "--cpus 2 --host second.example");
    let submit = cluster.muster("submit --gang --count 4 --restarts 3 -- env");
    let stale =
        submit.env("RANK", "9").env("TORCHELASTIC_USE_AGENT_STORE", "True").env("OMP_NUM_THREADS", "7");
    let job = cluster.job_from(stale);
    let [first, last] = [0, 3].map(|task| job.succeeds().muster(&format!("logs --task {task}")).succeeds());
    assert_eq!(last.lines().filter(|line| line.starts_with("RANK=")).count(), 1);
    let (first, last) = (variables(&first), variables(&last));
    let (host, port) = (first["MUSTER_HOST"], first["MASTER_PORT"]);
    assert_eq!(BTreeSet::from([host, last["MUSTER_HOST"]]), ["first.example", "second.example"].into());
    let expected = format!(
        "MUSTER_RANK=3 MUSTER_SIZE=4 RANK=3 WORLD_SIZE=4 MASTER_ADDR={host} MASTER_PORT={port} LOCAL_RANK=1
        LOCAL_WORLD_SIZE=2 GROUP_RANK=1 GROUP_WORLD_SIZE=2 ROLE_NAME=main ROLE_RANK=3 ROLE_WORLD_SIZE=4
        TORCHELASTIC_RUN_ID={job} TORCHELASTIC_RESTART_COUNT=0 TORCHELASTIC_MAX_RESTARTS=3
        TORCHELASTIC_USE_AGENT_STORE=False TORCH_NCCL_ASYNC_ERROR_HANDLING=1 OMP_NUM_THREADS=7 PET_NNODES=4
        PET_NODE_RANK=3 PET_NPROC_PER_NODE=1 PET_MASTER_ADDR={host} PET_MASTER_PORT={port}
        JAX_COORDINATOR_ADDRESS={host}:{port} JAX_NUM_PROCESSES=4 JAX_PROCESS_ID=3"
    );
    for (name, value) in expected.split_whitespace().filter_map(|pair| pair.split_once('=')) {
        assert_eq!(last.get(name), Some(&value), "{name}");
    }
}

#[test]
fn local_rank_names_a_card_that_the_member_can_see() {
    let cluster = Cluster::with_node("--cpus 2 --resource gpu=2");
    let script =
        "echo $CUDA_VISIBLE_DEVICES $LOCAL_RANK/$LOCAL_WORLD_SIZE $MUSTER_LOCAL_RANK/$MUSTER_LOCAL_SIZE";
    assert_eq!(
        cluster.submit("--gang --count 2 --resource gpu=1", script).succeeds().logs(),
        "0 0/1 0/2\n1 0/1 1/2\n"
    );
}

#[test]
fn a_job_submitted_by_a_member_has_none_of_its_variables() {
    let cluster = Cluster::with_node("--cpus 2");
    let job = cluster.submit("--gang --env TORCH_NCCL_ASYNC_ERROR_HANDLING=0", "muster run -- env");
    let text = job.succeeds().logs();
    let is_of_gang = |name: &&str| {
        ["RANK", "SIZE", "MASTER", "TORCH", "PET_", "JAX", "OMP", "GANG"].iter().any(|it| name.contains(it))
    };
    assert_eq!(
        Vec::from_iter(variables(&text).into_keys().filter(is_of_gang)),
        ["TORCH_NCCL_ASYNC_ERROR_HANDLING"]
    );
}

#[test]
fn members_on_other_machines_are_given_the_addresses_that_reach_them() {
    let Some((mut cluster, mut network, _)) = Network::with_three_servers("") else { return };
    for name in ["a", "b"] {
        let launcher = network.add_host().runs(cluster.sandbox.launcher());
        cluster.add_node_by(launcher, &cluster.invite("agent"), name, "--cpus 1");
    }
    let job =
        cluster.submit("--gang --count 2", "ip -o address | grep -q \" $MUSTER_HOST/\" && muster register");
    let members = tables(job.succeeds()).remove(0).members;
    assert_ne!(members[0].host, members[1].host);
}

#[test]
fn two_gangs_that_each_need_most_of_the_cluster_run_one_after_the_other() {
    let cluster = two_nodes();
    let gate = cluster.gate();
    let filler = cluster.submit("--count 2", &format!("echo >> filling; {gate}"));
    cluster.until_lines("filling", 2);
    let script = "echo $MUSTER_JOB >> started; muster barrier";
    let gangs = [(); 2].map(|()| cluster.submit("--gang --count 3", script));
    assert!(gangs.iter().all(|gang| gang.detail().summary.tasks.pending == 3));
    gate.open();
    gangs.iter().chain([&filler]).for_each(|job| _ = job.succeeds());
    let started = cluster.lines("started");
    assert_eq!(Vec::from_iter(started.chunk_by(|one, next| one == next).map(<[_]>::len)), [3, 3]);
}

#[test]
fn no_member_starts_while_one_node_cannot() {
    let mut cluster = two_nodes();
    cluster.agent("b").signal(Signal::STOP);
    let job = cluster.submit("--gang --count 2 --per-node 1", "echo >> started");
    until("the gang is placed", || gang_of(&job).attempt == 1);
    // Node `a` takes its orders in order, so by now it has had the gang's.
    cluster.submit("--requires node=a", "true").succeeds();
    job.cancel();
    cluster.agent("b").signal(Signal::CONT);
    job.ends(State::Cancelled);
    assert!(cluster.lines("started").is_empty());
}
