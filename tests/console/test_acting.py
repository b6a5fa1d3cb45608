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
    console.fill("For how long", "7 days")
    console.click("Ban")
    assert "has been logged out" in console.text("#banned")
    console.open("/trust/explain")
    console.fill("Grid", "bazaar")
    console.click("Ask the policy")
    assert "may be admitted as untrusted" in console.text("#answer")
    console.fill("Avatar", avatar)
    console.click("Ask the policy")
    assert "is refused" in console.text("#answer")
    console.click("See the rule")
    assert "blocked until" in console.text("#present")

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
    console.click("Import")
    console.click("Take back")
    console.click("Take it back")
    assert "bans.txt" not in console.text("#rules")


def test_an_end_date_typed_after_the_preview_is_kept_and_visitors_are_sent_home(console):
    console.open("/trust/change?who=bazaar&level=blocked")
    console.fill("Ends", "7D")
    console.click("Make the change")
    assert "blocked until" in console.text("#confirm")
    assert "Test Merchant" in console.text("#confirm")
    console.all("[name=send_home]")[0].click()
    console.click("Make the change")
    assert "then untrusted" in console.text("#grids")
    console.click("Who is here")
    assert "Test Merchant" not in console.text()


def test_reloading_and_going_back_make_no_second_invite(console):
    console.open("/trust/partners")
    console.click("Make a code")
    code = console.text("#code")
    console.chrome.refresh()
    console.click("Partners")
    console.chrome.back()
    assert console.text("#code") == code
    console.click("Partners")
    assert len(console.all("#invites form")) == 1
    console.click("Withdraw")
    assert console.all("#invites") == []


def test_the_doctor_shows_that_it_is_at_work_and_leads_to_the_mend(console):
    console.open("/doctor")
    console.run("document.forms[1].dispatchEvent(new Event('submit'))")
    assert "Checking this grid" in console.text("#progress")
    console.open("/trust/change?who=bazaar&level=blocked")
    console.click("Make the change")
    console.click("Doctor")
    console.fill("Another grid: a nickname or an address", "bazaar")
    console.click("Check the way there")
    console.click("change its level")
    assert "blocked" in console.text("#present")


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
