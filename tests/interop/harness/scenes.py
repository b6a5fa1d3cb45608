"""One resident's life between two grids, and what they end up with."""

import asyncio
import re
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from typing import Any

from viewer import Item
from viewer.belongings import OBJECT
from viewer.wardrobe import LINK, Stored, Wardrobe

from .grids import Account, Grid
from .resident import SKULL, Resident

CHANNEL = 9
FROM_OBJECT = 19
# A simulator saves an appearance, and uploads what was taken, after a few seconds.
SAVE_SECONDS = 7
ANSWER_SECONDS, ASKS = 1, 20

# It tells its setting, its permissions, the wearer's walk and whether it has felt a key since.
GADGET = f"""
integer setting; list history = [1.5, "text", <1, 2, 3>]; integer keys;
default {{
    state_entry() {{ llListen({CHANNEL}, "", llGetOwner(), ""); llSetTimerEvent(600); }}
    changed(integer what) {{ if (what & CHANGED_OWNER) llResetScript(); }}
    run_time_permissions(integer granted) {{
        llTakeControls(CONTROL_FWD, TRUE, TRUE);
        llSetAnimationOverride("Walking", "run");
    }}
    control(key id, integer held, integer changed) {{ keys = TRUE; }}
    listen(integer channel, string name, key id, string text) {{
        if (text == "override")
            llRequestPermissions(id, PERMISSION_TAKE_CONTROLS | PERMISSION_OVERRIDE_ANIMATIONS);
        else if (text != "?") setting = (integer)text;
        else {{
            string walk = "-";
            if (llGetPermissions()) walk = llGetAnimationOverride("Walking");
            llOwnerSay(llList2CSV([llGetScriptName(), setting, llGetPermissions(), walk, keys]));
            keys = FALSE;
        }}
    }}
}}
"""

PART = f"""default {{
    state_entry() {{ llListen({CHANNEL}, "", llGetOwner(), "prims"); }}
    listen(integer c, string n, key id, string text) {{ llOwnerSay((string)llGetNumberOfPrims()); }}
}}"""

type Seen = dict[str, Any]


@dataclass
class Scene:
    """`restart` restarts every gateway, once all plays of the scene have asked for it."""

    home: Grid
    far: Grid
    restart: Callable[[], Awaitable[None]]
    cleanup: AsyncExitStack
    # A stock grid can fail two logins, two departures or two first scripts that come at once.
    turns: dict[Grid, asyncio.Lock]
    me: Resident = field(init=False)

    async def begin(self) -> None:
        self.me = await self.someone(self.home, "home")

    async def someone(self, grid: Grid, start: str) -> Resident:
        async with self.turns[grid]:
            account = await asyncio.to_thread(grid.create_account)
        return await self.log_in(grid, account, start)

    async def log_in(self, grid: Grid, account: Account, start: str) -> Resident:
        resident = await self.cleanup.enter_async_context(Resident(grid, account))
        async with self.turns[grid]:
            await resident.log_in(start)
        return resident

    async def local(self) -> Resident:
        """One of the far grid's own, where we will arrive."""
        return await self.someone(self.far, self.far.region("Docks").name)

    @property
    def wardrobe(self) -> Wardrobe:
        return Wardrobe(self.me)

    async def leave(self) -> None:
        address = self.far.address(self.far.region("Docks"))
        async with self.turns[self.home]:
            await self.me.go(address)

    async def come_home(self) -> None:
        await self.me.go_home()

    async def log_in_again(self) -> None:
        await self.me.logout()
        await asyncio.sleep(SAVE_SECONDS)
        self.me = await self.log_in(self.home, self.me.account, "home")
        await asyncio.sleep(3)
        await self.wardrobe.dress_at_login()

    async def build(self, who: Resident, name: str, *, scripted: bool) -> int:
        box = await who.belongings.rez_box(name)
        if scripted:
            await self.add_gadget(who, box, name)
        return box

    async def add_gadget(self, who: Resident, box: int, name: str) -> None:
        things = who.belongings
        async with self.turns[who.home]:
            things.add_script(box, await things.write_script(name, GADGET, things.suitcase))
            await asyncio.sleep(ANSWER_SECONDS / 2)
        await self.ask(who, name)

    async def build_linked(self, name: str, *, prims: int, scripts: int) -> int:
        things = self.me.belongings
        boxes = [await things.rez_box(name) for _ in range(prims)]
        script = await things.write_script("part", PART, things.suitcase)
        for box in boxes[:scripts]:
            things.add_script(box, script)
        things.link(boxes)
        await self.scripts_running(scripts)
        return boxes[0]

    async def scripts_running(self, count: int) -> list[str]:
        """What each script of a linked object says, once they all answer."""
        for _ in range(ASKS):
            heard = len(self.me.chat)
            self.me.say("prims", CHANNEL)
            await asyncio.sleep(3 * ANSWER_SECONDS)
            if len(self.me.chat) - heard == count:
                return [line.text for line in self.me.chat[heard:]]
        raise TimeoutError(f"only {len(self.me.chat) - heard} scripts run in {self.me.here.name}")

    async def own(self, name: str, *, scripted: bool = False, packed: bool = False) -> Item:
        """Make something at home and wear it. If it is `packed`, its item is in the Suitcase."""
        box, things = await self.build(self.me, name, scripted=scripted), self.me.belongings
        if packed:
            item = await things.take(box, things.suitcase)
            await self.wardrobe.wear(item)
        else:
            item = await things.wear(box, SKULL)
            await self.wardrobe.link(item)
        if scripted:
            await self.ask(self.me, name)
        return item

    async def overrider(self, *, packed: bool = False) -> Item:
        item = await self.own("Overrider", scripted=True, packed=packed)
        for order in ("override", "42"):
            self.me.say(order, CHANNEL)
            await asyncio.sleep(ANSWER_SECONDS)
        return item

    async def get(self, how: str, name: str, *, scripted: bool, copy: bool = True) -> Stored:
        """Be sold or given something by someone on the far grid."""
        seller = await self.local()
        box = await self.build(seller, name, scripted=scripted)
        if not copy:
            seller.belongings.forbid_copies(box)
        if how == "bought":
            seller.belongings.sell(box)
            await asyncio.sleep(ANSWER_SECONDS)
            self.me.belongings.buy(box)
        else:
            things = seller.belongings
            things.give(await things.take(box, things.suitcase), self.me.id)
        return await self.find(name)

    async def find(self, name: str) -> Stored:
        for _ in range(ASKS):
            for item in await self.wardrobe.items(self.me.belongings.suitcase):
                if (item.name, item.kind) == (name, OBJECT):
                    return item
            await asyncio.sleep(ANSWER_SECONDS)
        raise TimeoutError(f"{name} is not in the Suitcase")

    async def ask(self, who: Resident, script: str) -> str:
        """Press a key, and ask a script until it answers, for it may still be compiling."""
        for _ in range(ASKS):
            heard = len(who.chat)
            await who.tap_forward()
            who.say("?", CHANNEL)
            await asyncio.sleep(ANSWER_SECONDS)
            for line in who.chat[heard:]:
                if line.text.startswith(f"{script}, "):
                    return line.text.removeprefix(f"{script}, ")
        raise TimeoutError(f"{script} does not run in {who.here.name}: {who.chat}")

    async def seen(self, *scripts: str) -> Seen:
        """At home: the inventory, the links in Current Outfit, what is worn, and what was said."""
        await asyncio.sleep(3)
        items = await self.wardrobe.items()
        names = {item.id: item.name for item in items}
        told = [m.text for m in self.me.instant_messages if m.dialog == FROM_OBJECT]
        # A simulator tells of a returned object whenever it next saves the region.
        told = [text for text in told if " was returned from " not in text]
        return {
            "objects": sorted((it.path, it.name, it.rights) for it in items if it.kind == OBJECT),
            "links": sorted(
                it.name for it in items if it.kind == LINK and "Default" not in it.name
            ),
            "worn": sorted(names.get(item, "(temporary)") for item in self.me.attachments),
            "scripts": {script: await self.ask(self.me, script) for script in scripts},
            "told": [re.sub(r"(?<=\.)\s[^.]*http.*", "", text) for text in told],
        }
