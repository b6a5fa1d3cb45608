"""An operator finds something and acts on it."""

import re

from browser import Console
from selenium.webdriver.common.by import By


def open_tampered_trip(console):
    console.click("Trips")
    console.fill("Vetting", "Suspicious")
    console.click("Search")
    console.click("Test Shopper")


def bazaar(console):
    console.open("/trust")
    return re.search(r"bazaar\s+(http\S+)", console.text("#grids"))[1]


def test_the_printed_link_opens_a_console_with_data_and_drops_the_token(console):
    assert console.chrome.current_url == console.site.facts["admin_url"] + "/"
    assert "“Tip Jar” is in quarantine" in console.text("#attention")
    assert len(console.all(".network a")) == 4
    assert console.run("return document.cookie") == ""


def test_signing_out_and_in_by_the_form(console):
    console.click("Sign out")
    console.open("/trips")
    console.fill("Token", "not it")
    console.click("Sign in")
    assert "not one of this gateway's tokens" in console.text()
    console.fill("Token", f" {console.site.facts['admin_token']} ")
    console.click("Sign in")
    assert console.text("h1") == "Trips"


def test_a_tampered_trip_is_found_its_grid_blocked_and_the_next_arrival_refused(console):
    home = bazaar(console)
    open_tampered_trip(console)
    before, after = (side.text for side in console.all("#outfit .sides > div"))
    assert "Tip Jar" in after
    assert "Tip Jar" not in before
    assert "1 suspicious" in console.text("#findings")
    assert re.search(r"Vetted: suspicious\s+\+[\d.]+ m?s", console.text("#timeline"))

    console.click("Block grid")
    assert "Test Merchant" in console.text("#rehearsal")
    assert console.site.knock(home) == "admitted"
    console.click("Make the change")

    console.click("Overview")
    assert "does not admit" not in console.text("#live")
    assert "does not admit visitors" in console.site.knock(home)
    # The page is not loaded again.
    console.wait(lambda: re.search(r"Arrival from bazaar.*refused", console.text("#live"), re.S))

    console.click("Trust")
    console.click("Undo last change")
    console.click("Undo it")
    assert console.site.knock(home) == "admitted"
    assert console.complaints() == []


def test_the_same_by_keyboard_alone(console):
    home = bazaar(console)
    console.press("Trips")
    console.press("Traveller or trip", "shopper")
    console.press("Test Shopper")
    console.press("Block grid")
    console.press("Make the change")
    assert "does not admit visitors" in console.site.knock(home)


def test_an_object_is_released_only_after_confirming(console):
    open_tampered_trip(console)
    console.click("Release")
    console.click("Cancel")
    assert "released" not in console.text("#quarantine")
    console.click("Release")
    console.click("Release it")
    assert "released" in console.text("#quarantine")
    console.click("Overview")
    assert "Tip Jar" not in console.text("#attention")


def test_a_banned_avatar_is_refused_and_an_erased_person_is_gone(console):
    console.open("/trips?avatar=Merchant")
    console.click("Test Merchant")
    trip, avatar = console.chrome.current_url, console.text(".facts a.id")
    console.click("Ban avatar")
    console.click("Make the change")
    console.click("Would it be admitted?")
    console.fill("Grid", "bazaar")
    console.click("Ask the policy")
    assert "is admitted as untrusted" in console.text("#answer")
    console.fill("Avatar id", avatar)
    console.click("Ask the policy")
    assert "is refused" in console.text("#answer")

    console.chrome.get(trip)
    console.click("Erase person")
    console.click("Erase for good")
    console.open("/trips?avatar=Merchant")
    assert "No trip matches" in console.text()


def test_a_list_saved_as_utf16_is_previewed_and_imported(console, tmp_path):
    bans = tmp_path / "bans.txt"
    bans.write_bytes("# Café bans\r\nspam.example\r\n".encode("utf-16"))
    console.open("/trust/import")
    console.all("#file")[0].send_keys(str(bans))
    console.wait(lambda: console.run("return document.forms[1].source.value") == "bans.txt")
    console.click("Preview")
    assert "host spam.example: blocked" in console.text("#confirm")
    console.click("Import the list")
    assert "source: bans.txt" in console.text("#rules")


def test_paging_shows_each_trip_once(console):
    def shown():
        return [link.get_attribute("href") for link in console.all(".trips a")]

    console.open("/trips?direction=arrival")
    everything = shown()
    console.open("/trips?direction=arrival&limit=3")
    paged = shown()
    while console.all("[rel=next]"):
        console.click("Older")
        paged += shown()
    assert len(everything) > 6
    assert paged == everything


def test_a_visitor_is_listed_and_kicked(console):
    console.click("Who is here")
    assert "Test Explorer" in console.text("#abroad")
    assert "Test Merchant" in console.text("#here")
    row = next(row for row in console.all("#here tr") if "Test Merchant" in row.text)
    console.chrome.get(row.find_element(By.LINK_TEXT, "Kick").get_attribute("href"))
    assert console.text("form.card b") == "Test Merchant"
    console.click("Kick")
    assert "has been kicked" in console.text()
    assert "Test Merchant" not in console.text("#here")


def test_markup_in_names_shows_as_text(console, sites):
    avatar, thing = "<b>Markup</b> <script>Tester", "<img src=x onerror=alert(1)>"
    grid = '"><svg onload=alert(1)>'
    beta = Console(console.chrome, sites[1])

    def shows(*texts):
        assert all(text in beta.text() for text in texts), beta.text()
        assert beta.all("main script, main img, [onload], [onerror], bdi *") == []

    shows(avatar, thing)
    beta.wait(lambda: beta.run("return performance.getEntriesByName(origin + '/live').length"))
    shows(avatar, thing)
    beta.click(avatar)
    shows(avatar, thing)
    assert beta.chrome.title.startswith(avatar)
    beta.click("Release")
    shows(thing)
    beta.click("Cancel")
    beta.click("Erase person")
    shows(avatar)

    # A grid's address cannot hold markup, so the nearest it comes is in being refused for it.
    beta.click("Trips")
    beta.fill("Grid", grid)
    beta.click("Search")
    shows("<svg onload=alert(1)>")
    assert beta.all("[name=grid]")[0].get_attribute("value") == grid
    beta.open("/trust/change?who=bazaar")
    beta.fill("Level", "Blocked")
    beta.fill("Private note", grid)
    beta.fill("What a refused traveller is told", thing)
    beta.click("Preview")
    beta.click("Make the change")
    shows(grid, thing)
    beta.site.knock(bazaar(beta))
    beta.click("Overview")
    beta.wait(lambda: "refused" in beta.text("#live"))
    shows(thing)
