"""hippolyzer, whose protocol code owes nothing to Gridward's, follows the two hops of the demo."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from viewer import Traveller

BINARY = os.environ.get("GRIDWARD_BIN", Path(__file__).parents[2] / "target/debug/gridward")


@pytest.fixture(scope="module")
def grids():
    with subprocess.Popen([BINARY, "demo", "--keep"], stdout=subprocess.PIPE) as demo:
        try:
            yield json.loads(demo.stdout.readline())["grids"]
        finally:
            demo.terminate()


async def test_out_through_transit_and_home_again(grids):
    alpha, beta = grids
    async with Traveller() as traveller:
        traveller.real_rows = range(990, 1010)
        name = "{first} {last}".format(**alpha["resident"])
        await traveller.login(alpha["public_url"], name, "any password")
        start = traveller.here.handle

        trip = await traveller.teleport(f"{beta['public_url']}:Beta Twin")
        assert trip.route == ["transit", "Beta Twin"]
        assert traveller.here.handle == start
        await traveller.old_circuits_closed()

        assert (await traveller.teleport_home()).route == ["transit", "Alpha Plaza"]
        await traveller.old_circuits_closed()
