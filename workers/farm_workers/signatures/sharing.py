"""Lets the passes of a slightly changed network share the matrix products of the unchanged one.

A product is linear, so a later pass need only multiply how far its inputs have moved. That is small, so
float32 gives it to seven digits of its own size, in a third of the time that float64 takes.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from farm_workers.engines.transformers.lazy import is_lazy

#: The values that are kept of one prompt's first pass: 512 MiB. Later products are computed in full.
_MOST_KEPT = 1 << 26


class SharedProducts(TorchFunctionMode):  # type: ignore[misc]
    """To be entered for each pass. The first after `forget` is the one that the others share."""

    def __init__(self, network: Any) -> None:
        super().__init__()
        self.is_of_use = network.dtype == torch.float64 and not is_lazy(network)
        #: Holding them keeps their ids theirs.
        self._weights = {id(each): each for each in network.parameters() if each.ndim == 2}
        self._narrow: dict[int, Any] = {}
        self._uses: Counter[int] = Counter()
        self.forget()

    def forget(self) -> None:
        self._kept: dict[Hashable, tuple[Any, Any]] = {}
        self._room = _MOST_KEPT

    def __enter__(self) -> Any:
        self._uses.clear()
        self._is_first = not self._kept
        return super().__enter__()

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function is not torch.nn.functional.linear or kwargs or id(args[1]) not in self._weights:
            return function(*args, **kwargs or {})
        inputs, weight, bias = args[0], args[1], args[2] if args[2:] else None
        self._uses[id(weight)] += 1
        key = id(weight), self._uses[id(weight)], inputs.shape
        if key in self._kept:
            before, product = self._kept[key]
            moved = inputs - before
            product = product + self._times(moved, weight) if moved.any() else product.clone()
        else:
            product = function(inputs, weight)
            if self._is_first and self._room > 0:
                self._room -= inputs.numel() + product.numel()
                self._kept[key] = inputs.clone(), product.clone()
        return product if bias is None else product + bias

    def _times(self, moved: Any, weight: Any) -> Any:
        # oneDNN is twice as quick as MKL on few rows.
        is_dnn = weight.is_cpu and torch.backends.mkldnn.is_available()
        if id(weight) not in self._narrow:
            self._narrow[id(weight)] = weight.float().to_mkldnn() if is_dnn else weight.float()
        rows = moved.float()
        return torch.nn.functional.linear(
            rows.to_mkldnn() if is_dnn else rows, self._narrow[id(weight)]
        ).to_dense()
