"""Sums squares on two workers that dask-jobqueue starts, and prints the sum and their jobs' ids."""

import os

from dask.distributed import Client
from dask_jobqueue import SLURMCluster

with SLURMCluster(
    cores=1,
    memory="1GB",
    walltime="00:10:00",
    log_directory="logs",
    nanny=False,
    worker_extra_args=["--host", "127.0.0.1", "--no-dashboard"],
    scheduler_options={"host": "127.0.0.1", "dashboard": False, "dashboard_address": "127.0.0.1:0"},
) as cluster:
    cluster.scale(jobs=2)
    with Client(cluster) as client:
        client.wait_for_workers(2, timeout=240)
        print(client.submit(sum, client.map(lambda n: n * n, range(100))).result())
        print(sorted(client.run(lambda: os.environ["SLURM_JOB_ID"]).values()))
