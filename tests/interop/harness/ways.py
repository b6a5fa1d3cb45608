"""The ways by which people leave for another grid.

Each does what must come first, and gives the teleport itself for the case to make.
"""

from collections.abc import Awaitable, Callable

from viewer import Trip

from .grids import Grid
from .opensim import Region
from .resident import Resident

type Leave = Callable[[], Awaitable[Trip]]

GATE_CHANNEL = 8
GATE = f"""
default {{
    state_entry() {{ llListen({GATE_CHANNEL}, "", llGetOwner(), ""); llOwnerSay("gate open"); }}
    listen(integer channel, string name, key id, string place) {{
        osTeleportOwner(place, <128, 128, 30>, <1, 0, 0>);
    }}
}}
"""


async def by_map(traveller: Resident, far: Grid, region: Region) -> Leave:
    return lambda: traveller.teleport(far.address(region))


async def by_landmark(traveller: Resident, far: Grid, region: Region) -> Leave:
    await traveller.go(far.address(region))
    things = traveller.belongings
    landmark = await things.make_landmark(region.name, things.suitcase)
    await traveller.go_home()
    return lambda: traveller.teleport_to_landmark(landmark.asset)


async def by_offer(traveller: Resident, far: Grid, region: Region) -> Leave:
    # A simulator can only write to foreigners whom it has met.
    await traveller.go(far.address(region))
    await traveller.go_home()
    async with Resident(far) as host:
        await host.log_in(region.name)
        offer = await host.social.lure(traveller)
    return lambda: traveller.accept_lure(offer)


async def by_script(traveller: Resident, far: Grid, region: Region) -> Leave:
    things = traveller.belongings
    gate = await things.rez_box("Gate")
    things.add_script(gate, await things.write_script("gate", GATE, things.suitcase))
    await traveller.until(lambda: any(c.text == "gate open" for c in traveller.chat), "the gate")
    return lambda: traveller.teleport_by_script(far.address(region), GATE_CHANNEL)


def onward_from(first: Grid) -> Callable[[Resident, Grid, Region], Awaitable[Leave]]:
    async def onward(traveller: Resident, far: Grid, region: Region) -> Leave:
        async def leave() -> Trip:
            await traveller.go(first.address(first.region("Docks")))
            await traveller.count()
            return await traveller.teleport(far.address(region))

        return leave

    return onward
