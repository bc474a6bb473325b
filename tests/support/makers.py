"""Tiny checkpoints that each format's own library has quantised, with the weights that it reads back.

Run `python -m tests.support.makers FOLDER [NAME]...` where `PACKAGES` are installed. It prints how far the
farm's weights are from the maker's, as a share of a matrix's peak.
"""

import importlib
import json
import sys
import types
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import torch
from safetensors.torch import load_file

from farm_workers import canaries
from farm_workers.checkpoints import open_checkpoint
from tests.support.quantised_models import quantised, rewrite
from tests.support.tiny_models import write_model

#: Without their own requirements, some of which contradict the farm's.
PACKAGES = (
    *("compressed-tensors==0.21.0", "bitsandbytes==0.51.0", "nvidia-modelopt==0.49.0"),
    *("auto-gptq==0.7.1", "autoawq==0.2.7.post3", "accelerate", "loguru", "omegaconf", "pulp<4"),
    *("antlr4-python3-runtime==4.9.3", "nvidia-ml-py"),
)
_IDS = torch.arange(5, 69)[None]


def _network(folder, **options):
    from transformers import AutoModelForCausalLM

    write_model(canaries.config("llama-wide"), folder / "plain")
    return AutoModelForCausalLM.from_pretrained(folder / "plain", dtype=torch.float32, **options)


def _layers(network):
    return {name: module for name, module in network.named_modules() if name.endswith("_proj")}


def _multiplies_by(layer, inputs, dtype=torch.float32):
    return layer(torch.eye(inputs, dtype=dtype)).T


def _module_alone(name):
    """These packages no longer import as a whole, but the modules that pack and unpack do."""
    top = name.partition(".")[0]
    if top not in sys.modules:
        places = find_spec(top).submodule_search_locations
        sys.modules[top] = types.ModuleType(top)
        sys.modules[top].__path__ = list(places)
    return importlib.import_module(name)


def _by_layer(folder, settings, quantise):
    """`quantise` gives a matrix's stored tensors, and what the maker reads from them."""
    write_model(canaries.config("llama-wide"), folder)
    return {name: each for name, each in rewrite(folder, settings, quantise).items() if "_proj" in name}


def compressed_tensors(folder, scheme, cache=None):
    from compressed_tensors import ModelCompressor
    from compressed_tensors import quantization as library
    from compressed_tensors.quantization.utils import calculate_qparams, generate_gparam

    network, meant = _network(folder), {}
    config = library.QuantizationConfig(
        config_groups={scheme: ["Linear"]}, ignore=["lm_head"], kv_cache_scheme=cache
    )
    library.apply_quantization_config(network, config)
    for name, parameter in network.named_parameters():
        if name.endswith(("input_scale", "k_scale", "v_scale", "input_global_scale")):
            parameter.data.fill_(100.0 if "global" in name else 0.05)
    for name, layer in _layers(network).items():
        how, weight = layer.quantization_scheme.weights, layer.weight.data
        rows, columns = layer.weight_scale.shape if layer.weight_scale.ndim == 2 else (1, 1)
        blocks = weight.unflatten(1, (columns, -1)).unflatten(0, (rows, -1))
        if (whole := getattr(layer, "weight_global_scale", None)) is not None:
            whole.data.copy_(generate_gparam(weight.min(), weight.max()))
        scale, zero = calculate_qparams(blocks.amin((1, 3)), blocks.amax((1, 3)), how, whole)
        layer.weight_scale.data = scale.reshape(layer.weight_scale.shape).to(layer.weight_scale.dtype)
        if how.type == "int":
            layer.weight_scale.data = layer.weight_scale.bfloat16().float()
        if not how.symmetric:
            layer.weight_zero_point.data = zero
        meant[f"{name}.weight"] = library.fake_quantize(
            weight, layer.weight_scale, None if how.symmetric else zero, how, global_scale=whole
        )
    compressor = ModelCompressor.from_pretrained_model(network)
    compressor.compress_model(network)
    if how.type == "int":
        # Published checkpoints have their scales in 16 bits.
        for layer in _layers(network).values():
            layer.weight_scale.data = layer.weight_scale.bfloat16()
    network.save_pretrained(folder)
    compressor.update_config(folder)
    return meant


def bitsandbytes(folder, **settings):
    from transformers import BitsAndBytesConfig

    network = _network(folder, quantization_config=BitsAndBytesConfig(**settings), device_map="cpu")
    network.save_pretrained(folder)
    # Outside training, some CPUs get a kernel that multiplies in bfloat16.
    network.train()
    return {
        f"{name}.weight": _multiplies_by(each, each.in_features) for name, each in _layers(network).items()
    }


def modelopt(folder, recipe):
    import modelopt.torch.quantization as library
    from modelopt.torch.export import export_hf_checkpoint

    network = library.quantize(_network(folder), getattr(library, recipe), lambda network: network(_IDS))
    meant = {f"{name}.weight": each.weight_quantizer(each.weight) for name, each in _layers(network).items()}
    export_hf_checkpoint(network, export_dir=folder)
    return meant


def modelopt_nvfp4(folder):
    """Its whole-model quantiser needs a GPU for this format. Its class of tensor does not."""
    from modelopt.torch.quantization.qtensor import NVFP4QTensor

    def quantise(weight):
        packed, scale, whole = NVFP4QTensor.quantize(weight, 16)
        parts = {"weight": packed._quantized_data, "weight_scale": scale, "weight_scale_2": whole}
        read = packed.dequantize(torch.float32, scale=scale, double_scale=whole, block_sizes={-1: 16})
        return parts | {"input_scale": torch.tensor(0.01)}, read

    return _by_layer(folder, {"quant_method": "modelopt", "quant_algo": "NVFP4"}, quantise)


def modelopt_mx(folder, bits):
    from modelopt.torch.quantization.qtensor import MXFP4QTensor, MXFP8QTensor

    def quantise(weight):
        packed, scale = MXFP8QTensor.quantize(weight) if bits == 8 else MXFP4QTensor.quantize(weight, 32)
        read = packed.dequantize(torch.float32, scale=scale, block_sizes={-1: 32})
        return {"weight": packed._quantized_data, "weight_scale": scale.reshape(len(weight), -1)}, read

    return _by_layer(folder, {"quant_method": "modelopt", "quant_algo": f"MXFP{bits}"}, quantise)


def _fitted(weight, bits, groups):
    """A layer whose weights lie on a grid for each group, with the scales and the zeros of those grids."""
    low, high = (
        torch.stack([pick(weight[:, groups == group], 1) for group in groups.unique()], 1)
        for pick in (torch.amin, torch.amax)
    )
    scales = ((high - low) / (2**bits - 1)).half().float()
    zeros = (-low / scales).round().clamp(1, 2**bits - 1)
    steps = (weight / scales[:, groups] + zeros[:, groups]).round().clamp(0, 2**bits - 1)
    layer = torch.nn.Linear(*weight.shape[::-1], bias=False)
    layer.weight.data = (steps - zeros[:, groups]) * scales[:, groups]
    return layer, scales, zeros


def gptq(folder, bits, desc_act):
    library = _module_alone("auto_gptq.nn_modules.qlinear.qlinear_cuda")

    def quantise(weight):
        outputs, inputs = weight.shape
        groups = (torch.randperm(inputs) if desc_act else torch.arange(inputs)) // 128
        layer = library.QuantLinear(bits, 128, inputs, outputs, False, weight_dtype=torch.float32)
        layer.pack(*_fitted(weight, bits, groups), groups.int())
        return layer.state_dict(), _multiplies_by(layer, inputs)

    settings = {"quant_method": "gptq", "bits": bits, "group_size": 128, "desc_act": desc_act, "sym": False}
    return _by_layer(folder, settings, quantise)


def awq(folder):
    library = _module_alone("awq.modules.linear.gemm")

    def quantise(weight):
        layer, scales, zeros = _fitted(weight, 4, torch.arange(weight.shape[1]) // 128)
        packed = library.WQLinear_GEMM.from_linear(layer, 4, 128, False, scales.T, zeros.T)
        return packed.state_dict(), library.dequantize_gemm(
            packed.qweight, packed.qzeros, packed.scales, 4, 128
        ).T

    settings = {"quant_method": "awq", "bits": 4, "group_size": 128, "zero_point": True, "version": "gemm"}
    return _by_layer(folder, settings, quantise)


def fp8_tensors(folder):
    def quantise(weight):
        scale = weight.abs().max() / 448
        return {"weight": (weight / scale).to(torch.float8_e4m3fn), "weight_scale_inv": scale}, weight

    _by_layer(folder, {"quant_method": "fp8", "weight_block_size": None}, quantise)
    return _as_transformers_reads(folder)


def fp8_blocks(folder):
    quantised(folder, "fp8-blocks")
    return _as_transformers_reads(folder)


def _as_transformers_reads(folder):
    from transformers import AutoModelForCausalLM

    network = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    return {f"{name}.weight": layer.weight for name, layer in _layers(network).items()}


def mxfp4(folder):
    from transformers import AutoModelForCausalLM

    quantised(folder, "mxfp4")
    network = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    return {name: each for name, each in network.named_parameters() if name.endswith("_proj")}


class _ModelOptLinear(torch.nn.Module):
    def __init__(self, parts, dtype):
        super().__init__()
        self._parts, self._dtype = parts, dtype

    def forward(self, inputs):
        from modelopt.torch.quantization.qtensor import NVFP4QTensor
        from modelopt.torch.quantization.tensor_quant import fp8_eager

        def read(packed, scale, whole):
            return packed.dequantize(self._dtype, scale=scale, double_scale=whole, block_sizes={-1: 16})

        weight, scale, step = (self._parts[key] for key in ("weight", "weight_scale", "input_scale"))
        if weight.dtype != torch.uint8:
            return fp8_eager(inputs, 448 * step) @ (weight.float() * scale).to(self._dtype).T
        packed = NVFP4QTensor((len(weight), inputs.shape[-1]), self._dtype, weight)
        rounded = read(*NVFP4QTensor.quantize(inputs, 16, weights_scaling_factor_2=step))
        return rounded @ read(packed, scale, self._parts["weight_scale_2"]).T


def lend_layers():
    """No engine runs ModelOpt or scattered GPTQ on a CPU, so transformers is given their makers' layers."""
    import transformers

    from farm_workers.engines import transformers as adapter

    def load(model, target):
        config, dtype = transformers.AutoConfig.from_pretrained(model.folder), getattr(torch, target.dtype)
        settings = vars(config).pop("quantization_config", None) or {"quant_method": "modelopt"}
        network = transformers.AutoModelForCausalLM.from_config(config, dtype=dtype).eval()
        stored = load_file(Path(model.folder, "model.safetensors"))
        for name, plain in _layers(network).items():
            keys = [key for key in stored if key.startswith(f"{name}.")]
            parts = {key.rpartition(".")[2]: stored.pop(key) for key in keys}
            layer = _ModelOptLinear(parts, dtype)
            if "qweight" in parts:
                kind = _module_alone("auto_gptq.nn_modules.qlinear.qlinear_cuda").QuantLinear
                sizes = plain.in_features, plain.out_features
                layer = kind(settings["bits"], 128, *sizes, "bias" in parts, weight_dtype=dtype)
                layer.load_state_dict(parts)
            network.set_submodule(name, layer)
        network.load_state_dict(stored, strict=False)
        network.config.quantization_config = settings
        return network

    adapter.load_network = load


_SCHEMES = ("W4A16", "W4A16_ASYM", "W8A16", "W8A8", "W4A8", "FP8", "FP8_BLOCK", "NVFP4", "MXFP4", "MXFP8")
_FOUR = {"load_in_4bit": True, "bnb_4bit_compute_dtype": torch.float32}
MAKERS = {
    **{f"compressed-tensors {each}": partial(compressed_tensors, scheme=each) for each in _SCHEMES},
    "compressed-tensors cache": partial(compressed_tensors, scheme="W4A16", cache={"type": "float"}),
    "bitsandbytes fp4": partial(bitsandbytes, **_FOUR),
    "bitsandbytes nf4": partial(bitsandbytes, **_FOUR, bnb_4bit_quant_type="nf4"),
    "bitsandbytes nested": partial(
        bitsandbytes,
        **_FOUR,
        bnb_4bit_quant_type="nf4",
        bnb_4bit_use_double_quant=True,
        bnb_4bit_quant_storage=torch.bfloat16,
    ),
    "bitsandbytes int8": partial(bitsandbytes, load_in_8bit=True),
    "modelopt fp8": partial(modelopt, recipe="FP8_DEFAULT_CFG"),
    "modelopt fp8 channels": partial(modelopt, recipe="FP8_PER_CHANNEL_PER_TOKEN_CFG"),
    "modelopt fp8 blocks": partial(modelopt, recipe="FP8_2D_BLOCKWISE_WEIGHT_ONLY_CFG"),
    "modelopt nvfp4": modelopt_nvfp4,
    **{f"modelopt mxfp{bits}": partial(modelopt_mx, bits=bits) for bits in (4, 8)},
    **{f"gptq {bits}": partial(gptq, bits=bits, desc_act=bits != 8) for bits in (2, 3, 4, 8)},
    "awq": awq,
    "fp8 tensors": fp8_tensors,
    "fp8 blocks": fp8_blocks,
    "mxfp4": mxfp4,
}


@torch.no_grad()
def distance(folder, name):
    torch.manual_seed(0)
    meant, checkpoint = MAKERS[name](folder), open_checkpoint(folder)
    assert meant and checkpoint.method
    gaps = ((checkpoint[key].read() - each).abs() / each.abs().max() for key, each in meant.items())
    # ModelOpt's export and its simulation break a few ties in different ways.
    return max(float(gap.quantile(0.9999)) for gap in gaps)


if __name__ == "__main__":
    print(json.dumps({name: distance(Path(sys.argv[1], name), name) for name in sys.argv[2:] or MAKERS}))
