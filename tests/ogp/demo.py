"""One grid of `gridward demo --keep`."""

import json
import os
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any
from uuid import UUID

from .client import Agent, log_in

BINARY = os.environ.get("GRIDWARD_BIN", str(Path(__file__).parents[2] / "target/debug/gridward"))
PATIENCE_SECONDS = 20


class Grid:
    def __init__(self, described: Any) -> None:
        self.url: str = described["public_url"]
        self.folder = Path(described["dir"])
        self.agent_seed: str = described["ogp"]["agent_seed"]
        self.regions: list[str] = described["ogp"]["region_seeds"]
        self._guest = described["resident"]

    def log_in_guest(self) -> Any:
        return log_in(self.url, self._guest["first"], self._guest["last"], "any")

    def guest(self) -> Agent:
        return Agent.of_login(self.url, self.log_in_guest())

    def run(self, *arguments: str) -> Any:
        command = [BINARY, *arguments, "--dir", str(self.folder), "--json"]
        return json.loads(subprocess.run(command, capture_output=True).stdout)

    def story(self, trip: str) -> str:
        """What `audit show` tells a person."""
        command = [BINARY, "audit", "show", trip, "--dir", str(self.folder)]
        return subprocess.run(command, capture_output=True, text=True).stdout

    def trips(self, avatar: UUID) -> list[Any]:
        """Oldest first."""
        trips = self.run("audit", "list")["trips"]
        return [trip for trip in reversed(trips) if trip["avatar"] == str(avatar)]

    def listing(self, avatar: UUID) -> Any:
        travellers = self.run("who")["travellers"]
        return next((entry for entry in travellers if entry["avatar"] == str(avatar)), None)


def eventually[T](find: Callable[[], T]) -> T:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (found := find()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.05)
    return found
