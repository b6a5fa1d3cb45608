"""How long a simulator takes over calls to its own grid, with the hook and without.

Alpha's two simulators run side by side, one with the hook, and a viewer in each calls in turn.
Each of those requests makes the simulator call Robust once. Then the other simulator gets the hook,
so that a difference between the two cancels out.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable
from random import Random
from statistics import fmean, geometric_mean
from uuid import uuid4

from harness.opensim import Simulator
from harness.resident import Resident
from harness.world import World
from viewer.wardrobe import Wardrobe

WARM_UP_BURSTS, BURSTS, CALLS = 5, 150, 16

type Call = Callable[[Resident], Awaitable[None]]


async def read_folder(resident: Resident) -> None:
    wardrobe = Wardrobe(resident)
    await wardrobe.items(wardrobe.outfit)


async def fetch_asset(resident: Resident) -> None:
    # No cache has an asset that does not exist.
    asked = resident.region.caps_client.get("ViewerAsset", params={"texture_id": str(uuid4())})
    async with asked as reply:
        assert reply.status == 404


async def run(world: World) -> None:
    first, second = world.alpha.simulator, world.spare
    halves = [await compare(world, first, second), await compare(world, second, first)]
    world.set_hook(world.alpha, True)
    for name in halves[0]:
        hooked, stock = (geometric_mean(half[name][side] for half in halves) for side in (0, 1))
        ratios = " and ".join(f"{half[name][0] / half[name][1]:.3f}" for half in halves)
        print(
            f"{name}, mean of {BURSTS} bursts in each half: {hooked:.3f} ms with the hook,"
            f" {stock:.3f} ms without: {hooked / stock:.3f} times (halves: {ratios})"
        )


async def compare(world: World, hooked: Simulator, stock: Simulator) -> dict[str, list[float]]:
    """The mean milliseconds of each call, in the one simulator and in the other."""
    world.set_hook(world.alpha, True)
    stock.hook = None
    for simulator in (hooked, stock):
        # Both start afresh, since .NET compiles better code for a process that has run longer.
        simulator.kill()
        world.alpha.start_simulator(simulator)
    async with Resident(world.alpha) as one, Resident(world.alpha) as other:
        await one.log_in(hooked.regions[0].name)
        await other.log_in(stock.regions[0].name)
        return {
            call.__name__: await in_turn(call, [one, other]) for call in (read_folder, fetch_asset)
        }


async def in_turn(call: Call, residents: list[Resident]) -> list[float]:
    """A simulator serves a lone call on a timer, which would hide the work. Hence bursts."""
    times: dict[Resident, list[float]] = {resident: [] for resident in residents}
    order = Random(1)
    for _ in range(WARM_UP_BURSTS + BURSTS):
        for resident in order.sample(residents, len(residents)):
            start = time.perf_counter()
            await asyncio.gather(*(call(resident) for _ in range(CALLS)))
            times[resident].append(1e3 * (time.perf_counter() - start) / CALLS)
    return [fmean(taken[WARM_UP_BURSTS:]) for taken in times.values()]
