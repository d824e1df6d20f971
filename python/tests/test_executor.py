"""Functions in workers that stay up."""

import os
import sys
import threading
import time
import traceback
from collections.abc import Iterator
from concurrent.futures import CancelledError, Future, as_completed, wait
from dataclasses import dataclass
from pathlib import Path
from random import Random
from typing import Any

import muster
import pytest
from harness import PATIENCE, Gate, is_alive, line_of, script
from muster import Executor, LocalCluster
from muster._executor.calls import BATCH_CALLS, next_size


@pytest.fixture(scope="module")
def pool(cluster: LocalCluster) -> Iterator[Executor]:
    with Executor(2, cluster) as pool:
        yield pool


def test_map_keeps_order_in_warm_workers(pool: Executor) -> None:
    offset = 7
    results = list(
        pool.map(lambda a, b: (a * b + offset, os.getpid()), range(10_000), range(10_000), timeout=PATIENCE)
    )
    assert [value for value, _ in results] == [n * n + 7 for n in range(10_000)]
    pids = {pid for _, pid in results}
    assert len(pids) <= 2 and os.getpid() not in pids


def test_a_call_is_pickled_as_it_is_when_submitted(pool: Executor) -> None:
    items: list[int] = []
    futures = []
    for number in range(50):
        items.append(number)
        futures.append(pool.submit(lambda fn, scale: fn(items) * scale, sum, scale=2))
    assert [future.result(PATIENCE) for future in futures] == [n * (n + 1) for n in range(50)]


def test_a_result_does_not_depend_on_batching(pool: Executor) -> None:
    assert len(set(pool.map(Random(1).randrange, [1 << 60] * 500, timeout=PATIENCE))) == 1


def test_an_exception_comes_back_with_its_traceback(pool: Executor) -> None:
    @dataclass(frozen=True)
    class Marker:
        number: int

    class Own(Exception):
        pass

    def deep_down() -> None:
        raise Own(Marker(3))

    with pytest.raises(Own) as raised:
        pool.submit(lambda: deep_down()).result(PATIENCE)
    assert raised.value.args == (Marker(3),) and isinstance(raised.value.__cause__, muster.RemoteTraceback)
    shown = "".join(traceback.format_exception(raised.value))
    assert "in deep_down\n    raise Own(Marker(3))" in shown and f"of job {pool.job.id}" in shown
    assert isinstance(pool.submit(exec, "raise SystemExit(2)").exception(PATIENCE), SystemExit)


def test_what_cannot_be_pickled_fails_only_its_own_call(pool: Executor) -> None:
    class Picky(Exception):
        def __init__(self, first: int, second: int) -> None:
            super().__init__(f"{first} and {second}")

    class Fragile:
        def __reduce__(self) -> tuple[object, ...]:
            return int, ("no number",)

    def raise_picky() -> None:
        raise Picky(1, 2)

    def raise_lock() -> None:
        raise KeyError(threading.Lock())

    cases: list[tuple[Future[Any], type[Exception], str]] = [
        (pool.submit(id, threading.Lock()), TypeError, "cannot pickle"),
        (pool.submit(id, Fragile()), ValueError, "no number"),
        (pool.submit(lambda: threading.Lock()), TypeError, "its result cannot be pickled"),
        (pool.submit(Fragile), ValueError, "cannot be unpickled here"),
        (pool.submit(raise_picky), muster.RemoteError, "Picky: 1 and 2"),
        (pool.submit(raise_lock), muster.RemoteError, "KeyError: <unlocked"),
    ]
    for future, kind, words in cases:
        with pytest.raises(kind, match=words):
            future.result(PATIENCE)
    assert pool.submit(abs, -1).result(PATIENCE) == 1


def test_large_arguments_and_results_arrive_whole(pool: Executor) -> None:
    large = Random(2).randbytes(70 << 20)
    assert pool.submit(lambda data: data[::-1], large).result(PATIENCE) == large[::-1]
    sizes = [1] * 200 + [1 << 20] * 20
    assert list(pool.map(bytes, sizes, timeout=PATIENCE)) == list(map(bytes, sizes))


def test_a_slow_call_holds_up_none_of_its_batch(pool: Executor, gate: Gate) -> None:
    futures = [pool.submit(lambda n: gate(n) if n == 1500 else n, number) for number in range(3000)]
    slow = futures.pop(1500)
    assert not wait(futures, PATIENCE).not_done and slow.running()
    gate.open()
    assert slow.result(PATIENCE) == 1500 and len(gate.arrivals()) == 1


def test_only_calls_that_wait_can_be_cancelled(pool: Executor, gate: Gate) -> None:
    running = [pool.submit(gate, number) for number in range(2)]
    gate.arrivals(2)
    doomed, kept = pool.submit(gate, 2), pool.submit(gate, 3)
    assert doomed.cancel() and not running[0].cancel()
    with pytest.raises(TimeoutError):
        next(pool.map(gate, [4], timeout=0.01))
    gate.open()
    assert sorted(future.result() for future in as_completed([*running, kept], PATIENCE)) == [0, 1, 3]
    assert len(gate.arrivals()) == 3


def test_callbacks_may_submit(pool: Executor) -> None:
    done = threading.Event()
    pool.submit(time.sleep, 0.01).add_done_callback(
        lambda _: pool.submit(int).add_done_callback(lambda _: done.set())
    )
    assert done.wait(PATIENCE)


def test_workers_have_the_options_and_print_to_the_logs(cluster: LocalCluster, tmp_path: Path) -> None:
    with Executor(1, cluster, cpus=0.5, env={"GREETING": "hello"}, name="mine") as pool:
        pool.submit(lambda: print(os.environ["GREETING"], os.getcwd(), repr(sys.stdin.read())))
        worker = pool.submit(os.getpid)
    job = pool.job.info()
    assert (job.state, job.name, job.groups[0].cpus) == ("succeeded", "mine", 0.5)
    assert pool.job.logs().decode() == f"hello {tmp_path} ''\n" and not is_alive(worker.result())
    with pytest.raises(RuntimeError, match="after shutdown"):
        pool.submit(int)


def test_options_that_make_no_workers_are_refused(cluster: LocalCluster) -> None:
    for options, words in [({"image": "x"}, "cannot be given image"), ({"max_workers": 0}, "more than 0")]:
        with pytest.raises(muster.Invalid, match=words):
            Executor(client=cluster, **options)  # type: ignore[arg-type]


def test_modules_can_be_sent_along(cluster: LocalCluster, tmp_path: Path) -> None:
    Path("sent.py").write_text("")
    with Executor(1, cluster, inputs=["sent.py"]) as pool:
        found = Path(pool.submit(lambda: str(__import__("sent").__file__)).result(PATIENCE))
    assert found.name == "sent.py" and found.parent != tmp_path


def test_shutdown_can_cancel_what_waits(cluster: LocalCluster, gate: Gate) -> None:
    with Executor(1, cluster) as pool:
        first = pool.submit(gate, 1)
        gate.arrivals()
        second = pool.submit(gate, 2)
        pool.shutdown(wait=False, cancel_futures=True)
        gate.open()
    assert first.result(0) == 1
    with pytest.raises(CancelledError):
        second.result(0)


def test_workers_that_have_no_room_are_not_waited_for(cluster: LocalCluster) -> None:
    with Executor(3, cluster, cpus=5) as pool:
        assert sum(pool.map(abs, range(-100, 0), timeout=PATIENCE)) == 5050
    assert pool.job.info().done
    with pytest.warns(muster.JobWarning), Executor(1, cluster, cpus=20) as pool:
        assert pool.submit(int).cancel()
    assert pool.job.info().state == "cancelled"


def test_a_program_finds_its_modules_and_finishes_its_calls(cluster: LocalCluster) -> None:
    Path("beside.py").write_text("def note(path): open(path, 'w').write('done')")
    text = """if True:
        import muster, os, sys, beside
        os.environ["MUSTER_CLUSTER_FILE"] = sys.argv[1]
        pool = muster.Executor(1)
        pool.submit(beside.note, "noted")
        print(pool.job.id)
    """
    with script(text, cluster.cluster_file) as process:
        job = cluster.job(int(line_of(process)))
        assert process.wait(PATIENCE) == 0
    assert Path("noted").read_text() == "done" and job.info().state == "succeeded"


def test_batches_grow_by_steps_and_shrink_at_once() -> None:
    sizes = [1]
    for _ in range(6):
        sizes.append(next_size(sizes[-1], sizes[-1], 0.001))
    assert sizes == [1, 4, 16, 64, 256, BATCH_CALLS, BATCH_CALLS]
    assert (next_size(1000, 1, 0.001), next_size(1000, 1000, 0.5), next_size(1000, 3, 60)) == (1000, 100, 1)
