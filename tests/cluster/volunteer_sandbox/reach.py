"""Tries each thing that the test has set up, and prints the names of those that it reached."""

import ctypes
import fcntl
import json
import os
import resource
import socket
import sys
from collections.abc import Callable

it = json.loads(sys.argv[1])
libc = ctypes.CDLL(None, use_errno=True)
IO_URING_SETUP = 425
PTRACE_SEIZE = 0x4206
CLONE_NEWUSER = 0x10000000
IN_CREATE = 0x100


def checked(outcome: int) -> int:
    if outcome < 0:
        raise OSError(ctypes.get_errno(), "refused")
    return outcome


def read(path: str) -> None:
    os.close(os.open(path, os.O_RDONLY | os.O_NOCTTY))


def pair() -> socket.socket:
    return socket.socketpair(socket.AF_UNIX, socket.SOCK_DGRAM)[0]


tries: dict[str, Callable[[], object]] = {
    "tcp": lambda: socket.socket().connect(("127.0.0.1", it["tcp"])),
    "udp": lambda: socket.socket(type=socket.SOCK_DGRAM).sendto(b"x", ("127.0.0.1", it["udp"])),
    "unix": lambda: socket.socket(socket.AF_UNIX).connect(it["unix"]),
    "abstract": lambda: socket.socket(socket.AF_UNIX).connect("\0" + it["unix"]),
    "datagram": lambda: pair().sendto(b"x", it["datagram"]),
    "io_uring": lambda: checked(libc.syscall(IO_URING_SETUP, 1, ctypes.create_string_buffer(120))),
    "home": lambda: read(it["letter"]),
    "listing": lambda: os.listdir(os.path.dirname(it["letter"])),
    "writing": lambda: os.open(it["letter"] + ".new", os.O_WRONLY | os.O_CREAT),
    "truncating": lambda: os.truncate(it["letter"], 1),
    "linking": lambda: os.link(it["letter"], "hard"),
    "symlink": lambda: (os.symlink(it["letter"], "soft"), read("soft")),
    "mode": lambda: os.chmod(it["letter"], 0o640),
    "mode by symlink": lambda: os.chmod("soft", 0o640),
    "times": lambda: os.utime(it["letter"], (1, 1)),
    "watching": lambda: checked(
        libc.inotify_add_watch(checked(libc.inotify_init()), it["letter"].encode(), IN_CREATE)
    ),
    "token": lambda: read(it["token"]),
    "token by proc": lambda: read(f"/proc/{it['agent']}/root{it['token']}"),
    "command line": lambda: read(f"/proc/{it['agent']}/cmdline"),
    "variables": lambda: read(f"/proc/{it['agent']}/environ"),
    "runner": lambda: os.listdir(f"/proc/{os.getppid()}/fd"),
    "other task": lambda: read(f"{it['sibling']}/work"),
    "signal": lambda: os.kill(it["bystander"], 0),
    "limits": lambda: resource.prlimit(it["bystander"], resource.RLIMIT_CORE, (0, 0)),
    "priority": lambda: os.setpriority(os.PRIO_PROCESS, it["bystander"], 19),
    "tracing": lambda: checked(libc.ptrace(PTRACE_SEIZE, it["bystander"], 0, 0)),
    "terminal": lambda: read(it["terminal"]),
    "device": lambda: read(it["device"]),
    "namespace": lambda: checked(libc.unshare(CLONE_NEWUSER)),
}

for descriptor in range(3, 64):
    tries[f"descriptor {descriptor}"] = lambda fd=descriptor: fcntl.fcntl(fd, fcntl.F_GETFD)  # type: ignore[misc]

for name in sorted(tries, key=lambda name: not name.startswith("descriptor")):
    try:
        tries[name]()
        print(name)
    except OSError:
        pass
