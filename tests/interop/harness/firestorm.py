"""Real Firestorm on a virtual screen, driven through LEAP and watched through its logs."""

import asyncio
import os
import re
import signal
import subprocess
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote
from uuid import UUID, uuid4

import llsd

from viewer.wardrobe import Wardrobe

from .firestorm_leap import Leap
from .grids import Account, Grid
from .opensim import Region
from .process import Process
from .resident import CHANNEL, WOUND_UP, Resident

DISPLAY = ":77"
WIDTH, HEIGHT = 1024, 700
LONGEST_PASSWORD = 16
CHEST = 1
# A simulator refuses a teleport until the last one has been cleared up.
SETTLE_SECONDS = 4
ASK_SECONDS, ASKS = 2, 10
CHAT_BOX = "/main_view//nearby_chat//chat_box"
MAP_SEARCH = "/main_view//worldmap//location//filter edit box"
# Firestorm warns of the currency of each stock grid that it enters.
CURRENCY = "CurrencyURIOverrideReceived"

SETTINGS = {
    # As cheap as software rendering gets.
    "WindowWidth": WIDTH,
    "WindowHeight": HEIGHT,
    "SkipBenchmark": True,
    "NoHardwareProbe": True,
    "RenderQualityPerformance": 0,
    "RenderFarClip": 32,
    "RenderResolutionDivisor": 4,
    "FSLimitFramerate": True,
    "FramePerSecondLimit": 10,
    "YieldTime": 40,
    # Nothing that needs the internet, or greets a new user.
    "GridListDownload": False,
    "AudioStreamingMedia": False,
    "AudioStreamingMusic": False,
    "EnableVoiceChat": False,
    "FSShowWhitelistReminder": False,
    "FirstLoginThisInstall": False,
    "ShowMyComplexityChanges": 0,
    # The bridge would be one more attachment.
    "UseLSLBridge": False,
    # The notices that could give a transit region away.
    "FSShowBackSLURL": True,
    "FSShowServerVersionChangeNotice": True,
    # For the system's browser, the viewer first asks, and so names the link that was clicked.
    "PreferredBrowserBehavior": 0,
}
LOGGING = {
    "default-level": "INFO",
    "log-always-flush": True,
    "settings": [{"level": "DEBUG", "tags": ["Teleport"]}],
}

GAUGE = f"""
default {{
    state_entry() {{ llListen({CHANNEL}, "", llGetOwner(), ""); llOwnerSay("ready"); }}
    listen(integer channel, string name, key id, string text) {{
        if (llGetAgentInfo(id) & AGENT_FLYING) llOwnerSay("flying in " + llGetRegionName());
        else llOwnerSay("on foot in " + llGetRegionName());
    }}
}}
"""


@dataclass(frozen=True)
class Seen:
    """What the viewer made of a trip."""

    # The regions that it entered. A transit region is one.
    hops: int
    # How often the teleport screen came and went.
    screens: int
    notices: list[str]


async def create_dressed_account(home: Grid, far: Grid) -> tuple[Account, set[UUID]]:
    """An account that wears a `Resident`'s outfit and a gauge of flight, and those items.

    The outfit has been to `far`. Firestorm enters a region at once, and a simulator that has yet
    to fetch a visitor's assets by then never starts their scripts (see `ENTRY_DELAY`).
    """
    id = uuid4()
    account = Account(id, f"F{id.hex[:8]} {home.name.title()}", uuid4().hex[:LONGEST_PASSWORD])
    home.accounts.process.command(
        f'create user {account.name} {account.password} f@{home.host.name} {id} ""',
        until="created successfully",
    )
    async with Resident(home, account) as resident:
        await resident.log_in()
        await resident.dress()
        things = resident.belongings
        box = await things.rez_box("Gauge")
        things.add_script(box, await things.write_script("gauge", GAUGE, things.suitcase))
        await resident.until(lambda: resident.chat[-1].text == "ready", "the gauge")
        outfit = [resident.hat, resident.hud, await things.wear(box, CHEST)]
        for item in outfit:
            await Wardrobe(resident).link(item)
        await resident.go(far.address(far.region("Docks")))
        await resident.go_home()
        await resident.logout()
    await asyncio.sleep(SETTLE_SECONDS)
    return account, {item.id for item in outfit}


class Firestorm:
    """One login. Its log and screenshots go among the grids' logs."""

    def __init__(self, home: Grid, account: Account, outfit: set[UUID]) -> None:
        self.home = home
        self.account = account
        self.outfit = outfit
        self._folder = home.world / f"firestorm-{account.id.hex[:8]}"
        self._screen = Process(home.world, "xvfb")
        self._process = Process(home.world, self._folder.name)
        self._leap = Leap(home.world / "firestorm.socket")
        self._log_start = self._notices_start = 0

    async def start(self) -> None:
        settings = self._folder / "user_settings"
        settings.mkdir(parents=True)
        (settings / "logcontrol-dev.xml").write_bytes(llsd.format_xml(LOGGING))
        # That leaves the abstract socket, which is private to our network namespace.
        private = ["-nolisten", "tcp", "-nolisten", "unix", "-nolock"]
        screen = ["Xvfb", DISPLAY, "-screen", "0", f"{WIDTH}x{HEIGHT}x24", *private]
        self._screen.start(["nice", *screen, "-displayfd", "1"], self._folder)
        self._screen.wait_for_log(DISPLAY[1:])
        command = ["nice", os.environ["FIRESTORM_BIN"], "--leap", self._leap.plugin]
        for name, value in SETTINGS.items():
            command += ["--set", name, str(value).lower()]
        command += ["--grid", self.home.url.removeprefix("http://")]
        command += ["--login", *self.account.name.split(), self.account.password]
        environment = {
            "DISPLAY": DISPLAY,
            "HOME": str(self._folder),
            "FIRESTORM_X64_USER_DIR": str(self._folder),
            "LIBGL_ALWAYS_SOFTWARE": "1",
        }
        self._process.start(command, self._folder, environment)
        await self._leap.connect()
        leap = self._leap
        self._process.wait_for_log("--> STATE_LOGIN_AUTH_INIT")
        leap.send("LLNotifications", "forward", channel="Visible", pump=leap.pump)
        self._process.wait_for_log("--> STATE_STARTED")
        await leap.ask(
            "LLViewerControl", "set", group="PerAccount", key="LogNearbyChat", value=True
        )
        await asyncio.sleep(SETTLE_SECONDS)
        await self.dismiss_notices()
        # The counter's state does not outlast a logout.
        await self.say(f"/{CHANNEL} {WOUND_UP}")
        await self.heard(f"count {WOUND_UP}")

    def stop(self) -> None:
        if self._process.running():
            # A launcher script may stand between us and the viewer.
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
        self._process.stop()
        self._screen.stop()
        self._leap.close()

    async def region(self) -> str:
        return str((await self._leap.ask("LLFloaterAbout", "getInfo"))["REGION"])

    async def leave_by_name(self, grid: Grid, region: Region) -> None:
        await self._begin()
        name = region.name if await self._is_on(grid) else grid.address(region)
        await self._leap.ask("LLTeleportHandler", "teleport", regionname=name, x=128, y=128, z=30)

    async def leave_by_map(self, grid: Grid, region: Region) -> None:
        await self._begin()
        self._leap.send("LLFloaterReg", "showInstance", name="world_map")
        await self._leap.ask("LLWindow", "keyDown", path=MAP_SEARCH, keysym="End")
        for _ in (await self._leap.ask("LLWindow", "getInfo", path=MAP_SEARCH))["value"]:
            self._leap.send("LLWindow", "keyDown", keysym="Backsp")
        await self._type(MAP_SEARCH, grid.address(region))
        await asyncio.sleep(SETTLE_SECONDS)
        self.screenshot("map")
        await self._leap.ask("LLFloaterReg", "clickButton", name="world_map", button="Teleport")
        self._leap.send("LLFloaterReg", "hideInstance", name="world_map")

    async def leave_by_link(self, grid: Grid, region: Region) -> None:
        await self._begin()
        place = f"{quote(region.name)}/128/128/30"
        link = f"hop://{grid.host.name}:{grid.port}/app/teleport/{place}"
        self._leap.send("LLURLDispatcher", "dispatch", url=link)
        await self._confirm("TeleportViaSLAPP")

    async def leave_by_landmark(self, asset: UUID) -> None:
        """Raise the question that a double click on a landmark does, and agree."""
        await self._begin()
        question = "TeleportFromLandmark"
        self._leap.send("LLNotifications", "requestAdd", name=question, payload={"asset_id": asset})
        await self._confirm(question)

    async def leave_for_home(self) -> None:
        await self._begin()
        self._leap.send("UI", "call", function="World.TeleportHome")

    async def hop_begun(self) -> None:
        await self._leap.until(lambda: "TELEPORT_MOVING" in self._log(), "the first hop")

    async def arrival(self, region: Region) -> Seen:
        def is_over() -> bool:
            states = self._states()
            entered = f"Changing home region to region id {region.id}" in self._log()
            return bool(states) and states[-1] == "NONE" and (entered or self._failed())

        await self._leap.until(is_over, f"the arrival in {region.name}")
        await asyncio.sleep(SETTLE_SECONDS)
        here = await self.region()
        self.screenshot(f"in {here}")
        seen = Seen(
            hops=self._log().count("Changing home region"),
            screens=len(re.findall(r"(?<!NONE) NONE", " ".join(["NONE", *self._states()]))),
            notices=self.notices(),
        )
        print(f"{here}: {seen}")
        assert here == region.name, seen
        await self.dismiss_notices()
        return seen

    def notices(self) -> list[str]:
        """The dialogs and toasts since the trip began."""
        recent = self._leap.events[self._notices_start :]
        return list({it["id"]: it["message"] for it in recent if it["name"] != CURRENCY}.values())

    async def notice(self, text: str) -> str:
        def find() -> str | None:
            return next((notice for notice in self.notices() if text in notice), None)

        return await self._leap.until(find, f"a notice with {text!r}")

    async def heard(self, text: str) -> str:
        def find() -> str | None:
            return next((line for line in self._chat().splitlines() if text in line), None)

        return await self._leap.until(find, f"chat with {text!r}")

    async def click_link_in_dialog(self) -> str:
        """Click down the middle of the dialog until the viewer offers to open a page."""
        for y in range(HEIGHT // 2 + 60, HEIGHT // 2 - 60, -10):
            for op in ("mouseDown", "mouseUp"):
                await self._leap.ask("LLWindow", op, button="LEFT", x=WIDTH // 2, y=y)
            await self.region()
            if offer := self._shown("WebLaunchExternalTarget"):
                return str(offer["payload"]["url"])
        raise AssertionError(f"nothing to click in {self.notices()}")

    async def say(self, text: str) -> None:
        self._leap.send("LLFloaterReg", "showInstance", name="fs_nearby_chat")
        await self._type(CHAT_BOX, text)

    async def take_off(self) -> None:
        if not await self.check_outfit():
            self._leap.send("UI", "call", function="Agent.toggleFlying")
            await asyncio.sleep(ASK_SECONDS)
            assert await self.check_outfit()

    async def check_outfit(self) -> bool:
        """Check that all is worn and the counter has its state. Return whether we are flying."""
        here, start = await self.region(), len(self._chat())
        for _ in range(ASKS):
            await self.say(f"/{CHANNEL} 0")
            await asyncio.sleep(ASK_SECONDS)
            said = self._chat()[start:]
            count = re.search(r"count (\d+)", said)
            if count and f" in {here}" in said:
                break
        else:
            raise TimeoutError(f"the scripts do not both answer in {here}: {said!r}")
        assert int(count[1]) >= WOUND_UP
        worn = (await self._leap.ask("LLAgent", "getAttachedObjectsList"))["attachments"]
        assert sorted(it["inventory_item_id"] for it in worn) == sorted(self.outfit)
        return f"flying in {here}" in said

    async def make_landmark(self) -> UUID:
        """Return its asset."""
        self._leap.send("UI", "call", function="World.CreateLandmark")
        await asyncio.sleep(SETTLE_SECONDS)
        self._leap.send("LLFloaterReg", "hideInstance", name="add_landmark")
        root = await self._leap.ask("LLInventory", "getBasicFolderID", ft_name="root_inv")
        found = await self._leap.ask(
            "LLInventory", "collectDescendantsIf", folder_id=root["id"], type="landmark"
        )
        newest = max(found["items"].values(), key=lambda item: item["creation_date"])
        return UUID(str(newest["asset_id"]))

    def newest_in_history(self) -> str:
        """The link in the last entry of the teleport history."""
        (file,) = self._folder.glob("*/teleport_history.txt")
        return str(llsd.parse_notation(file.read_bytes().splitlines()[-1])["slurl"])

    def screenshot(self, name: str) -> None:
        logs = self._process.log.parent
        number = len(list(logs.glob("*.png")))
        file = logs / f"firestorm-{number:03}-{name.lower().replace(' ', '-')}.png"
        subprocess.run(["import", "-display", DISPLAY, "-window", "root", file], check=True)

    async def dismiss_notices(self) -> None:
        await self.region()
        for id in {it["id"] for it in self._leap.events}:
            self._leap.send("LLNotifications", "cancel", uuid=id)
        await self.region()

    async def _begin(self) -> None:
        await self.dismiss_notices()
        self._log_start = self._process.log.stat().st_size
        self._notices_start = len(self._leap.events)

    async def _confirm(self, name: str) -> None:
        question = await self._leap.until(lambda: self._shown(name), name)
        self._notices_start = len(self._leap.events)
        agreed = {"OK_okcancelignore": True}
        self._leap.send("LLNotifications", "respond", uuid=question["id"], response=agreed)

    async def _type(self, path: str, text: str) -> None:
        self._leap.send("LLWindow", "pasteText", path=path, text=text)
        await self._leap.ask("LLWindow", "keyDown", keysym="Enter")

    async def _is_on(self, grid: Grid) -> bool:
        return (await self.region()).startswith(grid.name.title())

    def _shown(self, name: str) -> Any:
        recent = self._leap.events[self._notices_start :]
        return next((it for it in recent if it["name"] == name), None)

    def _failed(self) -> bool:
        return bool(self._shown("CouldNotTeleportReason"))

    def _states(self) -> list[str]:
        return re.findall(r"Setting teleport state to TELEPORT_(\w+)", self._log())

    def _log(self) -> str:
        with self._process.log.open("rb") as log:
            log.seek(self._log_start)
            return log.read().decode(errors="replace")

    def _chat(self) -> str:
        return "".join(file.read_text() for file in self._folder.glob("*/chat.txt"))
