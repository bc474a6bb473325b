"""Faults and honest roundings, as changes to a loaded network of any architecture.

A change that finds nothing to alter leaves the logits alone, and is then left out.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from farm_workers.engines.transformers.lazy import Lazy, altered
from farm_workers.signatures.sample import after


def rope_base(network: Any, size: float) -> None:
    """The base is multiplied by e to the power of `size`."""
    _frequencies(network, lambda f: f * torch.exp(-size * torch.arange(len(f)) / len(f)).to(f))


def rope_scale(network: Any, size: float) -> None:
    _frequencies(network, lambda f: f * (1 + size))


def rounded_frequencies(network: Any, size: float, dtype: Any) -> None:
    _frequencies(network, lambda f: _towards(f, dtype, size))


def rounded_table(network: Any, size: float, dtype: Any) -> None:
    """RoPE's sines and cosines."""

    def rounded(output: Any, *_: Any) -> Any:
        return tuple(_towards(x, dtype, size) for x in output) if isinstance(output, tuple) else output

    for module in network.modules():
        if any("inv_freq" in name for name in module._buffers):
            after(module, rounded)


def rounded_weights(network: Any, size: float, dtype: Any, matrices: bool) -> AbstractContextManager[bool]:
    """Engines differ in whether they round vectors, such as a norm's weights, along with the matrices.

    Those that do also round Gemma's scale for its embeddings, which resembles a change to the norms' epsilon.
    """
    scales = (values for name, values in network.named_buffers() if name.endswith("embed_scale"))
    chosen = (p for p in (*network.parameters(), *scales) if (p.ndim > 1) == matrices)
    return _replaced(network, chosen, lambda values: _towards(values, dtype, size))


def biased_modules(network: Any) -> dict[str, list[Any]]:
    """By the name that they have in every layer."""
    found = defaultdict(list)
    for name, module in network.named_modules():
        if module._parameters.get("bias") is not None:
            found[name.rpartition(".")[2]].append(module)
    return found


def no_bias(network: Any, name: str) -> AbstractContextManager[bool]:
    return _replaced(network, (module.bias for module in biased_modules(network)[name]), torch.zeros_like)


def epsilon(network: Any, size: float) -> None:
    _attributes(network, ("variance_epsilon", "eps", "epsilon"), 1 + size)


def attention_scale(network: Any, size: float) -> None:
    _attributes(network, ("scaling", "inv_norm_factor", "softmax_scale"), 1 + size)


class FirstToken(TorchFunctionMode):  # type: ignore[misc]
    """Adds `size` to the attention score of the first token, from every later one."""

    def __init__(self, _network: Any, size: float) -> None:
        super().__init__()
        self._size = size

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if getattr(function, "__name__", "") == "softmax" and args and args[0].ndim == 4:
            scores = args[0].clone()
            scores[..., 1:, 0] += self._size
            args = (scores, *args[1:])
        return function(*args, **(kwargs or {}))


def gelu(network: Any, approximate: str) -> None:
    for module in network.modules():
        if "gelu" in type(module).__name__.lower():
            after(module, lambda _, x: torch.nn.functional.gelu(x, approximate=approximate))


@contextmanager
def _replaced(network: Any, chosen: Iterable[Any], alter: Callable[[Any], Any]) -> Iterator[bool]:
    """Gives whether any may have changed. `alter` treats each value by itself."""
    pairs = ((each, altered(each, alter, pointwise=True)) for each in chosen)
    new = {id(each): other for each, other in pairs if isinstance(each, Lazy) or not torch.equal(each, other)}
    tables = (table for module in network.modules() for table in (module._parameters, module._buffers))
    places = [(table, name, each) for table in tables for name, each in table.items() if id(each) in new]
    try:
        for table, name, original in places:
            table[name] = new[id(original)]
        yield bool(new)
    finally:
        for table, name, original in places:
            table[name] = original


def _towards(values: Any, dtype: Any, share: float) -> Any:
    """Moves values by a share of what rounding to `dtype` would."""
    if not values.is_floating_point():
        return values
    return values.lerp(values.to(dtype).to(values.dtype), share)


def _frequencies(network: Any, alter: Callable[[Any], Any]) -> None:
    for module in network.modules():
        for name, values in module._buffers.items():
            if "inv_freq" in name and values is not None:
                module._buffers[name] = alter(values)


def _attributes(network: Any, names: tuple[str, ...], factor: float) -> None:
    for module in network.modules():
        for name in names:
            if isinstance(vars(module).get(name), float):
                vars(module)[name] *= factor
