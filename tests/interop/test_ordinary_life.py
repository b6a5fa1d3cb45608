"""The same honest scenes between stock grids, and with a gateway in front of either or both.

Each scene returns what its resident ends up with, and every play must end as the stock one does.
"""

import asyncio
from contextlib import AsyncExitStack

import pytest

from harness.resident import SKULL
from harness.scenes import CHANNEL, SAVE_SECONDS, Scene

# Home and far grid. The first of each list is stock on both sides.
PLAYS = {
    "robust": [("omega", "gamma"), ("alpha", "gamma"), ("omega", "beta"), ("alpha", "beta")],
    "standalone": [("gamma", "omega"), ("beta", "omega"), ("gamma", "alpha"), ("beta", "alpha")],
}
FRONTED = ("alpha", "beta")

TEMPORARY = f"""default {{
    state_entry() {{ llListen({CHANNEL}, "", llGetOwner(), "attach"); }}
    listen(integer c, string n, key id, string t) {{ llRequestPermissions(id, PERMISSION_ATTACH); }}
    run_time_permissions(integer granted) {{ llAttachToAvatarTemp(ATTACH_CHEST); }}
}}"""


@pytest.fixture
def compare(grid, gateways):
    """Plays a scene on all grids at once. `behind_a_gateway` states a deliberate difference."""

    async def play_all(scene, behind_a_gateway=lambda seen: seen):
        pairs = [pair for plays in PLAYS.values() for pair in plays]
        grids = {name: grid(name) for pair in pairs for name in pair}
        turns = {grid: asyncio.Lock() for grid in grids.values()}
        barrier = asyncio.Barrier(len(pairs))

        async def restart():
            if await barrier.wait() == 0:
                for gateway in gateways.values():
                    gateway.restart()
            await barrier.wait()

        async def play(home, far):
            async with AsyncExitStack() as cleanup:
                stage = Scene(grids[home], grids[far], restart, cleanup, turns)
                await stage.begin()
                return await scene(stage), str(stage.me.account.id)

        results = await asyncio.gather(*(play(*pair) for pair in pairs), return_exceptions=True)
        ends = dict(zip(pairs, results, strict=True))
        for pair, end in ends.items():
            if isinstance(end, BaseException):
                raise AssertionError(f"the scene broke off for {pair}") from end
        for stock, *others in PLAYS.values():
            for pair in others:
                expected = ends[stock][0]
                expected = behind_a_gateway(expected) if pair[0] in FRONTED else expected
                assert ends[pair][0] == expected, pair
        avatars = {avatar for _, avatar in ends.values()}
        for gateway in gateways.values():
            alarms = gateway.run("audit", "list", "--verdict", "suspicious")["trips"]
            assert [trip for trip in alarms if trip["avatar"] in avatars] == []
        return ends[pairs[0]][0]

    return play_all


def taken_off(name):
    """Scripts from abroad wait in the Suitcase until their owner wears them at home."""

    def change(seen):
        assert name in seen["worn"]
        assert name in seen["links"]
        notice = "taken off, so that you choose when its scripts start; wear it from My Suitcase."
        without = {key: [it for it in seen[key] if it != name] for key in ("worn", "links")}
        return seen | without | {"told": [f"'{name}': {notice}"]}

    return change


@pytest.mark.parametrize("how", ["bought", "given"])
@pytest.mark.parametrize("thing", ["plain", "no-copy", "scripted"])
async def test_something_got_abroad_is_worn_home(compare, how, thing):
    async def scene(s):
        await s.leave()
        item = await s.get(how, "Find", scripted=thing == "scripted", copy=thing != "no-copy")
        await s.wardrobe.wear(item)
        await s.come_home()
        return await s.seen()

    stock = await compare(scene, taken_off("Find")) if thing == "scripted" else await compare(scene)
    assert stock["worn"] == ["Find"]


@pytest.mark.parametrize("scripted", [False, True], ids=["plain", "scripted"])
async def test_once_worn_at_home_it_is_theirs_on_the_next_two_trips(compare, scripted):
    async def scene(s):
        await s.leave()
        item = await s.get("bought", "Find", scripted=scripted)
        await s.come_home()
        await s.wardrobe.wear(item)
        for _ in range(2):
            await s.leave()
            await s.come_home()
        return await s.seen(*["Find"] * scripted)

    assert (await compare(scene))["worn"] == ["Find"]


async def test_chosen_purchase_is_put_on_abroad(compare):
    async def scene(s):
        await s.leave()
        item = await s.get("bought", "Find", scripted=True)
        await s.come_home()
        await s.wardrobe.put_on(item)
        await s.ask(s.me, "Find")
        await s.wardrobe.take_off(item)
        await s.leave()
        await s.wardrobe.wear(item)
        await s.come_home()
        return await s.seen("Find")

    assert (await compare(scene))["worn"] == ["Find"]


@pytest.mark.parametrize("online", [True, False], ids=["at-home", "offline"])
@pytest.mark.parametrize("what", ["gift", "parcel-return"])
async def test_delivery(compare, what, online):
    async def scene(s):
        await s.leave()
        friend, box = await s.local(), await s.build(s.me, "Parcel", scripted=False)
        await s.come_home()
        if not online:
            await s.me.logout()
        if what == "gift":
            things, present = friend.belongings, await s.build(friend, "Parcel", scripted=False)
            things.forbid_copies(present)
            things.give(await things.take(present, things.suitcase), s.me.account.id)
        else:
            s.far.make_god(friend.account)
            async with friend.again(s.far.region("Docks").name) as landlord:
                await landlord.become_god()
                landlord.belongings.give_back(box)
                await asyncio.sleep(SAVE_SECONDS)
        if not online:
            await s.log_in_again()
        # It can be worn only if its asset came too.
        await s.wardrobe.put_on(await s.find("Parcel"))
        return await s.seen()

    assert (await compare(scene))["worn"] == ["Parcel"]


async def test_outfit_is_changed_abroad(compare):
    async def scene(s):
        hat = await s.own("Hat", packed=True)
        things = s.me.belongings
        watch = await things.take(await s.build(s.me, "Watch", scripted=True), things.suitcase)
        await s.leave()
        await s.wardrobe.take_off(hat)
        await s.wardrobe.wear(watch)
        await s.come_home()
        return await s.seen("Watch")

    assert (await compare(scene))["worn"] == ["Watch"]


async def test_own_hat_is_renamed_and_put_on_abroad(compare):
    async def scene(s):
        things = s.me.belongings
        hat = await things.take(await s.build(s.me, "Hat", scripted=False), things.suitcase)
        await s.leave()
        s.wardrobe.rename(hat, "Sunday Hat")
        await s.wardrobe.wear(await s.find("Sunday Hat"))
        await s.come_home()
        return await s.seen()

    assert (await compare(scene))["worn"] == ["Sunday Hat"]


async def test_own_hud_is_edited_just_before_leaving(compare):
    async def scene(s):
        hud = await s.own("Hud", scripted=True)
        (worn,) = (id for id, (_, item) in s.me.here.attachments.items() if item == hud.id)
        await s.add_gadget(s.me, worn, "Extra")
        await s.leave()
        await s.come_home()
        return await s.seen("Hud", "Extra")

    assert (await compare(scene))["worn"] == ["Hud"]


async def test_overrider_works_abroad_and_at_home(compare):
    async def scene(s):
        await s.overrider()
        await s.leave()
        abroad = await s.ask(s.me, "Overrider")
        await s.come_home()
        return await s.seen("Overrider") | {"abroad": abroad}

    stock = await compare(scene)
    assert stock["abroad"] == stock["scripts"]["Overrider"] == "42, 32772, run, 1"


async def test_overrider_is_taken_off_and_put_on_after_a_trip(compare):
    async def scene(s):
        item = await s.overrider()
        await s.leave()
        await s.come_home()
        await s.wardrobe.take_off(item)
        await s.wardrobe.wear(item)
        return await s.seen("Overrider")

    assert (await compare(scene))["scripts"]["Overrider"].startswith("42, 32772")


async def test_overrider_is_put_on_abroad(compare):
    async def scene(s):
        item = await s.overrider(packed=True)
        await s.wardrobe.take_off(item)
        await s.leave()
        await s.wardrobe.wear(item)
        await s.ask(s.me, "Overrider")
        await s.come_home()
        return await s.seen("Overrider")

    assert (await compare(scene))["scripts"]["Overrider"].startswith("42, 32772")


async def test_setting_is_changed_abroad(compare):
    async def scene(s):
        await s.overrider()
        await s.leave()
        await s.ask(s.me, "Overrider")
        s.me.say("7", CHANNEL)
        await s.ask(s.me, "Overrider")
        await s.come_home()
        return await s.seen("Overrider")

    def forgotten(seen):
        """A far grid could otherwise rewrite a script's variables."""
        return seen | {"scripts": {"Overrider": "42, 32772, run, 1"}}

    assert (await compare(scene, forgotten))["scripts"]["Overrider"] == "7, 32772, run, 1"


async def test_body_of_200_prims_and_40_scripts(compare):
    async def scene(s):
        things = s.me.belongings
        body = await s.build_linked("Body", prims=200, scripts=40)
        await s.wardrobe.link(await things.wear(body, SKULL))
        await s.scripts_running(40)
        await s.leave()
        abroad = await s.scripts_running(40)
        await s.come_home()
        return await s.seen() | {"abroad": abroad, "home": await s.scripts_running(40)}

    assert (await compare(scene))["home"] == ["200"] * 40


async def test_temporary_attachment(compare):
    async def scene(s):
        things = s.me.belongings
        box = await things.rez_box("Torch")
        things.add_script(box, await things.write_script("torch", TEMPORARY, things.suitcase))
        await s.add_gadget(s.me, box, "Flame")
        await s.me.grant(lambda: s.me.say("attach", CHANNEL))
        await s.me.until(lambda: bool(s.me.attachments), "the torch")
        await s.leave()
        await s.come_home()
        return await s.seen("Flame")

    assert (await compare(scene))["worn"] == ["(temporary)"]


async def test_friends_and_messages(compare):
    async def scene(s):
        await s.leave()
        friend = await s.local()
        await s.me.social.befriend(friend)
        await s.come_home()
        friend.social.send_message(s.me.id, "Come again")
        s.me.social.send_message(friend.id, "I will")
        heard = await s.me.social.receive(friend.id), await friend.social.receive(s.me.id)
        return {"heard": [message.text for message in heard]}

    assert await compare(scene) == {"heard": ["Come again", "I will"]}


async def test_profile_is_read_and_written_abroad(compare):
    async def scene(s):
        await s.me.social.write_profile("At home")
        await s.leave()
        read = await (await s.local()).social.read_profile(s.me.id)
        await s.me.social.write_profile("Abroad")
        await s.come_home()
        neighbour = await s.someone(s.home, "home")
        return {"abroad": read, "home": await neighbour.social.read_profile(s.me.id)}

    assert (await compare(scene))["abroad"] == "At home"


async def test_logout_abroad(compare):
    async def scene(s):
        await s.overrider(packed=True)
        await asyncio.sleep(SAVE_SECONDS)
        await s.leave()
        await s.wardrobe.wear(await s.get("bought", "Hair", scripted=False))
        await s.log_in_again()
        return await s.seen("Overrider")

    assert (await compare(scene))["worn"] == ["Hair", "Overrider"]


async def test_logout_abroad_in_a_scripted_purchase(compare):
    async def scene(s):
        await s.leave()
        await s.wardrobe.wear(await s.get("bought", "Find", scripted=True))
        await s.log_in_again()
        return await s.seen()

    # The harness's grids keep no messages for those who are offline.
    await compare(scene, lambda seen: taken_off("Find")(seen) | {"told": []})


async def test_gateway_restarts_while_abroad(compare):
    async def scene(s):
        await s.overrider()
        await s.leave()
        await s.restart()
        await s.wardrobe.wear(await s.get("bought", "Hair", scripted=False))
        await s.come_home()
        return await s.seen("Overrider")

    assert (await compare(scene))["worn"] == ["Hair", "Overrider"]
