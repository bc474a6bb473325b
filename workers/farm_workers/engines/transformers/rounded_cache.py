"""As a twin, transformers rounds each key and value as a quantised KV cache would."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any
from unittest.mock import patch

import torch
import transformers

from farm_workers.interface import Unsupported
from farm_workers.kv_caches import FORMATS, Format

_BLOCK = 32


def with_rounded_cache(forward: Callable[..., Any], types: Sequence[str]) -> Callable[..., Any]:
    """`types` are those of the keys and of the values."""
    update, (for_keys, for_values) = transformers.Cache.update, map(FORMATS.get, types)

    @wraps(forward)
    def wrapped(*arguments: Any, **named: Any) -> Any:
        used = []

        def rounding(cache: Any, keys: Any, values: Any, *rest: Any, **more: Any) -> Any:
            used.append(True)
            return update(cache, _rounded(keys, for_keys), _rounded(values, for_values), *rest, **more)

        with patch.object(transformers.Cache, "update", rounding):
            output = forward(*arguments, **named | {"use_cache": True})
        if not used:
            raise Unsupported("this model keeps no keys and values that a twin could round")
        return output

    return wrapped


def _rounded(values: Any, form: Format | None) -> Any:
    if form is None:
        return values
    if form.dtype:
        largest = torch.finfo(getattr(torch, form.dtype)).max
        return values.clamp(-largest, largest).to(getattr(torch, form.dtype)).to(values.dtype)
    blocks = values.float().reshape(-1, values.shape[-1] if values.shape[-1] % _BLOCK else _BLOCK)
    half = 2 ** (form.bits - 1)
    if form.offset:
        base, steps = blocks.amin(-1, keepdim=True), (0, 2 * half - 1)
        step = (blocks.amax(-1, keepdim=True) - base) / steps[1]
    else:
        # The value that is furthest from zero gets the lowest number.
        base, steps = 0, (-half, half - 1)
        step = blocks.gather(-1, blocks.abs().argmax(-1, keepdim=True)) / -half
    whole = ((blocks - base) / step).nan_to_num().round().clamp(*steps)
    return (whole * step + base).view(values.shape).to(values.dtype)
