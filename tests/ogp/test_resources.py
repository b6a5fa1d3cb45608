"""Each resource by itself, and its capabilities."""

import time
from uuid import UUID, uuid4

import llsd
import pytest

from .client import CREDENTIALS, JSON, XML, Agent, get, post, send, worn
from .demo import eventually


def test_seed_grants_what_it_knows_of_what_is_asked(alpha):
    for names in (["agent/info", "unknown"], {"agent/info": True, "unknown": True}):
        granted = post(alpha.agent_seed, {"capabilities": names}).body["capabilities"]
        assert list(granted) == ["agent/info"]
        assert isinstance(granted["agent/info"], llsd.uri)


def test_an_agent_starts_unplaced(alpha, agent):
    session = agent.get("agent/session")
    assert session["presence"] == {"status": "offline"}
    assert [type(session[name]) for name in CREDENTIALS] == [UUID, UUID, UUID, int]
    assert agent.get("agent/info")["login_location"]["home"] == alpha.regions[0]


def test_a_seed_needs_a_live_login(alpha):
    login = alpha.log_in_guest()
    proof = {name: login[name] for name in CREDENTIALS}
    for forged in ({"session_id": uuid4()}, {"agent_id": uuid4()}):
        assert post(f"{alpha.url}/ogp/login", proof | forged).status == 401
    guest = Agent.of_login(alpha.url, login)
    assert guest.log_out()["connect"] is True
    assert post(f"{alpha.url}/ogp/login", proof).status == 401
    assert post(guest.seed, {"capabilities": ["agent/info"]}).status == 404
    assert guest.try_place(alpha.regions[0])["error"] == "unknown-login"


def test_an_unknown_region_has_a_message_and_no_capabilities(alpha):
    reply = get(f"{alpha.url}/ogp/region/Nowhere")
    assert (reply.status, "capabilities" in reply.body) == (404, False)
    assert "no such region" in reply.body["message"]


@pytest.mark.parametrize("encoding", [XML, JSON])
def test_request_rez_and_derez_by_hand(alpha, region, encoding):
    agent = Agent(alpha.agent_seed, encoding)
    grant = agent.request(alpha.regions[1], position=[10, 20, 30], god_overide=True)
    assert (grant["connect"], grant["region_x"], grant["region_y"]) == (True, 258560, 256000)
    rez, derez = grant["rez_avatar/rez"], grant["rez_avatar/derez"]

    landing = post(rez, {"avatar_data": {}}, encoding).body
    assert (landing["connect"], landing["position"]) == (True, [10, 20, 30])
    assert post(rez, {"avatar_data": {}}, encoding).status == 404

    onward = {"rez_avatar/rez": f"{region.url}/rez", "position": [4.5, 5, 6]}
    region.refusals["rez"] = "Not now."
    failed = post(derez, onward, encoding).body
    assert (failed["connect"], failed["reason"]) == (False, "Not now.")
    region.refusals.clear()
    assert post(derez, onward, encoding).body["look_at"] == [0, 1, 0]
    assert post(derez, onward, encoding).status == 404

    data = worn(region.avatar_data)
    assert (data["position"], len(data["attach_objects"])) == ("<4.5, 5, 6>", 2)


def test_request_refuses_a_login_that_no_home_vouches_for(alpha, beta, agent):
    for region, home in ((alpha.regions[0], {}), (beta.regions[0], {"home_uri": alpha.url})):
        reply = agent.request(region, session_id=uuid4(), **home)
        assert (reply["connect"], "no record of this login" in reply["message"]) == (False, True)


@pytest.mark.parametrize("disguised", [False, True], ids=["as-it-is", "under-our-agent-id"])
def test_rez_refuses_another_agents_data(alpha, agent, region, disguised):
    guest = alpha.guest()
    guest.place(alpha.regions[0])
    guest.place(region.seed)
    stolen = region.avatar_data | ({"agent_id": agent.id} if disguised else {})

    rez = agent.request(alpha.regions[0])["rez_avatar/rez"]
    reply = post(rez, {"avatar_data": stolen}).body
    assert (reply["connect"], reply["error"]) == (False, "other-agent")
    assert (reply["redirect"], reply["resethome"]) == (False, False)
    assert post(rez, {"avatar_data": {}}).status == 404
    eventually(lambda: alpha.trips(agent.id)[0]["outcome"] == "failed")


def test_capabilities_expire(alpha, agent):
    wanted = {"capabilities": ["agent/session"], "expires_in": 2}
    brief = post(alpha.agent_seed, wanted).body["capabilities"]["agent/session"]
    assert get(brief).status == 200
    time.sleep(2.1)
    assert get(brief).status == 404
    assert agent.status == "offline"


def test_an_unused_rez_expires_with_its_trip(alpha, agent):
    grant = agent.request(alpha.regions[0])
    time.sleep(30.5)
    for name in ("rez_avatar/rez", "rez_avatar/derez"):
        assert post(grant[name], {}).status == 404
    assert eventually(lambda: alpha.trips(agent.id)[0]["code"]) == "avatar-never-came"


def test_capabilities_cannot_be_made_up_or_taken_elsewhere(alpha, beta, agent):
    request = get(alpha.regions[0]).body["capabilities"]["rez_avatar/request"]
    for url in (
        f"{alpha.url}/ogp/cap/{uuid4()}",
        alpha.agent_seed.replace(alpha.url, beta.url),
        request.replace(alpha.url, beta.url),
        request[:-8] + "A" * 8,
    ):
        assert post(url, agent.introduction()).body["error"] == "no-capability"


BAD_BODIES = [
    (XML, b"", "root"),
    (XML, b"<llsd><map><key>a</key>", "ends inside"),
    (XML, b"<llsd>" + b"<array>" * 5000 + b"</array>" * 5000 + b"</llsd>", "nested deeper"),
    (XML, b"<!DOCTYPE llsd [<!ENTITY a 'b'>]><llsd/>", "DTD"),
    (XML, b"<llsd><integer>7</integer></llsd>", "a map"),
    (JSON, b'{"a":' + b"[" * 5000 + b"]" * 5000 + b"}", "nested deeper"),
    (JSON, b"\xff{", "bad JSON"),
]


def test_malformed_llsd_gets_400_and_spends_nothing(alpha, agent):
    request = get(alpha.regions[0]).body["capabilities"]["rez_avatar/request"]
    grant = post(request, agent.introduction()).body
    resources = [f"{alpha.url}/ogp/login", agent.seed, agent.capabilities["rez_avatar/place"]]
    for url in [*resources, request, grant["rez_avatar/rez"], grant["rez_avatar/derez"]]:
        for encoding, body, cause in BAD_BODIES:
            reply = send(url, body, {"Content-Type": encoding})
            assert (reply.status, reply.content_type) == (400, encoding), (url, cause)
            assert cause in reply.body["message"]
    assert post(grant["rez_avatar/rez"], {"avatar_data": {"version": 2}}).status == 400
    assert post(grant["rez_avatar/rez"], {}).body["connect"] is True


def test_a_wrong_field_is_named(alpha, agent):
    reply = agent.post("rez_avatar/place", {})
    assert "public_region_seed_capability is missing" in reply["message"]
    for position in ([1, 2], [1, 2, float("nan")], "here"):
        assert "position is not" in agent.try_place(alpha.regions[0], position=position)["message"]
    assert get(agent.capabilities["rez_avatar/place"]).status == 405
