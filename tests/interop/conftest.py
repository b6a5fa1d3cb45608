"""Fixtures for the interop cases; `run` makes the namespaces that they need."""

import os
from contextlib import AsyncExitStack
from pathlib import Path

import pytest

from harness.gateway import Gateway
from harness.resident import Resident
from harness.world import World


@pytest.fixture(scope="session")
def world():
    if "INTEROP_WORLD" not in os.environ:
        pytest.skip("start these cases with tests/interop/run")
    return World(Path(os.environ["INTEROP_WORLD"]))


@pytest.fixture
def gateways():
    """The gateways that this case uses, by their grid."""
    return {}


@pytest.fixture
def settings():
    """What each gateway's config has beyond `init`'s. A module may have a fixture of its own."""
    return ""


@pytest.fixture
def grid(world, gateways, settings):
    """Gives a running grid by name, with its gateway if it has one."""

    def start(name, *, hooked=True):
        grid = world.grids[name]
        if grid in world.fronted:
            world.set_hook(grid, hooked)
        grid.start()
        if grid in world.fronted and grid not in gateways:
            gateway = gateways[grid] = Gateway(grid)
            gateway.settings = settings
            gateway.start(known=world.others(grid))
        return grid

    return start


@pytest.fixture
async def resident():
    """Gives a new resident of a grid."""
    async with AsyncExitStack() as cleanup:

        async def create(home, *, start="home", dressed=False):
            resident = await cleanup.enter_async_context(Resident(home))
            if start:
                await resident.log_in(start)
            if dressed:
                await resident.dress()
            return resident

        yield create
