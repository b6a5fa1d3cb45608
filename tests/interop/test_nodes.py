"""A grid that two nodes serve behind HAProxy."""

import signal

import pytest

from harness.nodes import Nodes


@pytest.fixture
def nodes(world, grid):
    nodes = Nodes(grid("sigma"))
    nodes.start(known=world.others(nodes.grid))
    return nodes


async def test_leaving_by_one_node_and_coming_home_by_the_other(nodes, grid, resident):
    home, gamma = nodes.grid, grid("gamma")
    traveller = await resident(home, dressed=True)
    # The departure is b's, so its PUT and its event queue go by way of a.
    nodes.only("departures", nodes.b)
    nodes.only("public", nodes.a)

    trip = await traveller.go(nodes.b.departure(gamma, gamma.region("Plaza")))
    assert trip.route == ["transit", gamma.region("Plaza").name]
    await traveller.check_outfit()
    await nodes.a.recorded(traveller.id, "departure", "arrived")

    nodes.b.process.stop(signal.SIGKILL)
    assert (await traveller.go_home()).route == ["transit", home.region("Plaza").name]
    await traveller.check_outfit()
    assert (await nodes.a.recorded(traveller.id, "homecoming", "arrived"))["verdict"] == "clean"


async def test_trips_whose_calls_are_dealt_out_in_turn(nodes, grid, resident):
    home, gamma = nodes.grid, grid("gamma")
    traveller = await resident(home, dressed=True)
    for _ in range(3):
        await traveller.go(nodes.a.departure(gamma, gamma.region("Docks")))
        await traveller.check_outfit()
        assert (await traveller.go_home()).route == ["transit", home.region("Plaza").name]
        await traveller.check_outfit()

    visitor = await resident(gamma)
    docks = home.region("Docks")
    assert (await visitor.go(home.address(docks))).route == ["transit", docks.name]
    await nodes.b.recorded(visitor.id, "arrival", "arrived")
    nodes.b.run("audit", "verify")
