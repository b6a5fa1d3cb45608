"""Every page, at both widths and in both colour schemes."""

from pathlib import Path

import pytest

SURVEY = (Path(__file__).parent / "survey.js").read_text()


def pages(console):
    console.open("/trips?verdict=suspicious")
    console.click("Test Shopper")
    trip, avatar = console.chrome.current_url, console.text(".facts a.id")
    paths = [
        "/",
        "/trips",
        "/trips?avatar=nobody",
        "/quarantine",
        "/quarantine/1/dismiss",
        "/quarantine/1/release",
        f"/avatars/{avatar}/erase",
        f"/avatars/{avatar}/kick",
        f"/ban?who={avatar}",
        "/ban?who=nobody",
        "/trust",
        "/trust/explain?grid=spamland",
        "/trust/change?who=bazaar&level=blocked",
        "/trust/change?who=bazaar&level=blocked&expires=7d",
        "/trust/undo",
        "/trust/import",
        "/trust/partners",
        "/here",
        "/doctor",
        "/log",
        "/signin",
    ]
    public = console.site.facts["public_url"] + "/travel?address=grid.example:8002:Old+Plaza"
    return [trip, *(console.site.facts["admin_url"] + path for path in paths), public]


@pytest.mark.parametrize(
    ("width", "scheme"), [(320, "light"), (375, "dark"), (800, "light"), (1280, "dark")]
)
def test_every_page_fits_is_legible_is_labelled_and_calls_nobody_else(console, width, scheme):
    urls = pages(console)
    console.emulate(width, scheme)
    for url in urls:
        console.chrome.get(url)
        assert console.run(f"return {SURVEY.strip()}") == {
            "isDark": scheme == "dark",
            "tooWide": [],
            "faint": [],
            "unlabelled": [],
            "foreign": [],
        }, url
    assert [line for line in console.complaints() if "favicon" not in line] == []
