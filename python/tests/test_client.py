"""Jobs and reservations."""

import os
import pickle
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import muster
import pytest
from harness import PATIENCE, Site, command, until
from muster import LocalCluster


def output_of(job: muster.Job) -> bytes:
    job.wait(PATIENCE)
    return job.logs()


def test_an_array_runs_and_is_shown(cluster: LocalCluster) -> None:
    job = cluster.submit(
        "echo $MUSTER_TASK; echo no >&2",
        array=range(1, 8, 3),
        name="three",
        cpus=0.5,
        memory="64M",
        time=timedelta(minutes=5),
        requires={"disk": "ssd"},
        priority=-1,
    )
    summary = job.wait(PATIENCE)
    assert (summary.state, summary.name, summary.priority, summary.tasks.total) == (
        "succeeded",
        "three",
        -1,
        3,
    )
    assert summary.finished and summary.submitted <= summary.finished <= datetime.now(UTC)
    assert (job.logs(), job.logs(task=4), job.logs(task=4, stderr=True)) == (b"1\n4\n7\n", b"4\n", b"no\n")
    assert [(task.index, task.attempts[0].exit_code) for task in job.tasks()] == [(1, 0), (4, 0), (7, 0)]
    (group,) = job.info().groups
    assert (group.cpus, group.memory, group.time, group.requires) == (0.5, 64 << 20, 300, {"disk": "ssd"})
    assert summary in cluster.jobs(all=True) and job.id not in [job.id for job in cluster.jobs()]


def test_tasks_get_the_folder_and_environment_of_the_moment(
    cluster: LocalCluster, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setenv("LATE", "set")
    monkeypatch.setenv("MUSTER_TOKEN", "stays behind")
    (tmp_path / "below").mkdir()
    Path("lines").write_bytes(b"\xef\xbb\xbfa\r\nb\r\n")
    show = "echo $(pwd) $LATE $GIVEN $MUSTER_TOKEN $MUSTER_ENTRY"
    job = cluster.submit(show, env={"GIVEN": "a=b,c"}, cwd="below", each_line="lines")
    assert output_of(job).decode() == f"{tmp_path}/below set a=b,c a\n{tmp_path}/below set a=b,c b\n"


def test_arguments_and_output_are_any_bytes(cluster: LocalCluster) -> None:
    words: list[str | bytes] = ["", "a b", "${X}", "--count", "é", b"\xff", os.fsdecode(b"\xfe")]
    assert (
        output_of(cluster.submit(["printf", "%s|", *words]))
        == "|a b|${X}|--count|é|".encode() + b"\xff|\xfe|"
    )


def test_files_and_specs_are_jobs_too(cluster: LocalCluster) -> None:
    Path("-job.toml").write_text("name = 'old'\n[groups.a]\ncommand = 'echo one > made'\n")
    first = cluster.submit_file("-job.toml", name="new", hold=True)
    group = {"command": ["cat", Path("made")], "array": range(2), "time": timedelta(hours=1)}
    second = cluster.submit_spec({"after": [first.id], "groups": {"b": group}})
    third = cluster.submit("true", after=[first, second])
    assert (first.info().name, first.info().held, third.info().after) == ("new", True, [first.id, second.id])
    first.release()
    assert output_of(second) == b"one\none\n"


def test_inputs_go_along_and_outputs_are_fetched(cluster: LocalCluster) -> None:
    for task in range(2):
        Path(f"in-{task}").write_text(f"text {task}")
    job = cluster.submit("tr a-z A-Z < in-$MUSTER_TASK > out", count=2, inputs=["in-{task}"], outputs=["out"])
    assert job.fetch("all") == muster.views.Fetched(files=2, bytes=12)
    assert [Path(f"all/main/{task}/out").read_text() for task in range(2)] == ["TEXT 0", "TEXT 1"]
    assert job.fetch(task=1).files == 1 and not Path("main/0").exists() and not Path("out").exists()
    with pytest.raises(muster.Invalid, match="absent"):
        cluster.submit("true", inputs=["absent"])


def test_some_outputs_are_not_passed_off_as_all(cluster: LocalCluster) -> None:
    job = cluster.submit("touch out; exit $MUSTER_TASK", count=2, outputs=["out"])
    with pytest.raises(muster.JobFailed):
        job.fetch()
    assert job.fetch(partial=True).files == 1


def test_a_key_finds_the_first_job(cluster: LocalCluster) -> None:
    first, again, other = (cluster.submit("true", key=key).id for key in ("é 1", "é 1", "é 2"))
    assert first == again != other


@pytest.mark.parametrize(
    ("options", "flags"),
    [
        ({"count": 0}, "--count=0"),
        ({"memory": "4X"}, "--memory=4X"),
        ({"resources": {"gpus": 1}}, "--resource=gpus=1"),
        ({"each_line": "/no/such"}, "--each-line=/no/such"),
        ({"restarts": 1}, "--restarts=1"),
        ({"retrys": 1}, "--retrys=1"),
        ({"queue": "none"}, "--queue=none"),
    ],
)
def test_mistakes_are_worded_as_by_the_command(
    cluster: LocalCluster, options: dict[str, Any], flags: str
) -> None:
    with pytest.raises(muster.Error) as raised:
        cluster.submit(["true"], **options)
    said = command(cluster.cluster_file, "submit", flags, "--", "true").stderr
    assert (
        len(str(raised.value)) > 10
        and said.split()[1:][: len(str(raised.value).split())] == str(raised.value).split()
    )
    assert "--help" not in str(raised.value)


def test_a_mistake_in_a_file_or_a_spec_shows_its_line(cluster: LocalCluster) -> None:
    Path("job.toml").write_text("[groups.a]\ncommand = 'true'\nretrys = 2\n")
    with pytest.raises(muster.Invalid) as raised:
        cluster.submit_file("job.toml")
    assert f"error: {raised.value}\n" == command(cluster.cluster_file, "submit", "job.toml").stderr
    with pytest.raises(ValueError, match=r'(?s)did you mean `cpus`\?.*"cpu": 1'):
        cluster.submit_spec({"groups": {"a": {"command": "true", "cpu": 1}}})


def test_a_failure_is_raised_and_can_be_retried(cluster: LocalCluster) -> None:
    job = cluster.submit(r"test -e mended || { printf 'broken\033[2J' >&2; exit 3; }")
    with pytest.raises(muster.JobFailed, match=r"main/0 failed with status 3 on .*\nbroken\\x1b") as raised:
        job.wait(PATIENCE)
    assert pickle.loads(pickle.dumps(raised.value)).job.failures[0].exit_code == 3
    Path("mended").touch()
    job.retry()
    assert job.wait(PATIENCE).state == "succeeded"


def test_a_job_that_cannot_run_says_why_and_is_cancelled(cluster: LocalCluster) -> None:
    with pytest.warns(muster.JobWarning, match="needs 20 cpus"):
        job = cluster.submit("true", cpus=20)
    with pytest.raises(TimeoutError, match="still pending"):
        job.wait(0.01)
    (group,) = job.why().groups
    assert (group.fits, group.nodes[0].needed, group.nodes[0].available) == ("never", 20, 8)
    job.cancel()
    assert job.wait(PATIENCE, check=False).state == "cancelled"
    with pytest.raises(muster.JobFailed, match="was cancelled"):
        job.wait()
    with pytest.raises(muster.NotFound):
        cluster.job(10**9).info()


def test_output_is_followed_as_it_is_written(cluster: LocalCluster) -> None:
    job = cluster.submit(
        "echo first; until test -e go; do sleep 0.02; done; head -c 3000000 /dev/zero", time=PATIENCE
    )
    pieces = job.follow()
    assert next(pieces) == b"first\n"
    Path("go").touch()
    assert b"".join(pieces) == bytes(3_000_000)


def test_output_that_is_out_of_reach_is_not_passed_off_as_whole(site: Site) -> None:
    site.add_agent("kept", 1)
    site.add_agent("gone", 1)
    groups = {node: {"command": f"echo {node}", "requires": {"node": node}} for node in ("gone", "kept")}
    job = site.client.submit_spec({"groups": groups})
    job.wait(PATIENCE)
    site.kill("gone")
    site.run("node", "remove", "gone", "--force")
    with pytest.raises(muster.OutputMissing, match="gone") as raised:
        job.logs()
    assert raised.value.output == b"kept\n"


def test_listings_go_past_one_page(cluster: LocalCluster) -> None:
    job = cluster.submit("true", count=10_001, hold=True)
    assert [task.index for task in job.tasks()] == list(range(10_001))
    job.cancel()


def test_a_call_that_waits_holds_up_no_other(cluster: LocalCluster) -> None:
    held = cluster.submit("true", hold=True)
    with ThreadPoolExecutor(13) as threads:
        waiting = threads.submit(held.wait, PATIENCE)
        outputs = threads.map(lambda number: output_of(cluster.submit(f"echo {number}")), range(24))
        assert list(map(int, outputs)) == list(range(24)) and not waiting.done()
        held.release()
        assert waiting.result().state == "succeeded"


def test_a_reservation_is_made_used_changed_and_deleted(cluster: LocalCluster) -> None:
    cluster.call("PATCH", "/v1/queues/default", {"reservations": {"reservable": True}})
    deadline = datetime.now(UTC) + timedelta(hours=2)
    cluster.reserve(cpus=2, duration="10m", deadline=deadline, dry_run=True)
    assert list(cluster.reservations()) == []
    booked = cluster.reserve(cpus=2, duration=timedelta(minutes=10), deadline=deadline, name="paper")
    assert [(step.cpus, step.end - step.start) for step in booked.allocation] == [(2, timedelta(minutes=10))]
    until(lambda: cluster.reservation(booked.id).state == "active")
    assert output_of(cluster.submit("echo in", reservation=booked.id, time="1m")) == b"in\n"
    changed = cluster.update_reservation(booked.id, name="thesis")
    assert (changed.name, changed.definition["stages"]) == ("thesis", booked.definition["stages"])
    assert [it.id for it in cluster.reservations(end=deadline)] == [booked.id]
    assert list(cluster.reservations(start=deadline)) == []

    Path("other.toml").write_text("deadline = '+2h'\n[[stages]]\nduration = '1h'\n")
    assert cluster.reserve("other.toml", cpus=3, dry_run=True).allocation[0].cpus == 3
    with pytest.raises(muster.Conflict):
        cluster.reserve("other.toml", id=booked.id)
    with pytest.raises(muster.Invalid, match="--deadline and --duration"):
        cluster.reserve(cpus=1)
    cluster.delete_reservation(booked.id)
    with pytest.raises(muster.NotFound):
        cluster.reservation(booked.id)
