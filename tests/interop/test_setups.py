"""Grids as people really run them, and a gateway that goes in and out with one command."""

import asyncio
import json
import subprocess
import xmlrpc.client
from contextlib import contextmanager

import pytest

from harness.gateway import Gateway
from harness.grids import RobustGrid, Standalone
from harness.network import Host, add_address, firewall
from harness.opensim import Region, Server, Simulator
from harness.process import Process
from harness.world import regions

# Set aside for documentation, and here on loopback. The gateway takes them for public addresses.
ROUTER, OUTSIDE = "192.0.2.2", "192.0.2.9"
# Of the simulation protocol, which a region wants to agree on before it lets anyone in.
VERSIONS = {
    f"simulation_service_{way}_{end}": version
    for way in ("supported", "accepted")
    for end, version in (("min", 0.3), ("max", 0.8))
}


async def round_trip(traveller, gamma, gateway, region="Plaza"):
    """A vetted trip and home, with both ways' hops. Every Plaza has the same coordinates."""
    out = await traveller.go(gamma.address(gamma.region(region)))
    await traveller.check_outfit()
    back = await traveller.go_home()
    await traveller.check_outfit()
    assert (await gateway.recorded(traveller.id, "homecoming", "arrived"))["verdict"] == "clean"
    return out.hops, back.hops


def restart(grid):
    """With the files as they are now."""
    grid.simulator.kill()
    if grid.private_port:
        grid.accounts.kill()
        grid.accounts.launch("Robust.dll", "-inifile=Robust.HG.ini")
        grid.accounts.process.wait_for_log("R.O.B.U.S.T.#")
    grid.simulator.start()


@contextmanager
def stopping(*servers):
    try:
        yield
    finally:
        for server in servers:
            server.stop() if isinstance(server, Process) else server.kill()


@pytest.mark.parametrize("kind", [RobustGrid, Standalone], ids=["robust", "standalone"])
async def test_in_with_one_command_and_out_with_another(world, grid, resident, kind):
    gamma = grid("gamma")
    name, number, port = ("kappa", 8, 8602) if kind is RobustGrid else ("iota", 9, 9700)
    home = kind(world.folder, name, number, port, regions(name.title(), number * 1000))
    if home.private_port:
        # As most grids do, it runs Robust and its simulator from one folder.
        home.simulator.folder = home.accounts.folder
    home.start()
    bin, gateway = home.accounts.folder, Gateway(home)
    files = {it: it.read_bytes() for kind in ("*.ini", "*config.json") for it in bin.rglob(kind)}
    # OpenSimulator's own manual asks for this rule.
    private = f"ip daddr {home.host.address} tcp dport {port + 1} meta skgid != {home.host.group}"
    chain = f"type filter hook output priority 0; {private} reject with tcp reset;"
    rules = f"table ip private {{ chain out {{ {chain} }}; }}"

    with stopping(gateway.process, home.simulator, home.accounts), firewall(rules):
        ini = bin / ("Robust.HG.ini" if home.private_port else "OpenSim.ini")
        said = gateway.run("init", "--from", str(ini), "--apply")
        gateway.admin_port = int(said["listen"]["admin"].rpartition(":")[2])
        restart(home)
        gateway.restart()
        assert [it for it in gateway.run("doctor")["steps"] if it["outcome"] != "ok"] == []
        await round_trip(await resident(home, dressed=True), gamma, gateway)
        docks = home.address(home.region("Docks"))
        await (await resident(gamma)).go(docks)

        gateway.run("init", "--undo")
        gateway.process.stop()
        assert {file: file.read_bytes() for file in files} == files
        restart(home)
        await (await resident(home)).go(gamma.address(gamma.region("Docks")))
        # Gamma's simulator linked this address while the gateway stood.
        assert (await (await resident(gamma)).go(docks)).route == [home.region("Docks").name]


async def test_behind_nginx(world, grid, gateways, resident):
    alpha, gamma = grid("alpha"), grid("gamma")
    gateway, nginx = gateways[alpha], Process(world.folder, "nginx")
    gateway.listen_port, gateway.settings = 28002, 'trusted_proxies = ["127.0.0.20"]'
    gateway.start(known=world.others(alpha))
    config = world.folder / "nginx.conf"
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    config.write_text(f"""daemon off; user root; pid nginx.own-pid; events {{}}
        http {{ access_log off; {"".join(f"{it}_temp_path nginx-{it};" for it in kinds)}
            server {{ listen {alpha.port}; client_max_body_size 256m; location / {{
                proxy_pass http://127.0.0.1:28002; proxy_bind 127.0.0.20; proxy_read_timeout 300s;
                proxy_set_header X-Forwarded-For $proxy_add_x_forwarded_for; }} }} }}""")
    with stopping(nginx):
        nginx.start(["nginx", "-p", world.folder, "-e", "stderr", "-c", config], world.folder)
        nginx.wait_until((world.folder / "nginx.own-pid").exists, "start")
        await round_trip(await resident(alpha, dressed=True), gamma, gateway)
        await (await resident(gamma)).go(alpha.address(alpha.region("Docks")))


@contextmanager
def outside_the_router(home, far):
    """Viewers call from a public address, and the router's address leads to `home`."""
    add_address(ROUTER)
    add_address(OUTSIDE)
    forward = f"ip daddr {ROUTER} dnat to {home.host.address}"
    viewer = f"meta skgid 0 ip daddr {{ {home.host.address}, {far.host.address} }}"
    router = f"""table ip router {{
        chain in {{ type nat hook output priority -1; {forward}; }};
        chain out {{ type nat hook postrouting priority -1; {viewer} snat to {OUTSIDE}; }}; }}"""
    with firewall(router):
        yield


async def test_through_a_router_with_split_dns(world, grid, gateways, resident):
    alpha, gamma = grid("alpha"), grid("gamma")
    gateway = gateways[alpha]
    gateway.settings = f'transit.outside_host = "{ROUTER}"'
    gateway.start(known=world.others(alpha))
    (phantom, _), (_, region) = await round_trip(
        await resident(alpha, dressed=True), gamma, gateway
    )
    assert {phantom.address[0], region.address[0]} == {alpha.host.address}

    with outside_the_router(alpha, gamma):
        traveller = await resident(alpha, dressed=True)
        (phantom, _), (_, region) = await round_trip(traveller, gamma, gateway)
        await traveller.logout()
    assert {phantom.address[0], region.address[0]} == {ROUTER}


async def test_split_dns_without_the_routers_address(world, grid, gateways, resident):
    alpha, gamma = grid("alpha"), grid("gamma")
    gateway = gateways[alpha]
    gateway.settings = "transit.always = true"
    gateway.start(known=world.others(alpha))
    inside = await round_trip(await resident(alpha, dressed=True), gamma, gateway, "Docks")
    with outside_the_router(alpha, gamma):
        traveller = await resident(alpha, dressed=True)
        outside = await round_trip(traveller, gamma, gateway, "Docks")
        await traveller.logout()
    # Only on the direct way does the gateway name no address of its own to the viewer.
    assert [len(hops) for hops in inside + outside] == [2, 2, 1, 1]


async def test_from_a_members_simulator(world, grid, gateways, resident):
    alpha, gamma, host = grid("alpha"), grid("gamma"), Host("member.test", 10)
    host.install(world.folder)
    member = Simulator(world.folder, "member", host, 9050, [Region("Member Isle", 1700, 1700)])
    member.hook = alpha.simulator.hook
    with stopping(member):
        alpha.start_simulator(member)
        traveller = await resident(alpha, start="Member Isle", dressed=True)
        proxy = f"http://{alpha.host.name}:{gateways[alpha].departures_port}"

        async def call(*arguments):
            command = ["curl", "-s", *arguments]
            return await asyncio.to_thread(subprocess.check_output, command, group=host.group)

        async def asks_to_send(avatar):
            """The first two calls of a departure, as the member's simulator makes them."""
            who = {"agent_id": str(avatar), "agent_home_uri": alpha.url}
            asked = {"region_uuid": str(gamma.region("Docks").id), **who}
            body = xmlrpc.client.dumps((asked,), "get_region")
            xml = ["--header", "Content-Type: text/xml", "--data", body]
            (region,), _ = xmlrpc.client.loads(await call("--proxy", proxy, *xml, gamma.url))
            url = f"{region['server_uri']}agent/{avatar}/{region['uuid']}/"
            query = json.dumps(
                {"position": "<128, 128, 25>", "agent_home_uri": alpha.url} | VERSIONS
            )
            return json.loads(await call("--request", "QUERYACCESS", "--json", query, url))

        # It may send only those who stand in its own regions.
        elsewhere = await resident(alpha)
        assert (await asks_to_send(traveller.id))["reason"] == ""
        assert "own simulators" in (await asks_to_send(elsewhere.id))["reason"]

        await round_trip(traveller, gamma, gateways[alpha])
        await traveller.logout()
        # It gains no proxy by that.
        answer = await call("--proxy", proxy, f"{gamma.url}/get_grid_info")
        assert answer.startswith(b"Only this grid's own simulators")


async def test_with_robust_split_in_two(world, grid, resident):
    gamma = grid("gamma")
    home = RobustGrid(world.folder, "theta", 11, 8802, regions("Theta", 11000), inner=18802)
    second, gateway = Server(world.folder, "theta-stores", home.host), Gateway(home)
    url = f"http://{home.host.name}:8812"
    entries = {
        "HGInventoryServiceConnector": ("HGInventoryService", "XInventoryInConnector"),
        "HGAssetServiceConnector": ("HGAssetService", "AssetServiceConnector"),
    }

    def without_stores(robust):
        robust.set("LoginService", {"SRV_InventoryServerURI": url, "SRV_AssetServerURI": url})
        for key in entries:
            robust.replace("ServiceList", key, f"; {key}")

    home.adjust = without_stores
    fronted = f'{{ url = "{url}", listen = "0.0.0.0:8812", upstream = "http://127.0.0.1:18812" }}'
    gateway.settings = f"services.inventory = {fronted}\nservices.assets = {fronted}"
    world.set_hook(home, True)
    with stopping(gateway.process, home.simulator, home.accounts, second):
        home.start()
        stores = home.configure_robust(second)
        stores.clear("ServiceList")
        for key, (name, connector) in entries.items():
            stores.set(
                "ServiceList", {key: f"{name}@18812/OpenSim.Server.Handlers.dll:{connector}"}
            )
        stores.set("Network", {"port": 18812})
        stores.save()
        second.launch("Robust.dll", "-inifile=Robust.HG.ini")
        second.process.wait_for_log("R.O.B.U.S.T.#")
        gateway.start(known=[gamma])

        traveller = await resident(home, dressed=True)
        await round_trip(traveller, gamma, gateway)
        await traveller.go(gamma.address(gamma.region("Docks")))
        things = traveller.belongings
        landmark = await things.make_landmark("Docks", things.suitcase)
        await traveller.go_home()
        await traveller.settle(await traveller.teleport_to_landmark(landmark.asset))
        assert "inventory_write" in gateway.export_log()
