"""The `muster proxy` process, and HTTP on its socket.

The proxy finds the cluster, holds the credential, repeats requests across a failover and checks jobs,
so none of that is written here.
"""

import contextlib
import http.client
import json
import os
import socket
import subprocess
import weakref
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from urllib.parse import urlencode

from ._json import Json, plain, to_bytes
from .errors import Closed, Error, of_problem

PROGRAM_VARIABLE = "MUSTER_PROGRAM"
#: Connections that are kept between requests.
IDLE_CONNECTIONS = 8
#: The rows in a full page of a listing.
PAGE_ROWS = 10_000
_BAD_USAGE = 2


def program() -> str:
    """The `muster` command of this package's own wheel, whatever is on PATH."""
    if named := os.environ.get(PROGRAM_VARIABLE):
        return named
    from importlib import metadata  # Slow to import, and of no use to a worker.

    with contextlib.suppress(metadata.PackageNotFoundError):
        for file in metadata.files("musterd") or ():
            if file.parts[-2:] == ("bin", "muster"):
                return str(file.locate())
    raise Error(f"the package musterd is not installed: install it, or set {PROGRAM_VARIABLE}")


class Proxy:
    """A proxy of this process's own, which any number of threads may call at once."""

    def __init__(self, flags: Sequence[bytes]) -> None:
        # In a session of its own, since Ctrl-C is for the program, which may then want to cancel a job.
        process = subprocess.Popen(
            [program(), "proxy", *flags],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            start_new_session=True,
        )
        self._idle: list[http.client.HTTPConnection] = []
        self._pid = os.getpid()
        self.close = weakref.finalize(self, _stop, process, self._pid, self._idle)
        try:
            greeting = _greeting_of(process)
        except BaseException:
            self.close()
            raise
        self._socket = Path(os.fsdecode(to_bytes(greeting["socket"])))
        cluster_file = greeting["cluster_file"]
        self.cluster_file = cluster_file and Path(os.fsdecode(to_bytes(cluster_file)))

    def call(self, method: str, path: str, body: object = None, **query: object) -> Json:
        """Makes a call whose answer is JSON, or nothing."""
        _, answer = self.exchange(method, path, body, query)
        return json.loads(answer) if answer else None

    def rows(self, path: str, cursor: str, **query: object) -> Iterator[Json]:
        """Every row of a listing. `cursor` is a template of where to go on after a row."""
        while True:
            page = self.call("GET", path, limit=PAGE_ROWS, **query)
            yield from page
            if len(page) < PAGE_ROWS:
                return
            query["after"] = cursor.format_map(page[-1])

    def exchange(
        self, method: str, path: str, body: object, query: Mapping[str, object]
    ) -> tuple[http.client.HTTPMessage, bytes]:
        """Makes a call, and returns the headers and the body of its answer."""
        pairs = {name: _parameter(value) for name, value in query.items() if value is not None}
        content = None if body is None else json.dumps(body).encode()
        with self._connection() as connection:
            connection.request(method, f"{path}?{urlencode(pairs)}" if pairs else path, content)
            response = connection.getresponse()
            answer = response.read()
        if response.status >= 300:
            raise of_problem(json.loads(answer))
        return response.headers, answer

    def upgrade(self, path: str, body: object) -> socket.socket:
        """Makes a call that turns its connection into a stream of bytes, on which this end speaks first."""
        with _gone_as_closed(), contextlib.closing(self._connect()) as connection:
            connection.request("POST", path, json.dumps(body), {"Connection": "upgrade", "Upgrade": "muster"})
            stream: socket.socket = connection.sock
            with contextlib.closing(http.client.HTTPResponse(stream)) as response:
                response.begin()
                if response.status != http.HTTPStatus.SWITCHING_PROTOCOLS:
                    raise of_problem(json.loads(response.read()))
            return stream.dup()

    @contextlib.contextmanager
    def _connection(self) -> Iterator[http.client.HTTPConnection]:
        # A forked process must not speak on its parent's connections.
        may_share = os.getpid() == self._pid
        with _gone_as_closed():
            try:
                connection = self._idle.pop() if may_share else self._connect()
            except IndexError:
                connection = self._connect()
            try:
                yield connection
            except BaseException:
                connection.close()
                raise
        if may_share and len(self._idle) < IDLE_CONNECTIONS:
            self._idle.append(connection)
        else:
            connection.close()

    def _connect(self) -> http.client.HTTPConnection:
        connection = http.client.HTTPConnection("muster")
        connection.auto_open = False
        with contextlib.ExitStack() as cleanup, socket.socket(socket.AF_UNIX) as stream:
            # By way of a descriptor, since a socket's path may have only 107 bytes.
            folder = os.open(self._socket.parent, os.O_PATH)
            cleanup.callback(os.close, folder)
            # Once the proxy has gone, anyone may make a folder of that name.
            if os.fstat(folder).st_uid != os.geteuid():
                raise FileNotFoundError(self._socket)
            stream.settimeout(None)
            stream.connect(f"/proc/self/fd/{folder}/{self._socket.name}")
            connection.sock = stream.dup()
        return connection


@contextlib.contextmanager
def _gone_as_closed() -> Iterator[None]:
    try:
        yield
    except (ConnectionError, FileNotFoundError, http.client.HTTPException) as error:
        raise Closed("the client is closed, or its proxy was killed") from error


def _greeting_of(process: "subprocess.Popen[bytes]") -> Json:
    assert process.stdout
    with process.stdout:
        line = process.stdout.readline()
    if not line:
        status = process.wait()
        message = f"`muster proxy` ended with status {status}, and said why on standard error"
        raise of_problem({"code": "invalid" if status == _BAD_USAGE else "internal", "message": message})
    greeting = json.loads(line)
    if "code" in greeting:
        raise of_problem(greeting)
    return greeting


def _stop(process: "subprocess.Popen[bytes]", parent: int, idle: list[http.client.HTTPConnection]) -> None:
    if os.getpid() == parent:
        process.terminate()
        process.wait()
    while idle:
        idle.pop().close()


def _parameter(value: object) -> object:
    if isinstance(value, bool):
        return json.dumps(value)
    return value if isinstance(value, str | int | float) else plain(value)
