//! What a stranger's task can do on a volunteer's machine. It is aimed only at what the test has made.

mod caps;

use std::{
    fs,
    net::{TcpListener, UdpSocket},
    os::{
        linux::net::SocketAddrExt,
        unix::{
            fs::{PermissionsExt, chown},
            net::{SocketAddr, UnixDatagram, UnixListener},
        },
    },
    path::{Path, PathBuf},
    thread,
};

use rustix::pty::{OpenptFlags, openpt, ptsname, unlockpt};
use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};
use serde_json::json;

use crate::harness::*;

const PYTHON: &str = "/usr/bin/python3";
const AS_NOBODY: [&str; 4] = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"];

/// Gives a file to the account that volunteers' tasks have, so that only the sandbox can protect it.
fn hand_over(path: &Path) {
    fs::set_permissions(path, fs::Permissions::from_mode(0o700)).unwrap();
    if is_root() {
        chown(path, Some(65_534), Some(65_534)).unwrap();
    }
}

/// `command` as the account that volunteers' tasks have.
fn unprivileged(command: Invocation) -> Invocation {
    if is_root() { command.under(AS_NOBODY) } else { command }
}

/// Starts a volunteer's agent, which takes a task for each cpu at once.
fn volunteer(cluster: &Cluster, launcher: Invocation, data: &Path, flags: &str) -> Daemon {
    let flags = format!("--name v --join {} {flags}", cluster.invite("volunteer val"));
    Daemon::create(launcher.arg("agent"), data.into(), &flags)
}

/// One server and a volunteer with these flags, unless this kernel has no sandbox.
fn with_volunteer(flags: &str) -> Option<(Cluster, Daemon)> {
    let cluster = Cluster::without_nodes("");
    let agent = volunteer(&cluster, cluster.sandbox.launcher(), &cluster.sandbox.folder("v"), flags);
    once_connected(agent).map(|agent| (cluster, agent))
}

fn once_connected(mut agent: Daemon) -> Option<Daemon> {
    until("the volunteer has connected, or given up", || {
        !agent.process().is_running() || agent.log().contains("is connected")
    });
    if agent.process().is_running() {
        return Some(agent);
    }
    assert_contains(&agent.log(), "lacks Landlock");
    skip("Landlock of version 6");
    None
}

fn python(cluster: &Cluster, flags: &str, program: &str, argument: &str) -> Job {
    cluster.job_from(
        cluster
            .muster("submit --volunteers --quorum 1")
            .words(flags)
            .args(["--", PYTHON, "-c", program, argument]),
    )
}

/// Waits for a running task to make a file of that name, and returns its folder.
fn folder_with(cluster: &Cluster, name: &str) -> PathBuf {
    let files = || ["v", "tmp"].into_iter().flat_map(|parent| files_under(&cluster.sandbox.folder(parent)));
    eventually("the task has made its file", || {
        Some(files().find(|file| file.ends_with(name))?.parent()?.into())
    })
}

/// What `reach.py` reaches on a volunteer with these flags, which has the same account as its tasks.
fn reached(flags: &str) -> Option<Vec<String>> {
    let cluster = Cluster::without_nodes("");
    let (home, data) = (cluster.sandbox.folder("home-host"), cluster.sandbox.folder("v"));
    let [letter, unix, datagram, device] =
        ["letter", "unix", "datagram", "device"].map(|name| home.join(name));
    let (tcp, udp) = (TcpListener::bind("127.0.0.1:0").unwrap(), UdpSocket::bind("127.0.0.1:0").unwrap());
    let abstract_name = SocketAddr::from_abstract_name(unix.to_str().unwrap()).unwrap();
    let _streams = [UnixListener::bind(&unix).unwrap(), UnixListener::bind_addr(&abstract_name).unwrap()];
    let _datagrams = UnixDatagram::bind(&datagram).unwrap();
    let pty = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
    let terminal = unlockpt(&pty).and_then(|()| ptsname(&pty, [])).unwrap().into_string().unwrap();
    [&letter, &device].iter().for_each(|file| fs::write(file, "private").unwrap());
    [&*letter, &unix, &datagram, &device, &data, terminal.as_ref()].into_iter().for_each(hand_over);
    let bystander = unprivileged(cluster.sandbox.tool("sleep").arg("600")).spawn();

    let leaky = ["sh", "-c", r#"exec "$@" 7< /dev/null"#, "sh"];
    let launcher =
        unprivileged(cluster.sandbox.launcher().program(cluster.sandbox.copy_binary())).under(leaky);
    let flags = format!("--cpus 2 --resource widget=[{}] {flags}", device.display());
    let mut agent = once_connected(volunteer(&cluster, launcher, &data, &flags))?;
    cluster.submit("--volunteers --quorum 1", "touch work; sleep 600");
    let things = json!({
        "tcp": tcp.local_addr().unwrap().port(), "udp": udp.local_addr().unwrap().port(), "unix": unix,
        "datagram": datagram, "letter": letter, "device": device, "terminal": terminal, "sibling": folder_with(&cluster, "work"),
        "token": data.join("muster.token"), "agent": agent.process().pid().0, "bystander": bystander.pid().0,
    });
    let job = python(&cluster, "", include_str!("reach.py"), &things.to_string());
    let reached = job.succeeds().logs().lines().map(String::from).collect();

    let granted =
        cluster.submit("--volunteers --quorum 1 --resource widget=1", "cat $MUSTER_RESOURCE_WIDGET");
    assert_eq!(granted.succeeds().logs(), "private");
    Some(reached)
}

#[test]
fn a_task_reaches_nothing_of_its_hosts() {
    let Some(in_sandbox) = reached("") else { return };
    assert_eq!(in_sandbox, [""; 0]);
    // Each try does work where nothing stops it, but for those that a machine may forbid by itself.
    let mut without = reached("--no-sandbox").unwrap();
    without.retain(|name| !["io_uring", "tracing", "namespace"].contains(&name.as_str()));
    assert_eq!(without.len(), 26, "{without:?}");
}

#[test]
fn ordinary_programs_work_each_in_a_new_runner_and_never_as_root() {
    let Some((cluster, _agent)) = with_volunteer("--cpus 1") else { return };
    let job = python(&cluster, "", include_str!("ordinary.py"), "");
    job.muster("wait").succeeds();
    assert_eq!(job.logs(), "fine\n");
    let runners = cluster.submit("--volunteers --quorum 1 --count 3", "echo $PPID").succeeds().logs();
    assert_eq!(std::collections::BTreeSet::from_iter(runners.lines()).len(), 3);

    let missing =
        cluster.job_from(cluster.muster("submit --volunteers --quorum 1 -- /usr/bin/no-such-program"));
    until("it has failed", || missing.attempts().first().is_some_and(|it| it.exit_code == Some(127)));
}

#[test]
fn a_data_folder_among_the_systems_files_stays_out_of_sight() {
    if !is_root() {
        return skip("root, to mount a folder");
    }
    let cluster = Cluster::without_nodes("");
    let opt = cluster.sandbox.folder("opt");
    fs::write(opt.join("tool"), "public").unwrap();
    let mount =
        ["unshare", "--mount", "sh", "-c", r#"mount --bind "$0" /opt && exec "$@""#, opt.to_str().unwrap()];
    let launcher =
        unprivileged(cluster.sandbox.launcher().program(cluster.sandbox.copy_binary()).under(mount));
    let Some(_agent) = once_connected(volunteer(&cluster, launcher, "/opt/muster".as_ref(), "")) else {
        return;
    };
    let job =
        cluster.submit("--volunteers --quorum 1", "cat /opt/tool; cat /opt/muster/muster.token 2>&1; true");
    assert_eq!(job.succeeds().logs(), "publiccat: /opt/muster/muster.token: Permission denied\n");
}

#[test]
fn without_landlock_the_agent_refuses_to_start_until_its_owner_opts_out() {
    const LANDLOCK_CREATE_RULESET: i64 = 444;
    const ENOSYS: u32 = 38;
    let cluster = Cluster::without_nodes("");
    // To this thread and all that it starts, the kernel has no Landlock.
    let on_an_old_kernel = || {
        let (rules, machine) =
            ([(LANDLOCK_CREATE_RULESET, Vec::new())].into(), std::env::consts::ARCH.try_into().unwrap());
        let filter =
            SeccompFilter::new(rules, SeccompAction::Allow, SeccompAction::Errno(ENOSYS), machine).unwrap();
        seccompiler::apply_filter(&BpfProgram::try_from(filter).unwrap()).unwrap();
        let mut agent = volunteer(&cluster, cluster.sandbox.launcher(), &cluster.sandbox.folder("v"), "");
        let complaint = agent.exits(1);
        assert!(complaint.contains("lacks Landlock") && complaint.contains("--no-sandbox"), "{complaint}");
        agent.start_with(|agent| agent.arg("--no-sandbox"));
        assert_ne!(cluster.submit("--volunteers --quorum 1", "id -u").succeeds().logs(), "0\n");
    };
    thread::scope(|scope| scope.spawn(on_an_old_kernel).join().unwrap());
}
