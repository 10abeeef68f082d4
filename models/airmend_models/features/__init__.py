"""Works out the learned model's inputs, in the same way for training and in service.

learned_inputs.py says what each means and how it is scaled. The functions here write unscaled quantities by name.
"""

from airmend_models.features.describe import Features, describe, features

__all__ = ["Features", "describe", "features"]
