"""A weight that has no values until a network computes with it, and keeps none afterwards.

The function that takes it is then called with a plain tensor, so the kernel and its bits are the usual ones.
"""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch.utils._python_dispatch import _disable_current_modes
from torch.utils._pytree import tree_map_only

from farm_workers.engines.transformers.derivation import Derivation, Rows
from farm_workers.engines.transformers.lockstep import wait_for
from farm_workers.interface import WHOLE_PARAMETERS

#: What can be asked of a tensor without its values, besides most of its properties.
_FACTS = {
    *("size", "dim", "ndimension", "numel", "nelement", "stride", "element_size", "is_contiguous"),
    *("is_floating_point", "is_complex", "requires_grad_", "__len__", "__hash__", "__set__"),
}
_PROPERTIES_WITH_VALUES = ("T", "mT", "data")
#: A piece's rows are a multiple of this. A kernel sums a last, partial tile in another order, and this is a
#: multiple of every tile's size.
_TILE_ROWS = 768


class Valueless(torch.Tensor):  # type: ignore[misc]
    """A tensor that has a derivation in place of memory."""

    derivation: Derivation

    @staticmethod
    def __new__(cls: Any, derivation: Derivation, device: Any = "cpu", form: Any = None) -> Any:
        form = derivation.form if form is None else form
        made = torch.Tensor._make_wrapper_subclass(
            cls, form.shape, strides=form.stride(), dtype=form.dtype, device=device
        )
        made.derivation = derivation
        return made

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(self.derivation.sources)})"

    def read(self) -> Any:
        with _unwatched():
            return self.derivation.values({})

    def pieces(self) -> list[range]:
        """Its rows, in parts that are small enough to hold."""
        if self.numel() <= WHOLE_PARAMETERS:
            return [range(len(self))]
        size = max(1, WHOLE_PARAMETERS // 4 * len(self) // self.numel())
        size = max(size // _TILE_ROWS, 1) * _TILE_ROWS if self.ndim == 2 else size
        return [range(start, min(start + size, len(self))) for start in range(0, len(self), size)]

    @classmethod
    def __torch_function__(cls, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = getattr(function, "__name__", "")
        is_fact = name == "__get__" and function.__self__.__name__ not in _PROPERTIES_WITH_VALUES
        with torch._C.DisableTorchFunctionSubclass():
            if is_fact or name in _FACTS:
                return function(*args, **kwargs or {})
            return cls.apply(function, name, args, kwargs or {})

    @classmethod
    def __torch_dispatch__(cls, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return Valueless.apply(function, "", args, kwargs or {})

    @staticmethod
    def apply(function: Any, name: str, args: Any, kwargs: Any) -> Any:
        args, kwargs = tree_map_only(Valueless, lambda each: each.read(), (args, kwargs))
        return function(*args, **kwargs)


class Lazy(Valueless):
    """A parameter of a loaded network, or one expert of such a stack."""

    _expert: int | None = None

    @classmethod
    def parameter(cls, derivation: Derivation, device: Any, requires_grad: bool) -> Any:
        made = cls(derivation, device).requires_grad_(requires_grad)
        # This is how torch marks a parameter of another class.
        made._is_param = True
        return made

    def __deepcopy__(self, memo: Any) -> Any:
        return self.parameter(self.derivation, self.device, self.requires_grad)

    def read(self, rows: Rows = None) -> Any:
        """Waits for its turn, so that other passes can share the values."""
        source = self.derivation.sources[0]
        # Layers and experts run in the order of the numbers in their names, and the head has none.
        numbers = [*map(float, re.findall(r"\.(\d+)(?=\.)", f".{source}"))]
        if self._expert is not None:
            rows = range(self._expert, self._expert + 1)
            numbers.append(self._expert)
        held = wait_for(((*numbers, math.inf, *(rows or ())[:1]), source))
        key = self.derivation, rows
        with _unwatched():
            if key not in held:
                held[key] = self.derivation.values(held, rows).to(self.device)
            values = held[key] if self._expert is None else held[key][0]
            # torch chooses among its ways to multiply by this too.
            return values.detach().requires_grad_(self.requires_grad)

    @staticmethod
    def apply(function: Any, name: str, args: Any, kwargs: Any) -> Any:
        first: Any = args[0] if args else None
        weight: Any = args[1] if args[1:] else None
        if _is_whole(first):
            if name == "__getitem__" and first.ndim == 3 and _is_number(weight):
                expert = Lazy(first.derivation, first.device, first.derivation.form[0])
                expert._expert = int(weight) % len(first)
                return expert.requires_grad_(first.requires_grad)
            if is_in_place(name):
                first.derivation = Derivation(
                    first.derivation.form, _on_a_copy(function), (first.derivation, *args[1:]), kwargs
                )
                return first
        elif _is_whole(weight) and torch.is_tensor(first):
            if name == "embedding":
                return weight.looked_up(first)
            if name in ("linear", "bmm") and len(pieces := weight.pieces()) > 1:
                return weight.product(name, first, pieces, *args[2:], **kwargs)
        return Valueless.apply(function, name, args, kwargs)

    def looked_up(self, ids: Any) -> Any:
        wanted, places = ids.unique(return_inverse=True)
        with _unwatched():
            return self.derivation.values({}, tuple(wanted.tolist())).to(self.device)[places]

    def product(self, name: str, inputs: Any, pieces: list[range], bias: Any = None) -> Any:
        """Piece by piece, as for the head of a large vocabulary, or for all of a layer's experts at once."""
        if name == "bmm":
            return torch.cat([torch.bmm(inputs[rows.start : rows.stop], self.read(rows)) for rows in pieces])
        result = inputs.new_empty((*inputs.shape[:-1], len(self)))
        for rows in pieces:
            part = slice(rows.start, rows.stop)
            own = None if bias is None else bias[part]
            result[..., part] = torch.nn.functional.linear(inputs, self.read(rows), own)
        return result


def altered(weight: Any, alter: Callable[[Any], Any], *, pointwise: bool = False) -> Any:
    """A new parameter of the same form. If `weight` is lazy, `alter` is applied whenever it is read."""
    if isinstance(weight, Lazy):
        derivation = Derivation(weight.derivation.form, alter, (weight.derivation,), pointwise=pointwise)
        return Lazy.parameter(derivation, weight.device, requires_grad=False)
    return torch.nn.Parameter(alter(weight.detach()), requires_grad=False)


def is_lazy(network: Any) -> bool:
    return any(isinstance(each, Lazy) for each in network.parameters())


def is_in_place(name: str) -> bool:
    return name == "__setitem__" or (name.endswith("_") and not name.endswith("__"))


def _on_a_copy(function: Any) -> Callable[..., Any]:
    def changed(values: Any, *args: Any, **kwargs: Any) -> Any:
        function(values := values.clone(), *args, **kwargs)
        return values

    return changed


def _is_whole(value: Any) -> bool:
    return isinstance(value, Lazy) and value._expert is None


def _is_number(index: Any) -> bool:
    return type(index) is int or (torch.is_tensor(index) and index.ndim == 0 and index.dtype == torch.int64)


@contextmanager
def _unwatched() -> Iterator[None]:
    """Reading a weight is no part of the arithmetic that a twin imitates or a signature changes."""
    with torch.no_grad(), torch._C.DisableTorchFunction(), _disable_current_modes():
        yield
