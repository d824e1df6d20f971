"""The proxy's life, who may call it, and what it does for its caller."""

import signal
import stat
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import muster
import pytest
from harness import PATIENCE, Site, children, is_alive, line_of, script, until
from muster import LocalCluster


def test_a_missing_cluster_file_is_named() -> None:
    with pytest.raises(muster.Invalid, match="cannot read the cluster file .*muster.cluster"):
        muster.Client()


def test_a_cluster_that_does_not_answer_is_unreachable(site: Site) -> None:
    site.kill("s0")
    try:
        with (
            muster.Client(site.cluster_file, connect_timeout=0.1) as client,
            pytest.raises(muster.Unreachable),
        ):
            client.submit("true")
    finally:
        site.start("s0", "server")


def test_the_socket_is_private_and_goes_with_the_client(
    cluster: LocalCluster, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    deep = tmp_path / ("long" * 40)
    deep.mkdir()
    monkeypatch.setenv("TMPDIR", str(deep))
    with muster.Client(cluster.cluster_file) as client:
        (folder,) = deep.iterdir()
        assert stat.S_IMODE(folder.stat().st_mode) == 0o700
        job = client.submit("true")
    assert list(deep.iterdir()) == []
    with pytest.raises(muster.Closed):
        job.info()


def test_a_local_cluster_and_its_tasks_go_with_a_process_that_is_killed() -> None:
    text = """if True:
        import muster
        cluster = muster.LocalCluster()
        print(cluster.cluster_file.parent)
        print(int(next(cluster.submit("echo $$; exec sleep 600").follow())))
        input()
    """
    with script(text) as process:
        folder, task = Path(line_of(process)), int(line_of(process))
        (proxy,) = children(process.pid)
        assert folder.parent == Path(tempfile.gettempdir()) and is_alive(task)
        process.send_signal(signal.SIGKILL)
        until(lambda: not (is_alive(proxy) or is_alive(task) or folder.exists()))


def test_a_forked_process_shares_the_proxy_and_does_not_end_it(cluster: LocalCluster) -> None:
    text = """if True:
        import muster, os, sys
        client = muster.Client(sys.argv[1])
        job = client.submit("true")
        is_child = os.fork() == 0
        ids = {job.info().id for _ in range(50)}
        if is_child:
            sys.exit(ids != {job.id})
        print(os.wait()[1], job.wait().state)
    """
    with script(text, cluster.cluster_file) as process:
        assert line_of(process) == "0 succeeded"


def test_an_answer_that_is_not_json_is_streamed_whole(site: Site) -> None:
    _, backup = site.client._proxy.exchange("GET", "/v1/cluster/backup", None, {})
    Path("backup").write_bytes(backup)
    site.start("restored", "server", "--restore=backup", "--listen=127.0.0.1:0")
    until(Path("restored/muster.cluster").exists)


def test_calls_outlive_the_leader_and_take_effect_once(site: Site) -> None:
    site.add_server("s1")
    site.add_server("s2")
    site.add_agent("node", 1)
    client = site.client
    held = client.submit("true", hold=True)
    spec = {"hold": True, "groups": {"main": {"command": "true"}}}
    with ThreadPoolExecutor(5) as threads:
        waiting = threads.submit(held.wait, PATIENCE)
        answers = [threads.submit(client.call, "POST", "/v1/jobs", spec) for _ in range(100)]
        answers[10].result()
        site.kill(site.leader())
        ids = [answer.result()["id"] for answer in answers]
        assert sorted([held.id, *ids]) == [job.id for job in client.jobs()]
        held.release()
        assert waiting.result().state == "succeeded"


def test_a_task_is_a_client_with_its_owners_rights(cluster: LocalCluster) -> None:
    inner = "import muster; job = muster.Client().submit('echo inner'); job.wait(); print(job.logs())"
    job = cluster.submit([sys.executable, "-c", inner])
    job.wait(PATIENCE)
    assert job.logs() == b"b'inner\\n'\n"
