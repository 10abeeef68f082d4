"""What a row or a message with no reading says about its station."""

import math
import re
from collections.abc import Mapping
from typing import Any, get_args

from airmend.engine.batches import Station, StationState
from airmend.inputs.cells import rules, times
from airmend.inputs.cells.quantities import plain
from airmend.inputs.faults import Fault, Unsettled, quoted
from airmend.inputs.options import ReadOptions

STATES = get_args(StationState)
MAX_REASON_LENGTH = MAX_NAME_LENGTH = 200
SWITCHES = {
    **dict.fromkeys(("true", "yes", "y", "on", "enabled", "1"), True),
    **dict.fromkeys(("false", "no", "n", "off", "disabled", "0"), False),
}


def _moment(text: str, options: ReadOptions, row_zone: str | None, station_zone: str | None) -> int | None:
    if rules.MISSING.fullmatch(text):
        return None
    zone = options.timezone or row_zone
    if times.is_date_alone(text):
        zone = zone or station_zone or "UTC"
    try:
        return times.stamp(text, zone, options.date_order, options.standard_time)[0]
    except Fault as fault:  # a file is not read without this row, or a muted station's readings would pass
        raise Unsettled(fault.reason, fault.detail) from None


def _name(text: str) -> str | None:
    """One line of plain text. A name is only shown, so a bad one must not cost the station its position."""
    name = re.sub(r"[\s\x00-\x1f\x7f-\x9f]+", " ", text).strip()
    return f"{name[: MAX_NAME_LENGTH - 1]}…" if len(name) > MAX_NAME_LENGTH else name or None


def _alerts(text: str) -> bool | None:
    if text.lower() not in SWITCHES and not rules.MISSING.fullmatch(text):
        raise Unsettled("state", f"alerts is {quoted(text)}: give true or false")
    return SWITCHES.get(text.lower())


def description(cells: Mapping[str, str], options: ReadOptions, known_zone: str | None = None) -> Station:
    """From cells by role. `known_zone` is the station's, if another description gives it. Raises Fault."""
    station, timezone, reason = (cells.get(role, "") for role in ("station", "timezone", "reason"))
    state, zone = plain(cells.get("state", "")).rstrip("."), times.zone_name(timezone)
    latitude, longitude = rules.position(cells.get("latitude", ""), cells.get("longitude", ""))
    if not any(cells.get(role) for role in ("latitude", "timezone", "state", "name", "alerts")):
        raise Fault("not_data", f"{quoted(station)} comes with no reading, position, timezone, state or name")
    if not zone and not rules.MISSING.fullmatch(timezone):
        raise Fault("timezone", f"{quoted(timezone)} is not a zone such as Europe/London")
    if state and state.lower() not in STATES:
        raise Fault("state", f"the state {quoted(state)} is not one of {', '.join(STATES)}")
    since, until = (_moment(cells.get(role, ""), options, zone, known_zone) for role in ("since", "until"))
    if since is not None and until is not None and until <= since:
        raise Unsettled("time", f"until, {quoted(cells['until'])}, is not after from, {quoted(cells['since'])}")
    if state and since is not None and until is None and cells.get("to"):
        raise Unsettled("time", f"{quoted(cells['to'])} would not end this state: call it until, which is exclusive")
    if len(reason) > MAX_REASON_LENGTH:
        raise Unsettled("too_large", f"the reason {quoted(reason)} is longer than {MAX_REASON_LENGTH} characters")
    details: dict[str, Any] = {"timezone": zone, "state": state.lower() or None, "since": since, "until": until}
    details |= {"name": _name(cells.get("name", "")), "alerts": _alerts(cells.get("alerts", ""))}
    position: dict[str, Any] = {} if math.isnan(latitude) else {"latitude": latitude, "longitude": longitude}
    return Station(rules.station_id(station), reason=reason or None, **details | position)
