"""The real gateway binary, run in front of a grid."""

import asyncio
import json
import os
import shutil
import subprocess
import time
import urllib.request
from contextlib import suppress
from pathlib import Path
from typing import Any
from uuid import UUID

from .grids import Grid
from .opensim import Region, Simulator
from .process import Process

RELOAD_SECONDS = 2
AUDIT_SECONDS = 15
# Sealing forwards a simulator's port to the gateway's listener, this far above it.
SEAL_OFFSET = 10000
ALWAYS_TRANSIT = "transit.always = true"


class Gateway:
    """Departures and admin take the ports 2 and 5 above the public one, and transit 6 and 7."""

    def __init__(self, grid: Grid, name: str | None = None) -> None:
        self.grid = grid
        self.folder = grid.world / (name or f"{grid.name}-gateway")

        self.process = Process(grid.world, self.folder.name, grid.host.gateway_group)
        self.sealed = grid.inner_port == grid.port
        self.listen_port = grid.port + SEAL_OFFSET if self.sealed else grid.port
        self.departures_port = grid.port + 2
        self.admin_port = grid.port + 5
        self._key_file = self.folder.with_suffix(".json")
        self._policy: dict[str, str] = {}
        # More lines of the config, from the next `start` on.
        self.settings = ""

    def start(self, known: list[Grid], seal: list[Simulator] | None = None) -> None:
        """Have the current binary running, with the other grids known and untrusted.

        A gateway that is already so stays up, because a simulator shuns a grid for minutes after
        one failed call (UserManagementModule.cs).
        """
        self._init()
        self._policy = {grid.name: _rule(grid, "untrusted") for grid in known}
        built = Path(os.environ["GRIDWARD_BIN"]).stat().st_mtime_ns
        config = f"# For the binary of {built}\n{self._config(seal or [])}"
        changed = [self._write("gridward.toml", config), self._write_policy()]
        if any(changed) or not self.process.running():
            self.restart()

    def write_hook(self) -> Path:
        """Have `init` write the hook for this config, as it does for an existing directory."""
        self._init()
        self._write("gridward.toml", self._config([]))
        return Path(self.run("init")["hook"]["path"])

    def copy_keys(self, other: "Gateway") -> None:
        shutil.copytree(other.folder / "keys", self.folder / "keys")
        shutil.copy(other._key_file, self._key_file)

    def restart(self) -> None:
        self.process.stop()
        command = [os.environ["GRIDWARD_BIN"], "serve", "--dir", str(self.folder)]
        self.process.start(command, self.grid.world)
        self.process.wait_until(self._healthy, "answer /health")

    @property
    def key(self) -> str:
        return str(json.loads(self._key_file.read_text())["key"])

    async def trust(self, grid: Grid, level: str, key: str | None = None) -> None:
        """Edit the policy of the running gateway, and give it time to notice."""
        self._policy[grid.name] = _rule(grid, level) + (f'keys = ["{key}"]\n' if key else "")
        self._write_policy()
        await asyncio.sleep(RELOAD_SECONDS)

    async def add_rule(self, rule: str) -> None:
        self._policy[rule] = f"\n[[rules]]\n{rule}\n"
        self._write_policy()
        self.run("check")
        await asyncio.sleep(RELOAD_SECONDS)

    def departure(self, grid: Grid, region: Region) -> str:
        """The map search that `gridward link` gives."""
        return str(self.run("link", grid.address(region))["search"])

    async def recorded(self, avatar: UUID, direction: str | None, outcome: str) -> dict[str, Any]:
        """Wait for an avatar's newest trip in one direction to have an outcome, and return it."""
        deadline = time.monotonic() + AUDIT_SECONDS
        while True:
            trips = [t for t in self.run("audit", "list")["trips"] if t["avatar"] == str(avatar)]
            newest = next((trip for trip in trips if trip["direction"] == direction), None)
            if newest and newest["outcome"] == outcome:
                return dict(newest)
            assert time.monotonic() < deadline, f"no {direction} {outcome} among {trips}"
            await asyncio.sleep(0.2)

    def diagnose(self, step: str) -> dict[str, str]:
        """One step of the doctor's, which may have failed."""
        steps = json.loads(self._execute("doctor", "--json", worst=1))["steps"]
        return dict(next(found for found in steps if found["name"] == step))

    def export_held(self, number: int) -> Path:
        file = self.grid.world / f"{self.grid.name}-held-{number}.xml"
        self._execute("audit", "export", "--held", str(number), "--output", str(file))
        return file

    def export_log(self) -> str:
        return self._execute("audit", "export", "--log")

    def run(self, *arguments: str) -> Any:
        return json.loads(self._execute(*arguments, "--json"))

    def _init(self) -> None:
        if not self._key_file.exists():
            # The config is replaced afterwards; `init` would refuse a sealed grid's equal ports.
            urls = ["--public-url", self.grid.url, "--upstream", "http://127.0.0.1:1"]
            self._key_file.write_text(json.dumps(self.run("init", *urls)))

    def _execute(self, *arguments: str, worst: int = 0) -> str:
        command = [os.environ["GRIDWARD_BIN"], *arguments, "--dir", str(self.folder)]
        done = subprocess.run(
            command, capture_output=True, text=True, group=self.grid.host.gateway_group
        )
        assert 0 <= done.returncode <= worst, f"{command}: {done.stdout}{done.stderr}"
        return done.stdout

    def _config(self, seal: list[Simulator]) -> str:
        grid = self.grid
        private = f'private_url = "http://127.0.0.1:{grid.private_port}"'
        simulators = "".join(
            f"""
[[simulators]]
url = "http://{grid.host.name}:{simulator.port}"
listen = "0.0.0.0:{simulator.port + SEAL_OFFSET}"
upstream = "http://127.0.0.1:{simulator.port}"
"""
            for simulator in seal
        )
        return f"""\
version = 1
public_url = "{grid.url}"
upstream = "{grid.inner_url}"
{private if grid.private_port else ""}
own_addresses = ["{grid.host.address}"]
allow_private = ["127.0.0.0/8"]
sealed = {str(self.sealed).lower()}
{self.settings}

[listen]
public = "0.0.0.0:{self.listen_port}"
departures = "0.0.0.0:{self.departures_port}"
transit = ["{grid.host.address}:{grid.port + 6}", "{grid.host.address}:{grid.port + 7}"]
admin = "127.0.0.1:{self.admin_port}"
{simulators}"""

    def _write_policy(self) -> bool:
        default = (Path(__file__).parents[3] / "trust/src/policy/template.toml").read_text()
        return self._write("policy.toml", default + "".join(self._policy.values()))

    def _write(self, name: str, text: str) -> bool:
        """Return whether the file changed."""
        file = self.folder / name
        if file.exists() and file.read_text() == text:
            return False
        file.write_text(text)
        return True

    def _healthy(self) -> bool:
        url = f"http://127.0.0.1:{self.admin_port}/health"
        with suppress(OSError), urllib.request.urlopen(url, timeout=5):
            return True
        return False


def _rule(grid: Grid, level: str) -> str:
    return f'\n[grids.{grid.name}]\nurl = "{grid.url}"\nlevel = "{level}"\n'
