import pytest

from airmend_models.profiles import load_profile


@pytest.fixture(scope="session")
def paper():
    return load_profile("paper")


@pytest.fixture(scope="session", params=["paper", "learned"])
def profile(request):
    return load_profile(request.param)
