"""The llama.cpp engine, with each layer's output read through ggml's evaluation callback."""

from __future__ import annotations

import re
from ctypes import c_bool, c_char_p, c_int64, c_size_t, c_void_p
from typing import Any
from unittest import mock

import numpy as np
from numpy.typing import NDArray

from farm_workers.capture.layers import Step, watch
from farm_workers.engines.llama_cpp.engine import LlamaCppEngine
from farm_workers.engines.llama_cpp.library import binding, ggml
from farm_workers.interface import Model, Scorer

#: What llama.cpp's graphs call the residual stream after a layer, and the logits.
_LAYER, _LOGITS = re.compile(rb"l_out-(\d+)"), b"result_output"


class CapturingEngine(LlamaCppEngine):
    def load(self, model: Model) -> Scorer:
        # llama.cpp keeps only a pointer to the callback.
        self._observer = observer = _Observer()
        defaults = binding.llama_context_default_params

        def observed() -> Any:
            parameters = defaults()
            parameters.cb_eval = observer.callback
            return parameters

        # `Llama` has no option for it. A path's further contexts copy these parameters.
        with mock.patch.object(binding.llama_cpp, "llama_context_default_params", observed):
            scorer = super().load(model)
        return watch(scorer, self.target.dtype, observer.drain)


class _Observer:
    def __init__(self) -> None:
        self.callback = binding.ggml_backend_sched_eval_callback(self._see)
        self._name = ggml("ggml_get_name", c_char_p, c_void_p)
        self._layers: dict[int, NDArray[np.float32]] = {}
        self._steps: list[Step] = []

    def drain(self) -> list[Step]:
        steps, self._steps = self._steps, []
        return steps

    def _see(self, tensor: int, ask: bool, _: object) -> bool:
        """ggml first asks whether a tensor is wanted, and calls again once it is computed."""
        name = self._name(tensor)
        layer = _LAYER.fullmatch(name)
        if ask:
            return bool(layer or name == _LOGITS)
        values = _read(tensor)
        if layer and values is not None:
            self._layers[int(layer[1])] = values[:, np.newaxis]
        elif name == _LOGITS:
            if values is not None:
                # Where a path wants only some tokens' logits, they are the last.
                layers = {n: rows[-len(values) :] for n, rows in self._layers.items()}
                self._steps.append(Step(values, {n: r for n, r in layers.items() if len(r) == len(values)}))
            self._layers = {}
        return True


def _read(tensor: int) -> NDArray[np.float32] | None:
    """None unless it holds plain rows of float32."""
    count, rows = (ggml(name, c_int64, c_void_p)(tensor) for name in ("ggml_nelements", "ggml_nrows"))
    size = ggml("ggml_nbytes", c_size_t, c_void_p)(tensor)
    if not count or size != 4 * count or not ggml("ggml_is_contiguous", c_bool, c_void_p)(tensor):
        return None
    values = np.empty((rows, count // rows), np.float32)
    copy = ggml("ggml_backend_tensor_get", None, c_void_p, c_void_p, c_size_t, c_size_t)
    copy(tensor, values.ctypes.data, 0, size)
    return values
