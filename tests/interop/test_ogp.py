"""OGP and the directory against real regions."""

import asyncio
import hashlib
import json
from urllib.parse import quote
from uuid import uuid4

import pytest
from hippolyzer.lib.base.datatypes import Vector3
from hippolyzer.lib.base.message.message import Block

from ogp.client import Agent, log_in
from viewer import Traveller

# A simulator saves a changed appearance after 5 s (AvatarFactoryModule.cs).
APPEARANCE_SAVE_SECONDS = 7
# A grid marks an avatar offline a moment after its logout has been answered.
LOGOUT_SECONDS = 3
# How long the agent domain takes a stock region's word before it asks.
VIEWER_WAIT_SECONDS = 61

fronted = pytest.mark.parametrize("name", ["alpha", "beta"], ids=["robust", "standalone"])


def seed(grid, region):
    return f"{grid.url}/ogp/region/{quote(region.name)}"


def agent_of(traveller):
    """Logs in, but leaves the login's own start region unvisited."""
    account, url = traveller.account, traveller.home.url
    password = "$1$" + hashlib.md5(account.password.encode()).hexdigest()
    login = log_in(url, *account.name.split(), password)
    return login, Agent.of_login(url, login)


async def enter(traveller, login, placed):
    await traveller.enter(login | json.loads(json.dumps(placed, default=str)))


async def test_an_avatar_is_placed_in_a_stock_region(grid, gateways, resident):
    home = grid("alpha")
    docks, traveller = home.region("Docks"), await resident(home, start=None)
    # Someone who has a last region is taken for a duplicate of their own login, at first.
    async with Traveller() as earlier:
        await earlier.login(home.url, traveller.account.name, traveller.account.password)
    await asyncio.sleep(LOGOUT_SECONDS)
    login, agent = agent_of(traveller)
    await enter(traveller, login, agent.place(seed(home, docks), position=[100, 110, 30]))
    assert (traveller.here.name, traveller.here.handle) == (docks.name, docks.handle)
    await gateways[home].recorded(traveller.id, "homecoming", "arrived")

    for refusal in (agent.try_place(seed(home, home.region("Plaza"))), agent.log_out()):
        assert "cannot be told to derez" in refusal["message"]
    assert (agent.region, traveller.kicked) == (seed(home, docks), None)

    # From here on it is a login like any other.
    await traveller.go(home.region("Plaza").name)
    assert gateways[home].run("kick", str(traveller.id), "--reason", "Bye")["was_present"]
    await traveller.until(lambda: traveller.kicked == "Bye", "the kick")
    assert agent.status == "offline"


@pytest.mark.parametrize("names", [("alpha", "beta"), ("beta", "alpha")], ids="-to-".join)
async def test_a_visitor_is_placed_on_another_grid(grid, gateways, resident, names):
    home, far = map(grid, names)
    docks, traveller = far.region("Docks"), await resident(home, start=None)
    login, agent = agent_of(traveller)
    await enter(traveller, login, agent.place(seed(far, docks)))
    assert traveller.here.name == docks.name
    await gateways[home].recorded(traveller.id, "departure", "arrived")
    await gateways[far].recorded(traveller.id, "arrival", "arrived")

    listed = {entry["avatar"]: entry for entry in gateways[far].run("who")["travellers"]}
    assert gateways[far].run("kick", str(listed[str(traveller.id)]["id"]))["was_present"]
    await traveller.until(lambda: traveller.kicked, "the kick")


@fronted
async def test_a_stock_region_takes_exactly_one_avatar(grid, resident, name):
    home = grid(name)
    _, agent = agent_of(await resident(home, start=None))
    avatar, fish = ({"id": uuid4(), "kind": kind, "owner": agent.id} for kind in ("avatar", "fish"))
    for entities in ([], [fish], [avatar, fish]):
        agent.post("agent/entities", {"entities": entities})
        assert agent.try_place(seed(home, home.region("Docks")))["message"].startswith(
            "A stock OpenSimulator region takes exactly one avatar"
        )


@fronted
async def test_an_avatar_that_is_in_world_is_found_and_not_placed_twice(grid, resident, name):
    home = grid(name)
    traveller = await resident(home, start=None)
    login, agent = agent_of(traveller)
    await traveller.enter(login)
    assert agent.try_place(seed(home, home.region("Docks")))["error"] == "in-world"
    assert traveller.kicked is None


@fronted
async def test_kick_clears_the_flag_that_blocks_the_next_login(grid, gateways, resident, name):
    home = grid(name)
    traveller = await resident(home)
    avatar = str(traveller.id)
    await traveller.logout()
    await asyncio.sleep(LOGOUT_SECONDS)
    # A login that never connects stays marked online.
    agent_of(traveller)
    assert not gateways[home].run("kick", avatar)["was_present"]
    assert agent_of(traveller)[0]["login"] == "true"


def reshape(traveller):
    """What every viewer sends on entering, and what makes a simulator save the whole look."""
    sliders = [Block("VisualParam", ParamValue=100) for _ in range(218)]
    textures = Block("ObjectData", TextureEntry=b"")
    size = Vector3(0.45, 0.6, 1.9)
    traveller.send(
        traveller.message("AgentSetAppearance", textures, *sliders, SerialNum=9, Size=size)
    )


async def test_a_standalone_refuses_a_placement_that_would_overwrite_the_saved_look(grid, resident):
    home = grid("beta")
    _, agent = agent_of(await resident(home, start=None))
    refusal = agent.try_place(seed(home, home.region("Docks")))
    assert "a placement without it would overwrite it" in refusal["message"]
    assert agent.status != "online"


async def test_a_placement_leaves_the_saved_outfit_alone(grid, resident):
    home = grid("alpha")
    dressed = await resident(home, dressed=True)
    await asyncio.sleep(APPEARANCE_SAVE_SECONDS)
    await dressed.logout()
    await asyncio.sleep(LOGOUT_SECONDS)

    async with Traveller() as placed:
        login, agent = agent_of(dressed)
        await enter(placed, login, agent.place(seed(home, home.region("Docks"))))
        reshape(placed)
        await asyncio.sleep(APPEARANCE_SAVE_SECONDS)
    await asyncio.sleep(LOGOUT_SECONDS)
    async with Traveller() as again:
        await again.login(home.url, dressed.account.name, dressed.account.password)
        outfit = {dressed.hat.id, dressed.hud.id}
        await again.until(lambda: again.attachments == outfit, "the saved outfit")


async def test_an_agent_whose_viewer_never_connects_can_be_placed_again(grid, gateways, resident):
    home = grid("alpha")
    traveller, docks = await resident(home, start=None), seed(home, home.region("Docks"))
    login, agent = agent_of(traveller)
    agent.place(docks)
    await asyncio.sleep(VIEWER_WAIT_SECONDS)
    await gateways[home].recorded(agent.id, "homecoming", "failed")
    assert agent.status == "offline"
    await enter(traveller, login, agent.place(docks))
    await gateways[home].recorded(traveller.id, "homecoming", "arrived")
