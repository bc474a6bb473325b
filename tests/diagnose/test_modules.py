"""Capturing modules on every path, naming the first wrong one, and the script for every path."""

import json
import runpy
import sys

import numpy as np
import pytest
import torch

from farm.diagnose.explain.modules import compare_captures, locate
from farm.diagnose.explain.reproducer import data_files
from farm.diagnose.explain.ruler import Ruler
from farm.diagnose.explain.script import script_for
from farm.models.canary_cache import canary
from farm_workers import canaries, capture
from farm_workers.capture.engine import CapturingEngine
from farm_workers.interface import CHUNK, Model, Prompt, Target

PATHS = ("prefill", "decode", "chunked", "batched", "generate", "repeat")
#: The first has an EOS in the middle, at which `generate` starts again.
PROMPTS = [Prompt(tuple(ids)) for ids in canaries.prompts("llama")[:3]]
POSITIONS = list(range(len(PROMPTS[0].ids)))


@pytest.fixture
def captured(tmp_path_factory, monkeypatch):
    def run(path="prefill", dtype="float32", change=None, name="llama"):
        """The capture's folder, and the first prompt's logits."""
        root = tmp_path_factory.mktemp("capture")
        (root / capture.POSITIONS).write_text(json.dumps(POSITIONS))
        monkeypatch.setenv(capture.FOLDER_VARIABLE, str(root))
        model = Model(name, str(canary(name).folder), "", canaries.config(name)["vocab_size"], 48, "")
        scorer = CapturingEngine(Target("transformers", dtype)).load(model)
        if change:
            change(scorer.network)
        rows = getattr(scorer, path)(PROMPTS if path in ("batched", "repeat") else PROMPTS[:1])
        return root / dtype, np.concatenate([values.copy() for place, values in rows if place == 0])

    return run


@pytest.fixture
def compared(captured):
    def run(path="prefill", change=None, dtype="float32", name="llama"):
        ruler, finer = Ruler(dtype), "float64" if dtype == "float32" else "float32"
        sides = [(path, dtype, change), ("prefill", dtype, None), ("prefill", finer, None)]
        return locate(*compare_captures(*(captured(*side, name)[0] for side in sides), ruler), ruler)

    return run


def scaled(module, factor):
    module.register_forward_hook(lambda _, __, output: output * factor)


def setting(module, name, value):
    """At each call, since the scorer restores attributes before a prompt."""
    return lambda network: network.get_submodule(module).register_forward_pre_hook(
        lambda called, _: setattr(called, name, value)
    )


def wrong_activation(factor):
    return lambda network: scaled(network.model.layers[1].mlp.act_fn, factor)


@pytest.mark.parametrize("path", PATHS)
def test_every_path_is_laid_beside_prefill_position_by_position(compared, path):
    honest = compared(path)
    assert (honest.first, honest.unmatched) == (None, ())
    assert max(one.ratio for one in honest.outputs) < honest.limit
    spoiled = compared(path, wrong_activation(1.001))
    assert spoiled.first.module == "model.layers.1.mlp.act_fn"
    assert [layer.ratio > spoiled.limit for layer in spoiled.layers[:2]] == [False, True]


@pytest.mark.parametrize("name", ["mixtral", "gemma3", "opt"])
def test_other_layouts_of_tensors_raise_no_alarm(compared, name):
    found = compared("chunked", name=name)
    assert (found.first, found.harmless) == (None, ())
    assert len(found.layers) == canaries.config(name)["num_hidden_layers"]


def test_rounding_is_that_of_the_runs_precision(compared):
    assert compared("decode", dtype="bfloat16").first is None
    assert compared("decode", wrong_activation(1.5), "bfloat16").first.module == "model.layers.1.mlp.act_fn"


def test_a_nan_is_traced_to_its_module(compared):
    assert compared(change=wrong_activation(np.nan)).first.module == "model.layers.1.mlp.act_fn"


def test_a_fault_between_two_submodules_belongs_to_their_caller(compared):
    found = compared(change=setting("model.layers.1.self_attn", "scaling", 0.3))
    assert found.first.module == "model.layers.1.self_attn"
    assert found.where.endswith("model.layers.1.self_attn.o_proj")


def test_angles_that_reach_a_layer_on_the_side_can_be_the_cause(compared):
    found = compared(change=setting("model.rotary_emb", "attention_scaling", 1.01))
    assert found.first.module == "model.rotary_emb"


def test_work_that_has_only_moved_or_been_renamed_is_not_blamed(compared):
    def change(network):
        mlp = network.model.layers[0].mlp
        scaled(mlp.up_proj, 2)
        scaled(mlp.down_proj, 0.5)
        mlp.act_fn = torch.nn.Sequential(mlp.act_fn)
        wrong_activation(1.001)(network)

    found = compared(change=change)
    assert found.first.module == "model.layers.1.mlp.act_fn"
    assert found.harmless == ("model.layers.0.mlp.up_proj",)
    assert found.unmatched == ("model.layers.0.mlp.act_fn.0",)


@pytest.mark.parametrize("path", PATHS)
def test_the_script_gives_the_engines_own_bits_on_every_path(captured, path, tmp_path, monkeypatch, capsys):
    folder, logits = captured(path)
    case = {"hub_id": None, "revision": None, "folder": str(canary("llama").folder), "device": "cpu"}
    case |= {"dtype": "float32", "options": {}, "generate_options": {}, "env": {}, "threads": 1, "limit": 0}
    case |= {"ids": PROMPTS[0].ids, "positions": POSITIONS, "step": CHUNK if path == "chunked" else 1}
    case["calls"] = json.loads((folder / capture.calls_file(0)).read_text())
    (tmp_path / "reproduce.py").write_text(script_for(path))
    monkeypatch.setattr(sys, "argv", ["reproduce.py"])
    for expected, status in ((logits, 0), (logits * 1.001, 1)):
        for name, contents in data_files(case, expected).items():
            (tmp_path / name).write_bytes(contents)
        with torch.enable_grad(), pytest.raises(SystemExit) as ended:
            runpy.run_path(str(tmp_path / "reproduce.py"))
        assert ended.value.code == status, capsys.readouterr().out
