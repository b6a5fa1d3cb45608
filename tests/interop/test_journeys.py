"""A resident passes through two grids before coming home."""

import asyncio

import pytest

from harness import tamper

# Far longer than the planted script takes to speak on a stock grid.
SILENCE_SECONDS = 5


@pytest.mark.parametrize("name", ["alpha", "beta"], ids=["robust", "standalone"])
async def test_planting_on_the_first_grid_names_both(grid, gateways, resident, name):
    home, first, last = grid(name), grid("gamma"), grid("omega")
    gateway = gateways[home]
    traveller = await resident(home, dressed=True)
    things = traveller.belongings
    script = await things.write_script("planted", tamper.PLANTED, things.suitcase)

    # Only new connections reach the relay, so end those that earlier cases left open.
    last.simulator.kill()
    last.start()
    await traveller.go(first.address(first.region("Docks")))
    await traveller.count()
    # Between two stock grids, the avatar's data goes straight to the next simulator.
    async with tamper.tampering(first, last.host, last.simulator.port, tamper.plant(script.asset)):
        await traveller.go(last.address(last.region("Docks")))
    await traveller.count()
    # The script is free to run abroad, and has had time to.
    await asyncio.sleep(SILENCE_SECONDS)
    heard_abroad = len(traveller.chat)
    await traveller.go_home()

    await asyncio.sleep(SILENCE_SECONDS)
    assert tamper.PLANTED_SAYS not in [line.text for line in traveller.chat[heard_abroad:]]
    await traveller.check_outfit()
    trip = await gateway.recorded(traveller.id, "homecoming", "arrived")
    assert trip["verdict"] == "suspicious"
    assert [url.rstrip("/") for url in trip["visited"]] == [
        far.url.rstrip("/") for far in (first, last)
    ]
    for far in (first, last):
        found = gateway.run("audit", "list", "--grid", far.url, "--verdict", "suspicious")
        assert trip["id"] in [each["id"] for each in found["trips"]]
