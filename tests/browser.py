"""Headless Chromium for tests of pages. A test module takes the fixture with `from browser import browser`."""

import os
import shutil
from contextlib import contextmanager

import pytest
from selenium import webdriver
from selenium.webdriver.support.wait import WebDriverWait

FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --disable-dev-shm-usage --hide-scrollbars --window-size=1400,1000"
)


class Browser(webdriver.Chrome):
    def until(self, script, timeout_s=30):
        """The value of a JavaScript expression, once it is truthy."""
        return WebDriverWait(self, timeout_s, 0.05).until(lambda _: self.execute_script(f"return {script}"), script)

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
