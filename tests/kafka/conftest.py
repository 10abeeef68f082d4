import re

import pytest
from brokers import shared_broker


@pytest.fixture(scope="session")
def broker():
    return shared_broker()


@pytest.fixture
def name(request):
    """A service name that no other test uses."""
    return re.sub(r"\W+", "-", request.node.name.removeprefix("test_"))[:80]
