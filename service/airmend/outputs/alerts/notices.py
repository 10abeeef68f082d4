"""A shard's open alerts as Alertmanager takes them.

Alertmanager knows an alert by its labels, and tells a person only of labels that are new to it. So whatever is news,
such as a worse band or a measurement in place of an estimate, is a label. When that changes, one notice ends and
another begins.
"""

import sys
import time
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import polars as pl

from airmend.engine.stations import stable_key
from airmend.engine.view import EngineView
from airmend.outputs.alerts.messages import KINDS, alerts_frame
from airmend.outputs.pipeline import Pipeline
from airmend.outputs.records import time_text
from airmend_models.pollutants import DEFAULT_POLLUTANT

REFRESH_S = 30
# A refresh holds the shard up for about 20 µs an alert. With thousands open it comes less often.
REFRESH_S_AN_ALERT = 0.01
# A notice that nobody repeats resolves itself after this long. It is long, since that would pass for clean air.
LIFETIME_S = 24 * 3600
ENDED_KEPT_S = 15 * 60  # how long an ending is repeated, for an Alertmanager that was away
CLOCK_SKEW_S = 60  # an end is dated this much earlier, because Alertmanager ignores one that lies in its future
ALERT_NAMES = {kind: f"Airmend{kind.title().replace('_', '')}" for kind in KINDS}
ANNOTATIONS = ("id", "time", "reason", "lower", "upper", "confidence", "index", "stations")
Labels = frozenset[tuple[str, str]]


class Notice(NamedTuple):
    labels: dict[str, str]
    annotations: dict[str, str]
    since: str
    ended_at: float | None = None  # in seconds since 1970

    @property
    def key(self) -> Labels:
        return frozenset(self.labels.items())

    def ended(self, **annotations: str) -> "Notice":
        """With these in place of its own, or with a word that it is over if the cause is unknown."""
        summary = f"No longer open. It said: {self.annotations.get('summary')}"
        return self._replace(annotations=annotations or self.annotations | {"summary": summary}, ended_at=time.time())

    def as_posted(self, now: float) -> dict[str, Any]:
        ends = time_text(int(self.ended_at - CLOCK_SKEW_S if self.ended_at else now + LIFETIME_S))
        starts = min(self.since, ends, time_text(int(now)))
        return {"labels": self.labels, "annotations": self.annotations, "startsAt": starts, "endsAt": ends}


def _texts(fields: Mapping[str, Any]) -> dict[str, str]:
    return {name: str(value) for name, value in fields.items() if value not in (None, "")}


def _notice(alert: Mapping[str, Any], view: EngineView, service: str) -> Notice:
    station, kind, pollutant = alert["station"], alert["kind"], view.pollutant
    name = described.name if (described := view.description(station)) else None
    labels = {
        "alertname": ALERT_NAMES[kind],
        "service": service,
        "kind": kind,
        "pollutant": pollutant.name,
        "station": station,
        "name": name,
        "band": alert["band"],
        "basis": alert["basis"],
        "virtual": "true" if alert.get("virtual") else None,
        "severity": "warning",
        "team": "air-quality",
    }
    # The summary of any other pollutant starts with its label already.
    summary = f"{pollutant.label}: " * (pollutant == DEFAULT_POLLUTANT) + alert["summary"]
    annotations = {
        "summary": f"{name or station or 'The network'}, {summary}",
        "value": alert[pollutant.name],
        "unit": pollutant.unit,
        **{field: alert[field] for field in ANNOTATIONS},
    }
    return Notice(_texts(labels), _texts(annotations), alert["since"])


class Watch:
    """It is shown only what has been committed, and only by the shard's owner. It does no I/O."""

    def __init__(self, pipelines: Sequence[Pipeline], service: str) -> None:
        self._pipelines, self._service = pipelines, service
        self.notices: dict[Labels, Notice] = {}  # those that are open, and those that ended lately
        self._open: dict[str, Notice] = {}  # by the alert's id
        self.refreshed_at: float | None = None  # on the steady clock

    @property
    def is_due(self) -> bool:
        every_s = max(REFRESH_S, REFRESH_S_AN_ALERT * len(self._open))
        return bool(self._pipelines) and (not self.refreshed_at or time.monotonic() > self.refreshed_at + every_s)

    def refresh(self) -> None:
        """Takes the open alerts from the pipelines' state, with their latest values. It may run in another thread."""
        found = []
        for pipeline in self._pipelines:
            alerts = [alert for kind in KINDS for alert in pipeline.open_alerts(kind, sys.maxsize)]
            rows = alerts_frame(alerts, pipeline.view.pollutant).iter_rows(named=True)
            found += [_notice(alert, pipeline.view, self._service) for alert in rows]
        kept_after = time.time() - ENDED_KEPT_S
        notices = {key: each for key, each in self.notices.items() if each.ended_at and each.ended_at > kept_after}
        for notice in found:
            notices |= self._moved_on(notice)
        gone = [self._open.pop(each) for each in self._open.keys() - {notice.annotations["id"] for notice in found}]
        self.notices = {notice.key: notice.ended() for notice in gone if notice.key not in notices} | notices
        self.refreshed_at = time.monotonic()

    def follow(self, alerts: Sequence[pl.DataFrame]) -> None:
        """Takes a step's alerts, with a frame for each pipeline."""
        for pipeline, frame in zip(self._pipelines, alerts, strict=False):
            for alert in frame.iter_rows(named=True):
                self.notices |= self._moved_on(_notice(alert, pipeline.view, self._service))

    def _moved_on(self, notice: Notice) -> dict[Labels, Notice]:
        """The notices that follow from an alert's newest state."""
        annotations, changed = notice.annotations, {}
        is_resolved, last = "reason" in annotations, self._open.pop(annotations["id"], None)
        if last and (is_resolved or last.labels != notice.labels):
            replaced = {"reason": "replaced", "summary": f"Replaced by: {annotations['summary']}"}
            changed[last.key] = last.ended(**annotations | ({} if is_resolved else replaced))
        if not is_resolved:
            changed[notice.key] = self._open[annotations["id"]] = notice
        return changed

    def is_responsible_for(self, labels: Mapping[str, str]) -> bool:
        """Whether an alert with these labels, from whichever worker, is this shard's to keep or to end."""
        # Prometheus's own alerts may have a `service` and a `pollutant` too.
        is_ours = labels.get("service") == self._service and labels.get("alertname") in ALERT_NAMES.values()
        shard_key = stable_key(labels.get("station", "")) if labels.get("kind") == "air_quality" else 0
        return is_ours and any(
            labels.get("pollutant") == view.pollutant.name and shard_key % view.shards == view.shard
            for view in (pipeline.view for pipeline in self._pipelines)
        )
