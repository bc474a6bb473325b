"""Loads a reference from a checkpoint's mapped tensors, and leaves those of a large model where they are.

transformers renames, splits and fuses tensors as it loads. It is given tensors that only note what is done
to them, so that the same can be done to any part of a weight when that is needed.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any
from unittest.mock import patch

import torch
import transformers
from torch.utils._pytree import tree_leaves, tree_map_only

from farm_workers.checkpoints import Checkpoint
from farm_workers.engines.transformers.derivation import Derivation
from farm_workers.engines.transformers.lazy import Lazy, Valueless, is_in_place
from farm_workers.engines.transformers.support import release
from farm_workers.interface import FIRST_STREAMING_RELEASE, WHOLE_PARAMETERS


class _Changed(BaseException):
    """Loading writes into these tensors, so they must have values. transformers must not catch this."""


class _Noted(Valueless):
    @staticmethod
    def apply(function: Any, name: str, args: Any, kwargs: Any) -> Any:
        tensors = [each for each in tree_leaves((args, kwargs)) if torch.is_tensor(each)]
        if is_in_place(name) and isinstance(args[0], _Noted):
            raise _Changed(*args[0].derivation.sources)
        if name.endswith("_like") or not all(isinstance(each, _Noted) for each in tensors):
            return Valueless.apply(function, name, args, kwargs)
        if name == "equal":
            return _are_equal(*args)
        if name == "detach" or (name == "__getitem__" and args[1] is ...):
            return _Noted(args[0].derivation)
        inputs = tree_map_only(_Noted, lambda each: each.derivation, (args, kwargs))
        forms, named = tree_map_only(Derivation, lambda each: each.form, inputs)
        if name == "to":
            dtype = torch._C._nn._parse_to(*forms[1:], **named)[1] or forms[0].dtype
            return _Noted(Derivation(forms[0].to(dtype), function, (inputs[0][0], dtype)))
        try:
            form = function(*forms, **named)
        except (NotImplementedError, RuntimeError, TypeError):  # It needs the values.
            return Valueless.apply(function, name, args, kwargs)
        if isinstance(form, (tuple, list)):
            parts = (Derivation(each, partial(_part, function, n), *inputs) for n, each in enumerate(form))
            return type(form)(map(_Noted, parts))
        return _Noted(Derivation(form, function, *inputs)) if torch.is_tensor(form) else form


def _part(function: Any, place: int, *args: Any, **kwargs: Any) -> Any:
    return function(*args, **kwargs)[place]


def _are_equal(one: _Noted, other: _Noted) -> bool:
    """Some checkpoints store a tied head twice, which transformers checks."""
    return one.shape == other.shape and all(
        torch.equal(one.derivation.values({}, rows), other.derivation.values({}, rows))
        for rows in one.pieces()
    )


@contextmanager
def taking_weights_from(checkpoint: Checkpoint) -> Iterator[None]:
    """An auto class still finds the model's class in its folder, which it cannot do if given the weights."""
    load = transformers.PreTrainedModel.from_pretrained.__func__

    def from_tensors(kind: Any, _folder: Any, /, *args: Any, config: Any, **kwargs: Any) -> Any:
        # A class for text alone is given only that part of a multimodal config.
        text = None if hasattr(config, "text_config") else checkpoint.config.get("text_config")
        _make_plain(config, text or checkpoint.config)
        # Earlier releases may write into any tensor that they are given.
        read = set() if release() >= (FIRST_STREAMING_RELEASE,) else set(checkpoint)
        while True:
            given = {
                name: each.read() if name in read else _noted(name, each) for name, each in checkpoint.items()
            }
            try:
                return load(kind, None, *args, config=config, state_dict=given, **kwargs)
            except _Changed as changed:
                read.update(changed.args)

    with patch.object(transformers.PreTrainedModel, "from_pretrained", classmethod(from_tensors)):
        yield


def _noted(name: str, tensor: Any) -> Any:
    form = torch.empty(tensor.shape, dtype=tensor.dtype, device="meta")
    return _Noted(Derivation(form, tensor.read, stored_as=name))


def _make_plain(config: Any, plain: Mapping[str, Any]) -> None:
    for key in ("quantization_config", "compression_config"):
        vars(config).pop(key, None)
    # A GGUF may round a tied head apart from the embeddings.
    if plain.get("tie_word_embeddings") is False:
        config.tie_word_embeddings = False
    for key, inner in vars(config).items():
        if isinstance(inner, transformers.PretrainedConfig):
            _make_plain(inner, plain.get(key) or {})


def settle(network: Any, checkpoint: Checkpoint, device: str) -> Mapping[str, tuple[str, ...]]:
    """Puts a loaded network on its device. Returns the checkpoint's tensors that make each parameter."""
    is_large = sum(math.prod(each.shape) for each in checkpoint.values()) > WHOLE_PARAMETERS
    # With its index, as a tensor that is moved there has it.
    place = torch.empty(0, device=device).device
    sources = {
        name: each.derivation.sources if isinstance(each, _Noted) else (name,)
        for name, each in network.named_parameters(remove_duplicate=False)
    }

    def settled(tensor: Any) -> Any:
        is_parameter, is_noted = isinstance(tensor, torch.nn.Parameter), isinstance(tensor, _Noted)
        if is_large and is_parameter and is_noted and tensor.ndim > 1:
            return Lazy.parameter(tensor.derivation, place, tensor.requires_grad)
        values = (tensor.read() if is_noted else tensor.detach()).to(place)
        return torch.nn.Parameter(values, tensor.requires_grad) if is_parameter else values

    tables = [table for each in network.modules() for table in (each._parameters, each._buffers)]
    # Tied weights stay one tensor.
    tensors = {id(each): each for table in tables for each in table.values() if each is not None}
    done = {key: settled(each) for key, each in tensors.items()}
    for table in tables:
        table.update({name: done[id(each)] for name, each in table.items() if each is not None})
    return sources
