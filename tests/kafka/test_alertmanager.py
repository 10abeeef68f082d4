"""From smoke on the readings topic to a webhook, through real workers and a real Alertmanager."""

import asyncio
import base64
import json
import shutil
import socket
import threading
import time
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from brokers import QUICK, Process, free_port, wait_for
from pages import get
from watches import Watch

from airmend.engine.batches import HOUR_S
from airmend.outputs.alerts import alertmanager
from airmend.outputs.alerts.address import Address
from airmend.outputs.records import time_text

PASSWORD = "hunter2"


class Webhook(HTTPServer):
    """Keeps the headers and the JSON of what is posted to it."""

    def __init__(self, status=200):
        self.posts, self.status = [], status
        super().__init__(("127.0.0.1", 0), self.Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.server.posts.append((self.headers, json.loads(self.rfile.read(int(self.headers["Content-Length"])))))
            self.send_response(self.server.status)
            self.end_headers()

        def log_message(self, *_):
            pass

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def told(self, status, **labels):
        alerts = (alert for _, post in list(self.posts) for alert in post["alerts"])
        return [alert for alert in alerts if alert["status"] == status and labels.items() <= alert["labels"].items()]


class Alertmanager(Process):
    def __init__(self, folder, webhook):
        route = {"receiver": "hook", "group_by": ["service"], "group_wait": "0s", "group_interval": "200ms"}
        config = {"route": route, "receivers": [{"name": "hook", "webhook_configs": [{"url": webhook.url}]}]}
        (folder / "alertmanager.yml").write_text(json.dumps(config))
        self.host = f"127.0.0.1:{free_port()}"
        files = f"--config.file={folder}/alertmanager.yml", f"--storage.path={folder}"
        listen = f"--web.listen-address={self.host}", "--cluster.listen-address="
        super().__init__(["prometheus-alertmanager", *files, *listen], folder / "log")

    def start(self):
        super().start()
        self.wait_until(lambda: "Listening on" in self.log)

    def firing(self):
        """The labels of its alerts."""
        return [alert["labels"] for alert in get(f"http://{self.host}/api/v2/alerts")]


@pytest.fixture
def webhook():
    with Webhook() as server:
        yield server


@pytest.fixture
def manager(tmp_path, webhook):
    if not shutil.which("prometheus-alertmanager"):
        pytest.skip("prometheus-alertmanager is not on PATH")
    with Alertmanager(tmp_path, webhook) as server:
        yield server


def test_smoke_reaches_a_webhook_escalates_and_resolves_through_failures(broker, name, manager, webhook):
    topic, hours = f"{name}.readings", iter(range(int(time.time() // HOUR_S) - 30, 2**31))

    def send(count, level, stations="abcd"):
        for hour in (next(hours) for _ in range(count)):
            reading = {"time": time_text(hour * HOUR_S), "pm25": level + hour % 2}
            broker.produce(topic, [reading | {"station": station} for station in stations])

    def bands():
        return {each["station"]: each["band"] for each in manager.firing() if each["kind"] == "air_quality"}

    # A second Alertmanager takes connections and never answers.
    with socket.create_server(("127.0.0.1", 0)) as hung, ExitStack() as stack:
        urls = f"http://ada:{PASSWORD}@{manager.host}/ http://127.0.0.1:{hung.getsockname()[1]}"
        options = *QUICK, "--grace", 0, "--alert-max-age", "inf", "--alert-threshold", 50, "--alert-threshold", 150

        def start_worker():
            worker = broker.worker(name, *options, "--log-level", "debug", env={"AIRMEND_ALERTMANAGER": urls})
            return stack.enter_context(worker).wait_ready()

        first = start_worker()
        standby = start_worker()
        places = [{"station": each, "latitude": 51.5 + at / 50, "longitude": -0.1} for at, each in enumerate("abcd")]
        broker.produce(topic, [*places, {"station": "a", "name": "Mill Lane roof"}, {"station": "d", "alerts": False}])
        send(6, 15)
        send(1, 100)
        [alert, *_] = first.wait_until(lambda: webhook.told("firing", station="a"))
        wanted = {"name": "Mill Lane roof", "kind": "air_quality", "band": "above-50", "basis": "measured"}
        assert (wanted | {"pollutant": "pm25", "service": name}).items() <= alert["labels"].items()
        assert alert["annotations"]["value"] in ("100.0", "101.0")
        assert alert["annotations"]["summary"].startswith("Mill Lane roof, PM2.5: Above 50: measured")

        # The standby takes over, and the air gets worse, also at a monitor that has died.
        first.kill()
        standby.wait_until(lambda: standby.role == "active")
        assert not webhook.told("resolved")
        send(2, 400, "abd")
        standby.wait_until(lambda: bands() == dict.fromkeys("abc", "above-150"))
        standby.wait_until(lambda: webhook.told("firing", station="c", band="above-150", basis="estimated"))
        [alert, *_] = standby.wait_until(lambda: webhook.told("resolved", station="a", band="above-50"))
        assert alert["annotations"]["reason"] == "replaced"

        # Records flow while Alertmanager is down, and it is told all that it has forgotten when it is back.
        manager.kill()
        records = standby.metric("airmend_records_total")
        broker.produce(topic, [{"station": "b", "alerts": False}])
        send(1, 400)
        standby.wait_until(lambda: standby.metric("airmend_records_total") >= records + 4)
        standby.wait_until(lambda: f'"alertmanager": "{manager.host}"' in standby.log)
        manager.start()
        standby.wait_until(lambda: bands() == dict.fromkeys("ac", "above-150"))

        send(4, 10)
        [alert, *_] = standby.wait_until(lambda: webhook.told("resolved", station="a", band="above-150"))
        assert alert["annotations"]["reason"] == "cleared"
        standby.wait_until(lambda: not bands())
    assert not webhook.told("firing", station="d")
    assert PASSWORD not in first.log + standby.log


def keep_in_step(url, service, watch, until):
    """As a worker does that has just taken the shard over."""

    async def run():
        client = alertmanager.Alertmanager([Address.parse(url)], service)
        with client.watch([watch.pipeline]) as watched:
            watched.refresh()
            running = asyncio.create_task(client.run())
            await asyncio.to_thread(wait_for, lambda: running.done() or until())
            assert running.cancel(), running.exception()

    asyncio.run(run())


def in_smoke(**engine):
    watch = Watch("abcdef", engine=engine)
    watch.hours(12, 15)
    watch.hours(1, 600)
    return watch


def test_a_new_owner_ends_its_own_shards_leftovers_and_no_others(manager, monkeypatch):
    monkeypatch.setattr(alertmanager, "RETRY_S", 0.05)
    url, whole, shard = f"http://{manager.host}", in_smoke(), in_smoke(shard=1, shards=2)
    owned = {alert["station"] for alert in shard.open_alerts()}
    assert 0 < len(owned) < 6
    keep_in_step(url, "ours", whole, lambda: len(manager.firing()) == 6)
    keep_in_step(url, "theirs", whole, lambda: len(manager.firing()) == 12)
    shard.hours(14, 15)  # the resolutions are committed, and never sent
    keep_in_step(url, "ours", shard, lambda: len(manager.firing()) < 12)
    left = {(each["service"], each["station"]) for each in manager.firing()}
    assert left == {("theirs", each) for each in "abcdef"} | {("ours", each) for each in set("abcdef") - owned}


def test_a_login_is_sent_and_its_refusal_is_logged_without_it(caplog):
    with Webhook(status=401) as refusing:
        url = refusing.url.replace("//", f"//ada:{PASSWORD}%40%C3%A9@") + "/t0ken"
        keep_in_step(url, "ours", in_smoke(), lambda: "HTTP 401" in caplog.text)
    headers, _ = refusing.posts[0]
    assert base64.b64decode(headers["Authorization"].removeprefix("Basic ")).decode() == f"ada:{PASSWORD}@é"
    logged = str([vars(record) for record in caplog.records])
    assert refusing.url.removeprefix("http://") in logged and PASSWORD not in logged and "t0ken" not in logged
