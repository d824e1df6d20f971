"""One worker of the streaming word count. It runs whichever tasks its assignment file lists.

Tasks send each other lines of JSON. Each pass over the text is a window, which a sender closes by saying
how many items it sent. A window that lacks items, because a process died, is dropped, so every count that
is printed is exact.
"""

import asyncio
import json
import os
import re
import time
import zlib
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

PAUSE_BETWEEN_PASSES = 0.2
SEND_TIMEOUT = 1.0
OPEN_WINDOWS = 64

Task = tuple[str, int]
Address = tuple[str, int]
Json = dict[str, Any]


def read_assignment() -> Json:
    """Muster replaces the file whenever a peer comes, goes or moves."""
    assignment: Json = json.loads(Path(os.environ["MUSTER_ASSIGNMENT"]).read_text())
    return assignment


@dataclass
class Window:
    """What one task has received of one pass."""

    items: list[str] = field(default_factory=list)
    announced: int = 0
    senders_done: int = 0


class Worker:
    def __init__(self) -> None:
        self.connections: dict[Address, asyncio.StreamWriter] = {}
        self.windows: defaultdict[tuple[int, Task], Window] = defaultdict(Window)

    async def run(self) -> None:
        assignment = read_assignment()
        server = await asyncio.start_server(self.listen, assignment["host"], assignment["port"])
        if any(task["group"] == "source" for task in assignment["tasks"]):
            await self.source()
        await server.serve_forever()

    async def source(self) -> None:
        while True:
            sizes = read_assignment()["groups"]
            lines = Path("text.txt").read_text().splitlines()
            shares = [lines[index :: sizes["split"]] for index in range(sizes["split"])]
            # The sizes travel with the window, so that all agree on them while the service is scaled.
            await self.emit("split", shares, {"window": time.time_ns(), "senders": 1, "sizes": sizes})
            await asyncio.sleep(PAUSE_BETWEEN_PASSES)

    async def split(self, lines: list[str], header: Json) -> None:
        sizes = header["sizes"]
        shares: list[list[str]] = [[] for _ in range(sizes["count"])]
        for word in re.findall(r"\w+", " ".join(lines).lower()) if shares else []:
            shares[zlib.crc32(word.encode()) % len(shares)].append(word)
        await self.emit("count", shares, {**header, "senders": sizes["split"]})

    def count(self, index: int, words: list[str], header: Json) -> None:
        print(
            json.dumps({"window": header["window"], "counter": index, "counts": Counter(words)}), flush=True
        )

    async def emit(self, group: str, shares: list[list[str]], header: Json) -> None:
        """Streams each task of a group its share of a window. One that has no address goes without."""
        for peer in read_assignment()["peers"]:
            if peer["group"] == group and peer["index"] < len(shares):
                share, to = shares[peer["index"]], {"to": [group, peer["index"]], "header": header}
                messages = [{**to, "item": item} for item in share] + [{**to, "sent": len(share)}]
                await self.send((peer["host"], peer["port"]), messages)

    async def send(self, address: Address, messages: list[Json]) -> None:
        try:
            if address not in self.connections:
                _, writer = await asyncio.wait_for(asyncio.open_connection(*address), SEND_TIMEOUT)
                self.connections.setdefault(address, writer)
            writer = self.connections[address]
            writer.write("".join(json.dumps(message) + "\n" for message in messages).encode())
            await asyncio.wait_for(writer.drain(), SEND_TIMEOUT)
        except (OSError, asyncio.TimeoutError):
            if broken := self.connections.pop(address, None):
                broken.close()

    async def listen(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            async for line in reader:
                await self.receive(json.loads(line))
        except (OSError, ValueError):
            pass  # The sender died, perhaps in the middle of a line.
        finally:
            writer.close()

    async def receive(self, message: Json) -> None:
        header, (group, index) = message["header"], message["to"]
        key = (header["window"], (group, index))
        window = self.windows[key]
        if len(self.windows) > OPEN_WINDOWS:
            del self.windows[min(self.windows)]
        if "item" in message:
            window.items.append(message["item"])
            return
        window.announced += message["sent"]
        window.senders_done += 1
        if window.senders_done == header["senders"] and window.announced == len(window.items):
            self.windows.pop(key, None)
            if group == "split":
                await self.split(window.items, header)
            else:
                self.count(index, window.items, header)


if __name__ == "__main__":
    asyncio.run(Worker().run())
