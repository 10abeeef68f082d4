"""The descriptions of stations in files, in the order that counts."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from airmend.engine.batches import Station
from airmend.inputs.cells import times
from airmend.inputs.cells.descriptions import description
from airmend.inputs.faults import Fault
from airmend.inputs.files.inference import Evidence
from airmend.inputs.layout.columns import Layout
from airmend.inputs.options import ReadOptions
from airmend.inputs.summary import Summary
from airmend.inputs.tables.table import Table, as_texts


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
                rows[line] = layout.by_role(dict(zip(columns, texts, strict=True)))
    states = {cells.get("state", "").lower() for cells in rows.values()} - {""}
    is_address = states and not any(state.startswith(("activ", "mute", "retire")) for state in states)
    if is_address and {"latitude", "timezone"} & layout.columns.keys():
        summary.notes.append(f"{summary.where(origin)}: its state is taken as part of an address")
        rows = {line: cells | {"state": ""} for line, cells in rows.items()}
    seen = Evidence(layout.options)
    seen.look({cells.get(role, "") for cells in rows.values() for role in ("since", "until")}, set())
    options = replace(layout.options, date_order=seen.date_order())
    return [Listed(origin + line, cells, options) for line, cells in rows.items()]


def described(rows: list[Listed], summary: Summary) -> Iterator[tuple[int, Station]]:
    """Each good row's origin and description, in the order of the input. The summary is told about the rest."""
    rows = sorted(rows, key=lambda row: (row.origin, row.cells.get("station")))
    zones = {cells.get("station"): zone for _, cells, _ in rows if (zone := times.zone_name(cells.get("timezone", "")))}
    for origin, cells, options in rows:
        try:
            yield origin, description(cells, options, zones.get(cells.get("station")))
        except Fault as fault:
            summary.refuse(fault, origin)


def muted(stations: list[Station]) -> tuple[list[str], list[str]]:
    """The stations that are muted throughout, and those that are for a time. Where spans overlap, the later wins."""
    events = defaultdict(list)
    for one in stations:
        if one.state:
            events[one.id].append((one.since or 0, one.until or float("inf"), one.state == "muted"))
    always: list[str] = []
    at_times: list[str] = []
    for name, spans in events.items():
        changes = {0, *(moment for span in spans for moment in span[:2])} - {float("inf")}
        mutes = [next((mute for since, until, mute in spans[::-1] if since <= at < until), False) for at in changes]
        if any(mutes):
            (always if all(mutes) else at_times).append(name)
    return always, at_times
