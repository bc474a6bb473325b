"""Keeps tests out of the user's own data, marks them by what they use, and fails skipped ones in CI."""

import os
import shutil
from pathlib import Path
from unittest import mock

import pytest

# In each process that imports numpy, this one too, idle threads would spin for a while.
os.environ["OPENBLAS_NUM_THREADS"] = "1"
pytest_plugins = ["tests.support.fixtures"]

#: `make quick` leaves out the tests that use these fixtures.
_MARKERS = {"postgres": "tools", "browser": "tools", "ray_env": "slow", "smollm_folder": "slow"}
_MARKERS["shared_converter"] = "slow"


def pytest_configure(config):
    # Environments, canaries and GGUF files are kept between test runs, as they are for a user.
    os.environ["FARM_CACHE"] = str(Path(config.rootpath, ".test_cache"))
    # Without bytecode, each of the many `farm` processes would start by compiling the same files.
    for name in ("FARM_DB", "FARM_WEBHOOK", "FARM_REPORT", "RAY_ADDRESS", "PYTHONDONTWRITEBYTECODE"):
        os.environ.pop(name, None)


def pytest_itemcollected(item):
    used = set(item.fixturenames)
    # A fixture that runs on each database asks for the server only when it is that one's turn.
    parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
    if any(isinstance(value, str) and value == "postgresql" for value in parameters):
        used.add("postgres")
    for name in used & _MARKERS.keys():
        item.add_marker(_MARKERS[name])


@pytest.fixture(autouse=True, scope="session")
def data_directory(tmp_path_factory):
    """One for all tests, since engine processes share their imports only while no variable changes."""
    os.environ["XDG_DATA_HOME"] = str(folder := tmp_path_factory.mktemp("data"))
    return folder


@pytest.fixture(autouse=True)
def empty_data_directory(data_directory):
    shutil.rmtree(data_directory, ignore_errors=True)


@pytest.hookimpl(wrapper=True)
def pytest_pyfunc_call():
    """For the same reason, engines do not inherit the test's name."""
    with mock.patch.dict(os.environ):
        del os.environ["PYTEST_CURRENT_TEST"]
        return (yield)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if report.skipped and os.environ.get("CI") and not item.get_closest_marker("gpu"):
        report.outcome = "failed"
        report.longrepr = f"only a test that needs a GPU may be skipped in CI: {report.longrepr}"
    return report
