"""Keeps a 16-bit model's matrices in 16 bits, in a GGUF that is made only to be quantised.

The quantised file must have the bytes that it would get from float32, since a series is known by their hash.
So a matrix is narrowed only if that loses nothing, and if llama.cpp never copies it as it is.
"""

from __future__ import annotations

import re
from collections.abc import Container
from typing import Any

import numpy as np
import torch
from gguf import GGMLQuantizationType

from farm_workers.converter.tracing import computed

_TYPES = {"bfloat16": GGMLQuantizationType.BF16, "float16": GGMLQuantizationType.F16}
_ALWAYS_QUANTISED = re.compile(
    r"(?:blk\.\d+\.)?(token_embd|output|ssm_in|ssm_out|ffn_(?:gate|up|gate_up|down)(?:_exps|_shexp)?"
    r"|attn_(?:q|k|v|qkv|output|gate|q_a|q_b|kv_a_mqa|kv_b|k_b|v_b))\.weight"
)


class Lossy(Exception):
    """The converter has computed matrices of this kind, so they need float32."""


def narrow(writer: Any, dtype: str, spared: Container[str]) -> None:
    """Writing raises `Lossy` for a kind of matrix that has to be `spared`."""
    add = writer.add_tensor

    def add_tensor(name: str, tensor: Any, *args: Any, **named: Any) -> None:
        match = _ALWAYS_QUANTISED.fullmatch(name)
        is_matrix = len(tensor.shape) > 1 and min(tensor.shape) > 1 and tensor.dtype == np.float32
        if match and match[1] not in spared and is_matrix and not args:
            tensor, named = _Narrowed(tensor, dtype, match[1], writer), named | {"raw_dtype": _TYPES[dtype]}
        add(name, tensor, *args, **named)

    writer.add_tensor = add_tensor


class _Narrowed:
    """As much of an array as the writer uses."""

    def __init__(self, tensor: Any, dtype: str, kind: str, writer: Any) -> None:
        self._tensor, self._dtype, self._kind, self._writer = tensor, getattr(torch, dtype), kind, writer
        self.shape, self.dtype, self.nbytes = tensor.shape, np.dtype(np.int16), tensor.nbytes // 2

    def tofile(self, file: Any) -> None:
        for block in torch.from_numpy(computed(self._tensor)).split(1 << 20):
            narrowed = block.to(self._dtype)
            if not torch.equal(narrowed.float(), block):
                self._writer.close()
                raise Lossy(self._kind)
            narrowed.view(torch.int16).numpy().tofile(file)
        del self._tensor
