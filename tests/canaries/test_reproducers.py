"""The scripts that show the faults which the zoo found."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from farm.models.convert.releases import PINNED
from farm_workers.quiet import QUIET
from tests.support.cli import ROOT

FINDS = (ROOT / "scorecard/upstream/README.md").read_text()
VLLM_PYTHON = os.environ.get("FARM_TEST_VLLM_PYTHON")
#: Runs vLLM's reproducers with the farm's shortcuts for starting it many times.
SOONER = """
from farm_workers import collector, engines, interface

with collector.importing():
    import in_vllm

    engines.start(interface.Target("vllm"))
with collector.imports_kept_frozen():
    in_vllm.main(in_vllm.FAULTS)
"""


def assert_shown(printed, least):
    """Returns how many faults were printed."""
    found = re.findall(r"^([\w-]+): (\S+), control (\S+)$", printed, re.M)
    assert len(found) > 20
    for name, fault, control in found:
        assert f"`{name}`" in FINDS
        assert float(control) < 2e-4 < least < float(fault), name
    return len(found)


@pytest.mark.long
def test_each_fault_of_transformers_shows_without_the_farm_and_its_control_does_not():
    command = [sys.executable, "-I", ROOT / "scorecard/upstream/in_transformers.py"]
    printed = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    assert assert_shown(printed, least=0.01) == len(printed.splitlines())


@pytest.mark.long
@pytest.mark.tools
@pytest.mark.skipif(not VLLM_PYTHON, reason="FARM_TEST_VLLM_PYTHON is not set; see .ci/vllm-env")
def test_each_fault_of_vllm_shows_without_the_farm_and_its_control_does_not():
    env = os.environ | QUIET | {"PYTHONPATH": str(ROOT / "workers"), "OMP_NUM_THREADS": "1"}
    env["VLLM_CACHE_ROOT"] = str(Path(os.environ["FARM_CACHE"], "vllm"))
    command = [ROOT / VLLM_PYTHON, "-c", SOONER]
    folder = ROOT / "scorecard/upstream"
    done = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, env=env, cwd=folder)
    # The wrong form of GELU moves a log-probability by only 0.001.
    assert_shown(done.stdout, least=5e-4)


@pytest.mark.slow
@pytest.mark.tools
def test_each_fault_of_llama_cpp_shows_without_the_farm_and_its_control_does_not():
    command = [sys.executable, "-I", ROOT / "scorecard/upstream/in_llama_cpp.py", PINNED.folder()]
    printed = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    found = re.findall(r"^([\w-]+): (\S+), control (\S+)$", printed, re.M)
    assert len(found) == len(printed.splitlines()) > 4
    for name, fault, control in found:
        assert f"`{name}`" in FINDS
        assert float(control) < 2e-4 < 1e-3 < float(fault), name
