"""Loads a profile. The estimators are imported only then, so that the command line starts quickly."""

from pathlib import Path
from typing import TYPE_CHECKING

from airmend.errors import AirmendError

if TYPE_CHECKING:
    from airmend_models.arrays import Profile


def open_profile(profile: str, model: Path | None) -> "Profile":
    from airmend_models.profiles import load_profile
    from airmend_models.runtime import ModelError

    try:
        return load_profile(profile, model)
    except ModelError as error:
        raise AirmendError(str(error)) from error
