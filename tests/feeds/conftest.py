import pytest
from polls import T0, hours
from services import HOUR, AirNowService, OpenAQService, QuickClock


@pytest.fixture
def api():
    with OpenAQService(QuickClock(T0 + 20 * 60)) as service:
        service.add(1, 51.5, -0.1, {10: hours(-2, -1)})
        yield service


@pytest.fixture
def files():
    with AirNowService(QuickClock(T0 + 20 * 60)) as service:
        service.hours = {T0 + n * HOUR: {("001", 51.5, 0.1): 7 + n, ("002", 40, -70): 9} for n in (-5, -1)}
        yield service
