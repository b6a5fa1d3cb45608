"""hippolyzer's client, adjusted to what OpenSimulator sends."""

import asyncio
import ipaddress
import logging
import socket
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

from hippolyzer.lib.base.helpers import create_logged_task
from hippolyzer.lib.base.message.data_packer import LLSDDataPacker
from hippolyzer.lib.base.message.message_dot_xml import MessageDotXML
from hippolyzer.lib.client.hippo_client import HippoClient, HippoClientRegion, HippoClientSession
from hippolyzer.lib.client.object_manager import ClientWorldObjectManager

_unpack = LLSDDataPacker.unpack
_validate = MessageDotXML.validate_udp_msg

# OpenSimulator sends some unsigned numbers as LLSD integers, where Second Life sends binary.
LLSDDataPacker.unpack = lambda data, kind: data if isinstance(data, int) else _unpack(data, kind)
# It also sends TeleportFailed over UDP, and viewers accept that.
MessageDotXML.validate_udp_msg = lambda self, name: (
    name == "TeleportFailed" or _validate(self, name)
)
# hippolyzer's model of the scene is not used here. It expects Second Life's appearance messages,
# and that no two regions share a handle.
for _name in dir(ClientWorldObjectManager):
    if _name.startswith("_handle_"):
        setattr(ClientWorldObjectManager, _name, lambda *_: None)
# OpenSimulator appends blocks of its own to some messages.
logging.getLogger("message.udpdeserializer").setLevel(logging.ERROR)


def new_client() -> Any:
    client = HippoClient()
    client.settings.AUTO_REQUEST_PARCELS = False
    client.settings.AUTO_REQUEST_MATERIALS = False
    return client


async def open_session(client: Any, login: dict[str, Any]) -> None:
    """Do what `HippoClient.login` does with a login reply, short of connecting."""
    session = client.session = HippoClientSession.from_login_data(login, client)
    session.transport, session.protocol = await client._create_transport()
    client._resend_task = create_logged_task(client._attempt_resends(), "Circuit Resend")
    session.open_circuit(session.regions[0].circuit_addr)


def delay_entry(region: Any, seconds: float, unless: asyncio.Event) -> None:
    """Leave a gap between a region's UseCircuitCode and its CompleteAgentMovement."""

    async def enter() -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(unless.wait(), seconds)
        await HippoClientRegion.complete_agent_movement(region)

    region.complete_agent_movement = enter


def connect_neighbour(region: Any) -> None:
    """Open the circuit, seed and event queue of a region that hippolyzer has only noted."""
    create_logged_task(region.connect(), "Neighbour Connect")


def keep_circuits_at_borders(session: Any) -> None:
    """Enter on the circuit that is open, as viewers do; hippolyzer would connect afresh."""

    def enter(message: Any) -> None:
        data = message["RegionData"]
        region = session.region_by_circuit_addr((data["SimIP"], data["SimPort"]))
        create_logged_task(region.complete_agent_movement(), "Border Crossing")

    crossed = session.message_handler.register("CrossedRegion")
    crossed.unsubscribe(session._handle_register_region_message)
    crossed.subscribe(enter)


def require_loopback(url: str) -> None:
    """hippolyzer takes an empty login URL to mean Second Life."""
    host = urlsplit(url).hostname
    if not host or not ipaddress.ip_address(socket.gethostbyname(host)).is_loopback:
        raise ValueError(f"not a loopback URL: {url!r}")
