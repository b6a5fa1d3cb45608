"""Every way out of a grid, with the hook and without."""

import asyncio
import re
from hashlib import md5
from pathlib import Path
from uuid import getnode

import pytest

from harness import tamper, ways
from harness.network import add_address, firewall
from harness.resident import WOUND_UP
from viewer.wardrobe import Wardrobe

pytestmark = pytest.mark.parametrize("name", ["alpha", "beta"], ids=["robust", "standalone"])
every_way = pytest.mark.parametrize("way", ["map", "landmark", "offer", "script", "onward"])
either_tampering = pytest.mark.parametrize("tampering", [tamper.plant, tamper.swap])

MANUAL = Path(__file__).parents[2] / "docs" / "hook.md"
# Far longer than the planted script takes to speak on a stock grid.
SILENCE_SECONDS = 5
# Scripts may not call private addresses. This one is put on the namespace's loopback interface.
WEB_SERVER = "192.0.1.9"


@pytest.fixture
def round_trip(grid, gateways, resident, name):
    """Takes a new resident to gamma by some way, and home. Gamma may tamper with the avatar."""

    async def travel(way, tampering=None, *, hooked=True):
        home, gamma = grid(name, hooked=hooked), grid("gamma")
        docks = gamma.region("Docks")
        traveller = await resident(home)
        prepare = ways.onward_from(grid("omega")) if way == "onward" else getattr(ways, f"by_{way}")
        leave = await prepare(traveller, gamma, docks)
        await traveller.dress()
        things = traveller.belongings
        script = await things.write_script("planted", tamper.PLANTED, things.suitcase)
        change = tampering(script.asset) if tampering else lambda _: None

        # Only new connections reach the relay, so end those that earlier cases left open.
        gateways[home].restart()
        async with tamper.tampering(gamma, home.host, home.port, change):
            await traveller.settle(await leave())
            assert traveller.here.name == docks.name
            await traveller.check_outfit()
            await traveller.go_home()
        if tampering:
            await asyncio.sleep(SILENCE_SECONDS)
        assert tamper.PLANTED_SAYS not in [line.text for line in traveller.chat]
        record = await gateways[home].recorded(traveller.id, "homecoming", "arrived")
        return traveller, record["verdict"]

    return travel


@every_way
@either_tampering
async def test_tampering_is_undone(round_trip, way, tampering):
    traveller, verdict = await round_trip(way, tampering)
    assert verdict == "suspicious"
    await traveller.check_outfit()


@every_way
async def test_untouched_trip_is_clean(round_trip, way):
    traveller, verdict = await round_trip(way)
    assert verdict == "clean"
    await traveller.check_outfit()


@pytest.mark.parametrize("place", ["default", "Expanse"])
async def test_default_and_large_regions_are_reached(grid, resident, name, place):
    home, gamma = grid(name), grid("gamma")
    region = gamma.region("Plaza" if place == "default" else place)
    address = f"{gamma.host.name}:{gamma.port}" if place == "default" else gamma.address(region)
    traveller = await resident(home, dressed=True)
    # The default regions share their coordinates.
    way = ["transit"] if place == "default" else []
    assert (await traveller.go(address)).route == [*way, region.name]
    assert traveller.here.handle == region.handle
    await traveller.check_outfit()


async def test_grid_on_https_is_reached(grid, gateways, resident, name):
    home, far = grid(name), grid("beta" if name == "alpha" else "alpha")
    traveller = await resident(home)
    await traveller.go(f"https://{far.address(far.region('Docks'))}")
    assert traveller.here.name == far.region("Docks").name
    trip = await gateways[home].recorded(traveller.id, "departure", "arrived")
    assert trip["to"].startswith("https://")


@pytest.mark.parametrize("partners", [False, True], ids=["strangers", "partners"])
async def test_landmark_leads_to_another_gateway(grid, gateways, resident, name, partners):
    home, far = grid(name), grid("beta" if name == "alpha" else "alpha")
    if partners:
        await gateways[home].trust(far, "partner", gateways[far].key)
        await gateways[far].trust(home, "partner", gateways[home].key)
    traveller = await resident(home)
    leave = await ways.by_landmark(traveller, far, far.region("Docks"))
    assert (await traveller.settle(await leave())).route == [far.region("Docks").name]


async def test_landmark_to_a_blocked_grid_ends_in_the_reason(grid, gateways, resident, name):
    home, gamma = grid(name), grid("gamma")
    leave = await ways.by_landmark(await resident(home), gamma, gamma.region("Docks"))
    await gateways[home].trust(gamma, "blocked")
    trip = await leave()
    assert trip.hops == []
    assert "gamma" in trip.failure


CLIENT_RULES = {
    "address": 'address = "127.0.0.1"',
    "viewer": 'viewer_except = "Firestorm"',
    "region": 'region = "Gamma Docks"',
    # hippolyzer gives the same digest for both.
    "mac": f'mac = "{md5(str(getnode()).encode()).hexdigest()}"',
    "id0": f'id0 = "{md5(str(getnode()).encode()).hexdigest()}"',
}


@pytest.mark.parametrize("rule", CLIENT_RULES.values(), ids=CLIENT_RULES)
async def test_rule_on_the_client_is_told_to_the_traveller(grid, gateways, resident, name, rule):
    home, gamma = grid(name), grid("gamma")
    traveller = await resident(home)
    await gateways[home].add_rule(f'{rule}\nout = "blocked"\nmessage = "Not from there."')
    trip = await traveller.teleport(gamma.address(gamma.region("Docks")))
    assert trip.hops == []
    assert "Not from there." in trip.failure


async def test_only_departures_suffer_when_the_gateway_stops(grid, gateways, resident, name):
    home, gamma = grid(name), grid("gamma")
    traveller = await resident(home)
    leave = await ways.by_landmark(traveller, gamma, gamma.region("Docks"))
    await traveller.dress()
    gateways[home].process.stop()

    trip = await leave()
    assert trip.hops == []
    assert trip.failure
    assert (await traveller.go(home.region("Docks").name)).route == [home.region("Docks").name]
    await traveller.check_outfit()

    # The script is compiled and saved by the grid's own services.
    heard = []
    add_address(WEB_SERVER)

    async def answer(reader, writer):
        heard.append(await reader.readuntil(b"</methodCall>"))
        writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: 8\r\n\r\nanswered")
        writer.close()

    async with await asyncio.start_server(answer, WEB_SERVER, 0) as server:
        url = "http://{}:{}/".format(*server.sockets[0].getsockname())
        source = f"""default {{
            state_entry() {{ llHTTPRequest("{url}",
                [HTTP_METHOD, "POST", HTTP_MIMETYPE, "text/xml"],
                "<methodCall><methodName>get_region</methodName></methodCall>"); }}
            http_response(key id, integer status, list more, string body) {{ llOwnerSay(body); }}
        }}"""
        things = traveller.belongings
        box = await things.rez_box("Caller")
        things.add_script(box, await things.write_script("caller", source, things.suitcase))
        await traveller.until(lambda: traveller.chat[-1].text == "answered", "the script's answer")
    assert b"traceparent" not in heard[0]


async def test_links_and_landmarks_outlast_the_hooks_coming_and_going(grid, resident, name):
    gamma = grid("gamma")
    annex, landmarks = gamma.region("Annex"), []
    traveller = await resident(grid(name), start=None)
    for hooked in (False, True, False, True):
        grid(name, hooked=hooked)
        async with traveller.again() as traveller:
            await traveller.go(gamma.address(annex))
            assert traveller.here.name == annex.name
            things = traveller.belongings
            landmarks.append(await things.make_landmark("Annex", things.suitcase))
            for landmark in landmarks[-2:]:
                await traveller.go_home()
                await traveller.settle(await traveller.teleport_to_landmark(landmark.asset))
                assert traveller.here.name == annex.name
            await traveller.go_home()


@every_way
@either_tampering
async def test_no_script_runs_without_the_hook(round_trip, name, way, tampering):
    traveller, verdict = await round_trip(way, tampering, hooked=False)
    if verdict != "suspicious":
        # A standalone may hide the item from its gateway, which then cannot tell what is whose.
        assert (name, verdict) == ("beta", "no baseline")
        assert "wear it again" in traveller.instant_messages[-1].text
    if traveller.hud.id not in traveller.attachments:
        await Wardrobe(traveller).put_on(traveller.hud)
    # The inventory's own script runs, but an untrusted grid's state is not taken.
    assert await traveller.count() < WOUND_UP
    assert traveller.attachments == {traveller.hat.id, traveller.hud.id}


async def test_simulator_without_the_hook_is_named(grid, gateways, round_trip, name):
    _, verdict = await round_trip("map", hooked=False)
    assert verdict != "suspicious"
    home = grid(name, hooked=False)
    (simulator,) = gateways[home].run("status")["snapshots"]["unhooked"]
    assert simulator["region"] == (home.region("Plaza").name if home.private_port else None)


async def test_firewall_does_the_hooks_work(grid, gateways, round_trip, name):
    home, gamma = grid(name, hooked=False), grid("gamma")
    rules = MANUAL.read_text().split("```nft\n")[1].split("```")[0]
    rules = re.sub(r"tcp dport {.*?}", f"tcp dport {gamma.port}", rules)
    rules = rules.replace('skuid "opensim"', f"skgid {home.host.group}")
    rules = rules.replace("192.0.2.1", home.host.address)
    rules = rules.replace("127.0.0.1:8004", f"{home.host.address}:{gateways[home].departures_port}")
    with firewall(rules):
        # Connections from before the rule would pass it by.
        home.simulator.kill()
        traveller, verdict = await round_trip("landmark", tamper.swap, hooked=False)
        assert verdict == "suspicious"
        await traveller.check_outfit()
    home.simulator.kill()
