"""Two stock grids and no gateway: shows that the harness works, and what a gateway changes."""

import asyncio
import re

import pytest

from harness.calls import launch_abroad
from harness.tamper import PLANTED, PLANTED_SAYS, plant, tampering
from viewer import LoginRefused

both_ways = pytest.mark.parametrize(("home", "far"), [("omega", "gamma"), ("gamma", "omega")])


@both_ways
async def test_outfit_survives_a_round_trip(grid, resident, home, far):
    home, far = grid(home), grid(far)
    docks = far.region("Docks")
    traveller = await resident(home, dressed=True)

    trip = await traveller.go(far.address(docks))
    assert trip.route == [docks.name]
    assert traveller.here.handle == docks.handle
    await traveller.check_outfit()

    assert (await traveller.go_home()).route == [home.region("Plaza").name]
    await traveller.check_outfit()


async def test_same_coordinates_are_refused(grid, resident):
    omega, gamma = grid("omega"), grid("gamma")
    traveller = await resident(omega)
    trip = await traveller.teleport(gamma.address(gamma.region("Plaza")))
    assert trip.hops == []
    assert "same map position" in trip.failure


async def test_login_service_does_not_start_on_another_grid(grid, resident):
    """LLLoginService.cs has dropped this."""
    omega, gamma = grid("omega"), grid("gamma")
    docks = gamma.region("Docks")
    with pytest.raises(LoginRefused):
        await resident(omega, start=f"{docks.name}@{gamma.host.name}:{gamma.port}")
    traveller = await resident(omega, start=gamma.address(docks))
    assert traveller.here.name == omega.region("Plaza").name


@pytest.mark.filterwarnings("ignore:coroutine .* was never awaited")
async def test_separate_login_service_is_admitted_but_its_viewer_is_not(grid, resident):
    """The simulator waits for avatar data, which a login never sends (ScenePresence.cs)."""
    omega, gamma = grid("omega"), grid("gamma")
    traveller = await resident(gamma, start=None)
    login = await launch_abroad(traveller, omega, omega.region("Docks"))
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(traveller.enter(login), 12)
    log = omega.simulator.process.log.read_text()
    assert re.search(f"{traveller.account.name.split()[0]}.* did not receive agent update", log)


async def test_planted_script_runs_at_home(grid, resident):
    """Shows that the cases which plant a script would notice it running."""
    # Only new connections reach the relay, so end those that earlier cases left open.
    grid("omega").simulator.kill()
    omega, gamma = grid("omega"), grid("gamma")
    traveller = await resident(omega, dressed=True)
    script = await traveller.belongings.write_script(
        "planted", PLANTED, traveller.belongings.suitcase
    )
    async with tampering(gamma, omega.host, omega.simulator.port, plant(script.asset)):
        await traveller.go(gamma.address(gamma.region("Docks")))
        await traveller.check_outfit()
        await traveller.go_home()
    await traveller.until(lambda: any(c.text == PLANTED_SAYS for c in traveller.chat), PLANTED_SAYS)
