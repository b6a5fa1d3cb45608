"""Two fresh standalones become partners by the commands of docs/linking.md, and no others."""

import asyncio
import json
import os
import re
import subprocess
import urllib.request
from pathlib import Path
from unittest.mock import patch

import pytest

from harness.gateway import RELOAD_SECONDS
from harness.grids import Standalone
from harness.opensim import Region
from harness.process import Process


class Operator:
    """Someone with a stock standalone who has never used Gridward."""

    def __init__(self, world, name, number, port):
        regions = [Region(f"{name.title()} Plaza", 1000, 1000)]
        self.grid = Standalone(world, name, number, port, regions)
        self.folder = world / f"{name}-gateway"
        self.gateway = Process(world, self.folder.name, self.grid.host.group)
        self.commands = []

    def set_up(self):
        # Writes the stock files, without starting the grid yet.
        with patch.object(self.grid.simulator, "start"):
            self.grid.start()
        advice = self.run("init", "--from", str(self.grid.simulator.folder / "OpenSim.ini"))
        for change in advice["stock"]["changes"]:
            make(change)
        # These grids share one machine that has many addresses; the doctor asks for this there.
        config = self.folder / "gridward.toml"
        config.write_text(config.read_text().replace("0.0.0.0:", f"{self.grid.host.address}:"))
        self.grid.simulator.hook = lambda: Path(advice["hook"]["path"])
        self.grid.simulator.start()
        self.gateway.start(self._command("serve"), self.grid.world)
        self.gateway.wait_for_log("serving")

    def run(self, *arguments):
        command = [*self._command(*arguments), "--json"]
        done = subprocess.run(command, capture_output=True, text=True, group=self.grid.host.group)
        assert done.returncode == 0, f"{command}: {done.stdout}{done.stderr}"
        return json.loads(done.stdout)

    def doctor(self, *address):
        return {step["name"]: step for step in self.run("doctor", *address)["steps"]}

    def _command(self, *arguments):
        self.commands.append(arguments)
        return [os.environ["GRIDWARD_BIN"], *arguments, "--dir", str(self.folder)]


def make(change):
    file = Path(change["file"])
    lines = file.read_text().split("\n")
    lines[change["line"] - 1] = f'{change["key"]} = "{change["value"]}"'
    file.write_text("\n".join(lines))


@pytest.fixture(scope="module")
def operators(world):
    both = Operator(world.folder, "east", 7, 9500), Operator(world.folder, "west", 8, 9600)
    for operator in both:
        operator.set_up()
    yield both
    for operator in both:
        operator.gateway.stop()
        operator.grid.simulator.kill()


async def test_fresh_grids_become_partners_and_an_avatar_crosses(operators, resident):
    east, west = operators
    for operator in operators:
        own = operator.doctor()
        assert own["urls"]["outcome"] == own["forwarded-address"]["outcome"] == "ok"
    west.run("trust", "accept", east.run("trust", "invite")["code"])
    await asyncio.sleep(RELOAD_SECONDS)
    steps = east.doctor("west")
    assert steps["way-back"]["outcome"] == west.doctor("east")["way-back"]["outcome"] == "ok"
    assert max(len(east.commands), len(west.commands)) <= 5

    search = steps["coordinates"]["text"].split("search the map for ")[1]
    traveller = await resident(east.grid, dressed=True)
    assert (await traveller.go(search)).route == ["transit", "West Plaza"]
    await traveller.check_outfit()

    for operator in operators:
        operator.run("keys", "rotate")
    await asyncio.sleep(3 * RELOAD_SECONDS)
    assert east.doctor("west")["partner-key"]["outcome"] == "ok"
    assert (await traveller.go_home()).route == ["transit", "East Plaza"]
    await traveller.check_outfit()


async def test_travel_goes_on_when_one_side_lowers_the_partnership(operators, resident):
    east, west = operators
    west.run("trust", "accept", east.run("trust", "invite")["code"])
    east.run("trust", "set", "west", "untrusted")
    await asyncio.sleep(RELOAD_SECONDS)
    assert east.doctor("west")["partner-key"]["code"] == "not-our-partner"
    assert west.doctor("east")["partner-key"]["code"] == "not-their-partner"

    for home, far in (east, west), (west, east):
        there, back = far.grid.region("Plaza"), home.grid.region("Plaza")
        traveller = await resident(home.grid, dressed=True)
        search = home.run("link", far.grid.address(there))["search"]
        assert (await traveller.go(search)).route[-1] == there.name
        assert (await traveller.go_home()).route[-1] == back.name
        await traveller.check_outfit()
    east.run("trust", "undo")
    await asyncio.sleep(RELOAD_SECONDS)


async def test_a_first_time_visitor_consents_by_the_link_in_the_refusal(operators, resident):
    east, west = operators
    with (west.folder / "policy.toml").open("a") as policy:
        policy.write("\n[levels.partner]\nconsent = true\n[levels.untrusted]\nconsent = true\n")
    await asyncio.sleep(RELOAD_SECONDS)
    address = west.grid.address(west.grid.region("Plaza"))
    traveller = await resident(east.grid)

    trip = await traveller.teleport(address)
    assert trip.hops == []
    link = re.search(r"http://\S+/consent/\S+$", trip.failure)[0]
    with urllib.request.urlopen(link, data=b"", timeout=10) as page:
        assert b"has agreed" in page.read()
    assert (await traveller.go(address)).route == ["transit", "West Plaza"]


async def test_stocks_unable_to_verify_identity_gets_its_cause(operators, resident):
    east, west = operators
    # Without the hook, west's inner port is a stock grid called by a name that it does not know.
    west.grid.simulator.kill()
    west.grid.simulator.hook = None
    west.grid.simulator.start()
    address = f"{west.grid.host.name}:{west.grid.port + 10000}:West Plaza"
    assert east.doctor(address)["name"]["code"] == "other-name"
    traveller = await resident(east.grid)
    trip = await traveller.teleport(east.run("link", address)["search"])
    assert "but that grid calls itself west.test:9600" in trip.failure
