"""airmend fills the gaps in live air quality networks. `fill`, `backtest` and `summarize` work on data frames."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from airmend_models.errors import AirmendError

if TYPE_CHECKING:
    from airmend.batch.api import backtest, fill, summarize

__all__ = ["AirmendError", "backtest", "fill", "summarize"]


def __getattr__(name: str) -> Any:
    """Imports the engine on first use, so that the command line starts quickly."""
    if name not in __all__:
        raise AttributeError(f"module 'airmend' has no attribute {name!r}")
    return getattr(import_module("airmend.batch.api"), name)


def __dir__() -> list[str]:
    return __all__
