"""The `logit_snapshot` fixture, found through its entry point as in a user's project."""

pytest_plugins = ["pytester"]

TESTS = """
import os
import numpy as np
import pytest

LOGITS = np.random.default_rng(0).normal(0, 3, (20, 100)).astype("f4")
LATER = int(os.environ["LATER"])

def drifted(size):
    return LOGITS + LATER * np.random.default_rng(1).normal(0, size, LOGITS.shape).astype("f4")

def top(row, k):
    row = np.exp(row) / np.exp(row).sum()
    return {token: row[token] for token in np.argsort(-row)[:k]}

@pytest.mark.parametrize("name", ["a/b", "a:b"])
def test_rounding(logit_snapshot, name):
    sign = 1 if "/" in name else -1
    logit_snapshot(sign * drifted(0.05), precision="bfloat16")
    logit_snapshot([top(row, 10) for row in drifted(0.05)], precision="bfloat16", name="top")

class TestFault:
    def test_drift(self, logit_snapshot):
        logit_snapshot(drifted(0.05), precision="float32")

def test_thin(logit_snapshot):
    logit_snapshot(top(drifted(0.05)[0], 1), precision="bfloat16")

def test_nan(logit_snapshot):
    logit_snapshot(LOGITS * np.nan, precision="float32")
"""


def test_snapshots_fail_only_on_drift_beyond_noise(pytester, monkeypatch):
    pytester.makepyfile(test_model=TESTS)
    folder = pytester.path / "logit_snapshots" / "test_model"

    monkeypatch.setenv("LATER", "0")
    first = pytester.runpytest_subprocess("--update-logit-snapshots")
    first.assert_outcomes(passed=4, failed=1)
    first.stdout.fnmatch_lines(["*not saved: NaN or infinity*"])
    saved = {file.name: file.read_bytes() for file in folder.iterdir()}
    assert len(saved) == 6
    assert {"TestFault.test_drift.npz", "test_thin.json"} < saved.keys()

    monkeypatch.setenv("LATER", "1")
    later = pytester.runpytest_subprocess()
    later.assert_outcomes(passed=3, failed=2)
    later.stdout.fnmatch_lines(
        [
            "*regression against *test_drift.npz: * times the limit for float32*",
            "*no snapshot *test_nan. Run pytest --update-logit-snapshots*",
            "*InconclusiveSnapshot*too few tokens*",
        ]
    )
    assert {file.name: file.read_bytes() for file in folder.iterdir()} == saved
