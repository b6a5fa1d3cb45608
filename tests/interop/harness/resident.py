"""A fresh account, logged in, that can dress and check what it wears."""

import asyncio
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from viewer import Belongings, Item, Social, Traveller, Trip

from .grids import Account, Grid

SKULL, HUD_CENTRE = 2, 31
CHANNEL = 7
# A script that starts afresh counts from zero, so a count this high shows that state was kept.
WOUND_UP = 100
# A simulator fetches a visitor's assets in the background, and starts only the scripts that are
# attached by the time the viewer enters (ScenePresence.cs, CompleteMovement). On loopback the
# viewer wins that race unless it waits.
ENTRY_DELAY = 2.0
ASK_SECONDS, ASKS = 0.5, 60

COUNTER = f"""
integer count;
tell() {{ llOwnerSay("count " + (string)count); }}
default {{
    state_entry() {{ llListen({CHANNEL}, "", llGetOwner(), ""); tell(); }}
    changed(integer what) {{ if (what & CHANGED_REGION) {{ ++count; tell(); }} }}
    listen(integer channel, string name, key id, string text) {{ count += (integer)text; tell(); }}
}}
"""


class Resident(Traveller):
    hat: Item
    hud: Item

    def __init__(self, home: Grid, account: Account | None = None) -> None:
        super().__init__()
        self.entry_delay = ENTRY_DELAY
        self.home = home
        self.account = account or home.create_account()
        self.belongings = Belongings(self)
        self.social = Social(self)

    async def log_in(self, start: str = "home") -> None:
        await self.login(self.home.url, self.account.name, self.account.password, start)

    @asynccontextmanager
    async def again(self, start: str = "home") -> AsyncIterator["Resident"]:
        """A new login of the same account."""
        await self.logout()
        async with Resident(self.home, self.account) as resident:
            await resident.log_in(start)
            yield resident

    async def dress(self) -> None:
        """Make and wear a plain hat and a HUD with a counter, and wind the counter up."""
        things = self.belongings
        self.hat = await things.wear(await things.rez_box("Hat"), SKULL)
        box = await things.rez_box("Counter HUD")
        things.add_script(box, await things.write_script("counter", COUNTER, things.suitcase))
        await self.count()
        self.hud = await things.wear(box, HUD_CENTRE)
        await self.count()
        self.say(str(WOUND_UP), CHANNEL)
        await self.until(lambda: self.chat[-1].text == f"count {WOUND_UP}", "the counter to wind")

    async def go(self, address: str) -> Trip:
        return await self.settle(await self.teleport(address))

    async def go_home(self) -> Trip:
        return await self.settle(await self.teleport_home())

    async def settle(self, trip: Trip) -> Trip:
        """Check that a trip succeeded, and wait until the regions behind us have let go."""
        assert trip.failure is None, trip
        await self.old_circuits_closed()
        return trip

    async def check_outfit(self) -> None:
        """Check that just the hat and the HUD are worn, and the counter runs with its state."""
        outfit = {self.hat.id, self.hud.id}
        await self.until(lambda: self.attachments >= outfit, f"the attachments {outfit}")
        count = await self.count()
        assert count >= WOUND_UP, f"the counter lost its state in {self.here.name}: {self.chat}"
        assert self.attachments == outfit

    async def count(self) -> int:
        """Ask the counter until it answers, for it may still be compiling."""
        heard = len(self.chat)
        for _ in range(ASKS):
            self.say("0", CHANNEL)
            await asyncio.sleep(ASK_SECONDS)
            for line in reversed(self.chat[heard:]):
                if line.heard_in == self.here.name and (
                    m := re.fullmatch(r"count (\d+)", line.text)
                ):
                    return int(m[1])
        raise TimeoutError(f"the counter is not running in {self.here.name}: {self.chat}")
