"""A kept demo, and its consoles in headless Chromium."""

import json
import re
import shutil
import subprocess
import urllib.request
import uuid
import xmlrpc.client
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from selenium import webdriver
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.remote.webelement import WebElement
from selenium.webdriver.support.select import Select
from selenium.webdriver.support.wait import WebDriverWait

PATIENCE = 30
MAX_TABS = 80
VERSIONS = {"supported_min": 0.3, "supported_max": 0.8, "accepted_min": 0.3, "accepted_max": 0.8}
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@dataclass
class Site:
    """One of the demo's grids: its part of the JSON line, and the link to its console."""

    facts: dict[str, Any]
    link: str

    def knock(self, home: str) -> str:
        """Begin an arrival as a simulator of `home` would. Gives "admitted", or the refusal."""
        avatar = str(uuid.uuid4())
        with xmlrpc.client.ServerProxy(self.facts["public_url"] + "/") as gatekeeper:
            link: Any = gatekeeper.link_region({"region_name": self.facts["regions"][0]})
            asked = {"region_uuid": link["uuid"], "agent_id": avatar, "agent_home_uri": home}
            region: Any = gatekeeper.get_region(asked)
        query = {
            "viaTeleport": True,
            "position": "<128, 128, 30>",
            "my_version": "SIMULATION/0.3",
            **{f"simulation_service_{end}": version for end, version in VERSIONS.items()},
            "agent_home_uri": home,
        }
        request = urllib.request.Request(
            f"{region['server_uri']}agent/{avatar}/{region['uuid']}/",
            json.dumps(query).encode(),
            {"Content-Type": "application/json"},
            method="QUERYACCESS",
        )
        with DIRECT.open(request, timeout=PATIENCE) as reply:
            answer = json.load(reply)
        return "admitted" if answer["success"] else str(answer["reason"])


@contextmanager
def kept_demo(binary: Path, *options: str) -> Iterator[list[Site]]:
    command = [str(binary), "demo", "--keep", *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as demo:
        try:
            assert demo.stdout is not None
            grids = json.loads(demo.stdout.readline())["grids"]
            found = (re.search(r"console: +(\S+)", line) for line in demo.stdout)
            links = (match[1] for match in found if match)
            yield [Site(grid, next(links)) for grid in grids]
        finally:
            demo.terminate()


@contextmanager
def chromium() -> Iterator[webdriver.Chrome]:
    browser, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if browser is None or driver is None:
        raise RuntimeError("install chromium and chromium-driver")
    options = webdriver.ChromeOptions()
    options.binary_location = browser
    # The sandbox cannot start as root, which is how containers run tests.
    flags = ["headless", "no-sandbox", "no-proxy-server", "disable-background-networking"]
    for flag in flags:
        options.add_argument(f"--{flag}")
    with webdriver.Chrome(options, Service(driver)) as chrome:
        yield chrome


class Console:
    """What an operator does, by the words on the page."""

    def __init__(self, chrome: webdriver.Chrome, site: Site) -> None:
        self.chrome, self.site = chrome, site
        self.emulate(1280, "light")
        chrome.get(site.link)
        self.complaints()

    def open(self, path: str) -> None:
        self.chrome.get(self.site.facts["admin_url"] + path)

    def emulate(self, width: int, scheme: str) -> None:
        screen = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False}
        self.chrome.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
        media = {"features": [{"name": "prefers-color-scheme", "value": scheme}]}
        self.chrome.execute_cdp_cmd("Emulation.setEmulatedMedia", media)

    def run(self, script: str) -> Any:
        return self.chrome.execute_script(script)

    def text(self, selector: str = "main") -> str:
        return str(self.run(f"return document.querySelector({selector!r}).innerText"))

    def all(self, selector: str) -> list[WebElement]:
        return self.chrome.find_elements(By.CSS_SELECTOR, selector)

    def fill(self, label: str, value: str) -> None:
        field = self.chrome.find_element(By.XPATH, f'//label[span="{label}"]/*[2]')
        if field.tag_name == "select":
            Select(field).select_by_visible_text(value)
        else:
            field.clear()
            field.send_keys(value)

    def click(self, words: str) -> None:
        path = f'(//a|//button)[normalize-space()="{words}"]'
        with self._next_page():
            self.chrome.find_element(By.XPATH, path).click()

    def tab_to(self, words: str) -> WebElement:
        for _ in range(MAX_TABS):
            webdriver.ActionChains(self.chrome).send_keys(Keys.TAB).perform()
            focused: WebElement = self.chrome.switch_to.active_element
            if words in focused.accessible_name:
                assert focused.value_of_css_property("outline-style") != "none"
                return focused
        raise AssertionError(f"Tab never reaches {words!r}")

    def press(self, words: str, typed: str = "") -> None:
        """Tab to a control, type, and press Enter."""
        focused = self.tab_to(words)
        with self._next_page():
            focused.send_keys(typed + Keys.ENTER)

    def wait(self, holds: Callable[[], object]) -> None:
        WebDriverWait(self.chrome, PATIENCE, poll_frequency=0.05).until(lambda _: holds())

    def complaints(self) -> list[str]:
        """What the browser has logged since last asked: blocked content and script errors."""
        log: Any = self.chrome.execute("getLog", {"type": "browser"})["value"]
        return [entry["message"] for entry in log]

    @contextmanager
    def _next_page(self) -> Iterator[None]:
        self.run("window.isOld = true")
        yield
        self.wait(lambda: self.run("return !window.isOld && document.readyState == 'complete'"))
