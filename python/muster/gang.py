"""What the members of a gang call: registration, barriers and small values.

Each call waits for as long as the gang lasts, or else for `timeout` seconds and raises `TimedOut`. If a
member has failed or ended, it raises `GangError`. Both name the members at fault in `ranks`.
"""

import functools
import os

from ._json import Json, from_text, to_bytes, view
from ._proxy import Proxy
from .errors import GangError, of_problem
from .views import Roster


def register(timeout: float | None = None) -> Roster:
    """Waits for all members, and tells this one's rank and everyone's roles, hosts and ports."""
    return view(Roster, _ask("register", timeout))


def barrier(name: str | None = None, *, role: str | None = None, timeout: float | None = None) -> int:
    """Waits until all members, or all of one `role`, have come this far.

    A barrier can be used again and again. The result says which use this was, from 1.
    """
    return int(_ask("barrier", timeout, name=name, role=role)["round"])


def put(key: str, value: bytes | str, timeout: float | None = None) -> None:
    """Sets a key for the whole gang. Giving it another value later raises `Conflict`."""
    _ask("put", timeout, key=key, value=from_text(value.encode() if isinstance(value, str) else value))


def get(key: str, timeout: float | None = None) -> bytes:
    """Waits for a key to be set, and returns its value."""
    return to_bytes(_ask("get", timeout, key=key)["value"])


def _ask(op: str, timeout: float | None, **request: object) -> Json:
    answer = _proxy().call("POST", "/local/member", {"op": op, "timeout": timeout, **request})
    if "error" in answer:
        raise of_problem(answer["error"])
    return answer


@functools.cache
def _proxy() -> Proxy:
    if not os.environ.get("MUSTER_SOCKET"):
        raise GangError("this process is in no job: call this from one that has `gang=True`", "not_in_gang")
    return Proxy([])
