"""As a twin, transformers imitates the arithmetic of another back end."""

from __future__ import annotations

from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from farm_workers.arithmetic import Arithmetic
from farm_workers.arithmetic_probe import rounded

_ATEN = torch.ops.aten
_PRODUCTS = (_ATEN.mm.default, _ATEN.bmm.default, _ATEN.addmm.default, _ATEN.baddbmm.default)
#: A sum is taken in at most this many parts. Rounding each of its real steps would take a hundred times as
#: long, so the error of each part is enlarged to stand for all the steps in it.
_PARTS = 8


class Imitation(TorchDispatchMode):  # type: ignore[misc]
    def __init__(self, arithmetic: Arithmetic) -> None:
        super().__init__()
        self._arithmetic = arithmetic

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, how = kwargs or {}, self._arithmetic
        # RoPE's angles are a product of one term, which no engine gives to its matrix kernels.
        if func in _PRODUCTS and args[-2].shape[-1] > 1 and (how.sums_every or how.products != "float32"):
            *bias, left, right = args
            result = self._product(left.float(), right.float()) * kwargs.get("alpha", 1)
            if bias and (beta := kwargs.get("beta", 1)):
                result += beta * bias[0]
            return result.to(left.dtype)
        if func is _ATEN._to_copy.default and how.cuts and kwargs.get("dtype") is torch.bfloat16:
            args = (self._rounded(args[0].float(), "bfloat16"),)
        return func(*args, **kwargs)

    def _product(self, left: Any, right: Any) -> Any:
        left, right = (self._rounded(each, self._arithmetic.products) for each in (left, right))
        if not (step := self._arithmetic.sums_every):
            return left @ right
        size, total = max(step, -(-left.shape[-1] // _PARTS)), left.new_zeros(())
        for part, other in zip(left.split(size, -1), right.split(size, -2), strict=True):
            total = total + part @ other
            total += (total.half() - total) * max(part.shape[-1] / step, 1) ** 0.5
        return total

    def _rounded(self, values: Any, kind: str) -> Any:
        if kind == "float32":
            return values
        kept = rounded(values.detach().cpu().numpy(), kind, cuts=self._arithmetic.cuts)
        return torch.from_numpy(kept).to(values.device).view(values.shape)
