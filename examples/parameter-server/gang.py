"""A member's connection to its agent. The protocol is in docs/gangs.md."""

import json
import os
import socket
from collections import Counter
from contextlib import suppress
from typing import Any, TextIO

Json = dict[str, Any]


class GangError(Exception):
    """The agent refused a request, or the gang cannot go on."""


class Gang:
    """Registration, barriers and values, on one connection that is kept open."""

    def __init__(self) -> None:
        self._agent = _connect()
        self._passed: Counter[tuple[str, str | None]] = Counter()

    def register(self) -> Json:
        return self._ask(op="register")

    def barrier(self, name: str, role: str | None = None) -> None:
        self._ask(op="barrier", name=name, role=role, round=self._passed[name, role] + 1)
        self._passed[name, role] += 1

    def put(self, key: str, value: str) -> None:
        self._ask(op="put", key=key, value=value)

    def get(self, key: str) -> str:
        return str(self._ask(op="get", key=key)["value"])

    def _ask(self, **request: object) -> Json:
        # A restart of the agent ends the connection. Every request here is safe to repeat.
        while not (line := self._exchange(json.dumps(request))):
            self._agent = _connect()
        answer: Json = json.loads(line)
        if "error" in answer:
            raise GangError(answer["error"]["message"])
        return answer

    def _exchange(self, line: str) -> str:
        """Returns the answer, or nothing if the connection has ended."""
        with suppress(ConnectionError):
            print(line, file=self._agent, flush=True)
            if (answer := self._agent.readline()).endswith("\n"):
                return answer
        return ""


def _connect() -> TextIO:
    with socket.socket(socket.AF_UNIX) as agent:
        agent.connect("\0" + os.environ["MUSTER_SOCKET"].removeprefix("@"))
        return agent.makefile("rw", encoding="utf-8")
