"""What the transformers engine does for a GPU, as far as it shows without one."""

import json
import subprocess
import sys
from types import SimpleNamespace

import pytest
import torch

from farm_workers import torch_facts
from farm_workers.engines.transformers import hub_kernels, loader
from farm_workers.interface import Model, Refused, Target, Unsupported
from tests.support import device_trial
from tests.support.cli import ROOT
from tests.support.transformers_paths import gap, load_canary, score

CUDA = Target("transformers", device="cuda", gpus=1)
REPO, COMMIT = "kernels-community/halving", "c0ffee" * 6 + "0123"
KERNEL = """
import pathlib, types, torch
pathlib.Path({marker!r}).touch()

class Halved(torch.nn.Module):
    def forward(self, input):
        return input / 2

def flash_attn_varlen_func(query, key, value, **_):
    return query

flash_attn_func = flash_attn_varlen_func
layers = types.SimpleNamespace(Halved=Halved)
"""


@pytest.mark.parametrize(
    ("switch", "capability", "expected"),
    [
        (lambda: None, (9, 0), "float32"),
        (lambda: setattr(torch.backends, "fp32_precision", "ieee"), (9, 0), "float32"),
        (lambda: setattr(torch.backends, "fp32_precision", "tf32"), (9, 0), "float16"),
        (lambda: setattr(torch.backends.cuda.matmul, "fp32_precision", "tf32"), (8, 0), "float16"),
        (lambda: setattr(torch.backends.cuda.matmul, "allow_tf32", True), (8, 6), "float16"),
        (lambda: torch.set_float32_matmul_precision("high"), (7, 5), "float32"),
    ],
)
def test_tf32_is_seen_through_each_of_torchs_switches(
    switch, capability, expected, monkeypatch, torch_switches
):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda: capability)
    switch()
    assert torch_facts.offers_tf32() == (expected == "float16")


@pytest.mark.parametrize(("accelerate", "device_map"), [(True, "cuda"), (False, None)])
def test_a_model_is_loaded_straight_onto_the_gpu_where_transformers_can(accelerate, device_map, monkeypatch):
    monkeypatch.setattr(torch_facts, "require_gpus", lambda device, gpus: gpus)
    monkeypatch.setattr(loader, "find_spec", lambda _: accelerate or None)
    assert loader._arguments(CUDA, {}, Model("m", "", "", 4, 2, "")).get("device_map") == device_map


def test_a_model_that_was_moved_has_its_kernels_chosen_again():
    calls = []
    moved = SimpleNamespace(use_kernels=True, set_use_kernels=lambda *given: calls.append(given))
    assert loader._moved(SimpleNamespace(to=lambda device: moved), "cuda") is moved
    assert calls == [(True, None)]


@pytest.mark.slow
def test_a_reference_mixes_no_devices_and_needs_no_float64_on_its_own(tmp_path):
    subprocess.run([sys.executable, "-m", device_trial.__name__, tmp_path], cwd=ROOT, check=True)


@pytest.fixture
def imported(tmp_path, monkeypatch):
    """Puts a kernel where the real `kernels` package finds it. Returns a file that importing it makes."""
    root, marker = tmp_path / "snapshots" / COMMIT, tmp_path / "imported"
    (build := root / "build" / "torch-cpu").mkdir(parents=True)
    (build / "__init__.py").write_text(KERNEL.format(marker=str(marker)))
    described = {"name": "halving", "id": f"_halving_{tmp_path.name}", "version": 1, "license": "MIT"}
    described |= {"python-depends": [], "backend": {"type": "cpu"}}
    (build / "metadata.json").write_text(json.dumps(described))
    monkeypatch.setenv("LOCAL_KERNELS", f"{REPO}={root}")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr(hub_kernels.GATE, "_fetched", {})
    monkeypatch.setattr(hub_kernels.GATE, "_for_layers", set())
    return marker


def test_a_layers_kernel_runs_only_with_consent_and_is_named_with_its_commit(imported, tmp_path):
    from kernels import LayerRepository, use_kernel_mapping

    def loaded(name="llama", **options):
        # transformers has such a table for GPUs, and applies it unasked.
        with use_kernel_mapping({"SiLU": {"cpu": LayerRepository(REPO, layer_name="Halved", version=1)}}):
            return load_canary(name, tmp_path / name, options=options)

    plain = loaded()
    assert not imported.exists() and "hub_kernels" not in plain.settings
    allowed = loaded(use_kernels=True)
    assert allowed.settings["hub_kernels"] == f"{REPO}@{COMMIT}"
    assert gap(score(allowed, "prefill", [[5, 6]]), score(plain, "prefill", [[5, 6]])) > 0.01
    assert "hub_kernels" not in loaded("gpt2", use_kernels=True).settings


def test_an_attention_kernel_runs_only_if_the_job_names_it(imported, tmp_path, monkeypatch):
    fallbacks = "transformers.modeling_utils.FLASH_ATTN_KERNEL_FALLBACK"
    monkeypatch.setattr(fallbacks, {"flash_attention_2": REPO})
    with pytest.raises(Refused, match=f"kernel {REPO} from the hub.*use_kernels: true"):
        load_canary("llama", tmp_path / "m", options={"attn_implementation": "flash_attention_2"})
    assert not imported.exists()
    named = load_canary("llama", tmp_path / "m", options={"attn_implementation": REPO})
    assert named.settings["hub_kernels"] == f"{REPO}@{COMMIT}"


@pytest.mark.parametrize("path", ["prefill", "generate"])
@pytest.mark.parametrize(
    ("words", "raised"),
    [
        ("FlashAttention forward only supports head dimension at most 256", Unsupported),
        ("CUDA error: the provided PTX was compiled with an unsupported toolchain.", RuntimeError),
    ],
)
def test_a_shape_that_the_kernel_refuses_is_skipped(path, words, raised, tmp_path, monkeypatch):
    def attend(*_, **__):
        raise RuntimeError(words)

    monkeypatch.setattr(torch.nn.functional, "scaled_dot_product_attention", attend)
    with pytest.raises(raised, match=words):
        score(load_canary("llama", tmp_path), path, [[5, 6]])
