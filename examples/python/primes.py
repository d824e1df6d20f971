"""Counts primes on a cluster, first with functions and then with a job of commands.

    pip install .
    python examples/python/primes.py

It brings its own cluster. `muster.Client()` in place of `muster.LocalCluster()` uses a lasting one.
"""

import math

import muster

LIMIT = 200_000
PARTS = 20


def count_primes(numbers: range) -> int:
    return sum(all(n % d for d in range(2, math.isqrt(n) + 1)) for n in numbers if n > 1)


with muster.LocalCluster() as cluster:
    with muster.Executor(2, cluster) as pool:
        parts = [range(part, LIMIT, PARTS) for part in range(PARTS)]
        print("functions:", sum(pool.map(count_primes, parts)))

    # `factor` prints a prime as two words, as in "7: 7".
    command = f"seq $MUSTER_TASK {PARTS} {LIMIT - 1} | factor | awk 'NF == 2' | wc -l"
    job = cluster.submit(command, count=PARTS)
    job.wait()
    print("commands:", sum(map(int, job.logs().split())))
