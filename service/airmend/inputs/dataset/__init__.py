"""From rows in any order to hourly readings in time order."""

from airmend.inputs.dataset.dataset import Dataset

__all__ = ["Dataset"]
