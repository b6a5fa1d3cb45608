"""Teleports by the direct way and through transit, in turn with the same between stock grids.

Alpha and omega are Robust grids set up alike, but alpha has a gateway. A dressed resident of each
goes to the same region of gamma, and comes home. A trip is timed from the viewer's request until
the real region's AgentMovementComplete.
"""

import asyncio
import time
from collections import defaultdict
from functools import partial
from statistics import median
from typing import Any

from harness.delay import Delay
from harness.gateway import ALWAYS_TRANSIT, Gateway
from harness.resident import Resident
from harness.world import World

ROUND_TRIPS_MS = (0, 30, 100, 200)
# Not counted: .NET compiles the code, and connections are opened.
WARM_UP_TRIPS = 1
REQUESTS = ("TeleportLocationRequest", "TeleportLandmarkRequest")
# The settings for each way, and its number of hops.
WAYS = {"direct": ('transit.direct_viewers = ["Hippolyzer"]', 1), "transit": (ALWAYS_TRANSIT, 2)}


class TimedResident(Resident):
    """Notes when it asks for a teleport, and when it last entered a region."""

    asked = entered = 0.0

    async def get_ready(self, delay: Delay) -> None:
        await self.log_in()
        await self.dress()
        self.entry_delay = 0
        delay.slow_down(self.session)
        self.session.message_handler.subscribe("AgentMovementComplete", self._note)

    def send(self, message: Any) -> None:
        if message.name in REQUESTS:
            self.asked = time.perf_counter()
        super().send(message)

    def _note(self, _: Any) -> None:
        self.entered = time.perf_counter()


async def run(world: World, gateway: Gateway, trips: int) -> None:
    far, delay = world.gamma, Delay()
    far.start()
    world.omega.start()
    docks = far.address(far.region("Docks"))
    times: dict[tuple[int, str, str], list[float]] = defaultdict(list)

    async def commute(traveller: TimedResident, way: str, hops: int) -> None:
        for leg, go in (
            ("departure", partial(traveller.go, docks)),
            ("homecoming", traveller.go_home),
        ):
            assert len((await go()).hops) == hops
            taken = 1e3 * (traveller.entered - traveller.asked)
            times[round(1e3 * delay.round_trip), leg, way].append(taken)

    async with (
        delay.between([grid.host for grid in (world.alpha, world.omega, far)]),
        TimedResident(world.alpha) as ours,
        TimedResident(world.omega) as stock,
    ):
        await ours.get_ready(delay)
        await stock.get_ready(delay)
        for way, (settings, hops) in WAYS.items():
            gateway.settings, delay.round_trip = settings, 0
            await asyncio.to_thread(gateway.start, world.others(world.alpha))
            # A gateway that has restarted learns the viewer's name from a trip.
            await ours.go(docks)
            await ours.go_home()
            for milliseconds in ROUND_TRIPS_MS:
                delay.round_trip = milliseconds / 1e3
                for _ in range(WARM_UP_TRIPS + trips):
                    await commute(ours, way, hops)
                    await commute(stock, f"stock beside {way}", 1)
                for leg in ("departure", "homecoming"):
                    this, theirs = (
                        median(times[milliseconds, leg, it][WARM_UP_TRIPS:])
                        for it in (way, f"stock beside {way}")
                    )
                    print(
                        f"{milliseconds} ms, {leg}, {way}, median of {trips}: {this:.0f} ms,"
                        f" stock {theirs:.0f} ms: {this / theirs:.2f} times as long",
                        flush=True,
                    )
