"""Keeping a link to each worker that runs, and ending the job when there is no more to do."""

import contextlib
import functools
import socket
import threading
from collections.abc import Callable

from ..errors import Error, TimedOut, Unreachable
from ..job import Job
from ..views import Attempt, Task
from .calls import Calls
from .link import Link, Terms
from .protocol import Hello

#: The shortest and the longest time between looks at the job, in seconds.
_PAUSES = (0.005, 1.0)
#: How often each worker may fail to start, while none ever has, before the pool gives up.
_FALSE_STARTS = 3
#: How long workers have to end by themselves once they are sent home, in seconds.
_FAREWELL = 2.0
_STDERR_TAIL_BYTES = 2 << 10


class Pool(threading.Thread):
    """Only the cluster says that a worker has ended. A stream that breaks is a reason to ask."""

    def __init__(
        self,
        job: Job,
        connect: Callable[[int, int], socket.socket],
        calls: Calls,
        hello: Hello,
        retries: int,
        rerun: bool,
    ) -> None:
        super().__init__(name=f"the executor of job {job.id}", daemon=True)
        self._job = job
        self._connect = connect
        self._calls = calls
        self._alerted = threading.Event()
        self._terms = Terms(calls, hello, retries, rerun, self._alerted.set)
        #: By task and attempt.
        self._links: dict[tuple[int, int], Link] = {}
        self._any_was_up = False
        self._all_were_running = False

    def close(self, cancel: bool = False) -> None:
        """Takes no more calls, and ends once those that it has are done."""
        self._calls.close(cancel)
        self._alerted.set()

    def abort(self, fault: str) -> None:
        """Fails the calls that it has, and ends."""
        self._calls.fail(fault)
        self._alerted.set()

    def run(self) -> None:
        try:
            self._watch()
        except Exception as error:
            self._calls.fail(f"job {self._job.id} can no longer be watched: {error}")
        finally:
            self._dismiss()

    def _watch(self) -> None:
        pause = _PAUSES[0]
        while not self._calls.is_over():
            with contextlib.suppress(Unreachable):
                self._review(list(self._job.tasks()))
            pause = _PAUSES[0] if self._alerted.wait(pause) else min(pause * 1.5, _PAUSES[1])
            self._alerted.clear()

    def _review(self, tasks: list[Task]) -> None:
        for task in tasks:
            for attempt in task.attempts:
                self._match(task.index, attempt)
        self._all_were_running = all(task.state == "running" for task in tasks)
        self._any_was_up |= any(link.was_up for link in self._links.values())
        tried = [task for task in tasks if task.attempts]
        if all(task.state not in ("pending", "running") for task in tasks):
            self._calls.fail(
                f"job {self._job.id}, which held the workers, has ended as {self._job.info().state}"
            )
        elif tried and not self._any_was_up and all(len(_failures(task)) >= _FALSE_STARTS for task in tried):
            self._calls.fail(self._autopsy(tried[0].index, _failures(tried[0])[-1]))

    def _match(self, index: int, attempt: Attempt) -> None:
        """Makes a link for an attempt that has started, and ends that of one that is over."""
        key = (index, attempt.number)
        if attempt.state != "running":
            if link := self._links.pop(key, None):
                self._any_was_up |= link.was_up
                link.end(attempt)
        elif key not in self._links:
            name = f"worker {index} of job {self._job.id}"
            self._links[key] = Link(name, functools.partial(self._connect, *key), self._terms)
            self._links[key].start()

    def _autopsy(self, index: int, attempt: Attempt) -> str:
        said = b""
        with contextlib.suppress(Error):
            said = self._job.logs(task=index, attempt=attempt.number, stderr=True)[-_STDERR_TAIL_BYTES:]
        return f"no worker of job {self._job.id} can start: worker {index} " + attempt.explain(
            said.decode(errors="replace")
        )

    def _dismiss(self) -> None:
        # Without a cluster, the workers still end when they miss their client.
        with contextlib.suppress(Error):
            if self._all_were_running and not self._calls.is_broken():
                with contextlib.suppress(TimedOut):
                    self._job.wait(_FAREWELL, check=False)
            self._job.cancel()
        for link in self._links.values():
            link.end(None)
        with contextlib.suppress(Error):
            self._job.wait(check=False)


def _failures(task: Task) -> list[Attempt]:
    return [attempt for attempt in task.attempts if attempt.state in ("failed", "out_of_memory")]
