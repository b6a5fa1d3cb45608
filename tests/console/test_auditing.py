"""The pages stay true as time passes, and an operator takes away what was asked for."""

import csv
from pathlib import Path

from browser import Console, kept_demo


def end_sessions(console):
    token = Path(console.site.facts["dir"], "keys/admin.token")
    token.write_text(token.read_text())


def sign_in(console):
    console.fill("Token", console.site.facts["admin_token"])
    console.click("Sign in")


def test_an_export_holds_what_is_typed_without_a_search(console, tmp_path):
    downloads = {"behavior": "allow", "downloadPath": str(tmp_path)}
    console.chrome.execute_cdp_cmd("Browser.setDownloadBehavior", downloads)
    console.click("Trips")
    console.fill("Traveller or trip", "SPAM sample")
    console.fill("From (UTC)", "7d")
    console.all("[formaction$=csv]")[0].click()
    console.wait((tmp_path / "trips.csv").exists)
    rows = csv.DictReader((tmp_path / "trips.csv").read_text("utf-8-sig").splitlines())
    assert [row["outcome"] for row in rows] == ["refused"] * 5
    console.click("Search")
    assert console.text("#matches") == "5 trips match"


def test_an_object_is_dismissed_from_the_list(console):
    console.click("Quarantine")
    assert "Test Shopper" in console.text("#quarantine")
    console.click("Dismiss")
    console.click("Dismiss it")
    assert "1 object waiting" in console.text()
    assert "Tip Jar" not in console.text()
    console.open("/trips?verdict=suspicious")
    console.click("Test Shopper")
    assert "dismissed" in console.text("#quarantine")


def test_a_resident_abroad_is_erased_only_after_a_warning(console):
    console.open("/trips?avatar=Explorer")
    console.click("Test Explorer")
    console.click("Erase person")
    assert "cannot teleport home" in console.text()
    console.click("Go on anyway")
    console.click("Erase for good")
    assert console.text("h1") == "Erased"


def test_an_act_after_the_session_ended_is_not_done_and_is_offered_again(console):
    console.open("/quarantine/1/dismiss")
    end_sessions(console)
    console.click("Dismiss it")
    assert "nothing was done" in console.text()
    sign_in(console)
    assert console.text("h1") == "Dismiss this object?"


def test_an_open_overview_keeps_its_figures_current_until_the_session_ends(console):
    console.click("Week")
    before = int(console.text("#figures b"))
    console.open("/trust")
    spamland = console.text("#grids").split("spamland")[1].split()[0]
    console.chrome.back()
    console.site.knock(spamland)
    console.wait(lambda: int(console.text("#figures b")) == before + 1)

    end_sessions(console)
    console.wait(lambda: "Your session has ended" in console.text("body"))
    sign_in(console)
    assert console.chrome.current_url.endswith("/?span=week")


def test_an_open_overview_says_when_its_gateway_has_gone(chrome, binary, tmp_path):
    with kept_demo(binary, "--dir", str(tmp_path)) as sites:
        assert [site.facts["dir"] for site in sites] == [
            str(tmp_path / name) for name in ("alpha", "beta")
        ]
        console = Console(chrome, sites[0])
    console.wait(lambda: "This page is out of date" in console.text())
    assert float(console.all("#figures")[0].value_of_css_property("opacity")) < 1
    assert (tmp_path / "alpha/gridward.db").exists()
    chrome.get("about:blank")
