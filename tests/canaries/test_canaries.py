import hashlib
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

from farm_workers import canaries
from farm_workers.canaries.catalogue import CANARIES
from farm_workers.interface import truncated_length
from tests.support.gguf_models import LIBRARY_PATHS
from tests.support.tiny_models import recipe_for, write_model
from tests.support.transformers_paths import gap, load, load_canary, score

#: Rounding in float32 moves a canary's logits by 3e-5 at most.
ROUNDING = 2e-4

#: Faults in the pinned transformers, which scorecard/upstream/README.md explains. They must keep showing.
UPSTREAM_FAULTS = {"mamba": {"chunked"}, "mamba2-limits": {"decode", "generate", "batched"}}

#: Flips for the switches that the rules in `flipped` would leave as they are, or make invalid.
FLIPS = {
    ("llama", "num_key_value_heads"): 4,
    ("mixtral", "num_local_experts"): 3,
    ("mixtral", "num_experts_per_tok"): 1,
    ("qwen2-window", "sliding_window"): 17,
    ("gemma", "hidden_act"): "gelu_python",
    ("deepseek-v3", "n_group"): 2,
    ("gemma4", "global_head_dim"): 64,
}


def flipped(name):
    """Configs that differ from a canary's in one switch, or in one number inside a switch."""
    canary, config = CANARIES[name], canaries.config(name)

    def other(value):
        return not value if isinstance(value, bool) else value * 2

    for key, value in canary.switches.items():
        if (name, key) in FLIPS:
            yield key, config | {key: FLIPS[name, key]}
        elif isinstance(value, bool) or (isinstance(value, float) and "rotary" not in key):
            yield key, config | {key: other(value)}
        else:
            yield key, canary.base | {k: v for k, v in config.items() if k != key}
        for inner, number in value.items() if isinstance(value, dict) else ():
            # mRoPE's sections matter only to images.
            if not isinstance(number, str | dict) and not inner.startswith("mrope"):
                changed = [2 * each for each in number] if isinstance(number, list) else other(number)
                yield f"{key}.{inner}", config | {key: value | {inner: changed}}


def digest(name, folder):
    canaries.build(name, folder)
    files = b"".join(file.read_bytes() for file in sorted(folder.iterdir()))
    return hashlib.sha256(files + repr(canaries.prompts(name)).encode()).hexdigest()[:16]


def test_published_canaries_keep_their_bytes_and_prompts(tmp_path):
    lines = Path(__file__).with_name("canary_hashes.txt").read_text().splitlines()
    assert {name: digest(name, tmp_path) for name in canaries.names()} == dict(map(str.split, lines))


def test_the_shipped_recipes_are_those_of_the_catalogue():
    """For a new canary, run `python -m tests.support.tiny_models`."""
    assert canaries.recipes() == {name: recipe_for(canaries.config(name)) for name in canaries.names()}


def test_building_needs_only_numpy(tmp_path):
    script = (
        "import sys, pathlib, numpy; before = set(sys.modules); from farm_workers import canaries;"
        "canaries.build('llama', pathlib.Path(sys.argv[1]));"
        "print(*{name.split('.')[0] for name in set(sys.modules) - before} - sys.stdlib_module_names)"
    )
    done = subprocess.run(
        [sys.executable, "-c", script, tmp_path], capture_output=True, text=True, check=True
    )
    assert done.stdout.split() == ["farm_workers"]


def test_changing_a_returned_config_changes_no_canary():
    canaries.config("llama-dynamic-rope")["rope_scaling"]["factor"] = 99
    assert canaries.config("llama-dynamic-rope")["rope_scaling"]["factor"] == 4


def test_every_canary_is_in_the_docs():
    page = (Path(__file__).parents[2] / "workers/farm_workers/canaries/README.md").read_text()
    assert [name for name in canaries.names() if f"| `{name}` |" not in page] == []


@pytest.mark.parametrize("name", canaries.names())
def test_prompts_cross_the_limits_and_stay_in_the_vocabulary(name):
    config, prompts = canaries.config(name), canaries.prompts(name)
    lengths = [len(ids) for ids in prompts]
    limit = min(
        config.get(key, 32) for key in ("max_position_embeddings", "original_max_position_embeddings")
    )
    longest = lengths.index(max(lengths))
    assert min(lengths) == 1
    assert max(lengths) > 2 * max(limit, config.get("sliding_window") or 0)
    assert min(lengths[:longest]) < limit > min(lengths[longest:])
    assert all(0 <= token < config["vocab_size"] for ids in prompts for token in ids)


@pytest.mark.parametrize("name", canaries.names())
def test_every_weight_is_used_and_none_is_constant(name, tmp_path):
    from transformers import AutoModelForCausalLM

    canaries.build(name, tmp_path)
    _, report = AutoModelForCausalLM.from_pretrained(tmp_path, output_loading_info=True)
    assert not any(report.values())
    tensors = load_file(tmp_path / "model.safetensors").values()
    least = 0.01 * canaries.config(name).get("canary_residual_gain", 1)
    assert all(values.std() > least for values in tensors if values.size > 1)


@pytest.mark.parametrize("name", canaries.names())
@pytest.mark.slow
def test_every_path_agrees_with_the_reference(name, tmp_path):
    # Within the trained length, since beyond it some RoPE types depend on the path by design.
    prompts = [ids for ids in canaries.prompts(name) if len(ids) < 32]
    precise = load_canary(name, tmp_path, dtype="float64", options={"attn_implementation": "eager"})
    reference = score(precise, "prefill", prompts)
    assert 0.3 < np.concatenate(reference).std() < 5
    scorer = load(tmp_path, f"canary:{name}")
    wrong = set()
    for path in LIBRARY_PATHS:
        expected = (
            [rows[: truncated_length(len(rows))] for rows in reference] if path == "truncated" else reference
        )
        if not gap(score(scorer, path, prompts), expected) < ROUNDING:
            wrong.add(path)
    assert wrong == UPSTREAM_FAULTS.get(name, set())


@pytest.mark.slow
@pytest.mark.parametrize("name", canaries.names())
def test_flipping_any_switch_moves_the_logits(name, tmp_path):
    prompts = canaries.prompts(name)[::2]
    plain = score(load_canary(name, tmp_path), "prefill", prompts)
    moved = {}
    for switch, config in flipped(name):
        write_model(config, tmp_path / switch)
        moved[switch] = gap(score(load(tmp_path / switch), "prefill", prompts), plain)
    assert moved
    assert {switch: size for switch, size in moved.items() if not size > ROUNDING} == {}
