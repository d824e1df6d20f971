"""What can go wrong. The messages are the ones that the `muster` command prints."""

from collections.abc import Sequence
from concurrent.futures import BrokenExecutor
from typing import Any

from .views import JobDetail


class Error(Exception):
    """The base of Muster's errors.

    `code` is the API's word for the kind, and `ranks` the members of a gang that are the cause.
    """

    def __init__(self, message: str, code: str = "internal", ranks: Sequence[int] = ()) -> None:
        super().__init__(message)
        self.code = code
        self.ranks = list(ranks)


class Invalid(Error, ValueError):
    """The request, a file or the set-up is wrong, and nothing was changed."""


class Forbidden(Error):
    """The credential is not accepted, or does not allow this."""


class NotFound(Error, LookupError):
    """There is no such thing, or it was purged."""


class Conflict(Error):
    """The thing's state does not allow it, or there is no room for a reservation."""


class Unreachable(Error):
    """No cluster answered in time. A change may or may not have been made."""


class Closed(Error):
    """The client was closed, or its proxy was killed."""


class TimedOut(Error, TimeoutError):
    """A `timeout` ran out. What was waited for carries on."""


class GangError(Error):
    """A member failed or ended, the attempt is over, or this process is in no gang."""


class JobFailed(Error):
    """A job that was waited for failed or was cancelled."""

    def __init__(self, job: JobDetail) -> None:
        super().__init__(_verdict(job), job.state)
        self.job = job

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.job,)


class OutputMissing(Error):
    """Some output could not be read, as from a lost node. After `Job.logs`, `output` is the rest."""

    output = b""


class WorkerLost(Error):
    """A worker ended while it ran a function."""


class RemoteError(Error):
    """A function raised an exception that could not be brought back as it was."""


class RemoteTraceback(Exception):
    """The `__cause__` of an exception from a worker, which shows where it was raised."""


class ExecutorBroken(Error, BrokenExecutor):
    """An executor has no workers, and will get none."""


class JobWarning(UserWarning):
    """A job was accepted, and cannot run until the cluster changes."""


_KINDS: dict[str, type[Error]] = {
    "invalid": Invalid,
    "too_large": Invalid,
    "unauthenticated": Forbidden,
    "forbidden": Forbidden,
    "not_found": NotFound,
    "conflict": Conflict,
    "unavailable": Unreachable,
    "timed_out": TimedOut,
    "not_in_gang": GangError,
    "stale": GangError,
    "member_ended": GangError,
    "member_failed": GangError,
}


def of_problem(problem: dict[str, Any]) -> Error:
    """The error for a failure as the API, or a gang's agent, words it."""
    code = problem["code"]
    return _KINDS.get(code, Error)(problem["message"], code, problem.get("ranks", ()))


def _verdict(job: JobDetail) -> str:
    verdict = f"job {job.id} {'failed' if job.state == 'failed' else 'was cancelled'}"
    if not job.failures:
        return f"{verdict}: {job.reason}" if job.reason else verdict
    first = job.failures[0]
    count = f"{job.tasks.failed} of {job.tasks.total} tasks"
    return f"{verdict} in {count}; {first.group}/{first.index} {first.explain(first.stderr_tail)}"
