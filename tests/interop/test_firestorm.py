"""Trips in real Firestorm, rendered in software. Screenshots are left among the logs.

FIRESTORM_BIN names the launcher of a Firestorm for OpenSimulator. The cases also need Xvfb, Mesa
and ImageMagick. A viewer takes a minute to start, so cases of one home grid share a login.
"""

import asyncio
import os
import urllib.request
from urllib.parse import quote

import pytest

from harness import tamper
from harness.firestorm import Firestorm, create_dressed_account
from harness.gateway import ALWAYS_TRANSIT

pytestmark = [
    pytest.mark.skipif(not os.environ.get("FIRESTORM_BIN"), reason="FIRESTORM_BIN is not set"),
    pytest.mark.filterwarnings("ignore::DeprecationWarning:llsd.serde_binary"),
]
always_transit = pytest.mark.parametrize("settings", [ALWAYS_TRANSIT], ids=["always"])

DIRECT, THROUGH_TRANSIT = 1, 2


@pytest.fixture(scope="module")
def running():
    """The viewer that is running, if any."""
    viewers = []
    yield viewers
    for viewer in viewers:
        viewer.stop()


@pytest.fixture
def firestorm(running):
    """Gives a viewer whose user is dressed, and flying in their home region."""

    async def at_home(home, far):
        if running and running[0].home is not home:
            running.pop().stop()
        if not running:
            running.append(Firestorm(home, *await create_dressed_account(home, far)))
            await running[0].start()
        (viewer,) = running
        await viewer.dismiss_notices()
        if await viewer.region() != home.region("Plaza").name:
            await viewer.leave_for_home()
            await viewer.arrival(home.region("Plaza"))
        await viewer.take_off()
        return viewer

    return at_home


@pytest.fixture
def asleep(world, grid):
    """The spare simulator's first region, which is registered and does not answer."""
    if not world.spare.folder.exists():
        grid("alpha").start_simulator(world.spare)
    world.spare.kill()
    return world.spare.regions[0]


async def arrives(viewer, source, target, hops):
    """Check that a trip looked like any one teleport, and lost nothing."""
    seen = await viewer.arrival(target)
    assert await viewer.check_outfit(), "no longer flying"
    assert seen.hops == hops
    assert seen.screens == 1
    # The viewer writes this line for each region that it enters.
    assert 1 <= len(seen.notices) <= hops
    for notice in seen.notices:
        assert notice.startswith("Teleport completed from")
        assert quote(source.name) in notice


async def test_resident_goes_the_direct_way_and_onward(grid, firestorm):
    alpha, gamma = grid("alpha"), grid("gamma")
    plaza, docks, fields = alpha.region("Plaza"), gamma.region("Docks"), gamma.region("Fields")
    viewer = await firestorm(alpha, gamma)

    await viewer.leave_by_name(gamma, docks)
    await arrives(viewer, plaza, docks, DIRECT)
    # This needs the event queue, which the viewer finds only by following the seed's redirect.
    await viewer.leave_by_name(gamma, fields)
    await arrives(viewer, docks, fields, DIRECT)
    # Gamma does not say where its regions are, and 1000,1000 is a likely place to collide.
    await viewer.leave_for_home()
    await arrives(viewer, fields, plaza, THROUGH_TRANSIT)


async def test_resident_leaves_by_map_and_by_landmark(grid, firestorm):
    alpha, gamma = grid("alpha"), grid("gamma")
    home, plaza, docks = alpha.region("Plaza"), gamma.region("Plaza"), gamma.region("Docks")
    viewer = await firestorm(alpha, gamma)

    await viewer.leave_by_map(gamma, plaza)
    await arrives(viewer, home, plaza, THROUGH_TRANSIT)
    await viewer.leave_by_name(gamma, docks)
    await viewer.arrival(docks)
    landmark = await viewer.make_landmark()
    await viewer.leave_for_home()
    await arrives(viewer, docks, home, THROUGH_TRANSIT)
    # A landmark needs the real coordinates, so it never leads through transit.
    await viewer.leave_by_landmark(landmark)
    await arrives(viewer, home, docks, DIRECT)


@always_transit
async def test_resident_leaves_by_link(grid, firestorm):
    alpha, gamma = grid("alpha"), grid("gamma")
    viewer = await firestorm(alpha, gamma)

    await viewer.leave_by_link(gamma, gamma.region("Docks"))
    await arrives(viewer, alpha.region("Plaza"), gamma.region("Docks"), THROUGH_TRANSIT)
    if not viewer.newest_in_history().endswith("/Gamma%20Docks/128/128/30"):
        pytest.xfail("the teleport history has the transit region's position")


async def test_resident_is_told_what_vetting_found(grid, gateways, firestorm):
    alpha, gamma = grid("alpha"), grid("gamma")
    viewer = await firestorm(alpha, gamma)

    # Any id will do for the other script, since it must never run.
    swap = tamper.swap(viewer.account.id)
    # Only new connections reach the relay, so end those that earlier cases left open.
    gateways[alpha].restart()
    async with tamper.tampering(gamma, alpha.host, alpha.port, swap):
        await viewer.leave_by_name(gamma, gamma.region("Docks"))
        await viewer.arrival(gamma.region("Docks"))
        await viewer.leave_for_home()
        await viewer.arrival(alpha.region("Plaza"))
    notice = await viewer.heard(f"{alpha.url}/travel/")
    assert "was replaced" in notice
    with urllib.request.urlopen(notice.split()[-1], timeout=10) as report:
        assert b"was replaced" in report.read()
    await viewer.check_outfit()
    viewer.screenshot("vetting notice")


async def test_visitor_is_refused_and_then_consents(grid, gateways, firestorm):
    alpha, gamma = grid("alpha"), grid("gamma")
    gateway, west = gateways[alpha], alpha.region("West")
    viewer = await firestorm(gamma, alpha)

    await gateway.trust(gamma, "blocked")
    await viewer.leave_by_name(alpha, west)
    assert "gamma" in await viewer.notice("Teleport failed")
    await asyncio.sleep(2)
    viewer.screenshot("blocked")

    await gateway.trust(gamma, "untrusted")
    with (gateway.folder / "policy.toml").open("a") as policy:
        policy.write("\n[levels.untrusted]\nconsent = true\n")
    await asyncio.sleep(2)
    await viewer.leave_by_name(alpha, west)
    refusal = await viewer.notice("/consent/")
    await asyncio.sleep(2)
    viewer.screenshot("consent")
    link = await viewer.click_link_in_dialog()
    assert link in refusal.split()
    with urllib.request.urlopen(link, data=b"", timeout=10) as page:
        assert b"has agreed" in page.read()
    await viewer.leave_by_name(alpha, west)
    await arrives(viewer, gamma.region("Plaza"), west, DIRECT)


async def test_visitor_cancels_a_wait(grid, gateways, firestorm, asleep):
    alpha, gamma = grid("alpha"), grid("gamma")
    viewer = await firestorm(gamma, alpha)

    await viewer.leave_by_name(alpha, asleep)
    await viewer.notice("is starting")
    await asyncio.sleep(12)
    viewer.screenshot("waiting")
    await viewer.say("cancel")
    await viewer.arrival(gamma.region("Plaza"))
    assert await viewer.check_outfit(), "no longer flying"
    trip = await gateways[alpha].recorded(viewer.account.id, "arrival", "returned")
    assert trip["code"] == "cancelled"


async def test_visitor_waits_for_a_region_to_wake(world, grid, firestorm, asleep):
    alpha, gamma = grid("alpha"), grid("gamma")
    viewer = await firestorm(gamma, alpha)

    await viewer.leave_by_name(alpha, asleep)
    await viewer.notice("is starting")
    await asyncio.to_thread(alpha.start_simulator, world.spare)
    assert (await viewer.arrival(asleep)).hops == THROUGH_TRANSIT
    assert await viewer.check_outfit(), "no longer flying"


@always_transit
async def test_visitor_goes_back_when_the_target_dies(world, grid, gateways, firestorm):
    alpha, gamma = grid("alpha"), grid("gamma")
    alpha.start_simulator(world.spare)
    viewer = await firestorm(gamma, alpha)

    await viewer.leave_by_name(alpha, world.spare.regions[0])
    await viewer.hop_begun()
    world.spare.kill()
    await viewer.notice("Taking you back")
    await viewer.arrival(gamma.region("Plaza"))
    assert await viewer.check_outfit(), "no longer flying"
    await gateways[alpha].recorded(viewer.account.id, "arrival", "returned")
