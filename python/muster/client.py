"""A handle on a cluster."""

import json
import operator
import os
import pathlib
import warnings
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any, Self, SupportsIndex, Unpack
from urllib.parse import quote

from ._json import Json, Text, from_text, plain, view
from ._proxy import Proxy
from .errors import JobWarning
from .job import Job
from .options import (
    CommandOptions,
    Duration,
    JobOptions,
    NodeOptions,
    Path,
    ReservationOptions,
    flags,
    in_json,
)
from .views import JobSummary, Reservation, State


class Client:
    """A cluster, found as the `muster` command finds it, and called with the same credential.

    Threads may share a client. It runs a proxy until it is closed or collected, or this process ends.
    Each call keeps trying for `connect_timeout`, 10 seconds by default, while no leader answers.
    """

    def __init__(self, cluster_file: Path | None = None, *, connect_timeout: Duration | None = None) -> None:
        self._proxy = Proxy(flags({"cluster_file": cluster_file, "connect_timeout": connect_timeout}))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Stops the proxy. Jobs carry on, but for the workers of executors."""
        self._proxy.close()

    def submit(
        self, command: str | Sequence[Text], *, key: str | None = None, **options: Unpack[CommandOptions]
    ) -> Job:
        """Submits a string for `sh -c`, or a program and its arguments, which reach it untouched.

        Tasks start in the working folder and with `os.environ`, as these are now. A repeat with the same
        `key` finds the first job, and submits no other.
        """
        words = ["sh", "-c", command] if isinstance(command, str) else command
        return self._submit({"words": in_json([*flags(options), "--", *words])}, key)

    def submit_file(self, path: Path, *, key: str | None = None, **options: Unpack[JobOptions]) -> Job:
        """Submits a job file."""
        return self._submit({"words": in_json([_as_operand(path), *flags(options)])}, key)

    def submit_spec(self, spec: Mapping[str, Any], *, key: str | None = None) -> Job:
        """Submits what a job file would hold, as dictionaries and lists."""
        # A key to a line, so that an error can show the one at fault.
        return self._submit({"spec": json.dumps(spec, default=plain, indent=1)}, key)

    def _submit(self, job: object, key: str | None = None, tethered: bool = False) -> Job:
        variables = [in_json(pair) for pair in os.environb.copy().items()]
        order = {"job": job, "folder": from_text(os.getcwdb()), "variables": variables}
        answer = self._proxy.call("POST", "/local/submit", {**order, "key": key, "tethered": tethered})
        for warning in answer.get("warnings", ()):
            message = f"job {answer['id']} will wait until the cluster changes: {warning}"
            warnings.warn(message, JobWarning, stacklevel=3)
        return self.job(answer["id"])

    def job(self, id: SupportsIndex) -> Job:
        """A handle on the job of that id. Whether there is one shows when it is used."""
        return Job(self._proxy, operator.index(id))

    def jobs(
        self,
        *,
        all: bool = False,
        state: State | None = None,
        user: str | None = None,
        queue: str | None = None,
    ) -> Iterator[JobSummary]:
        """The unfinished jobs, or `all`, or those in one `state`, by id and read a page at a time."""
        rows = self._proxy.rows("/v1/jobs", "{id}", all=all, state=state, owner=user, queue=queue)
        return (view(JobSummary, row) for row in rows)

    def reserve(
        self,
        file: Path | None = None,
        *,
        id: str | None = None,
        dry_run: bool = False,
        **options: Unpack[ReservationOptions],
    ) -> Reservation:
        """Books capacity, or raises `Conflict` with the earliest window that would work.

        A repeat with the same `id` and definition changes nothing.
        """
        return self._book(file, options, id=id, update=False, dry_run=dry_run)

    def update_reservation(
        self,
        id: str,
        file: Path | None = None,
        *,
        dry_run: bool = False,
        **options: Unpack[ReservationOptions],
    ) -> Reservation:
        """Replaces a reservation by a file, or changes what the options name. If that fails, it stays."""
        return self._book(file, options, id=id, update=True, dry_run=dry_run)

    def _book(self, file: Path | None, options: ReservationOptions, **order: object) -> Reservation:
        words = in_json([*([] if file is None else [pathlib.Path(file).absolute()]), *flags(options)])
        return view(Reservation, self._proxy.call("POST", "/local/reserve", {"words": words, **order}))

    def reservation(self, id: str) -> Reservation:
        """A reservation as it is now."""
        return view(Reservation, self._proxy.call("GET", _reservation_path(id)))

    def delete_reservation(self, id: str) -> None:
        """Deletes a reservation. Its jobs carry on as ordinary ones."""
        self._proxy.call("DELETE", _reservation_path(id))

    def reservations(
        self,
        *,
        start: datetime | None = None,
        end: datetime | None = None,
        user: str | None = None,
        queue: str | None = None,
    ) -> Iterator[Reservation]:
        """The reservations that end after `start` and begin by `end`, by id."""
        rows = self._proxy.rows("/v1/reservations", "{id}", start=start, end=end, owner=user, queue=queue)
        return (view(Reservation, row) for row in rows)

    def call(self, method: str, path: str, body: object = None, **query: object) -> Json:
        """Calls any route of the HTTP API that answers in JSON, as in `call("GET", "/v1/status")`."""
        return self._proxy.call(method, path, body, **query)


class LocalCluster(Client):
    """A cluster of one node on this machine, and its client.

    Closing it, or the end of this process, cancels its jobs and removes it with all that it has stored.
    """

    def __init__(self, **node: Unpack[NodeOptions]) -> None:
        self._proxy = Proxy([b"--embedded", *flags(node)])

    @property
    def cluster_file(self) -> pathlib.Path:
        """What `Client` and `muster --cluster-file` take to reach this cluster."""
        assert self._proxy.cluster_file
        return pathlib.Path(self._proxy.cluster_file)


def _as_operand(path: Path) -> str:
    """A file's name that cannot be taken for a flag."""
    name = os.fspath(path)
    return f"./{name}" if name.startswith("-") else name


def _reservation_path(id: str) -> str:
    return f"/v1/reservations/{quote(id, safe='')}"
