"""LEAP, by which a viewer takes requests from a plugin: LLSD messages, each after its length."""

import asyncio
import socket
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

import llsd

POLL_SECONDS = 0.1
PATIENCE_SECONDS = 120


class Leap:
    """It is polled, and so belongs to no event loop: one viewer serves several cases."""

    def __init__(self, path: Path) -> None:
        path.unlink(missing_ok=True)
        self.plugin = f"{sys.executable} {Path(__file__).with_name('firestorm_relay.py')} {path}"
        # What the viewer has sent without being asked.
        self.events: list[Any] = []
        self.pump = ""
        self._listener = socket.create_server(str(path), family=socket.AF_UNIX)
        self._listener.setblocking(False)
        self._socket: socket.socket | None = None
        self._buffer = b""
        self._ids = count(1)
        self._replies: dict[int, Any] = {}

    async def connect(self) -> None:
        async with asyncio.timeout(PATIENCE_SECONDS):
            self._socket, _ = await asyncio.get_running_loop().sock_accept(self._listener)
        self._socket.setblocking(True)
        await self.until(lambda: self.pump, "the viewer's greeting")

    def close(self) -> None:
        self._listener.close()
        if self._socket:
            self._socket.close()

    def send(self, api: str, op: str, /, **arguments: object) -> None:
        assert self._socket
        message = llsd.format_notation({"pump": api, "data": {"op": op, **arguments}})
        self._socket.sendall(b"%d:%s" % (len(message), message))

    async def ask(self, api: str, op: str, /, **arguments: object) -> Any:
        id = next(self._ids)
        self.send(api, op, reply=self.pump, reqid=id, **arguments)
        reply = await self.until(lambda: self._replies.pop(id, None), f"{api}.{op}")
        assert "error" not in reply, reply
        return reply

    async def until[T](self, find: Callable[[], T | None], what: str) -> T:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while True:
            self._receive()
            if found := find():
                return found
            if time.monotonic() > deadline:
                raise TimeoutError(f"waited in vain for {what}")
            await asyncio.sleep(POLL_SECONDS)

    def _receive(self) -> None:
        assert self._socket
        with suppress(BlockingIOError):
            while data := self._socket.recv(65536, socket.MSG_DONTWAIT):
                self._buffer += data
            raise ConnectionError("the viewer has ended")
        while b":" in self._buffer:
            length, rest = self._buffer.split(b":", 1)
            if len(rest) < int(length):
                return
            message, self._buffer = _parse(rest[: int(length)]), rest[int(length) :]
            if not self.pump:
                self.pump = message["pump"]
            elif "reqid" in message["data"]:
                self._replies[message["data"]["reqid"]] = message["data"]
            else:
                self.events.append(message["data"])


def _parse(message: bytes) -> Any:
    """Viewers have written both notation, and binary under a header."""
    if message.startswith(b"<?"):
        return llsd.parse_binary(message.split(b"\n", 1)[1])
    return llsd.parse_notation(message)
