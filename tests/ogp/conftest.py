"""Each case has a demo of its own."""

import json
import subprocess

import pytest

from .client import Agent
from .demo import BINARY, Grid
from .region import Region


@pytest.fixture
def grids():
    with subprocess.Popen([BINARY, "demo", "--keep"], stdout=subprocess.PIPE) as demo:
        try:
            yield [Grid(grid) for grid in json.loads(demo.stdout.readline())["grids"]]
        finally:
            # An orderly stop would wait for the trips that a case has left unfinished.
            demo.kill()


@pytest.fixture(autouse=True)
def _demo_folders_are_the_cases(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))


@pytest.fixture
def alpha(grids):
    return grids[0]


@pytest.fixture
def beta(grids):
    return grids[1]


@pytest.fixture
def agent(alpha):
    return Agent(alpha.agent_seed)


@pytest.fixture
def region():
    with Region() as region:
        yield region
