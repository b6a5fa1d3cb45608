"""Makes one loopback interface behave like several hosts.

Each grid has a name, an address and a Unix group. Connections made by the group's processes come
from its address, so a gateway can tell its own simulators from other grids and from viewers,
which stay at 127.0.0.1.
"""

import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from uuid import uuid4

FIRST_GROUP = 61000


@dataclass(frozen=True)
class Host:
    name: str
    number: int

    @property
    def address(self) -> str:
        return f"127.0.0.{self.number}"

    @property
    def group(self) -> int:
        return FIRST_GROUP + self.number

    @property
    def gateway_group(self) -> int:
        """A firewall must be able to tell the gateway's calls from the simulators'."""
        return self.group + 100

    def install(self, world: Path) -> None:
        hosts = world / "hosts"
        if self.name in hosts.read_text().split():
            return
        with hosts.open("a") as file:
            file.write(f"{self.address} {self.name}\n")
        groups = f"{{ {self.group}, {self.gateway_group} }}"
        rule = f"meta skgid {groups} meta l4proto tcp ip daddr != 127.0.0.1"
        _add_table(f"host{self.number}", "postrouting", f"{rule} snat to {self.address}")


def require_isolation() -> None:
    interfaces = subprocess.check_output(["ip", "-o", "link", "show", "up"], text=True)
    if [line.split()[1] for line in interfaces.splitlines()] != ["lo:"]:
        raise RuntimeError("the grids may only run in a network that has just loopback")


@contextmanager
def forwarded(host: Host, port: int, to: int, caller: Host | None = None) -> Iterator[None]:
    """Send new TCP connections for a host's port, or just one caller's, to a loopback port."""
    table = f"forward{uuid4().hex}"
    only = f"meta skgid {caller.group}" if caller else ""
    # The address is kept, so that the caller's own address is still put on the connection.
    _add_table(table, "output", f"{only} ip daddr {host.address} tcp dport {port} dnat to :{to}")
    try:
        yield
    finally:
        subprocess.run(["nft", "delete", "table", "ip", table], check=True)


@contextmanager
def firewall(rules: str) -> Iterator[None]:
    """Have nftables hold a table, given whole."""
    subprocess.run(["nft", "-f", "-"], input=rules, text=True, check=True)
    try:
        yield
    finally:
        subprocess.run(["nft", "delete", *rules.split()[:3]], check=True)


def add_address(address: str) -> None:
    """Give the namespace's loopback interface one more address to call from."""
    subprocess.run(["ip", "address", "replace", f"{address}/32", "dev", "lo"], check=True)


def _add_table(name: str, hook: str, rule: str) -> None:
    chain = f"chain nat_{hook} {{ type nat hook {hook} priority 0; {rule}; }}"
    table = f"table ip {name} {{ {chain}; }}"
    subprocess.run(["nft", "-f", "-"], input=table, text=True, check=True)
