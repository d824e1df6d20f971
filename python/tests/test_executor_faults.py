"""Workers, clients and daemons that die, and strangers."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
from concurrent.futures import BrokenExecutor
from pathlib import Path

import muster
import pytest
from harness import PATIENCE, Gate, Site, children, is_alive, line_of, script
from muster import Executor, LocalCluster

NOBODY = 65534
CLIENT = """if True:
    import muster, os, sys, time
    with muster.Executor(1, muster.Client(sys.argv[1]), orphan_timeout=float(sys.argv[2])) as pool:
        worker = pool.submit(os.getpid).result()
        future = pool.submit(time.sleep, 600)
        print(pool.job.id, worker)
        future.result()
"""


def test_a_crash_fails_only_the_call_that_caused_it(cluster: LocalCluster) -> None:
    with Executor(2, cluster) as pool:
        futures = [pool.submit(lambda n: os._exit(9) if n == 700 else n, n) for n in range(1000)]
        with pytest.raises(muster.WorkerLost, match="failed with status 9"):
            futures.pop(700).result(PATIENCE)
        assert [future.result(PATIENCE) for future in futures] == [n for n in range(1000) if n != 700]


def test_a_call_has_its_retries(cluster: LocalCluster, gate: Gate) -> None:
    with Executor(1, cluster, retries=1) as pool:
        future = pool.submit(gate, 1)
        for tries in (1, 2):
            os.kill(gate.arrivals(tries)[-1], signal.SIGKILL)
        with pytest.raises(muster.WorkerLost, match="status 137"):
            future.result(PATIENCE)


def test_a_call_that_passes_the_memory_limit_says_so(cluster: LocalCluster, gate: Gate) -> None:
    with Executor(1, cluster, memory="128M") as pool, pytest.raises(muster.WorkerLost, match="out_of_memory"):
        pool.submit(lambda: len(gate(b"x" * (256 << 20)))).result(PATIENCE)


def test_an_evicted_call_runs_again(site: Site, gate: Gate) -> None:
    site.add_agent("node", 1)
    site.run("queue", "set", "default", "--evict")
    with Executor(1, site.client) as pool:
        future = pool.submit(gate, 1)
        gate.arrivals()
        site.client.submit("true", priority=1).wait(PATIENCE)
        gate.arrivals(2)
        gate.open()
        assert future.result(PATIENCE) == 1
    assert [attempt.state for attempt in next(pool.job.tasks()).attempts] == ["evicted", "succeeded"]


def test_a_call_moves_on_from_a_node_that_is_gone(site: Site, gate: Gate) -> None:
    site.add_agent("first", 1)
    with Executor(1, site.client) as pool:
        future = pool.submit(lambda: gate(os.environ["MUSTER_NODE"]))
        (worker,) = gate.arrivals()
        site.kill("first")
        os.kill(worker, signal.SIGKILL)
        site.run("node", "remove", "first", "--force")
        site.add_agent("second", 1)
        gate.open()
        assert future.result(PATIENCE) == "second"


def test_without_rerun_no_call_starts_twice(cluster: LocalCluster, gate: Gate) -> None:
    gate.open()
    with Executor(1, cluster, rerun=False) as pool:
        futures = [pool.submit(lambda n: os._exit(1) if gate(n) == 40 else n, n) for n in range(60)]
    assert [n for n, future in enumerate(futures) if future.exception()] == [40]
    assert len(gate.arrivals()) == 60


@pytest.mark.parametrize("victim", ["server", "agent", "step"])
def test_a_call_runs_once_through_the_death_of(site: Site, gate: Gate, victim: str) -> None:
    site.add_agent("node", 1)
    with Executor(1, site.client) as pool:
        future = pool.submit(gate, 1)
        (worker,) = gate.arrivals()
        if victim == "step":
            os.kill(step_of(worker), signal.SIGKILL)
        else:
            name = "s0" if victim == "server" else "node"
            site.kill(name)
            site.start(name, victim)
        gate.open()
        assert (future.result(PATIENCE), pool.submit(os.getpid).result(PATIENCE)) == (1, worker)
    assert gate.arrivals() == [worker]


def step_of(worker: int) -> int:
    """The process whose command line has the worker's own random name."""
    name = Path(f"/proc/{worker}/cmdline").read_bytes().split(b"\0")[-3]
    for line in Path("/proc").glob("[0-9]*/cmdline"):
        with contextlib.suppress(OSError):
            if line.read_bytes().endswith(b"connect\0%s\0" % name):
                return int(line.parent.name)
    raise AssertionError("the worker has no step")


def test_cancelling_the_job_breaks_the_executor(cluster: LocalCluster, gate: Gate) -> None:
    with Executor(1, cluster) as pool:
        futures = [pool.submit(gate, number) for number in range(3)]
        gate.arrivals()
        pool.job.cancel()
        assert all(isinstance(future.exception(PATIENCE), BrokenExecutor) for future in futures)
        with pytest.raises(muster.ExecutorBroken, match="cancelled"):
            pool.submit(int)


def test_workers_that_cannot_start_say_why(cluster: LocalCluster, tmp_path: Path) -> None:
    bare = tmp_path / "python"
    bare.write_text(f'#!/bin/sh\nexec "{sys.executable}" -I -S "$@"\n')
    bare.chmod(0o755)
    for python, cause in [(bare, "No module named 'muster'"), (Path("/no/python"), "/no/python")]:
        with Executor(2, cluster, python=python) as pool, pytest.raises(muster.ExecutorBroken, match=cause):
            pool.submit(int).result(PATIENCE)
        assert pool.job.info().done


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGINT])
def test_a_client_that_dies_leaves_no_workers(cluster: LocalCluster, ending: signal.Signals) -> None:
    with script(CLIENT, cluster.cluster_file, 600) as process:
        job, worker = map(int, line_of(process).split())
        process.send_signal(ending)
        assert cluster.job(job).wait(PATIENCE, check=False).state == "cancelled" and not is_alive(worker)


def test_ctrl_c_at_the_end_of_the_block_abandons_the_calls_too(cluster: LocalCluster) -> None:
    client = """if True:
        import contextlib, muster, sys, threading, time
        def tell_once_closed():
            with contextlib.suppress(RuntimeError):
                while pool.submit(int):
                    time.sleep(0.02)
            print(pool.job.id)
        try:
            with muster.Executor(1, muster.Client(sys.argv[1])) as pool:
                pool.submit(time.sleep, 600)
                threading.Thread(target=tell_once_closed).start()
        except KeyboardInterrupt:
            input()  # It lives on, as a notebook does.
    """
    with script(client, cluster.cluster_file) as process:
        job = cluster.job(int(line_of(process)))
        process.send_signal(signal.SIGINT)
        assert job.wait(PATIENCE, check=False).state == "cancelled"
        assert process.poll() is None


def test_workers_end_by_themselves_when_the_proxy_dies_too(
    cluster: LocalCluster, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setenv("TMPDIR", os.getcwd())
    with script(CLIENT, cluster.cluster_file, 5) as process:
        job, worker = map(int, line_of(process).split())
        (proxy,) = children(process.pid)
        os.kill(proxy, signal.SIGKILL)
        cluster.job(job).wait(PATIENCE)
        assert not is_alive(worker) and b"no client for 5 s" in cluster.job(job).logs(stderr=True)


def test_neither_end_has_a_socket_on_the_network(cluster: LocalCluster) -> None:
    def families() -> set[str]:
        found = set()
        for descriptor in map(int, os.listdir("/proc/self/fd")):
            with contextlib.suppress(OSError):
                held = socket.socket(fileno=descriptor)
                found.add(held.family.name)
                held.detach()
        return found

    with Executor(1, cluster) as pool:
        assert pool.submit(families).result(PATIENCE) == families() == {"AF_UNIX"}


def test_another_user_gets_no_step_in_a_worker(site: Site, tmp_path: Path) -> None:
    site.add_agent("node", 1)
    site.run("login", site.run("invite", "user", "eve", "--account", "nobody"))
    login = Path(os.environ["XDG_CONFIG_HOME"], "muster").rename(tmp_path / "eve")
    with Executor(1, site.client) as pool, muster.Client(login / "muster.cluster") as eve:
        pool.submit(int).result(PATIENCE)
        with pytest.raises(muster.Forbidden):
            eve._proxy.upgrade("/local/step", {"job": pool.job.id, "task": 0, "attempt": 1, "argv": ["true"]})


@pytest.mark.skipif(os.geteuid() != 0, reason="it takes root to be another account")
def test_a_worker_hangs_up_on_another_account(cluster: LocalCluster) -> None:
    text = f"""if True:
        import os, socket, sys
        os.setuid({NOBODY})
        stranger = socket.socket(socket.AF_UNIX)
        stranger.connect(chr(0) + sys.argv[1])
        print(stranger.recv(1))
    """
    with Executor(1, cluster) as pool:
        name = pool.submit(lambda: sys.argv[2]).result(PATIENCE)
        # Its own account would be waited for, to hand over its streams.
        line = [sys.executable, "-c", text, f"muster-worker-{name}-0-1"]
        assert subprocess.check_output(line, timeout=PATIENCE) == b"b''\n"
