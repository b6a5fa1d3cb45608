"""A Robust grid and a standalone, each stock or with its public port left to a gateway."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from uuid import UUID, uuid4

from .ini import Ini, put_robust_behind_gateway, put_standalone_behind_gateway
from .network import Host
from .opensim import HYPERGRID, Region, Server, Simulator, create_database

GROUPS = {
    "Enabled": "true",
    "Module": "Groups Module V2",
    "ServicesConnectorModule": "Groups HG Service Connector",
    "MessagingModule": "Groups Messaging Module V2",
}
DEFAULT_REGION = "DefaultRegion, DefaultHGRegion, FallbackRegion"


@dataclass(frozen=True)
class Account:
    id: UUID
    name: str
    password: str


class Grid(ABC):
    """The first region of `simulator` is the default, and every resident's home."""

    accounts: Server
    simulator: Simulator
    private_port: int | None = None

    def __init__(self, world: Path, name: str, number: int, port: int, inner: int | None) -> None:
        self.world = world
        self.name = name
        self.host = Host(f"{name}.test", number)
        self.port = port
        self.inner_port = inner or port
        self.url = f"http://{self.host.name}:{port}"
        self.inner_url = f"http://127.0.0.1:{self.inner_port}"

    @abstractmethod
    def start(self) -> None:
        """Start whatever is not running."""

    def region(self, name: str) -> Region:
        return next(r for r in self.simulator.regions if r.name == f"{self.name.title()} {name}")

    def address(self, region: Region) -> str:
        """What a traveller on another grid types into the map."""
        return f"{self.host.name}:{self.port}:{region.name}"

    def create_account(self) -> Account:
        id = uuid4()
        account = Account(id, f"R{id.hex[:8]} {self.name.title()}", uuid4().hex)
        self.accounts.process.command(
            f'create user {account.name} {account.password} r@{self.host.name} {id} ""',
            until="created successfully",
        )
        return account

    def make_god(self, account: Account) -> None:
        """From their next login on."""
        self.accounts.process.command(f"set user level {account.name} 250", until="User level set")

    def _default_region(self) -> dict[str, object]:
        return {"Region_" + self.simulator.regions[0].name.replace(" ", "_"): DEFAULT_REGION}


class Standalone(Grid):
    """One process on SQLite, with its groups on MariaDB."""

    def __init__(
        self,
        world: Path,
        name: str,
        number: int,
        port: int,
        regions: list[Region],
        inner: int | None = None,
    ) -> None:
        super().__init__(world, name, number, port, inner)
        self.accounts = self.simulator = Simulator(world, name, self.host, port, regions)

    def start(self) -> None:
        if self.simulator.is_current():
            return
        self.host.install(self.world)
        opensim, common = self.simulator.configure("Standalone", self.port)
        common.set("GridService", self._default_region())
        # Profiles leave their database locked, so they must not share one with travel records.
        profiles = {"Enabled": "true", "ConnectionString": "URI=file:profiles.db"}
        common.set("UserProfilesService", profiles)
        # Groups have no store on SQLite.
        database = create_database(self.world, self.name)
        store = {"StorageProvider": "OpenSim.Data.MySQL.dll", "ConnectionString": database}
        opensim.set(
            "Groups", GROUPS | store | {"LocalService": "local", "GroupsExternalURI": self.url}
        )
        helpers = {
            "OfflineIMService": "OpenSim.Addons.OfflineIM.dll:OfflineIMService",
            "UserAccountService": "OpenSim.Services.UserAccountService.dll:UserAccountService",
        }
        opensim.set("Groups", helpers)
        common.set("LoginService", {"SRV_GroupsServerURI": self.url})
        opensim.set("Messaging", store)
        opensim.add("GridUserService", {"StorageProvider": "OpenSim.Data.SQLite.dll"})
        if self.inner_port != self.port:
            put_standalone_behind_gateway(opensim, self.inner_port)
        opensim.save()
        common.save()
        self.simulator.start()


class RobustGrid(Grid):
    """Robust on MariaDB, and a simulator whose port is 998 above the public one, as in stock."""

    def __init__(
        self,
        world: Path,
        name: str,
        number: int,
        port: int,
        regions: list[Region],
        inner: int | None = None,
    ) -> None:
        super().__init__(world, name, number, port, inner)
        self.private_port = port + 1
        # A case's own changes to Robust.HG.ini.
        self.adjust: Callable[[Ini], None] = lambda _: None
        self.accounts = Server(world, f"{name}-robust", self.host)
        self.simulator = Simulator(world, f"{name}-simulator", self.host, port + 998, regions)

    def start(self) -> None:
        if not self.accounts.is_current():
            self.host.install(self.world)
            self._start_robust()
        self.start_simulator(self.simulator)

    def start_simulator(self, simulator: Simulator) -> None:
        if simulator.is_current():
            return
        opensim, common = simulator.configure("Grid", self.port)
        opensim.set("Const", {"BaseHostname": self.host.name, "PrivatePort": self.private_port})
        server = f"http://{self.host.name}:{self.private_port}"
        urls = {"GroupsServerURI": server, "GroupsExternalURI": self.url}
        opensim.set("Groups", GROUPS | urls | {"LocalService": "remote"})
        opensim.save()
        common.save()
        simulator.start()

    def configure_robust(self, server: Server) -> Ini:
        """Return the server's Robust.HG.ini, ready to add to and save."""
        server.install()
        robust = Ini(server.folder / "Robust.HG.ini")
        ports = {"PublicPort": self.port, "PrivatePort": self.private_port}
        robust.set("Const", {"BaseHostname": self.host.name, **ports})
        robust.set("Hypergrid", HYPERGRID)
        robust.set("DatabaseService", {"ConnectionString": create_database(self.world, self.name)})
        robust.set("GridService", self._default_region())
        robust.set("UserProfilesService", {"Enabled": "true"})
        robust.replace("ServiceList", "; UserProfilesServiceConn", "UserProfilesServiceConn")
        for groups in ("GroupsServiceConn", "HGGroupsServiceConn"):
            robust.replace("ServiceList", f"; {groups}", groups)
        if self.inner_port != self.port:
            put_robust_behind_gateway(robust, self.inner_port)
        return robust

    def _start_robust(self) -> None:
        robust = self.configure_robust(self.accounts)
        self.adjust(robust)
        robust.save()
        self.accounts.launch("Robust.dll", "-inifile=Robust.HG.ini")
        self.accounts.process.wait_for_log("R.O.B.U.S.T.#")
        owner = f"Estate Owner unused owner@{self.host.name} {uuid4()}"
        self.accounts.process.command(f'create user {owner} ""', until="Estate Owner")
