"""What a client and a worker say to each other.

The client says `Hello`, and the worker answers with its version of Python. Then the client sends one
`Batch` at a time, and gets `Report`s until the batch is done. `None` in place of a batch sends the worker
home. If the stream breaks, the client opens another and sends the same batch again, which a worker that
knows it only reports on. So a failover neither repeats nor interrupts a function.
"""

import io
import pickle
import select
import socket
import struct
import sys
from typing import Any, NamedTuple

#: Pickles of code are good for one minor version of Python only.
PYTHON = f"{sys.implementation.name} {sys.version_info.major}.{sys.version_info.minor}"
#: A batch takes no more calls once its arguments, or its results, weigh this much.
BATCH_BYTES = 4 << 20

_LENGTH = struct.Struct(">Q")


class Hello(NamedTuple):
    #: Where the client finds its modules.
    path: list[str]


class Batch(NamedTuple):
    number: int
    #: The pickles of a function and of its arguments, for each call.
    calls: list[tuple[bytes, bytes]]
    #: How many outcomes the client has had already.
    reported: int


class Raised(NamedTuple):
    #: Absent if the exception cannot be pickled.
    exception: bytes | None
    summary: str
    traceback: str


#: The pickle of a result, or else what was raised.
Outcome = bytes | Raised


class Report(NamedTuple):
    #: Those that follow the ones reported before.
    outcomes: list[Outcome]
    #: How many of the batch's calls the worker runs. It hands the rest back.
    kept: int


def send(stream: io.BufferedIOBase, message: object) -> None:
    frame = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
    stream.write(_LENGTH.pack(len(frame)))
    stream.write(frame)
    stream.flush()


def receive(stream: io.BufferedIOBase) -> Any:  # noqa: ANN401
    (length,) = _LENGTH.unpack(_exactly(stream, _LENGTH.size))
    return pickle.loads(_exactly(stream, length))


def has_hung_up(stream: io.BufferedIOBase | socket.socket) -> bool:
    """For when it is this end's turn to speak, so that anything to read is the end."""
    poll = select.poll()
    poll.register(stream, select.POLLIN)
    return bool(poll.poll(0))


def _exactly(stream: io.BufferedIOBase, length: int) -> bytes:
    data = stream.read(length)
    if len(data) < length:
        raise ConnectionResetError("the stream was closed")
    return data
