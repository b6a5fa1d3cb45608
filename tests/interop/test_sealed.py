"""Sealed deployment: a simulator's own port is forwarded to the gateway."""

import json
from contextlib import ExitStack

import pytest

from harness import calls
from harness.gateway import ALWAYS_TRANSIT, SEAL_OFFSET
from harness.network import forwarded
from harness.resident import WOUND_UP


@pytest.fixture
def settings():
    return ALWAYS_TRANSIT


@pytest.fixture(params=["alpha", "delta"], ids=["robust", "standalone"])
def sealed(request, world, grid, gateways):
    home = grid(request.param)
    simulators = [home.simulator]
    if home is world.alpha:
        home.start_simulator(world.spare)
        simulators.append(world.spare)
        gateways[home].start(known=world.others(home), seal=simulators)
    with ExitStack() as cleanup:
        for port in (simulator.port for simulator in simulators):
            cleanup.enter_context(forwarded(home.host, port, port + SEAL_OFFSET))
        yield home


@pytest.fixture
def border(world, sealed):
    """Two regions side by side: in two simulators on Robust, in the one of a standalone."""
    east = world.spare.regions[1] if sealed is world.alpha else sealed.region("East")
    return sealed.region("West"), east


@pytest.fixture
async def borderer(sealed, border, resident):
    """A dressed resident, west of the border, whose viewer opens circuits to neighbours."""
    traveller = await resident(sealed, start=None)
    traveller.sees_neighbours = True
    await traveller.log_in(border[0].name)
    await traveller.dress()
    return traveller


async def test_border_is_crossed_both_ways(border, borderer):
    west, east = border
    for crossings, region in enumerate((east, west), 1):
        await borderer.fly_across(region.handle)
        assert borderer.here.name == region.name
        await borderer.check_outfit()
        # The counter adds one for each change of region.
        assert await borderer.count() == WOUND_UP + crossings


@pytest.mark.parametrize("crossed", [False, True], ids=["from-login", "after-crossing"])
async def test_leaving_closes_neighbours_circuits(
    grid, gateways, sealed, border, borderer, crossed
):
    gamma, (west, east) = grid("gamma"), border
    await borderer.neighbour(east.handle)
    if crossed:
        await borderer.fly_across(east.handle)
        await borderer.check_outfit()
    behind = borderer.neighbours + borderer.circuits
    assert {circuit.name for circuit in behind if not circuit.closed} == {west.name, east.name}

    trip = await borderer.go(gateways[sealed].departure(gamma, gamma.region("Plaza")))
    assert trip.route == ["transit", gamma.region("Plaza").name]
    await borderer.until(lambda: all(c.closed for c in behind), "the neighbours' circuits to close")
    assert [region.circuit_addr for region in borderer.session.regions] == [borderer.here.address]
    await borderer.check_outfit()


async def test_resident_travels_within_the_grid_and_abroad(world, grid, gateways, sealed, resident):
    gamma = grid("gamma")
    # Dressing uses capabilities, and each teleport needs the event queue's long poll.
    traveller = await resident(sealed, dressed=True)
    nearby = world.spare.regions[0] if sealed is world.alpha else sealed.region("Docks")
    assert (await traveller.go(nearby.name)).route == [nearby.name]
    await traveller.check_outfit()

    trip = await traveller.go(gateways[sealed].departure(gamma, gamma.region("Plaza")))
    assert trip.route == ["transit", gamma.region("Plaza").name]
    await traveller.check_outfit()

    assert (await traveller.go_home()).route == ["transit", sealed.region("Plaza").name]
    await traveller.check_outfit()


async def test_visitor_arrives_and_leaves(grid, gateways, sealed, resident):
    gamma, docks = grid("gamma"), sealed.region("Docks")
    await gateways[sealed].trust(gamma, "trusted")
    traveller = await resident(gamma, dressed=True)
    assert (await traveller.go(sealed.address(docks))).route == ["transit", docks.name]
    await traveller.check_outfit()

    # Leaving ends with a call from the far grid to the sealed simulator, to release the avatar.
    assert (await traveller.go_home()).route == [gamma.region("Plaza").name]
    await traveller.check_outfit()


async def test_direct_put_passes_only_from_the_grids_own_hosts(world, sealed, resident):
    traveller = await resident(sealed)
    plaza = sealed.region("Plaza")
    url = f"http://{sealed.host.name}:{sealed.simulator.port}/agent/{traveller.id}/"
    position = {
        "message_type": "AgentPosition",
        "agent_uuid": str(traveller.id),
        "session_uuid": str(traveller.session.id),
        "destination_uuid": str(plaza.id),
    }

    async def put(source):
        body, headers = json.dumps(position).encode(), {"Content-Type": "application/json"}
        status, _ = await calls.request("PUT", url, body, headers, source)
        return status

    assert await put(sealed.host.address) == 200
    assert await put(world.gamma.host.address) in (403, 404)
