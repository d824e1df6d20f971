"""The calls that wait for a worker, and how many of them to send at once."""

import math
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any

from ..errors import ExecutorBroken
from .protocol import BATCH_BYTES

#: The most calls in a batch.
BATCH_CALLS = 1024
#: How long a batch should take, in seconds: long beside a round trip, and short to a person.
BATCH_TIME = 0.05
#: A few quick calls say little about the next thousand.
_GROWTH = 4


@dataclass(slots=True)
class Call:
    future: Future[Any]
    function: bytes
    arguments: bytes
    #: Whether it goes in a batch of its own, so that a crash can be laid at its door.
    alone: bool
    crashes: int = 0

    def claim(self) -> bool:
        """Marks it as running, unless it was cancelled."""
        return self.future.running() or self.future.set_running_or_notify_cancel()


def next_size(size: int, ran: int, seconds: float) -> int:
    """How many calls to send a worker that was allowed `size`, and `ran` some in so many `seconds`."""
    if seconds > BATCH_TIME:
        return max(1, int(ran * BATCH_TIME / seconds))
    return min(BATCH_CALLS, max(size, min(ran * _GROWTH, int(ran * BATCH_TIME / max(seconds, 1e-9)))))


class Calls:
    """A queue that links share. No future is settled under its lock, since callbacks may submit."""

    def __init__(self, workers: int) -> None:
        self._workers = workers
        self._waiting: deque[Call] = deque()
        #: Calls that links hold.
        self._taken = 0
        self._is_closed = False
        self._fault: str | None = None
        self._changed = threading.Condition()

    def put(self, call: Call) -> None:
        with self._changed:
            self.check_open()
            self._waiting.append(call)
            self._changed.notify()

    def check_open(self) -> None:
        if self._fault:
            raise ExecutorBroken(self._fault)
        if self._is_closed:
            raise RuntimeError("cannot schedule new futures after shutdown")

    def take(self, size: int, gives_up: Callable[[], bool]) -> list[Call]:
        """Waits for up to `size` calls. There are none once all is done, or the caller `gives_up`."""
        batch: list[Call] = []
        weight = 0
        with self._changed:
            while not gives_up() and not self.is_over():
                if not self._waiting:
                    self._changed.wait()
                    continue
                # No more than a fair share, so that no worker idles while another has a backlog.
                size = min(size, math.ceil(len(self._waiting) / self._workers))
                while self._waiting and len(batch) < size and weight < BATCH_BYTES:
                    if batch and (batch[0].alone or self._waiting[0].alone):
                        break
                    if (call := self._waiting.popleft()).claim():
                        # A function that calls share is sent once.
                        is_shared = batch and batch[-1].function is call.function
                        weight += len(call.arguments) + (0 if is_shared else len(call.function))
                        batch.append(call)
                if batch:
                    break
            self._taken += len(batch)
        return batch

    def release(self, settled: int, unrun: list[Call]) -> None:
        """Notes that a link has `settled` some of its calls, and gives others back."""
        with self._changed:
            self._taken -= settled + len(unrun)
            self._waiting.extendleft(reversed(unrun))
            if unrun or self._is_closed:
                self._changed.notify_all()
        if self._fault:
            self.fail(self._fault)

    def is_broken(self) -> bool:
        return bool(self._fault)

    def is_over(self) -> bool:
        """Whether no call is left, and none will come."""
        with self._changed:
            while self._waiting and self._waiting[0].future.cancelled():
                self._waiting.popleft().claim()
            return self.is_broken() or (self._is_closed and not self._waiting and not self._taken)

    def wake(self) -> None:
        """Has those that wait look again whether they give up."""
        with self._changed:
            self._changed.notify_all()

    def close(self, cancel: bool) -> None:
        with self._changed:
            self._is_closed = True
            waiting = list(self._waiting) if cancel else []
        for call in waiting:
            call.future.cancel()
        self.wake()

    def fail(self, fault: str) -> None:
        """Fails every call that waits, and all that come later."""
        with self._changed:
            self._fault = self._fault or fault
            doomed = [call for call in self._waiting if call.claim()]
            self._waiting.clear()
            self._changed.notify_all()
        for call in doomed:
            call.future.set_exception(ExecutorBroken(self._fault))
