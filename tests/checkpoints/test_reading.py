"""A quantised checkpoint is read as the weights that it stands for, or refused."""

import json
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file, save_file

from farm.models.folder import inspect, read_config
from farm_workers.activations import FLOAT4, FLOAT8, Rounding
from farm_workers.canaries import zoo
from farm_workers.checkpoints import open_checkpoint
from farm_workers.checkpoints.formats import input_bits, quantisation_of
from farm_workers.checkpoints.headers import OF_A_QUANTISER
from farm_workers.interface import Unsupported
from tests.support.gguf_models import tiny
from tests.support.quantised_models import FORMATS, quantised

WITHOUT_LIBRARY = [kind for kind, (settings, _) in FORMATS.items() if "config_groups" not in settings]
UP = "model.layers.1.mlp.up_proj"


def change(folder, tensors=(), **settings):
    """A tensor that is None is removed."""
    stored = {name: each.clone() for name, each in load_file(folder / "model.safetensors").items()}
    stored = {name: each for name, each in (stored | dict(tensors)).items() if each is not None}
    save_file(stored, folder / "model.safetensors")
    config = json.loads((folder / "config.json").read_text())
    config["quantization_config"] = config.get("quantization_config", {}) | settings
    (folder / "config.json").write_text(json.dumps(config))


@pytest.mark.parametrize("kind", FORMATS)
def test_each_format_is_planned_and_read_as_the_weights_that_it_stands_for(tmp_path, kind):
    meant = quantised(tmp_path, kind)
    assert inspect(tmp_path).parameters == pytest.approx(sum(map(torch.numel, meant.values())), rel=0.005)
    if kind not in WITHOUT_LIBRARY:
        return
    checkpoint = open_checkpoint(tmp_path)
    assert inspect(tmp_path).quantisation == checkpoint.method
    assert "quantization_config" not in checkpoint.config
    assert {name for name in checkpoint.keys() ^ meant.keys() if not name.endswith(".bias")} == set()
    for name, weight in meant.items():
        assert (checkpoint[name].shape, checkpoint[name].dtype) == (weight.shape, torch.float32)
        assert torch.equal(checkpoint[name].read(), weight), name
        for rows in (1, slice(1, 3), [2, 0]):
            assert torch.equal(checkpoint[name].read(rows), weight[rows])


def test_a_plain_checkpoint_is_read_from_the_files_that_its_index_names(tmp_path):
    weights = load_file(tiny(tmp_path) / "model.safetensors")
    (tmp_path / "model.safetensors").rename(tmp_path / "shard.safetensors")
    save_file({"lm_head.weight": torch.zeros(1)}, tmp_path / "stale.safetensors")
    index = {"weight_map": dict.fromkeys(weights, "shard.safetensors")}
    (tmp_path / "model.safetensors.index.json").write_text(json.dumps(index))
    checkpoint = open_checkpoint(tmp_path)
    assert (checkpoint.method, checkpoint.roundings, set(checkpoint)) == (None, {}, set(weights))
    assert all(torch.equal(checkpoint[name].read(), each) for name, each in weights.items())


def test_released_formats_still_multiply_in_the_type_of_their_scales(tmp_path):
    """Stored references were computed so. Blocks at an edge may be cut short."""
    quantised(tmp_path, "fp8-blocks")
    steps, scales = torch.full((130, 200), 1.125), torch.tensor([[0.7, 0.3], [0.9, 0.11]]).bfloat16()
    change(tmp_path, {f"{UP}.weight": steps.to(torch.float8_e4m3fn), f"{UP}.weight_scale_inv": scales})
    corners = open_checkpoint(tmp_path)[f"{UP}.weight"].read()[127:129, 127:129]
    assert torch.equal(corners, (1.125 * scales).float())
    assert not torch.equal(corners, 1.125 * scales.float())


def test_a_stack_of_experts_has_its_scales_named_after_it(tmp_path):
    quantised(tmp_path, "fp8-blocks")
    steps, scales = torch.ones(3, 256, 128).to(torch.float8_e4m3fn), torch.arange(6.0).reshape(3, 2, 1)
    change(tmp_path, {"experts.down_proj": steps, "experts.down_proj_scale_inv": scales})
    checkpoint = open_checkpoint(tmp_path)
    assert torch.equal(checkpoint["experts.down_proj"].read()[:, ::128, :1], scales)
    assert checkpoint.roundings["experts.down_proj"] == Rounding(FLOAT8, 128)


def test_gptqmodel_lets_a_zero_of_0_borrow_from_its_neighbour(tmp_path):
    meant = quantised(tmp_path, "gptq-v2")[f"{UP}.weight"]
    zeros = load_file(tmp_path / "model.safetensors")[f"{UP}.qzeros"] & ~15
    change(tmp_path, {f"{UP}.qzeros": zeros})
    second = open_checkpoint(tmp_path)[f"{UP}.weight"].read()
    assert not torch.equal(second, meant)
    meta = {"quantizer": ["gptqmodel:7.7.0"]}
    change(tmp_path, {f"{UP}.qzeros": zeros - 0x11111111}, checkpoint_format="gptq", meta=meta)
    assert torch.equal(open_checkpoint(tmp_path)[f"{UP}.weight"].read(), second)


@pytest.mark.parametrize(
    ("kind", "rounding"),
    [
        ("modelopt-fp8", Rounding(FLOAT8, scale=float(torch.tensor(0.05)))),
        ("fp8-blocks", Rounding(FLOAT8, 128)),
        ("nvfp4", Rounding(FLOAT4, 16, float(torch.tensor(0.01)), FLOAT8)),
        ("gptq", None),
    ],
)
def test_only_quantised_layers_round_their_inputs(tmp_path, kind, rounding):
    quantised(tmp_path, kind)
    change(tmp_path, {"model.layers.0.self_attn.k_proj.k_scale": torch.tensor(1.0)})
    checkpoint = open_checkpoint(tmp_path)
    bits = input_bits(quantisation_of(read_config(tmp_path), tmp_path))
    assert bits == (rounding and (4 if kind == "nvfp4" else 8))
    assert (checkpoint.roundings.get(UP), checkpoint.roundings.get("lm_head")) == (rounding, None)
    assert not any(name.endswith("k_scale") for name in checkpoint)


@pytest.mark.parametrize(("preset", "bits"), [("W8A8", 8), ("FP8", 8), ("W4A16", None)])
def test_a_scheme_that_is_only_named_may_round_its_inputs(preset, bits):
    assert input_bits({"quant_method": "compressed-tensors", "config_groups": {preset: ["Linear"]}}) == bits


def test_modelopt_may_give_each_layer_its_own_algorithm(tmp_path):
    quantised(tmp_path, "nvfp4")
    layers = {"model.layers.0": {"quant_algo": "NVFP4"}, "model.layers.1": {"quant_algo": "W4A16_NVFP4"}}
    change(tmp_path, quant_method="fp8", quant_algo="MIXED_PRECISION", quantized_layers=layers)
    assert {name.split(".")[2] for name in open_checkpoint(tmp_path).roundings} == {"0"}


@pytest.mark.parametrize(
    ("kind", "tensors", "settings", "words"),
    [
        ("fp8", {}, {"quant_method": "quark"}, "quant_method is 'quark'"),
        ("fp8", {}, {"quant_method": None}, "quant_method is 'unnamed'"),
        ("fp8", {}, {"weight_scale_semantics": "inverse"}, "fp8 with weight_scale_semantics"),
        ("fp8", {f"{UP}.weight_scale": None}, {}, f"unscaled .*{UP}.weight"),
        ("fp8", {f"{UP}.weight_zero_point": torch.ones(1)}, {}, f"{UP}.weight_zero_point"),
        ("fp8", {f"{UP}.weight": torch.ones(768, 256)}, {}, f"{UP}.weight_scale"),
        ("fp8", {f"{UP}.weight_scale": torch.ones(3)}, {}, "which of its 768 rows"),
        ("fp8-blocks", {}, {"weight_block_size": [64, 128]}, "does not fit"),
        ("nvfp4", {f"{UP}.pre_quant_scale": torch.ones(256)}, {}, "pre_quant_scale"),
        ("nvfp4", {f"{UP}.weight_scale_2": None}, {}, f"lacks {UP}.weight_scale_2"),
        ("nvfp4", {}, {"quant_algo": "W4A16_AWQ"}, "modelopt with quant_algo W4A16_AWQ"),
        ("nvfp4", {}, {"quantized_layers": {UP: {"quant_algo": "INT4_AWQ"}}}, "quant_algo is 'INT4_AWQ'"),
        ("gptq", {f"{UP}.g_idx": None}, {}, f"lacks {UP}.g_idx"),
        ("gptq", {}, {"checkpoint_format": "marlin"}, "gptq stored as marlin"),
        ("gptq", {}, {"bits": 8}, "not packed in 8 bits"),
        ("gptq", {}, {"quant_method": "fp8"}, "unused"),
        ("awq", {}, {"version": "gemv"}, "gemv"),
        ("w8a8", {}, {"transform_config": {"config_groups": {"v": {}}}}, "with a transform_config"),
        ("w8a8", {}, {"format": "dense"}, "saved uncompressed"),
    ],
)
def test_what_is_not_understood_is_refused(tmp_path, kind, tensors, settings, words):
    quantised(tmp_path, kind)
    change(tmp_path, tensors, **settings)
    with pytest.raises(Unsupported, match=words):
        for tensor in open_checkpoint(tmp_path).values():
            tensor.read()


def test_no_tensor_of_any_plain_architecture_is_taken_for_a_quantisers():
    recipes = [recipe for variants in zoo.shipped().recipes.values() for recipe in variants.values()]
    assert not [
        name for name in {t[0] for each in recipes for t in each["tensors"]} if OF_A_QUANTISER.search(name)
    ]
    assert not any(quantisation_of(each["config"], Path("nowhere")) for each in recipes)


def test_scales_that_no_file_describes_are_refused(tmp_path):
    quantised(tmp_path, "modelopt-fp8")
    (tmp_path / "hf_quant_config.json").unlink()
    assert inspect(tmp_path).quantisation == "unnamed"
    with pytest.raises(Unsupported, match="unused or unscaled"):
        open_checkpoint(tmp_path)


@pytest.mark.parametrize(
    ("config", "method"),
    [
        ({"text_config": {"quantization_config": {"quant_method": "awq"}}}, "awq"),
        (
            {"quantization_config": {"quant_method": "awq"}, "text_config": {"quantization_config": None}},
            "awq",
        ),
        ({"compression_config": {"quant_method": "compressed-tensors"}}, "compressed-tensors"),
        ({"quantization_config": {"load_in_4bit": True}}, "bitsandbytes"),
        ({"quantization_config": {"quant_algo": "FP8"}}, "modelopt"),
        ({"quantization_config": {}}, None),
    ],
)
def test_each_way_of_naming_a_method(tmp_path, config, method):
    assert (quantisation_of(config, tmp_path) or {}).get("quant_method") == method
