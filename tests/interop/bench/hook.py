"""The processor time that a simulator takes for calls to its own grid, with the hook and without.

Each of the viewer's requests makes the simulator call Robust once.
"""

import os
from pathlib import Path
from statistics import median
from uuid import uuid4

from harness.resident import Resident
from harness.world import World
from viewer.wardrobe import Wardrobe

# The simulator is restarted for each round, with the hook in every other one.
ROUNDS, WARM_UP_CALLS, CALLS = 3, 500, 2000


async def run(world: World) -> None:
    seconds: dict[bool, list[float]] = {True: [], False: []}
    for hooked in [True, False] * ROUNDS:
        world.set_hook(world.alpha, hooked)
        world.alpha.start()
        async with Resident(world.alpha) as resident:
            await resident.log_in()
            await call(resident, WARM_UP_CALLS)
            before = processor_seconds(world.alpha.simulator.process.pid)
            await call(resident, CALLS)
            seconds[hooked].append(processor_seconds(world.alpha.simulator.process.pid) - before)
    world.set_hook(world.alpha, True)
    ours, stock = (sorted(1e3 * it / CALLS for it in seconds[hooked]) for hooked in (True, False))
    print(
        f"an inventory call and an asset call: {median(ours):.2f} ms with the hook"
        f" ({ours[0]:.2f} to {ours[-1]:.2f}), {median(stock):.2f} ms without"
        f" ({stock[0]:.2f} to {stock[-1]:.2f}): {median(ours) / median(stock):.2f} times"
    )


async def call(resident: Resident, times: int) -> None:
    wardrobe = Wardrobe(resident)
    for _ in range(times):
        await wardrobe.items(wardrobe.outfit)
        # No cache has an asset that does not exist.
        asked = resident.region.caps_client.get("ViewerAsset", params={"texture_id": str(uuid4())})
        async with asked as reply:
            assert reply.status == 404


def processor_seconds(pid: int) -> float:
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")
