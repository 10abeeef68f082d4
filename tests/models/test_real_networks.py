import runpy

import numpy as np
import pytest

import airmend
from airmend_models.scoring import coverage, covered, mae


def test_the_paper_profile_on_aqi_36_is_ses_idw_where_that_applies_and_uses_all_three_methods(shared):
    score = runpy.run_path(str(shared / "score.py"))
    case = score["load"](shared / "data/networks/aqi-36")
    readings = case.given.rename_axis("time").stack().dropna().rename("pm25").reset_index()
    records = airmend.fill(readings, case.stations, profile="paper", revisions=True, checks=False)
    assert set(records.method.dropna()) == {"ses-idw", "dcceof", "lstm"}

    records["by_ses_idw"] = records.method == "ses-idw"
    live, by_ses_idw = (score["revision"](records, case.truth, "first", name) for name in ("pm25", "by_ses_idw"))
    expected = score["baselines"](case)["live ses-idw"]
    np.testing.assert_allclose(live[by_ses_idw == 1], expected[by_ses_idw == 1], atol=0.051)
    assert np.abs(live - case.truth.to_numpy())[case.scored].mean() <= 15


def test_the_default_model_keeps_its_accuracy_on_aqi_36(shared):
    """The figures of docs/accuracy.md. The model was not trained on this network."""
    score = runpy.run_path(str(shared / "score.py"))
    case = score["load"](shared / "data/networks/aqi-36")
    readings = case.given.rename_axis("time").stack().dropna().rename("pm25").reset_index()
    records = airmend.fill(readings, case.stations, revisions=True)
    truth = case.truth.to_numpy()[case.scored]
    for revision, error in (("first", 11.82), ("last", 9.82)):
        value, lower, upper = (
            score["revision"](records, case.truth, revision, field)[case.scored] for field in ("pm25", "lower", "upper")
        )
        assert mae(value - truth) == pytest.approx(error, rel=0.01)
        assert coverage(covered(lower, upper, truth)) == pytest.approx(0.9, abs=0.05)
