"""Doubts about readings. Nothing here alters one.

Flags follow from the readings of closed hours alone, so they end the same however late a reading came.
docs/quality.md explains the rules.
"""

from airmend.engine.quality.checks import Checks, doubted, replay_checks
from airmend.engine.quality.doubts import NO_DOUBTS, Doubts
from airmend.engine.quality.levels import NEIGHBOURS
from airmend.engine.quality.spikes import SUPPORT_RATIO, lone_leaps

__all__ = [
    "NEIGHBOURS",
    "NO_DOUBTS",
    "SUPPORT_RATIO",
    "Checks",
    "Doubts",
    "doubted",
    "lone_leaps",
    "replay_checks",
]
