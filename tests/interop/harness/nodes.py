"""Two gateways that serve one grid, on PostgreSQL and behind the manual's HAProxy lines."""

import shutil
import socket
import subprocess
from pathlib import Path

from .gateway import ALWAYS_TRANSIT, Gateway
from .grids import Grid
from .opensim import Simulator
from .process import Process

MANUAL = Path(__file__).parents[3] / "docs" / "nodes.md"
DATABASE_PORT = 5432
AS_POSTGRES = ["setpriv", "--reuid=postgres", "--regid=postgres", "--clear-groups"]


class Node(Gateway):
    def __init__(self, grid: Grid, name: str, number: int) -> None:
        super().__init__(grid, f"{grid.name}-node-{name}")
        self.name = name
        self.address = f"{grid.host.address}{number}"
        self.admin_port = grid.port + 10 + number

    def _config(self, seal: list[Simulator]) -> str:
        self.settings = ALWAYS_TRANSIT
        shared, listeners = super()._config(seal).split("[listen]")
        for address in (f"{self.grid.host.address}:", "0.0.0.0:"):
            listeners = listeners.replace(address, f"{self.address}:")
        return f"""{shared}
database = "postgresql://postgres@127.0.0.1:{DATABASE_PORT}/postgres"
balancers = ["{_balancer(self.grid)}"]

[node]
listen = "{self.address}:{self.grid.port + 8}"
transit_host = "{self.address}"

[listen]{listeners}"""


class Nodes:
    def __init__(self, grid: Grid) -> None:
        self.grid = grid
        self.a, self.b = Node(grid, "a", 1), Node(grid, "b", 2)
        self._socket = grid.world / "haproxy.socket"

    def start(self, known: list[Grid]) -> None:
        """Have both nodes running, and taking calls in turn."""
        _start_postgres(self.grid.world)
        self.a.start(known)
        if not self.b.folder.exists():
            self.b.copy_keys(self.a)
        self.b.start(known)
        self._start_haproxy()

    def only(self, port: str, node: Node) -> None:
        """Have the balancer send every call for `public` or `departures` to one node."""
        other = self.b if node is self.a else self.a
        server = f"{port}/{other.name}"
        with socket.socket(socket.AF_UNIX) as control:
            control.connect(str(self._socket))
            control.sendall(f"set weight {server} 0; shutdown sessions server {server}\n".encode())
            assert not control.makefile().read().strip()

    def _start_haproxy(self) -> None:
        grid, config = self.grid, self.grid.world / "haproxy.cfg"
        lines = MANUAL.read_text().split("```haproxy\n")[1].split("```")[0]
        for theirs, ours in {
            "192.0.2.1": grid.host.address,
            "10.0.0.2": _balancer(grid),
            "10.0.0.11": self.a.address,
            "10.0.0.12": self.b.address,
            ":8002": f":{grid.port}",
            ":8004": f":{self.a.departures_port}",
        }.items():
            lines = lines.replace(theirs, ours)
        config.write_text(
            f"global\n maxconn 500\n stats socket {self._socket} level admin\n{lines}"
        )
        balancer = Process(grid.world, "haproxy")
        balancer.stop()
        self._socket.unlink(missing_ok=True)
        balancer.start([shutil.which("haproxy") or "/usr/sbin/haproxy", "-f", config], grid.world)
        balancer.wait_until(self._socket.exists, "listen")


def _balancer(grid: Grid) -> str:
    return f"{grid.host.address}0"


def _start_postgres(world: Path) -> None:
    server, data = Process(world, "postgres"), world / "postgres"
    if server.running():
        return
    programs = max(Path("/usr/lib/postgresql").iterdir(), key=lambda it: float(it.name)) / "bin"
    # PostgreSQL refuses to run as root.
    world.chmod(0o711)
    data.mkdir()
    shutil.chown(data, "postgres")
    options = ["--pgdata", str(data), "--encoding=UTF8", "--locale=C.UTF-8", "--no-sync"]
    create = [*AS_POSTGRES, str(programs / "initdb"), *options]
    subprocess.run(create, cwd=data, check=True, capture_output=True)
    options = ["-D", str(data), "-h", "127.0.0.1", "-p", str(DATABASE_PORT), "-k", ""]
    server.start([*AS_POSTGRES, programs / "postgres", *options], data)
    server.wait_for_log("ready to accept connections")
