"""A handle on one job."""

import math
import pathlib
import time
from collections.abc import Iterator
from urllib.parse import unquote

from ._json import from_text, view
from ._proxy import Proxy
from .errors import JobFailed, OutputMissing, TimedOut
from .options import Path
from .views import Fetched, JobDetail, JobSummary, State, Task, Why

#: How long a server is asked to hold one request for a job's end, in seconds.
_HOLD = 30.0
#: The least time between questions about output, so that following a fast array does not slow it.
_PACE = 0.125
#: A page of output this large suggests that more is already waiting.
_BACKLOG_BYTES = 256 << 10


class Job:
    """A job on a cluster, from `Client.submit` or `Client.job`. It can stand wherever its id can."""

    def __init__(self, proxy: Proxy, id: int) -> None:
        self.id = id
        self._proxy = proxy
        self._path = f"/v1/jobs/{id}"

    def __index__(self) -> int:
        return self.id

    def __repr__(self) -> str:
        return f"<muster.Job {self.id}>"

    def info(self) -> JobDetail:
        """The job as it is now."""
        return view(JobDetail, self._proxy.call("GET", self._path))

    def tasks(self, *, group: str | None = None, state: State | None = None) -> Iterator[Task]:
        """Its tasks by group and index, read a page at a time."""
        rows = self._proxy.rows(f"{self._path}/tasks", "{group}/{index}", group=group, state=state)
        return (view(Task, row) for row in rows)

    def wait(self, timeout: float | None = None, *, check: bool = True) -> JobSummary:
        """Waits for it to finish.

        Raises `JobFailed` if it does not succeed, unless `check` is false, and `TimedOut` after
        `timeout` seconds.
        """
        deadline = math.inf if timeout is None else time.monotonic() + timeout
        while not (job := self._after(min(_HOLD, max(0.0, deadline - time.monotonic())))).done:
            if time.monotonic() >= deadline:
                raise TimedOut(f"job {self.id} is still {job.state} after {timeout} s", "timed_out")
        if check and job.state != "succeeded":
            raise JobFailed(self.info())
        return job

    def logs(
        self,
        *,
        group: str | None = None,
        task: int | None = None,
        attempt: int | None = None,
        stderr: bool = False,
    ) -> bytes:
        """What its tasks have written so far, unchanged and in task order."""
        output = bytearray()
        try:
            for piece in self._output(False, stderr, group=group, task=task, attempt=attempt):
                output += piece
        except OutputMissing as error:
            error.output = bytes(output)
            raise
        return bytes(output)

    def follow(
        self, *, group: str | None = None, task: int | None = None, stderr: bool = False
    ) -> Iterator[bytes]:
        """The same in pieces, as it is written, until the tasks have finished."""
        return self._output(True, stderr, group=group, task=task)

    def fetch(
        self, to: Path = ".", *, group: str | None = None, task: int | None = None, partial: bool = False
    ) -> Fetched:
        """Waits for it to succeed, and downloads its declared outputs as `to/GROUP/INDEX/NAME`.

        With `partial` it does not wait, and takes those of the tasks that have succeeded so far.
        """
        folder = from_text(pathlib.Path(to).absolute())
        if not partial:
            self.wait()
        order = {"job": self.id, "to": folder, "only": {"group": group, "task": task}}
        return view(Fetched, self._proxy.call("POST", "/local/fetch", order))

    def why(self) -> Why:
        """What holds it back, and when it should start."""
        return view(Why, self._proxy.call("GET", f"{self._path}/why"))

    def cancel(self) -> JobSummary:
        """Cancels it. It finishes once its running tasks have stopped."""
        return self._order("cancel")

    def retry(self) -> JobSummary:
        """Runs its failed and cancelled tasks again."""
        return self._order("retry")

    def hold(self) -> JobSummary:
        """Starts no more of its tasks until it is released."""
        return self._order("hold")

    def release(self) -> JobSummary:
        """Lets it go on after a hold."""
        return self._order("release")

    def _order(self, verb: str) -> JobSummary:
        return view(JobSummary, self._proxy.call("POST", f"{self._path}/{verb}"))

    def _after(self, seconds: float) -> JobSummary:
        """The job as soon as it finishes, or as it is after that long."""
        return view(JobSummary, self._proxy.call("GET", f"{self._path}/wait", timeout=f"{seconds:.3f}"))

    def _output(self, follow: bool, stderr: bool, **query: object) -> Iterator[bytes]:
        query.update(follow=follow, stream="stderr" if stderr else "stdout")
        is_live, gap = follow, None
        while True:
            headers, page = self._proxy.exchange("GET", f"{self._path}/logs", None, query)
            gap = gap or headers["muster-gap"]
            if page:
                yield page
            if "muster-next" not in headers:
                break
            query["cursor"] = unquote(headers["muster-next"])
            if is_live and len(page) < _BACKLOG_BYTES:
                is_live = not self._after(_PACE).done
        # The rest was still worth having, but the caller must learn that it is not everything.
        if gap:
            raise OutputMissing(unquote(gap))
