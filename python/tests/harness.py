"""Real daemons on loopback, and waiting for conditions."""

import contextlib
import os
import re
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

import muster
from muster._proxy import program

T = TypeVar("T")

#: Whatever takes longer than this has hung, in seconds.
PATIENCE = 120.0


def until(condition: Callable[[], T | None]) -> T:
    deadline = time.monotonic() + PATIENCE
    while not (found := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
    return found


def is_alive(pid: int) -> bool:
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def children(pid: int) -> list[int]:
    found = []
    for status in Path("/proc").glob("[0-9]*/status"):
        with contextlib.suppress(OSError):
            if f"\nPPid:\t{pid}\n" in status.read_text():
                found.append(int(status.parent.name))
    return found


def command(cluster_file: Path, *words: str) -> "subprocess.CompletedProcess[str]":
    line = [program(), "--cluster-file", str(cluster_file), *words]
    return subprocess.run(line, capture_output=True, text=True, timeout=PATIENCE)


@contextlib.contextmanager
def script(text: str, *arguments: object) -> "Iterator[subprocess.Popen[str]]":
    """A Python program of its own, which is killed at the end."""
    line = [sys.executable, "-u", "-c", text, *map(str, arguments)]
    with subprocess.Popen(line, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def line_of(process: "subprocess.Popen[str]") -> str:
    assert process.stdout
    return process.stdout.readline().strip()


class Gate:
    """Holds up whoever passes it until it is opened, and notes who came."""

    def __init__(self, folder: Path) -> None:
        self._arrivals, self._open = folder / "arrivals", folder / "open"
        self._arrivals.touch()

    def __call__(self, value: T) -> T:
        with self._arrivals.open("a") as arrivals:
            print(os.getpid(), file=arrivals)
        until(self._open.exists)
        return value

    def arrivals(self, at_least: int = 1) -> list[int]:
        until(lambda: self._arrivals.read_text().count("\n") >= at_least)
        return list(map(int, self._arrivals.read_text().split()))

    def open(self) -> None:
        self._open.touch()


class Site:
    """A cluster whose servers and agents are processes of their own, and so can be killed."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.daemons: dict[str, subprocess.Popen[bytes]] = {}
        self.cluster_file = folder / "s0" / "muster.cluster"
        self.start("s0", "server", "--listen=127.0.0.1:0")
        until(lambda: self.cluster_file.exists() and command(self.cluster_file, "status").returncode == 0)
        self.client = muster.Client(self.cluster_file, connect_timeout=PATIENCE)
        self._servers = dict.fromkeys(self._voters(), "s0")

    def start(self, name: str, *words: str) -> None:
        with (self._folder / f"{name}.log").open("ab") as log:
            line = [program(), *words, "--data", str(self._folder / name)]
            self.daemons[name] = subprocess.Popen(line, stdin=subprocess.DEVNULL, stderr=log)

    def run(self, *words: str) -> str:
        ran = command(self.cluster_file, *words)
        assert ran.returncode == 0, ran.stderr
        return ran.stdout.strip()

    def add_server(self, name: str) -> None:
        self.start(name, "server", "--listen=127.0.0.1:0", "--join", self.run("invite", "server"))
        (address,) = until(lambda: self._voters() - self._servers.keys())
        self._servers[address] = name

    def _voters(self) -> set[str]:
        return set(re.findall(r"127\.0\.0\.1:\d+", self.client.call("GET", "/v1/status")["connection"]))

    def leader(self) -> str:
        return self._servers[self.client.call("GET", "/v1/status")["leader"]]

    def add_agent(self, name: str, cpus: int) -> None:
        self.start(name, "agent", f"--name={name}", f"--cpus={cpus}", "--join", self.run("invite", "agent"))
        until(lambda: any(node["name"] == name for node in self.client.call("GET", "/v1/nodes")))

    def kill(self, name: str) -> None:
        daemon = self.daemons.pop(name)
        daemon.kill()
        daemon.wait()

    def close(self) -> None:
        # Tasks outlive their agents.
        try:
            for job in [self.client.job(job.id) for job in self.client.jobs()]:
                job.cancel()
                job.wait(PATIENCE, check=False)
        finally:
            self.client.close()
            for daemon in reversed(self.daemons.values()):
                daemon.terminate()
                daemon.wait()
