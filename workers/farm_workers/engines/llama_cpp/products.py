"""Finds a ggml back end's arithmetic, by giving it matrix products of its own."""

from __future__ import annotations

import ctypes
from collections.abc import Iterable
from contextlib import ExitStack
from ctypes import c_bool, c_char_p, c_int, c_int64, c_size_t, c_void_p
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from farm_workers import arithmetic
from farm_workers.arithmetic_probe import probe
from farm_workers.engines.llama_cpp import library
from farm_workers.engines.llama_cpp.library import ggml

_TYPE_NUMBERS = {"float32": 0, "float16": 1, "bfloat16": 30}


class _Parameters(ctypes.Structure):
    _fields_ = (("mem_size", c_size_t), ("mem_buffer", c_void_p), ("no_alloc", c_bool))


def arithmetic_of(dtypes: Iterable[str], *, on_gpu: bool) -> str:
    """The coarsest for matrices of these types. Where quantised ones become floats, they become float16."""
    kinds = {each if each in _TYPE_NUMBERS else "float16" for each in dtypes}
    cpu = ggml("ggml_backend_dev_by_type", c_void_p, c_int)(0)
    devices = library.gpus() if on_gpu else [cpu]
    return arithmetic.coarsest(_probed(device, kind) for device in devices for kind in sorted(kinds))


@cache
def _probed(device: int, kind: str) -> str:
    backend = ggml("ggml_backend_dev_init", c_void_p, c_void_p, c_char_p)(device, None)
    try:
        return probe(partial(_multiply, device, backend, kind), kind)
    finally:
        ggml("ggml_backend_free", None, c_void_p)(backend)


def _multiply(
    device: int, backend: int, kind: str, inputs: NDArray[Any], weights: NDArray[Any]
) -> NDArray[Any]:
    with ExitStack() as stack:
        context = ggml("ggml_init", c_void_p, _Parameters)(_Parameters(1 << 20, None, True))
        stack.callback(ggml("ggml_free", None, c_void_p), context)
        matrix = partial(ggml("ggml_new_tensor_2d", c_void_p, c_void_p, c_int, c_int64, c_int64), context)
        given = {
            matrix(_TYPE_NUMBERS[kind], *weights.shape[::-1]): _stored(weights, kind),
            matrix(_TYPE_NUMBERS["float32"], *inputs.shape[::-1]): inputs,
        }
        product = ggml("ggml_mul_mat", c_void_p, c_void_p, c_void_p, c_void_p)(context, *given)
        if not ggml("ggml_backend_dev_supports_op", c_bool, c_void_p, c_void_p)(device, product):
            # llama.cpp then leaves such products to the CPU.
            return np.asarray(inputs @ weights.T)
        graph = ggml("ggml_new_graph", c_void_p, c_void_p)(context)
        ggml("ggml_build_forward_expand", None, c_void_p, c_void_p)(graph, product)
        buffer = ggml("ggml_backend_alloc_ctx_tensors", c_void_p, c_void_p, c_void_p)(context, backend)
        if not buffer:
            raise MemoryError("llama.cpp's back end has no room for a small matrix")
        stack.callback(ggml("ggml_backend_buffer_free", None, c_void_p), buffer)
        for tensor, values in given.items():
            _copy("set", tensor, np.ascontiguousarray(values))
        ggml("ggml_backend_graph_compute", c_int, c_void_p, c_void_p)(backend, graph)
        _copy("get", product, result := np.empty((len(inputs), len(weights)), np.float32))
        return result


def _stored(values: NDArray[Any], kind: str) -> NDArray[Any]:
    return (values.view(np.uint32) >> 16).astype(np.uint16) if kind == "bfloat16" else values.astype(kind)


def _copy(way: str, tensor: int, values: NDArray[Any]) -> None:
    copy = ggml(f"ggml_backend_tensor_{way}", None, c_void_p, c_void_p, c_size_t, c_size_t)
    copy(tensor, values.ctypes.data, 0, values.nbytes)
