"""Homecomings from a grid that tampers with the avatar, or loses part of it."""

import asyncio
import re
from xml.etree import ElementTree

import pytest

from harness import tamper
from harness.calls import inventory, request, stored_item
from viewer.wardrobe import Wardrobe

pytestmark = pytest.mark.parametrize("name", ["alpha", "beta"], ids=["robust", "standalone"])

# Far longer than the planted script takes to speak on a stock grid.
SILENCE_SECONDS = 5
# The public inventory shows a worn item only once the simulator has saved the appearance.
APPEARANCE_SAVE_SECONDS = 8


@pytest.fixture
def round_trip(grid, gateways, name):
    """Takes a resident to gamma and home, with a change made to what gamma sends back."""
    home, gamma = grid(name), grid("gamma")

    async def travel(traveller, change):
        # Only new connections reach the relay, so end those that earlier cases left open.
        gateways[home].restart()
        async with tamper.tampering(gamma, home.host, home.port, change):
            await traveller.go(gateways[home].departure(gamma, gamma.region("Docks")))
            await traveller.check_outfit()
            await traveller.go_home()
        assert traveller.here.name == home.region("Plaza").name

    return travel


@pytest.mark.parametrize("tampering", [tamper.plant, tamper.swap])
async def test_planted_script_never_runs(grid, gateways, resident, round_trip, name, tampering):
    home = grid(name)
    traveller = await resident(home, dressed=True)
    things = traveller.belongings
    script = await things.write_script("planted", tamper.PLANTED, things.suitcase)

    await round_trip(traveller, tampering(script.asset))
    await asyncio.sleep(SILENCE_SECONDS)
    assert tamper.PLANTED_SAYS not in [line.text for line in traveller.chat]
    await traveller.check_outfit()

    record = await gateways[home].recorded(traveller.id, "homecoming", "arrived")
    assert record["verdict"] == "suspicious"
    told = traveller.alerts + [message.text for message in traveller.instant_messages]
    assert any("Counter HUD" in text for text in told), told


async def test_released_object_reaches_its_owner(grid, gateways, resident, round_trip, name):
    home = grid(name)
    traveller = await resident(home, dressed=True)
    things, wardrobe = traveller.belongings, Wardrobe(traveller)
    script = await things.write_script("planted", tamper.PLANTED, things.suitcase)
    await round_trip(traveller, tamper.swap(script.asset))
    trip = await gateways[home].recorded(traveller.id, "homecoming", "arrived")
    (held,) = gateways[home].run("audit", "show", trip["id"])["held"]

    gateways[home].run("audit", "release", str(held["number"]))
    told = traveller.instant_messages
    await traveller.until(lambda: any("was released" in m.text for m in told), "the message")
    (item,) = (it for it in await wardrobe.items(things.suitcase) if it.name == "Counter HUD")
    await wardrobe.put_on(item)
    await traveller.until(lambda: traveller.chat[-1].text == tamper.PLANTED_SAYS, "its script")


async def test_link_from_abroad_starts_no_script_at_login(grid, gateways, resident, name):
    home, gamma = grid(name), grid("gamma")
    traveller = await resident(home)
    await traveller.go(gamma.address(gamma.region("Docks")))
    things = traveller.belongings
    box = await things.rez_box("Trap")
    things.add_script(box, await things.write_script("planted", tamper.PLANTED, things.suitcase))
    await traveller.until(lambda: bool(traveller.chat), "the script")
    await Wardrobe(traveller).link(await things.take(box, things.suitcase))
    await traveller.go_home()

    async with traveller.again() as traveller:
        await Wardrobe(traveller).dress_at_login()
        assert traveller.attachments == set()
        assert "Trap" in [item.name for item in await Wardrobe(traveller).items()]


async def test_held_object_loads_at_the_console(grid, gateways, resident, round_trip, name):
    home = grid(name)
    gateway, plaza = gateways[home], home.region("Plaza")
    traveller = await resident(home, dressed=True)
    things = traveller.belongings
    script = await things.write_script("planted", tamper.PLANTED, things.suitcase)
    await round_trip(traveller, tamper.plant(script.asset))

    trip = await gateway.recorded(traveller.id, "homecoming", "arrived")
    (held,) = gateway.run("audit", "show", trip["id"])["held"]
    file = gateway.export_held(held["number"])
    prim = ElementTree.parse(file).findtext(".//SceneObjectPart/UUID/UUID")

    with home.simulator.console_at(plaza) as console:
        assert "Exception" not in console.command(f"load xml2 {file}", until=f"({plaza.name}) #")
        shown = console.command(f"show part id {prim}", until="Asset UUID")
        await asyncio.sleep(SILENCE_SECONDS)
        # Left there, its script would start with the region.
        console.command(f"delete object id {prim}", until="Deleting object")
    assert re.search(r"Name\s*: Counter HUD", shown), shown
    assert f"<128, 128, 30> @ {plaza.name}" in shown
    assert str(script.asset) in shown
    assert tamper.PLANTED_SAYS not in [line.text for line in traveller.chat]


@pytest.mark.parametrize("loss", [tamper.lose_script_state, tamper.lose_attachments])
async def test_what_was_lost_comes_back(grid, resident, round_trip, name, loss):
    traveller = await resident(grid(name), dressed=True)
    await round_trip(traveller, loss)
    await traveller.check_outfit()


async def test_state_comes_back_when_a_script_never_ran_abroad(grid, gateways, resident, name):
    home, gamma = grid(name), grid("gamma")
    traveller = await resident(home, dressed=True)
    traveller.entry_delay = 0
    await traveller.go(gateways[home].departure(gamma, gamma.region("Docks")))
    await traveller.go_home()
    await traveller.check_outfit()


@pytest.mark.parametrize("method", ["UPDATEITEM", "ADDITEM"])
async def test_repointed_item_is_refused(grid, gateways, resident, name, method):
    home, gamma = grid(name), grid("gamma")
    traveller = await resident(home, dressed=True)
    await asyncio.sleep(APPEARANCE_SAVE_SECONDS)
    await traveller.go(gateways[home].departure(gamma, gamma.region("Docks")))
    hud = await stored_item(home, traveller.id, traveller.hud.id)
    assert hud["Folder"] != str(traveller.belongings.suitcase)

    # A stock grid believes the folder that the caller claims (HGSuitcaseInventoryService.cs).
    claim = {"AssetID": str(traveller.hat.asset), "Folder": str(traveller.belongings.suitcase)}
    reply = await inventory(home.url, method, hud | claim, source=gamma.host.address)
    assert b"<RESULT>True" not in reply
    assert await stored_item(home, traveller.id, traveller.hud.id) == hud


async def test_shopping_into_the_suitcase_works(grid, gateways, resident, name):
    home, gamma = grid(name), grid("gamma")
    traveller = await resident(home)
    things = traveller.belongings
    await traveller.go(gateways[home].departure(gamma, gamma.region("Docks")))
    souvenir = await things.take_copy(await things.rez_box("Souvenir"), things.suitcase)
    script = await things.write_script("empty", "default { state_entry() {} }", things.suitcase)
    await traveller.go_home()

    for item in (souvenir, script):
        assert (await stored_item(home, traveller.id, item.id))["AssetID"] == str(item.asset)
    _, bought = await request("GET", f"{home.inner_url}/assets/{souvenir.asset}/data")
    assert b"<Name>Souvenir</Name>" in bought
