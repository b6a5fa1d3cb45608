"""A region that is not Gridward's. It speaks OGP as it was deployed, and can misbehave."""

import threading
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self
from uuid import uuid4

import llsd

from .client import post


class Region:
    """Use as `with Region() as region`."""

    def __init__(self) -> None:
        self.avatar_data: Any = None
        # The last body that each resource was sent.
        self.received: dict[str, Any] = {}
        # A resource that is named here refuses, in these words.
        self.refusals: dict[str, str] = {}
        # Called with a resource's name before it answers.
        self.before: Callable[[str], None] = lambda _: None
        # Makes the body that a derez sends on.
        self.hand_over: Callable[[Any], Any] = lambda data: {"avatar_data": data}
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), self._handler())
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        self.seed = f"{self.url}/seed"
        self.request = f"{self.url}/request"
        self.rez = f"{self.url}/rez"

    def __enter__(self) -> Self:
        threading.Thread(target=self._server.serve_forever, args=(0.02,)).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def stop(self) -> None:
        self._server.shutdown()
        self._server.server_close()

    def _answer(self, name: str, body: Any) -> Any:
        self.received[name] = body
        self.before(name)
        if name in self.refusals:
            return {"connect": "false", "message": self.refusals[name]}
        match name:
            case "seed":
                return {"capabilities": {"rez_avatar/request": self.request}}
            case "request":
                return {
                    "connect": "true",
                    "rez_avatar/rez": self.rez,
                    "rez_avatar/derez": f"{self.url}/derez",
                    "seed_capability": f"{self.url}/viewer",
                    "sim_ip": "127.0.0.1",
                    "sim_port": 9000,
                    "region_id": str(uuid4()),
                    "region_x": 256000,
                    "region_y": 256256,
                    "sim_access": "PG",
                }
            case "rez":
                self.avatar_data = body["avatar_data"]
                return {"connect": "true", "look_at": [0, 1, 0], "position": [1, 2, 3]}
            case _:
                reply = post(body["rez_avatar/rez"], self.hand_over(self.avatar_data)).body
                if reply["connect"] in (True, "true"):
                    self.avatar_data = None
                return reply

    def _handler(self) -> type[BaseHTTPRequestHandler]:
        answer = self._answer

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self) -> None:
                self._reply(None)

            def do_POST(self) -> None:
                self._reply(llsd.parse_xml(self.rfile.read(int(self.headers["Content-Length"]))))

            def _reply(self, body: Any) -> None:
                reply = llsd.format_xml(answer(self.path[1:], body))
                self.send_response(200)
                self.send_header("Content-Type", "application/xml+llsd")
                self.send_header("Content-Length", str(len(reply)))
                self.end_headers()
                self.wfile.write(reply)

        return Handler
