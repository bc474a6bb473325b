"""`canary:llama-wide` as quantised checkpoints, written here so that no library checks its own work."""

import json

import torch
from safetensors.torch import load_file, save_file

from tests.support.gguf_models import tiny

_GROUP = 128
_FLOAT8 = torch.float8_e4m3fn


def quantised(folder, kind):
    """Returns the weights that the checkpoint stands for."""
    settings, pack = FORMATS[kind]
    tiny(folder, "llama-wide")
    stored, meant = {}, load_file(folder / "model.safetensors")
    for name, weight in list(meant.items()):
        if name.endswith("_proj.weight"):
            parts, meant[name] = pack(weight)
            stored |= {name.replace("weight", key): part.contiguous() for key, part in parts.items()}
        else:
            stored[name] = weight
    save_file(stored, folder / "model.safetensors", {"format": "pt"})
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"quantization_config": settings}))
    return meant


def _int8(weight):
    scale = (weight.abs().amax(1, keepdim=True) / 120).bfloat16().float()
    steps = (weight / scale).round()
    return {"weight": steps.to(torch.int8), "weight_scale": scale}, steps * scale


def _four_bits(weight):
    groups = weight.unflatten(1, (-1, _GROUP))
    scale = (groups.abs().amax(2, keepdim=True) / 7).bfloat16().float()
    steps = (groups / scale).round()
    return steps.flatten(1).int() + 8, scale[..., 0], (steps * scale).flatten(1)


def _nibbles(values, order=range(8)):
    eights = values.unflatten(1, (-1, 8))[..., list(order)]
    return (eights << 4 * torch.arange(8, dtype=torch.int32)).sum(2).int()


def _int4(weight):
    steps, scale, meant = _four_bits(weight)
    shape = torch.tensor(weight.shape)
    return {"weight_packed": _nibbles(steps), "weight_scale": scale, "weight_shape": shape}, meant


def _awq(weight):
    steps, scale, meant = _four_bits(weight)
    order = (0, 2, 4, 6, 1, 3, 5, 7)
    zeros = _nibbles(torch.full(scale.T.shape, 8, dtype=torch.int32), order)
    return {"qweight": _nibbles(steps.T, order), "qzeros": zeros, "scales": scale.T.half()}, meant


def _fp8(weight):
    scale = weight.abs().max() / 448
    steps = (weight / scale).to(_FLOAT8)
    parts = {"weight": steps, "weight_scale": scale, "input_scale": torch.tensor(0.05)}
    return parts, steps.float() * scale


def _fp8_blocks(weight):
    blocks = weight.unflatten(1, (-1, _GROUP)).unflatten(0, (-1, _GROUP))
    scale = blocks.abs().amax((1, 3), keepdim=True) / 448
    steps = (blocks / scale).to(_FLOAT8)
    parts = {"weight": steps.reshape(weight.shape), "weight_scale_inv": scale[:, 0, :, 0]}
    return parts, (steps.float() * scale).reshape(weight.shape)


def _compressed(form, weights, inputs=None):
    integers = {"type": "int", "symmetric": True}
    group = {
        "targets": ["Linear"],
        "weights": integers | weights,
        "input_activations": inputs and integers | inputs,
    }
    return {
        "quant_method": "compressed-tensors",
        "quantization_status": "compressed",
        "format": form,
        "ignore": ["lm_head"],
        "config_groups": {"group_0": group},
    }


_BY_TOKEN = {"num_bits": 8, "strategy": "token", "dynamic": True}
_FP8 = {"quant_method": "fp8", "activation_scheme": "dynamic"}
FORMATS = {
    "w8a8": (_compressed("int-quantized", {"num_bits": 8, "strategy": "channel"}, _BY_TOKEN), _int8),
    "w4a16": (
        _compressed("pack-quantized", {"num_bits": 4, "strategy": "group", "group_size": _GROUP}),
        _int4,
    ),
    "awq": (
        {"quant_method": "awq", "bits": 4, "group_size": _GROUP, "zero_point": True, "version": "gemm"},
        _awq,
    ),
    "fp8": (_FP8 | {"activation_scheme": "static"}, _fp8),
    "fp8-blocks": (_FP8 | {"weight_block_size": [_GROUP, _GROUP]}, _fp8_blocks),
}
