"""What the demo prints. There are more records than anyone can read, so it shows a few of each kind."""

import math
import os
import signal
import sys
from collections.abc import Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text

from airmend.cli.demo.tally import Change, Message, Result, hour_in
from airmend.engine.batches import NEVER

CORRECTIONS_SHOWN = 3  # of a day's
EVERY_HOURS = {"fill": 5, "helped": 9, "virtual": 12, "alert": 10, "late": 18}
FILLS = {
    "fill": ("filled", "blue", "  {method}"),
    "helped": ("filled", "blue", "  {method}: its PM10 helped"),
    "virtual": ("virtual", "cyan", "  a place with no monitor"),
}


class Screen(Console):
    def on_broken_pipe(self) -> None:
        """`airmend demo | head` ends as Ctrl-C does, which lets the worker stop in order."""
        self.quiet = True
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        signal.raise_signal(signal.SIGINT)


console = Screen(highlight=False, soft_wrap=True)


def _line(message: Message, what: str, style: str, rest: str, aside: str = "") -> None:
    when = message["time"][5:16].replace("T", " ")
    station = f" {message['station'] or 'network':<10} "
    console.print(Text.assemble((when, "dim"), station, (f"{what:<10}", style), rest, (aside, "dim")))


def _kind_of(fill: Message) -> str:
    return "virtual" if "virtual" in fill["flags"] else "helped" if "companions" in fill["method"] else "fill"


class Ticker:
    def __init__(self) -> None:
        self._next_hour = dict.fromkeys(EVERY_HOURS, NEVER)

    def changes(self, changes: Sequence[Change]) -> None:
        fills = [change for change in changes if math.isnan(change.before)]
        replaced = [change for change in changes if not math.isnan(change.before)]
        late = [change for change in replaced if change.record["status"] == "observed"]
        corrections = [each for each in replaced if each.record["stage"] == "daily" and each.value != each.before]
        corrections = [change for change in corrections if _kind_of(change.record) != "virtual"]
        for kind in FILLS:
            self._fill(kind, [change for change in fills if _kind_of(change.record) == kind])
        if late and self._is_time_for("late", late[0].record):
            record, value, _, before = late[0]
            _line(record, "arrived", "green", f"{value:5.1f} was {before:<8.1f}", " a late reading")
        for record, value, truth, before in corrections[:: max(1, math.ceil(len(corrections) / CORRECTIONS_SHOWN))]:
            rest = f"{value:5.1f} was {before:<8.1f} truth {truth:5.1f}"
            _line(record, "corrected", "magenta", rest, "  at day close")

    def alerts(self, alerts: Sequence[Message]) -> None:
        alert = max(alerts, key=lambda each: (each["kind"] == "outage", each["basis"] == "estimated"))
        if alert["kind"] == "outage" or self._is_time_for("alert", alert):
            what, style = ("alert", "bold red") if alert["state"] == "firing" else ("resolved", "yellow")
            _line(alert, what, style, alert["summary"])

    def _fill(self, kind: str, fills: Sequence[Change]) -> None:
        if fills and self._is_time_for(kind, fills[0].record):
            record, value, truth, _ = fills[hour_in(fills[0].record) % len(fills)]
            interval = "" if record["lower"] is None else f"({record['lower']:.0f} to {record['upper']:.0f})"
            what, style, aside = FILLS[kind]
            _line(record, what, style, f"{value:5.1f} {interval:<12} truth {truth:5.1f}", aside.format_map(record))

    def _is_time_for(self, kind: str, message: Message) -> bool:
        if hour_in(message) < self._next_hour[kind]:
            return False
        self._next_hour[kind] = hour_in(message) + EVERY_HOURS[kind]
        return True


def show_result(result: Result, unit: str) -> None:
    table = Table("", "airmend", "Without it", "", box=None, padding=(0, 2))
    for stage, ours, plain, name in (
        ("As hours close", result.live, result.last_value, "last value"),
        ("After day close", result.settled, result.interpolation, "linear interpolation"),
    ):
        table.add_row(stage, f"[bold]{ours:7.2f}", f"{plain:10.2f}", name)
    console.print(
        f"\n[bold]Mean absolute error[/] in {unit} against the hidden truth, over {result.lost:,} lost readings"
    )
    console.print(table)
    if not math.isnan(result.coverage):
        console.print(f"  The live 90% intervals held {result.coverage:.0%} of them.")
    console.print(f"  At the school, which has no monitor, the error was {result.virtual:.2f}.")
