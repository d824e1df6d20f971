"""The process that runs functions, and the step by which its client reaches it.

    python -m muster._executor.worker work NAME SECONDS     the task
    python -m muster._executor.worker connect NAME          a step in it

The step only hands its standard input and output over to the task. So functions print to the task's own
output, a crash is the task's and is retried as such, and a step that dies takes no work with it.
"""

import contextlib
import io
import os
import queue
import socket
import struct
import sys
import threading
import time

from . import outcome
from .protocol import BATCH_BYTES, PYTHON, Batch, Hello, Outcome, Report, has_hung_up, receive, send

#: How long a batch may take before the calls that have not started go back to other workers, in seconds.
PATIENCE = 0.25
#: How often to look whether the client is still there.
_GLANCE = 1.0
_CONNECT_PAUSE = 0.005
_CREDENTIALS = struct.Struct("iII")


class Run:
    """One batch, which the main thread runs while a connection's thread reports on it."""

    def __init__(self, batch: Batch) -> None:
        self.number = batch.number
        self._finished = threading.Event()
        self._calls = batch.calls
        self._outcomes: list[Outcome] = []
        self._kept = len(batch.calls)
        self._lock = threading.Lock()

    def execute(self) -> None:
        weight = 0
        while len(self._outcomes) < self._kept:
            ended = outcome.of_call(*self._calls[len(self._outcomes)])
            weight += len(ended)
            with self._lock:
                self._outcomes.append(ended)
                if weight >= BATCH_BYTES:
                    self._kept = len(self._outcomes)
        self._calls = []
        self._finished.set()

    def tell(self, reader: io.BufferedReader, writer: io.BufferedWriter, reported: int) -> None:
        """Reports once if the batch is quick, and otherwise after `PATIENCE` and at its end."""
        self._finished.wait(PATIENCE)
        report = self._report(reported)
        send(writer, report)
        if (reported := reported + len(report.outcomes)) < report.kept:
            while not self._finished.wait(_GLANCE):
                if has_hung_up(reader):
                    raise ConnectionResetError("the client has gone")
            send(writer, self._report(reported))

    def _report(self, reported: int) -> Report:
        """Tells what is new, and gives up the calls after the one that is running."""
        with self._lock:
            self._kept = min(self._kept, len(self._outcomes) + 1)
            return Report(self._outcomes[reported:], self._kept)


class Worker:
    def __init__(self, listener: socket.socket, orphan_timeout: float) -> None:
        self._listener = listener
        self._orphan_timeout = orphan_timeout
        self._runs: queue.SimpleQueue[Run | None] = queue.SimpleQueue()
        self._latest: Run | None = None
        self._lock = threading.Lock()

    def work(self) -> None:
        """Functions run on the main thread, where signal handlers and many libraries expect to be."""
        threading.Thread(target=self._listen, daemon=True).start()
        while run := self._runs.get():
            run.execute()

    def _listen(self) -> None:
        self._listener.settimeout(min(_GLANCE, self._orphan_timeout))
        newest, attended = None, time.monotonic()
        while True:
            with contextlib.suppress(OSError):
                step, _ = self._listener.accept()
                if _is_own_account(step):
                    newest = threading.Thread(target=self._attend, args=(step,), daemon=True)
                    newest.start()
                    attended = time.monotonic()
                else:
                    step.close()
            if newest and newest.is_alive():
                attended = time.monotonic()
            elif time.monotonic() - attended > self._orphan_timeout:
                print(
                    f"muster: no client for {self._orphan_timeout:g} s, so this worker ends", file=sys.stderr
                )
                os._exit(0)

    def _attend(self, step: socket.socket) -> None:
        with step, contextlib.suppress(OSError, ValueError):
            _, (incoming, outgoing), _, _ = socket.recv_fds(step, 1, 2)
            for descriptor in (incoming, outgoing):
                os.set_inheritable(descriptor, False)
                os.set_blocking(descriptor, True)
            with open(incoming, "rb") as reader, open(outgoing, "wb") as writer:
                self._converse(reader, writer)

    def _converse(self, reader: io.BufferedReader, writer: io.BufferedWriter) -> None:
        hello: Hello = receive(reader)
        sys.path[:0] = [folder for folder in hello.path if folder not in sys.path]
        send(writer, PYTHON)
        while batch := receive(reader):
            self._run_of(batch).tell(reader, writer, batch.reported)
        self._runs.put(None)

    def _run_of(self, batch: Batch) -> Run:
        with self._lock:
            if not self._latest or self._latest.number < batch.number:
                self._latest = Run(batch)
                self._runs.put(self._latest)
            return self._latest


def _is_own_account(peer: socket.socket) -> bool:
    """Anyone on the node can reach an abstract socket, or bind its name, so each end checks the other."""
    _, uid, _ = _CREDENTIALS.unpack(peer.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size))
    return bool(uid == os.geteuid())


def _address(name: str) -> str:
    return "\0muster-worker-{}-{MUSTER_TASK}-{MUSTER_ATTEMPT}".format(name, **os.environ)


def work(name: str, orphan_timeout: str) -> None:
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(_address(name))
    listener.listen()
    # For modules among the job's inputs. Last, so that none stands in for another.
    sys.path.append(os.getcwd())
    Worker(listener, float(orphan_timeout)).work()


def connect(name: str) -> None:
    with socket.socket(socket.AF_UNIX) as worker:
        # The worker may still be starting. If it never does, its task ends, and this step with it.
        while worker.connect_ex(_address(name)) != 0:
            time.sleep(_CONNECT_PAUSE)
        if not _is_own_account(worker):
            sys.exit("muster: another account holds the worker's socket")
        socket.send_fds(worker, [b"."], [0, 1])
        worker.recv(1)


if __name__ == "__main__":
    {"work": work, "connect": connect}[sys.argv[1]](*sys.argv[2:])  # type: ignore[operator]
