"""Logs in, travels, and keeps a record of what the regions send."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Self
from uuid import UUID

from hippolyzer.lib.base.datatypes import Quaternion, Vector3
from hippolyzer.lib.base.message.message import Block, Message

from .client import (
    connect_neighbour,
    delay_entry,
    keep_circuits_at_borders,
    new_client,
    open_session,
    require_loopback,
)
from .records import REGION_METRES, Chat, Circuit, InstantMessage, Trip

WAIT_SECONDS = 30
# Longer than every timeout that a simulator applies to a failing teleport's viewer.
TRIP_SECONDS = 90
LOGOUT_SECONDS = 1
POLL_SECONDS = 0.02
KEY_SECONDS = 0.2

NO_SUCH_REGION = 255
VIA_LURE = 4
FORWARD, BACKWARD, LEFT, RIGHT, FLY = 0x1, 0x2, 0x4, 0x8, 0x2000
# The avatar always faces east.
CONTROLS = {(1, 0): FORWARD, (-1, 0): BACKWARD, (0, 1): LEFT, (0, -1): RIGHT}
ATTACHMENT_PREFIX = "AttachItemID STRING RW SV "


class LoginRefused(Exception):
    pass


class Traveller:
    """Use as `async with Traveller() as traveller`, so that it logs out."""

    def __init__(self) -> None:
        self.circuits: list[Circuit] = []
        # Set before logging in, to open circuits to the regions next door.
        self.sees_neighbours = False
        self.neighbours: list[Circuit] = []
        self.alerts: list[str] = []
        self.chat: list[Chat] = []
        self.instant_messages: list[InstantMessage] = []
        self.kicked: str | None = None
        self._in_transit = asyncio.Event()
        # Rows of the map whose regions are real although they have no owner, as practice ones.
        self.real_rows = range(0)
        # Called on each TeleportFinish, before the viewer sends anything to the new region.
        self.before_hop: Callable[[Circuit], None] = lambda _: None
        # Seconds to wait on a real region's doorstep, with the circuit open, before entering.
        self.entry_delay = 0.0
        self._client = new_client()
        self._received: list[Any] = []

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        try:
            await self.logout()
        finally:
            await self._client.aclose()

    async def login(self, url: str, name: str, password: str, start: str = "home") -> None:
        """Log in by XML-RPC. `start` is "home", "last" or a region's name."""
        require_loopback(url)
        try:
            await self._client.login(name, password, url, start_location=start, connect=False)
        except KeyError as missing:
            # hippolyzer reads a refusal as a reply that lacks its fields, and drops the text.
            raise LoginRefused(f"{url} refused {name}") from missing
        await self._connect()

    async def enter(self, login: dict[str, Any]) -> None:
        """Enter the region named by a login reply that was obtained some other way."""
        await open_session(self._client, login)
        await self._connect()

    async def logout(self) -> None:
        if not self.session:
            return
        if any(c.entered for c in self.circuits) and not self.here.closed and not self.kicked:
            # OpenSimulator often closes the circuit before its reply has left the queue.
            with suppress(TimeoutError):
                async with asyncio.timeout(LOGOUT_SECONDS):
                    await self.ask(self.message("LogoutRequest"), "LogoutReply")
        self._client.logout()

    @property
    def session(self) -> Any:
        return self._client.session

    @property
    def id(self) -> UUID:
        return UUID(str(self.session.agent_id))

    @property
    def here(self) -> Circuit:
        return next(circuit for circuit in reversed(self.circuits) if circuit.entered)

    @property
    def region(self) -> Any:
        """hippolyzer's view of `here`."""
        return self.session.region_by_circuit_addr(self.here.address)

    @property
    def attachments(self) -> set[UUID]:
        """The inventory items that this region has shown us wearing."""
        here = self.here
        return {item for wearer, item in here.attachments.values() if wearer == here.avatar}

    async def search(self, text: str) -> int | None:
        """Search the map; return the first hit's handle."""
        flags = {"Flags": 2, "EstateID": 0, "Godlike": False}
        request = self.message("MapNameRequest", Block("NameData", Name=text), **flags)
        for block in (await self.ask(request, "MapBlockReply"))["Data"]:
            if block["Access"] != NO_SUCH_REGION:
                return int(block["X"] * REGION_METRES << 32 | block["Y"] * REGION_METRES)
        return None

    async def teleport(self, address: str) -> Trip:
        handle = await self.search(address)
        if handle is None:
            raise LookupError(f"the map has no {address!r}; alerts: {self.alerts}")
        place = {"Position": Vector3(128, 128, 30), "LookAt": Vector3(1, 0, 0)}
        info = Block("Info", RegionHandle=handle, **place)
        return await self._travel(self.message("TeleportLocationRequest", info))

    async def teleport_home(self) -> Trip:
        return await self.teleport_to_landmark(UUID(int=0))

    async def teleport_to_landmark(self, asset: UUID) -> Trip:
        info = Block("Info", LandmarkID=asset, **self._ids())
        return await self._travel(Message("TeleportLandmarkRequest", info))

    async def teleport_by_script(self, text: str, channel: int) -> Trip:
        """Say something to a script that answers with a teleport."""
        chat = Block("ChatData", Message=text, Channel=channel, Type=1)
        return await self._travel(self.message("ChatFromViewer", chat))

    async def accept_lure(self, lure: InstantMessage) -> Trip:
        info = Block("Info", LureID=lure.id, TeleportFlags=VIA_LURE, **self._ids())
        return await self._travel(Message("TeleportLureRequest", info))

    async def neighbour(self, handle: int) -> Circuit:
        """Wait until a region next door has its circuit open and has answered its seed."""

        def connected() -> Circuit | None:
            for circuit in reversed(self._open_stays()):
                region = self.session.region_by_circuit_addr(circuit.address)
                if circuit.handle == handle and region and region.connected.done():
                    region.connected.result()
                    return circuit
            return None

        self._steer(0)
        return await self.until(connected, "the neighbour's circuit")

    async def fly_across(self, handle: int) -> None:
        """Fly over the border into a region next door, and stop there."""
        (x, y), (to_x, to_y) = self.here.cell, (await self.neighbour(handle)).cell
        self._steer(FLY | CONTROLS[to_x - x, to_y - y])
        await self.until(lambda: self.here.handle == handle, "the border crossing", TRIP_SECONDS)
        self._steer(FLY)

    async def old_circuits_closed(self) -> None:
        """Wait for a DisableSimulator from each region that we have left."""
        await self.until(
            lambda: all(c.closed for c in self.circuits if c.entered and c is not self.here),
            "the old circuits to close",
        )

    async def become_god(self) -> None:
        wish = Block("RequestBlock", Godlike=True, Token=UUID(int=0))
        await self.ask(self.message("RequestGodlikePowers", wish), "GrantGodlikePowers")

    async def tap_forward(self) -> None:
        for keys in (FORWARD, 0):
            self._steer(keys)
            await asyncio.sleep(KEY_SECONDS)

    async def grant(self, cause: Callable[[], None]) -> None:
        """Do something that makes a script ask for permissions, and give them."""
        start = len(self._received)
        cause()
        data = await self.until(
            lambda: next((m for m in self._received[start:] if m.name == "ScriptQuestion"), None),
            "a script's question",
        )
        answer = {name: data["Data"][name] for name in ("TaskID", "ItemID", "Questions")}
        self.send(self.message("ScriptAnswerYes", Block("Data", **answer)))

    def say(self, text: str, channel: int = 0) -> None:
        chat = Block("ChatData", Message=text, Channel=channel, Type=1)
        self.send(self.message("ChatFromViewer", chat))

    def message(self, name: str, *blocks: Any, **agent_data: object) -> Any:
        """Build a message that opens with the usual AgentData block."""
        return Message(name, Block("AgentData", **self._ids(), **agent_data), *blocks)

    def send(self, message: Any) -> None:
        self.region.circuit.send_reliable(message)

    async def ask(
        self, message: Any, reply: str, accept: Callable[[Any], object] = lambda _: True
    ) -> Any:
        """Send a message; return the first later one that is named `reply` and accepted."""
        start = len(self._received)
        self.send(message)
        return await self.until(
            lambda: next(
                (m for m in self._received[start:] if m.name == reply and accept(m)), None
            ),
            reply,
        )

    async def until[T](
        self, find: Callable[[], T | None], what: str, seconds: float = WAIT_SECONDS
    ) -> T:
        """Wait for `find` to return something other than None or False."""
        deadline = asyncio.get_running_loop().time() + seconds
        while (found := find()) is None or found is False:
            if asyncio.get_running_loop().time() > deadline:
                raise TimeoutError(
                    f"waited {seconds} s for {what}\ncircuits: {self.circuits}\n"
                    f"alerts: {self.alerts}\nchat: {self.chat}\nkicked: {self.kicked}"
                )
            await asyncio.sleep(POLL_SECONDS)
        return found

    async def _connect(self) -> None:
        region = self.session.regions[0]
        self.circuits.append(Circuit(region.circuit_addr, region.handle, region.caps["Seed"]))
        self.session.message_handler.subscribe("*", self._record)
        if self.sees_neighbours:
            keep_circuits_at_borders(self.session)
        async with asyncio.timeout(WAIT_SECONDS):
            await region.connect(main_region=True)
        await self.until(self._has_landed, "the login region")

    async def _travel(self, request: Any) -> Trip:
        first_hop, first_message = len(self.circuits), len(self._received)

        def ended() -> Trip | None:
            hops = self.circuits[first_hop:]
            for message in self._received[first_message:]:
                if message.name == "TeleportFailed":
                    return Trip(hops, str(message["Info"]["Reason"]))
                if message.name == "TeleportLocal":
                    return Trip(hops, None)
            if self.kicked is not None:
                return Trip(hops, self.kicked)
            return Trip(hops, None) if hops and self._has_landed() else None

        self.send(request)
        return await self.until(ended, "the teleport to end", TRIP_SECONDS)

    def _has_landed(self) -> bool:
        last = self.circuits[-1]
        if not last.entered or last.is_transit or not self.region:
            return False
        return bool(self.region.connected.done())

    def _steer(self, controls: int) -> None:
        """Hold some keys down. A simulator offers only the neighbours within sight."""
        view = {"Far": REGION_METRES, "BodyRotation": Quaternion(), "HeadRotation": Quaternion()}
        self.send(self.message("AgentUpdate", ControlFlags=controls, fill_missing=True, **view))

    def _open_stays(self) -> list[Circuit]:
        return [circuit for circuit in self.neighbours + self.circuits if not circuit.closed]

    def _ids(self) -> dict[str, object]:
        return {"AgentID": self.session.agent_id, "SessionID": self.session.id}

    def _record(self, message: Any) -> None:
        self._received.append(message)
        stays = [stay for stay in self._open_stays() if stay.address == message.sender]
        if not stays:
            return
        circuit = stays[-1]
        match message.name:
            case "TeleportFinish":
                info = message["Info"]
                address = (info["SimIP"], info["SimPort"])
                hop = Circuit(address, info["RegionHandle"], str(info["SeedCapability"]))
                self.circuits.append(hop)
                self._in_transit = asyncio.Event()
                region = self.session.region_by_circuit_addr(address)
                delay_entry(region, self.entry_delay, unless=self._in_transit)
                self.before_hop(hop)
            case "EnableSimulator" if self.sees_neighbours:
                info = message["SimulatorInfo"]
                self.neighbours.append(Circuit((info["IP"], info["Port"]), info["Handle"], ""))
            case "EstablishAgentCommunication" if self.sees_neighbours:
                self._open_neighbour(message["EventData"])
            case "CrossedRegion" if self.sees_neighbours:
                self._record_crossing(message["RegionData"])
            case "RegionHandshake":
                circuit.name = str(message["RegionInfo"]["SimName"])
                is_owned = bool(message["RegionInfo"]["SimOwner"].int)
                circuit.is_transit = not is_owned and circuit.cell[1] not in self.real_rows
                if circuit.is_transit:
                    self._in_transit.set()
            case "AgentMovementComplete":
                circuit.entered = True
                circuit.version = str(message["SimData"]["ChannelVersion"])
            case "DisableSimulator":
                for stay in stays:
                    stay.closed = True
            case "KickUser":
                self.kicked = str(message["UserInfo"]["Reason"])
            case "AlertMessage" | "AgentAlertMessage":
                self.alerts.append(str(message["AlertData"]["Message"]))
            case "ChatFromSimulator":
                data = message["ChatData"]
                self.chat.append(Chat(str(data["FromName"]), str(data["Message"]), circuit.name))
            case "ImprovedInstantMessage":
                block, sender = message["MessageBlock"], message["AgentData"]["AgentID"]
                self.instant_messages.append(
                    InstantMessage(sender, block["Dialog"], block["ID"], str(block["Message"]))
                )
            case "ObjectUpdate":
                self._record_attachments(circuit, message["ObjectData"])
            case "KillObject":
                for block in message["ObjectData"]:
                    circuit.attachments.pop(block["ID"], None)

    def _open_neighbour(self, event: Any) -> None:
        host, port = event["sim-ip-and-port"].split(":")
        circuit = next(c for c in reversed(self.neighbours) if c.address == (host, int(port)))
        circuit.seed = str(event["seed-capability"])
        region = self.session.register_region(circuit.address, handle=circuit.handle)
        connect_neighbour(region)

    def _record_crossing(self, data: Any) -> None:
        """Begin a new stay on an open circuit, so that the region must show our outfit again."""
        address = (data["SimIP"], data["SimPort"])
        name = next(stay.name for stay in self._open_stays() if stay.address == address)
        seed = str(data["SeedCapability"])
        self.circuits.append(Circuit(address, data["RegionHandle"], seed, name))

    def _record_attachments(self, circuit: Circuit, objects: Any) -> None:
        for block in objects:
            pairs = bytes(block["NameValue"]).rstrip(b"\0").decode()
            if block["FullID"] == self.id:
                circuit.avatar = block["ID"]
            elif pairs.startswith(ATTACHMENT_PREFIX):
                item = UUID(pairs.removeprefix(ATTACHMENT_PREFIX))
                circuit.attachments[block["ID"]] = (block["ParentID"], item)
