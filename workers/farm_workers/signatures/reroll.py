"""Rolls bfloat16's rounding again: each result goes up or down by a seeded hash of its value.

Equal values round alike, as they do in a real engine. So a first token that all prompts share has one error,
and does not count as many independent ones.
"""

from __future__ import annotations

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch.utils._python_dispatch import TorchDispatchMode

_SUMS = ("mm", "bmm", "addmm", "baddbmm", "convolution", "native_layer_norm", "_softmax")
#: Values that are rounded at a time, so that every step finds them in the processor's cache.
_AT_A_TIME = 1 << 16


class Reroll(TorchDispatchMode):  # type: ignore[misc]
    """Each member of a batch is another roll, which is far quicker than a call for each."""

    def __init__(self, rolls: range) -> None:
        super().__init__()
        self._rolls = len(rolls)
        stream = b"".join(hashlib.shake_128(b"roll %d" % roll).digest(4) for roll in rolls)
        self._multipliers = torch.from_numpy(np.frombuffer(stream, "<i4") | 0x10000001)[:, None]

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, name = kwargs or {}, op.overloadpacket.__name__
        given = {x.dtype for x in args if torch.is_tensor(x) and x.is_floating_point()}
        if name == "_to_copy" and given == {torch.float32} and kwargs.get("dtype") == torch.bfloat16:
            return self._rounded(args[0]).to(kwargs.get("device"))
        computes = name in _SUMS or (torch.Tag.pointwise in op.tags and not op._schema.is_mutable)
        if not computes or given != {torch.bfloat16} or name == "clone":
            return op(*args, **kwargs)
        with _in_bfloat16() if name in _SUMS else nullcontext():
            result = op(*map(_widened, args), **{key: _widened(x) for key, x in kwargs.items()})
        return (self._rounded(result[0]), *result[1:]) if isinstance(result, tuple) else self._rounded(result)

    def _rounded(self, values: Any) -> Any:
        if values.dtype != torch.float32:
            return values
        rolls = self._rolls if values.ndim and len(values) % self._rolls == 0 else 1
        wide = values.reshape(rolls, values.numel() // rolls)
        narrow = wide.new_empty(wide.shape, dtype=torch.int16)
        multipliers = self._multipliers[:rolls].to(wide.device)
        size = max(_AT_A_TIME // rolls if wide.is_cpu else wide.shape[1], 1)
        for part, result in zip(wide.split(size, 1), narrow.split(size, 1), strict=True):
            # A mask's least value would round up to infinity.
            bits = part.clamp(-3e38, 3e38).view(torch.int32)
            dither = (bits * multipliers).bitwise_right_shift_(16).bitwise_and_(0xFFFF)
            result.copy_(dither.add_(bits).bitwise_right_shift_(16))
        return narrow.view(torch.bfloat16).view(values.shape)


@contextmanager
def _in_bfloat16() -> Iterator[None]:
    """Lets a CPU multiply in bfloat16 and sum in float32, which is exact for values in bfloat16."""
    switch = getattr(torch.backends.mkldnn, "matmul", SimpleNamespace(fp32_precision=None))
    before, switch.fp32_precision = switch.fp32_precision, "bf16"
    try:
        yield
    finally:
        switch.fp32_precision = before


def _widened(value: Any) -> Any:
    return value.float() if torch.is_tensor(value) and value.dtype == torch.bfloat16 else value
