"""Real logits from other back ends: recorded ones, and a sweep of transformers on an emulated ARM."""

import platform
import re
import subprocess

import pytest

from tests.support.cli import ROOT, hf, verdicts
from tests.support.recorded_engine import RECORDED

JOB = {"models": ["canary:llama"], "paths": ["prefill"]}


def recorded(name):
    env = {"PYTHONPATH": str(ROOT / "tests" / "support")}
    return {"name": name, "engine": "recorded_engine:RecordedEngine", "env": env}


@pytest.mark.slow
def test_recorded_back_ends_pass_and_their_planted_faults_are_named(farm):
    """A name with a `+` is of a run with a fault. That of large batches was not planted."""
    names = sorted(file.stem for file in RECORDED.glob("*.npz"))
    honest = farm.submit(JOB | {"targets": [recorded(name) for name in names if "+" not in name]}, "--trial")
    assert set(verdicts(honest).values()) == {"noise"} and len(honest["runs"]) >= 4
    (imitated,) = (run["reason"] for run in honest["runs"] if run["target"] == "vulkan-f16")
    assert re.match(r"(0\.9|1\.[01])\d times the error that float16-sums-8 gives", imitated)
    faulty = farm.submit(JOB | {"targets": [recorded(n) for n in names if "+" in n]}, "--trial", status=1)
    reasons = {run["target"]: run["reason"] for run in faulty["runs"] if run["verdict"] == "regression"}
    assert "correct up to position 64" in reasons["vulkan-f16+large-batches"]
    assert "RoPE base" in reasons["vulkan-f16+rope-base"]
    assert "attention scores" in reasons["vulkan-f16+attention-scale"]


@pytest.mark.long
@pytest.mark.skipif(platform.machine() != "x86_64", reason="the emulator is for x86 machines")
def test_transformers_on_arm_passes_in_a_class_of_its_own(farm):
    subprocess.run([ROOT / ".ci" / "backends", "arm"], check=True)
    arm = hf("arm", python=str(ROOT / ".venv-backends" / "python-neon"))
    sweep = farm.submit(JOB | {"targets": [hf("x86"), arm]})
    assert verdicts(sweep) == {"x86": "noise", "arm": "noise"}
    assert [run["hardware"].startswith("emulated aarch64") for run in sweep["runs"]] == [False, True]
    (pair,) = farm.json("drift", "--by", "hardware")["pairs"]
    assert pair["normal"] and 0 < pair["max_abs_diff"] < 1e-3
