"""Copies of an OpenSimulator installation, configured from its example files and started."""

import os
import shutil
import signal
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from uuid import NAMESPACE_URL, UUID, uuid5

from .ini import Ini
from .network import Host
from .process import Process

PUBLIC_URL = "${Const|BaseURL}:${Const|PublicPort}"
HYPERGRID = {"HomeURI": PUBLIC_URL, "GatekeeperURI": PUBLIC_URL}
DATABASE_PORT = 3306

# An installation that has been run also holds its operator's settings and data; those stay out.
STOCK_FOLDERS = ("assets", "data", "inventory", "lib64", "Library", "openmetaverse_data")
STOCK_FILES = (
    "*.dll",
    "*.dll.linux",
    "*.config",
    "*.json",
    "*.xml",
    "*.example",
    "OpenSimDefaults.ini",
    "config-include/*.example",
    "config-include/*Hypergrid.ini",
    "config-include/osslDefaultEnable.ini",
    "config-include/storage/*.ini",
)


@dataclass(frozen=True)
class Region:
    name: str
    x: int
    y: int
    metres: int = 256

    @property
    def id(self) -> UUID:
        return uuid5(NAMESPACE_URL, self.name)

    @property
    def handle(self) -> int:
        return (self.x * 256) << 32 | self.y * 256


class Server:
    """OpenSim.dll or Robust.dll, in a folder of its own."""

    def __init__(self, world: Path, name: str, host: Host) -> None:
        self.folder = world / name
        self.host = host
        self.process = Process(world, name, host.group)
        # Writes the hook, and gives its path. A stock server has none.
        self.hook: Callable[[], Path] | None = None
        self._loaded = world / f"{name}.hook"

    def install(self) -> None:
        source = Path(os.environ["OPENSIM_BIN"])
        for folder in STOCK_FOLDERS:
            shutil.copytree(source / folder, self.folder / folder, dirs_exist_ok=True)
        for file in (file for pattern in STOCK_FILES for file in source.glob(pattern)):
            copy = self.folder / file.relative_to(source)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, copy)

    def launch(self, *arguments: str) -> None:
        root = os.environ.get("DOTNET_ROOT")
        dotnet = Path(root, "dotnet") if root else "dotnet"
        hook = self.hook() if self.hook else None
        self._loaded.write_bytes(hook.read_bytes() if hook else b"")
        environment = {"DOTNET_STARTUP_HOOKS": str(hook)} if hook else {}
        self.process.start([dotnet, *arguments, "-console=basic"], self.folder, environment)

    def is_current(self) -> bool:
        """Whether it runs, with the hook that it should have. If not, it is stopped."""
        wanted = self.hook().read_bytes() if self.hook else b""
        if self.process.running() and self._loaded.read_bytes() != wanted:
            self.kill()
        return self.process.running()

    def kill(self) -> None:
        self.process.stop(signal.SIGKILL)


class Simulator(Server):
    """Its regions take the UDP ports from `port` upwards."""

    def __init__(
        self, world: Path, name: str, host: Host, port: int, regions: list[Region]
    ) -> None:
        super().__init__(world, name, host)
        self.port = port
        self.regions = regions

    def configure(self, architecture: str, public_port: int) -> tuple[Ini, Ini]:
        """Return OpenSim.ini and the architecture's common file, ready to add to and save."""
        self.install()
        self._write_regions()
        Ini(self.folder / "config-include/FlotsamCache.ini").save()
        scripted_gates = "[OSSL]\nAllow_osTeleportOwner = true\n"
        (self.folder / "config-include/osslEnable.ini").write_text(scripted_gates)
        opensim = Ini(self.folder / "OpenSim.ini")
        opensim.set("Const", {"BaseHostname": self.host.name, "PublicPort": public_port})
        opensim.set("Network", {"http_listener_port": self.port})
        opensim.set("Startup", {"physics": "basicphysics", "meshing": "ZeroMesher"})
        opensim.set("Map", {"GenerateMaptiles": "false"})
        opensim.set("UserProfiles", {"ProfileServiceURL": PUBLIC_URL})
        opensim.set(
            "Estates",
            {
                "DefaultEstateName": "Estate",
                "DefaultEstateOwnerName": "Estate Owner",
                "DefaultEstateOwnerUUID": uuid5(NAMESPACE_URL, self.host.name),
                "DefaultEstateOwnerEMail": f"owner@{self.host.name}",
                "DefaultEstateOwnerPassword": "unused",
            },
        )
        include = f"config-include/{architecture}Hypergrid.ini"
        opensim.set("Architecture", {"Include-Architecture": include})
        common = Ini(self.folder / f"config-include/{architecture}Common.ini")
        common.set("Hypergrid", HYPERGRID)
        return opensim, common

    def start(self) -> None:
        self.launch("OpenSim.dll")
        self.process.wait_for_log("LOGINS ENABLED", times=len(self.regions))

    @contextmanager
    def console_at(self, region: Region) -> Iterator[Process]:
        """Have the console's commands apply to one region."""
        self.process.command(f"change region {region.name}", until=f"region is {region.name}")
        try:
            yield self.process
        finally:
            self.process.command("change region root", until="region is root")

    def _write_regions(self) -> None:
        (self.folder / "Regions").mkdir(exist_ok=True)
        (self.folder / "Regions/Regions.ini").write_text(
            "".join(
                f"[{region.name}]\n"
                f"RegionUUID = {region.id}\n"
                f"Location = {region.x},{region.y}\n"
                f"SizeX = {region.metres}\nSizeY = {region.metres}\n"
                f"InternalAddress = {self.host.address}\n"
                f"InternalPort = {port}\n"
                f"ExternalHostName = {self.host.name}\n"
                for port, region in enumerate(self.regions, self.port)
            )
        )


def create_database(world: Path, name: str) -> str:
    """Return a connection string. Robust on SQLite fails logins with "database is locked"."""
    server = Process(world, "mariadb")
    options = ["--no-defaults", f"--datadir={world / 'mariadb'}", "--user=root"]
    socket = f"--socket={world / 'mariadb.socket'}"
    if not server.running():
        subprocess.run(["mariadb-install-db", *options], check=True, capture_output=True)
        quick = "--innodb-flush-log-at-trx-commit=0"
        server.start(["mariadbd", *options, socket, quick, f"--port={DATABASE_PORT}"], world)
        server.wait_for_log("ready for connections")
    statements = (
        f"CREATE DATABASE IF NOT EXISTS {name};"
        f"GRANT ALL ON {name}.* TO {name}@localhost IDENTIFIED BY '{name}'"
    )
    subprocess.run(["mariadb", "--no-defaults", socket, "-e", statements], check=True)
    return (
        f"Data Source=127.0.0.1;Database={name};User ID={name};Password={name};"
        "Old Guids=true;SslMode=None;"
    )
