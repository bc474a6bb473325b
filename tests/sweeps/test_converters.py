"""Sweeps on converted GGUFs: with another converter, quantised, and read by transformers."""

import shutil
from pathlib import Path

import pytest

from farm.errors import BadInput
from farm.models.convert.releases import PINNED
from farm_workers import canaries
from tests.support.cli import hf, verdicts
from tests.support.gguf_models import gguf_of, tiny

ROUTED = "canary:zoo/qwen3_moe/published"
READERS = ["gguf", "accelerate"]


def cpp(name, **keys):
    return {"name": name, "engine": "llama.cpp", "threads": 1} | keys


def job(model, *targets):
    return {"models": [model], "paths": "prefill", "signatures": False, "targets": list(targets)}


def edit(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


@pytest.mark.parametrize(
    ("target", "message"),
    [
        ({"engine": "vllm", "weights": "gguf"}, "vllm cannot be given a GGUF"),
        ({"engine": "transformers", "converter": "own"}, "gives this target no GGUF"),
        ({"engine": "llama.cpp", "converter": "newest"}, "must be pinned, own, or a folder"),
    ],
)
def test_a_target_that_cannot_have_its_gguf_is_refused(plan, target, message):
    with pytest.raises(BadInput, match=message):
        plan("canary:llama", targets=[target])


@pytest.mark.slow
@pytest.mark.tools
def test_history_outlasts_a_new_converter_and_hides_none_of_its_faults(farm):
    fork = shutil.copytree(PINNED.folder(), farm.folder / "fork") / "conversion"
    night = job(
        "canary:llama",
        cpp("f32", converter="./fork"),
        cpp("q8", converter="./fork", quant="q8_0"),
        cpp("cache", converter="./fork", options={"type_k": 8}),
        cpp("accepted", converter="./fork", options={"rope_freq_scale": 0.9}),
    )
    first = farm.submit(night, status=1)
    assert verdicts(first) == {"f32": "noise", "q8": "noise", "cache": "noise", "accepted": "regression"}
    farm.run("accept", 1, "--reason", "a test")

    edit(
        fork / "base.py", "        self.set_type()\n", "        self.set_type(); self.metadata.author = 'x'\n"
    )
    second = farm.submit(night)
    assert set(verdicts(second).values()) == {"noise"}
    assert len(farm.sql("SELECT DISTINCT series_id FROM drift")) == 8

    edit(fork / "llama.py", "undo_permute = True", "undo_permute = False")
    assert set(verdicts(farm.submit(night, status=1)).values()) == {"regression"}


@pytest.mark.slow
@pytest.mark.tools
def test_quantised_experts_are_judged_on_their_first_night(farm):
    fewer = {"kv_overrides": {"qwen3moe.expert_used_count": 2}}
    sweep = farm.submit(
        job(ROUTED, cpp("q8", quant="q8_0"), cpp("wrong", quant="q8_0", options=fewer)), status=1
    )
    assert verdicts(sweep) == {"q8": "noise", "wrong": "regression"}
    assert 0 < sweep["runs"][0]["dequantised_rms_error"] < sweep["runs"][0]["rms_error"]


@pytest.mark.long
def test_a_fault_in_how_transformers_reads_a_gguf_is_found_at_its_version(farm):
    """4.57.6 did not normalise Qwen3's routing."""
    targets = [
        hf(version, weights="gguf", packages=[f"transformers=={version}", *READERS])
        for version in ("4.57.6", "5.27.1")
    ]
    sweep = farm.submit(job(ROUTED, *targets, hf("checkpoint", version="4.57.6")), status=1)
    assert verdicts(sweep) == {"4.57.6": "regression", "5.27.1": "noise", "checkpoint": "noise"}


@pytest.mark.long
@pytest.mark.tools
def test_transformers_is_held_to_the_weights_of_a_quantised_gguf(farm, tmp_path):
    from farm_workers.engines.llama_cpp.weights import quantised

    file = quantised(gguf_of(tiny(tmp_path / "model")), "q4_0", Path(tmp_path / "cache"), 1)
    reader = hf("hf", weights="gguf", packages=["transformers==5.27.1", *READERS])
    model = {"source": "canary:llama", "gguf": str(file)}
    # This fault is far below what llama.cpp's rounding of activations would allow.
    slight = reader | {"options": {"rms_norm_eps": canaries.config("llama")["rms_norm_eps"] * 1.5}}
    assert verdicts(farm.submit(job(model, slight), "--trial", status=1)) == {"hf": "regression"}
    [run] = farm.submit(job(model, reader))["runs"]
    assert run["verdict"] == "noise"
    assert run["dequantised_rms_error"] < run["rms_error"] / 1000


@pytest.mark.long
@pytest.mark.tools
def test_the_shipped_known_faults_cover_wrong_logits_and_failures_to_convert_and_to_load(farm):
    models = [f"canary:{name}" for name in ("mistral", "zoo/gpt_oss/published", "qwen2-moe", "olmo2", "opt")]
    night = job(None, cpp("cpp", options={"type_k": 0, "type_v": 0})) | {"models": models}
    runs = farm.submit(night | {"known": "shipped"})["runs"]
    assert [(run["verdict"], "known fault" in run["reason"]) for run in runs] == [
        *[("noise", True)] * 2,
        *[("skipped", True)] * 2,
        ("skipped", False),
    ]
