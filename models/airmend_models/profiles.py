"""Profiles by name."""

from pathlib import Path

from airmend_models.arrays import Profile
from airmend_models.learned import Learned
from airmend_models.paper import Paper
from airmend_models.runtime import SHIPPED


def load_profile(name: str = "learned", model: Path | None = None) -> Profile:
    """The `learned` or `paper` profile, on the shipped weights or those in a folder. Raises ModelError."""
    profiles: dict[str, type[Learned | Paper]] = {"learned": Learned, "paper": Paper}
    return profiles[name](model or SHIPPED)
