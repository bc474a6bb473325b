"""As a twin, transformers rounds each key and value as a quantised KV cache would."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from functools import cache, partial, wraps
from typing import Any

import torch
import transformers

from farm_workers.interface import Unsupported
from farm_workers.kv_caches import FORMATS, Format

_BLOCK = 32
#: What this thread's call rounds to. The reference and its other twins may be in mid-call in other threads.
_call = threading.local()


def with_rounded_cache(forward: Callable[..., Any], types: Sequence[str]) -> Callable[..., Any]:
    """`types` are those of the keys and of the values."""
    _watch_caches()
    return wraps(forward)(partial(_with_rounding, forward, types))


def _with_rounding(forward: Callable[..., Any], types: Sequence[str], *arguments: Any, **named: Any) -> Any:
    _call.types, _call.used = types, False
    try:
        output = forward(*arguments, **named | {"use_cache": True})
    finally:
        _call.types = ()
    if not _call.used:
        raise Unsupported("this model keeps no keys and values that a twin could round")
    return output


@cache
def _watch_caches() -> None:
    update = transformers.Cache.update

    @wraps(update)
    def rounding(own: Any, key_states: Any, value_states: Any, *rest: Any, **more: Any) -> Any:
        if types := getattr(_call, "types", ()):
            _call.used = True
            key_states, value_states = map(_rounded, (key_states, value_states), map(FORMATS.get, types))
        return update(own, key_states, value_states, *rest, **more)

    transformers.Cache.update = rounding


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
