"""The first wrong layer of llama.cpp and vLLM, the target's own options, and their reproducer."""

import json
import os
import shutil
import subprocess
import sys
from collections import deque
from contextlib import closing
from types import SimpleNamespace

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from farm.diagnose.explain.modules import compare_captures, locate
from farm.diagnose.explain.options import causing_options
from farm.diagnose.explain.ruler import Ruler
from farm.diagnose.setups import Setup
from farm.plan import PlannedTarget
from farm_workers import capture, engines
from farm_workers.engines.vllm.engine import ENVIRONMENT
from farm_workers.interface import LOGIT_PATHS, Target
from tests.support.cli import ROOT
from tests.support.gguf_models import F32_CACHE, PROMPTS, model_in, tiny

VLLM_PYTHON = os.environ.get("FARM_TEST_VLLM_PYTHON")
RULER = Ruler("float32")
LAYER = "model.layers.1"


def captured(engine, model, root, dtype, path="prefill", prompts=PROMPTS[:1], **options):
    root.mkdir(exist_ok=True)
    (root / capture.POSITIONS).write_text(json.dumps(list(range(len(PROMPTS[0].ids)))))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(capture.FOLDER_VARIABLE, str(root))
        target = Target(f"farm_workers.capture.{engine}:CapturingEngine", dtype, options=options)
        with closing(engines.start(target).load(model)) as scorer:
            deque(getattr(scorer, path)(prompts), maxlen=0)
    return root / dtype


@pytest.fixture(scope="module")
def honest(tmp_path_factory):
    return tiny(tmp_path_factory.mktemp("llama"))


@pytest.fixture(scope="module")
def judge(honest, tmp_path_factory):
    root, model = tmp_path_factory.mktemp("reference"), model_in(honest, gguf=False)
    sides = [captured("engine", model, root, dtype) for dtype in ("float32", "float64")]
    return lambda folder: locate(*compare_captures(folder, *sides, RULER), RULER)


def spoiled(honest, folder, tensor, factor):
    shutil.copytree(honest, folder)
    [file] = folder.glob("*.safetensors")
    weights = load_file(file)
    save_file(weights | {tensor: weights[tensor] * np.float32(factor)}, file, {"format": "pt"})
    return model_in(folder)


@pytest.mark.tools
def test_llama_cpp_is_laid_beside_the_reference_on_every_path(honest, judge, tmp_path):
    wrong = spoiled(honest, tmp_path / "wrong", f"{LAYER}.self_attn.o_proj.weight", 1.01)
    for path in (path for path in LOGIT_PATHS if path not in ("padded", "truncated")):
        right, faulty = (
            judge(
                captured(
                    "llama_cpp", model, tmp_path / f"{path}{n}", "float32", path, PROMPTS[:2], **F32_CACHE
                )
            )
            for n, model in enumerate((model_in(honest), wrong))
        )
        assert right.first is None and max(layer.ratio for layer in right.layers) < right.limit, path
        assert faulty.first.module == LAYER, path


@pytest.mark.tools
@pytest.mark.parametrize(
    ("tensor", "factor", "module"),
    [(f"{LAYER}.mlp.down_proj.weight", np.nan, LAYER), ("model.norm.weight", 1.01, "LlamaForCausalLM")],
)
def test_a_nan_and_a_fault_after_the_last_layer(honest, judge, tmp_path, tensor, factor, module):
    model = spoiled(honest, tmp_path / "wrong", tensor, factor)
    found = judge(captured("llama_cpp", model, tmp_path / "seen", "float32", n_ubatch=16, **F32_CACHE))
    assert found.first.module == module and found.layers[0].ratio < RULER.limit(1)


@pytest.mark.tools
@pytest.mark.skipif(not VLLM_PYTHON, reason="FARM_TEST_VLLM_PYTHON is not set; see .ci/vllm-env")
def test_vllm_is_laid_beside_the_reference_however_it_batches(honest, judge, tmp_path):
    paths = ["prefill", "batched", "crowded"]
    command = [VLLM_PYTHON, ROOT / "tests/support/layer_driver.py", honest, tmp_path, *paths]
    env = os.environ | ENVIRONMENT | {"PYTHONPATH": str(ROOT / "workers")}
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    for path in paths:
        right = judge(tmp_path / f"{path}-None")
        assert right.first is None and max(layer.ratio for layer in right.layers) < right.limit, path
        assert judge(tmp_path / f"{path}-1").first.module == LAYER, path


@pytest.mark.parametrize(
    ("harmful", "expected"), [("", ()), ("a", ("a",)), ("ab", ("a", "b", "precise"))], ids=str
)
def test_only_options_without_which_the_logits_are_right_are_named(harmful, expected):
    target = PlannedTarget("t", "llama.cpp", options={"a": 1, "b": 2, "precise": 3})
    bad = Setup(None, target, (), {}, {}, SimpleNamespace(precision="float32"))

    def run(setup):
        options = setup.target.options
        is_right = bool(harmful) and not set(harmful) & options.keys()
        return SimpleNamespace(precision="float32" if "precise" in options else "float16", is_right=is_right)

    assert causing_options(bad, list(target.options), run, lambda done: done.is_right) == expected


@pytest.mark.tools
@pytest.mark.slow
def test_the_targets_own_option_is_not_blamed_on_llama_cpp_and_the_reproducer_runs(farm, tmp_path):
    target = {"name": "cpp", "engine": "llama.cpp", "options": F32_CACHE | {"rope_freq_base": 5000.0}}
    job = {"name": "own", "models": ["canary:llama"], "paths": ["flags"], "signatures": False}
    [run] = farm.submit(job | {"targets": [target]}, status=1)["runs"]
    found = farm.json("explain", run["run_id"], "--reproducer", folder := tmp_path / "for upstream")
    assert (found["first_module"], found["caused_by_options"]) == ("model.layers.0", ["rope_freq_base"])
    assert found["notes"] == []
    summary = (folder / "README.md").read_text()
    assert summary.startswith("# Setting `rope_freq_base` changes") and "gives wrong logits" not in summary
    assert "`llama.cpp` at commit" in summary and "$ python reproduce.py\n" in summary

    def reproduce():
        command = [sys.executable, "-I", folder / "reproduce.py"]
        done = subprocess.run(command, cwd="/", capture_output=True, text=True)
        return done.returncode, done.stdout.split()[-1:]

    assert reproduce() == (1, ["MISMATCH"])
    case = json.loads((folder / "case.json").read_text())
    (folder / "case.json").write_text(json.dumps(case | {"options": F32_CACHE}))
    assert reproduce() == (0, ["OK"])
    (folder / "model.gguf").unlink()
    assert reproduce() == (2, [])
