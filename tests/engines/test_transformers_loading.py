import json

import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

from farm_workers import canaries, engines, torch_facts
from farm_workers.engines.transformers import loader, resolved
from farm_workers.interface import Refused, Target, Unsupported
from tests.support.transformers_paths import gap, load, load_canary, score


def edited(folder, name="llama", **changes):
    """A canary whose config.json is changed after its weights are written."""
    canaries.build(name, folder)
    (folder / "config.json").write_text(json.dumps(canaries.config(name) | changes))
    return folder


def test_no_dtype_leaves_the_choice_to_transformers(tmp_path):
    scorer = load(edited(tmp_path, torch_dtype="bfloat16"), dtype=None)
    assert scorer.precision == scorer.settings["dtype"] == "bfloat16"


def test_options_reach_the_loader_and_what_was_resolved_is_recorded(tmp_path):
    default = load_canary("mixtral", tmp_path).settings
    assert (default["attention"], default["threads"], default["quantisation"]) == ("sdpa", "1", "none")
    assert default["experts"] != "eager"
    chosen = load(tmp_path, dtype="float64", options={"attn_implementation": "eager"}).settings
    assert (chosen["attention"], chosen["experts"]) == ("eager", "eager")
    assert "experts" not in load_canary("llama", tmp_path / "dense").settings


@pytest.mark.parametrize(
    ("found", "generate_options", "precision"),
    [
        ({"arithmetic": "tf32"}, {}, "float16"),
        ({"arithmetic": "plain"}, {}, "float32"),
        ({"arithmetic": "tf32", "dtype": "bfloat16"}, {}, "bfloat16"),
        ({"quantisation": "gptq"}, {}, "quantised"),
        ({}, {"cache_implementation": "quantized"}, "quantised"),
    ],
)
def test_precision_is_the_coarsest_in_use(found, generate_options, precision):
    target = Target("transformers", generate_options=generate_options)
    assert resolved.precision({"dtype": "float32", "quantisation": "none"} | found, target) == precision


@pytest.mark.parametrize(
    ("changes", "options"),
    [
        ({"num_hidden_layers": 3}, {}),
        ({"attention_bias": True}, {}),
        ({"intermediate_size": 96}, {}),
        ({"intermediate_size": 96}, {"ignore_mismatched_sizes": True}),
    ],
)
def test_weights_that_would_be_made_up_are_refused(changes, options, tmp_path):
    with pytest.raises(Refused, match=r"weights do not fit config\.json"):
        load(edited(tmp_path, **changes), options=options)


def test_a_missing_expert_is_refused(tmp_path):
    weights = load_file(edited(tmp_path, "mixtral") / "model.safetensors")
    kept = {name: values.clone() for name, values in weights.items() if "experts.3.w1" not in name}
    save_file(kept, tmp_path / "model.safetensors", {"format": "pt"})
    with pytest.raises(Refused, match=r"weights do not fit config\.json"):
        load(tmp_path)


def test_pickled_weights_are_never_loaded(tmp_path):
    file = edited(tmp_path) / "model.safetensors"
    weights = load_file(file)
    torch.save(weights, tmp_path / "pytorch_model.bin")
    file.rename(tmp_path / "aside")
    with pytest.raises(Refused, match=r"no \.safetensors"):
        load(tmp_path)

    (tmp_path / "aside").rename(tmp_path / "other.safetensors")
    index = {"metadata": {}, "weight_map": dict.fromkeys(weights, "pytorch_model.bin")}
    (tmp_path / "model.safetensors.index.json").write_text(json.dumps(index))
    with pytest.raises(Refused, match=r"include pytorch_model\.bin"):
        load(tmp_path)


def test_sharded_weights_load(tmp_path):
    whole = load_canary("llama", tmp_path / "whole")
    whole.network.save_pretrained(tmp_path / "shards", max_shard_size="300KB")
    assert len(list((tmp_path / "shards").glob("*.safetensors"))) > 1
    assert (
        gap(score(load(tmp_path / "shards"), "prefill", [[5, 6]]), score(whole, "prefill", [[5, 6]])) < 1e-5
    )


def test_a_models_own_code_runs_only_when_the_target_says_so(tmp_path):
    auto_map = {"AutoConfig": "own.Config", "AutoModelForCausalLM": "own.Network"}
    folder, marker = edited(tmp_path / "model", model_type="own", auto_map=auto_map), tmp_path / "ran"
    (folder / "own.py").write_text(f"open({str(marker)!r}, 'w').close()\nraise SystemError\n")
    with pytest.raises(Unsupported, match="trust_remote_code"):
        load(folder)
    assert not marker.exists()
    with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemError):
        patch.setattr(transformers.dynamic_module_utils, "HF_MODULES_CACHE", str(tmp_path / "modules"))
        patch.syspath_prepend(tmp_path / "modules")
        load(folder, options={"trust_remote_code": True})
    assert marker.exists()


def test_a_config_cannot_name_a_kernel_to_download():
    with pytest.raises(Refused, match="names code on the hub"):
        loader._refuse_hub_kernels({"text_config": {"_attn_implementation_internal": "some/kernel"}})


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"quant": "q8_0"}, "takes no `quant`"),
        ({"dtype": "int8"}, "no dtype 'int8'"),
        ({"options": {"dtype": "auto"}}, "Keep one"),
        ({"options": {"use_safetensors": False}}, "never loaded"),
        ({"options": {"atn_implementation": "eager"}}, "rejects.*atn_implementation"),
        ({"options": {"attn_implementation": "quick"}}, "rejects.*quick"),
        ({"device": "cuda", "gpus": 999}, "without CUDA|needs 999"),
    ],
)
def test_wrong_settings_are_refused_with_the_fix(settings, words, tmp_path):
    with pytest.raises(Refused, match=words):
        load_canary("llama", tmp_path, **settings)


def test_a_device_map_without_accelerate_says_what_to_install(tmp_path, monkeypatch):
    monkeypatch.setattr(loader, "find_spec", lambda _: None)
    with pytest.raises(Refused, match="pip install accelerate"):
        load_canary("llama", tmp_path, options={"device_map": "auto"})


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"model_type": "llama99"}, "no causal language model of type 'llama99'"),
        ({"model_type": "vit"}, "no causal language model of type 'vit'"),
        ({"future_switch": True}, "does not know future_switch"),
        ({"rope_scaling": {"rope_type": "spiral"}}, "RoPE type 'spiral'"),
        ({"rope_scaling": {"rope_type": "linear", "factor": 2.0, "twist": 1}}, "rope_scaling.twist"),
    ],
)
def test_a_canary_that_this_version_does_not_know_is_skipped(changes, words, tmp_path):
    with pytest.raises(Unsupported, match=words):
        load(edited(tmp_path, **changes), "canary:llama")


def test_a_real_model_may_have_keys_that_nothing_reads(tmp_path):
    assert load(edited(tmp_path, trained_by="someone")).precision == "float32"


@pytest.mark.parametrize("name", ["mamba", "gemma2-softcap", "gpt-oss"])
def test_an_attention_that_the_architecture_lacks_is_skipped(name, tmp_path):
    with pytest.raises(Unsupported, match="does not support"):
        score(load_canary(name, tmp_path, options={"attn_implementation": "sdpa"}), "prefill", [[5]])


def test_software_and_hardware_are_as_this_process_sees_them(monkeypatch):
    engine = engines.start(Target("transformers"))
    software = engine.software()
    assert (software["engine_version"], software["torch"]) == (transformers.__version__, torch.__version__)
    assert "blas" in software
    monkeypatch.delenv("MKL_ENABLE_INSTRUCTIONS", raising=False)
    plain = engine.hardware()
    assert torch.backends.cpu.get_cpu_capability() in plain
    monkeypatch.setenv("MKL_ENABLE_INSTRUCTIONS", "sse4_2")
    assert "MKL_ENABLE_INSTRUCTIONS=SSE4_2" in engine.hardware() != plain


def test_to_numpy_keeps_every_bfloat16_pattern_and_shares_memory():
    bits = torch.arange(-(1 << 15), 1 << 15).to(torch.int16)
    values = torch_facts.to_numpy(bits.view(torch.bfloat16))
    assert values.dtype == "uint16"
    assert values.tobytes() == bits.numpy().tobytes()
    assert values.ctypes.data == bits.data_ptr()


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_cuda_agrees_with_the_cpu(tmp_path):
    prompts = canaries.prompts("llama")
    expected = score(load_canary("llama", tmp_path), "prefill", prompts)
    scorer = load(tmp_path, device="cuda", gpus=1)
    assert scorer.settings["tf32"] == "False"
    for path in ("prefill", "decode", "chunked", "batched", "generate", "repeat"):
        assert gap(score(scorer, path, prompts), expected) < 1e-3
