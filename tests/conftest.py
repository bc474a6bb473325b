"""Keeps tests out of the user's own data, and makes a skipped test fail in CI."""

import os
from pathlib import Path

import pytest

pytest_plugins = ["tests.support.fixtures"]


def pytest_configure(config):
    # Environments, canaries and GGUF files are kept between test runs, as they are for a user.
    os.environ["FARM_CACHE"] = str(Path(config.rootpath, ".test_cache"))
    # In each process that imports numpy, idle threads would spin for a while.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    # Without bytecode, each of the many `farm` processes would start by compiling the same files.
    for name in ("FARM_DB", "FARM_WEBHOOK", "RAY_ADDRESS", "PYTHONDONTWRITEBYTECODE"):
        os.environ.pop(name, None)


@pytest.fixture(autouse=True)
def private_data_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if report.skipped and os.environ.get("CI") and not item.get_closest_marker("gpu"):
        report.outcome = "failed"
        report.longrepr = f"only a test that needs a GPU may be skipped in CI: {report.longrepr}"
    return report
