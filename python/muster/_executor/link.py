"""The client's end of the conversation with one worker."""

import contextlib
import io
import socket
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

from ..errors import Error, Unreachable, WorkerLost
from ..views import Attempt
from . import outcome
from .calls import Call, Calls, next_size
from .protocol import PYTHON, Batch, Hello, Report, has_hung_up, receive, send

#: The shortest and the longest pause before connecting again, in seconds.
_PAUSES = (0.02, 2.0)
#: Tries in a row at a worker that runs and has never answered, before the executor is given up.
_TRIES = 15


@dataclass(frozen=True)
class Terms:
    """What all links of a pool go by."""

    calls: Calls
    hello: Hello
    #: How often a call that crashed its worker is tried again.
    retries: int
    #: Whether a call may start again after its worker was lost or evicted.
    rerun: bool
    #: Asks the pool to look at the job soon.
    alert: Callable[[], None]


class Link(threading.Thread):
    """Feeds one attempt of one worker, until all is done or the pool says that the attempt has ended."""

    def __init__(self, name: str, connect: Callable[[], socket.socket], terms: Terms) -> None:
        super().__init__(name=name, daemon=True)
        #: Whether the worker has ever answered.
        self.was_up = False
        self._connect = connect
        self._terms = terms
        self._socket: socket.socket | None = None
        self._ended = threading.Event()
        self._ending: Attempt | None = None
        self._size = 1
        # The batch that the worker has: its number, its calls, and how many of them are settled.
        self._number = 0
        self._batch: list[Call] = []
        self._reported = 0

    def end(self, attempt: Attempt | None) -> None:
        """Says how the worker has ended, if that is known."""
        self._ending = attempt
        self._ended.set()
        self._terms.calls.wake()
        if stream := self._socket:
            with contextlib.suppress(OSError):
                stream.shutdown(socket.SHUT_RDWR)

    def run(self) -> None:
        try:
            self._keep_connected()
        except BaseException as error:
            self._terms.calls.fail(f"the link to {self.name} failed: {error!r}")
            raise
        finally:
            self._salvage()
            self._terms.alert()

    def _keep_connected(self) -> None:
        pause, refusals = _PAUSES[0], 0
        while not self._ended.is_set() and not self._terms.calls.is_over():
            began = time.monotonic()
            try:
                with self._connect() as self._socket, self._socket.makefile("rwb") as stream:
                    return None if self._ended.is_set() else self._converse(stream)
            except (Error, OSError) as error:
                refusals += not self.was_up and not isinstance(error, Unreachable)
                if refusals == _TRIES:
                    self._terms.calls.fail(f"{self.name} runs, but cannot be reached: {error}")
            self._terms.alert()
            pause = _PAUSES[0] if time.monotonic() - began > _PAUSES[1] else min(pause * 2, _PAUSES[1])
            self._ended.wait(pause)

    def _converse(self, stream: io.BufferedIOBase) -> None:
        send(stream, self._terms.hello)
        if (python := receive(stream)) != PYTHON:
            return self._terms.calls.fail(f"{self.name} runs {python}, and this process {PYTHON}")
        self.was_up = True
        while self._batch or self._take():
            began = time.monotonic()
            calls = [(call.function, call.arguments) for call in self._batch]
            send(stream, Batch(self._number, calls, self._reported))
            while self._reported < len(self._batch):
                self._settle(receive(stream))
            self._size = next_size(self._size, len(self._batch), time.monotonic() - began)
            self._batch = []
        send(stream, None)
        # Hanging up first could end the step before it has passed that on.
        stream.read()

    def _take(self) -> bool:
        self._batch, self._reported = self._terms.calls.take(self._size, self._ended.is_set), 0
        self._number += 1
        # A call must not be blamed for a worker that died while it was idle.
        if self._batch and self._socket and has_hung_up(self._socket):
            unsent, self._batch = self._batch, []
            self._terms.calls.release(0, unsent)
            raise ConnectionResetError("the stream was closed")
        return bool(self._batch)

    def _settle(self, report: Report) -> None:
        unrun = self._batch[report.kept :]
        del self._batch[report.kept :]
        for ended in report.outcomes:
            outcome.settle(self._batch[self._reported].future, ended, self.name)
            self._reported += 1
        self._terms.calls.release(len(report.outcomes), unrun)

    def _salvage(self) -> None:
        """Fails or gives back the calls that the worker took with it."""
        held, ending, terms = self._batch[self._reported :], self._ending, self._terms
        if not held or not ending:
            return terms.calls.release(0, held)
        has_crashed = ending.state in ("failed", "out_of_memory", "succeeded")
        if has_crashed:
            # Of several, any may be the cause. Each is tried alone, where it can only be itself.
            for call in held:
                call.alone = True
        # Only a worker's first call has had the whole of its time limit.
        is_too_long = ending.state == "timed_out" and self._number == 1
        held[0].crashes += len(held) == 1 and (has_crashed or is_too_long)
        if terms.rerun and held[0].crashes <= terms.retries:
            return terms.calls.release(0, held)
        held[0].future.set_exception(
            WorkerLost(f"while it ran this call, {self.name} {ending.explain()}", ending.state)
        )
        terms.calls.release(1, held[1:])
