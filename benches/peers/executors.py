"""Prints the calls a second of a map, and the seconds of one call, on two warm workers.

Usage: executors.py CALLS muster CLUSTER_FILE, or executors.py CALLS dask
"""

import statistics
import sys
import time
from collections.abc import Callable, Iterable

WORKERS = 2
SINGLE_CALLS = 200
LOOPBACK = "127.0.0.1"


def increment(number: int) -> int:
    return number + 1


def measure(calls: int, many: Callable[[range], Iterable[int]], one: Callable[[int], int]) -> None:
    # No argument comes twice, since Dask would remember the result.
    list(many(range(-1000, 0)))
    start = time.perf_counter()
    results = list(many(range(calls)))
    rate = calls / (time.perf_counter() - start)
    assert results == list(range(1, calls + 1))
    times = []
    for number in range(calls, calls + SINGLE_CALLS):
        start = time.perf_counter()
        result = one(number)
        times.append(time.perf_counter() - start)
        assert result == number + 1
    print(rate, statistics.median(times))


def on_muster(calls: int, cluster_file: str) -> None:
    import muster

    with muster.Client(cluster_file) as client, muster.Executor(WORKERS, client) as pool:
        measure(calls, lambda all: pool.map(increment, all), lambda it: pool.submit(increment, it).result())


def on_dask(calls: int) -> None:
    """By Dask's own `map` and `gather`, which send all calls in one message as its executor does not."""
    from distributed import Client, LocalCluster

    cluster = LocalCluster(
        n_workers=WORKERS, threads_per_worker=1, host=LOOPBACK, dashboard_address=f"{LOOPBACK}:0"
    )
    with cluster, Client(cluster) as client:
        measure(
            calls,
            lambda all: client.gather(client.map(increment, all)),
            lambda it: client.submit(increment, it).result(),
        )


if __name__ == "__main__":
    if sys.argv[2] == "muster":
        on_muster(int(sys.argv[1]), sys.argv[3])
    else:
        on_dask(int(sys.argv[1]))
