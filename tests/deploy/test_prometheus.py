"""A real Prometheus scrapes a real worker on Apache Kafka, which is fed the last ten days up to the present hour."""

import json
import re
import shutil
import subprocess
import time
import urllib.parse
import urllib.request
from pathlib import Path

import pytest
import yaml
from brokers import Process, free_port, shared_broker
from pages import OPENER, get
from watches import ALERT, DAILY_MEAN

from airmend.cli.demo.network import SimulatedNetwork
from airmend.engine.batches import HOUR_S
from airmend.inputs.messages import encode
from airmend.outputs.records import time_text
from airmend_models.pollutants import POLLUTANTS

DEPLOY = Path(__file__).parents[2] / "deploy"
NAME, HOURS = "watched", 11 * 24
SITE, TILES = "https://maps.example.org", "https://tiles.example.org/{z}/{x}/{y}.png"  # only named, never fetched
DEAD, SMOKY_HOURS = 0, 4
CLOSED = '{__name__=~"airmend_(pollutant_)?last_closed_hour_timestamp_seconds"}'


class Prometheus(Process):
    def __init__(self, folder, target):
        config = yaml.safe_load((DEPLOY / "prometheus" / "prometheus.yml").read_text())
        config |= {"global": {"scrape_interval": "500ms", "evaluation_interval": "1s"}, "alerting": {}}
        config["rule_files"] = [str(DEPLOY / "prometheus" / name) for name in config["rule_files"]]
        config["scrape_configs"][0]["static_configs"] = [{"targets": [target]}]
        (folder / "prometheus.yml").write_text(yaml.safe_dump(config))
        self.address = f"127.0.0.1:{free_port()}"
        options = f"--config.file={folder}/prometheus.yml", f"--storage.tsdb.path={folder}/data"
        super().__init__(["prometheus", *options, f"--web.listen-address={self.address}"], folder / "log")

    def wait_for_close(self, hour):
        self.wait_until(lambda: self.query(f"min({CLOSED}) >= {hour * HOUR_S}"))

    def query(self, expression):
        """The values that are numbers; none while Prometheus is starting."""
        url = f"http://{self.address}/api/v1/query?{urllib.parse.urlencode({'query': expression})}"
        try:
            with OPENER.open(url) as answer:
                results = json.load(answer)["data"]["result"]
        except OSError:
            return []
        return [float(result["value"][1]) for result in results if result["value"][1] != "NaN"]


def with_co(period):
    """Its readings, with a CO that never alerts."""
    return [each | {"co": round(each["pm25"] / 100, 2)} for each in map(json.loads, encode(period.readings()))]


@pytest.fixture(scope="module")
def watched(tmp_path_factory):
    if not shutil.which("prometheus"):
        pytest.skip("prometheus is not on PATH")
    broker, network = shared_broker(), SimulatedNetwork(12, first_hour=int(time.time() // HOUR_S) - HOURS)
    history, smoke = network.take(HOURS - SMOKY_HOURS), network.take(SMOKY_HOURS)
    history.reported[:, -3:] = smoke.reported[:] = True
    smoke.reported[DEAD] = False
    history.truth[:, -24:] = history.truth[:, -24:] % 10 + 5
    smoke.truth[:] = smoke.truth % 10 + 300
    options = "--grace", "0", "--settle", "0.5", "--station-metrics", "--pollutant", "pm25", "--pollutant", "co"
    options += "--map-origin", SITE, "--map-tiles", TILES, "--map-attribution", "Somebody"
    with (
        broker.worker(NAME, *options) as worker,
        Prometheus(tmp_path_factory.mktemp("prometheus"), f"127.0.0.1:{worker.port}") as prometheus,
    ):
        worker.wait_ready()
        broker.produce(f"{NAME}.readings", [*encode(network.stations()), *with_co(history), b"{broken"])
        prometheus.wait_for_close(smoke.first_hour - 1)
        broker.produce(f"{NAME}.readings", with_co(smoke))
        prometheus.wait_for_close(network.next_hour - 1)
        sent = int(history.reported.sum() + smoke.reported.sum())
        prometheus.wait_until(lambda: prometheus.query(f'airmend_readings_total{{outcome="accepted"}} == {sent}'))
        yield worker, prometheus, network


def test_the_metrics_follow_prometheus_conventions(watched):
    worker, *_ = watched
    done = subprocess.run(
        ["promtool", "check", "metrics"], input=worker.get("/metrics"), capture_output=True, text=True, check=False
    )
    assert (done.returncode, done.stderr) == (0, "")


def test_a_map_gets_each_pollutants_stations_and_the_operators_settings(watched):
    worker, _, network = watched
    request = urllib.request.Request(f"{worker.url}/api/stations.geojson?pollutant=co", headers={"Origin": SITE})
    with OPENER.open(request) as answer:
        assert answer.headers["Access-Control-Allow-Origin"] == SITE
        stations = [feature["properties"] for feature in json.load(answer)["features"]]
    assert [each["station"] for each in stations if each["co"] and each["estimated"]] == [network.ids[DEAD]]
    assert get(f"{worker.url}/api/tiles") == {"url": TILES, "attribution": "Somebody"}


def test_the_counters_agree_with_the_topics(watched):
    _, prometheus, _ = watched
    counters = {"records": "records", "alerts": "alerts", "daily": "daily_means", "rejects": "rejects"}

    def agree():
        counted = [prometheus.query(f"sum(airmend_{counter}_total)") for counter in counters.values()]
        counted[1] = prometheus.query('sum({__name__=~"airmend_(pollutant_)?alerts_total"})')  # they share a topic
        return counted == [[len(shared_broker().read(f"{NAME}.{role}"))] for role in counters]

    prometheus.wait_until(agree, 20)


@pytest.mark.parametrize("pollutant", ["PM2.5", "CO"])
def test_every_dashboard_query_returns_data(watched, pollutant):
    _, prometheus, _ = watched
    dashboard = json.loads((DEPLOY / "grafana" / "airmend.json").read_text("utf-8"))
    choices = dict(choice.split(" : ") for choice in dashboard["templating"]["list"][-1]["query"].split(", "))
    assert list(choices) == [each.label for each in POLLUTANTS.values()]
    targets = (target for panel in dashboard["panels"] for target in panel["targets"])
    queries = [target["expr"].replace("$pollutant", choices[pollutant]) for target in targets]
    assert len(queries) > 20
    queries = [query.replace("$job", "airmend").replace("$__rate_interval", "1m") for query in queries]
    assert [query for query in queries if not prometheus.query(query)] == []
    [by_state] = (query for query in queries if query.startswith("sum by (state)"))
    assert sum(prometheus.query(by_state)) == 12


def test_the_rules_read_series_that_exist_and_notice_only_the_smoke(watched):
    _, prometheus, _ = watched
    groups = yaml.safe_load((DEPLOY / "prometheus" / "rules.yml").read_text())["groups"]
    expressions = " ".join(rule["expr"] for group in groups for rule in group["rules"])
    selectors = set(re.findall(r"\{__name__.*?\}|airmend_\w+(?:\{.*?\})?", expressions))
    assert [selector for selector in selectors if not prometheus.query(selector)] == []
    prometheus.wait_until(lambda: prometheus.query('ALERTS{alertname="AirmendPoorAirQuality"}'))
    prometheus.wait_until(lambda: prometheus.query("count(ALERTS)") == [1], 20)


def test_smoke_reaches_the_alerts_topic_even_from_the_dead_monitor(watched):
    *_, network = watched
    messages = shared_broker().messages(f"{NAME}.alerts")
    alerts = {message.key().decode(): json.loads(message.value()) for message in messages}
    for key, alert in alerts.items():
        ALERT.validate(alert)
        assert key == alert["id"]
    still_open = [each for each in alerts.values() if each["state"] == "firing"]
    assert [(each["kind"], each["station"]) for each in still_open if "co" in each] == [("silent", network.ids[DEAD])]
    firing = {(each["kind"], each["station"]): each["basis"] for each in still_open if "pm25" in each}
    measured = {("air_quality", station): "measured" for station in network.ids}
    assert firing == measured | {("air_quality", network.ids[DEAD]): "estimated", ("silent", network.ids[DEAD]): None}


def test_every_closed_day_of_a_backlog_reaches_the_daily_topic(watched):
    days = shared_broker().read(f"{NAME}.daily")
    for day in days:
        DAILY_MEAN.validate(day)
    dates = sorted({day["date"] for day in days})
    assert len(dates) >= 10
    assert len({(day["station"], day["date"]) for day in days if day["hours"] == 24}) >= 12 * (len(dates) - 1)


def test_a_restatement_is_counted_with_what_it_published(watched):
    worker, prometheus, network = watched
    broker, time_s = shared_broker(), (network.first_hour + 12) * HOUR_S
    before = len(broker.read(f"{NAME}.records"))
    broker.produce(f"{NAME}.readings", [json.dumps({"station": network.ids[1], "time": time_text(time_s), "pm25": 33})])
    prometheus.wait_until(lambda: prometheus.query("airmend_restatement_finished_timestamp_seconds"))
    prometheus.wait_until(lambda: prometheus.query("sum(airmend_restatement_pending)") == [0])
    restated = json.loads(worker.get("/api/status"))["restatements"]
    assert (restated["failures"], restated["not_done"]) == (0, 0)
    assert restated["passes"] >= 1 and restated["daily_means"] >= 1
    assert prometheus.query("airmend_restated_records_total") == [restated["records"]]
    assert 0 < restated["records"] <= len(broker.read(f"{NAME}.records")) - before
