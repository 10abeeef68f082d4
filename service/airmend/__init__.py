"""airmend fills the gaps in live PM2.5 networks. `airmend.fill` does it for a data frame."""

from typing import TYPE_CHECKING, Any

from airmend_models.errors import AirmendError

if TYPE_CHECKING:
    from airmend.batch.api import fill

__all__ = ["AirmendError", "fill"]


def __getattr__(name: str) -> Any:
    """Imports the engine on first use, so that the command line starts quickly."""
    if name != "fill":
        raise AttributeError(f"module 'airmend' has no attribute {name!r}")
    from airmend.batch.api import fill

    return fill


def __dir__() -> list[str]:
    return __all__
