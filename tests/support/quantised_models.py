"""Canaries as quantised checkpoints, written here so that no library checks its own work."""

import json
import math
import os
import re
import shutil
from functools import partial

import torch
from safetensors.torch import load_file, save_file

from tests.support.cli import ROOT
from tests.support.gguf_models import tiny

_GROUP = 128
_FLOAT8 = torch.float8_e4m3fn
_FLOAT4 = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6])


def quantised(folder, kind, canary="llama-wide"):
    """Returns the weights that the checkpoint stands for."""
    tiny(folder, "gpt-oss" if kind == "mxfp4" else canary)
    return rewrite(folder, *FORMATS[kind])


def rewrite(folder, settings, pack):
    """`pack` gives a matrix's stored tensors, and the weights that they stand for."""
    plain = load_file(folder / "model.safetensors")
    stored, meant = {}, {name: weight.clone() for name, weight in plain.items()}
    for name, weight in list(meant.items()):
        if re.search(r"_proj$" if pack is _mxfp4 else r"(_proj|\.w\d)\.weight$", name):
            parts, meant[name] = pack(weight)
            prefix = name.removesuffix("weight")
            stored |= {prefix + key: part.contiguous() for key, part in parts.items()}
        else:
            stored[name] = weight
    save_file(stored, folder / "model.safetensors", {"format": "pt"})
    if "quantization" in settings:
        (folder / "hf_quant_config.json").write_text(json.dumps(settings))
    else:
        config = json.loads((folder / "config.json").read_text())
        (folder / "config.json").write_text(json.dumps(config | {"quantization_config": settings}))
    return {name: weight.contiguous() for name, weight in meant.items()}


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


def _scattered(weight):
    """In 4 bits with a zero for each group, whose inputs are not neighbours."""
    groups = torch.randperm(weight.shape[1], generator=torch.Generator().manual_seed(0)) // _GROUP
    members = weight[:, groups.argsort()].unflatten(1, (-1, _GROUP))
    scale = ((members.amax(2) - members.amin(2)) / 15).bfloat16().float()
    zeros = (-members.amin(2) / scale).round().int()
    steps = ((weight / scale[:, groups]).round().int() + zeros[:, groups]).clamp(0, 15)
    return groups.int(), steps, zeros, scale, (steps - zeros[:, groups]) * scale[:, groups]


def _gptq(offset, weight):
    groups, steps, zeros, scale, meant = _scattered(weight)
    parts = {"qweight": _nibbles(steps).T, "qzeros": _nibbles(zeros.T - offset), "scales": scale.T.half()}
    return parts | {"g_idx": groups, "bias": torch.zeros(len(weight))}, meant


def _gptq_in_order(weight):
    steps, scale, meant = _four_bits(weight)
    zeros = _nibbles(torch.full(scale.T.shape, 7, dtype=torch.int32))
    return {"qweight": _nibbles(steps).T, "qzeros": zeros, "scales": scale.T.half()}, meant


def _int4_scattered(weight):
    groups, steps, zeros, scale, meant = _scattered(weight)
    parts = {"packed": _nibbles(steps), "zero_point": _nibbles(zeros.T).T, "scale": scale, "g_idx": groups}
    return {
        f"weight_{key}": each for key, each in (parts | {"shape": torch.tensor(weight.shape)}).items()
    }, meant


def _coded(blocks, scale, table=_FLOAT4):
    """Each value's nearest code, two to a byte with the first lowest, and what the codes stand for."""
    codes = ((blocks / scale)[..., None] - table).abs().argmin(-1)
    return (codes[..., ::2] | codes[..., 1::2] << 4).to(torch.uint8), (table[codes] * scale).flatten(-2)


def _nvfp4(weight):
    blocks, whole = weight.unflatten(1, (-1, 16)), weight.abs().max() / (6 * 448)
    scale = (blocks.abs().amax(2, keepdim=True) / 6 / whole).to(_FLOAT8)
    pairs, meant = _coded(blocks, scale.float() * whole)
    parts = {"weight": pairs.flatten(1), "weight_scale": scale[..., 0], "weight_scale_2": whole}
    return parts | {"input_scale": torch.tensor(0.01)}, meant


def _in_powers_of_two(weight):
    blocks = weight.unflatten(-1, (-1, 32))
    exponents = (blocks.abs().amax(-1, keepdim=True) / 6).log2().ceil()
    return *_coded(blocks, exponents.exp2()), (exponents[..., 0] + 127).to(torch.uint8)


def _mxfp4(stack):
    pairs, meant, exponents = _in_powers_of_two(stack.mT)
    return {"_blocks": pairs, "_scales": exponents}, meant.mT


def _fp4_as_deepseek(weight):
    pairs, meant, exponents = _in_powers_of_two(weight)
    return {"weight": pairs.flatten(1).view(torch.int8), "scale": exponents.view(torch.float8_e8m0fnu)}, meant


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
_SCATTERED = {
    "num_bits": 4,
    "strategy": "group",
    "group_size": _GROUP,
    "actorder": "group",
    "symmetric": False,
}
_GPTQ = {"quant_method": "gptq", "bits": 4, "group_size": _GROUP, "desc_act": True, "sym": False}
FORMATS = {
    "w4a16-scattered": (_compressed("pack-quantized", _SCATTERED), _int4_scattered),
    "gptq": (_GPTQ, partial(_gptq, 1)),
    "gptq-in-order": (_GPTQ | {"desc_act": False, "sym": True}, _gptq_in_order),
    "gptq-v2": (_GPTQ | {"checkpoint_format": "gptq_v2"}, partial(_gptq, 0)),
    "modelopt-fp8": ({"quantization": {"quant_algo": "FP8", "exclude_modules": ["lm_head"]}}, _fp8),
    "nvfp4": ({"quant_method": "modelopt", "quant_algo": "NVFP4"}, _nvfp4),
    "mxfp4": ({"quant_method": "mxfp4"}, _mxfp4),
    "fp8-with-fp4": (_FP8 | {"weight_block_size": [_GROUP, _GROUP]}, _fp4_as_deepseek),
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


_SCALE = r"[._](weight_scale(_inv)?|scales?|SCB|weight\.absmax)$"
_MISREADING = """
import dataclasses
from farm_workers.engines.{engine} import ENGINE
load = ENGINE.load
ENGINE.load = lambda self, model: load(self, dataclasses.replace(model, folder=model.folder + "-wrong"))
"""


def write_with_wrong_scale(folder, factor, matrices=r"layers\.1\..*(down_proj|w2)"):
    """A copy beside `folder`, in which these matrices have scales that are too large."""
    wrong = shutil.copytree(folder, f"{folder}-wrong", dirs_exist_ok=True)
    stored = {name: each.clone() for name, each in load_file(folder / "model.safetensors").items()}
    names = [name for name in stored if re.search(matrices + _SCALE, name)]
    assert names
    for name in names:
        # Where the scales are quantised too, change what those are read with.
        if f"{name}_2" in stored:
            stored[f"{name}_2"] *= factor
        elif (whole := name.replace("weight_scale", "weight_global_scale")) in stored and whole != name:
            stored[whole] /= factor
        elif (nested := name.replace("absmax", "nested_absmax")) in stored and nested != name:
            stored[nested] *= factor
        elif stored[name].element_size() == 1:
            stored[name].view(torch.uint8).add_(math.ceil(math.log2(factor)))
        else:
            stored[name] *= factor
    save_file(stored, f"{wrong}/model.safetensors", {"format": "pt"})


def honest_and_wrong(root, target, startup=""):
    """The second's engine reads those copies, as if it misread the scales. Both first run `startup`."""
    for suffix, code in (("", startup), ("-wrong", startup + _MISREADING.format(engine=target["engine"]))):
        (folder := root / f"startup-{target['name']}{suffix}").mkdir(exist_ok=True)
        (folder / "sitecustomize.py").write_text(code)
        search = (folder, ROOT, ROOT / "workers", *filter(None, [target.get("env", {}).get("PYTHONPATH")]))
        yield target | {
            "name": target["name"] + suffix,
            "env": {"PYTHONPATH": os.pathsep.join(map(str, search))},
        }
