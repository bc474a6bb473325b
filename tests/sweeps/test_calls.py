"""Paths of several calls, from the engine to the gate, the report and a bundle."""

import subprocess
import sys

import pytest

from tests.support.cli import hf, quick_job, quick_target
from tests.verdict.lab import ALONE, LEFT, RIGHT

#: Planted in real transformers, behind the farm's back. PLANT_PATH says which fault.
PLANTED = """
import functools, os, sys
from importlib.abc import MetaPathFinder
from importlib.machinery import PathFinder

def plant(module):
    forward, fault = module.LlamaForCausalLM.forward, os.environ["PLANT_PATH"]

    def planted(self, *args, **named):
        mask = named.get("attention_mask")
        padded = mask is not None and mask.ndim == 2 and not mask.all()
        ids = args[0] if args else named.get("input_ids")
        if fault == "attends" and padded and not mask[0, 0] and ids.shape[1] == 1:
            named["attention_mask"] = mask.clone()
            named["attention_mask"][0, 0] = 1
        static = any("Static" in type(value).__name__ for value in named.values())
        given = any(named.get(name) is not None for name in ("labels", "inputs_embeds"))
        if fault == "raises" and (static or given):
            raise TypeError("no longer supported")
        output = forward(self, *args, **named)
        if fault == "scales" and padded:
            output.logits = output.logits * 1.01
        return output

    module.LlamaForCausalLM.forward = functools.wraps(forward)(planted)

class Finder(MetaPathFinder):
    def find_spec(self, name, path, target=None):
        if name == "transformers.models.llama.modeling_llama":
            spec = PathFinder.find_spec(name, path)
            run = spec.loader.exec_module
            spec.loader.exec_module = lambda module: (run(module), plant(module))
            return spec

sys.meta_path.insert(0, Finder())
"""


def having(sweep, target, **wanted):
    calls = (call for run in sweep["runs"] if run["target"] == target for call in run["calls"])
    return {call["name"] for call in calls if wanted.items() <= call.items()}


@pytest.mark.slow
def test_no_fault_of_transformers_hides_under_its_known_fault_of_right_padding(farm, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(PLANTED)
    planted = [
        hf(fault, against="current", env={"PYTHONPATH": str(tmp_path), "PLANT_PATH": fault})
        for fault in ("attends", "raises", "scales")
    ]
    job = {"models": ["canary:llama"], "paths": ["padded", "flags"], "known": "shipped", "signatures": False}
    sweep = farm.submit(job | {"targets": [hf("current"), *planted]}, "--gate", "--trial", status=1)
    assert having(sweep, "current", accepted=True) == having(sweep, "raises", accepted=True) == {RIGHT}
    assert having(sweep, "current", verdict="skipped") == set()
    decoded = {LEFT, "left padding that goes on after a cache"}
    assert having(sweep, "attends", change="broken") == decoded
    assert having(sweep, "attends", change="broken", verdict="regression") == decoded
    dropped = {"labels", "inputs_embeds", "generate with cache_implementation=static"}
    assert having(sweep, "raises", change="broken", verdict="error") == dropped
    assert len(having(sweep, "scales", change="broken", verdict="regression")) == 6


def scaled(name, **scales):
    calls = {ALONE: scales.get("alone", 1), LEFT: scales.get("left", 1), RIGHT: scales.get("right", 1.2)}
    return quick_target(name, {"calls": calls}, **{"against": "current"} if name != "current" else {})


def test_every_command_names_the_call(farm, tmp_path):
    job = quick_job(scaled("current"), scaled("next", left=1.01), paths=["padded"])
    printed = farm.run("submit", farm.write(job), "--gate", status=1).stdout
    assert f"broken, 1 run: canary:llama; padded ({LEFT})" in printed
    assert "Checked 2 of 2, skipped 0. Of the calls within them, 0 of 6 were skipped." in printed
    assert {tuple(finding["calls"]) for finding in farm.json("findings")} == {(LEFT,), (RIGHT,)}
    assert {finding["reproducibility"] for finding in farm.json("findings")} == {"reproducible"}
    (left,) = [call for call in farm.json("show", 2)["calls"] if call["name"] == LEFT]
    assert f"padded ({LEFT})" in farm.run("show", left["call_id"]).stdout
    explained = farm.json("explain", left["call_id"])
    assert (
        len(explained["positions"]) <= 4
        and explained["first_position"] == explained["positions"][0]["position"]
    )
    farm.run("report", "--out", "report.html")
    assert LEFT in (tmp_path / "report.html").read_text()
    farm.run("db", "verify")
    farm.run("analyze", status=1)
    assert len(farm.json("findings")) == 2


def test_a_bundle_carries_each_call_and_the_gate_misses_a_candidate_that_it_left_out(farm, tmp_path):
    job = quick_job(scaled("current", right=1), scaled("next", left=None, right=1), paths=["padded"])
    farm.run("bundle", "pack", farm.write(job), "--out", "job.pyz")
    for name, words in (("whole", ()), ("part", ("--target", "current"))):
        subprocess.run([sys.executable, "job.pyz", "--out", name, *words], cwd=tmp_path, check=True)
    assert having(farm.json("bundle", "import", "whole", "--gate", status=3), "next", change="broken") == {
        LEFT
    }
    assert "did not run" in farm.run("bundle", "import", "part", "--gate", status=3).stdout
