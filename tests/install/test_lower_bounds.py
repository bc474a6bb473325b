"""The oldest releases that pyproject.toml allows can be installed together, and the farm works on them.

torch is the exception: this environment's is lent, since an older one would be gigabytes of CUDA.
"""

import json
import os
import subprocess
import sys
import tomllib

import pytest
import yaml
from packaging.requirements import Requirement
from packaging.version import Version

from farm.environments.cache import build
from farm.environments.requirements import name_of
from farm.environments.shared_torch import node_torch, stand_in
from farm.environments.uv import run_uv
from tests.support.cli import ROOT, hf, verdicts

pytestmark = pytest.mark.long

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
DECLARED = [*PROJECT["dependencies"], *PROJECT["optional-dependencies"]["postgres"]]


@pytest.fixture(scope="module")
def lowest(tmp_path_factory):
    """The lock, without torch."""
    folder = tmp_path_factory.mktemp("lowest")
    (folder / "declared.txt").write_text("\n".join(DECLARED))
    (folder / "torch.txt").write_text(stand_in(node_torch()["torch"].version, folder))
    options = ["--resolution=lowest-direct", "--overrides=torch.txt", "--no-header", "--no-annotate"]
    command = ["pip", "compile", "declared.txt", f"--python={sys.executable}", *options]
    lines = run_uv(command, folder, "The lower bounds conflict").splitlines()
    return [line for line in lines if name_of(line) != "torch"]


def test_no_lower_bound_is_ruled_out_by_another(lowest):
    locked = {name_of(line): Version(line.partition("==")[2]) for line in lowest}
    bounds = {
        name_of(line): Version(clause.version)
        for line in DECLARED
        for clause in Requirement(line).specifier
        if clause.operator == ">=" and name_of(line) != "torch"
    }
    assert {name: locked[name] for name in bounds} == bounds


def test_a_sweep_and_its_report(lowest, tmp_path):
    python = build(lowest).python
    env = os.environ | {
        "PYTHONPATH": f"{ROOT}{os.pathsep}{ROOT / 'workers'}",
        # Two releases of numba would overwrite each other's compiled code beside the source.
        "NUMBA_CACHE_DIR": os.path.join(os.environ["FARM_CACHE"], "lowest-numba"),
    }

    def run(*words):
        done = subprocess.run([python, *words], cwd=tmp_path, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    job = {"models": ["canary:llama"], "paths": ["prefill"], "targets": [hf("hf")]}
    (tmp_path / "job.yaml").write_text(yaml.safe_dump(job | {"schedule": {"cron": "0 2 * * *"}}))
    sweep = json.loads(run("-m", "farm", "submit", "job.yaml", "--json"))
    assert verdicts(sweep) == {"hf": "noise"}
    assert f"transformers=={sweep['runs'][0]['engine_version']}" in lowest
    run("-m", "farm", "report", "--out", "report.html")
    assert "canary:llama" in (tmp_path / "report.html").read_text()
    run("-c", IMPORT_ALL)


IMPORT_ALL = """
import importlib, pkgutil, psycopg, farm
for module in pkgutil.walk_packages(farm.__path__, "farm."):
    if module.name not in ("farm.__main__", "farm.pytest_plugin"):
        importlib.import_module(module.name)
"""
