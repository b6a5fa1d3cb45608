"""The grids that the cases share. Each starts when a case first needs it.

| Grid  | Kind       | Gateway  | Public URL             |
|-------|------------|----------|------------------------|
| alpha | Robust     | in front | http://alpha.test:8002 |
| beta  | standalone | in front | http://beta.test:9100  |
| gamma | standalone | none     | http://gamma.test:9200 |
| delta | standalone | sealed   | http://delta.test:9300 |
| omega | Robust     | none     | http://omega.test:8402 |
| sigma | Robust     | 2 nodes  | http://sigma.test:8502 |

Every grid's home region, its Plaza, is at 1000,1000, and its Docks is somewhere of its own. The
simulators of a grid with a gateway have the hook. A simulator keeps a link until it restarts, so
gamma's Annex and Quay are set aside for the cases about links. The only borders are between
West and East, on delta and on alpha, whose East is in the spare simulator.
"""

from functools import cache
from pathlib import Path

from .gateway import Gateway
from .grids import Grid, RobustGrid, Standalone
from .network import require_isolation
from .opensim import Region, Simulator


class World:
    def __init__(self, folder: Path) -> None:
        require_isolation()
        self.folder = folder
        west, east = _neighbours("Alpha", 2200)
        self.alpha = RobustGrid(
            folder, "alpha", 2, 8002, [*regions("Alpha", 2000), west], inner=18002
        )
        self.beta = Standalone(
            folder, "beta", 3, 9100, regions("Beta", 3000, "Fields"), inner=19100
        )
        self.gamma = Standalone(
            folder,
            "gamma",
            4,
            9200,
            [
                *regions("Gamma", 4000, "Fields", "Annex", "Quay"),
                Region("Gamma Expanse", 4500, 4500, 768),
            ],
        )
        self.delta = Standalone(
            folder, "delta", 5, 9300, [*regions("Delta", 5000), *_neighbours("Delta", 5200)]
        )
        self.omega = RobustGrid(folder, "omega", 6, 8402, regions("Omega", 6000))
        self.sigma = RobustGrid(folder, "sigma", 7, 8502, regions("Sigma", 7000), inner=18502)
        self.spare = Simulator(
            folder, "alpha-spare", self.alpha.host, 9010, [Region("Alpha Spare", 2500, 2500), east]
        )
        grids = (self.alpha, self.beta, self.gamma, self.delta, self.omega, self.sigma)
        self.grids: dict[str, Grid] = {grid.name: grid for grid in grids}
        self.fronted = (self.alpha, self.beta, self.delta)
        for grid in (*self.fronted, self.sigma):
            self.set_hook(grid, True)
            grid.accounts.hook = grid.simulator.hook

    def set_hook(self, grid: Grid, hooked: bool) -> None:
        """Say whether the grid's simulators load the hook, from their next `start` on."""
        hook = cache(Gateway(grid, f"{grid.name}-hook").write_hook) if hooked else None
        grid.simulator.hook = hook
        if grid is self.alpha:
            self.spare.hook = hook

    def others(self, grid: Grid) -> list[Grid]:
        return [other for other in self.grids.values() if other is not grid]


def regions(grid: str, corner: int, *more: str) -> list[Region]:
    # Regions stand apart, so that no viewer has circuits to neighbours.
    apart = [
        Region(f"{grid} {name}", corner + 20 * index, corner)
        for index, name in enumerate(("Docks", *more))
    ]
    return [Region(f"{grid} Plaza", 1000, 1000), *apart]


def _neighbours(grid: str, corner: int) -> tuple[Region, Region]:
    return Region(f"{grid} West", corner, corner), Region(f"{grid} East", corner + 1, corner)
