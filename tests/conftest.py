import os
import signal
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

SEEDS, QUICK_SEEDS = 50, 3  # for each property test
# These are marked `servers`. They wait for other processes, with timeouts, so CI gives them a lane of their own.
SERVER_TESTS = (
    "tests/demo/test_demo.py",
    "tests/deploy/test_prometheus.py",
    "tests/kafka/",
    "tests/monitoring/test_page.py",
)
# Every other test is marked `quick`. These need Java, a browser, Prometheus, torch or the real data, or take seconds.
SLOW_FIXTURES = {"broker", "browser", "shared"}
SLOW_TESTS = (
    *SERVER_TESTS,
    "tests/alerts/test_state.py",
    "tests/deploy/",
    "tests/engine/test_properties_of_months.py",
    "tests/fill/test_output.py::test_a_killed_fill",
    "tests/models/test_compiled.py",
    "tests/models/test_lstm.py",
    "tests/restatement/test_all_inputs.py",
    "tests/restatement/test_restating.py",
    "tests/test_install.py",
    "tests/training/",
)


def is_quick_run(config):
    return config.getoption("markexpr") == "quick"


def pytest_configure(config):
    # A background job ignores SIGINT, and so would the commands that tests interrupt.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    config.addinivalue_line("markers", "quick: part of the run of under a minute, which needs only the `dev` extra")
    config.addinivalue_line("markers", "servers: spends most of its time waiting for a worker, a broker or a browser")
    settings.register_profile(
        "seeded",
        derandomize=True,
        max_examples=QUICK_SEEDS if is_quick_run(config) else SEEDS,
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
    )
    settings.load_profile("seeded")


def pytest_ignore_collect(collection_path, config):
    """A quick run does not even import the slow tests, since some import torch."""
    path = Path(os.path.relpath(collection_path, config.rootpath)).as_posix()
    return (is_quick_run(config) and path.startswith(SLOW_TESTS)) or None


def pytest_itemcollected(item):
    if not item.nodeid.startswith(SLOW_TESTS) and SLOW_FIXTURES.isdisjoint(item.fixturenames):
        item.add_marker("quick")
    if item.nodeid.startswith(SERVER_TESTS):
        item.add_marker("servers")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """In CI, a test that would skip for want of a program or of the real data fails instead."""
    report = yield
    if os.environ.get("CI") and report.skipped and not hasattr(report, "wasxfail"):
        report.outcome, report.longrepr = "failed", f"no test may skip in CI. {report.longrepr[2]}"
    return report


pytest_make_collect_report = pytest_runtest_makereport  # for a whole file that skips


@pytest.fixture(scope="session")
def shared():
    """Real networks and agency files, which are kept beside the repository and not in it."""
    folder = Path(__file__).parents[2] / "shared"
    if not (folder / "data").is_dir():
        pytest.skip(f"the real data is not at {folder}")
    return folder
