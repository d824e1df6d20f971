"""Prints the seconds that a barrier takes on PyTorch's TCPStore. Usage: tcp_store.py MEMBERS BARRIERS"""

import multiprocessing
import sys
import time
from multiprocessing.queues import SimpleQueue

from torch.distributed import TCPStore

HOST = "127.0.0.1"


def barrier(store: TCPStore, number: int, members: int) -> None:
    """As torch.distributed does it: the last to arrive sets the key that all wait for."""
    if store.add(f"arrived/{number}", 1) == members:
        store.set(f"passed/{number}", "")
    store.wait([f"passed/{number}"])


def member(ports: "SimpleQueue[int]", times: "SimpleQueue[float]", members: int, barriers: int) -> None:
    store = TCPStore(HOST, ports.get())
    barrier(store, 0, members)
    start = time.monotonic()
    for number in range(1, barriers + 1):
        barrier(store, number, members)
    times.put((time.monotonic() - start) / barriers)


def main(members: int, barriers: int) -> None:
    # Forked before the server has a thread, so that PyTorch is loaded only once.
    context = multiprocessing.get_context("fork")
    ports: SimpleQueue[int] = context.SimpleQueue()
    times: SimpleQueue[float] = context.SimpleQueue()
    for _ in range(members):
        context.Process(target=member, args=(ports, times, members, barriers), daemon=True).start()
    server = TCPStore(HOST, 0, is_master=True, wait_for_workers=False)
    for _ in range(members):
        ports.put(server.port)
    print(max(times.get() for _ in range(members)))


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]))
