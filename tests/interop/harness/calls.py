"""Calls that viewers and other grids' servers make to a grid's public port."""

import asyncio
import hashlib
import json
import secrets
import socket
import xmlrpc.client
from typing import Any
from uuid import UUID, uuid4
from xml.etree import ElementTree

import aiohttp
import llsd

from .grids import Account, Grid
from .opensim import Region
from .resident import Resident

VIEWER = "127.0.0.1"
VIA_LOGIN = 0x80
DELIVERY_SECONDS = 30
SERVICES = ("HomeURI", "AssetServerURI", "InventoryServerURI", "IMServerURI", "FriendsServerURI")


async def request(
    method: str,
    url: str,
    body: bytes | dict[str, str] | None = None,
    headers: dict[str, str] | None = None,
    source: str = VIEWER,
) -> tuple[int, bytes]:
    """Like a stock grid, accept any certificate."""
    connector = aiohttp.TCPConnector(local_addr=(source, 0), ssl=False)
    async with (
        aiohttp.ClientSession(connector=connector) as session,
        session.request(method, url, data=body, headers=headers) as reply,
    ):
        return reply.status, await reply.read()


async def call(
    url: str,
    method: str,
    members: dict[str, str],
    headers: dict[str, str] | None = None,
    source: str = VIEWER,
) -> Any:
    """Make an XML-RPC call."""
    body = xmlrpc.client.dumps((members,), method).encode()
    headers = {"Content-Type": "text/xml", **(headers or {})}
    status, reply = await request("POST", url, body, headers, source)
    assert status == 200, (status, reply)
    return xmlrpc.client.loads(reply.decode())[0][0]


def credentials(account: Account) -> dict[str, str]:
    first, last = account.name.split()
    return {
        "first": first,
        "last": last,
        "passwd": "$1$" + hashlib.md5(account.password.encode()).hexdigest(),
        "start": "home",
        "channel": "interop",
        "version": "1.0",
        "mac": "02:00:00:00:00:01",
        "id0": "02:00:00:00:00:02",
    }


async def login_by_llsd(url: str, account: Account) -> Any:
    body = llsd.format_xml(credentials(account))
    status, reply = await request("POST", url, body, {"Content-Type": "application/llsd+xml"})
    assert status == 200, (status, reply)
    return llsd.parse(reply)


async def inventory(url: str, method: str, fields: dict[str, str], source: str = VIEWER) -> bytes:
    _, reply = await request(
        "POST", f"{url}/xinventory", {"METHOD": method, **fields}, None, source
    )
    return reply


async def stored_item(grid: Grid, owner: UUID, item: UUID) -> dict[str, str]:
    """Read an item that is worn or in the Suitcase from the grid itself, past any gateway."""
    reply = await inventory(grid.inner_url, "GETITEM", {"ID": str(item), "PRINCIPAL": str(owner)})
    return {
        field.tag: field.text or "" for field in ElementTree.fromstring(reply).findall("item/*")
    }


async def forward_message(home: Grid, sender: UUID, to: UUID, text: str) -> None:
    """Send a message after a resident who is abroad, as HGInstantMessageService.cs does."""
    place = await call(home.inner_url, "locate_user", {"userID": str(to)})
    numbers = ("timestamp", "parent_estate_id", "position_x", "position_y", "position_z")
    message = {
        **dict.fromkeys(numbers, "0"),
        **dict.fromkeys(("from_agent_session", "im_session_id", "region_id"), str(UUID(int=0))),
        **dict.fromkeys(("dialog", "offline", "binary_bucket"), "AA=="),
        "from_agent_id": str(sender),
        "from_agent_name": "A Traveller",
        "from_group": "FALSE",
        "to_agent_id": str(to),
        "message": text,
    }
    await call(place["URL"], "grid_instant_message", message, source=home.host.address)


async def launch_abroad(
    resident: Resident, far: Grid, region: Region, *, names_home: bool = True
) -> dict[str, Any]:
    """Play a login service that starts a resident on another grid, and return its login reply.

    There is no QUERYACCESS and no PUT from the resident's side. The home grid is stock, and takes
    a caller at 127.0.0.1 for its login service (HomeAgentHandlers.cs).
    """
    home, agent = resident.home, str(resident.account.id)
    link = await call(far.url, "link_region", {"region_name": region.name})
    asking = {"region_uuid": link["uuid"], "agent_id": agent}
    if names_home:
        asking["agent_home_uri"] = f"{home.url}/"
    found = await call(far.url, "get_region", asking)
    first, last = resident.account.name.split()
    caps_path = str(uuid4())
    login = {
        "agent_id": agent,
        "session_id": str(uuid4()),
        "secure_session_id": str(uuid4()),
        "circuit_code": str(secrets.randbits(31)),
    }
    circuit = {
        **login,
        **{key: credentials(resident.account)[key] for key in ("channel", "mac", "id0")},
        "viewer": "interop 1.0",
        "first_name": first,
        "last_name": last,
        "caps_path": caps_path,
        "start_pos": "<128, 128, 30>",
        "client_ip": VIEWER,
        "serviceurls": dict.fromkeys(SERVICES, f"{home.url}/"),
        "destination_x": found["x"],
        "destination_y": found["y"],
        "destination_uuid": found["uuid"],
        "destination_name": found["region_name"],
        "destination_serveruri": found["server_uri"],
        "teleport_flags": str(VIA_LOGIN),
        "gatekeeper_serveruri": f"{far.url}/",
        "gatekeeper_host": far.host.name,
        "gatekeeper_port": str(far.port),
    }
    url, headers = f"{home.url}/homeagent/{agent}/", {"Content-Type": "application/json"}
    _, reply = await request("POST", url, json.dumps(circuit).encode(), headers)
    assert json.loads(reply).get("success"), reply
    return {
        **login,
        "sim_ip": socket.gethostbyname(found["hostname"]),
        "sim_port": int(found["internal_port"]),
        "region_x": int(found["x"]),
        "region_y": int(found["y"]),
        "seed_capability": f"{found['server_uri']}CAPS/{caps_path}0000/",
    }


async def suitcase_items(grid: Grid, owner: UUID) -> list[dict[str, str]]:
    """Everything in a resident's Suitcase, read from the grid itself."""

    async def ask(method: str, **fields: str) -> ElementTree.Element:
        reply = await inventory(grid.inner_url, method, {"PRINCIPAL": str(owner), **fields})
        return ElementTree.fromstring(reply)

    items, folders = [], [(await ask("GETROOTFOLDER")).findtext("folder/ID", "")]
    while folders:
        content = await ask("GETFOLDERCONTENT", FOLDER=folders.pop())
        folders += [found.text or "" for found in content.findall("FOLDERS/*/ID")]
        items += [{f.tag: f.text or "" for f in item} for item in content.findall("ITEMS/*")]
    return items


async def delivered(grid: Grid, owner: UUID, name: str) -> dict[str, str]:
    """Wait until an item of that name is in the Suitcase, and its asset on the grid."""
    async with asyncio.timeout(DELIVERY_SECONDS):
        while True:
            for item in await suitcase_items(grid, owner):
                asset = f"{grid.inner_url}/assets/{item['AssetID']}/data"
                if item["Name"] == name and (await request("GET", asset))[0] == 200:
                    return item
            await asyncio.sleep(0.5)
