"""Which way a trip takes under the settings that `init` writes, and the wait for a region."""

import asyncio
import json
from math import dist

import pytest
from hippolyzer.lib.base.message.message import Block, Message

from harness import ways

STARTS_AFTER = 30
WEBHOOK = ("127.0.0.1", 7990)


@pytest.fixture
def settings():
    return 'webhook.url = "http://{}:{}/"'.format(*WEBHOOK)


@pytest.fixture
def asleep(world, grid):
    """The spare simulator's first region, which is registered and does not answer."""
    grid("alpha").start_simulator(world.spare)
    return world.spare.regions[0]


@pytest.fixture
async def alerts():
    """What the webhook has been sent."""
    heard = []

    async def answer(reader, writer):
        head = (await reader.readuntil(b"\r\n\r\n")).decode().lower()
        length = int(head.split("content-length:")[1].split()[0])
        heard.append(json.loads(await reader.readexactly(length)))
        writer.write(b"HTTP/1.1 204 No Content\r\nConnection: close\r\n\r\n")
        writer.close()

    async with await asyncio.start_server(answer, *WEBHOOK):
        yield heard


@pytest.mark.parametrize("name", ["alpha", "beta"], ids=["robust", "standalone"])
async def test_only_a_collision_leads_through_transit(grid, gateways, resident, name):
    home, gamma = grid(name), grid("gamma")
    traveller = await resident(home, dressed=True)
    assert (await traveller.go(gamma.address(gamma.region("Docks")))).route == ["Gamma Docks"]
    await traveller.check_outfit()
    await traveller.go_home()
    assert (await gateways[home].recorded(traveller.id, "homecoming", "arrived"))[
        "verdict"
    ] == "clean"

    trip = await traveller.go(gamma.address(gamma.region("Plaza")))
    assert trip.route == ["transit", "Gamma Plaza"]
    assert trip.hops[0].name == home.region("Plaza").name
    # The viewer is told of no simulator version but the two real ones', which are the same.
    assert len({circuit.version for circuit in traveller.circuits}) == 1


async def test_a_jump_too_far_for_the_viewer_is_made_in_two_halves(grid, resident):
    alpha, beta = grid("alpha"), grid("beta")
    leave = await ways.by_map(await resident(alpha), beta, beta.region("Fields"))
    stopover, end = (await leave()).hops
    assert stopover.is_transit
    assert end.cell == (3020, 3000)
    assert max(dist(stopover.cell, it) for it in ((1000, 1000), end.cell)) < 2048


async def test_travellers_wait_for_a_simulator_that_starts_late(
    world, grid, gateways, resident, asleep, alerts
):
    alpha, gamma = grid("alpha"), grid("gamma")
    await gateways[alpha].trust(gamma, "trusted")
    visitor, returner = await resident(gamma, dressed=True), await resident(alpha, dressed=True)
    await returner.go(gamma.address(gamma.region("Docks")))
    await returner.check_outfit()
    world.spare.kill()

    async def start_late():
        await asyncio.sleep(STARTS_AFTER)
        await asyncio.to_thread(alpha.start_simulator, world.spare)

    async def go(traveller):
        assert (await traveller.go(alpha.address(asleep))).route == ["transit", asleep.name]
        assert sum("is starting" in alert for alert in traveller.alerts) >= 3
        await traveller.check_outfit()

    async def go_later(traveller):
        # A stock simulator mixes up two searches that come at once.
        await asyncio.sleep(3)
        await go(traveller)

    await asyncio.gather(start_late(), go(visitor), go_later(returner))
    assert [(it["event"], it["detail"]["region"]) for it in alerts] == [("wake", asleep.name)]


@pytest.mark.parametrize("how", ["chat", "button"])
async def test_a_wait_can_be_cancelled(world, grid, gateways, resident, asleep, how):
    alpha, gamma = grid("alpha"), grid("gamma")
    traveller = await resident(gamma, dressed=True)
    world.spare.kill()

    async def cancel():
        await traveller.until(lambda: "is starting" in str(traveller.alerts), "the wait")
        if how == "chat":
            traveller.say("cancel")
        else:
            ids = Block("Info", AgentID=traveller.id, SessionID=traveller.session.id)
            traveller.send(Message("TeleportCancel", ids))

    trip, _ = await asyncio.gather(traveller.go(alpha.address(asleep)), cancel())
    assert trip.route == ["transit", "Gamma Plaza"]
    await traveller.check_outfit()
    assert (await gateways[alpha].recorded(traveller.id, "arrival", "returned"))[
        "code"
    ] == "cancelled"
