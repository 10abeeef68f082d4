"""A model folder of release 0.1.0, whose manifests list no inputs, and the fills that the release made with it."""

from pathlib import Path

import numpy as np
import pytest
from cities import gaps_of, network_of

from airmend_models.profiles import load_profile

RELEASE = Path(__file__).parent / "release-0.1.0"


@pytest.mark.parametrize(("profile", "version"), [("learned", "learned-1a9a3c78"), ("paper", "lstm-95c9bb98")])
@pytest.mark.parametrize(("stage", "days_later"), [("live", None), ("daily", 1)])
def test_a_released_model_loads_and_gives_the_same_fills(profile, version, stage, days_later):
    stored = np.load(RELEASE / "fills.npz")
    network = network_of(stored["values"], stored["latitude"], stored["longitude"])
    loaded = load_profile(profile, RELEASE)
    estimates = getattr(loaded, stage)(network, gaps_of(network, days_later))
    assert loaded.version == version
    assert np.isfinite(estimates.value).mean() > 0.95
    np.testing.assert_allclose(estimates, stored[f"{profile} {stage}"], atol=1e-3)  # CPUs order their sums differently
