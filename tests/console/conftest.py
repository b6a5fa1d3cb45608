"""Each test gets a demo of its own. `GRIDWARD` names the binary, if it is not the debug build."""

import os
from pathlib import Path

import pytest
from browser import Console, chromium, kept_demo

BINARY = Path(os.environ.get("GRIDWARD", Path(__file__).parents[2] / "target/debug/gridward"))


@pytest.fixture(scope="session")
def chrome():
    with chromium() as chrome:
        yield chrome


@pytest.fixture
def binary():
    return BINARY


@pytest.fixture
def sites(binary):
    with kept_demo(binary) as sites:
        yield sites


@pytest.fixture
def console(chrome, sites):
    yield Console(chrome, sites[0])
    chrome.get("about:blank")
