"""The viewer's side of OGP."""

import base64
import gzip
import json
import urllib.error
import urllib.request
import xmlrpc.client
from dataclasses import dataclass
from typing import Any, Self
from uuid import UUID

import llsd

XML, JSON = "application/llsd+xml", "application/llsd+json"
RESOURCES = [
    "agent/info",
    "agent/session",
    "agent/entities",
    "agent/logout",
    "rez_avatar/place",
    "rez_avatar/vetted_derez",
]
CREDENTIALS = ["agent_id", "session_id", "secure_session_id", "circuit_code"]
WAIT_SECONDS = 90

# Everything here is on loopback, whatever proxy the environment names.
_opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@dataclass(frozen=True)
class Reply:
    status: int
    content_type: str
    body: Any


def send(url: str, data: bytes | None, headers: dict[str, str], method: str | None = None) -> Reply:
    request = urllib.request.Request(url, data, headers, method=method)
    try:
        response = _opener.open(request, timeout=WAIT_SECONDS)
    except urllib.error.HTTPError as error:
        response = error
    with response:
        kind, body = response.headers.get_content_type(), response.read()
        parsed = json.loads(body) if kind.endswith("json") else llsd.parse_xml(body)
        return Reply(response.status, kind, parsed)


def get(url: str, encoding: str = XML) -> Reply:
    return send(url, None, {"Accept": encoding})


def post(url: str, body: Any, encoding: str = XML) -> Reply:
    as_json = encoding.endswith("json")
    data = json.dumps(body, default=_text).encode() if as_json else llsd.format_xml(body)
    return send(url, data, {"Content-Type": encoding})


def log_in(grid: str, first: str, last: str, password: str) -> Any:
    """The grid's ordinary login, which comes before OGP."""
    params = {"first": first, "last": last, "passwd": password, "start": "home"}
    viewer = {"channel": "ogp-test", "version": "ogp-test 1", "mac": "1", "id0": "1"}
    with xmlrpc.client.ServerProxy(f"{grid}/") as server:
        return server.login_to_simulator(params | viewer)


def worn(avatar_data: Any) -> Any:
    """The AgentData inside `avatar_data`."""
    return json.loads(gzip.decompress(avatar_data["agent_data"]))


def wearing(avatar_data: Any, agent_data: Any) -> Any:
    return avatar_data | {"agent_data": gzip.compress(json.dumps(agent_data).encode())}


class Agent:
    def __init__(self, seed: str, encoding: str = XML) -> None:
        self.seed, self.encoding = seed, encoding
        self.capabilities = post(seed, {"capabilities": RESOURCES}, encoding).body["capabilities"]
        self.id = UUID(str(self.get("agent/info")["agent_id"]))

    @classmethod
    def of_login(cls, grid: str, login: Any) -> Self:
        reply = post(f"{grid}/ogp/login", {name: login[name] for name in CREDENTIALS})
        assert reply.status == 200, reply
        return cls(reply.body["agent_seed_capability"])

    def get(self, name: str) -> Any:
        return get(self.capabilities[name], self.encoding).body

    def post(self, name: str, body: Any) -> Any:
        return post(self.capabilities[name], body, self.encoding).body

    @property
    def status(self) -> str:
        return str(self.get("agent/session")["presence"]["status"])

    @property
    def region(self) -> str | None:
        presence: dict[str, str] = self.get("agent/session")["presence"]
        return presence.get("public_region_seed_capability")

    def try_place(self, region: str, **more: object) -> Any:
        body = {"public_region_seed_capability": llsd.uri(region), **more}
        return self.post("rez_avatar/place", body)

    def place(self, region: str, **more: object) -> Any:
        reply = self.try_place(region, **more)
        assert reply["connect"] is True, reply
        return reply

    def log_out(self) -> Any:
        return self.post("agent/logout", {})

    def introduction(self) -> dict[str, Any]:
        """The body of `rez_avatar/request`, with only what the draft requires."""
        session = self.get("agent/session")
        return {name: session[name] for name in CREDENTIALS} | {
            "first_name": "Test",
            "last_name": "Agent",
        }

    def request(self, region: str, **more: object) -> Any:
        """Do what an agent domain does first."""
        capability = get(region).body["capabilities"]["rez_avatar/request"]
        return post(capability, self.introduction() | more, self.encoding).body


def _text(value: object) -> str:
    return base64.b64encode(value).decode() if isinstance(value, bytes) else str(value)
