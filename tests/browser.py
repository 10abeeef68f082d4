"""Headless Chromium for tests of pages. A test module takes the fixture with `from browser import browser`."""

import json
import os
import shutil
from contextlib import contextmanager

import pytest
from selenium import webdriver
from selenium.webdriver.common.actions.action_builder import ActionBuilder
from selenium.webdriver.common.actions.pointer_input import PointerInput
from selenium.webdriver.support.wait import WebDriverWait

FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --disable-dev-shm-usage --hide-scrollbars --window-size=1400,1000"
)
IN_VIEW = """
const box = arguments[0].getBoundingClientRect();
return arguments[0].contains(document.elementFromPoint(box.x + box.width / 2, box.y + box.height / 2));"""
COLOUR_IN_PNG = """
const [png, done] = arguments, pen = new OffscreenCanvas(1, 1).getContext('2d');
createImageBitmap(new Blob([Uint8Array.from(atob(png), byte => byte.charCodeAt())]), 10, 10, 1, 1).then(pixel => {
  pen.drawImage(pixel, 0, 0);
  done([...pen.getImageData(0, 0, 1, 1).data]);
});"""


class Browser(webdriver.Chrome):
    is_phone = False

    def until(self, script, timeout_s=30):
        """The value of a JavaScript expression, once it is truthy."""
        return WebDriverWait(self, timeout_s, 0.05).until(lambda _: self.execute_script(f"return {script}"), script)

    def screen(self, width):
        """A phone, with touch, or a laptop."""
        self.is_phone = width < 500
        size = {"width": width, "height": 844 if self.is_phone else 800, "deviceScaleFactor": 1}
        self.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size | {"mobile": self.is_phone})
        self.execute_cdp_cmd("Emulation.setTouchEmulationEnabled", {"enabled": self.is_phone})

    def find(self, selector):
        return self.until(f"document.querySelector({json.dumps(selector)})")

    def reads(self, selector, wanted="", timeout_s=30):
        """The text that an element shows, once it has `wanted` in it."""
        element = f"document.querySelector({json.dumps(selector)})"
        text = f"({element}?.checkVisibility() ? {element}.innerText : '').replaceAll('\\u00a0', ' ')"
        return self.until(f"{text}.includes({json.dumps(wanted)}) && {text}", timeout_s)

    def in_view(self, selector):
        """Whether an element's middle is on the screen, with nothing over it."""
        return self.execute_script(IN_VIEW, self.find(selector))

    def colour_in(self, selector):
        """The red, green, blue and alpha that the screen shows near an element's corner."""
        return self.execute_async_script(COLOUR_IN_PNG, self.find(selector).screenshot_as_base64)

    def pointer(self):
        """Actions of a finger on a phone, or of the mouse."""
        kind = "touch" if self.is_phone else "mouse"
        return ActionBuilder(self, mouse=PointerInput(kind, kind), duration=0)

    def press(self, selector, right=0, down=0):
        """A tap or a click, so far from an element's middle."""
        self.execute_script("arguments[0].scrollIntoView({block: 'center'})", element := self.find(selector))
        actions = self.pointer()
        actions.pointer_action.move_to(element, round(right), round(down)).pointer_down().pointer_up()
        actions.perform()

    def keys(self, *keys):
        """Types into whatever has the focus."""
        webdriver.ActionChains(self).send_keys(*keys).perform()

    def errors(self):
        """Script errors, failed loads and policy violations since the last call."""
        return [entry["message"] for entry in self.get_log("browser") if entry["level"] == "SEVERE"]

    def loaded(self):
        """The address of everything that the page has fetched."""
        return self.execute_script("return performance.getEntriesByType('resource').map(entry => entry.name)")


@contextmanager
def chromium():
    program, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (program and driver):
        pytest.skip("chromium and chromedriver are not on PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = program
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    for flag in FLAGS.split():
        options.add_argument(flag)
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        options.add_argument("--no-sandbox")  # Chromium will not start as root without it
    with Browser(options, webdriver.ChromeService(driver)) as opened:
        yield opened


@pytest.fixture(scope="module")
def browser():
    with chromium() as opened:
        yield opened
