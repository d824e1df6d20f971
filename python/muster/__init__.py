"""Muster from Python: jobs, reservations, gangs, and an executor of functions.

>>> import muster
>>> with muster.LocalCluster() as cluster:
...     job = cluster.submit("echo hello")
...     job.wait().state, job.logs()
('succeeded', b'hello\\n')
"""

from . import gang, options, views
from ._executor.executor import Executor
from .client import Client, LocalCluster
from .errors import (
    Closed,
    Conflict,
    Error,
    ExecutorBroken,
    Forbidden,
    GangError,
    Invalid,
    JobFailed,
    JobWarning,
    NotFound,
    OutputMissing,
    RemoteError,
    RemoteTraceback,
    TimedOut,
    Unreachable,
    WorkerLost,
)
from .job import Job

__all__ = [
    "Client",
    "Closed",
    "Conflict",
    "Error",
    "Executor",
    "ExecutorBroken",
    "Forbidden",
    "GangError",
    "Invalid",
    "Job",
    "JobFailed",
    "JobWarning",
    "LocalCluster",
    "NotFound",
    "OutputMissing",
    "RemoteError",
    "RemoteTraceback",
    "TimedOut",
    "Unreachable",
    "WorkerLost",
    "gang",
    "options",
    "views",
]
