"""The descriptions of stations in files, in the order that counts."""

import re
from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple

from airmend.engine.batches import Station
from airmend.inputs.cells import times
from airmend.inputs.cells.descriptions import SWITCHES, description
from airmend.inputs.faults import Fault
from airmend.inputs.files.inference import Evidence
from airmend.inputs.layout.columns import Layout
from airmend.inputs.options import ReadOptions
from airmend.inputs.summary import Summary
from airmend.inputs.tables.table import Table, as_texts
from airmend_models.errors import AirmendError

# A list of places may use these titles for something else. It does if none of the column's cells is one of our words.
OTHER_USES = {
    "state": (re.compile("(activ|mute|retire|virtual).*", re.I), "its state is taken as part of an address"),
    "alerts": (re.compile("|".join(SWITCHES), re.I), "its alerts column is left out, as it has no true or false"),
}


class Listed(NamedTuple):
    origin: int
    cells: dict[str, str]  # by role
    options: ReadOptions


def listed_rows(table: Table, layout: Layout, origin: int, summary: Summary) -> list[Listed]:
    """A station list's rows, but for blank ones."""
    columns = sorted({column for found in layout.columns.values() for column in found})
    rows = {}
    for chunk in table.body(layout.first_row, columns):
        for line, *texts in zip(chunk["line"], *(as_texts(chunk[str(n)]) for n in columns), strict=True):
            if any(texts):
                rows[line] = layout.cells(dict(zip(columns, texts, strict=True)))
    for role, (ours, note) in OTHER_USES.items() if {"latitude", "timezone"} & layout.columns.keys() else ():
        words = {cells.get(role, "") for cells in rows.values()} - {""}
        if words and not any(map(ours.fullmatch, words)):
            summary.notes.append(f"{summary.where(origin)}: {note}")
            rows = {line: cells | {role: ""} for line, cells in rows.items()}
    seen = Evidence(layout.options)
    seen.look({cells.get(role, "") for cells in rows.values() for role in ("since", "until")}, set())
    options = replace(layout.options, date_order=seen.date_order())
    return [Listed(origin + line, cells, options) for line, cells in rows.items()]


def described(rows: list[Listed], list_origin: int | None, summary: Summary) -> list[Station]:
    """The good rows, in the order of the input. The user's own list, which starts at `list_origin`, must have one."""
    rows = sorted(rows, key=lambda row: (row.origin, row.cells.get("station")))
    zones = {cells.get("station"): zone for _, cells, _ in rows if (zone := times.zone_name(cells.get("timezone", "")))}
    origins = {}  # of equal descriptions, only the last counts
    for origin, cells, options in rows:
        try:
            origins[description(cells, options, zones.get(cells.get("station")))] = origin
        except Fault as fault:
            summary.refuse(fault, origin)
    if list_origin is not None and max(origins.values(), default=-1) < list_origin:
        raise AirmendError("; ".join([f"{summary.sources[-1]} describes no station", *summary.refusals()[:1]]))
    stations = sorted(origins, key=origins.__getitem__)
    _note_mutes(stations, summary)
    return stations


def _note_mutes(stations: list[Station], summary: Summary) -> None:
    """Who is muted throughout, and who for a time. Where spans overlap, the later wins."""
    events = defaultdict(list)
    for one in stations:
        if one.state not in (None, "virtual"):
            events[one.id].append((one.since or 0, one.until or float("inf"), one.state == "muted"))
    for name, spans in events.items():
        changes = {0, *(moment for span in spans for moment in span[:2])} - {float("inf")}
        mutes = [next((mute for since, until, mute in spans[::-1] if since <= at < until), False) for at in changes]
        if any(mutes):
            (summary.muted if all(mutes) else summary.muted_at_times).append(name)
