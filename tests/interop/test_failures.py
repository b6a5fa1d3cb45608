"""Trips that are refused, or that break after the viewer has moved."""

import asyncio

import pytest

from harness.gateway import ALWAYS_TRANSIT

fronted = pytest.mark.parametrize("name", ["alpha", "beta"], ids=["robust", "standalone"])


@pytest.fixture
def settings():
    return ALWAYS_TRANSIT


@fronted
async def test_visitor_from_a_blocked_grid_is_told_why(grid, gateways, resident, name):
    gamma, far = grid("gamma"), grid(name)
    address = far.address(far.region("Docks"))
    traveller = await resident(gamma)
    await gateways[far].trust(gamma, "blocked")

    trip = await traveller.teleport(address)
    assert trip.hops == []
    assert "gamma" in trip.failure
    await gateways[far].recorded(traveller.id, "arrival", "refused")

    await gateways[far].trust(gamma, "untrusted")
    assert (await traveller.go(address)).route == ["transit", far.region("Docks").name]


@fronted
async def test_resident_bound_for_a_blocked_grid_is_told_why(grid, gateways, resident, name):
    home, gamma = grid(name), grid("gamma")
    address = gateways[home].departure(gamma, gamma.region("Docks"))
    traveller = await resident(home)
    assert await traveller.search(address)
    await gateways[home].trust(gamma, "blocked")

    trip = await traveller.teleport(address)
    assert trip.hops == []
    assert "gamma" in trip.failure
    await gateways[home].recorded(traveller.id, "departure", "refused")


@fronted
async def test_search_for_a_blocked_grid_ends_in_the_reason(grid, gateways, resident, name):
    home, gamma = grid(name), grid("gamma")
    traveller = await resident(home)
    await gateways[home].trust(gamma, "blocked")
    heard = gamma.simulator.process.log.stat().st_size

    trip = await traveller.teleport(gamma.address(gamma.region("Fields")))
    assert trip.hops == []
    assert "gamma" in trip.failure
    assert b"GATEKEEPER" not in gamma.simulator.process.log.read_bytes()[heard:]


async def test_arrival_goes_back_when_the_target_dies(world, grid, gateways, resident):
    gamma, alpha = grid("gamma"), grid("alpha")
    alpha.start_simulator(world.spare)
    await gateways[alpha].trust(gamma, "trusted")
    traveller = await resident(gamma, dressed=True)

    await assert_brought_back(traveller, alpha.address(world.spare.regions[0]), world.spare)
    await gateways[alpha].recorded(traveller.id, "arrival", "returned")

    await traveller.go(alpha.address(alpha.region("Docks")))
    assert traveller.here.name == alpha.region("Docks").name
    await traveller.check_outfit()


@fronted
async def test_departure_comes_back_when_the_target_dies(grid, gateways, resident, name):
    home, omega = grid(name), grid("omega")
    address = gateways[home].departure(omega, omega.region("Docks"))
    # Starting away from home tells a return to the source from a return home.
    traveller = await resident(home, start=home.region("Docks").name, dressed=True)

    await assert_brought_back(traveller, address, omega.simulator)
    await gateways[home].recorded(traveller.id, "departure", "returned")

    await asyncio.to_thread(omega.start)
    await traveller.go(address)
    assert traveller.here.name == omega.region("Docks").name
    await traveller.check_outfit()


async def assert_brought_back(traveller, address, target):
    """Kill the target once it has accepted the avatar, just as the viewer leaves for transit."""
    source = traveller.here
    traveller.before_hop = lambda _: target.kill()
    trip = await traveller.teleport(address)
    traveller.before_hop = lambda _: None

    await traveller.settle(trip)
    assert trip.route == ["transit", source.name]
    await traveller.check_outfit()
