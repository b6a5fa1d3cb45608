"""OGP and the directory lead round none of the gateway's other checks."""

import json
import sqlite3
from contextlib import closing

import pytest

from .client import CREDENTIALS, JSON, get, post, send
from .demo import eventually
from .region import Region
from .test_vetting import plant

# With this header a call from the grid's own address is a script's, and so anyone's.
SCRIPT = {"X-SecondLife-Shard": "OpenSim"}


def post_as_script(url, body):
    return send(url, json.dumps(body, default=str).encode(), {"Content-Type": JSON} | SCRIPT)


def add_to_policy(grid, agent, text):
    """Returns once the gateway goes by it."""
    with Region() as marker, (grid.folder / "policy.toml").open("a") as policy:
        marker.refusals["seed"] = "The policy has not been reloaded yet."
        policy.write(f'\n{text}\n[grids.marker]\nurl = "{marker.url}"\nlevel = "blocked"\n')
        policy.flush()
        eventually(lambda: agent.try_place(marker.seed)["error"] == "policy")


def test_a_script_on_our_own_simulator_is_nobodys_viewer(alpha):
    login = alpha.log_in_guest()
    proof = {name: login[name] for name in CREDENTIALS}
    assert post_as_script(f"{alpha.url}/ogp/login", proof).status == 401

    request = get(alpha.regions[0]).body["capabilities"]["rez_avatar/request"]
    reply = post_as_script(request, proof | {"first_name": "Test", "last_name": "Guest"})
    assert reply.body["error"] == "not-abroad"

    url, bearer = f"{alpha.url}/directory", {"Authorization": f"Bearer {login['session_id']}"}
    assert (send(url, b"", bearer).status, send(url, b"", bearer | SCRIPT).status) == (200, 401)


def test_a_derez_capability_alone_does_not_fetch_a_resident(alpha, agent, region):
    grant = agent.request(alpha.regions[0])
    assert post(grant["rez_avatar/rez"], {}).body["connect"] is True
    onward = {"rez_avatar/rez": region.rez}
    assert post_as_script(grant["rez_avatar/derez"], onward).body["error"] == "not-abroad"
    assert region.avatar_data is None
    assert post(grant["rez_avatar/derez"], onward).body["connect"] is True


def test_our_key_is_not_lent_for_a_partners_other_routes(alpha, beta, agent):
    for url in (f"{beta.url}/directory", f"{alpha.url}/directory"):
        assert "none of that grid's OGP resources" in agent.try_place(url)["message"]


@pytest.mark.parametrize("capability", ["request", "rez"])
def test_a_seed_cannot_lead_on_to_a_blocked_grid(alpha, agent, region, capability):
    with Region() as blocked:
        add_to_policy(alpha, agent, f'[grids.far]\nurl = "{blocked.url}"\nlevel = "blocked"')
        setattr(region, capability, getattr(blocked, capability))
        assert (agent.try_place(region.seed)["error"], blocked.received) == ("policy", {})


def test_a_rule_about_a_far_regions_name_holds(alpha, beta, agent):
    name = agent.place(beta.regions[0])["region_name"]
    agent.place(alpha.regions[0])
    add_to_policy(alpha, agent, f'[[rules]]\ngrid = "beta"\nregion = "{name}"\nout = "blocked"')
    assert (agent.try_place(beta.regions[0])["error"], agent.region) == ("policy", alpha.regions[0])
    agent.place(beta.regions[1])


@pytest.mark.parametrize("always", [False, True])
def test_a_residents_choice_of_vetting_holds_at_a_logout(alpha, agent, region, always):
    trusted = f'[grids.far]\nurl = "{region.url}"\nlevel = "trusted"\nvetting = "off"'
    add_to_policy(alpha, agent, trusted)
    if always:
        with closing(sqlite3.connect(alpha.folder / "gridward.db")) as store, store:
            store.execute("INSERT INTO always_vet VALUES (?)", [agent.id.bytes])
    agent.place(alpha.regions[0])
    agent.place(region.seed)
    region.hand_over = plant
    verdict = agent.log_out().get("vetting", {}).get("verdict")
    assert verdict == ("suspicious" if always else None)


def test_an_avatar_has_one_agent_however_often_it_logs_in(alpha):
    first = alpha.guest()
    first.log_out()
    assert first.status == "offline"
    alpha.guest()
    assert get(first.capabilities["agent/session"]).status == 404


def test_who_may_not_look_others_up_cannot_tell_which_ids_are_taken(alpha, agent):
    bearer = {"Authorization": f"Bearer {alpha.log_in_guest()['session_id']}"}
    add_to_policy(alpha, agent, "[levels.untrusted]\nlocate_residents = false")
    for taken in (alpha.listing(agent.id)["id"], 999):
        reply = send(f"{alpha.url}/directory/{taken}", None, bearer, method="DELETE")
        assert (reply.status, reply.body["error"]) == (403, "not-the-holder")


def test_a_resident_comes_home_while_the_database_is_locked(alpha, agent, region):
    agent.place(alpha.regions[0])
    agent.place(region.seed)
    with closing(sqlite3.connect(alpha.folder / "gridward.db")) as store:
        store.execute("BEGIN IMMEDIATE")
        assert agent.try_place(alpha.regions[0])["connect"] is True
    assert agent.region == alpha.regions[0]


def test_what_is_worn_out_by_ogp_is_on_record_as_chosen(alpha, agent, region):
    agent.place(alpha.regions[0])
    agent.place(region.seed)
    with closing(sqlite3.connect(alpha.folder / "gridward.db")) as store:
        chosen = "SELECT count(*) FROM chosen_scripts WHERE avatar = ? AND length(scripts) > 0"
        assert store.execute(chosen, [agent.id.bytes]).fetchone() == (1,)
