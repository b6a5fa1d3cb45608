"""What a grid's public port did before, it does through the gateway."""

import pytest

from harness.calls import call, credentials, forward_message, login_by_llsd, request
from harness.network import add_address
from viewer.social import FRIENDSHIP_OFFER

pytestmark = pytest.mark.parametrize("name", ["alpha", "beta"], ids=["robust", "standalone"])

# OpenSimulator ignores an X-Forwarded-For of seven characters or fewer (HttpRequest.cs). This
# address is put on the namespace's own loopback interface.
SHORT_ADDRESS = "8.8.8.8"


@pytest.mark.parametrize("encoding", ["xmlrpc", "llsd"])
async def test_login_is_good_for_a_trip(grid, gateways, resident, name, encoding):
    home, gamma = grid(name), grid("gamma")
    traveller = await resident(home, start=None)
    if encoding == "llsd":
        await traveller.enter(await login_by_llsd(home.url, traveller.account))
    else:
        await traveller.log_in()
    assert traveller.here.name == home.region("Plaza").name

    # The gateway lets only the logins that it has seen go abroad and come back.
    await traveller.go(gateways[home].departure(gamma, gamma.region("Docks")))
    await traveller.go_home()
    assert traveller.here.name == home.region("Plaza").name


async def test_short_client_address_is_honoured(grid, name):
    home = grid(name)
    add_address(SHORT_ADDRESS)
    forged = {"X-Forwarded-For": "127.0.0.99"}
    account = credentials(home.create_account())
    login = await call(home.url, "login_to_simulator", account, forged, source=SHORT_ADDRESS)

    async def verified(address):
        asking = {"sessionID": login["session_id"], "token": address}
        return (await call(home.url, "verify_client", asking))["result"].lower() == "true"

    assert await verified(SHORT_ADDRESS)
    assert not await verified("127.0.0.1")
    assert not await verified("127.0.0.99")


async def test_public_port_speaks_tls_too(grid, resident, name):
    home = grid(name)
    secure = home.url.replace("http:", "https:")
    info = await request("GET", f"{secure}/get_grid_info")
    assert info == await request("GET", f"{home.inner_url}/get_grid_info")

    traveller = await resident(home, start=None)
    await traveller.enter(await call(secure, "login_to_simulator", credentials(traveller.account)))
    assert traveller.here.name == home.region("Plaza").name


async def test_assets_are_served(grid, resident, name):
    home = grid(name)
    things = (await resident(home)).belongings
    script = await things.write_script("empty", "default { state_entry() {} }", things.suitcase)

    served = await request("GET", f"{home.url}/assets/{script.asset}/data")
    assert served == (200, b"default { state_entry() {} }")


async def test_friendship_made_abroad_reaches_home(grid, resident, name):
    home, gamma = grid(name), grid("gamma")
    traveller = await resident(home)
    local = await resident(gamma, start=gamma.region("Fields").name)
    await traveller.go(gamma.address(gamma.region("Fields")))
    await traveller.social.befriend(local)
    await traveller.go_home()

    # Home keeps a friendship made abroad as an offer, for the resident to confirm.
    offer = await traveller.social.receive(local.id, FRIENDSHIP_OFFER)
    assert "confirm this friendship" in offer.text


async def test_messages_pass_both_ways_with_a_stock_grid(grid, resident, name):
    home, gamma = grid(name), grid("gamma")
    local = await resident(home, start=home.region("Docks").name)
    visitor = await resident(gamma)
    await visitor.go(home.address(home.region("Docks")))
    await visitor.social.befriend(local)
    await visitor.go_home()

    local.social.send_message(visitor.id, "Come again")
    assert (await visitor.social.receive(local.id)).text == "Come again"
    visitor.social.send_message(local.id, "I will")
    assert (await local.social.receive(visitor.id)).text == "I will"


async def test_message_follows_a_resident_abroad(grid, gateways, resident, name):
    home, gamma = grid(name), grid("gamma")
    stayer, traveller = await resident(home), await resident(home)
    await traveller.go(gateways[home].departure(gamma, gamma.region("Docks")))

    if home.private_port:
        stayer.social.send_message(traveller.id, "How is it there?")
    else:
        # A stock standalone on SQLite reports its travellers as not logged in, although its
        # `locate_user` finds them, so do the forwarding for it.
        await forward_message(home, stayer.id, traveller.id, "How is it there?")
    assert (await traveller.social.receive(stayer.id)).text == "How is it there?"


async def test_profile_is_read_from_abroad(grid, resident, name):
    home, gamma = grid(name), grid("gamma")
    traveller = await resident(home)
    reader = await resident(gamma, start=gamma.region("Fields").name)
    await traveller.social.read_profile(traveller.id)
    await traveller.social.write_profile("Fond of travel")
    await traveller.go(gamma.address(gamma.region("Fields")))

    assert await reader.social.read_profile(traveller.id) == "Fond of travel"
