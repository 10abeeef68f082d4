"""What became of the input."""

from collections import Counter
from dataclasses import dataclass, field

import polars as pl

from airmend.inputs.faults import REASONS, SKIPS, Fault, Unsettled
from airmend_models.errors import AirmendError

LINE_BITS = 36  # an origin is a source's number, then a line's


@dataclass
class Cases:
    count: int
    origin: int  # of the first case
    detail: str


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _some(names: list[str], shown: int = 5) -> str:
    return ", ".join(names[:shown]) + (f" and {len(names) - shown:,} more" if len(names) > shown else "")


@dataclass
class Summary:
    pollutant: str  # its label
    sources: list[str] = field(default_factory=list)
    conventions: dict[str, list[str]] = field(default_factory=dict)  # how they were read, and which sources were
    refused: dict[str, Cases] = field(default_factory=dict)  # by reason
    turned_away: Counter[str] = field(default_factory=Counter)  # by the engine, with its reason
    notes: list[str] = field(default_factory=list)
    companions: list[str] = field(default_factory=list)  # what was read of the other pollutants
    left_out: list[str] = field(default_factory=list)  # and what could not be
    accepted: int = 0  # rows that passed the rules, empty values included
    empty: int = 0
    repeated: int = 0  # rows with an earlier row's station and time
    changed: int = 0  # those of them with another value
    retracted: int = 0  # rows that their source marks invalid
    averaged: int = 0  # sub-hourly rows
    absurd: int = 0  # those of them that were left out as error codes
    means: int = 0  # the hours made of the rest
    thin_hours: int = 0  # those left as gaps for want of coverage
    stations: int = 0
    muted: list[str] = field(default_factory=list)
    muted_at_times: list[str] = field(default_factory=list)
    no_position: list[str] = field(default_factory=list)
    no_neighbour: list[str] = field(default_factory=list)
    unheard: list[str] = field(default_factory=list)  # listed, but with no reading
    virtual: list[str] = field(default_factory=list)
    out_of_reach: list[str] = field(default_factory=list)  # virtual, with no monitor nearby

    def origin(self, name: str) -> int:
        """The origin of line 0 of the source that is being read."""
        self.sources += [name] * (self.sources[-1:] != [name])
        return (len(self.sources) - 1) << LINE_BITS

    def where(self, origin: int) -> str:
        source, line = divmod(origin, 1 << LINE_BITS)
        return f"{self.sources[source]}, line {line}" if line else self.sources[source]

    def error(self, fault: Fault, origin: int) -> AirmendError:
        return AirmendError(f"{self.where(origin)}: {fault.detail}")

    def refuse(self, fault: Fault, origin: int, count: int = 1) -> None:
        """Raises AirmendError where only the user can settle it."""
        if isinstance(fault, Unsettled):
            raise self.error(fault, origin)
        cases = self.refused.setdefault(fault.reason, Cases(0, origin, fault.detail))
        cases.count += count
        if origin < cases.origin:
            cases.origin, cases.detail = origin, fault.detail

    def refuse_all(self, fault: Fault, origins: pl.Series) -> None:
        if len(origins):
            self.refuse(fault, origins.sort()[0], len(origins))

    @property
    def used(self) -> int:
        return self.accepted - (self.refused["sub_hourly"].count if "sub_hourly" in self.refused else 0)

    def refusals(self) -> list[str]:
        """A line for each reason, rejections first and the commonest of them first."""
        lines = []
        for reason, cases in sorted(self.refused.items(), key=lambda item: (item[0] in SKIPS, -item[1].count)):
            verb, what = "Skipped" if reason in SKIPS else "Rejected", REASONS[reason].format(pollutant=self.pollutant)
            lines.append(f"{verb} {cases.count:,} {what}, such as {self.where(cases.origin)}: {cases.detail}")
        return lines

    def note_companion(self, other: "Summary") -> None:
        used = f"{counted(other.used - other.empty, 'value')} from {counted(other.stations, 'station')}"
        self.companions.append(f"Also read {other.pollutant}: {used}")
        self.left_out += [f"{other.pollutant}: {line}" for line in other.refusals() if line.startswith("Rejected")]

    def __str__(self) -> str:
        lines = [f"{_some(names, 2)}: {convention}" for convention, names in self.conventions.items()]
        empty = f", {self.empty:,} of them with no value" if self.empty else ""
        lines.append(f"Used {counted(self.used, 'row')} from {counted(self.stations, 'station')}{empty}")
        if self.repeated:
            differ = (
                f"the values differ in {self.changed:,}, and the later wins" if self.changed else "no value differs"
            )
            lines.append(f"Repeated a station and time in {counted(self.repeated, 'row')}: {differ}")
        if self.retracted:
            lines.append(f"Retracted {counted(self.retracted, 'row')} that the source marks invalid")
        if self.averaged:
            lines.append(
                f"Averaged {counted(self.averaged, 'row')} into {counted(self.means, 'hour')}, "
                f"{self.thin_hours:,} of them left as gaps for under 75% coverage"
            )
        if self.absurd:
            lines.append(f"Left {counted(self.absurd, 'sample')} out of the means, as absurd beside those around")
        lines += self.refusals() + self.notes + self.companions + self.left_out
        lines += [f"Rejected {count:,} more: {reason}" for reason, count in self.turned_away.items()]
        for names, state in (
            (self.muted, "Muted, so fills replace the readings"),
            (self.muted_at_times, "Muted for a time, so fills replace the readings of those hours"),
            (self.no_position, "No position, so filled from time alone"),
            (self.no_neighbour, "No neighbour within 100 km, so filled from time alone"),
            (self.unheard, "Listed with no reading, so left out (list it as virtual to have it estimated)"),
            (self.virtual, "Virtual, so every hour is an estimate"),
            (self.out_of_reach, "Virtual with no monitor within 100 km, so unfilled"),
        ):
            if names:
                lines.append(f"{state}: {counted(len(names), 'station')} ({_some(names)})")
        return "\n".join(lines)
