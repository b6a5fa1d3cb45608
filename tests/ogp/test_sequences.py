"""First placement, teleport and logout."""

import pytest

from .client import JSON, XML, Agent, worn
from .demo import eventually
from .region import Region

PLACE_REPLY = {
    "connect",
    "region_seed_capability",
    "look_at",
    "position",
    "sim_host",
    "sim_port",
    "region_id",
    "region_x",
    "region_y",
    "sim_access",
}


@pytest.mark.parametrize("encoding", [XML, JSON, "application/json", "application/xml+llsd"])
def test_first_placement_teleport_and_logout(alpha, encoding):
    agent = Agent(alpha.agent_seed, encoding)
    first = agent.place(alpha.regions[0], position=[30.5, 40, 50])
    assert first.keys() >= PLACE_REPLY
    assert (first["position"], first["region_x"]) == ([30.5, 40, 50], 256000)
    assert agent.region == alpha.regions[0]

    second = agent.post("rez_avatar/place", {"region_url": alpha.regions[1]})
    assert (second["region_x"], agent.region) == (258560, alpha.regions[1])
    assert alpha.listing(agent.id)["region"] == "Alpha Hills"

    assert agent.log_out()["connect"] is True
    assert (agent.status, alpha.listing(agent.id)) == ("offline", None)
    assert agent.get("agent/info")["login_location"]["last"] == alpha.regions[1]


@pytest.mark.parametrize("home_is_robust", [True, False])
def test_a_round_trip_is_on_both_grids_records(grids, region, home_is_robust):
    home, far = grids if home_is_robust else reversed(grids)
    agent = Agent(home.agent_seed)
    for seed in (home.regions[0], *far.regions):
        agent.place(seed)
    assert home.listing(agent.id)["abroad_at"] == f"{far.url}/"
    assert far.listing(agent.id)["home"] == f"{home.url}/"
    agent.place(home.regions[1])
    assert (home.listing(agent.id)["abroad_at"], far.listing(agent.id)) == (None, None)

    def story(grid):
        return [(trip["direction"], trip["outcome"]) for trip in grid.trips(agent.id)]

    directions = ["homecoming", "departure", "departure", "homecoming"]
    assert story(home) == [(direction, "arrived") for direction in directions]
    assert story(far) == [("arrival", "arrived")] * 2
    assert home.trips(agent.id)[-1]["verdict"] == "clean"
    agent.place(region.seed)
    hat, hud = worn(region.avatar_data)["attach_objects"]
    assert ("state" in hat, "state" in hud) == (False, True)


def test_script_state_survives_a_teleport_at_home(alpha, agent, region):
    for seed in (*alpha.regions, region.seed):
        agent.place(seed)
    assert alpha.trips(agent.id)[1]["verdict"] == "clean"
    assert "state" in worn(region.avatar_data)["attach_objects"][1]


def test_all_four_presence_states(agent, region):
    seen = {}
    region.before = lambda name: seen.update({name: agent.status})
    reply = agent.place(region.seed)
    assert (reply["sim_host"], reply["region_seed_capability"]) == (
        "127.0.0.1",
        f"{region.url}/viewer",
    )
    assert (seen["rez"], agent.status) == ("pending_login", "online")
    agent.log_out()
    assert (seen["derez"], agent.status) == ("pending_logoff", "offline")


def test_one_move_at_a_time(alpha, agent, region):
    meanwhile = []
    region.before = lambda _: meanwhile.append(agent.try_place(alpha.regions[0])["error"])
    agent.place(region.seed)
    assert set(meanwhile) == {"moving"}


def test_foreign_regions_hand_the_avatar_straight_on(alpha, agent, region):
    agent.place(region.seed)
    with Region() as second:
        agent.place(second.seed)
        assert region.received["derez"]["rez_avatar/rez"] == f"{second.url}/rez"
        assert second.avatar_data["agent_id"] == agent.id


@pytest.mark.parametrize("step", ["seed", "request", "rez"])
def test_a_failed_placement_leaves_the_avatar_where_it_was(alpha, agent, region, step):
    region.refusals[step] = "The region is full."
    assert agent.try_place(region.seed)["message"] == "The region is full."
    assert agent.status == "offline"

    agent.place(alpha.regions[0])
    assert agent.try_place(region.seed)["connect"] is False
    assert (agent.region, alpha.listing(agent.id)["abroad_at"]) == (alpha.regions[0], None)
    assert alpha.trips(agent.id)[-1]["outcome"] == "failed"

    region.refusals.clear()
    agent.place(region.seed)
    assert len(worn(region.avatar_data)["attach_objects"]) == 2


def test_a_region_that_cannot_be_reached_changes_nothing(alpha, agent, region):
    agent.place(alpha.regions[0])
    region.stop()
    for seed in (region.seed, f"{alpha.url}/ogp/region/Nowhere", "mailto://nobody"):
        assert agent.try_place(seed)["connect"] is False
    assert agent.region == alpha.regions[0]


def test_a_dead_region_does_not_prevent_a_logout(agent, region):
    agent.place(region.seed)
    region.stop()
    assert (agent.log_out()["connect"], agent.status) == (True, "offline")


def test_what_logged_out_is_what_the_next_login_places(alpha, region):
    guest = alpha.guest()
    guest.place(alpha.regions[0])
    guest.log_out()
    guest = alpha.guest()
    guest.place(region.seed)
    data = worn(region.avatar_data)
    assert data["session_uuid"] == str(guest.get("agent/session")["session_id"])
    assert len(data["attach_objects"]) == 2


def test_the_policy_holds_at_both_ends(alpha, beta, agent, region):
    agent.place(alpha.regions[0])
    alpha.run("trust", "set", region.url, "blocked")
    region.refusals["seed"] = "The policy has not been reloaded yet."
    eventually(lambda: agent.try_place(region.seed)["error"] == "policy")
    region.received.clear()
    assert (agent.try_place(region.seed)["error"], region.received) == ("policy", {})

    beta.run("trust", "set", "alpha", "blocked")
    stranger = {"home_uri": alpha.url, "session_id": agent.id}
    eventually(lambda: agent.request(beta.regions[0], **stranger)["error"] == "policy")
    assert agent.try_place(beta.regions[0])["connect"] is False
    assert agent.region == alpha.regions[0]


def test_a_kick_takes_the_agent_offline(alpha, agent):
    agent.place(alpha.regions[0])
    assert alpha.run("kick", "Test Agent")["was_present"] is True
    assert agent.status == "offline"
