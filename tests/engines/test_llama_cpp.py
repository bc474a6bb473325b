"""The llama.cpp engine, on tiny converted models."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy import special, stats

from farm_workers import engines, hardware
from farm_workers.interface import Prompt, Refused, Target, Unsupported, truncated_length
from farm_workers.paths import PATH_TABLE
from tests.support.gguf_models import (
    F32_CACHE,
    LIBRARY_PATHS,
    PROMPTS,
    gather,
    largest_difference,
    loaded,
    model_in,
    reference,
    tiny,
)

pytestmark = pytest.mark.tools

IDS = PROMPTS[0].ids


@pytest.fixture
def llama_cpp():
    """Not imported at the top, since `make quick` collects this file without it."""
    import llama_cpp

    return llama_cpp


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return model_in(tiny(tmp_path_factory.mktemp("llama")))


@pytest.fixture(scope="module")
def expected(model):
    return reference(model.folder)


@pytest.fixture
def batches(llama_cpp, monkeypatch):
    """The (sequence, position) of each token, for each call of the real llama_decode."""
    seen, decode = [], llama_cpp.llama_decode

    def watch(context, batch):
        seen.append([(batch.seq_id[i][0], batch.pos[i]) for i in range(batch.n_tokens)])
        return decode(context, batch)

    monkeypatch.setattr(llama_cpp, "llama_decode", watch)
    return seen


@pytest.mark.parametrize("options", [{}, {"n_batch": 10, "n_ubatch": 4}], ids=["default", "small batches"])
def test_every_path_agrees_with_the_reference(model, expected, options):
    with loaded(model, options=F32_CACHE | options) as scorer:
        assert scorer.precision == "float32"
        for path in (*LIBRARY_PATHS, "packed", "flags", "speculative", "resumed", "crowded"):
            wanted = [v[: truncated_length(len(v))] for v in expected] if path == "truncated" else expected
            assert largest_difference(gather(getattr(scorer, path)(PROMPTS)), wanted) < 3e-4, path
        calls = scorer.flags(PROMPTS)
        assert list(calls) and not calls.refusals and set(calls.sources) < set(PATH_TABLE["flags"].calls)


def test_each_path_makes_the_calls_that_it_names(model, batches):
    def calls(path, prompts):
        batches.clear()
        gather(path(prompts))
        return list(batches)

    twelve = [Prompt(tuple(range(3, 15)))]
    with loaded(model) as scorer:
        assert [len(call) for call in calls(scorer.prefill, twelve)] == [12]
        assert [len(call) for call in calls(scorer.decode, twelve)] == [1] * 12
        assert [len(call) for call in calls(scorer.chunked, twelve)] == [7, 5]
        assert calls(scorer.repeat, twelve)[-1] == [(0, position) for position in range(6, 12)]
        for prompts in (PROMPTS, twelve, twelve * 5, [Prompt((5,))]):
            for call in calls(scorer.batched, prompts):
                assert len(set(np.bincount([sequence for sequence, _ in call]))) > 1


def test_served_requests_are_drafted_resumed_and_swapped_out(model, batches, llama_cpp, monkeypatch):
    def calls(path):
        batches.clear()
        gather(path([Prompt(tuple(range(3, 15)))]))
        return list(batches)

    with loaded(model) as scorer:
        assert [len(call) for call in calls(scorer.resumed)] == [6, *[1] * 6]
        drafts = [[position for _, position in call] for call in calls(scorer.speculative)]
        assert drafts[:3] == [[0], [1, 2, 3, 4], [2, 3, 4, 5]]
        crowded = calls(scorer.crowded)
        assert all(len({sequence for sequence, _ in call}) > 1 for call in crowded)
        # It starts on another sequence's prefix, and ends under that one's id.
        assert (crowded[1][-3], crowded[-1][-1]) == ((1, 3), (2, 11))
        with pytest.raises(Unsupported, match="long enough"):
            gather(scorer.speculative([Prompt((5, 6))]))

        plain = gather(scorer.prefill(PROMPTS))
        monkeypatch.setattr(llama_cpp, "llama_memory_seq_cp", lambda *_: None)
        assert largest_difference(gather(scorer.crowded(PROMPTS)), plain) > 1


def test_repeat_fails_when_the_prefix_is_lost(llama_cpp, model, monkeypatch):
    with loaded(model) as scorer:
        remove = llama_cpp.llama_memory_seq_rm
        monkeypatch.setattr(llama_cpp, "llama_memory_seq_rm", lambda memory, *_: remove(memory, 0, 0, -1))
        with pytest.raises(RuntimeError, match="did not keep"):
            gather(scorer.repeat(PROMPTS))


def test_a_prompt_longer_than_the_default_context(model):
    prompts = [Prompt(tuple(3 + i * i % 250 for i in range(600)))]
    with loaded(replace(model, longest_prompt=600), options=F32_CACHE) as scorer:
        wanted = reference(model.folder, prompts)
        assert largest_difference(gather(scorer.prefill(prompts)), wanted) < 1e-3
        assert largest_difference(gather(scorer.batched(prompts)), wanted) < 1e-3
    with pytest.raises(Refused, match="n_ctx must exceed"):
        loaded(replace(model, longest_prompt=600), options={"n_ctx": 256})


@pytest.mark.parametrize(
    ("target", "dtype", "precision", "cause"),
    [
        ({}, "float32", "float16", "KV cache"),
        ({"options": F32_CACHE | {"flash_attn": True}}, "float32", "float16", "flash attention"),
        ({"dtype": "float16", "options": F32_CACHE}, "float16", "float16", "weights"),
        ({"dtype": "bfloat16"}, "bfloat16", "bfloat16", "weights"),
        ({"quant": "Q8_0"}, "q8_0", "quantised", "weights"),
        ({"options": {"type_k": 8, "type_v": 8, "flash_attn": True}}, "float32", "quantised", "KV cache"),
    ],
)
def test_precision_is_the_coarsest_in_use(model, expected, target, dtype, precision, cause):
    with loaded(model, **target) as scorer:
        assert (scorer.settings["dtype"], scorer.precision) == (dtype, precision)
        assert scorer.settings["precision_set_by"] == cause
        assert 3e-4 < largest_difference(gather(scorer.prefill(PROMPTS)), expected) < 2


def test_gelu_is_float16_whatever_the_weights(tmp_path):
    with loaded(model_in(tiny(tmp_path, "gpt2")), options=F32_CACHE) as scorer:
        assert (scorer.precision, scorer.settings["precision_set_by"]) == ("float16", "GELU table")
        assert largest_difference(gather(scorer.prefill(PROMPTS)), reference(tmp_path)) > 1e-4


def test_a_new_release_gets_the_file_that_the_first_one_quantised(llama_cpp, model, tmp_path, monkeypatch):
    model = replace(model, cache=str(tmp_path))
    with loaded(model, quant="q5_k_m") as scorer:
        (file,) = tmp_path.rglob("*.gguf")
        assert scorer.settings["weights_file_hash"] == hashlib.sha256(file.read_bytes()).hexdigest()
    monkeypatch.setattr(llama_cpp, "__version__", "99.0")
    monkeypatch.setattr(llama_cpp, "llama_model_quantize", lambda *_: 1)
    with loaded(model, quant="q5_k_m") as later:
        assert later.settings == scorer.settings
    with pytest.raises(Refused, match="cannot quantise"):
        loaded(model, quant="q4_0")
    assert list(tmp_path.rglob("*.gguf")) == [file]


def test_a_users_gguf_runs_as_it_is(model, tmp_path):
    with loaded(replace(model, cache=str(tmp_path)), quant="q8_0") as scorer:
        wanted = gather(scorer.prefill(PROMPTS))
    (file,) = tmp_path.rglob("*.gguf")
    own = replace(model, gguf=str(file), gguf_converted=False)
    for target in ({}, {"quant": "q8_0"}):
        with loaded(own, **target) as scorer:
            assert scorer.settings["dtype"] == "q8_0"
            assert largest_difference(gather(scorer.prefill(PROMPTS)), wanted) == 0
    with pytest.raises(Refused, match=r"quant asks for q4_0, but .* is q8_0"):
        loaded(own, quant="q4_0")
    with pytest.raises(Refused, match="vocabulary"):
        loaded(replace(own, vocab_size=999))

    content = file.read_bytes()
    file.write_bytes(content.replace(b"llama", b"lemur"))
    with pytest.raises(Unsupported, match="unknown model architecture: 'lemur'"):
        loaded(own)
    file.write_bytes(content[: len(content) // 2])
    with pytest.raises(Refused, match="corrupted or incomplete"):
        loaded(own)


@pytest.mark.parametrize(
    ("target", "message"),
    [
        ({"quant": "q9"}, "no quant 'q9'.*q5_k_m"),
        ({"dtype": "float64"}, "no dtype 'float64'"),
        ({"options": {"flash_attention": True}}, "Did you mean flash_attn"),
        ({"options": {"type_k": "q8_0"}}, "8 for q8_0"),
        ({"options": {"type_v": 8}}, "requires flash_attn"),
        ({"options": {"n_gpu_layers": 5}}, "device: cuda"),
        ({"options": {"vocab_only": True}}, "Leave it out"),
        ({"generate_options": {"temp": 1}}, "has no temp"),
    ],
)
def test_wrong_settings_are_refused(model, target, message):
    with pytest.raises(Refused, match=message):
        loaded(model, **target)


def test_cuda_is_never_served_by_the_cpu(llama_cpp, model, monkeypatch):
    monkeypatch.setattr(llama_cpp, "llama_supports_gpu_offload", lambda: False)
    with pytest.raises(Refused, match="no GPU"):
        loaded(model, device="cuda")


@pytest.mark.gpu
def test_cuda_offloads_every_layer(llama_cpp, model, expected):
    if not llama_cpp.llama_supports_gpu_offload():
        pytest.skip("needs a GPU and a build for it")
    with loaded(model, device="cuda", gpus=1) as scorer:
        assert scorer.settings["gpu_layers"] == "3"
        assert largest_difference(gather(scorer.prefill(PROMPTS)), expected) < 0.2


def test_draws_follow_the_logits(model):
    with loaded(model) as scorer:
        logits = gather(scorer.prefill([Prompt(IDS)]))[0][-1].astype(float)
        top = np.argsort(-logits)[:8]
        draws = scorer.draw(IDS, {"temperature": 1.5, "top_k": 8.0, "top_p": 1.0, "min_p": 0.0}, 3000, seed=1)
    counts = np.bincount(draws, minlength=len(logits))[top]
    assert counts.sum() == 3000
    assert stats.chisquare(counts, 3000 * special.softmax(logits[top] / 1.5)).pvalue > 1e-4


def test_what_is_not_passed_keeps_the_engines_default(model):
    with loaded(model) as scorer:
        assert len(set(scorer.draw(IDS, {"temperature": 50.0, "top_p": 1.0, "min_p": 0.0}, 1000, 1))) == 40


def test_draws_follow_the_seed_alone(model):
    with loaded(model) as scorer:
        first = scorer.draw(IDS, {}, 100, seed=0)
        gather(scorer.decode(PROMPTS[2:3]))
        assert scorer.draw(IDS, {}, 100, seed=0) == first != scorer.draw(IDS, {}, 100, seed=1)
        # A draw leaves no history for the next one to be penalised by.
        greedy = scorer.draw(IDS, {"temperature": 0.0, "repetition_penalty": 100.0}, 20, seed=0)
        assert len(set(greedy)) == 1


def facts_in_a_new_process(library, status=0):
    script = (
        "import json; from farm_workers import engines, interface;"
        "print(json.dumps(engines.start(interface.Target('llama.cpp')).software()))"
    )
    environment = os.environ | {"LLAMA_CPP_LIB_PATH": str(library)}
    done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    return done


def test_a_users_own_build_is_other_software(llama_cpp, tmp_path):
    engine = engines.start(Target("llama.cpp"))
    assert engine.hardware().startswith(f"{hardware.cpu_model()} (")
    assert engine.software()["engine_version"] == llama_cpp.__version__
    assert (
        "Refused: cannot use the llama.cpp in LLAMA_CPP_LIB_PATH"
        in facts_in_a_new_process(tmp_path, status=1).stderr
    )

    build = shutil.copytree(Path(llama_cpp.__file__).parent / "lib", tmp_path / "build")
    assert json.loads(facts_in_a_new_process(build).stdout) == engine.software()
    for file in build.glob("libggml-cpu*"):
        file.write_bytes(file.read_bytes() + b"patched")
    changed = json.loads(facts_in_a_new_process(build).stdout).items() - engine.software().items()
    assert [key for key, _ in changed] == ["libraries_hash"]
