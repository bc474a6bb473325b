"""Loads a model with `from_pretrained`, refuses one that loads wrongly, and keeps its state as loaded."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch
import transformers

from farm_workers import torch_facts
from farm_workers.checkpoints import Checkpoint
from farm_workers.checkpoints.leftovers import refuse_untied, refuse_unused
from farm_workers.checkpoints.tensors import first_few
from farm_workers.devices import CPU
from farm_workers.engines import not_installed
from farm_workers.engines.transformers.from_gguf import reading_gguf
from farm_workers.engines.transformers.hub_kernels import GATE
from farm_workers.engines.transformers.reference import merge_adapter
from farm_workers.engines.transformers.rounded_inputs import round_activations
from farm_workers.engines.transformers.support import (
    auto_classes,
    release,
    require_architecture,
    require_switches,
)
from farm_workers.interface import OWN_LOADING, WHOLE_PARAMETERS, Model, Refused, Target, Unsupported
from farm_workers.model_files import read_json
from farm_workers.traced_gguf import checkpoint_of

_DTYPES = ("float64", "float32", "float16", "bfloat16")
_OWN_CODE = ("AutoModelForCausalLM", "AutoModelForImageTextToText")
_WRONG_WEIGHTS = "the weights do not fit config.json"


def load_network(model: Model, target: Target) -> Any:
    """The model's torch module, on the target's device."""
    config = read_json(Path(model.folder, "config.json"))
    if not target.options.get("trust_remote_code"):
        require_architecture(config)
        _refuse_hub_kernels(config)
    if model.name.startswith("canary:"):
        require_switches(config)
    is_mapped = _is_reference(model)
    own = sorted(target.options.keys() & OWN_LOADING)
    if is_mapped and own and (model.traced_gguf or checkpoint_of(model).method):
        raise Refused(
            f"remove the reference's `options.{own[0]}`, with which it cannot dequantise a checkpoint"
        )
    with GATE.loading(target.options):
        return (_load_mapped if is_mapped and not own else _load)(model, config, target)


def _is_reference(model: Model) -> bool:
    """Whether it is a reference or a twin on a checkpoint's weights."""
    return (model.for_reference or model.dequantise) and not model.gguf


def _load_mapped(model: Model, config: Mapping[str, Any], target: Target) -> Any:
    from farm_workers.engines.transformers.mapped import settle, taking_weights_from

    folder = Path(model.folder)
    if target.device != CPU:
        torch_facts.require_gpus(target.device, target.gpus)
    arguments = _arguments(replace(target, device=CPU), config, model)
    if not model.traced_gguf:
        _refuse_pickles(folder, config)
    checkpoint = checkpoint_of(model)
    with taking_weights_from(checkpoint):
        network, report = _from_pretrained(_auto_class(config, arguments), folder, arguments)
    _refuse_wrong_weights(report)
    _refuse_leftovers(network, report, checkpoint)
    sources = settle(network, checkpoint, torch_facts.torch_device(target.device))
    stacks = (each for each in network.parameters() if each.ndim == 3)
    if _can_choose_experts(config) and any(each.numel() > WHOLE_PARAMETERS for each in stacks):
        # The default kernel would read all of a layer's experts at once.
        network.set_experts_implementation("eager")
    if model.rounds_activations:
        round_activations(network, checkpoint.roundings, sources)
    return network


def _load(model: Model, config: Mapping[str, Any], target: Target) -> Any:
    folder, arguments = Path(model.folder), _arguments(target, config, model)
    if model.gguf:
        with reading_gguf():
            file = Path(model.gguf)
            network, report = _from_pretrained(
                transformers.AutoModelForCausalLM, file.parent, arguments | {"gguf_file": file.name}
            )
    else:
        _refuse_pickles(folder, config)
        network, report = _from_pretrained(_auto_class(config, arguments), folder, arguments)
    _refuse_wrong_weights(report)
    if _is_reference(model):
        _refuse_leftovers(network, report, checkpoint_of(model))
    device = torch_facts.torch_device(target.device)
    if "device_map" not in arguments:
        return _moved(network, device) if target.device != CPU else network
    if not any(each.device.type == device for each in network.parameters()):
        raise Refused(f"the target has `device: {target.device}`, but its `device_map` puts no weights there")
    offloaded = {"cpu", "disk"} & set(getattr(network, "hf_device_map", {}).values())
    if offloaded and "device_map" not in target.options:
        raise Refused(f"the model does not fit in {max(target.gpus, 1)} GPU(s). Raise the target's `gpus`")
    return network


def _refuse_wrong_weights(report: Mapping[str, Any]) -> None:
    for kind in ("missing", "mismatched"):
        if names := sorted(key if isinstance(key, str) else key[0] for key in report[f"{kind}_keys"]):
            raise Refused(
                f"{_WRONG_WEIGHTS}: {len(names)} {kind}, which transformers would fill with random "
                f"numbers ({first_few(names)})"
            )


def _refuse_leftovers(network: Any, report: Mapping[str, Any], checkpoint: Checkpoint) -> None:
    """A target may ignore a tensor, since that is a fault for its runs to show."""
    recomputed = dict(network.named_buffers(remove_duplicate=False))
    refuse_unused(checkpoint, (name for name in report["unexpected_keys"] if name not in recomputed))
    # Later releases keep a stored head apart if it differs from the embeddings.
    if release() < (5,):
        head = getattr(network.get_output_embeddings(), "weight", None)
        tied = [name for name, each in network.named_parameters(remove_duplicate=False) if each is head]
        if tied[1:]:
            refuse_untied(checkpoint, tied[-1], tied[0])


def apply_adapter(network: Any, model: Model) -> Any:
    """Changes `network` in place. Returns peft's wrapper of it, if peft did the work."""
    if model.adapter is None:
        return None
    if model.for_reference:
        return merge_adapter(network, Path(model.adapter))
    try:
        from peft import PeftModel
    except ModuleNotFoundError as error:
        raise not_installed(error, "peft") from error
    return PeftModel.from_pretrained(network, model.adapter)


def _moved(network: Any, device: str) -> Any:
    network = network.to(device)
    # transformers chose hub kernels for the device that it loaded on, and `to` does not choose again.
    if getattr(network, "use_kernels", False) and hasattr(network, "set_use_kernels"):
        network.set_use_kernels(True, getattr(network, "kernel_config", None))
    return network


def _arguments(target: Target, config: Mapping[str, Any], model: Model) -> dict[str, Any]:
    if target.quant:
        raise Refused(
            "transformers takes no `quant`. Name a quantised checkpoint, or set `options.quantization_config`"
        )
    for fixed in ("use_safetensors", "weights_only"):
        if not target.options.get(fixed, True):
            raise Refused(f"remove `options.{fixed}`: pickled weights can run code, and are never loaded")
    if "gguf_file" in target.options:
        raise Refused("`options.gguf_file` is the farm's to set. Give the target `weights: gguf`")
    # Left unset, `trust_remote_code` asks a question on the terminal.
    arguments = {"trust_remote_code": False, **target.options}
    arguments.update(use_safetensors=True, output_loading_info=True)

    if target.dtype:
        if target.dtype not in _DTYPES:
            raise Refused(f"transformers has no dtype {target.dtype!r}. Use one of {', '.join(_DTYPES)}")
        if {"dtype", "torch_dtype"} & set(target.options):
            raise Refused("the target sets its dtype both in `dtype` and in `options`. Keep one")
        arguments["dtype" if release() >= (4, 56) else "torch_dtype"] = getattr(torch, target.dtype)
    # The default kernel for routed experts has no float64, and its products cannot be imitated.
    imitates = model.arithmetic or model.rounds_activations
    if (target.dtype == "float64" or imitates) and _can_choose_experts(config):
        arguments.setdefault("experts_implementation", "eager")

    if target.device != CPU:
        if torch_facts.require_gpus(target.device, target.gpus) > 1:
            arguments.setdefault("device_map", "auto")
        elif (
            find_spec("accelerate") or config.get("quantization_config") or "quantization_config" in arguments
        ):
            # Without accelerate a model can only be moved once it is loaded, which quantised weights cannot.
            arguments.setdefault("device_map", torch_facts.torch_device(target.device))
    if "device_map" in arguments and find_spec("accelerate") is None:
        raise Refused(
            "several GPUs, quantised weights on a GPU and `options.device_map` all need accelerate. "
            "Run `pip install accelerate` in the target's environment, or add it to the target's `packages`"
        )
    return arguments


def _can_choose_experts(config: Mapping[str, Any]) -> bool:
    return hasattr(transformers.PreTrainedModel, "set_experts_implementation") and routes_experts(config)


def routes_experts(config: Mapping[str, Any]) -> bool:
    """Whether a config, or one nested in it, counts experts."""
    return any(
        routes_experts(value) if isinstance(value, Mapping) else bool(value) and "expert" in str(key)
        for key, value in config.items()
        if not str(key).endswith("_implementation")
    )


def _auto_class(config: Mapping[str, Any], arguments: Mapping[str, Any]) -> Any:
    """A model that may run its own code is loaded by the class that it names."""
    named = (config.get("auto_map") or ()) if arguments["trust_remote_code"] else ()
    own = [name for name in named if name in _OWN_CODE and hasattr(transformers, name)]
    found = [*auto_classes(config.get("model_type")), *(getattr(transformers, name) for name in sorted(own))]
    return found[0] if found and _OWN_CODE[0] not in own else transformers.AutoModelForCausalLM


def _from_pretrained(auto: Any, folder: Path, arguments: Mapping[str, Any]) -> Any:
    # transformers has no exception classes for these, so its words have to tell them apart.
    try:
        return auto.from_pretrained(str(folder), **arguments)
    except (RuntimeError, TypeError, ValueError) as error:
        words = " ".join(str(error).split())
        if re.search(r"size mismatch|mismatched_sizes|Trying to set a tensor of shape|conversion of", words):
            raise Refused(f"{_WRONG_WEIGHTS}: {words}") from error
        if "attn_implementation" in arguments and re.search(r"\w+ does not support .*ttention", words):
            raise Unsupported(words.split(". ")[0]) from error
        if any(key in words for key in arguments) and not isinstance(error, RuntimeError):
            raise Refused(f"transformers rejects the target's `options`: {words}") from error
        raise


def _refuse_pickles(folder: Path, config: Mapping[str, Any]) -> None:
    """`use_safetensors` alone is not enough: an index or a config can name any file."""
    if not any(folder.glob("*.safetensors")):
        raise Refused("the model has no .safetensors weights. Pickled ones can run code, so convert them")
    named = {config.get("transformers_weights") or "model.safetensors"}
    for index in folder.glob("*.safetensors.index*.json"):
        named.discard(index.name)
        named.update(read_json(index).get("weight_map", {}).values())
    if (folder / "adapter_config.json").exists():
        named.update(file.name for file in folder.glob("adapter_model.bin"))
    if others := sorted(str(name) for name in named if not str(name).endswith(".safetensors")):
        raise Refused(f"the model's weights include {others[0]}. Pickles can run code, so convert it")


def _refuse_hub_kernels(config: Mapping[str, Any]) -> None:
    """An implementation written as `owner/name` is code that transformers downloads and imports."""
    for key, value in config.items():
        if "_implementation" in key and "/" in str(value):
            raise Refused(
                f"config.json's {key} names code on the hub, {value}. Remove it, or give the target "
                "`options: {trust_remote_code: true}`"
            )
        if isinstance(value, Mapping):
            _refuse_hub_kernels(value)


class LoadedState:
    """Every module's attributes and buffers, since a call can change some, such as RoPE's frequencies."""

    def __init__(self, network: Any, quantised: bool) -> None:
        # Quantised layers may repack their weights on first use, and must remember that they did.
        modules = [each for each in network.modules() if not (quantised and _holds_weights(each))]
        tables = [table for module in modules for table in (vars(module), module._buffers)]
        self._tables = [(table, dict(table)) for table in tables]
        tensors = {id(value): value for table in tables for value in table.values() if torch.is_tensor(value)}
        self._tensors = [(each, each.to("cpu", copy=True)) for each in tensors.values() if not each.is_meta]
        self._versions = [tensor._version for tensor, _ in self._tensors]

    def restore(self) -> None:
        for table, loaded in self._tables:
            table.clear()
            table.update(loaded)
        for place, (tensor, loaded) in enumerate(self._tensors):
            # torch counts writes in place, which saves copying large masks that never change.
            if tensor._version != self._versions[place]:
                tensor.detach().copy_(loaded)
                self._versions[place] = tensor._version


def _holds_weights(module: Any) -> bool:
    return bool(module._parameters or set(module._buffers) - module._non_persistent_buffers_set)
