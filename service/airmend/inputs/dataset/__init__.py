"""From rows in any order to hourly readings in time order."""

from airmend.inputs.dataset.dataset import Dataset
from airmend.inputs.dataset.steps import in_steps

__all__ = ["Dataset", "in_steps"]
