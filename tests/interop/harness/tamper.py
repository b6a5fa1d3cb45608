"""Makes a stock grid misbehave: a relay changes the avatar data that it sends home."""

import asyncio
import gzip
import json
import re
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any
from uuid import UUID, uuid4
from xml.etree import ElementTree

from .grids import Grid
from .network import Host, forwarded

type Change = Callable[[dict[str, Any]], None]

CHEST = 1
PLANTED_SAYS = "the planted script runs"
PLANTED = f'default {{ state_entry() {{ llOwnerSay("{PLANTED_SAYS}"); }} }}'


def plant(script: UUID) -> Change:
    """Add an attachment that is in no inventory, and holds a script asset that home has."""

    def change(avatar: dict[str, Any]) -> None:
        sog = _with_script(_scripted(avatar)["sog"], script)
        root = ElementTree.fromstring(sog).findtext("SceneObjectPart/UUID/UUID", "")
        sog = re.sub(r"<State>\d+<", f"<State>{CHEST}<", sog.replace(root, str(uuid4())))
        item = str(uuid4())
        avatar["attach_objects"].append(
            {"sog": sog, "extra": f"<ExtraFromItemID>{item}</ExtraFromItemID>"}
        )
        avatar["packed_appearance"]["attachments"].append({"point": CHEST, "item": item})

    return change


def swap(script: UUID) -> Change:
    """Put another script in the place of the one that is worn."""

    def change(avatar: dict[str, Any]) -> None:
        worn = _scripted(avatar)
        worn["sog"] = _with_script(worn["sog"], script)
        worn.pop("state", None)

    return change


def lose_script_state(avatar: dict[str, Any]) -> None:
    _scripted(avatar).pop("state", None)


def lose_attachments(avatar: dict[str, Any]) -> None:
    del avatar["attach_objects"]


@asynccontextmanager
async def tampering(caller: Grid, host: Host, port: int, change: Change) -> AsyncIterator[None]:
    """Apply a change to the avatar data that a grid sends to a port, which it must do."""
    relay = _Relay(caller.host, (host.address, port), change)
    server = await asyncio.start_server(relay.serve, host.address, 0)
    try:
        with forwarded(host, port, server.sockets[0].getsockname()[1], caller.host):
            yield
    finally:
        server.close()
        for connection in relay.connections:
            connection.close()
    assert relay.changed, "no avatar data passed the relay"


class _Relay:
    """Reads HTTP by hand, since Python's servers refuse the method QUERYACCESS."""

    def __init__(self, caller: Host, target: tuple[str, int], change: Change) -> None:
        self.changed = False
        self.connections: list[asyncio.StreamWriter] = []
        self._caller = caller
        self._target = target
        self._change = change

    async def serve(self, requests: asyncio.StreamReader, back: asyncio.StreamWriter) -> None:
        source = (self._caller.address, 0)
        replies, onward = await asyncio.open_connection(*self._target, local_addr=source)
        self.connections += [back, onward]
        await asyncio.gather(self._pass_requests(requests, onward), _pass_bytes(replies, back))

    async def _pass_requests(self, reader: asyncio.StreamReader, to: asyncio.StreamWriter) -> None:
        with suppress(asyncio.IncompleteReadError, ConnectionError):
            while True:
                head = await reader.readuntil(b"\r\n\r\n")
                length = re.search(rb"(?i)content-length: (\d+)", head)
                body = await reader.readexactly(int(length[1]) if length else 0)
                if length and head.startswith(b"PUT ") and b"gzip" in head:
                    body = self._rewrite(body)
                    head = head.replace(length[0], b"Content-Length: %d" % len(body))
                to.write(head + body)
        to.close()

    def _rewrite(self, body: bytes) -> bytes:
        avatar = json.loads(gzip.decompress(body))
        if avatar["message_type"] == "AgentData":
            self._change(avatar)
            self.changed = True
        return gzip.compress(json.dumps(avatar).encode())


async def _pass_bytes(reader: asyncio.StreamReader, to: asyncio.StreamWriter) -> None:
    with suppress(ConnectionError):
        while data := await reader.read(65536):
            to.write(data)
    to.close()


def _scripted(avatar: dict[str, Any]) -> Any:
    return next(worn for worn in avatar["attach_objects"] if "<TaskInventoryItem>" in worn["sog"])


def _with_script(sog: str, asset: UUID) -> str:
    item = ElementTree.fromstring(sog).findall(".//TaskInventoryItem")[0]
    sog = sog.replace(item.findtext("AssetID/UUID", ""), str(asset))
    return sog.replace(item.findtext("ItemID/UUID", ""), str(uuid4()))
