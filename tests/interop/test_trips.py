"""Trips into, out of and between grids that have a gateway. `harness/world.py` lists the grids."""

import re

import pytest

from harness.calls import launch_abroad
from harness.gateway import ALWAYS_TRANSIT
from harness.resident import WOUND_UP

fronted = pytest.mark.parametrize("name", ["alpha", "beta"], ids=["robust", "standalone"])
# Plaza has the same coordinates as the region that every trip starts from.
either_region = pytest.mark.parametrize(
    "place", ["Docks", "Plaza"], ids=["elsewhere", "same-coordinates"]
)


@pytest.fixture
def settings():
    return ALWAYS_TRANSIT


@fronted
@either_region
async def test_stock_to_gridward_and_home(grid, gateways, resident, name, place):
    gamma, far = grid("gamma"), grid(name)
    region = far.region(place)
    await gateways[far].trust(gamma, "trusted")
    traveller = await resident(gamma, dressed=True)

    trip = await traveller.go(far.address(region))
    assert trip.route == ["transit", region.name]
    assert traveller.here.handle == region.handle
    await traveller.check_outfit()
    await gateways[far].recorded(traveller.id, "arrival", "arrived")

    # The way back to a stock grid does not pass the gateway, so it needs other coordinates.
    await traveller.go(gamma.address(gamma.region("Docks")))
    assert traveller.here.name == gamma.region("Docks").name
    await traveller.check_outfit()


@fronted
async def test_untrusted_visitors_script_keeps_its_state(grid, resident, name):
    gamma, far = grid("gamma"), grid(name)
    traveller = await resident(gamma, dressed=True)
    await traveller.go(far.address(far.region("Docks")))
    assert await traveller.count() >= WOUND_UP
    assert traveller.attachments == {traveller.hat.id, traveller.hud.id}


@fronted
async def test_stock_robust_to_gridward(grid, gateways, resident, name):
    omega, far = grid("omega"), grid(name)
    await gateways[far].trust(omega, "trusted")
    traveller = await resident(omega, dressed=True)
    trip = await traveller.go(far.address(far.region("Plaza")))
    assert trip.route == ["transit", far.region("Plaza").name]
    await traveller.check_outfit()


@fronted
@either_region
async def test_gridward_to_stock_and_teleport_home(grid, gateways, resident, name, place):
    home, gamma = grid(name), grid("gamma")
    gateway, region = gateways[home], gamma.region(place)
    traveller = await resident(home, dressed=True)

    trip = await traveller.go(gateway.departure(gamma, region))
    assert trip.route == ["transit", region.name]
    assert traveller.here.handle == region.handle
    await traveller.check_outfit()
    await gateway.recorded(traveller.id, "departure", "arrived")

    assert (await traveller.go_home()).route == ["transit", home.region("Plaza").name]
    await traveller.check_outfit()
    record = await gateway.recorded(traveller.id, "homecoming", "arrived")
    assert record["verdict"] == "clean"


@fronted
async def test_coming_home_by_address(grid, gateways, resident, name):
    home, gamma = grid(name), grid("gamma")
    traveller = await resident(home, dressed=True)
    await traveller.go(gateways[home].departure(gamma, gamma.region("Docks")))
    await traveller.check_outfit()

    trip = await traveller.go(home.address(home.region("Docks")))
    assert trip.route == ["transit", home.region("Docks").name]
    await traveller.check_outfit()


@pytest.mark.parametrize(("home", "far"), [("alpha", "beta"), ("beta", "alpha")])
@pytest.mark.parametrize("partners", [False, True], ids=["strangers", "partners"])
async def test_gridward_to_gridward(grid, gateways, resident, home, far, partners):
    home, far = grid(home), grid(far)
    if partners:
        await gateways[home].trust(far, "partner", gateways[far].key)
        await gateways[far].trust(home, "partner", gateways[home].key)
    else:
        await gateways[far].trust(home, "trusted")
    traveller = await resident(home, dressed=True)

    *hops, end = (await traveller.go(gateways[home].departure(far, far.region("Plaza")))).route
    assert end == far.region("Plaza").name
    assert hops == ["transit"] * (1 if partners else 2)
    await traveller.check_outfit()
    await gateways[home].recorded(traveller.id, "departure", "arrived")
    await gateways[far].recorded(traveller.id, "arrival", "arrived")

    assert (await traveller.go_home()).route == ["transit", home.region("Plaza").name]
    await traveller.check_outfit()


@fronted
async def test_console_line_links_a_region(grid, gateways, resident, name):
    home, gamma = grid(name), grid("gamma")
    quay = gamma.region("Quay")
    line = gateways[home].run("link", gamma.address(quay))["console"]
    console = home.simulator.process
    # Grids that were kept up still have the link from the last run.
    console.command(f"unlink-region {gamma.address(quay)}", until="unlink")
    console.command(line, until="Hyperlink established")

    traveller = await resident(home)
    assert (await traveller.go(gamma.address(quay))).route == ["transit", quay.name]


@fronted
async def test_visitor_moves_on_through_transit(grid, gateways, resident, name):
    gamma, host, omega = grid("gamma"), grid(name), grid("omega")
    await gateways[host].trust(gamma, "trusted")
    await gateways[host].trust(omega, "trusted")
    traveller = await resident(gamma, dressed=True)
    await traveller.go(host.address(host.region("Plaza")))
    await traveller.check_outfit()

    # First on to a third grid, and after another visit back to the visitor's own.
    for far in (omega, gamma):
        trip = await traveller.go(gateways[host].departure(far, far.region("Plaza")))
        assert trip.route == ["transit", far.region("Plaza").name]
        await traveller.check_outfit()
        if far is omega:
            await traveller.go(host.address(host.region("Plaza")))
            await traveller.check_outfit()


@fronted
async def test_landmark_leads_straight_to_a_fronted_region(grid, gateways, resident, name):
    gamma, far = grid("gamma"), grid(name)
    await gateways[far].trust(gamma, "trusted")
    docks = far.region("Docks")
    traveller = await resident(gamma, dressed=True)
    await traveller.go(far.address(docks))
    await traveller.check_outfit()
    landmark = await traveller.belongings.make_landmark("Docks", traveller.belongings.suitcase)
    await traveller.go_home()
    await traveller.check_outfit()

    trip = await traveller.settle(await traveller.teleport_to_landmark(landmark.asset))
    assert trip.route == [docks.name]
    await traveller.check_outfit()


@fronted
async def test_landmark_leads_out_to_a_stock_grid(grid, resident, name):
    home, gamma = grid(name), grid("gamma")
    fields = gamma.region("Fields")
    traveller = await resident(home)
    await traveller.go(gamma.address(fields))
    landmark = await traveller.belongings.make_landmark("Fields", traveller.belongings.suitcase)
    await traveller.go_home()

    trip = await traveller.settle(await traveller.teleport_to_landmark(landmark.asset))
    assert trip.route == [fields.name]


@fronted
async def test_lure_leads_straight_to_a_fronted_region(grid, gateways, resident, name):
    gamma, far = grid("gamma"), grid(name)
    await gateways[far].trust(gamma, "trusted")
    docks = far.region("Docks")
    guest = await resident(gamma, dressed=True)
    host = await resident(gamma)
    await host.go(far.address(docks))
    # A simulator can only write to foreigners whom it has met.
    await guest.go(far.address(docks))
    await guest.check_outfit()
    await guest.go_home()
    await guest.check_outfit()

    trip = await guest.settle(await guest.accept_lure(await host.social.lure(guest)))
    assert trip.route == [docks.name]
    await guest.check_outfit()


@fronted
async def test_login_straight_to_a_fronted_region(grid, resident, name):
    home = grid(name)
    traveller = await resident(home, start=home.region("Docks").name)
    assert [circuit.name for circuit in traveller.circuits] == [home.region("Docks").name]


@fronted
@pytest.mark.parametrize(("names_home", "way"), [(False, "direct"), (True, "transit")])
async def test_login_from_another_grid_is_admitted(grid, gateways, resident, name, names_home, way):
    """That is as far as such a login gets on a stock grid too; see test_stock.py."""
    gamma, far = grid("gamma"), grid(name)
    traveller = await resident(gamma, start=None)
    await launch_abroad(traveller, far, far.region("Docks"), names_home=names_home)
    log = far.simulator.process.log.read_text()
    assert re.search(f"{far.region('Docks').name} told of incoming .* {traveller.account.id}", log)
    # A viewer asks its first region for things that a transit region lacks. But a login that names
    # its home looks like a teleport.
    records = [
        it for it in gateways[far].export_log().splitlines() if str(traveller.account.id) in it
    ]
    assert f'"way":"{way}"' in "".join(records).replace("\\", "")


@fronted
async def test_old_circuits_are_closed(grid, gateways, resident, name):
    home, gamma = grid(name), grid("gamma")
    traveller = await resident(home)
    await traveller.go(gateways[home].departure(gamma, gamma.region("Plaza")))
    await traveller.go_home()

    assert [circuit.closed for circuit in traveller.circuits] == [True] * 4 + [False]
    assert [region.circuit_addr for region in traveller.session.regions] == [traveller.here.address]
