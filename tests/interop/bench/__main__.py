"""Starts the grids that the benchmarks need, and prints their figures."""

import argparse
import asyncio
import os
from pathlib import Path

from harness.gateway import Gateway
from harness.world import World

from . import hook, links, teleports


async def main() -> None:
    parser = argparse.ArgumentParser(prog="tests/interop/run --bench")
    parser.add_argument("only", nargs="?", choices=["links", "teleports", "hook"])
    parser.add_argument("--trips", type=int, default=9, help="of each kind (default: 9)")
    arguments = parser.parse_args()

    world = World(Path(os.environ["INTEROP_WORLD"]))
    world.alpha.start()
    gateway = Gateway(world.alpha)
    gateway.start(known=world.others(world.alpha))
    if arguments.only in (None, "links"):
        await links.run(world.alpha)
    if arguments.only in (None, "teleports"):
        await teleports.run(world, gateway, arguments.trips)
    if arguments.only in (None, "hook"):
        await hook.run(world)


asyncio.run(main())
