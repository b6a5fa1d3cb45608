"""Teleports through transit, in turn with the same teleports between stock grids.

Alpha and omega are Robust grids set up alike, but alpha has a gateway. A dressed resident of each
goes to the same region of gamma, and comes home. A trip is timed from the viewer's request until
the real region's AgentMovementComplete.
"""

import time
from collections import defaultdict
from itertools import pairwise
from statistics import median
from typing import Any

from harness.gateway import Gateway
from harness.resident import Resident
from harness.world import World

# Not counted: .NET compiles the code, and gamma fetches the visitors' assets.
WARM_UP_TRIPS = 3
REQUESTS = ("TeleportLocationRequest", "TeleportLandmarkRequest")
MILESTONES = ("TeleportFinish", "AgentMovementComplete")
DIRECT = ("until TeleportFinish", "entering the region")
THROUGH_TRANSIT = (DIRECT[0], "entering transit", "until the second TeleportFinish", DIRECT[1])

type Timing = dict[str, float]


class TimedResident(Resident):
    """Notes when it asks for a teleport, and when each milestone reaches it."""

    moments: list[float]

    async def get_ready(self) -> None:
        await self.log_in()
        await self.dress()
        self.entry_delay = 0
        for name in MILESTONES:
            self.session.message_handler.subscribe(name, self._note)

    def send(self, message: Any) -> None:
        if message.name in REQUESTS:
            self.moments = [time.perf_counter()]
        super().send(message)

    def timing(self, stages: tuple[str, ...]) -> Timing:
        """The last trip's milliseconds by stage. It fails if the trip took another way."""
        spans = [(end - start) * 1e3 for start, end in pairwise(self.moments)]
        return dict(zip(stages, spans, strict=True))

    def _note(self, _: Any) -> None:
        self.moments.append(time.perf_counter())


async def run(world: World, gateway: Gateway, trips: int) -> None:
    far = world.gamma
    far.start()
    world.omega.start()
    docks = far.region("Docks")
    timings: dict[tuple[str, tuple[str, ...]], list[Timing]] = defaultdict(list)

    async with TimedResident(world.alpha) as ours, TimedResident(world.omega) as stock:
        await ours.get_ready()
        await stock.get_ready()
        ways = [
            (ours, gateway.departure(far, docks), THROUGH_TRANSIT),
            (stock, far.address(docks), DIRECT),
        ]
        for _ in range(WARM_UP_TRIPS + trips):
            for traveller, address, stages in ways:
                await traveller.go(address)
                timings["departure", stages].append(traveller.timing(stages))
                await traveller.go_home()
                timings["homecoming", stages].append(traveller.timing(stages))

    for leg in ("departure", "homecoming"):
        report(leg, *(timings[leg, stages][WARM_UP_TRIPS:] for stages in (THROUGH_TRANSIT, DIRECT)))


def report(leg: str, transit: list[Timing], direct: list[Timing]) -> None:
    ours, stock = ([sum(trip.values()) for trip in trips] for trips in (transit, direct))
    print(
        f"{leg}, median of {len(ours)}: through transit {spread(ours)}, direct {spread(stock)}:"
        f" {median(ours) / median(stock):.2f} times as long"
    )
    for stage in THROUGH_TRANSIT:
        line = f"  {stage}: {median(trip[stage] for trip in transit):.1f} ms"
        if stage in DIRECT:
            line += f", direct {median(trip[stage] for trip in direct):.1f} ms"
        print(line)


def spread(times: list[float]) -> str:
    return f"{median(times):.1f} ms ({min(times):.0f} to {max(times):.0f})"
