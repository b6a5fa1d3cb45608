"""Puts a round-trip time between the viewer and each grid, and between grids.

The namespace has only loopback, and not every kernel has netem. So TCP between hosts goes through a
relay here, and the viewer holds back its own datagrams.
"""

import asyncio
import socket
import struct
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any

from .network import Host, firewall

RELAY_PORT = 7999
SO_ORIGINAL_DST = 80
# On the relay's own connections, which must not come back to it.
MARK = 1


class Delay:
    def __init__(self) -> None:
        self.round_trip = 0.0
        self._tasks: list[asyncio.Task[Any] | None] = []

    def slow_down(self, session: Any) -> None:
        """Delay a logged-in viewer's datagrams, both ways."""
        socket_of_viewer = session.transport.transport

        def later(act: Callable[..., None]) -> Callable[..., object]:
            loop = asyncio.get_running_loop()
            held: asyncio.Queue[tuple[float, Any]] = asyncio.Queue()

            def unless_closed(*datagram: Any) -> None:
                if not socket_of_viewer.is_closing():
                    act(*datagram)

            async def pass_on() -> None:
                while True:
                    due, datagram = await held.get()
                    # One at a time, as from a socket: hippolyzer listens for a handshake only
                    # once it has seen the acknowledgement before it.
                    await asyncio.sleep(due - loop.time())
                    loop.call_soon(unless_closed, *datagram)
                    await asyncio.sleep(0)

            self._tasks.append(loop.create_task(pass_on()))
            return lambda *it: held.put_nowait((loop.time() + self.round_trip / 2, it))

        session.transport.send_packet = later(session.transport.send_packet)
        session.protocol.datagram_received = later(session.protocol.datagram_received)

    @asynccontextmanager
    async def between(self, hosts: list[Host]) -> AsyncIterator[None]:
        """For connections that are opened from now on."""
        callers = {"0": hosts} | {
            f"{{ {host.group}, {host.gateway_group} }}": [it for it in hosts if it != host]
            for host in hosts
        }
        rules = "".join(
            f"meta skgid {groups} meta mark 0 ip daddr {{ {', '.join(it.address for it in far)} }} "
            f"meta l4proto tcp dnat to :{RELAY_PORT};"
            for groups, far in callers.items()
        )
        table = f"table ip delay {{ chain out {{ type nat hook output priority 0; {rules} }}; }}"
        server = await asyncio.start_server(self._relay, "0.0.0.0", RELAY_PORT)
        with firewall(table):
            yield
        server.close()

    async def _relay(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        # asyncio holds a task only weakly once its connection has closed.
        self._tasks.append(asyncio.current_task())
        # On a real network, nothing is sent until the handshake's round trip is over.
        connected = asyncio.get_running_loop().time() + self.round_trip
        called = writer.get_extra_info("socket").getsockopt(socket.SOL_IP, SO_ORIGINAL_DST, 16)
        port, address = struct.unpack_from("!2xH4s", called)
        onward = socket.socket(socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_TCP)
        onward.setsockopt(socket.SOL_SOCKET, socket.SO_MARK, MARK)
        onward.bind((writer.get_extra_info("peername")[0], 0))
        onward.setblocking(False)
        with suppress(OSError), onward:
            await asyncio.get_running_loop().sock_connect(onward, (socket.inet_ntoa(address), port))
            answers, server = await asyncio.open_connection(sock=onward.dup())
            try:
                await asyncio.gather(
                    self._carry(reader, server, connected), self._carry(answers, writer, 0)
                )
            finally:
                server.close()
        writer.close()

    async def _carry(
        self, source: asyncio.StreamReader, to: asyncio.StreamWriter, start: float
    ) -> None:
        loop = asyncio.get_running_loop()
        pieces: asyncio.Queue[tuple[float, bytes]] = asyncio.Queue()

        async def read() -> None:
            piece = b"first"
            while piece:
                piece = b""
                with suppress(OSError):
                    piece = await source.read(1 << 16)
                pieces.put_nowait((max(loop.time(), start) + self.round_trip / 2, piece))

        reading = asyncio.create_task(read())
        while True:
            due, piece = await pieces.get()
            await asyncio.sleep(due - loop.time())
            if not piece:
                to.write_eof()
                return await reading
            to.write(piece)
