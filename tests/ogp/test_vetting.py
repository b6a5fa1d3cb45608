"""The vetted entry and exit, and the entities that cross with an agent."""

from uuid import uuid4
from xml.etree import ElementTree

import pytest

from .client import post, wearing, worn
from .demo import eventually
from .region import Region


def plant(avatar_data):
    """Add a copy of the scripted attachment, as an item that nobody has seen."""
    data = worn(avatar_data)
    gift = data["attach_objects"][-1]["sog"].replace("Counter HUD", "Free Gift")
    item = f"<ExtraFromItemID>{uuid4()}</ExtraFromItemID>"
    data["attach_objects"].append({"sog": gift, "extra": item})
    return {"avatar_data": wearing(avatar_data, data)}


def names(region):
    objects = worn(region.avatar_data)["attach_objects"]
    return [ElementTree.fromstring(o["sog"]).findtext(".//SceneObjectPart/Name") for o in objects]


def kinds(reply):
    return [finding["kind"] for finding in reply["vetting"]["findings"]]


def entity(agent, kind, *actions):
    return {"id": uuid4(), "kind": kind, "name": kind, "owner": agent.id, "actions": list(actions)}


@pytest.fixture
def onward():
    with Region() as region:
        yield region


def test_an_honest_vetted_visit_is_clean(alpha, beta, agent, region):
    agent.place(alpha.regions[0])
    agent.place(beta.regions[0], vetted=True)
    assert agent.place(region.seed)["vetting"]["verdict"] == "clean"
    assert names(region) == ["Hat", "Counter HUD"]


def test_a_tampered_vetted_exit_reaches_the_next_region_as_it_went_in(alpha, agent, region, onward):
    agent.place(alpha.regions[0])
    agent.place(region.seed, vetted=True)
    region.hand_over = plant
    reply = agent.place(onward.seed)

    assert (reply["vetting"]["verdict"], "Free Gift" in reply["vetting"]["notice"]) == (
        "suspicious",
        True,
    )
    assert names(onward) == ["Hat", "Counter HUD"]
    vetted_rez = region.received["derez"]["rez_avatar/rez"]
    assert vetted_rez.startswith(alpha.url)
    assert post(vetted_rez, plant(onward.avatar_data)).status == 404
    trip = alpha.trips(agent.id)[-1]
    assert trip["verdict"] == "suspicious"
    assert [held["name"] for held in alpha.run("audit", "show", trip["id"])["held"]] == [
        "Free Gift"
    ]


@pytest.mark.parametrize("vetted", [True, False], ids=["asked-for", "by-policy"])
def test_a_tampered_homecoming_is_caught_either_way(alpha, agent, region, onward, vetted):
    agent.place(alpha.regions[0])
    agent.place(region.seed, vetted=vetted)
    region.hand_over = plant
    agent.place(alpha.regions[1])
    trip = alpha.trips(agent.id)[-1]
    assert trip["verdict"] == "suspicious"
    story = alpha.story(trip["id"])
    assert "Free Gift" in story
    assert "clean" not in story
    agent.place(onward.seed)
    assert names(onward) == ["Hat", "Counter HUD"]


def test_a_tampered_logout_is_not_what_is_stored(alpha, region, onward):
    guest = alpha.guest()
    guest.place(alpha.regions[0])
    guest.place(region.seed)
    region.hand_over = plant
    assert guest.log_out()["vetting"]["verdict"] == "suspicious"
    alpha.guest().place(onward.seed)
    assert names(onward) == ["Hat", "Counter HUD"]


def test_a_vetted_rez_takes_only_its_agent_and_only_to_its_region(agent, region, onward):
    agent.place(region.seed, vetted=True)
    for error, hand_over in {
        "other-agent": lambda data: {"avatar_data": data | {"agent_id": uuid4()}},
        "other-rez": lambda data: {"avatar_data": data, "rez_avatar/rez": f"{region.url}/rez"},
    }.items():
        region.hand_over = hand_over
        assert agent.try_place(onward.seed)["error"] == error
        assert (agent.region, onward.avatar_data) == (region.seed, None)
    region.hand_over = lambda data: {"avatar_data": data, "rez_avatar/rez": f"{onward.url}/rez"}
    agent.place(onward.seed)


def test_vetted_derez_by_hand(alpha, agent, region, onward):
    grant = agent.request(region.seed)
    body = {name: grant[name] for name in ("rez_avatar/rez", "rez_avatar/derez")}
    assert agent.post("rez_avatar/vetted_derez", body)["error"] == "not-placed"
    agent.place(alpha.regions[0])
    reply = agent.post("rez_avatar/vetted_derez", body | {"position": [1, 2, 3]})
    assert reply == {"connect": True, "look_at": [0, 1, 0], "position": [1, 2, 3]}
    region.hand_over = plant
    assert agent.place(onward.seed)["vetting"]["verdict"] == "suspicious"


def test_a_client_cannot_pass_its_own_region_off_as_ours(alpha, agent, region):
    agent.place(alpha.regions[0])
    rez = agent.request(alpha.regions[1])["rez_avatar/rez"]
    body = {"rez_avatar/rez": rez, "rez_avatar/derez": f"{region.url}/derez"}
    assert "another's capability" in agent.post("rez_avatar/vetted_derez", body)["message"]
    assert agent.region == alpha.regions[0]


def test_entities_cross_together(alpha, beta, agent, region):
    fleet = [entity(agent, "avatar", "walk"), entity(agent, "fish", "swim", "dive")]
    chosen = {"entities": fleet, "active": fleet[1]["id"]}
    assert agent.post("agent/entities", chosen) == chosen
    for seed in (alpha.regions[0], beta.regions[0], alpha.regions[1], region.seed):
        agent.place(seed)
    assert region.avatar_data.items() >= chosen.items()
    assert names(region) == ["Hat", "Counter HUD"]
    assert agent.post("agent/entities", chosen)["error"] == "placed"


def test_a_spectator_crosses_with_no_avatar(alpha, beta, agent, region):
    agent.post("agent/entities", {"entities": []})
    for seed in (alpha.regions[0], beta.regions[0], region.seed):
        agent.place(seed)
    assert region.avatar_data == {
        "version": 1,
        "agent_id": agent.id,
        "entities": [],
        "active": None,
    }


def test_an_agent_cannot_claim_anothers_entity(agent):
    theirs = entity(agent, "fish") | {"owner": uuid4()}
    assert agent.post("agent/entities", {"entities": [theirs]})["error"] == "other-owner"


@pytest.mark.parametrize("vetted", [True, False], ids=["asked-for", "by-policy"])
def test_another_owner_or_other_actions_are_findings(alpha, agent, region, onward, vetted):
    fish, boat = entity(agent, "fish", "swim"), entity(agent, "boat", "row")
    agent.post("agent/entities", {"entities": [fish, boat]})
    agent.place(region.seed, vetted=vetted)
    changed = [fish | {"owner": uuid4()}, boat | {"actions": ["row", "pay"]}]
    region.avatar_data |= {"entities": changed, "active": boat["id"]}

    reply = agent.place(alpha.regions[0])
    if vetted:
        assert kinds(reply) == ["entity-owner", "entity-actions"]
    eventually(lambda: alpha.trips(agent.id)[-1]["verdict"] == "suspicious")
    agent.place(onward.seed)
    assert onward.avatar_data["entities"] == [fish, boat]
    assert onward.avatar_data["active"] == boat["id"]
