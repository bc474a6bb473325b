"""How engines are found, and what the farm knows of them without importing them."""

import ast
import os
import pkgutil
import subprocess
import sys
from types import SimpleNamespace

import pytest

from farm.engines import BUILT_IN
from farm_workers import engines
from farm_workers.engines.server import DIALECTS
from farm_workers.interface import Refused, Target
from tests.support.cli import ROOT, quick_job, quick_target, verdicts


def test_each_built_in_engine_is_one_row_and_one_folder():
    folders = {found.name for found in pkgutil.iter_modules(engines.__path__)}
    assert folders == {
        "server",
        *(name.replace(".", "_") for name, engine in BUILT_IN.items() if engine.library),
    }
    assert DIALECTS.keys() == {name for name, engine in BUILT_IN.items() if engine.server}


def test_no_other_code_tests_an_engines_name():
    tests = [
        f"{file.name}:{node.lineno}"
        for file in (ROOT / "farm").rglob("*.py")
        for node in ast.walk(ast.parse(file.read_text()))
        if isinstance(node, ast.Compare | ast.MatchValue)
        and any(isinstance(part, ast.Constant) and part.value in BUILT_IN for part in ast.walk(node))
    ]
    assert tests == []


def test_an_engine_that_the_targets_environment_lacks_is_refused():
    with pytest.raises(Refused, match="'plugged' is not installed"):
        engines.start(Target("plugged"))


def test_an_engine_arrives_by_entry_point(farm, monkeypatch):
    record = farm.folder / "site" / "plug_in-1.0.dist-info"
    record.mkdir(parents=True)
    (record / "METADATA").write_text("Metadata-Version: 2.1\nName: plug-in\nVersion: 1.0\n")
    (record / "entry_points.txt").write_text("[logit_farm.engines]\nplugged = numpy_llama:NumpyEngine\n")
    target = quick_target(engine="plugged")
    target["env"]["PYTHONPATH"] += f"{os.pathsep}{record.parent}"
    assert "unknown engine" in farm.run("submit", farm.write(quick_job(target)), status=2).stderr
    monkeypatch.syspath_prepend(record.parent)
    sweep = farm.submit(quick_job(target))
    assert verdicts(sweep, "engine", "engine_version") == {("plugged", "1.0"): "noise"}


def test_an_engine_in_a_checkout_names_its_commit(tmp_path, monkeypatch):
    def git(*words):
        command = ["git", "-c", "user.name=t", "-c", "user.email=t@example.com", *words]
        return subprocess.run(
            command, cwd=tmp_path, capture_output=True, text=True, check=True
        ).stdout.strip()

    for package in ("tracked", "untracked"):
        file = tmp_path / package / "__init__.py"
        file.parent.mkdir()
        file.touch()
        monkeypatch.setitem(sys.modules, package, SimpleNamespace(__file__=str(file)))
    git("init")
    git("add", "tracked")
    git("commit", "-m", "first")
    (source,) = engines.source_facts("untracked").values()
    assert engines.source_facts("tracked") == {
        "engine_source": source,
        "engine_commit": git("rev-parse", "HEAD"),
    }
