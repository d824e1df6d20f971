"""Workloads for submitit. The argument names one, and it prints what came back."""

import os
import sys
import time
from pathlib import Path

import submitit


def executor(**parameters: int) -> submitit.AutoExecutor:
    chosen = submitit.AutoExecutor(folder="logs/%j")
    assert chosen.cluster == "slurm"
    chosen.update_parameters(**{"timeout_min": 5, **parameters})
    return chosen


def primes_below(limit: int) -> int:
    if limit < 0:
        raise ValueError("a limit below zero")
    return sum(all(n % d for d in range(2, int(n**0.5) + 1)) for n in range(2, limit))


def array() -> None:
    *good, bad = executor(slurm_array_parallelism=2).map_array(primes_below, [10, 100, 1000, -1])
    print([job.result() for job in good])
    print("a limit below zero" in str(bad.exception()))
    bad.wait()
    while (states := [job.get_info("force")["State"] for job in (*good, bad)]).count("RUNNING"):
        time.sleep(0.1)
    print(states)


def whereabouts() -> tuple[int, int, int, int, bool]:
    job = submitit.JobEnvironment()
    is_where_listed = job.hostnames[job.node] == os.environ["MUSTER_NODE"]
    return job.global_rank, job.local_rank, job.node, job.num_tasks, is_where_listed


def nodes() -> None:
    print(executor(nodes=2, tasks_per_node=2).submit(whereabouts).results())


class Counter(submitit.helpers.Checkpointable):
    """Counts to 3, and then waits for its warning. Only a run from the checkpoint gets further."""

    def __init__(self) -> None:
        self.count = 0

    def __call__(self) -> tuple[int, str]:
        if self.count == 0:
            self.count = 3
            Path("counted").write_text("3\n")
            time.sleep(240)
        return self.count + 1, os.environ["SLURM_RESTART_COUNT"]


def checkpoint() -> None:
    job = executor().submit(Counter())
    for _ in range(2400):
        if Path("counted").exists():
            break
        time.sleep(0.1)
    job._interrupt()
    print(job.result())


{"array": array, "nodes": nodes, "checkpoint": checkpoint}[sys.argv[1]]()
