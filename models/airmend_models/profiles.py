"""Profiles by name. The estimators are imported only when one is loaded, so that the command line starts quickly."""

from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from airmend_models.arrays import Profile


def load_profile(name: str = "learned", model: Path | None = None) -> "Profile":
    """The `learned` or `paper` profile, on the shipped weights or those in a folder. Raises ModelError."""
    from airmend_models.learned import Learned
    from airmend_models.paper import Paper
    from airmend_models.runtime import SHIPPED

    profiles: dict[str, type[Learned | Paper]] = {"learned": Learned, "paper": Paper}
    return profiles[name](model or SHIPPED)
