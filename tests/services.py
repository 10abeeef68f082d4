"""OpenAQ and AirNow on loopback, as their documents and source code describe them, on a clock that never waits."""

import hashlib
import json
import threading
import time
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import product
from urllib.parse import parse_qsl, urlsplit

HOUR = 3600
KEY = "secret-key-123"


class QuickClock:
    def __init__(self, start=None):
        self.time = start or time.time()

    def now(self):
        return self.time

    async def sleep(self, seconds):
        self.time += seconds


def iso(seconds):
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%dT%H:%M:%SZ}"


def seconds(text):
    return datetime.fromisoformat(text).timestamp()


class Service:
    def __init__(self, clock):
        self.clock, self.requests, self.statuses = clock, [], []
        self.failures = []  # (status, headers, body) for the next requests
        service = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                url = urlsplit(self.path)
                query = dict(parse_qsl(url.query))
                service.requests.append((clock.now(), url.path, query))
                answer = service.failures.pop(0) if service.failures else service.answer(url.path, query, self.headers)
                status, headers, body = answer
                service.statuses.append(status)
                self.send_response(status)
                for name, value in headers.items():
                    self.send_header(name, str(value))
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, *_):
                pass

        self._server = HTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()


class OpenAQService(Service):
    def __init__(self, clock):
        super().__init__(clock)
        self.locations, self.hours = {}, {}  # hours: sensor -> start -> value
        self.parameters = {}  # sensor -> (id, name, unit), where it is not PM2.5
        self.thin = set()  # (sensor, start) with one sample in four
        self.flagged = set()  # (sensor, start)
        self.averaged = set()  # sensors whose coverage shows a 24 h mean
        self.rollup_s = 0  # from the end of an hour, when its latest value shows, to its mean
        self.unlisted = set()  # sensors that fall between the pages of the latest values
        self.latest_status = 200
        self.widest_s = float("inf")
        self.per_minute = 60

    def add(self, location, latitude, longitude, sensors, country="GB", mobile=False):
        listed = [{"id": sensor, "parameter": self._parameter(sensor)} for sensor in sensors]
        self.locations[location] = {
            "id": location,
            "name": f"Site {location}",
            "timezone": "Europe/London",
            "country": {"code": country},
            "isMobile": mobile,
            "coordinates": {"latitude": latitude, "longitude": longitude},
            "sensors": [{"id": -location, "parameter": {"id": 19, "name": "pm1"}}, *listed],
        }
        self.hours |= sensors

    def _parameter(self, sensor):
        return dict(zip(("id", "name", "units"), self.parameters.get(sensor, (2, "pm25", "µg/m³")), strict=True))

    def answer(self, path, query, headers):
        if headers.get("X-API-Key") != KEY:
            return 401, {}, json.dumps({"detail": f"Invalid credentials {headers.get('X-API-Key')}"}).encode()
        now = self.clock.now()
        used = sum(sent // 60 == now // 60 for sent, _, _ in self.requests)
        limits = {"x-ratelimit-remaining": max(0, self.per_minute - used), "x-ratelimit-reset": int(60 - now % 60)}
        if used > self.per_minute or sum(sent > now - HOUR for sent, _, _ in self.requests) > 2000:
            return 429, limits, b"{}"
        limit, page = int(query.get("limit", 100)), int(query.get("page", 1))
        if limit > 1000 or page < 1:
            return 422, limits, b"{}"
        if path == "/locations":
            results = self._locations(query)
        elif path.endswith("/latest"):
            if self.latest_status != 200:
                return self.latest_status, limits, b"{}"
            results = self._latest(int(path.split("/")[2]), seconds(query["datetime_min"]))
        else:
            start, stop = seconds(query["datetime_from"]), seconds(query["datetime_to"])
            if stop - start > self.widest_s:
                return 408, limits, b"{}"
            results = self._hours(int(path.split("/")[2]), start, stop)
        found = len(results) if len(results) <= limit else f">{limit}"
        body = {"meta": {"page": page, "found": found}, "results": results[(page - 1) * limit : page * limit]}
        return 200, limits, json.dumps(body).encode()

    def _locations(self, query):
        west, south, east, north = map(float, query.get("bbox", "-180,-90,180,90").split(","))
        return [
            one | {"datetimeLast": {"utc": iso(max(self._last_end(sensor["id"]) for sensor in one["sensors"][1:]))}}
            for one in self.locations.values()
            if west <= one["coordinates"]["longitude"] <= east and south <= one["coordinates"]["latitude"] <= north
            if query.get("iso", one["country"]["code"]) == one["country"]["code"]
        ]

    def _latest(self, parameter, earliest):
        sensors = (sensor for sensor in self.hours.keys() - self.unlisted if self._parameter(sensor)["id"] == parameter)
        ends = {sensor: self._last_end(sensor) for sensor in sensors}
        return [{"sensorsId": sensor, "datetime": {"utc": iso(end)}} for sensor, end in ends.items() if end > earliest]

    def _last_end(self, sensor):
        return max((start + HOUR for start in self.hours[sensor] if start + HOUR <= self.clock.now()), default=0)

    def _hours(self, sensor, after, until):
        length = 24 if sensor in self.averaged else 1
        coverage = {"observedCount": 1, "observedInterval": f"{length:02}:00:00", "percentCoverage": 100.0 * length}
        return [
            {
                "value": value,
                "parameter": self._parameter(sensor),
                "period": {"datetimeFrom": {"utc": iso(start)}, "datetimeTo": {"utc": iso(start + HOUR)}},
                "coordinates": None,
                "flagInfo": {"hasFlags": (sensor, start) in self.flagged},
                "coverage": coverage | {"percentComplete": 25.0 if (sensor, start) in self.thin else 100.0},
            }
            for start, value in sorted(self.hours[sensor].items())
            if after < start + HOUR <= until
            if not self.rollup_s or start + HOUR + self.rollup_s <= self.clock.now()
        ]


class AirNowService(Service):
    HEADER = (
        "AQSID",
        "SiteName",
        "Latitude",
        "Longitude",
        "GMTOffset",
        "ValidDate",
        "ValidTime",
        "PM25_Measured",
        "PM25",
        "PM25_Unit",
    )

    def __init__(self, clock):
        super().__init__(clock)
        self.hours = {}  # start -> (site, latitude, longitude) -> value
        self.gases = {}  # column -> (unit, start -> site -> value)
        self.cut = {}  # start -> how many bytes its file lacks

    def answer(self, path, query, headers):
        for start, values in self.hours.items():
            moment = datetime.fromtimestamp(start, UTC)
            if path == f"{moment:/%Y/%Y%m%d/HourlyAQObs_%Y%m%d%H.dat}":
                when = -7, f"{moment:%m/%d/%Y}", f"{moment:%H:%M}"
                rows = [[site, "Québec", *place, *when, 1, value, "UG/M3"] for (site, *place), value in values.items()]
                header = [*self.HEADER, *(title for name in self.gases for title in (name, f"{name}_Unit"))]
                for row, (unit, gas) in product(rows, self.gases.values()):
                    row += [gas[start][row[0]], unit] if row[0] in gas.get(start, ()) else ["", ""]
                body = "".join(",".join(f'"{cell}"' for cell in row) + "\r\n" for row in [header, *rows])
                body = body[: len(body) - self.cut.get(start, 0)]
                tag = f'"{hashlib.sha256(body.encode()).hexdigest()}"'
                unchanged = headers.get("If-None-Match") == tag
                return (304, {}, b"") if unchanged else (200, {"ETag": tag}, body.encode("cp437"))
        return 404, {}, b"<Error/>"
