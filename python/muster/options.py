"""Keyword arguments, which are the `muster` command's flags. The command checks them, too."""

import os
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from typing import Literal, SupportsIndex, TypedDict

from ._json import Json, Text, from_text, plain

Path = str | os.PathLike[str]
#: Seconds, or text such as "1h30m".
Duration = float | str | timedelta
#: Bytes, or text such as "4G".
Size = int | str
#: A `datetime`, local if it has no zone, or text such as "+2h" and "2027-01-08 09:00".
Moment = datetime | str


class ShapeOptions(TypedDict, total=False):
    """What one task asks of a node."""

    cpus: float
    memory: Size
    resources: Mapping[str, float]
    requires: Mapping[str, str]
    whole_node: bool


class PlaceOptions(TypedDict, total=False):
    """Where a job waits, and what its tasks start with."""

    name: str
    priority: int
    queue: str
    reservation: str
    after: Sequence[SupportsIndex]
    after_any: Sequence[SupportsIndex]
    after_failure: Sequence[SupportsIndex]
    not_before: Moment
    env: Mapping[str, Text]
    cwd: Path


class JobOptions(PlaceOptions, total=False):
    """What holds for a whole job, and overrides a job file."""

    hold: bool
    gang: bool
    service: bool
    restarts: int


class ProcessOptions(ShapeOptions, total=False):
    """How one task runs."""

    disk: Size
    inputs: Sequence[Path]
    pin: bool
    time: Duration
    grace: Duration
    rerun: bool
    fence: bool
    stdout: Path
    stderr: Path


class WorkerOptions(PlaceOptions, ProcessOptions, total=False):
    """What an executor's workers may be given."""


class CommandOptions(JobOptions, ProcessOptions, total=False):
    """What a job of one command may be given."""

    array: str | range
    count: int
    each_line: Path
    image: str
    outputs: Sequence[Path]
    max_running: int
    min_count: int
    per_node: int
    max_per_node: int
    signal: str
    warn: Duration
    warn_signal: str
    warn_to: Literal["all", "main", "steps"]
    retries: int
    app: str
    volunteers: bool
    quorum: int
    adaptive: bool
    estimate: Duration
    report_within: Duration


class ReservationOptions(ShapeOptions, total=False):
    """A reservation of one stage, or what overrides a reservation file."""

    name: str
    queue: str
    arrival: Moment
    deadline: Moment
    order: Literal["all", "any", "order", "order-no-gap"]
    prefer: Literal["early", "late"]
    repeat: Duration
    time_zone: str
    users: Sequence[str]
    count: int
    gang: int
    duration: Duration


class NodeOptions(TypedDict, total=False):
    """What the node of a local cluster offers. By default, what the machine has."""

    name: str
    cpus: float
    memory: Size
    resources: Mapping[str, float | str]
    labels: Mapping[str, str]


#: The flags that are given once for each item, and so are named for one.
_SINGULAR = {"resources": "resource", "labels": "label", "inputs": "input", "outputs": "output"}


def flags(options: Mapping[str, object]) -> list[bytes]:
    """The words of a command line that say the same as `options`."""
    return [word for name, value in options.items() for word in _flag(name, value)]


def _flag(name: str, value: object) -> Iterator[bytes]:
    flag = b"--" + _SINGULAR.get(name, name).replace("_", "-").encode()
    if name == "rerun":
        flag, value = b"--no-rerun", value is not None and not value
    if isinstance(value, Mapping):
        yield from (b"%s=%s=%s" % (flag, _word(key), _word(item)) for key, item in value.items())
    elif isinstance(value, list | tuple | set):
        yield from (b"%s=%s" % (flag, _word(item)) for item in value)
        if name == "users" and not value:
            yield flag
    elif value is True:
        yield flag
    elif value is not None and value is not False:
        yield b"%s=%s" % (flag, _word(value))


def _word(value: object) -> bytes:
    if isinstance(value, timedelta | datetime | range):
        value = plain(value)
    elif isinstance(value, SupportsIndex):
        value = value.__index__()
    elif value is None:
        raise TypeError("None cannot be an item of an option")
    return os.fsencode(value if isinstance(value, str | bytes | os.PathLike) else str(value))


def in_json(words: Sequence[Text]) -> list[Json]:
    """`words` as the proxy takes them."""
    return [from_text(word) for word in words]
