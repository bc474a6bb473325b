"""A reference that reads its weights as it goes gives the bits of one that is loaded whole.

Every model here is taken to be large.
"""

import threading
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

from farm_workers import canaries, capture, engines
from farm_workers.activations import Rounding
from farm_workers.canaries import zoo
from farm_workers.canaries.recipe import write_recipe
from farm_workers.capture.engine import CapturingEngine
from farm_workers.checkpoints import open_checkpoint
from farm_workers.checkpoints.tensors import Stored
from farm_workers.engines.transformers import lazy, loader, mapped
from farm_workers.interface import Errand, Model, Prompt, Target
from farm_workers.protocol import Order, Request
from farm_workers.signatures.arrays import SIGNATURE_PATHS, SIGNATURES, unpack, unpack_prompts, widen
from farm_workers.signatures.orders import carry_out
from farm_workers.twins import Twins
from tests.support.adapters import write_adapter
from tests.support.device_trial import computed
from tests.support.tiny_models import write_model

PROMPTS = [Prompt((5,)), Prompt(tuple(range(3, 40))), Prompt(tuple(range(90, 70, -1)), kept=(0, 7, 19))]
EXACT, COARSE = (
    Target("transformers", dtype, options={"attn_implementation": "eager"})
    for dtype in ("float64", "bfloat16")
)


@pytest.fixture(autouse=True)
def large(monkeypatch):
    monkeypatch.setattr(mapped, "WHOLE_PARAMETERS", 0)


@pytest.fixture
def reads(monkeypatch):
    """How often each matrix, or some rows of it, has been read."""
    counts, read = Counter(), Stored.read

    def counted(tensor, rows=None):
        counts[tensor.name, str(rows)] += len(tensor.shape) > 1
        return read(tensor, rows)

    monkeypatch.setattr(Stored, "read", counted)
    return counts


def model_in(folder, **fields):
    return Model("model", str(folder), "hash", 256, 4096, str(folder), for_reference=True, **fields)


def built(name, folder):
    if name.startswith("zoo/"):
        write_recipe(zoo.shipped().recipes[name.removeprefix("zoo/")]["plain"], folder)
    else:
        canaries.build(name, folder)
    return model_in(folder)


def bits(stream):
    found = {}
    for place, values in stream:
        found[place] = found.get(place, b"") + values.tobytes()
    return found


def load(target, model):
    return engines.start(target).load(model)


def whole(target, model):
    """As a target loads it, if it needs nothing that only a reference does."""
    if not (model.adapter or model.longest_prompt > 4096):
        return load(target, replace(model, for_reference=False))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(mapped, "WHOLE_PARAMETERS", 10**9)
        return load(target, model)


def assert_same_bits(model, prompts=PROMPTS, **twin):
    """For the reference, and for a twin that goes with it."""
    scorer, done = load(EXACT, model), {}
    assert lazy.is_lazy(scorer.network)
    later = {7: Errand(COARSE, replace(model, **twin), prompts[::-1])}
    assert bits(scorer.prefill_ahead(prompts, later, done)) == bits(whole(EXACT, model).prefill(prompts))
    assert bits(done[7]) == bits(whole(COARSE, replace(model, **twin)).prefill(prompts[::-1]))


@pytest.mark.parametrize(
    "name",
    [
        *("llama-dynamic-rope", "gemma2", "gpt2", "mixtral", "deepseek-v3", "gpt-oss", "mamba2"),
        *("qwen3.5-moe", "zoo/mistral3", "zoo/youtu", "zoo/llama4_text"),
    ],
)
def test_an_architecture_has_the_same_bits(name, tmp_path):
    assert_same_bits(built(name, tmp_path / "model"))


@pytest.mark.parametrize("twin", [{"arithmetic": "bfloat16-cut"}, {"rounds_cache": ("q4_0", "q8_0")}])
def test_a_twins_imitation_stays_its_own(twin, tmp_path):
    assert_same_bits(built("llama", tmp_path / "model"), **twin)


def test_an_adapter_is_merged_as_each_matrix_is_read(tmp_path):
    adapter = write_adapter(tmp_path / "adapter", tmp_path / "model")
    model = model_in(tmp_path / "model", adapter=str(adapter))
    assert_same_bits(model)
    assert bits(load(EXACT, model).prefill(PROMPTS)) != bits(
        whole(EXACT, model_in(model.folder)).prefill(PROMPTS)
    )


def test_a_long_prompt_goes_in_steps_beside_short_ones(tmp_path):
    ids = tuple(np.random.default_rng(0).integers(3, 256, 2100).tolist())
    assert_same_bits(
        replace(built("llama-long", tmp_path / "model"), longest_prompt=5000), [*PROMPTS, Prompt(ids)]
    )


def test_each_matrix_is_read_once_for_all_prompts_and_twins(tmp_path, reads):
    model = built("mixtral", tmp_path / "model")
    scorer, twin = (
        load(EXACT, model),
        replace(COARSE, options=COARSE.options | {"experts_implementation": "eager"}),
    )
    stream = scorer.prefill_ahead(PROMPTS, {1: Errand(twin, model, PROMPTS)}, done := {})
    reads.clear()
    assert len(bits(stream)) == len(bits(done[1])) == 3
    assert any("experts.3" in name for name, _ in reads)
    assert {count for (name, _), count in (+reads).items() if "embed" not in name} == {1}


def test_a_large_head_and_embedding_are_never_read_whole(tmp_path, reads, monkeypatch):
    monkeypatch.setattr(lazy, "WHOLE_PARAMETERS", 100_000)
    write_model(canaries.config("llama") | {"vocab_size": 4000, "tie_word_embeddings": True}, tmp_path)
    tensors = load_file(tmp_path / "model.safetensors")
    twice = tensors | {"lm_head.weight": tensors["model.embed_tokens.weight"].clone()}
    save_file(twice, tmp_path / "model.safetensors")
    scorer = load(EXACT, model_in(tmp_path))
    assert scorer.network.lm_head.weight is scorer.network.model.embed_tokens.weight
    reads.clear()
    ours = [rows.values for rows in sorted(scorer.prefill(PROMPTS), key=lambda rows: rows.prompt)]
    parts = [rows for name, rows in reads if "embed" in name or "head" in name]
    assert "None" not in parts and "slice(3840, 4000, None)" in parts
    theirs = [rows.values for rows in whole(EXACT, model_in(tmp_path)).prefill(PROMPTS)]
    # A BLAS need not sum a piece in the order in which it sums the whole.
    assert np.abs(np.concatenate(ours) - np.concatenate(theirs)).max() < 1e-13


def test_all_of_a_layers_experts_are_multiplied_in_pieces(tmp_path, monkeypatch):
    monkeypatch.setattr(lazy, "WHOLE_PARAMETERS", 1)
    assert_same_bits(built("zoo/llama4_text", tmp_path / "model"))


def test_a_twin_that_fails_costs_the_reference_nothing(tmp_path):
    model, done = built("mamba", tmp_path / "model"), {}
    later = {
        1: Errand(COARSE, replace(model, rounds_cache=("q8_0", "q8_0")), PROMPTS),
        2: Errand(replace(COARSE, dtype="int3"), model, PROMPTS),
        3: Errand(COARSE, model, PROMPTS),
    }
    assert len(bits(load(EXACT, model).prefill_ahead(PROMPTS, later, done))) == 3
    assert list(done) == [3]


def test_a_failed_pass_raises_and_leaves_no_thread(tmp_path):
    scorer, before = load(EXACT, built("llama", tmp_path / "model")), set(threading.enumerate())
    with pytest.raises(IndexError):
        bits(scorer.prefill([*PROMPTS, Prompt((3, 256))]))
    for thread in set(threading.enumerate()) - before:
        thread.join()
    assert torch.is_grad_enabled() and len(bits(scorer.prefill(PROMPTS))) == 3


@pytest.mark.parametrize("path", SIGNATURE_PATHS)
def test_signatures_and_flips_are_those_of_the_whole_model(path, tmp_path):
    model, engine = built("mixtral", tmp_path / "model"), engines.start(EXACT)
    order, prompts = Order(1, "model", path, (), ties=((0, 3, 1.0),)), {0: Prompt(tuple(range(3, 11)))}

    def found():
        return unpack(unpack_prompts(carry_out(order, engine, engine.load(model), model, prompts, int))[0])

    ours = found()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(mapped, "WHOLE_PARAMETERS", 10**9)
        theirs = found()
    assert ours.keys() == theirs.keys()
    if path != SIGNATURES:
        assert all(np.array_equal(ours[key], theirs[key]) for key in ours)
        return
    # Only a whole model shares its products, so this also holds those to full ones in float64.
    assert np.array_equal(ours["logits"], theirs["logits"])
    assert np.allclose(ours["energy"], theirs["energy"], rtol=1e-3)
    for name, values in widen(theirs).items():
        assert np.std(widen(ours)[name] - values) <= 0.01 * np.std(values), name


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
@pytest.mark.parametrize("name", ["llama", "mixtral"])
def test_on_a_gpu_it_agrees_with_the_whole_model_and_with_the_cpu(name, tmp_path, monkeypatch):
    canaries.build(name, tmp_path)
    ours, on_cpu = (
        computed(tmp_path, "cuda", "float64", SIGNATURE_PATHS),
        computed(tmp_path, "cpu", "float64"),
    )
    monkeypatch.setattr(mapped, "WHOLE_PARAMETERS", 10**9)
    theirs = computed(tmp_path, "cuda", "float64", SIGNATURE_PATHS)
    assert ours.keys() == theirs.keys()
    for key in on_cpu:
        assert np.array_equal(ours[key], theirs[key]), key
        # Norms and RoPE are computed in float32, which each device rounds in its own way.
        assert key.startswith("twin") or np.abs(ours[key] - on_cpu[key]).max() < 1e-3


def test_works_go_side_by_side_as_the_replies_of_traffic_do(tmp_path, reads):
    model = built("llama", tmp_path / "model")
    works = [lambda scorer, each=each: bits(scorer.prefill([each]))[0] for each in PROMPTS]
    scorer, expected = load(EXACT, model), bits(whole(EXACT, model).prefill(PROMPTS))
    reads.clear()
    assert dict(enumerate(scorer.side_by_side(works, [1, 37, 20]))) == expected
    assert {count for (name, _), count in reads.items() if "proj" in name} == {1}


def test_a_twins_order_is_answered_from_the_references_pass(tmp_path, reads):
    model = built("llama", tmp_path / "model")
    own = Order(1, "model", "prefill", (0, 1), role="reference")
    twin = Order(2, "model", "prefill", (1, 2), "bfloat16", role="bfloat16")
    twins = Twins(Request(EXACT, (own, twin), {"model": model}, {"model": tuple(PROMPTS)}))
    assert bits(twins.prefill(load(EXACT, model), own)) == bits(whole(EXACT, model).prefill(PROMPTS[:2]))
    scorer, expected = load(COARSE, model), bits(whole(COARSE, model).prefill(PROMPTS[1:]))
    reads.clear()
    assert bits(twins.prefill(scorer, twin)) == expected and not reads


def test_the_inputs_of_quantised_experts_are_rounded_as_in_a_whole_model(tmp_path, monkeypatch):
    model = built("mixtral", tmp_path / "model")
    plain = open_checkpoint(model.folder)
    roundings = {name.removesuffix(".weight"): Rounding("int8", 32) for name in plain if "experts" in name}
    monkeypatch.setattr(loader, "checkpoint_of", lambda _: replace(plain, roundings=roundings))
    twin = replace(model, rounds_activations=True, dequantise=True)
    rounded = bits(load(EXACT, twin).prefill(PROMPTS))
    assert bits(load(EXACT, model).prefill(PROMPTS)) != rounded
    monkeypatch.setattr(mapped, "WHOLE_PARAMETERS", 10**9)
    assert bits(load(EXACT, twin).prefill(PROMPTS)) == rounded


def test_explain_captures_the_same_modules(tmp_path, monkeypatch):
    model, captured = replace(built("mixtral", tmp_path / "model"), for_reference=False), []
    for dequantise in (False, True):
        (folder := tmp_path / str(dequantise)).mkdir()
        (folder / capture.POSITIONS).write_text("[0, 20]")
        monkeypatch.setenv(capture.FOLDER_VARIABLE, str(folder))
        scorer = CapturingEngine(EXACT).load(replace(model, dequantise=dequantise))
        assert lazy.is_lazy(scorer.network) == dequantise and bits(scorer.prefill(PROMPTS[1:2]))
        captured.append({file.name: file.read_bytes() for file in (folder / "float64").iterdir()})
    assert len(captured[0]) > 20 and captured[0] == captured[1]


def test_a_model_with_code_of_its_own(tmp_path, monkeypatch):
    monkeypatch.setattr("transformers.dynamic_module_utils.HF_MODULES_CACHE", str(tmp_path / "modules"))
    monkeypatch.syspath_prepend(tmp_path / "modules")
    write_model(canaries.config("llama") | {"auto_map": {"AutoModelForCausalLM": "own.Own"}}, tmp_path)
    (tmp_path / "own.py").write_text("import transformers\nclass Own(transformers.LlamaForCausalLM): ...")
    monkeypatch.setattr("transformers.AutoModelForCausalLM.register", lambda *_, **__: None)
    trusting = replace(EXACT, options=EXACT.options | {"trust_remote_code": True})
    scorer = load(trusting, model_in(tmp_path))
    assert type(scorer.network).__name__ == "Own" and lazy.is_lazy(scorer.network)
    assert bits(scorer.prefill(PROMPTS)) == bits(whole(EXACT, model_in(tmp_path)).prefill(PROMPTS))
