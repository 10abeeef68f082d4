"""What is unknown or old looks so on the status page, with a real worker and a real broker."""

import re
import signal
import time

from brokers import QUICK, Broker, wait_for
from browser import browser  # noqa: F401
from replays import START, steady, town

from airmend.engine.batches import HOUR_S

# Notes each claim that the page makes while it cannot know.
WATCH_FOR_CLAIMS = """
window.claims = [];
new MutationObserver(() => claims.push(...[...document.querySelectorAll('#figures, #station')]
  .map(part => part.textContent)
  .filter(text => text.includes('no such station') || text.includes('all quiet') && role.textContent !== 'active')
)).observe(document.body, {subtree: true, childList: true, characterData: true});"""


def test_the_page_is_green_only_while_the_worker_kafka_and_the_readings_are_well(browser, tmp_path):  # noqa: F811
    def looks(label, warning):
        browser.reads("#role", label, timeout_s=60)
        browser.execute_script("scrollTo(0, document.body.scrollHeight)")
        assert re.search(warning, browser.reads("#warning")) and browser.in_view("#warning p")
        assert "all quiet" not in browser.reads("#figures")
        assert browser.find("#map-card").value_of_css_property("filter") == "grayscale(1)"

    def looks_well():
        browser.reads("#role", "active", timeout_s=120)
        assert "all quiet" in browser.reads("#figures") and "measured" in browser.reads("#station-value")

    now = int(time.time()) // HOUR_S - START
    options = *QUICK, "--profile", "paper", "--no-checks"
    with Broker(tmp_path) as broker, broker.worker("page", *options) as worker:
        worker.wait_ready()
        browser.screen(390)
        browser.get(f"{worker.url}/#station=a")
        looks("no readings", "No PM2.5 reading")
        broker.send("page.readings", town(*"abc"))
        broker.send("page.readings", steady("abc", range(now - 15, now - 12), level=3))
        looks("old readings", "reading is 1[23] h old")
        broker.send("page.readings", steady("abc", range(now - 12, now), level=3))
        looks_well()
        browser.execute_script(WATCH_FOR_CLAIMS)

        worker.process.send_signal(signal.SIGSTOP)
        looks("not answering", "not answering.* last updated on .* UTC")
        worker.process.send_signal(signal.SIGCONT)
        looks_well()

        broker.kill()
        wait_for(lambda: browser.reads("#role") != "active")
        looks("", "Kafka")

        worker.kill()
        broker.start()
        looks("not answering", "not answering")
        worker.start()
        looks_well()
        assert browser.execute_script("return claims") == []
