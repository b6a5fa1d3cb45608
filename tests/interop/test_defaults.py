"""A grid that is set up as `init` says loses no delivery, leaks nothing and has no way round."""

import asyncio
import json
import xmlrpc.client
from uuid import UUID

import pytest

from harness.calls import delivered, request, suitcase_items
from viewer.belongings import INVENTORY_OFFER, NO_ID, Item
from viewer.wardrobe import Wardrobe

pytestmark = pytest.mark.parametrize("name", ["alpha", "beta"], ids=["robust", "standalone"])


@pytest.fixture
async def met(grid, resident, name):
    """A resident who has left a box on gamma and gone home, and one of gamma's who has met them."""
    home, gamma = grid(name), grid("gamma")
    docks = gamma.region("Docks")
    traveller, friend = await resident(home), await resident(gamma, start=docks.name)
    await traveller.go(gamma.address(docks))
    box = await traveller.belongings.rez_box("Left Behind")
    await traveller.go_home()
    return traveller, friend, box


async def give_only_copy(friend, to):
    things = friend.belongings
    box = await things.rez_box("Only Copy")
    things.forbid_copies(box)
    things.give(await things.take(box, things.suitcase), to)


@pytest.mark.parametrize("online", [True, False], ids=["at-home", "offline"])
async def test_gift_and_returned_object_arrive(grid, met, name, online):
    home, gamma = grid(name), grid("gamma")
    traveller, friend, box = met
    owner = traveller.id
    if not online:
        await traveller.logout()

    await give_only_copy(friend, owner)
    gift = await delivered(home, owner, "Only Copy")
    if online:
        offer = await traveller.social.receive(friend.id, INVENTORY_OFFER)
        assert str(offer.id) == gift["ID"]

    gamma.make_god(friend.account)
    async with friend.again(gamma.region("Docks").name) as landlord:
        await landlord.become_god()
        landlord.belongings.give_back(box)
        await delivered(home, owner, "Left Behind")


async def test_blocked_grids_gift_is_kept(grid, gateways, met, name):
    home, gamma = grid(name), grid("gamma")
    traveller, friend, _ = met
    await gateways[home].trust(gamma, "blocked")
    await give_only_copy(friend, traveller.id)
    await asyncio.sleep(5)

    assert "Only Copy" not in [item["Name"] for item in await suitcase_items(home, traveller.id)]
    case = await gateways[home].recorded(traveller.id, None, "refused")
    *_, asset, item = gateways[home].run("audit", "show", case["id"])["held"]
    assert item["name"] == "Only Copy"
    assert asset["bytes"] > 1000

    gateways[home].run("audit", "release", str(item["number"]))
    released = await delivered(home, traveller.id, "Only Copy")
    await Wardrobe(traveller).put_on(Item(UUID(released["ID"]), "Only Copy", NO_ID, NO_ID))


async def test_nobody_goes_round_the_gateway(grid, gateways, resident, name):
    home, gamma = grid(name), grid("gamma")
    avatar = (await resident(home)).id
    port = home.simulator.port if home.private_port else home.inner_port
    simulator, inner = (
        f"http://{home.host.name}:{port}",
        f"http://{home.host.name}:{home.inner_port}",
    )
    message = xmlrpc.client.dumps(({"to_agent_id": str(avatar)},), "grid_instant_message").encode()
    root = {"METHOD": "GETROOTFOLDER", "PRINCIPAL": str(avatar)}
    forged = {"X-Forwarded-For": "127.0.0.1"}
    for method, url, body in [
        ("PUT", f"{simulator}/agent/{avatar}/", b"{}"),
        ("POST", f"{simulator}/object/{avatar}/", b"{}"),
        ("POST", f"{simulator}/", message),
        ("POST", f"{inner}/xinventory", root),
        ("GET", f"{inner}/assets/{avatar}", None),
        ("POST", f"{inner}/foreignagent/{avatar}/", b"{}"),
    ]:
        assert (await request(method, url, body, forged, gamma.host.address))[0] == 403, url
        assert (await request(method, url, body, None, home.host.address))[0] != 403, url
    assert gateways[home].diagnose("sealed")["outcome"] == "ok"


async def test_email_address_stays_at_home(grid, resident, name):
    home, gamma = grid(name), grid("gamma")
    traveller = await resident(home)

    async def preferences(source):
        params = {"UserId": str(traveller.id), "EMail": "", "IMViaEmail": False, "Visible": False}
        call = {"jsonrpc": "2.0", "id": "1", "method": "user_preferences_request", "params": params}
        headers = {"Content-Type": "application/json-rpc"}
        _, reply = await request("POST", home.url, json.dumps(call).encode(), headers, source)
        return json.loads(reply)

    assert "abroad" in (await preferences(gamma.host.address))["error"]["message"]
    if not home.private_port:
        pytest.skip("a stock standalone on SQLite fails to read preferences")
    assert (await preferences(home.host.address))["result"]["EMail"]
    await traveller.go(gamma.address(gamma.region("Docks")))
    assert (await preferences(gamma.host.address))["result"]["EMail"] == ""


async def test_doctor_fails_while_the_way_round_is_open(grid, gateways, name):
    step = gateways[grid(name, hooked=False)].diagnose("sealed")
    assert (step["outcome"], step["code"]) == ("failed", "not-sealed")
