"""The `concurrent.futures` face of a pool of workers."""

import atexit
import concurrent.futures
import os
import secrets
import socket
import sys
import weakref
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from typing import Any, ParamSpec, TypeVar, Unpack, cast

from ..client import Client
from ..errors import Invalid
from ..options import Path, WorkerOptions, flags, in_json
from .calls import Call, Calls
from .outcome import dumps
from .pool import Pool
from .protocol import Hello

P = ParamSpec("P")
T = TypeVar("T")

#: How often one worker is replaced after a crash, which is the most that a task may be.
_REPLACEMENTS = 1000

_pools: weakref.WeakSet[Pool] = weakref.WeakSet()


class _Pickled(bytes):
    """A function that `map` has pickled once for all its calls."""


class Executor(concurrent.futures.Executor):
    """Runs functions in up to `max_workers` warm Python processes, which are the tasks of one `job`.

    Functions, arguments and results are pickled with cloudpickle. An exception comes back with a
    `RemoteTraceback` as its cause.

    `client` is by default a new `Client()`. `python` is the workers' interpreter, by default this one. A
    call that crashes its worker is tried again `retries` times, and then raises `WorkerLost`. A worker
    that has had no client for `orphan_timeout` seconds ends. The other options are those of `Client.submit`,
    and hold for each worker.
    """

    def __init__(
        self,
        max_workers: int | None = None,
        client: Client | None = None,
        *,
        python: Path | None = None,
        retries: int = 0,
        orphan_timeout: float = 300,
        **options: Unpack[WorkerOptions],
    ) -> None:
        self._max_workers = (os.cpu_count() or 1) if max_workers is None else max_workers
        if self._max_workers < 1 or retries < 0 or not orphan_timeout > 0:
            raise Invalid(
                "max_workers and orphan_timeout must be more than 0, and retries at least 0", "invalid"
            )
        if unfit := options.keys() - WorkerOptions.__optional_keys__:
            raise Invalid(f"an executor's workers cannot be given {', '.join(sorted(unfit))}", "invalid")
        own_client, client = client is None, client or Client()
        # With -P, since a file in the job's folder must not stand in for a module of the worker's.
        worker, name = (
            [python or sys.executable, "-P", "-u", "-m", "muster._executor.worker"],
            secrets.token_hex(16),
        )
        settings = {"name": "executor", **options, "count": self._max_workers, "retries": _REPLACEMENTS}
        words = [*flags(settings), "--", *worker, "work", name, str(orphan_timeout)]
        #: The job whose tasks are the workers. What functions print is in its logs.
        self.job = job = client._submit({"words": in_json(words)}, tethered=True)

        def connect(task: int, attempt: int) -> socket.socket:
            step = {
                "job": job.id,
                "task": task,
                "attempt": attempt,
                "argv": in_json([*worker, "connect", name]),
            }
            return client._proxy.upgrade("/local/step", step)

        # Another interpreter has a library of its own, and needs only the folder of the script.
        hello = Hello([os.fspath(folder) for folder in (sys.path[:1] if python else sys.path)])
        self._rerun = options.get("rerun", True)
        self._calls = Calls(self._max_workers)
        self._pool = Pool(job, connect, self._calls, hello, retries, self._rerun)
        self._own_client = client if own_client else None
        self._pool.start()
        _finish_at_exit(self._pool)
        weakref.finalize(self, self._pool.close)

    def submit(self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        """Pickles the call as it is now, and queues it. If it cannot be pickled, its future says so."""
        self._calls.check_open()
        future: Future[T] = Future()
        try:
            function = fn if isinstance(fn, _Pickled) else dumps(fn)
            call = Call(future, function, dumps((args, kwargs)), alone=not self._rerun)
        except Exception as error:
            future.set_exception(error)
        else:
            self._calls.put(call)
        return future

    def map(self, fn: Callable[..., T], *iterables: Iterable[Any], **options: Any) -> Iterator[T]:  # noqa: ANN401
        """As the standard `map`. Calls are batched by how long they take, so `chunksize` has no effect."""
        return super().map(cast(Callable[..., T], _Pickled(dumps(fn))), *iterables, **options)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Takes no more calls, and ends the workers once the others are done."""
        self._pool.close(cancel_futures)
        if wait:
            self._pool.join()
            if self._own_client:
                self._own_client.close()

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind and issubclass(kind, KeyboardInterrupt):
            return self._abandon()
        try:
            self.shutdown()
        except KeyboardInterrupt:
            self._abandon()
            raise

    def _abandon(self) -> None:
        """Ctrl-C reaches the workers of a local pool, and so should stop these."""
        self._pool.abort("the executor was interrupted")
        self.shutdown()


def _finish_at_exit(pool: Pool) -> None:
    """Registers last, so as to run before the clients are closed."""
    _pools.add(pool)
    atexit.unregister(_finish_all)
    atexit.register(_finish_all)


def _finish_all() -> None:
    """As with the standard executors, a program does not exit before its calls are done."""
    # A forked process has none of the threads.
    pools = [pool for pool in _pools if pool.is_alive()]
    for pool in pools:
        pool.close()
    for pool in pools:
        pool.join()
