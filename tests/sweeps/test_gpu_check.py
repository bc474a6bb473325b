"""`make gpu-check`, rehearsed on a CPU with a few of its targets."""

import os
import subprocess
import sys

import pytest

from tests.support.cli import ROOT


@pytest.fixture
def check(tmp_path):
    def check(*words):
        command = [sys.executable, "-m", "scorecard.gpu_check", *words, "--db", tmp_path / "check.db"]
        return subprocess.run(command, cwd=ROOT, capture_output=True, text=True)

    return check


def run_bundle(folder, *targets):
    """Away from the checkout, and without its search path."""
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    command = [sys.executable, "check.pyz", "--out", "result", *(f"--target={name}" for name in targets)]
    return subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)


@pytest.mark.long
def test_honest_runs_pass_and_planted_faults_do_not(check, tmp_path):
    assert check("--device", "cpu", "--out", tmp_path / "check.pyz").returncode == 0
    ran = run_bundle(tmp_path, "bfloat16-sdpa", "bfloat16-eager", "bfloat16-planted")
    assert ran.returncode == 0, ran.stderr
    done = check(tmp_path / "result")
    # Every run is right, but most targets were left out.
    assert done.returncode == 3, done.stdout + done.stderr
    assert done.stdout.startswith("The check is incomplete.")
    assert "0 false alarms in 21 honest runs, 0 of 8 planted faults missed, and 0 runs not" in done.stdout
    assert "Left out: float32-sdpa, " in done.stdout
    assert "| Honest runs in | Clearest signature | Its z | Limit |" in done.stdout
    for held_to in ("rounding on a CPU", "an earlier run", "a like run"):
        assert f"| bfloat16, plain | {held_to} | " in done.stdout


@pytest.mark.long
def test_a_machine_that_cannot_use_its_gpu_does_not_pass(check, tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert check("--out", tmp_path / "check.pyz").returncode == 0
    run_bundle(tmp_path, "float32-planted")
    done = check(tmp_path / "result")
    assert done.returncode == 3, done.stdout + done.stderr
    assert "0 of 0 planted faults missed, and 8 runs not scored" in done.stdout
    assert done.stdout.count("Not scored") == 1 and "CUDA" in done.stdout
