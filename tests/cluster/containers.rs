//! Tasks in containers, through real runtimes and an image that is built here from a static BusyBox.

use std::{
    env, fs,
    os::unix::fs::{MetadataExt, PermissionsExt, chown, symlink},
    path::Path,
};

use crate::harness::*;

const NOBODY: u32 = 65_534;

/// A node `a` whose agent is not root, with the name of an image that it can run.
struct Bench {
    cluster: Cluster,
    image: String,
    runtime: Invocation,
}

impl Bench {
    fn new(runtime: &str) -> Option<Self> {
        let named = env::var_os("MUSTER_APPTAINER").filter(|_| runtime == "apptainer").map(Into::into);
        let (Some(program), Some(busybox)) = (named.or_else(|| on_path(runtime)), on_path("busybox")) else {
            skip(&format!("{runtime} and a static busybox"));
            return None;
        };
        let mut cluster = Cluster::without_nodes("");
        let root = build_root(&cluster, &busybox);
        let path = format!("{}:/usr/bin:/usr/sbin:/bin", program.parent()?.display());
        let mut launcher =
            cluster.sandbox.launcher().program(cluster.sandbox.copy_binary()).env("PATH", path);
        // Podman 4 takes 20 seconds longer over each container if the path of its state is long.
        let [home, state] = ["home-host", "r"].map(|name| cluster.sandbox.folder(name));
        fs::set_permissions(&state, fs::Permissions::from_mode(0o700)).unwrap();
        launcher = launcher.env("XDG_RUNTIME_DIR", &state);
        if is_root() {
            for folder in [&home, &state] {
                chown(folder, Some(NOBODY), Some(NOBODY)).unwrap();
            }
            launcher = launcher.under(["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]);
        }
        // Debian's crun refuses a machine that has both versions of cgroups.
        if on_path("runc").is_some() {
            cluster.write("containers.conf", "[engine]\nruntime = 'runc'\n");
            launcher = launcher.env("CONTAINERS_CONF", cluster.path("containers.conf"));
        }
        let tool = launcher.clone().program(program);
        let image = if runtime == "podman" {
            cluster.sandbox.tool("tar").args(["-cf", "root.tar", "-C", &root, "."]).succeeds();
            tool.clone()
                .words("import --quiet --change ENV=PATH=/bin:/own root.tar localhost/busybox")
                .succeeds();
            // This ends the process that Podman has left, so that a task has to start its own.
            tool.clone().words("system migrate").succeeds();
            "localhost/busybox".into()
        } else {
            root
        };
        cluster.add_node_by(
            launcher,
            &cluster.invite("agent"),
            "a",
            &format!("--cpus 4 --containers {runtime}"),
        );
        Some(Self { cluster, image, runtime: tool })
    }

    fn submit(&self, flags: &str, script: &str) -> Job {
        self.cluster.submit(&format!("--image {} {flags}", self.image), script)
    }
}

fn build_root(cluster: &Cluster, busybox: &Path) -> String {
    let root = cluster.sandbox.folder("image");
    for folder in ["bin", "tmp", "etc"] {
        fs::create_dir(root.join(folder)).unwrap();
    }
    cluster.sandbox.tool("install").arg(busybox).arg(root.join("bin/busybox")).succeeds();
    for program in ["sh", "cat", "sleep", "grep", "touch", "printf", "tail"] {
        symlink("busybox", root.join("bin").join(program)).unwrap();
    }
    fs::write(root.join("inside"), "in the image\n").unwrap();
    root.to_str().unwrap().into()
}

fn runs_as_it_would_outside(bench: &Bench) {
    let cluster = &bench.cluster;
    let script = r#"cat /inside; printf '[%s]' "$@" "$LINES" "$ODD" "$MUSTER_TASK" "$PWD" "$PYTHONPATH" "$VIRTUAL_ENV"
        grep -E '^(CapEff|NoNewPrivs|Cpus_allowed_list)' /proc/self/status >&2; touch made; exit 7"#;
    let submit = cluster.muster("submit --pin --env PYTHONPATH=/given --image").arg(&bench.image);
    let submit = submit.env("LINES", "a\nb").env("ODD", " $(x) '\",=#").env("VIRTUAL_ENV", "/inherited");
    let job = cluster.job_from(submit.script(script).args(["sh", "", "--rm", "$HOME `x`"]));
    job.muster("wait").exits(1);
    let (errors, work) = (job.muster("logs --stderr").succeeds(), cluster.sandbox.folder("work"));
    assert_eq!(job.attempts().pop().unwrap().exit_code, Some(7), "{errors}");
    let expected =
        format!("in the image\n[][--rm][$HOME `x`][a\nb][ $(x) '\",=#][0][{}][/given][]", work.display());
    assert_eq!(job.logs(), expected);
    let [capabilities, privileges, cores] = Vec::from_iter(errors.lines()).try_into().expect(&errors);
    assert_eq!([capabilities, privileges], ["CapEff:\t0000000000000000", "NoNewPrivs:\t1"]);
    assert!(!cores.contains([',', '-']), "{cores}");
    let owner = fs::metadata(work.join("made")).unwrap().uid();
    assert_eq!(owner, fs::metadata(cluster.sandbox.folder("home-host")).unwrap().uid());
}

fn is_stopped_and_limited_as_it_would_be_outside(bench: &Bench) {
    let cluster = &bench.cluster;
    let polite = "trap 'cat $MUSTER_REASON_FILE >> heard' USR1; echo $$ >> pids; until [ -s heard ]; do sleep 0.1; done; sleep 1";
    let stubborn = "trap '' TERM; sleep 600 & echo $! >> pids; wait";
    let jobs = [bench.submit("--signal USR1 --grace 1m", polite), bench.submit("--grace 0s", stubborn)];
    let pids: [Pid; 2] = cluster.until_pids("pids");
    jobs[1].muster("exec").script("true").fails(1, "it has an `image`");
    jobs.iter().for_each(Job::cancel);
    for job in &jobs {
        job.ends(State::Cancelled);
    }
    assert_eq!(cluster.lines("heard"), ["cancelled"]);
    assert!(!pids.iter().any(|pid| pid.is_alive()));

    // The runtime alone has more than this.
    bench.submit("--memory 16M", "sleep 600 & echo $! > left; sleep 0.3").succeeds();
    assert!(!cluster.until_pids::<1>("left")[0].is_alive());
    let greedy = bench.submit("--memory 32M", "tail /dev/zero");
    assert_eq!(greedy.ends(State::Failed).attempt_states(), [AttemptState::OutOfMemory]);
}

#[test]
fn podman_runs_a_task_as_it_would_run_outside_and_leaves_nothing() {
    let Some(bench) = Bench::new("podman") else { return };
    runs_as_it_would_outside(&bench);
    is_stopped_and_limited_as_it_would_be_outside(&bench);
    assert_eq!(bench.submit("--count 8", "echo $PATH").succeeds().logs(), "/bin:/own\n".repeat(8));
    let name = |pid: &Pid| fs::read_to_string(pid.path("comm")).unwrap_or_default();
    let left = Vec::from_iter(bench.cluster.sandbox.processes().iter().map(name));
    assert!(
        !left.iter().any(|name| ["podman", "conmon", "catatonit"].iter().any(|it| name.contains(it))),
        "{left:?}"
    );
    assert_eq!(bench.runtime.clone().words("ps --all --quiet").succeeds(), "");

    let missing = bench.cluster.submit("--image docker-archive:/no/such.tar", "true");
    assert_contains(&missing.ends(State::Failed).muster("logs --stderr").succeeds(), "/no/such.tar");
}

#[test]
fn apptainer_runs_a_task_as_it_would_run_outside() {
    let Some(bench) = Bench::new("apptainer") else { return };
    runs_as_it_would_outside(&bench);
    is_stopped_and_limited_as_it_would_be_outside(&bench);
}

#[test]
fn a_task_waits_for_a_node_that_can_run_its_image() {
    let cluster = Cluster::with_node("--containers none");
    assert_contains(
        &cluster.submit("--image localhost/a", "true").why().reason,
        "1 node (no container runtime",
    );
    assert_contains(&cluster.submit("--image /images/a.sif", "true").why().reason, "1 node (no Apptainer");
}

#[test]
fn the_server_refuses_an_image_that_could_pass_for_a_flag() {
    let cluster = Cluster::without_nodes("");
    let http = cluster.http().bearing(&cluster.token()).header("Content-Type: application/json");
    for image in ["--privileged", "-v", "a --privileged", ""] {
        let spec = serde_json::json!({"groups": {"a": {"command": "true", "image": image}}});
        let (status, body) = http.call("POST /v1/jobs", &spec.to_string());
        assert_eq!(status, 400);
        assert_contains(&body.to_string(), "cannot name an image");
    }
}
